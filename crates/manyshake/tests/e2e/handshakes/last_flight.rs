//! What answers a client's Finished: tickets, which may wait for the response, or else an ACK.

use crate::support::http::{HttpBackend, Message, Protocol};
use crate::support::*;
use rustls::HandshakeKind;
use std::io::{ErrorKind, Write};
use std::net::TcpStream;

/// Sends Finished and `data` in one packet.
fn finish_with(tls: &Tls, server: &Server, data: &[u8]) -> Client {
    let mut client = tls.over(dial(server.address));
    client.handshake_but_for_last_flight().unwrap();
    let records = client.seal(data);
    client.socket.write_all(&records).unwrap();
    client
}

/// Whether the peer has acknowledged all that was sent. Until then, Nagle's algorithm sends no more.
fn is_acknowledged(socket: &TcpStream) -> bool {
    let ports = [socket.local_addr(), socket.peer_addr()];
    let ports = ports.map(|address| format!(":{:04X}", address.unwrap().port()));
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let mut rows = table
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()));
    let row = rows.find(|row| row[1].ends_with(&ports[0]) && row[2].ends_with(&ports[1]));
    row.unwrap()[4].starts_with("00000000:")
}

#[test]
fn tickets_travel_with_the_response_to_a_request_that_came_with_finished() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = Setup::site("", &format!("to = '{}'", backend.url())).start();
    let tls = Tls::new();
    for (kind, tickets) in [(HandshakeKind::Full, 2), (HandshakeKind::Resumed, 1)] {
        let request = b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
        let mut client = finish_with(&tls, &server, request);
        let mut back = backend.accept();
        // Once the one worker has served another client, it has done all that it will for this one.
        server.connect();
        client.socket.set_nonblocking(true).unwrap();
        assert_eq!(client.receive().unwrap_err().kind(), ErrorKind::WouldBlock);
        client.socket.set_nonblocking(false).unwrap();
        back.respond(&Message::ok("done"));
        assert!(read_to_end(&mut client).0.ends_with(b"done"));
        assert_eq!(client.tls.handshake_kind(), Some(kind));
        assert_eq!(client.tls.tls13_tickets_received(), tickets);
    }
}

#[test]
fn tickets_do_not_wait_for_a_client_that_has_more_to_send() {
    let server = Setup::site("timeouts.request_body = '10m'", "").start();
    for data in [&b""[..], b"GET / HTTP/1.1\r\nHo"] {
        let mut client = finish_with(&Tls::new(), &server, data);
        while client.tls.tls13_tickets_received() == 0 {
            assert_ne!(client.receive().unwrap(), 0);
        }
    }
}

/// TCP would send that ACK by itself after 40 ms, so a slow machine can only miss a fault.
#[test]
fn without_tickets_finished_is_acknowledged_at_once() {
    let (echo, backend) = (Backend::echo(), HttpBackend::new(Protocol::Http));
    let relay = Setup::proxy(&echo).args(["--no-tickets"]).start();
    let web = Setup::site("tickets = false", &format!("to = '{}'", backend.url())).start();
    for round in 1..=3 {
        for server in [&relay, &web] {
            let before = server.metric("handshakes_total");
            let client = server.connect();
            server.wait_for_metric("handshakes_total", before + 1);
            assert!(is_acknowledged(&client.socket), "round {round}");
        }
        let head =
            b"POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n";
        let client = finish_with(&Tls::new(), &web, head);
        let _request = backend.accept();
        assert!(is_acknowledged(&client.socket), "round {round}");
    }
}
