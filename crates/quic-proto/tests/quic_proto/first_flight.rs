//! What the server sends before the handshake is over, and right after.

use crate::echo::{Echo, run};
use crate::network::PathConditions;
use crate::protocol_rules::{ONE_RTT, PING, has_frame};
use crate::raw_client::*;
use crate::simulation::{Simulation, Trust};
use manyshake_quic_proto::{Chunk, ConnectionConfig, TOKEN_LEN};
use quinn_proto::TransportConfig;
use std::time::Duration;

fn simulation() -> Simulation {
    let path = PathConditions {
        delay: Duration::from_millis(25),
        ..PathConditions::default()
    };
    let mut transport = TransportConfig::default();
    transport.initial_rtt(Duration::from_millis(50));
    Simulation::new(1, &Trust::new(0), path, transport)
}

#[test]
fn a_lost_flight_goes_again_as_soon_as_the_client_repeats_its_hello() {
    let mut sim = simulation();
    while sim.server.is_none() || sim.down.sent < 2 {
        sim.down.to_drop = (0..10).collect();
        sim.step();
    }
    sim.down.to_drop.clear();
    let waited = sim.now - sim.started;
    let took = waited + run(&mut sim, vec![Echo::new(1, None)], 1, |_| ());
    println!("{took:?}");
    // The client's timeout of 150 ms, and two round trips.
    assert!(took < Duration::from_millis(270), "{took:?}");
}

#[test]
fn it_goes_again_only_a_few_times_and_within_the_limit_on_amplification() {
    let mut client = RawClient::after_hello(PARAMETERS);
    let len = |sent: &[SentDatagram]| sent.iter().map(|it| it.bytes.len()).sum::<usize>();
    let mut credit = 3 * 1200 - len(&client.drain());
    let repeat = |millis| {
        client.now += Duration::from_millis(millis);
        client.send_as(PacketKind::Initial, &crypto(0, PARAMETERS));
        let sent = client.drain();
        credit = (credit + 3 * 1200).checked_sub(len(&sent)).unwrap();
        // Its start: a CRYPTO frame at offset 0, in an Initial packet.
        let is_start = |it: &SentDatagram| {
            it.bytes[0] & 0x30 == 0 && has_frame(std::slice::from_ref(it), &[6, 0, 0x44])
        };
        sent.iter().any(is_start)
    };
    let repeats = [1, 20, 1, 20, 20, 20].map(repeat);
    assert_eq!(repeats, [false, true, false, true, true, false]);
}

#[test]
fn a_stream_of_ours_arrives_with_the_first_flight() {
    let mut sim = simulation();
    let id = loop {
        sim.step();
        if let Some(id) = sim.server.as_mut().and_then(|it| it.streams().open_uni()) {
            break id;
        }
    };
    let streams = sim.server.as_mut().unwrap().streams();
    streams.write(id, Chunk::Owned(b"settings".into()));
    while sim.client.streams().accept(quinn_proto::Dir::Uni).is_none() {
        sim.step();
    }
    assert!(sim.now - sim.started < Duration::from_millis(60));
    assert!(!sim.server.unwrap().is_established());
}

#[test]
fn packets_are_marked_for_ecn_only_after_the_handshake() {
    let mut client = RawClient::after_hello(PARAMETERS);
    client.send_as(PacketKind::Handshake, PING);
    let flight = client.wait(Duration::from_secs(10));
    assert!(flight.len() > 6 && !flight.iter().any(|it| it.is_marked));
    client.send_as(PacketKind::Handshake, &crypto(0, b"F"));
    assert!(client.drain()[0].is_marked);
}

#[test]
fn a_token_follows_the_handshake_and_is_sent_again_if_it_is_lost() {
    let frame = [&[7, TOKEN_LEN as u8][..], &[b't'; TOKEN_LEN]].concat();
    let mut client = RawClient::after_hello(PARAMETERS);
    assert!(!has_frame(&client.drain(), &frame));
    client.send_as(PacketKind::Handshake, &crypto(0, b"F"));
    assert!(has_frame(&client.drain(), &frame));
    assert!(has_frame(&client.wait(Duration::from_secs(2)), &frame));
    client.send_as(ONE_RTT, &varints(&[2, 2, 0, 0, 2]));
    assert!(!has_frame(&client.wait(Duration::from_secs(10)), &frame));
}

#[test]
fn an_address_that_a_token_has_validated_gets_the_whole_flight() {
    let config = ConnectionConfig {
        is_validated: true,
        ..config()
    };
    let mut client = RawClient::start(config, KEY_LIMIT, PARAMETERS);
    let sent = client.drain();
    assert!(sent.iter().map(|it| it.bytes.len()).sum::<usize>() > 6500);
}
