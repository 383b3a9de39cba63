//! Data comes out as it went in, and our records are those that rustls would make.

use super::*;
use crate::testing::{NAME, any_len, client, client_config, connect, deliver, records, sent_by};
use fastrand::Rng;
use std::io::{IoSlice, Write};
use std::time::Duration;

fn any_data(rng: &mut Rng, most: usize) -> Vec<u8> {
    let mut data = vec![0; any_len(rng, most)];
    rng.fill(&mut data);
    data
}

/// Like [`seal_some`], from slices of any lengths.
fn copy_some(
    session: &mut RecordLayer,
    data: &mut &[u8],
    room: usize,
    now: Instant,
    rng: &mut Rng,
) -> Vec<u8> {
    let (first, rest) = data.split_at(any_len(rng, data.len()));
    let (framing, rest) = rest.split_at(rng.usize(..=rest.len().min(20)));
    let slices = [&[], first, &[], framing, rest].map(IoSlice::new);
    let mut buffer = vec![0xee; room];
    let (sealed, taken) = session.seal_copy(&mut buffer, now, &slices).unwrap();
    *data = &data[taken..];
    sealed.to_vec()
}

#[test]
fn data_crosses_both_ways_in_any_pieces_through_key_updates() {
    let mut rng = Rng::with_seed(1);
    for_each_suite(BOTH, |sites, suite| {
        let mut client = client(&client_config(&[suite]), NAME);
        let mut session = connect(sites, &mut client).unwrap().session;
        let (mut now, mut wire) = (Instant::now(), Vec::new());
        for _ in 0..24 {
            if suite.tls13().is_some() && rng.u8(..4) == 0 {
                client.refresh_traffic_keys().unwrap();
            }
            if suite.tls13().is_some() && rng.u8(..4) == 0 {
                session.sealing.as_mut().unwrap().blocks_left = send::RESERVE_BLOCKS - 1;
            }

            let upload = any_data(&mut rng, 100_000);
            client.writer().write_all(&upload).unwrap();
            let sent = sent_by(&mut client);
            let (mut rest, mut received) = (&sent[..], Vec::new());
            while !rest.is_empty() {
                let len = any_len(&mut rng, 40_000).min(rest.len());
                wire.extend_from_slice(rest.split_off(..len).unwrap());
                received.extend(open_some(&mut session, &mut wire).unwrap());
            }
            assert!(received == upload && wire.is_empty());

            now += Duration::from_millis(rng.u64(..1100));
            let download = any_data(&mut rng, 200_000);
            let (mut rest, mut received) = (&download[..], Vec::new());
            while !rest.is_empty() {
                let room = MIN_SEAL_BUFFER - 1 + any_len(&mut rng, 150_000);
                let sealed = match rng.bool() {
                    true => seal_some(&mut session, &mut rest, room, now),
                    false => copy_some(&mut session, &mut rest, room, now, &mut rng),
                };
                assert!(!sealed.is_empty());
                received.extend(deliver(&mut client, &sealed).unwrap());
            }
            assert!(received == download);
        }

        client.send_close_notify();
        let mut last = sent_by(&mut client);
        assert_eq!(session.open(&mut &mut last[..]), Ok(Opened::Closed));
        deliver(&mut client, &close(&mut session, None)).unwrap();
        assert!(client.process_new_packets().unwrap().peer_has_closed());
    });
}

#[test]
fn records_are_byte_for_byte_those_of_rustls() {
    let mut rng = Rng::with_seed(2);
    for_each_suite(BOTH, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        let overhead = peer.data(&[]).len();
        let now = Instant::now();
        // More than 256 records, so that the sequence number carries into a second byte.
        for round in 0..260 {
            let data = any_data(&mut rng, if round % 20 == 0 { 200_000 } else { 2000 });
            let (mut rest, mut unchecked) = (&data[..], &data[..]);
            let room = MIN_SEAL_BUFFER + rng.usize(..2 * data.len());
            for record in records(&seal_some(&mut session, &mut rest, room, now)) {
                let content = unchecked.split_off(..record.len() - overhead).unwrap();
                assert!(record == peer.expect(APPLICATION_DATA, content));
            }
            assert!(unchecked.len() == rest.len() && rest.len() < data.len());
        }
    });
}

#[test]
fn empty_and_full_records_open() {
    for_each_suite(BOTH, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        for content in [&[][..], &[0], &[0; MAX_PLAINTEXT], &[], &[7; MAX_PLAINTEXT]] {
            assert_eq!(open(&mut session, peer.data(content)).unwrap(), content);
        }
        assert_eq!(seal(&mut session, &[]), []);
    });
}

#[test]
fn padding_is_removed_and_zeros_in_the_data_are_not() {
    for_each_suite(TLS13, |sites, suite| {
        let (mut peer, mut session) = Peer::connect(sites, suite);
        for content in [&b""[..], b"\0\0", b"text\x17\0"] {
            for padding in [1, 16, 300, MAX_PLAINTEXT - content.len()] {
                let record = peer.padded(APPLICATION_DATA, content, padding);
                assert_eq!(open(&mut session, record).unwrap(), content);
            }
        }
    });
}
