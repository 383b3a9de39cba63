//! What happens at each limit, and what a fault of our own takes with it.

mod memory;
mod reloads;
mod shares;

use crate::support::http::{HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

#[track_caller]
fn assert_refused(handshake: std::io::Result<Client>) {
    let error = handshake.err().expect("it was served");
    assert_contains(&error.to_string(), "InternalError");
}

#[test]
fn a_connection_beyond_the_limit_is_told_so_at_once() {
    let backend = Backend::echo();
    let config = "limits = { connections = 2, handshakes = 64 }\nlisten_http = '127.0.0.1:0'";
    let setup = Setup::proxy(&backend).config(config);
    let server = setup.args(["--workers", "2"]).start();
    let [mut first, second] = [server.connect(), server.connect()];
    let alert = read_to_end(dial(server.address)).0;
    assert_eq!(alert, [21, 3, 3, 0, 2, 2, 80]);
    let stdout = server.stdout();
    let plain = stdout
        .lines()
        .find_map(|line| line.strip_prefix("redirecting on "));
    let plain = RawHttp1::new(dial(plain.unwrap().parse().unwrap()));
    assert_eq!(plain.response().status, 503);
    assert_eq!(server.metric("refused_connections_total"), 2);
    assert_contains(&server.log(), "`limits.connections`");

    first.assert_echoes(b"still served");
    drop(second);
    server.wait_for_metric("open_connections", 1);
    server.connect().assert_echoes(b"there is room again");
}

#[test]
fn a_request_beyond_the_limit_gets_503_while_the_others_go_on() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = Setup::site("limits.requests = 2", &format!("to = '{}'", backend.url())).start();
    let (mut connection, request) = (Version::Http2.connect(&server), Message::get("/"));
    for round in 1..=2 {
        let held = [(); 2].map(|()| (connection.send(&request), backend.accept()));
        for version in Version::each() {
            assert_eq!(version.fetch(&server, &request).status, 503);
        }
        assert_eq!(server.metric("refused_requests_total"), 3 * round);
        for (mut front, mut back) in held {
            back.respond(&Message::ok("done"));
            assert_eq!(front.response().text(), "done");
        }
    }
}

#[test]
fn silent_and_trickling_clients_make_room_for_a_real_one() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend)
        .config("limits.handshakes = 8")
        .start();
    let mut open = server.connect();
    open.assert_echoes(b"no longer in flight");
    let mut stalled: Vec<_> = (0..8).map(|_| dial(server.address)).collect();
    server.wait_for_metric("connections_total", 9);
    stalled[0].write_all(&[22, 3]).unwrap();
    server.connect().assert_echoes(b"let in");
    assert_eq!(read_to_end(&stalled[0]).0, b"");
    server.wait_for_metric("handshake_failures_total reason=evicted", 1);

    stalled.extend((0..100).map(|_| dial(server.address)));
    server.wait_for_metric("handshake_failures_total reason=evicted", 100);
    server.connect().assert_echoes(b"let in again");
    open.assert_echoes(b"never at risk");
    assert!((1..10).contains(&server.log().matches("`limits.handshakes`").count()));
}

#[test]
fn clients_without_a_handshake_cannot_take_all_connections() {
    let backend = Backend::echo();
    let setup = Setup::proxy(&backend).config("limits.connections = 20");
    let server = setup.args(["--workers", "2"]).start();
    let mut held = Vec::new();
    for (count, first_words) in (1..=60).zip([&b""[..], b"GET / HTTP/1.1\r\n"].iter().cycle()) {
        held.push(dial(server.address));
        held[count - 1].write_all(first_words).unwrap();
        server.wait_for_metric("connections_total", count as u64);
    }
    server.connect().assert_echoes(b"let in");
}

#[test]
fn a_log_that_nobody_reads_stalls_no_worker() {
    let dead = Backend::dead();
    let setup = Setup::site("", &format!("to = 'http://{}'", dead.url()));
    let server = setup.after("mkfifo pipe && exec 2<>pipe").start();
    let mut pipe = File::options();
    let pipe = pipe.write(true).custom_flags(libc::O_NONBLOCK);
    let mut pipe = pipe.open(server.path("pipe")).unwrap();
    while pipe.write(b".").is_ok() {}
    for _ in 0..2 {
        assert_eq!(
            Version::Http1.fetch(&server, &Message::get("/")).status,
            502
        );
    }
}

#[test]
fn a_full_signing_queue_refuses_only_those_who_need_it() {
    let backend = Backend::echo();
    let site = |cert| format!("[[site]]\ncert = '{cert}'\nto = '{}'\n", backend.url());
    let config = format!(
        "limits.signatures = 2\n{}{}",
        site("localhost.pem"),
        site("ec.pem")
    );
    let setup = Setup::new().key(Key::Rsa2048).config(config);
    let server = setup.cert("ec.pem", Key::P256, &["ec.test"]).start();
    let returning = Tls::new();
    returning.connect(&server).assert_echoes(b"for a ticket");

    let mut clients: Vec<_> = (0..6).map(|_| Tls::new()).collect();
    clients.extend([returning, Tls::new().name("ec.test")]);
    let clients = server.while_frozen(|| {
        let greet = |tls: &Tls| {
            let mut client = tls.over(dial(server.address));
            let hello = client.unsent();
            client.socket.write_all(&hello).unwrap();
            client
        };
        clients.iter().map(greet).collect::<Vec<_>>()
    });
    for (position, client) in clients.into_iter().enumerate() {
        match position {
            2..6 => assert_refused(client.handshake()),
            _ => client.handshake().unwrap().assert_echoes(b"served"),
        }
    }
    let query = "handshake_failures_total reason=signing_queue_full";
    assert_eq!(server.metric(query), 4);
    server.connect().assert_echoes(b"there is room again");
}

fn panicking_in(place: &str, backend: &Backend) -> Server {
    let site = |cert| format!("[[site]]\ncert = '{cert}'\nto = '{}'\n", backend.url());
    let setup = Setup::new()
        .key(Key::P256)
        .config(site("localhost.pem") + &site("rsa.pem"));
    let setup = setup.cert("rsa.pem", Key::Rsa2048, &["rsa.test"]);
    let export = format!("export MANYSHAKE_PANIC_IN={place}");
    setup.after(&export).args(["--workers", "2"]).start()
}

fn set_off_the_panic(server: &Server) {
    let client = Tls::new().name("rsa.test").over(dial(server.address));
    assert!(client.handshake().is_err());
}

#[test]
fn a_panic_in_a_connection_ends_just_that_one() {
    let backend = Backend::echo();
    let server = panicking_in("handshake", &backend);
    let mut open = server.connect();
    (0..20).for_each(|_| set_off_the_panic(&server));
    assert_eq!(server.metric("panics_total"), 20);
    assert!((1..20).contains(&server.log().matches("on purpose").count()));
    server.wait_for_metric("open_connections", 1);
    open.assert_echoes(b"still served");
    server.connect().assert_echoes(b"and so are new ones");
}

#[test]
fn a_worker_that_dies_ends_the_process() {
    let backend = Backend::echo();
    let server = panicking_in("queue", &backend);
    set_off_the_panic(&server);
    let outcome = server.wait();
    assert_eq!(outcome.code, Some(1));
    assert_contains(&outcome.stderr, "failed: it stopped signing");
}
