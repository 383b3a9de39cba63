//! Half-close, and the difference between a stream that is whole and one that is not.

use crate::support::*;
use rustls::ALL_VERSIONS;
use rustls::AlertDescription::InternalError;
use socket2::{SockRef, Socket};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::time::Duration;

/// Runs `test` on a fresh connection in each version. Nothing may stay open or be logged.
fn on_a_connection(test: impl Fn(&Server, Client, Socket)) {
    let backend = Backend::tcp();
    for version in ALL_VERSIONS {
        let server = Setup::proxy(&backend).start();
        let log = server.log();
        let (mut client, mut peer) = (Tls::version(version).connect(&server), backend.accept());
        peer.write_all(b"220 ready").unwrap();
        assert_eq!(read_exactly(&mut client, 9), b"220 ready");
        test(&server, client, peer);
        server.wait_for_metric("open_connections", 0);
        assert_eq!(server.log(), log);
    }
}

fn assert_answer_arrives(client: Client, mut peer: Socket) {
    let answer = random_bytes(1, 3 << 20);
    std::thread::scope(|scope| {
        scope.spawn(|| peer.write_all(&answer).and(peer.shutdown(Shutdown::Write)));
        let (got, end) = read_to_end(client);
        assert_same(&got, &answer);
        assert_eq!(end, End::Clean);
    });
}

#[test]
fn close_notify_is_a_half_close() {
    for with_fin in [false, true] {
        on_a_connection(|server, mut client, peer| {
            client.write_all(b"question").unwrap();
            client.close_notify();
            if with_fin {
                client.socket.shutdown(Shutdown::Write).unwrap();
            }
            assert_eq!(read_to_end(&peer), (b"question".into(), End::Clean));
            assert_answer_arrives(client, peer);
            assert_eq!(server.metric("cut_off_streams_total"), 0);
        });
    }
}

#[test]
fn a_bare_fin_delivers_all_and_then_resets_the_backend() {
    on_a_connection(|server, mut client, peer| {
        let data = random_bytes(6, 3 << 20);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                client.write_all(&data).unwrap();
                client.socket.shutdown(Shutdown::Write).unwrap();
            });
            let (got, end) = read_to_end(&peer);
            assert_same(&got, &data);
            assert_eq!(end, End::Reset);
        });
        assert_eq!(read_to_end(client).1, End::Alert(InternalError));
        assert_eq!(server.metric("cut_off_streams_total"), 1);
    });
}

#[test]
fn a_client_that_leaves_with_a_bare_fin_resets_the_backend() {
    on_a_connection(|_, client, peer| {
        drop(client);
        assert_eq!(read_to_end(peer), (vec![], End::Reset));
    });
}

#[test]
fn an_answer_still_reaches_a_client_that_has_sent_a_bare_fin() {
    for is_begun in [false, true] {
        on_a_connection(|server, mut client, mut peer| {
            client.write_all(b"question").unwrap();
            assert_eq!(read_exactly(&peer, 8), b"question");
            if is_begun {
                peer.write_all(b"well").unwrap();
                assert_eq!(read_exactly(&mut client, 4), b"well");
            }
            client.socket.shutdown(Shutdown::Write).unwrap();
            server.wait_for_metric("cut_off_streams_total", 1);
            assert_answer_arrives(client, peer);
        });
    }
}

#[test]
fn a_fin_inside_a_record_resets_the_backend() {
    for len in [1, 5, 60] {
        on_a_connection(|server, mut client, peer| {
            let mut records = client.seal(b"whole");
            records.extend(&client.seal(&[0; 100])[..len]);
            client.socket.write_all(&records).unwrap();
            client.socket.shutdown(Shutdown::Write).unwrap();
            assert_eq!(read_to_end(peer), (b"whole".into(), End::Reset));
            assert_eq!(server.metric("cut_off_streams_total"), 1);
        });
    }
}

#[test]
fn a_client_reset_resets_the_backend() {
    on_a_connection(|_, mut client, peer| {
        client.write_all(b"partial").unwrap();
        reset(client.socket);
        assert_eq!(read_to_end(peer), (b"partial".into(), End::Reset));
    });
}

#[test]
fn the_client_may_go_on_after_the_backend_has_half_closed() {
    on_a_connection(|_, mut client, mut peer| {
        peer.write_all(b"bye").unwrap();
        peer.shutdown(Shutdown::Write).unwrap();
        assert_eq!(read_to_end(&mut client), (b"bye".into(), End::Clean));
        client.write_all(b"still here").unwrap();
        client.close_notify();
        assert_eq!(read_to_end(peer), (b"still here".into(), End::Clean));
    });
}

#[test]
fn a_backend_reset_never_looks_like_a_clean_close() {
    // The kernel reports a reset only once, and in a stalled upload a write hears of it first.
    for has_stalled_upload in [false, true] {
        on_a_connection(|server, mut client, mut peer| {
            if has_stalled_upload {
                client
                    .socket
                    .set_write_timeout(Some(Duration::from_millis(100)))
                    .unwrap();
                while client.write_all(&[0; 1 << 16]).is_ok() {}
            }
            server.while_frozen(|| {
                peer.write_all(b"partial").unwrap();
                reset(peer);
            });
            let (got, end) = read_to_end(client);
            assert_eq!(got, b"partial");
            assert_ne!(end, End::Clean);
        });
    }
}

#[test]
fn a_client_may_send_and_leave_without_reading_its_tickets() {
    let backend = Backend::tcp();
    let server = Setup::proxy(&backend).start();
    let data = random_bytes(2, 20_000);
    for is_abrupt in [false, true] {
        let mut client = Tls::new().over(dial(server.address));
        client.handshake_but_for_last_flight().unwrap();
        server.while_frozen(|| {
            client.write_all(&data).unwrap();
            client.close_notify();
            if is_abrupt {
                reset(client.socket);
            } else {
                drop(client.socket);
            }
        });
        let (got, end) = read_to_end(backend.accept());
        assert_same(&got, &data);
        assert_eq!(end, End::Clean);
    }
}

#[test]
fn an_early_answer_reaches_a_client_that_reads_only_after_its_upload() {
    on_a_connection(|_, mut client, mut peer| {
        let answer = random_bytes(3, 20_000);
        let expected = answer.clone();
        let refusal = std::thread::spawn(move || {
            read_exactly(&peer, 10);
            peer.set_tcp_nodelay(true).unwrap();
            peer.write_all(&answer).unwrap();
        });
        // The upload may be cut short once the answer is safely with the client.
        let _ = client.write_all(&random_bytes(4, 16 << 20));
        refusal.join().unwrap();
        assert_same(&read_to_end(client).0, &expected);
    });
}

#[test]
fn a_slow_reader_that_keeps_sending_gets_all_that_a_closed_backend_wrote() {
    // What is written to a Unix socket is with the proxy at once, so only the proxy can lose it.
    let folder = Setup::new();
    let backend = Backend::unix(&folder.path("socket"));
    let server = Setup::proxy(&backend).start();
    let (mut client, mut peer) = (server.connect(), backend.accept());
    SockRef::from(&client.socket)
        .set_recv_buffer_size(128 << 10)
        .unwrap();
    let data = random_bytes(5, 2 << 20);
    let (mut got, mut piece) = (Vec::<u8>::new(), vec![0; 16 << 10]);
    std::thread::scope(|scope| {
        let data = &data;
        let writer = scope.spawn(move || peer.write_all(data).unwrap());
        while let count @ 1.. = client.read(&mut piece).unwrap() {
            got.extend(&piece[..count]);
            if writer.is_finished() {
                // This fails once all has been delivered.
                let _ = client.write_all(b"ack");
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    });
    assert_same(&got, &data);
}

#[test]
fn a_client_that_leaves_during_a_download_stops_the_backend() {
    on_a_connection(|_, client, mut peer| {
        drop(client);
        let error = std::io::copy(&mut std::io::repeat(0).take(1 << 30), &mut peer);
        assert_eq!(End::from(error.unwrap_err()), End::Reset);
    });
}
