//! SIGTERM and SIGINT.

use crate::support::http::{HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

/// No other test can take this address over once it is free.
const OWN_ADDRESS: [&str; 2] = ["--listen", "127.0.0.2:0"];
const NO_DEADLINE: &str = "timeouts.shutdown = '10m'";

fn wait_until_closed(server: &Server) {
    wait_until("the port is closed", || {
        TcpStream::connect(server.address).is_err()
    });
}

#[test]
fn it_stops_accepting_and_lets_a_relay_finish() {
    let backend = Backend::echo();
    let setup = Setup::proxy(&backend).config(NO_DEADLINE).args(OWN_ADDRESS);
    let server = setup.args(["--workers", "2"]).start();
    let mut client = server.connect();
    server.signal("TERM");
    wait_until_closed(&server);
    client.write_all(b"last words").unwrap();
    client.close_notify();
    assert_eq!(read_to_end(client), (b"last words".into(), End::Clean));
    server.wait().succeeds();
}

#[test]
fn requests_are_finished_and_idle_connections_closed() {
    let backend = HttpBackend::new(Protocol::Http);
    let setup = Setup::site(NO_DEADLINE, &format!("to = '{}'", backend.url()));
    let server = setup.args(OWN_ADDRESS).start();
    let _idle: Vec<_> = Version::each().map(|v| v.connect(&server)).collect();
    let silent = RawHttp1::send(&server, "");
    let ask = |version: Version| {
        let mut connection = version.connect(&server);
        let front = connection.send(&Message::get("/"));
        (version, front, backend.accept(), connection)
    };
    let mut busy: Vec<_> = Version::each().map(ask).collect();
    server.signal("TERM");
    wait_until_closed(&server);
    assert_eq!(silent.end(), End::Clean);

    let body = random_bytes(1, 300_000);
    for (version, front, back, _) in &mut busy {
        let response = std::thread::scope(|scope| {
            scope.spawn(|| back.respond(&Message::ok(&body)));
            front.response()
        });
        assert_same(&response.body, &body);
        let announced = (*version == Version::Http1).then_some("close");
        assert_eq!(response.fields.get("connection"), announced);
    }
    // No client closes its connection.
    server.wait().succeeds();
}

#[test]
fn http2_is_told_to_go_away_and_a_client_that_will_not_is_refused() {
    const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    const GET: &[u8] = b"\0\0\x06\x01\x05\0\0\0\x01\x82\x87\x84\x01\x01a";
    const GOAWAY: u8 = 7;
    let backend = HttpBackend::new(Protocol::Http);
    let server = Setup::site(NO_DEADLINE, &format!("to = '{}'", backend.url())).start();
    let mut client = Tls::new().alpn(&["h2"]).connect(&server);
    client.write_all(&[PREFACE, GET].concat()).unwrap();
    let _request = backend.accept();
    server.signal("TERM");
    let payload = loop {
        let header = read_exactly(&mut client, 9);
        let payload = read_exactly(&mut client, header[2].into());
        if header[3] == GOAWAY {
            break payload;
        }
    };
    // No stream is ruled out yet, and there is no error (RFC 9113, section 6.8).
    assert_eq!(payload, [0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 0]);

    // It never answers the PING that would bring the second GOAWAY.
    const RST_STREAM: u8 = 3;
    const REFUSED_STREAM: [u8; 4] = [0, 0, 0, 7];
    let mut stream = 1_u32;
    wait_until("a new stream is refused", || {
        std::thread::sleep(Duration::from_millis(200));
        stream += 2;
        // A host that we refuse by ourselves, so that the backend is not needed.
        let request = [&GET[..5], &stream.to_be_bytes(), b"\x82\x87\x84\x01\x01,"];
        client.write_all(&request.concat()).unwrap();
        loop {
            let header = read_exactly(&mut client, 9);
            let payload = read_exactly(&mut client, header[2].into());
            if header[5..] == stream.to_be_bytes() {
                return header[3] == RST_STREAM && payload == REFUSED_STREAM;
            }
        }
    });
}

#[test]
fn the_health_check_fails_while_clients_are_still_served() {
    let backend = Backend::echo();
    let setup = Setup::proxy(&backend).config("timeouts.drain_delay = '10m'");
    let server = setup.start();
    assert_contains(&server.admin_get("/healthz"), "200 OK");
    server.signal("TERM");
    server.wait_for_metric("draining", 1);
    assert_contains(&server.admin_get("/healthz"), "503");
    server.connect().assert_echoes(b"still welcome");
    server.signal("TERM");
    server.wait().succeeds();
}

#[test]
fn streams_that_are_cut_short_do_not_look_whole() {
    for (signal, config) in [("INT", NO_DEADLINE), ("TERM", "timeouts.shutdown = '50ms'")] {
        let backend = Backend::tcp();
        let server = Setup::proxy(&backend).config(config).start();
        let (mut client, peer) = (server.connect(), backend.accept());
        client.write_all(b"partial").unwrap();
        read_exactly(&peer, 7);
        server.signal(signal);
        server.wait().succeeds();
        assert_ne!(read_to_end(client).1, End::Clean);
        assert_eq!(read_to_end(peer).1, End::Reset);
    }
}

#[test]
fn an_address_that_is_not_local_yet_needs_its_setting() {
    // Set aside for documentation (RFC 5737). It is only bound.
    let args = ["--listen", "192.0.2.77:0"];
    let outcome = Setup::new().args(args).run("serve");
    outcome.fails(1, &["listen_nonlocal"]);
    let setup = Setup::new().args(args).config("listen_nonlocal = true");
    assert_eq!(setup.start().address.ip().to_string(), "192.0.2.77");
}
