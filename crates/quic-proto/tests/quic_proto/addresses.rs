//! What is sent to an address that may be forged.

use crate::puppet::*;
use crate::rules::{PING, SHORT, ask, new_id};
use std::net::SocketAddr;
use std::time::Duration;

const CHALLENGE: &[u8] = b"\x1a12345678";

fn away() -> SocketAddr {
    "203.0.113.1:1".parse().unwrap()
}

fn bytes_to(address: SocketAddr, sent: &[Sent]) -> usize {
    let there = sent.iter().filter(|sent| sent.to == address);
    there.map(|sent| sent.bytes.len()).sum()
}

fn has_data(sent: &[Sent], address: SocketAddr) -> bool {
    sent.iter()
        .any(|it| it.to == address && it.bytes.windows(9).any(|it| it == b"xxxxxxxxx"))
}

/// Answers the challenges to its own address, and returns their lengths.
fn answer(puppet: &mut Puppet, sent: &[Sent]) -> Vec<usize> {
    let address = puppet.address;
    let challenges = sent
        .iter()
        .filter(|it| it.to == address && it.bytes[5] == 0x1a);
    let answer = |sent: &Sent| {
        puppet.send_as(SHORT, &[&[0x1b], &sent.bytes[6..14]].concat());
        sent.bytes.len()
    };
    challenges.map(answer).collect()
}

#[test]
fn a_handshake_sends_three_times_what_came_and_goes_on_when_more_does() {
    let mut puppet = Puppet::greeting(PARAMETERS);
    let first = puppet.wait(Duration::from_secs(10));
    assert_eq!(bytes_to(HOME, &first), 3 * 1200);
    puppet.address = away();
    puppet.send_as(Kind::Handshake, PING);
    assert!(puppet.listen().is_empty());
    puppet.address = HOME;
    puppet.send_as(Kind::Handshake, PING);
    assert!(bytes_to(HOME, &puppet.listen()) > 3000);
}

#[test]
fn a_new_address_gets_a_new_id_a_challenge_and_only_then_data() {
    let mut puppet = Puppet::established();
    puppet.send_as(SHORT, &new_id(1, 0));
    puppet.address = away();
    ask(&mut puppet, 100_000);
    let sent = puppet.listen();
    assert!(!has_data(&sent, away()) && !has_data(&sent, HOME));
    assert_eq!(bytes_to(HOME, &sent), 1200);
    assert!(
        sent.iter()
            .all(|it| it.bytes[1..3] == *if it.to == HOME { b"id" } else { b"n\x01" })
    );
    assert!(answer(&mut puppet, &sent)[0] < 100);
    let sent = puppet.listen();
    assert!(has_data(&sent, away()));
    assert_eq!(answer(&mut puppet, &sent), [1200]);
    assert_eq!(bytes_to(HOME, &puppet.wait(Duration::from_secs(10))), 0);
}

#[test]
fn a_forged_address_gets_three_times_its_bytes_and_the_connection_returns() {
    let mut puppet = Puppet::established();
    ask(&mut puppet, 100_000);
    puppet.address = away();
    let len = puppet.send_as(SHORT, PING);
    let sent = puppet.wait(Duration::from_secs(10));
    assert!((1..=3 * len).contains(&bytes_to(away(), &sent)));
    assert!(has_data(&sent, HOME));
}

#[test]
fn a_probe_or_a_late_packet_moves_nothing() {
    let mut puppet = Puppet::established();
    let late = puppet.packet(SHORT, PING);
    ask(&mut puppet, 100);
    puppet.address = away();
    puppet.deliver(late);
    puppet.send_as(SHORT, &[CHALLENGE, &[0; 1200]].concat());
    let sent = puppet.listen();
    assert!(sent[0].to == away() && sent[0].bytes[5..].starts_with(b"\x1b12345678"));
    assert!(bytes_to(away(), &sent) == 1200 && has_data(&sent, HOME));
}

#[test]
fn hopping_and_challenging_make_no_amplifier_of_a_proved_address() {
    for frames in [PING, &CHALLENGE.repeat(3)] {
        let mut puppet = Puppet::established();
        ask(&mut puppet, 1_000_000);
        let (mut spent, mut drawn) = (0, 0);
        for address in [away(), HOME].repeat(200) {
            puppet.address = address;
            spent += puppet.send_as(SHORT, frames);
            drawn += bytes_to(HOME, &puppet.wait(Duration::from_millis(1)));
        }
        assert!(drawn < 20_000 + 3 * spent, "{drawn} for {spent}");
    }
}
