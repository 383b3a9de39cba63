//! Back-pressure, memory, and many streams at once.

use crate::support::*;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

pub fn resident_bytes(server: &Server) -> usize {
    let kibibytes: usize = server.proc_line("status", "RssAnon:")[0].parse().unwrap();
    kibibytes << 10
}

/// `send` gets pieces, and last an empty one. Nothing is read until it has come to a halt.
fn assert_back_pressure(server: &Server, mut send: impl FnMut(&[u8]) + Send, reader: impl Read) {
    // Far more than the four socket buffers on the way can hold.
    let data = random_bytes(1, 64 << 20);
    let (sent, memory) = (AtomicUsize::new(0), resident_bytes(server));
    thread::scope(|scope| {
        scope.spawn(|| {
            for piece in data.chunks(64 << 10).chain([&[][..]]) {
                send(piece);
                sent.fetch_add(piece.len(), Relaxed);
            }
        });
        wait_until("the sender halts", || {
            let before = sent.load(Relaxed);
            thread::sleep(Duration::from_millis(200));
            before > 0 && sent.load(Relaxed) == before
        });
        assert!(sent.load(Relaxed) < data.len());
        assert!(resident_bytes(server) < memory + (8 << 20));
        let (got, end) = read_to_end(reader);
        assert_same(&got, &data);
        assert_eq!(end, End::Clean);
    });
}

#[test]
fn a_slow_client_slows_the_backend() {
    let backend = Backend::tcp();
    let server = Setup::proxy(&backend).start();
    let (client, mut peer) = (server.connect(), backend.accept());
    let send = |piece: &[u8]| match piece {
        [] => peer.shutdown(Shutdown::Write).unwrap(),
        _ => peer.write_all(piece).unwrap(),
    };
    assert_back_pressure(&server, send, client);
}

#[test]
fn a_slow_backend_slows_the_client() {
    let folder = Setup::new();
    for backend in [Backend::tcp(), Backend::unix(&folder.path("socket"))] {
        let server = Setup::proxy(&backend).start();
        let (mut client, peer) = (server.connect(), backend.accept());
        let send = |piece: &[u8]| match piece {
            [] => client.close_notify(),
            _ => client.write_all(piece).unwrap(),
        };
        assert_back_pressure(&server, send, peer);
    }
}

#[test]
fn a_stalled_upload_does_not_hold_up_the_download() {
    let backend = Backend::tcp();
    let server = Setup::proxy(&backend).start();
    let (mut client, mut peer) = (server.connect(), backend.accept());
    let (upload, download) = (random_bytes(2, 16 << 20), random_bytes(3, 16 << 20));
    let (records, mut socket) = (client.seal(&upload), client.socket.try_clone().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| socket.write_all(&records).unwrap());
        scope.spawn(|| {
            peer.write_all(&download).unwrap();
            assert_same(&read_exactly(&peer, upload.len()), &upload);
        });
        assert_same(&read_exactly(client, download.len()), &download);
    });
}

#[test]
fn streams_that_share_a_worker_never_mix() {
    let backend = Backend::echo();
    let server = &Setup::proxy(&backend).start();
    thread::scope(|scope| {
        for seed in 0..12 {
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed);
                let version = rustls::ALL_VERSIONS[rng.usize(..2)];
                let mut client = Tls::version(version).connect(server);
                for _ in 0..20 {
                    let data = random_bytes(rng.u64(..), rng.usize(1..40_000));
                    let records = client.seal(&data);
                    trickle(&client.socket, &records, rng.usize(1000..20_000));
                    assert_same(&read_exactly(&mut client, data.len()), &data);
                }
            });
        }
    });
}

#[test]
fn an_idle_connection_holds_no_buffer() {
    const COUNT: usize = 100;
    let backend = Backend::tcp();
    let server = Setup::proxy(&backend).start();
    let data = random_bytes(4, 30_000);
    let open = |_| {
        let (mut client, mut peer) = (server.connect(), backend.accept());
        let records = client.seal(&data);
        trickle(&client.socket, &records, 15_000);
        let upload = read_exactly(&peer, data.len());
        peer.write_all(&upload).unwrap();
        assert_same(&read_exactly(&mut client, data.len()), &data);
        (client, peer)
    };
    let _warm: Vec<_> = (0..10).map(open).collect();
    let before = resident_bytes(&server);
    let _idle: Vec<_> = (0..COUNT).map(open).collect();
    let each = resident_bytes(&server).saturating_sub(before) / COUNT;
    assert!(each < 8 << 10, "{each} bytes each");
}

#[test]
fn a_server_that_has_gone_quiet_gives_its_memory_back() {
    let server = Setup::site("", "").start();
    let at_rest = resident_bytes(&server);
    let unfinished_head = format!("GET / HTTP/1.1\r\ncookie: {}", "x".repeat(60_000));
    let clients = [(); 300].map(|()| {
        let mut client = server.connect();
        client.write_all(unfinished_head.as_bytes()).unwrap();
        client
    });
    wait_until("the heads are held", || {
        resident_bytes(&server) > at_rest + (16 << 20)
    });
    drop(clients);
    wait_until("the memory is back", || {
        resident_bytes(&server) < at_rest + (4 << 20)
    });
}
