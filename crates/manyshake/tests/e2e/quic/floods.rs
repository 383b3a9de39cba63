//! Limits on a client that has completed its handshake.

use super::paths::ETHERNET;
use super::strangers::{replies, stranger};
use super::*;
use crate::support::quic::{OpenKeys, Relay, as_frames};
use quinn::{ConnectionError, SendStream};
use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
use std::net::SocketAddr;
use std::sync::mpsc::channel;

const H3_EXCESSIVE_LOAD: u32 = 0x107;

/// A client that can send any frames, through the stream.
fn connect(address: SocketAddr) -> (Quic, SendStream) {
    let quic = Quic::connect(&OpenKeys::of(TLS13_AES_128_GCM_SHA256).1, address);
    assert_welcomes(&quic);
    let connection = quic.connection.clone();
    (
        quic,
        block_on(async move { connection.open_uni().await.unwrap() }),
    )
}

/// Sends them in a packet of their own.
fn send(quic: &Quic, mut stream: SendStream, frames: &[u8]) -> SendStream {
    let (connection, data) = (quic.connection.clone(), as_frames(frames));
    block_on(async move {
        let sent = || connection.stats().frame_tx.stream;
        let before = sent();
        stream.write_all(&data).await.unwrap();
        while sent() == before {
            tokio::task::yield_now().await;
        }
        stream
    })
}

/// Waits until the server has read all that was sent.
fn ask(quic: &Quic, server: &Server) {
    replies(&stranger(server));
    assert_welcomes(quic);
}

#[track_caller]
fn assert_is_excessive(quic: &Quic) {
    match quic.closed() {
        ConnectionError::ApplicationClosed(close) => {
            assert_eq!(close.error_code, H3_EXCESSIVE_LOAD.into())
        }
        other => panic!("{other}"),
    }
}

#[test]
fn a_client_may_retire_only_so_many_ids() {
    const RETIRE_THE_FIRST: [u8; 2] = [0x19, 0];
    let server = Setup::site("", "").start();
    let (quic, mut stream) = connect(server.address);
    // That retires it in earnest. Otherwise quinn would not expect the ID that replaces it.
    quic.change_address();
    ask(&quic, &server);
    for _ in 0..2 {
        stream = send(&quic, stream, &RETIRE_THE_FIRST.repeat(500));
        ask(&quic, &server);
    }
    let _stream = send(&quic, stream, &RETIRE_THE_FIRST.repeat(25));
    assert_is_excessive(&quic);
}

#[test]
fn a_datagram_may_hold_only_so_many_stream_frames() {
    const EMPTY_ON_THE_CONTROL_STREAM: [u8; 3] = [0x0a, 2, 0];
    let server = Setup::site("", "").start();
    let (quic, mut stream) = connect(server.address);
    // More than are read in one turn.
    stream = server.while_frozen(|| {
        (0..6).fold(stream, |stream, _| {
            send(&quic, stream, &EMPTY_ON_THE_CONTROL_STREAM.repeat(256))
        })
    });
    ask(&quic, &server);
    let _stream = send(&quic, stream, &EMPTY_ON_THE_CONTROL_STREAM.repeat(257));
    assert_is_excessive(&quic);
}

#[test]
fn small_datagrams_from_ever_new_ports_get_few_large_answers() {
    const PING: &[u8] = &[1];
    const PATH_CHALLENGE: &[u8] = b"\x1a12345678";
    for frame in [PING, PATH_CHALLENGE] {
        let server = Setup::site("", "").start();
        let relay = Relay::new(server.address, ETHERNET);
        let (quic, mut stream) = connect(relay.address);
        let (tap, datagrams) = channel();
        *relay.tap.lock().unwrap() = Some(tap);
        let (mut sockets, mut sent, mut received) = (Vec::new(), 0, 0);
        while sockets.len() < 50 {
            stream = send(&quic, stream, frame);
            let (socket, datagram) = (stranger(&server), datagrams.recv_timeout(PATIENCE).unwrap());
            // Not quinn's own probes of the MTU.
            if datagram.len() < 400 {
                sent += socket.send(&datagram).unwrap();
                // The first probe may be answered before the connection has had its turn.
                received += replies(&socket).concat().len() + replies(&socket).concat().len();
                sockets.push(socket);
            }
        }
        assert!(
            (1200..=4 * sent + 8 * 1472).contains(&received),
            "{received} for {sent}"
        );
    }
}

#[test]
fn beside_99_open_requests_there_is_always_room_for_one_more() {
    let server = Setup::site("", "").start();
    let quic = Quic::connect(&Tls::new(), server.address);
    let connection = quic.connection.clone();
    let _unfinished = block_on(async move {
        let mut streams = Vec::new();
        for _ in 0..99 {
            let mut stream = connection.open_bi().await.unwrap();
            stream.0.write_all(&[1]).await.unwrap();
            streams.push(stream);
        }
        streams
    });
    (0..40).for_each(|_| assert_welcomes(&quic));
}
