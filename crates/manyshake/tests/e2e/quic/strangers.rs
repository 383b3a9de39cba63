//! Datagrams from those who have proved nothing: junk, and handshakes that go nowhere.

use super::*;
use crate::support::quic::{first_flight, loopback_socket};
use std::net::UdpSocket;

/// It has a version that nobody speaks, so it is answered at once, and in its turn.
fn probe() -> Vec<u8> {
    let mut probe = b"\xc0\x1a\x2a\x3a\x4a\x08to-serve\x08a-marker".to_vec();
    probe.resize(1200, 0);
    probe
}

/// What the server sends before it answers a probe.
pub(super) fn replies(socket: &UdpSocket) -> Vec<Vec<u8>> {
    socket.send(&probe()).unwrap();
    let receive = || {
        let mut buffer = vec![0; 1 << 16];
        let len = socket.recv(&mut buffer).unwrap();
        Some(buffer[..len].to_vec()).filter(|reply| !has_bytes(reply, b"a-marker"))
    };
    std::iter::from_fn(receive).collect()
}

pub(super) fn stranger(server: &Server) -> UdpSocket {
    let socket = loopback_socket(server.address);
    socket.connect(server.address).unwrap();
    socket
}

/// The first half of a hello, whose second never comes.
pub(super) fn stall_handshake(socket: &UdpSocket, tls: &Tls) {
    let flight = first_flight(tls);
    assert!(flight.len() > 1);
    socket.send(&flight[0]).unwrap();
}

#[test]
fn an_unknown_version_is_told_of_version_1() {
    let server = Setup::site("", "").start();
    let (socket, mut reply) = (stranger(&server), [0; 100]);
    socket.send(&probe()).unwrap();
    let len = socket.recv(&mut reply).unwrap();
    assert_eq!(reply[1..23], *b"\0\0\0\0\x08a-marker\x08to-serve");
    assert!(
        reply[23..len]
            .chunks(4)
            .any(|version| version == [0, 0, 0, 1])
    );
}

#[test]
fn junk_keeps_no_connection_open_and_gets_less_than_it_sent() {
    let server = Setup::site("", "").start();
    let quic = Quic::connect(&Tls::new(), server.address);
    let (socket, mut random) = (stranger(&server), fastrand::Rng::with_seed(4));
    let initial = first_flight(&Tls::new()).remove(0);
    for _ in 0..1000 {
        let longest = [2, 60, 1400, 20_000][random.usize(..4)];
        let mut junk = vec![0; random.usize(..longest)];
        random.fill(&mut junk);
        if random.bool() {
            junk.clone_from(&initial);
            let reach = [40, junk.len()][random.usize(..2)];
            junk[random.usize(..reach)] ^= random.u8(1..);
        }
        socket.send(&junk).unwrap();
        assert!(replies(&socket).concat().len() <= junk.len());
    }
    server.wait_for_metric("open_connections", 1);
    assert!(server.metric("handshake_failures_total reason=not_tls") > 100);
    assert_welcomes(&quic);
}

#[test]
fn an_unproved_address_gets_three_times_what_it_sent_and_then_times_out() {
    let names: Vec<_> = (0..400)
        .map(|number| format!("name-{number}.example.test"))
        .collect();
    let names: Vec<_> = ["localhost"]
        .into_iter()
        .chain(names.iter().map(|name| &**name))
        .collect();
    let setup = |global| Setup::site(global, "").cert("localhost.pem", Key::P256, &names);
    let server = setup("timeouts.handshake = '1500ms'").start();
    let (socket, flight) = (stranger(&server), first_flight(&Tls::new()));
    // Apart, so that the acknowledgement of the first leaves a part of a datagram's allowance.
    let mut received = Vec::new();
    for datagram in &flight {
        socket.send(datagram).unwrap();
        received.extend(replies(&socket).concat());
    }
    server.wait_for_metric("handshake_failures_total reason=timeout", 1);
    server.wait_for_metric("open_connections", 0);
    received.extend(replies(&socket).concat());
    assert!(
        received.len() <= 3 * flight.concat().len(),
        "{}",
        received.len()
    );

    let server = setup("").start();
    assert_welcomes(&Quic::connect(&Tls::new(), server.address));
}

#[test]
fn with_many_handshakes_in_flight_a_client_must_prove_its_address() {
    for (global, unproved) in [("", 256), ("limits.handshakes = 8", 4)] {
        let server = Setup::site(global, "").start();
        let (socket, tls) = (stranger(&server), Tls::new());
        assert_welcomes(&Quic::connect(&Tls::new(), server.address));
        assert_eq!(server.metric("quic_retries_total"), 0);
        for _ in 0..unproved + 10 {
            stall_handshake(&socket, &tls);
            replies(&socket);
        }
        assert_eq!(server.metric("quic_retries_total"), 10);
        assert_eq!(server.metric("connections_total"), 1 + unproved);

        assert_welcomes(&Quic::connect(&Tls::new(), server.address));
        assert!(server.metric("quic_retries_total") > 10);
        server.connect();
        assert_eq!(server.metric("handshake_failures_total"), 0);
    }
}
