//! Where decrypted bytes go, and what happens when a backend is down.

use crate::support::*;
use rustls::AlertDescription::InternalError;
use std::io::Write;
use std::net::TcpStream;

#[test]
fn a_tcp_backend_is_given_bare_or_as_a_url_or_by_name() {
    let backend = Backend::echo();
    let port = backend.address().port();
    for host in ["127.0.0.1", "tcp://127.0.0.1", "localhost"] {
        let to = format!("{host}:{port}");
        let setup = Setup::new().key(Key::P256);
        let server = setup.args(["--cert", "localhost.pem", "--to", &to]).start();
        server.connect().assert_echoes(&random_bytes(1, 100_000));
    }
}

#[test]
fn a_unix_backend_gets_the_bytes_and_the_half_close() {
    let folder = Setup::new();
    let backend = Backend::unix(&folder.path("backend.sock"));
    let server = Setup::proxy(&backend).start();
    let (mut client, mut peer) = (server.connect(), backend.accept());
    client.write_all(b"question").unwrap();
    client.close_notify();
    assert_eq!(read_to_end(&peer), (b"question".into(), End::Clean));
    peer.write_all(b"answer").unwrap();
    drop(peer);
    assert_eq!(read_to_end(client), (b"answer".into(), End::Clean));
}

#[test]
fn several_backends_take_turns() {
    let (a, b) = (Backend::saying("a"), Backend::saying("b"));
    let server = Setup::proxy(&a).args(["--to", b.url()]).start();
    let answers: String = (0..6).map(|_| server.answer(&Tls::new())).collect();
    assert!(["ababab", "bababa"].contains(&&*answers), "{answers}");
}

#[test]
fn a_dead_backend_is_passed_over() {
    let (dead, live) = (Backend::dead(), Backend::saying("live"));
    let server = Setup::proxy(&dead).args(["--to", live.url()]).start();
    for _ in 0..4 {
        assert_eq!(server.answer(&Tls::new()), "live");
    }
    assert!(server.metric("backend_failures_total") > 0);
    assert_contains(&server.log(), dead.url());
}

#[test]
fn a_dead_backend_costs_that_connection_only() {
    let backend = Backend::dead();
    let server = Setup::proxy(&backend).start();
    let failure = (vec![], End::Alert(InternalError));
    assert_eq!(read_to_end(server.connect()), failure);

    let _backend = backend.listen().serve(|mut peer| peer.write_all(b"back"));
    assert_eq!(server.answer(&Tls::new()), "back");
}

#[test]
fn a_backend_that_never_answers_runs_into_the_connect_limit() {
    // Linux drops a SYN while the listener's queue is full.
    let stuck = Backend::dead();
    stuck.listener.listen(0).unwrap();
    let _queued = TcpStream::connect(stuck.address()).unwrap();
    let server = Setup::proxy(&stuck)
        .config("timeouts.connect = '100ms'")
        .start();
    assert_eq!(read_to_end(server.connect()).1, End::Alert(InternalError));
    assert_contains(&server.log(), "timed out");
}
