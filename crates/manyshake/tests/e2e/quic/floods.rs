//! Limits on a client that has completed its handshake.

use super::paths::ETHERNET;
use super::strangers::{replies, stranger};
use super::*;
use crate::support::quic::{OpenKeys, Relay, as_frames};
use quinn::{ConnectionError, SendStream, TransportErrorCode};
use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
use std::net::SocketAddr;
use std::sync::mpsc::channel;

/// A client that can send any frames, through the stream.
pub(super) fn connect(address: SocketAddr) -> (Quic, SendStream) {
    let quic = Quic::connect(&OpenKeys::of(TLS13_AES_128_GCM_SHA256).1, address);
    assert_welcomes(&quic);
    let connection = quic.connection.clone();
    (
        quic,
        block_on(async move { connection.open_uni().await.unwrap() }),
    )
}

/// Sends them in a packet of their own.
pub(super) fn send(quic: &Quic, mut stream: SendStream, frames: &[u8]) -> SendStream {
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

#[test]
fn a_frame_that_breaks_a_rule_closes_its_own_connection_alone() {
    const RETIRE_ONE_NEVER_ISSUED: [u8; 2] = [0x19, 60];
    let server = Setup::site("", "").start();
    let ((quic, stream), (other, _its_stream)) = (connect(server.address), connect(server.address));
    let _stream = send(&quic, stream, &RETIRE_ONE_NEVER_ISSUED);
    match quic.closed() {
        ConnectionError::ConnectionClosed(close) => {
            assert_eq!(close.error_code, TransportErrorCode::PROTOCOL_VIOLATION)
        }
        other => panic!("{other}"),
    }
    assert_welcomes(&other);
}

#[test]
fn new_ports_get_no_more_than_three_times_what_they_sent() {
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
            (1200..=3 * sent).contains(&received),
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
