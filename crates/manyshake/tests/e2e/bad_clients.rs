//! Clients that do not speak TLS, or speak it wrongly.

use crate::support::*;
use std::io::Write;
use std::net::Shutdown;

fn reply_to(server: &Server, bytes: &[u8]) -> Vec<u8> {
    let mut socket = dial(server.address);
    socket.write_all(bytes).unwrap();
    // The server may have closed already.
    let _ = socket.shutdown(Shutdown::Write);
    read_to_end(socket).0
}

#[test]
fn plain_http_gets_a_readable_reply() {
    let server = Setup::new().start();
    let upload =
        "POST / HTTP/1.1\r\nContent-Length: 200000\r\n\r\n".to_owned() + &"x".repeat(200_000);
    for request in ["GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", &upload] {
        let reply = String::from_utf8(reply_to(&server, request.as_bytes())).unwrap();
        assert!(reply.starts_with("HTTP/1.1 400 "), "{reply}");
        assert_contains(&reply, "https://");
    }
}

#[test]
fn a_record_or_a_hello_that_is_too_long_gets_an_alert() {
    let server = Setup::new().start();
    for (bytes, alert) in [
        (&[22, 3, 1, 0xff, 0xff][..], 22),
        (&[22, 3, 1, 0, 4, 1, 0xff, 0xff, 0xff], 50),
    ] {
        assert_eq!(reply_to(&server, bytes), [21, 3, 3, 0, 2, 2, alert]);
    }
}

#[test]
fn garbage_and_damaged_hellos_cost_that_connection_only() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).key(Key::Rsa2048).start();
    let (log, mut bystander) = (server.log(), server.connect());
    let hello = Tls::new().over(dial(server.address)).unsent();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let mut damaged = hello.clone();
        damaged[rng.usize(..200)] = rng.u8(..);
        let garbage = random_bytes(rng.u64(..), rng.usize(1..2000));
        reply_to(&server, &damaged);
        reply_to(&server, &hello[..rng.usize(..hello.len())]);
        reply_to(&server, &garbage);
    }
    bystander.assert_echoes(b"still here");
    server.connect().assert_echoes(b"and new");
    server.wait_for_metric("open_connections", 1);
    assert_eq!(server.metric("handshake_failures_total"), 301);
    let added = server.log().replace(&log, "");
    assert!(
        added.lines().all(|line| line.contains(" cause=")),
        "{added}"
    );
    assert_eq!(added.matches("cause=not_tls").count(), 10);
}

#[test]
fn a_wrong_finished_never_reaches_the_backend() {
    let backend = Backend::tcp();
    let server = Setup::proxy(&backend).start();
    let mut client = Tls::new().over(dial(server.address));
    client.handshake_but_for_last_flight().unwrap();
    let mut flight = client.unsent();
    *flight.last_mut().unwrap() ^= 1;
    flight.extend(client.seal(b"forged"));
    client.socket.write_all(&flight).unwrap();
    let alert = End::Alert(rustls::AlertDescription::BadRecordMac);
    assert_eq!(read_to_end(client), (vec![], alert));

    let mut honest = server.connect();
    honest.write_all(b"honest").unwrap();
    assert_eq!(read_exactly(backend.accept(), 6), b"honest");
}
