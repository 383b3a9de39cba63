//! The client against a rustls server.

use crate::hello::client_hello;
use crate::load::{Load, Pace, Tally};
use crate::report::percentile;
use crate::request::Request;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::{HandshakeKind, ServerConfig, ServerConnection, StreamOwned};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

const CLIENTS: usize = 6;

type Accepted = StreamOwned<ServerConnection, TcpStream>;

/// Each client makes one handshake. The server checks it, and then does `finish`.
fn run(fragment_len: Option<usize>, finish: fn(Accepted)) -> Tally {
    let made = rcgen::generate_simple_self_signed(["site.test".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let builder = ServerConfig::builder_with_provider(default_provider().into());
    let builder = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let mut config = builder
        .with_single_cert(vec![made.cert.der().clone()], key)
        .unwrap();
    config.max_fragment_size = fragment_len;
    let (config, listener) = (Arc::new(config), TcpListener::bind("127.0.0.1:0").unwrap());
    let load = Load {
        address: listener.local_addr().unwrap(),
        hello: client_hello("site.test").into(),
        request: None,
        pace: Pace::Connections(CLIENTS / 2),
        end: Instant::now(),
    };
    let server = std::thread::spawn(move || {
        for socket in listener.incoming().take(CLIENTS) {
            let connection = ServerConnection::new(config.clone()).unwrap();
            let mut client = StreamOwned::new(connection, socket.unwrap());
            assert_eq!(client.read(&mut [0]).unwrap(), 0, "a clean close");
            assert_eq!(client.conn.handshake_kind(), Some(HandshakeKind::Full));
            assert_eq!(client.conn.server_name(), Some("site.test"));
            finish(client);
        }
    });
    let tally = load.run(2).unwrap();
    server.join().unwrap();
    tally
}

#[test]
fn a_server_accepts_the_handshakes_however_it_splits_its_messages() {
    for fragment_len in [None, Some(128)] {
        let tally = run(fragment_len, |mut client| {
            client.conn.send_close_notify();
            client.flush().unwrap();
        });
        assert_eq!((tally.latencies.len(), tally.failures), (CLIENTS, 0));
    }
}

#[test]
fn a_handshake_that_the_server_does_not_confirm_has_failed() {
    let tally = run(None, drop);
    assert_eq!((tally.latencies.len(), tally.failures), (0, CLIENTS));
}

#[test]
fn a_response_counts_only_when_it_is_whole_and_right() {
    let request = Request::get("site.test", "/", "body".into());
    let verdict = |response: &str| request.is_answered(response.as_bytes()).ok();
    assert_eq!(verdict("HTTP/1.1 200 OK\r\n"), Some(false));
    assert_eq!(verdict("HTTP/1.1 200 OK\r\n\r\nbod"), Some(false));
    assert_eq!(verdict("HTTP/1.1 200 OK\r\n\r\nbody"), Some(true));
    assert_eq!(verdict("HTTP/1.1 200 OK\r\n\r\nbodY"), None);
    assert_eq!(verdict("HTTP/1.1 502 No\r\n\r\nbody"), None);
}

#[test]
fn only_loopback_addresses_are_taken() {
    assert!(crate::loopback("127.0.0.2:443").is_ok());
    assert!(crate::loopback("[::1]:443").is_ok());
    assert!(crate::loopback("192.0.2.1:443").is_err());
}

#[test]
fn percentiles_go_by_rank() {
    let sorted: Vec<_> = (1..=200).map(Duration::from_secs).collect();
    let found = [50, 99, 100].map(|percent| percentile(&sorted, percent).as_secs());
    assert_eq!(found, [100, 198, 200]);
    assert_eq!(percentile(&[], 50), Duration::ZERO);
}
