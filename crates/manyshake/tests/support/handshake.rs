//! One request on a new connection, for tests of who is let in and whose session resumes.

mod quic;

use super::{End, Server, Tls, dial, read_to_end};
use rustls::version::{TLS12, TLS13};
use rustls::{AlertDescription, HandshakeKind};
use std::io::Write;

/// A kind of handshake.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handshake {
    Tls12,
    Tls13,
    Quic,
}

/// How a request was answered. A client that is let in has the body of a 200.
#[derive(Debug, PartialEq)]
pub enum Answer {
    Full(String),
    Resumed(String),
    Refused(AlertDescription),
}

impl Handshake {
    /// Each in turn, named in the output of a test that fails.
    pub fn each() -> impl Iterator<Item = Self> {
        let all = [Self::Tls12, Self::Tls13, Self::Quic].into_iter();
        all.inspect(|handshake| eprintln!("handshake: {handshake:?}"))
    }

    /// A client with no session yet.
    pub fn client(self) -> Tls {
        Tls::version(if self == Self::Tls12 { &TLS12 } else { &TLS13 })
    }

    /// Asks for `/` under the client's own name. The client is left with any tickets.
    #[track_caller]
    pub fn request(self, server: &Server, tls: &Tls) -> Answer {
        if self == Self::Quic {
            return quic::request(server, tls);
        }
        let refused = |end| match end {
            End::Alert(alert) => Answer::Refused(alert),
            _ => panic!("it ended with no alert: {end:?}"),
        };
        let mut client = match tls.over(dial(server.address)).handshake() {
            Ok(client) => client,
            Err(error) => return refused(error.into()),
        };
        let name = &tls.name;
        let request = format!("GET / HTTP/1.1\r\nHost: {name}\r\nConnection: close\r\n\r\n");
        // A refusal may already have closed the connection.
        let _ = client.write_all(request.as_bytes());
        let (bytes, end) = read_to_end(&mut client);
        if bytes.is_empty() {
            return refused(end);
        }
        let response = String::from_utf8(bytes).unwrap();
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
        let body = response.split_once("\r\n\r\n").unwrap().1.into();
        match client.tls.handshake_kind() {
            Some(HandshakeKind::Resumed) => Answer::Resumed(body),
            _ => Answer::Full(body),
        }
    }
}
