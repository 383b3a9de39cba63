//! What spares a client a round trip, or a timeout.

use super::paths::ETHERNET;
use super::strangers::{replies, stall_handshake, stranger};
use super::*;
use crate::support::quic::{PendingQuic, Relay, hello_flights};
use quinn::{TokenMemoryCache, TokenStore};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[test]
fn a_repeated_hello_brings_the_first_flight_again_at_once() {
    let server = Setup::site("", "").start();
    let (socket, mut flights) = (stranger(&server), hello_flights(&Tls::new()));
    let mut send = || {
        flights
            .next()
            .unwrap()
            .iter()
            .for_each(|it| drop(socket.send(it)))
    };
    // The first probe may be answered before the connection has had its turn.
    let answer = || [replies(&socket), replies(&socket)].concat().concat().len();
    send();
    while socket.recv(&mut [0; 2000]).unwrap() < 1200 {}
    let rest = answer();
    // Datagrams that are closer together than 10 ms count as one hello.
    std::thread::sleep(Duration::from_millis(20));
    send();
    assert!(answer() >= 1200 + rest);
}

#[test]
fn the_settings_come_with_the_first_flight() {
    let server = Setup::site("", "").start();
    let relay = Relay::new(server.address, ETHERNET);
    // The hello, and not the client's Finished.
    relay.allowance.store(2, Relaxed);
    let connection = PendingQuic::new(&Tls::new(), relay.address).finish_bare();
    let start = block_on(async move {
        let (mut stream, mut start) = (connection.accept_uni().await.unwrap(), [0; 2]);
        stream.read_exact(&mut start).await.unwrap();
        start
    });
    assert_eq!(start, [0, 4], "a control stream, and SETTINGS");
}

#[test]
fn a_token_from_an_earlier_connection_spares_the_retry_once() {
    let server = Setup::site("limits.handshakes = 8", "").start();
    let tokens = Arc::new(TokenMemoryCache::default());
    let visit = || {
        let pending = PendingQuic::with(&Tls::new(), server.address, |it| {
            it.token_store(tokens.clone())
        });
        let quic = pending.finish().unwrap();
        assert_welcomes(&quic);
        server.metric("quic_retries_total")
    };
    visit();
    let token = tokens.take("localhost").expect("a NEW_TOKEN frame");
    let socket = stranger(&server);
    for _ in 0..4 {
        stall_handshake(&socket, &Tls::new());
        replies(&socket);
    }
    let retries = [(); 2].map(|()| {
        while tokens.take("localhost").is_some() {}
        tokens.insert("localhost", token.clone());
        visit()
    });
    assert!(retries[0] == 0 && retries[1] > 0, "{retries:?}");
}
