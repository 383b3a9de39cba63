//! `limits.memory`, and clients that take nothing.

use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::io::Write;

const LIMIT: &str = "limits.memory = '16MiB'";
const SHED: &str = "shed_connections_total reason=memory";

fn endless() -> HttpBackend {
    HttpBackend::new(Protocol::Http).serve(|mut exchange| {
        exchange.start_response(&Message::response(200));
        exchange.send_until_abandoned();
    })
}

fn resident_mib(server: &Server, label: &str) -> u64 {
    server.proc_line("status", label)[0].parse::<u64>().unwrap() >> 10
}

#[test]
fn stalled_downloads_are_shed_and_another_address_keeps_its_own() {
    for version in Version::each() {
        let backend = endless();
        let server = Setup::site(LIMIT, &format!("to = '{}'", backend.url())).start();
        let start = |host| {
            let mut connection = version.connect_as(&Tls::new().source(host), server.address);
            let front = connection.send(&Message::get("/"));
            (connection, front)
        };
        let (_connection, mut paused) = start(3);
        assert_eq!(paused.head().status, 200);
        let mut stalled = Vec::new();
        while server.metric(SHED) < 20 {
            assert!(stalled.len() < 500, "nothing is shed");
            stalled.push(start(2));
            // It keeps moving, as a slow client does.
            let mut taken = 0;
            while taken < 256 << 10 {
                taken += paused.piece().unwrap().unwrap().len();
            }
        }
        assert_eq!(start(4).1.head().status, 200);
        wait_until("it is within its limit", || {
            server.metric("memory_bytes") <= 16 << 20
        });
        assert_contains(&server.log(), "`limits.memory`");
    }
}

#[test]
fn what_sockets_hold_for_a_relay_counts() {
    let backend = Backend::tcp().serve(|mut socket| {
        loop {
            socket.write_all(&[0; 64 << 10])?;
        }
    });
    let server = Setup::proxy(&backend).config(LIMIT).start();
    // Their own buffers come to 8 MiB at most.
    let _stalled: Vec<_> = (0..60).map(|_| server.connect()).collect();
    wait_until("some are shed", || server.metric(SHED) > 0);
    wait_until("it is within its limit", || {
        server.metric("memory_bytes") <= 16 << 20
    });
    assert!(server.metric("open_connections") > 0);
}

#[test]
fn unfinished_heads_cannot_grow_the_process() {
    let global = format!("{LIMIT}\nmax_header_bytes = '512KiB'\ntimeouts.request_head = '1h'");
    let server = Setup::site(&global, "reply = 'hi'").start();
    let before = resident_mib(&server, "VmRSS:");
    let head = format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(500 << 10));
    let stall = |_| {
        let mut client = Tls::new().source(2).connect(&server);
        // It may be the one that is shed.
        let _ = client.write_all(head.as_bytes());
        client
    };
    let _stalled: Vec<_> = (0..200).map(stall).collect();
    assert_eq!(
        Version::Http1.fetch(&server, &Message::get("/")).text(),
        "hi"
    );
    assert!(resident_mib(&server, "VmHWM:") < before + 50);
}

#[test]
fn a_connection_stays_in_the_budget_until_its_socket_has_delivered() {
    let backend = Backend::tcp();
    let server = Setup::proxy(&backend).start();
    let (mut client, mut peer) = (server.connect(), backend.accept());
    client.close_notify();
    assert_eq!(read_to_end(&peer).0, b"");
    let data = random_bytes(1, 1 << 20);
    peer.write_all(&data).unwrap();
    drop(peer);
    wait_until("it is counted", || {
        server.metric("memory_bytes") > 700 << 10
    });
    assert_eq!(server.metric("open_connections"), 1);
    assert_same(&read_to_end(client).0, &data);
    server.wait_for_metric("open_connections", 0);
}

#[test]
fn a_relay_that_takes_nothing_is_cut_long_before_a_quiet_one() {
    let backend = Backend::tcp();
    let server = Setup::proxy(&backend)
        .config("timeouts.send = '300ms'")
        .start();
    let (mut quiet, mut quiet_peer) = (server.connect(), backend.accept());
    let (stalled, mut peer) = (server.connect(), backend.accept());
    while peer.write_all(&[0; 64 << 10]).is_ok() {}
    server.wait_for_metric("open_connections", 1);
    assert_ne!(read_to_end(stalled).1, End::Clean);
    quiet_peer.write_all(b"!").unwrap();
    assert_eq!(read_exactly(&mut quiet, 1), b"!");
}

#[test]
fn a_response_that_is_not_taken_is_cut_at_the_send_limit() {
    for version in Version::each() {
        let backend = HttpBackend::new(Protocol::Http);
        let site = format!("to = '{}'", backend.url());
        let server = Setup::site("timeouts.send = '300ms'", &site).start();
        let mut connection = version.connect(&server);
        let (mut front, mut back) = (connection.send(&Message::get("/")), backend.accept());
        back.start_response(&Message::response(200));
        assert_eq!(front.head().status, 200);
        back.send_until_abandoned();
        assert!(front.body().is_err());
    }
}

#[test]
fn a_slow_reader_is_not_cut_while_the_kernel_still_feeds_it() {
    let backend = endless();
    let site = format!("to = '{}'", backend.url());
    let server = Setup::site("timeouts.send = '1s'", &site).start();
    let mut client = server.connect();
    client
        .write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        .unwrap();
    // Too slow to free a third of the server's socket buffer within the limit.
    for _ in 0..25 {
        read_exactly(&mut client, 48 << 10);
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    read_exactly(&mut client, 16 << 20);
}
