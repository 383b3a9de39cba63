//! Key updates, usage limits, renegotiation and closing.

use super::*;
use crate::record::send::RESERVE_BLOCKS;

const RENEGOTIATION: [u8; 9] = [1, 0, 0, 5, 3, 3, 0, 0, 0];

#[test]
fn a_key_update_may_be_split_at_any_bytes() {
    for_each_suite(TLS13, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        for (cuts, request) in (0..16).flat_map(|cuts| [(cuts, 0), (cuts, 1)]) {
            let (mut wire, mut start) = (Vec::new(), 0);
            for end in (1..=5).filter(|end| *end == 5 || cuts >> (end - 1) & 1 == 1) {
                wire.extend(peer.padded(HANDSHAKE, &key_update(request)[start..end], end));
                start = end;
            }
            peer.use_next_key();
            wire.extend(peer.data(b"up"));
            assert_eq!(open(&mut session, wire).unwrap(), b"up");

            assert_eq!(session.owes_reply(), request == 1);
            let mut expected = match request {
                1 => peer.expect_key_update(),
                _ => vec![],
            };
            expected.extend(peer.expect(APPLICATION_DATA, b"down"));
            assert_eq!(seal(&mut session, b"down"), expected);
        }
    });
}

#[test]
fn key_updates_and_data_may_come_with_the_finished() {
    for_each_suite(TLS13, |sites, suite| {
        let (mut peer, mut session, unread) = Peer::connect_and_send(sites, suite, |peer| {
            let mut wire = Vec::new();
            for data in [b"one", b"two"] {
                wire.extend(peer.record(HANDSHAKE, &key_update(1)));
                peer.use_next_key();
                wire.extend(peer.data(data));
            }
            wire
        });
        assert_eq!(open(&mut session, unread).unwrap(), b"onetwo");
        // One reply answers both, and waits for no data.
        assert_eq!(seal(&mut session, &[]), peer.expect_key_update());
        assert!(!session.owes_reply());
    });
}

#[test]
fn our_key_does_not_change_unless_the_key_update_was_sealed() {
    for_each_suite(TLS13, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        open(&mut session, peer.record(HANDSHAKE, &key_update(1))).unwrap();
        assert_eq!(
            session.seal(&mut [0; 20], Instant::now(), |_| 0),
            Err(Ended)
        );
        assert_eq!(
            close(&mut session, None),
            peer.expect(ALERT, &[WARNING, CLOSE_NOTIFY])
        );
    });
}

#[test]
fn a_worn_key_is_replaced_in_tls13_and_ends_tls12() {
    for_each_suite(BOTH, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        let key = session.sealing.as_mut().unwrap();
        let allowed = std::mem::replace(&mut key.blocks_left, RESERVE_BLOCKS);
        // RFC 8446, section 5.5.
        let is_gcm = format!("{suite:?}").contains("GCM");
        assert_eq!(allowed as f64 <= 2f64.powf(24.5) * 1024.0, is_gcm);

        let last = seal(&mut session, b"last");
        assert_eq!(last, peer.expect(APPLICATION_DATA, b"last"));
        if suite.tls13().is_some() {
            let expected = [
                peer.expect_key_update(),
                peer.expect(APPLICATION_DATA, b"new"),
            ];
            assert_eq!(seal(&mut session, b"new"), expected.concat());
            assert!(session.sealing.unwrap().blocks_left > allowed - 10);
        } else {
            assert!(has_ended(&mut session));
            let alert = close(&mut session, Some(Alert::InternalError));
            assert_eq!(alert, peer.expect(ALERT, &[FATAL, 80]));
        }
    });
}

#[test]
fn the_reserve_outlasts_the_largest_call() {
    for_each_suite(TLS13, |sites, suite| {
        let (_, mut session) = Peer::connect(sites, suite);
        let (data, now) = (vec![0; 4 << 20], Instant::now());
        seal_at(&mut session, &data[..100_000], now);
        session.sealing.as_mut().unwrap().blocks_left = RESERVE_BLOCKS;
        let sealed = seal_some(&mut session, &mut &data[..], data.len(), now);
        let spent = RESERVE_BLOCKS - session.sealing.as_ref().unwrap().blocks_left;
        assert!(spent >= sealed.len() as u64 / 16);
        assert!(!has_ended(&mut session));
    });
}

#[test]
fn renegotiation_is_declined_once_and_then_fatal() {
    for_each_suite(TLS12, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        // TLS 1.2 lets data come between the parts of a message.
        let wire = [
            peer.record(HANDSHAKE, &RENEGOTIATION[..3]),
            peer.data(b"one"),
            peer.record(HANDSHAKE, &RENEGOTIATION[3..]),
            peer.data(b"two"),
        ];
        assert_eq!(open(&mut session, wire.concat()).unwrap(), b"onetwo");
        assert!(session.owes_reply());
        let expected = [
            peer.expect(ALERT, &[WARNING, 100]),
            peer.expect(APPLICATION_DATA, b"on"),
        ];
        assert_eq!(seal(&mut session, b"on"), expected.concat());

        let again = peer.record(HANDSHAKE, &RENEGOTIATION);
        assert_refused(
            &mut peer,
            &mut session,
            again,
            Alert::UnexpectedMessage.into(),
        );
    });
}

#[test]
fn close_notify_ends_only_the_direction_that_it_is_sent_in() {
    for_each_suite(BOTH, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        let mut wire = [peer.record(ALERT, &[1, 0]), peer.data(b"late")].concat();
        let mut input = &mut wire[..];
        assert_eq!(session.open(&mut input), Ok(Opened::Closed));
        assert!(session.open(&mut input).is_err());
        assert_eq!(
            seal(&mut session, b"on"),
            peer.expect(APPLICATION_DATA, b"on")
        );

        let (mut peer, mut session) = Peer::connect(sites, suite);
        assert_eq!(close(&mut session, None), peer.expect(ALERT, &[1, 0]));
        assert_eq!(close(&mut session, Some(Alert::InternalError)), []);
        assert!(has_ended(&mut session));
        assert_eq!(open(&mut session, peer.data(b"on")).unwrap(), b"on");
    });
}

#[test]
fn a_key_update_after_our_close_is_obeyed_and_not_answered() {
    for_each_suite(TLS13, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        close(&mut session, None);
        let mut wire = peer.record(HANDSHAKE, &key_update(1));
        peer.use_next_key();
        wire.extend(peer.data(b"on"));
        assert_eq!(open(&mut session, wire).unwrap(), b"on");
        assert!(!session.owes_reply() && has_ended(&mut session));
    });
}

#[test]
fn the_peers_alerts_are_fatal_but_for_the_warnings_of_each_version() {
    const USER_CANCELED: u8 = 90;
    const BAD_CERTIFICATE: u8 = 42;
    for_each_suite(BOTH, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        let wire = [
            peer.record(ALERT, &[WARNING, USER_CANCELED]),
            peer.data(b"on"),
        ];
        assert_eq!(open(&mut session, wire.concat()).unwrap(), b"on");
        let mut last = peer.record(ALERT, &[WARNING, BAD_CERTIFICATE]);
        if suite.tls13().is_none() {
            assert_eq!(open(&mut session, last).unwrap(), []);
            last = peer.record(ALERT, &[FATAL, BAD_CERTIFICATE]);
        }
        assert_refused(
            &mut peer,
            &mut session,
            last,
            ReceiveError::PeerAlert(BAD_CERTIFICATE),
        );
    });
}
