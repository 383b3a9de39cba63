//! What is sent to an address that may be forged.

use crate::protocol_rules::{ONE_RTT, PING, new_id, request};
use crate::raw_client::*;
use std::net::SocketAddr;
use std::time::Duration;

const CHALLENGE: &[u8] = b"\x1a12345678";

fn other_address() -> SocketAddr {
    "203.0.113.1:1".parse().unwrap()
}

fn bytes_to(address: SocketAddr, sent: &[SentDatagram]) -> usize {
    let there = sent.iter().filter(|sent| sent.to == address);
    there.map(|sent| sent.bytes.len()).sum()
}

fn has_data(sent: &[SentDatagram], address: SocketAddr) -> bool {
    sent.iter()
        .any(|it| it.to == address && it.bytes.windows(9).any(|it| it == b"xxxxxxxxx"))
}

/// Answers the challenges to its own address, and returns their lengths.
fn answer(client: &mut RawClient, sent: &[SentDatagram]) -> Vec<usize> {
    let address = client.address;
    let challenges = sent
        .iter()
        .filter(|it| it.to == address && it.bytes[5] == 0x1a);
    let answer = |sent: &SentDatagram| {
        client.send_as(ONE_RTT, &[&[0x1b], &sent.bytes[6..14]].concat());
        sent.bytes.len()
    };
    challenges.map(answer).collect()
}

#[test]
fn a_handshake_sends_three_times_what_came_and_goes_on_when_more_does() {
    let mut client = RawClient::after_hello(PARAMETERS);
    let first = client.wait(Duration::from_secs(10));
    assert_eq!(bytes_to(FIRST_ADDRESS, &first), 3 * 1200);
    client.address = other_address();
    client.send_as(PacketKind::Handshake, PING);
    assert!(client.drain().is_empty());
    client.address = FIRST_ADDRESS;
    client.send_as(PacketKind::Handshake, PING);
    assert!(bytes_to(FIRST_ADDRESS, &client.drain()) > 3000);
}

#[test]
fn a_new_address_gets_a_new_id_a_challenge_and_only_then_data() {
    let mut client = RawClient::established();
    client.send_as(ONE_RTT, &new_id(1, 0));
    client.address = other_address();
    request(&mut client, 100_000);
    let sent = client.drain();
    assert!(!has_data(&sent, other_address()) && !has_data(&sent, FIRST_ADDRESS));
    assert_eq!(bytes_to(FIRST_ADDRESS, &sent), 1200);
    assert!(sent.iter().all(|it| it.bytes[1..3]
        == *if it.to == FIRST_ADDRESS {
            b"id"
        } else {
            b"n\x01"
        }));
    assert!(answer(&mut client, &sent)[0] < 100);
    let sent = client.drain();
    assert!(has_data(&sent, other_address()));
    assert_eq!(answer(&mut client, &sent), [1200]);
    assert_eq!(
        bytes_to(FIRST_ADDRESS, &client.wait(Duration::from_secs(10))),
        0
    );
}

#[test]
fn a_forged_address_gets_three_times_its_bytes_and_the_connection_returns() {
    let mut client = RawClient::established();
    request(&mut client, 100_000);
    client.address = other_address();
    let len = client.send_as(ONE_RTT, PING);
    let sent = client.wait(Duration::from_secs(10));
    assert!((1..=3 * len).contains(&bytes_to(other_address(), &sent)));
    assert!(has_data(&sent, FIRST_ADDRESS));
}

#[test]
fn a_probe_or_a_late_packet_moves_nothing() {
    let mut client = RawClient::established();
    let late = client.packet(ONE_RTT, PING);
    request(&mut client, 100);
    client.address = other_address();
    client.deliver(late);
    client.send_as(ONE_RTT, &[CHALLENGE, &[0; 1200]].concat());
    let sent = client.drain();
    assert!(sent[0].to == other_address() && sent[0].bytes[5..].starts_with(b"\x1b12345678"));
    assert!(bytes_to(other_address(), &sent) == 1200 && has_data(&sent, FIRST_ADDRESS));
}

#[test]
fn hopping_and_challenging_make_no_amplifier_of_a_proved_address() {
    for frames in [PING, &CHALLENGE.repeat(3)] {
        let mut client = RawClient::established();
        request(&mut client, 1_000_000);
        let (mut spent, mut drawn) = (0, 0);
        for address in [other_address(), FIRST_ADDRESS].repeat(200) {
            client.address = address;
            spent += client.send_as(ONE_RTT, frames);
            drawn += bytes_to(FIRST_ADDRESS, &client.wait(Duration::from_millis(1)));
        }
        assert!(drawn < 20_000 + 3 * spent, "{drawn} for {spent}");
    }
}
