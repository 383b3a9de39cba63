//! Packets and frames that break the rules, or come without end.

use crate::raw_client::*;
use manyshake_quic_proto::{Chunk, CloseReason, Dir, MAX_DATAGRAMS, StreamId, StreamRead};
use std::time::Duration;

pub const PING: &[u8] = &[1];
pub const ONE_RTT: PacketKind = PacketKind::OneRtt(0);
const PROTOCOL_VIOLATION: u64 = 0xa;

pub fn stream(id: u64, offset: u64, data: &[u8], is_last: bool) -> Vec<u8> {
    [
        &varints(&[0xe + u64::from(is_last), id, offset, data.len() as u64]),
        data,
    ]
    .concat()
}

pub fn new_id(sequence: u64, retire_below: u64) -> Vec<u8> {
    [
        varints(&[0x18, sequence, retire_below, 2]),
        vec![b'n', sequence as u8],
        vec![0x80 | sequence as u8; 16],
    ]
    .concat()
}

/// Opens stream 0, and has the server queue `len` bytes on it.
pub fn request(client: &mut RawClient, len: usize) {
    client.send_as(ONE_RTT, &stream(0, 0, b"?", true));
    client
        .server
        .streams()
        .write(StreamId(0), Chunk::Shared(vec![b'x'; len].into()));
}

/// The number of a packet with a short header.
fn number_of(sent: &SentDatagram) -> u64 {
    u16::from_be_bytes([sent.bytes[3], sent.bytes[4]]).into()
}

pub fn has_frame(sent: &[SentDatagram], frame: &[u8]) -> bool {
    (sent.iter()).any(|it| it.bytes.windows(frame.len()).any(|it| it == frame))
}

pub fn acknowledge(client: &mut RawClient, sent: &[SentDatagram]) {
    client.now += Duration::from_millis(1);
    for sent in sent {
        client.send_as(ONE_RTT, &varints(&[2, number_of(sent), 0, 0, 0]));
    }
}

#[test]
fn each_broken_rule_closes_the_connection_with_its_code() {
    let far = (1 << 62) - 1;
    let each = |count, frame: &dyn Fn(u64) -> Vec<u8>| (0..count).flat_map(frame).collect();
    let cases: [(u64, Vec<u8>); _] = [
        (0x3, stream(0, 30_000, b"x", false)),
        (
            0x3,
            each(4, &|index| stream(4 * index, 29_999, b"x", false)),
        ),
        (0x3, varints(&[4, 0, 0, 30_001])),
        (0x4, stream(4 * 16, 0, b"x", false)),
        (0x4, stream(4 * 4 + 2, 0, b"x", false)),
        (0x4, varints(&[5, far - 3, 0])),
        (0x5, stream(1, 0, b"x", false)),
        (0x5, stream(3, 0, b"x", false)),
        (0x5, varints(&[5, 2, 0])),
        (0x5, varints(&[0x11, 3, 9])),
        (0x5, varints(&[0x15, 3, 9])),
        (
            0x6,
            [stream(0, 0, b"x", true), stream(0, 1, b"y", false)].concat(),
        ),
        (
            0x6,
            [stream(0, 0, b"xy", false), stream(0, 0, b"x", true)].concat(),
        ),
        (
            0x6,
            [stream(0, 1, b"y", true), varints(&[4, 0, 0, 1])].concat(),
        ),
        (0x7, varints(&[0x30])),
        (0x7, varints(&[0x10])),
        (0x7, varints(&[0xa, 0, 5])),
        (0x7, varints(&[2, 0, 0, 0, 1])),
        (0x7, varints(&[2, 1, 0, 1, 0, 0, 0])),
        (0x7, varints(&[2, 0, 0, far, 0])),
        (0x7, varints(&[0x12, (1 << 60) + 1])),
        (0x7, stream(0, far, b"x", false)),
        (0x7, new_id(1, 2)),
        (0x9, each(4, &|sequence| new_id(1 + sequence, 0))),
        (
            0x9,
            each(40, &|sequence| new_id(1 + sequence, 1 + sequence)),
        ),
        (0xa, Vec::new()),
        (0xa, varints(&[2, 50, 0, 0, 0])),
        (0xa, varints(&[0x19, 2])),
        (0xa, varints(&[0x1e])),
        (0xa, varints(&[7, 1, 0])),
        (0xd, crypto(1 << 16, b"x")),
        (0x10a, crypto(0, b"x")),
    ];
    for (code, frames) in cases {
        let mut client = RawClient::established();
        client.send_as(ONE_RTT, &frames);
        assert_eq!(client.error(), Some(code), "{frames:x?}");
        let sent = client.wait(IDLE_TIME);
        assert!(sent.len() == 1 && sent[0].bytes[5..].starts_with(&varints(&[0x1c, code])));
    }
}

#[test]
fn frames_keep_to_their_levels() {
    for (kind, frames) in [
        (PacketKind::Initial, stream(0, 0, b"x", false)),
        (PacketKind::Initial, crypto(PARAMETERS.len() as u64, b"F")),
        (PacketKind::Handshake, varints(&[0x1d, 0, 0])),
        (PacketKind::Handshake, varints(&[0x10, 0])),
        (
            PacketKind::Handshake,
            [crypto(0, b"F"), crypto(2, b"x")].concat(),
        ),
        (PacketKind::ZeroRtt, varints(&[2, 0, 0, 0, 0])),
        (PacketKind::ZeroRtt, crypto(0, b"F")),
    ] {
        let mut client = RawClient::after_hello(PARAMETERS);
        client.send_as(kind, &frames);
        assert_eq!(
            client.error(),
            Some(PROTOCOL_VIOLATION),
            "{kind:?} {frames:x?}"
        );
    }
}

#[test]
fn bad_transport_parameters_are_refused() {
    let with = |more: &[u8]| [PARAMETERS, more].concat();
    assert_eq!(RawClient::after_hello(&with(b"\x1b\x03abc")).error(), None);
    for parameters in [
        b"\x04\x01\x01".to_vec(),
        b"\x0f\x02ID".to_vec(),
        with(b"\x04\x01\x01"),
        with(b"\x00\x00"),
        with(b"\x01\x02\x01\x01"),
        with(b"\x03\x02\x44\xaf"),
        with(b"\x0a\x01\x15"),
        with(b"\x0b\x04\x80\x00\x40\x00"),
        with(b"\x0e\x01\x01"),
        with(b"\x1b\x05"),
    ] {
        assert_eq!(
            RawClient::after_hello(&parameters).error(),
            Some(0x8),
            "{parameters:x?}"
        );
    }
}

#[test]
fn only_early_data_comes_before_the_finished_and_none_after() {
    let mut client = RawClient::after_hello(PARAMETERS);
    let read = |client: &mut RawClient| client.server.streams().read(StreamId(0), 9);
    client.send_as(PacketKind::ZeroRtt, &stream(0, 0, b"a", false));
    client.send_as(ONE_RTT, &stream(0, 1, b"b", false));
    assert_eq!(read(&mut client), StreamRead::Item("a".into()));
    assert_eq!(read(&mut client), StreamRead::Blocked);
    client.send_as(PacketKind::Handshake, &crypto(0, b"F"));
    client.send_as(PacketKind::ZeroRtt, &stream(0, 2, b"c", false));
    assert_eq!(read(&mut client), StreamRead::Item("b".into()));
    assert_eq!(read(&mut client), StreamRead::Blocked);
}

#[test]
fn a_packet_counts_once_and_only_if_it_opens() {
    let mut client = RawClient::established();
    let (close, number) = (varints(&[0x1d, 0, 0]), client.number);
    client.send_as(ONE_RTT, PING);
    client.number = number;
    client.send_as(ONE_RTT, &close);
    client.send_as(PacketKind::Initial, &varints(&[0x1c, 0, 0, 0]));
    for _ in 0..99 {
        client.send_as(PacketKind::OneRtt(2), &close);
    }
    assert_eq!(client.server.close_reason(), None);
    client.send_as(PacketKind::OneRtt(2), &close);
    assert_eq!(client.error(), Some(0xf));

    let mut client = RawClient::established();
    let mut reserved = client.packet(ONE_RTT, PING);
    reserved[0] |= 0x10;
    client.deliver(reserved);
    assert_eq!(client.error(), Some(PROTOCOL_VIOLATION));

    let mut client = RawClient::established();
    client.send_as(ONE_RTT, &close);
    assert_eq!(client.server.close_reason(), Some(&CloseReason::ByPeer));
    assert!(client.drain().is_empty());
}

#[test]
fn old_keys_open_late_packets_for_a_while_and_new_keys_no_old_ones() {
    let mut client = RawClient::established();
    let late = [0, 4].map(|id| client.packet(ONE_RTT, &stream(id, 0, b"x", false)));
    client.send_as(PacketKind::OneRtt(1), PING);
    assert!(client.drain()[0].bytes.ends_with(&[1; 16]));
    for (packet, expected) in late.into_iter().zip([Some(StreamId(0)), None]) {
        client.deliver(packet);
        assert_eq!(client.server.streams().accept(Dir::Bi), expected);
        client.wait(Duration::from_secs(5));
    }
    client.number = 0;
    client.send_as(PacketKind::OneRtt(2), PING);
    assert_eq!(client.error(), Some(0xe));
}

#[test]
fn a_client_that_never_follows_a_key_update_is_cut_off_before_the_keys_are_spent() {
    let mut buffer = vec![0; 1472 * MAX_DATAGRAMS];
    // The largest batch starts at each distance from the limit, which the keys themselves check.
    for singly in (400..1000).step_by(20) {
        let mut client = RawClient::established();
        // Else the packet that ended the handshake is lost, and the window stays small.
        client.send_as(ONE_RTT, &varints(&[2, 0, 0, 0, 0]));
        request(&mut client, 4_000_000);
        let (mut sent, mut under_new_keys, mut largest) = (Vec::new(), 0, 0);
        while !client.server.is_closed() {
            let most = if under_new_keys < singly {
                1
            } else {
                MAX_DATAGRAMS
            };
            let Some(transmit) = client.server.poll_transmit(client.now, &mut buffer, most) else {
                acknowledge(&mut client, &std::mem::take(&mut sent));
                continue;
            };
            let batch = SentDatagram::all_of(transmit, &buffer);
            under_new_keys += batch
                .iter()
                .filter(|it| it.bytes.ends_with(&[1; 16]))
                .count();
            largest = largest.max(batch.len());
            sent.extend(batch);
        }
        assert_eq!(client.error(), Some(0xf));
        assert!(singly > 400 || largest == MAX_DATAGRAMS, "{largest}");
    }
}

#[test]
fn acknowledging_what_has_not_come_is_caught() {
    let mut client = RawClient::established();
    request(&mut client, 400_000);
    for _ in 0..20 {
        if let Some(largest) = client.wait(Duration::from_millis(10)).last().map(number_of) {
            client.send_as(ONE_RTT, &varints(&[2, largest, 0, 0, largest]));
        }
    }
    assert_eq!(client.error(), Some(PROTOCOL_VIOLATION));
}

#[test]
fn a_silent_client_is_sent_one_window_and_a_few_probes_without_marks() {
    let mut client = RawClient::established();
    request(&mut client, 1_000_000);
    let first: usize = client
        .wait(Duration::from_millis(900))
        .iter()
        .map(|it| it.bytes.len())
        .sum();
    assert!((10_800..=12_000).contains(&first), "{first}");
    let probes = client.wait(2 * IDLE_TIME);
    assert!((6..=10).contains(&probes.len()), "{}", probes.len());
    assert!(probes[0].is_marked && !probes[probes.len() - 1].is_marked);
    assert_eq!(
        client.server.close_reason(),
        Some(&CloseReason::IdleTimeout)
    );
}

#[test]
fn one_packet_is_acknowledged_in_time_and_a_gap_or_ten_at_once() {
    let mut client = RawClient::established();
    client.number = 0;
    client.send_as(ONE_RTT, PING);
    assert!(client.drain().is_empty());
    assert_eq!(client.wait(Duration::from_millis(24)).len(), 1);
    for count in 1..=10 {
        client.send_as(ONE_RTT, PING);
        assert_eq!(client.drain().len(), count / 10);
    }
    client.number += 2;
    client.send_as(ONE_RTT, PING);
    assert_eq!(client.drain()[0].bytes[5..12], [2, 13, 0, 1, 0, 1, 10]);
}

#[test]
fn streams_that_stall_leave_others_what_is_free_of_the_window() {
    manyshake_budget::set_pressure(manyshake_budget::Pressure::High);
    let mut client = RawClient::established();
    for id in [0, 4, 8] {
        client.send_as(ONE_RTT, &stream(id, 29_999, b"x", false));
    }
    for offset in (0..10_000).step_by(1000) {
        client.send_as(ONE_RTT, &stream(12, offset, &[0; 1000], false));
        client.server.streams().read(StreamId(12), 1000);
    }
    let sent = client.drain();
    assert!(
        sent[0]
            .bytes
            .windows(5)
            .any(|it| it == varints(&[0x10, 110_000]))
    );
}

#[test]
fn a_batch_ends_when_a_watched_stream_runs_dry_however_full_its_last_packet_is() {
    for len in 1100..1200 {
        let mut client = RawClient::established();
        client.send_as(ONE_RTT, &stream(4, 0, b"?", true));
        let (urgent, other, streams) = (StreamId(0), StreamId(4), client.server.streams());
        streams.set_rank(
            other,
            manyshake_quic_proto::Rank {
                urgency: 1,
                ..Default::default()
            },
        );
        streams.write(other, Chunk::Owned(vec![0; 5000]));
        streams.write(urgent, Chunk::Owned(vec![0; len]));
        streams.watch(urgent, 0);
        while client.server.streams().unsent(urgent) > 0 {
            (client
                .server
                .poll_transmit(client.now, &mut [0; 1 << 14], 64))
            .unwrap();
        }
        assert_eq!(client.server.streams().unsent(other), 5000, "{len}");
    }
}

#[test]
fn a_stateless_reset_counts_with_the_token_of_the_id_in_use_and_from_its_address() {
    let reset = |sequence: u8| [[0x41; 5].as_slice(), &[0x80 | sequence; 16]].concat();
    let mut client = RawClient::established();
    client.send_as(ONE_RTT, &[new_id(1, 0), new_id(2, 0)].concat());
    client.deliver(reset(1));
    client.send_as(ONE_RTT, &new_id(3, 2));
    client.deliver(reset(1));
    client.deliver(reset(3));
    client.address.set_port(2);
    client.deliver(reset(2));
    assert_eq!(client.server.close_reason(), None);
    client.address = FIRST_ADDRESS;
    client.deliver(reset(2));
    assert_eq!(client.server.close_reason(), Some(&CloseReason::Reset));
    assert!(client.drain().is_empty());
}
