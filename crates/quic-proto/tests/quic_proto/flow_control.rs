//! Receive windows grow with the path, and the client is told when its own hold us back.

use crate::network::PathConditions;
use crate::protocol_rules::{ONE_RTT, acknowledge, has_frame, request, stream};
use crate::raw_client::*;
use crate::simulation::{Simulation, Trust};
use manyshake_budget::{Budget, Permit, Pressure, set_pressure};
use manyshake_quic_proto::{StreamId, StreamLimits, StreamRead};
use quinn_proto::TransportConfig;
use std::time::Duration;

/// Those of HTTP/3.
const WINDOWS: StreamLimits = StreamLimits {
    stream_window: 256 << 10,
    connection_window: 2 << 20,
    ..LIMITS
};

/// Streams on which the client sends without end, over 200 Mbit/s and 100 ms.
struct Uploads {
    sim: Simulation,
    /// For each, how much the server is to read, and how much it has.
    streams: Vec<(quinn_proto::StreamId, usize, usize)>,
}

impl Uploads {
    fn new() -> Self {
        let path = PathConditions {
            delay: Duration::from_millis(50),
            rate: 25e6,
            queue: Duration::from_millis(100),
            ..PathConditions::default()
        };
        let mut transport = TransportConfig::default();
        transport.send_window(u64::MAX);
        let mut sim = Simulation::new(1, &Trust::new(0), path, transport);
        sim.limits = WINDOWS;
        Self {
            sim,
            streams: Vec::new(),
        }
    }

    /// Returns how long it takes until the server has read these amounts, each from a new stream.
    /// It reads no more of them afterwards.
    fn run(&mut self, amounts: &[usize]) -> Duration {
        let (sim, data) = (&mut self.sim, bytes::Bytes::from(vec![7; 1 << 20]));
        let (start, mut amounts) = (sim.now, amounts.to_vec());
        while !amounts.is_empty() || self.streams.iter().any(|(_, wanted, read)| read < wanted) {
            assert!(
                sim.now - start < Duration::from_secs(30),
                "{:?}",
                self.streams
            );
            while !amounts.is_empty()
                && let Some(id) = sim.client.streams().open(quinn_proto::Dir::Bi)
            {
                self.streams.push((id, amounts.remove(0), 0));
            }
            for (id, wanted, read) in &mut self.streams {
                let _ = sim
                    .client
                    .send_stream(*id)
                    .write_chunks(&mut [data.clone()]);
                while let Some(server) = sim.server.as_mut().filter(|_| read < wanted)
                    && let StreamRead::Item(bytes) =
                        server.streams().read(StreamId((*id).into()), 1 << 16)
                {
                    *read += bytes.len();
                }
            }
            sim.step();
        }
        sim.now - start
    }
}

#[test]
fn an_upload_of_20_mb_takes_as_long_as_the_path_needs() {
    let took = Uploads::new().run(&[20_000_000]);
    println!("{took:?}");
    assert!(took < Duration::from_millis(2070), "{took:?}");
}

#[test]
fn under_pressure_a_window_keeps_its_first_size() {
    set_pressure(Pressure::High);
    let took = Uploads::new().run(&[10 * WINDOWS.stream_window as usize]);
    assert!(took > Duration::from_millis(1300), "{took:?}");
}

#[test]
fn uploads_that_have_grown_and_stall_stop_no_other_even_with_the_budget_spent() {
    let mut uploads = Uploads::new();
    uploads.run(&[2_000_000; 4]);
    set_pressure(Pressure::High);
    uploads.run(&[3_000_000]);
}

#[test]
fn more_uploads_may_stall_than_the_first_window_holds() {
    Budget::new(200 << 20).install();
    let is_all_free = || Permit::default().try_grow(100 << 20);
    let mut uploads = Uploads::new();
    uploads.run(&[1; 12]);
    uploads.run(&[3_000_000]);
    assert!(!is_all_free());
    drop(uploads);
    assert!(is_all_free());
}

#[test]
fn a_slow_reader_does_not_grow_its_window() {
    Budget::new(200 << 20).install();
    let mut uploads = Uploads::new();
    uploads.run(&[1]);
    for _ in 0..40 {
        uploads.streams[0].1 += 30_000;
        uploads.run(&[]);
        let end = uploads.sim.now + Duration::from_millis(100);
        uploads.sim.step_until(end);
    }
    assert!(Permit::default().try_grow(100 << 20));
}

#[test]
fn a_packet_that_would_leave_too_many_gaps_counts_as_lost() {
    let mut client = RawClient::established();
    let gaps = (0..600).flat_map(|place| stream(0, 1 + 2 * place, b"b", false));
    let gaps: Vec<_> = gaps.collect();
    client.send_as(ONE_RTT, &gaps);
    assert!(client.wait(Duration::from_millis(100)).is_empty());
    client.send_as(ONE_RTT, &stream(0, 0, &b"ab".repeat(300), false));
    client.send_as(ONE_RTT, &gaps);
    let rest = (300..600).flat_map(|place| stream(0, 2 * place, b"a", false));
    client.send_as(ONE_RTT, &rest.collect::<Vec<_>>());
    let read = client.server.streams().read(StreamId(0), usize::MAX);
    assert_eq!(read, StreamRead::Item(b"ab".repeat(600).into()));
    assert_eq!(client.error(), None);
}

#[test]
fn each_limit_that_holds_us_back_is_reported_once_and_again_if_that_is_lost() {
    // Windows of 50 bytes for the connection and 30 for a stream, and no stream for us.
    let parameters = b"\x0f\x02id\x04\x01\x32\x05\x01\x1e";
    let mut client = RawClient::established_with(config(), KEY_LIMIT, parameters);
    client.send_as(ONE_RTT, &varints(&[2, 0, 0, 0, 0]));
    let expect = |client: &mut RawClient, frame: &[u64]| {
        assert!(has_frame(&client.drain(), &varints(frame)), "{frame:?}");
        let again = client.wait(client.server.next_timeout().unwrap() - client.now);
        assert!(has_frame(&again, &varints(frame)), "{frame:?}");
        acknowledge(client, &again);
        let sent = client.drain();
        acknowledge(client, &sent);
        assert!(client.wait(Duration::from_secs(1)).is_empty());
    };
    request(&mut client, 100);
    expect(&mut client, &[0x15, 0, 30]);
    client.send_as(ONE_RTT, &varints(&[0x11, 0, 1000]));
    expect(&mut client, &[0x14, 50]);
    client.send_as(ONE_RTT, &varints(&[0x10, 60]));
    expect(&mut client, &[0x14, 60]);
    assert_eq!(client.server.streams().open_uni(), None);
    expect(&mut client, &[0x17, 0]);
}
