//! Limits must strike, and never early. How soon after their time they strike is not tested.

use crate::raw::{DATA, RawClient};
use crate::support::*;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

#[test]
fn a_handshake_must_be_done_in_time_however_far_it_has_come() {
    let server = Setup::new()
        .key(Key::P256)
        .args(["--cert", "localhost.pem"]);
    let server = server.config("[timeouts]\nhandshake = '300ms'").start();
    let started = Instant::now();
    let silent = dial(server.address);
    let mut unfinished = Tls::new().over(dial(server.address));
    unfinished.flush().unwrap();
    // Steady progress earns no more time.
    let mut dripping = dial(server.address);
    dripping
        .write_all(&[22, 3, 1, 0x40, 0, 1, 0, 0xf0, 0])
        .unwrap();
    wait_until("the dripping client is cut off", || {
        dripping.write(&[0]).is_err()
    });
    assert!(started.elapsed() >= Duration::from_millis(300));
    read_to_end(silent);
    read_to_end(unfinished.socket);
    server.wait_for_metric("handshake_failures_total reason=timeout", 3);
}

#[test]
fn traffic_in_either_direction_puts_the_idle_limit_off() {
    const LIMIT: Duration = Duration::from_millis(400);
    /// When the last byte that got through was sent.
    fn chatter(mut from: impl Write, mut to: impl Read, mut last: Instant) -> Instant {
        for _ in 0..12 {
            let now = Instant::now();
            if from
                .write_all(b".")
                .and_then(|()| to.read_exact(&mut [0]))
                .is_err()
            {
                // Only a stall of this test excuses that.
                assert!(last.elapsed() >= LIMIT);
                break;
            }
            last = now;
            std::thread::sleep(LIMIT / 8);
        }
        last
    }
    let backend = Backend::tcp();
    let server = Setup::proxy(&backend)
        .config("timeouts.idle = '400ms'")
        .start();
    let started = Instant::now();
    let (mut client, peer) = (server.connect(), backend.accept());
    let last = chatter(&mut client, &peer, started);
    let last = chatter(&peer, &mut client, last);
    read_to_end(client);
    read_to_end(peer);
    assert!(last.elapsed() >= LIMIT);
    server.wait_for_metric("open_connections", 0);
}

#[test]
fn a_stream_of_records_without_data_does_not_put_the_idle_limit_off() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend)
        .args(["--no-tickets"])
        .config("timeouts.idle = '500ms'")
        .start();
    let mut client = RawClient::connect(&server);
    wait_until("the client is cut off", || {
        let records: Vec<_> = (0..100).map(|_| client.seal(DATA, b"", 0)).collect();
        client.socket.write_all(&records.concat()).is_err()
    });
}

#[test]
fn a_client_that_stops_reading_is_dropped_and_can_tell() {
    let backend = Backend::tcp().serve(|mut peer| {
        std::io::copy(&mut std::io::repeat(0).take(1 << 30), &mut peer).map(drop)
    });
    let server = Setup::proxy(&backend)
        .config("timeouts.idle = '500ms'")
        .start();
    let client = server.connect();
    server.wait_for_metric("open_connections", 0);
    assert_ne!(read_to_end(client).1, End::Clean);
}

#[test]
fn an_idle_relay_looks_whole_to_neither_side_and_is_logged_as_timed_out() {
    let backend = Backend::tcp();
    let config = "timeouts.idle = '300ms'\nlog.access = 'access.log'\nlog.format = '%r %s'";
    let server = Setup::proxy(&backend).config(config).start();
    let (client, peer) = (server.connect(), backend.accept());
    let alert = End::Alert(rustls::AlertDescription::InternalError);
    assert_eq!(
        [read_to_end(client).1, read_to_end(peer).1],
        [alert, End::Reset]
    );
    assert_eq!(crate::access_log::lines(&server, 1), ["TCP localhost 408"]);
}

#[test]
fn a_half_closed_connection_is_cut_and_can_tell() {
    let backend = Backend::tcp();
    let server = Setup::proxy(&backend)
        .config("timeouts.idle = '500ms'")
        .start();
    let (client, _silent_peer) = (server.connect(), backend.accept());
    let _ = client.socket.shutdown(std::net::Shutdown::Write);
    server.wait_for_metric("open_connections", 0);
    // On a stalled machine the limit can pass before the client has closed.
    if server.metric("cut_off_streams_total") == 1 {
        assert_ne!(read_to_end(client).1, End::Clean);
    }
}

#[test]
fn both_sockets_of_a_connection_have_keep_alive() {
    let backend = Backend::tcp();
    let server = Setup::proxy(&backend)
        .config("timeouts.keepalive = '1000s'")
        .start();
    let (client, peer) = (server.connect(), backend.accept());
    let to_client = [server.address, client.socket.local_addr().unwrap()];
    let to_backend = [
        peer.peer_addr().unwrap().as_socket().unwrap(),
        backend.address(),
    ];
    for ends in [to_client, to_backend] {
        let [local, remote] = ends.map(|address| format!(":{:04X}", address.port()));
        wait_until("the keep-alive timer runs", || {
            let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
            table.lines().any(|line| {
                let fields: Vec<_> = line.split_whitespace().collect();
                // Timer 2 is keep-alive, and counts down in hundredths of a second (proc(5)).
                let left = fields[5]
                    .strip_prefix("02:")
                    .map(|hex| u64::from_str_radix(hex, 16));
                fields[1].ends_with(&local)
                    && fields[2].ends_with(&remote)
                    && matches!(left, Some(Ok(80_000..=100_000)))
            })
        });
    }
}
