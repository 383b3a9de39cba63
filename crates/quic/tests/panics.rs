//! A fault in serving one client costs the others nothing.

use manyshake_os::udp::Socket;
use manyshake_quic::{AcceptConfig, CongestionControl, Dispatcher, Endpoint, HostKey, Incoming};
use manyshake_quic_proto::StreamLimits;
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::{Sites, TlsOptions};
use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(60);

fn settings() -> AcceptConfig {
    let sites = Sites::new(Vec::new(), TlsOptions::new(Ciphers::LIBRARY), None);
    AcceptConfig {
        sites: Arc::new(sites),
        idle_time: TIMEOUT,
        congestion_control: CongestionControl::Cubic,
        allows_migration: true,
        limits: StreamLimits {
            bidi_streams: 1,
            uni_streams: 1,
            stream_window: 1,
            connection_window: 1,
        },
    }
}

/// It has the form of an Initial packet.
fn initial(id: u64) -> Vec<u8> {
    let mut packet = [
        b"\xc0\0\0\0\x01\x08",
        &id.to_be_bytes()[..],
        b"\0\0\x44\x00",
    ]
    .concat();
    packet.resize(1200, 0);
    packet
}

async fn panic_in_turn() {
    let (server, client) = (
        UdpSocket::bind("127.0.0.1:0").unwrap(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    client.connect(server.local_addr().unwrap()).unwrap();
    let dispatcher = Dispatcher::start(Endpoint::new(1, HostKey::ephemeral()).1.remove(0));
    let ((report, mut tasks), mut is_first) = (unbounded_channel(), true);
    let on_incoming = move |incoming: Incoming<'_>| {
        assert!(!std::mem::take(&mut is_first), "on purpose");
        let handshake = incoming.accept(settings());
        let _ = report.send(spawn_local(async move {
            let _held = handshake;
            panic!("on purpose");
        }));
    };
    let listener = dispatcher.listen(Socket::new(server.into()).unwrap(), on_incoming);
    for id in 0..3 {
        client.send(&initial(id)).unwrap();
    }
    for _ in 0..2 {
        assert!(tasks.recv().await.unwrap().await.unwrap_err().is_panic());
    }
    // It ends only once every slot has been given back.
    listener.retire().await;
}

#[tokio::test]
async fn the_socket_is_still_read_after_a_panic_and_the_slot_is_freed() {
    let test = LocalSet::new();
    timeout(TIMEOUT, test.run_until(panic_in_turn()))
        .await
        .unwrap();
}
