//! A record that is damaged, oversized or out of place gets its alert, and is the last.

use super::*;
use Alert::*;
use rustls::SignatureAlgorithm;

/// Makes a bad record. It may first give the session good ones.
type Forge = fn(&mut Peer, &mut RecordLayer) -> Vec<u8>;

/// Each case needs a handshake, so the suites that differ only in taking RSA are left out.
fn for_each_cipher(versions: &[Version], mut test: impl FnMut(&Sites, Suite)) {
    for_each_suite(versions, |sites, suite| {
        if suite.usable_for_signature_algorithm(SignatureAlgorithm::ECDSA) {
            test(sites, suite);
        }
    });
}

fn check(versions: &[Version], alert: Alert, cases: &[Forge]) {
    for_each_cipher(versions, |sites, suite| {
        for (number, forge) in cases.iter().enumerate() {
            println!("{alert:?}, case {number}");
            let (mut peer, mut session) = Peer::connect(sites, suite);
            let record = forge(&mut peer, &mut session);
            assert_refused(&mut peer, &mut session, record, alert.into());
        }
    });
}

/// A record that is not protected.
fn plain(kind: u8, content: &[u8]) -> Vec<u8> {
    [&header(kind, content.len()), content].concat()
}

fn header(kind: u8, len: usize) -> Vec<u8> {
    [&[kind, 3, 3], &(len as u16).to_be_bytes()[..]].concat()
}

#[test]
fn a_changed_bit_in_any_byte_is_refused_and_leaves_no_plaintext() {
    const SECRET: &[u8] = b"secret";
    let mut rng = fastrand::Rng::with_seed(1);
    for_each_cipher(BOTH, |sites, suite| {
        let len = Peer::connect(sites, suite).0.data(SECRET).len();
        for position in 0..len {
            let (mut peer, mut session) = Peer::connect(sites, suite);
            let mut wire = peer.data(SECRET);
            wire[position] ^= 1 << rng.u8(..8);
            let claimed_len = u16::from_be_bytes([wire[3], wire[4]]);
            let expected = match (position, suite) {
                (0, Suite::Tls12(_)) if matches!(wire[0], ALERT | HANDSHAKE) => BadRecordMac,
                (0, _) => UnexpectedMessage,
                (1 | 2, Suite::Tls12(_)) => ProtocolVersion,
                _ if claimed_len >= 1 << 15 => RecordOverflow,
                _ => BadRecordMac,
            };
            wire.resize(len.max(HEADER_LEN + usize::from(claimed_len)), 0);
            assert_eq!(
                session.open(&mut &mut wire[..]),
                Err(expected.into()),
                "{position}"
            );
            assert!(!wire.windows(SECRET.len()).any(|bytes| bytes == SECRET));
            assert!(session.open(&mut &mut peer.data(b"more")[..]).is_err());
        }
    });
}

#[test]
fn records_that_are_short_skipped_replayed_or_reflected_fail_their_tag() {
    check(
        BOTH,
        BadRecordMac,
        &[
            |_, _| plain(APPLICATION_DATA, &[]),
            |_, _| plain(APPLICATION_DATA, &[0; 15]),
            |_, _| plain(APPLICATION_DATA, &[0; 16]),
            |_, _| plain(APPLICATION_DATA, &[0; 23]),
            |peer, _| {
                peer.data(b"lost");
                peer.data(b"next")
            },
            |peer, session| {
                let record = peer.data(b"twice");
                open(session, record.clone()).unwrap();
                record
            },
            |peer, session| {
                peer.expect(APPLICATION_DATA, b"ours");
                seal(session, b"ours")
            },
        ],
    );
    check(
        TLS12,
        BadRecordMac,
        &[|_, _| plain(ALERT, &[WARNING, CLOSE_NOTIFY])],
    );
    check(
        TLS13,
        BadRecordMac,
        &[|peer, session| {
            open(session, peer.record(HANDSHAKE, &key_update(0))).unwrap();
            peer.data(b"under the old key")
        }],
    );
}

#[test]
fn oversized_records_overflow_and_a_header_is_enough_to_tell() {
    check(
        BOTH,
        RecordOverflow,
        &[
            |peer, _| peer.data(&[1; MAX_PLAINTEXT + 1]),
            |_, _| header(APPLICATION_DATA, MAX_PLAINTEXT + 2049),
        ],
    );
    check(
        TLS13,
        RecordOverflow,
        &[
            |peer, _| peer.padded(APPLICATION_DATA, b"a", MAX_PLAINTEXT),
            |_, _| header(APPLICATION_DATA, MAX_PLAINTEXT + 257),
        ],
    );
}

#[test]
fn records_out_of_place_are_unexpected() {
    const CHANGE_CIPHER_SPEC: u8 = 20;
    const HEARTBEAT: u8 = 24;
    const NEW_SESSION_TICKET: u8 = 4;
    const FINISHED: u8 = 20;
    check(
        BOTH,
        UnexpectedMessage,
        &[
            |_, _| plain(CHANGE_CIPHER_SPEC, &[1]),
            |peer, _| peer.record(CHANGE_CIPHER_SPEC, &[1]),
            |peer, _| peer.record(HEARTBEAT, &[1, 0, 0]),
            |peer, _| peer.record(HANDSHAKE, &[]),
            |peer, _| peer.record(ALERT, &[]),
            |peer, _| peer.record(HANDSHAKE, &[NEW_SESSION_TICKET]),
            |peer, _| peer.record(HANDSHAKE, &[FINISHED, 0, 0, 0]),
            // A ClientHello, with the start of another behind it.
            |peer, _| peer.record(HANDSHAKE, &[1, 0, 0, 0, 1]),
        ],
    );
    check(
        TLS12,
        UnexpectedMessage,
        &[|peer, _| peer.record(HANDSHAKE, &key_update(0))],
    );
    check(
        TLS13,
        UnexpectedMessage,
        &[
            |_, _| plain(ALERT, &[WARNING, CLOSE_NOTIFY]),
            |_, _| plain(HANDSHAKE, &key_update(0)),
            |peer, _| peer.padded(0, &[], 40),
            |peer, _| peer.record(HANDSHAKE, &[1, 0, 0, 0]),
            |peer, _| peer.record(HANDSHAKE, &[key_update(0), key_update(0)].concat()),
            |peer, session| {
                open(session, peer.record(HANDSHAKE, &key_update(0)[..2])).unwrap();
                peer.data(b"inside a message")
            },
            |peer, session| {
                open(session, peer.record(HANDSHAKE, &key_update(0)[..4])).unwrap();
                peer.record(ALERT, &[WARNING, CLOSE_NOTIFY])
            },
        ],
    );
}

#[test]
fn malformed_alerts_and_key_updates_are_refused() {
    check(
        BOTH,
        DecodeError,
        &[
            |peer, _| peer.record(ALERT, &[WARNING]),
            |peer, _| peer.record(ALERT, &[WARNING, CLOSE_NOTIFY, 0]),
        ],
    );
    check(
        TLS13,
        DecodeError,
        &[
            |peer, _| peer.record(HANDSHAKE, &[KEY_UPDATE, 0, 0, 0]),
            |peer, _| peer.record(HANDSHAKE, &[KEY_UPDATE, 0, 0, 2, 0, 0]),
            |peer, _| peer.record(HANDSHAKE, &[KEY_UPDATE, 0xff, 0, 1]),
        ],
    );
    check(
        TLS13,
        IllegalParameter,
        &[|peer, _| peer.record(HANDSHAKE, &key_update(2))],
    );
}
