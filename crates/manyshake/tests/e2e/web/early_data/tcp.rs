//! The same on TCP. The client sends its Finished only when the test says.

use super::{Proxy, expect, proxy};
use crate::support::http::{HttpBackend, Message, Protocol};
use crate::support::*;
use rustls::HandshakeKind;
use std::io::{Read, Write};

const COMPLETED: &str = "handshakes_total transport=tcp version=TLSv1.3";

fn get(target: &str) -> String {
    format!("GET {target} HTTP/1.1\r\nhost: localhost\r\n\r\n")
}

/// A client with a fresh ticket, if the server issues any.
fn returning(server: &Server, mut tls: Tls) -> Tls {
    tls.config.enable_early_data = true;
    let mut client = tls.connect(server);
    while client.tls.tls13_tickets_received() == 0 {
        assert_ne!(client.receive().unwrap(), 0);
    }
    tls
}

/// Sends the hello with `data`, and reads the server's flight. Also returns what was sent.
#[track_caller]
fn send_early(server: &Server, tls: &Tls, data: impl AsRef<[u8]>) -> (Client, Vec<u8>) {
    let mut client = tls.over(dial(server.address));
    let early = client.tls.early_data();
    early
        .expect("the ticket allows early data")
        .write_all(data.as_ref())
        .unwrap();
    let flight = client.unsent();
    client.socket.write_all(&flight).unwrap();
    client.handshake_but_for_last_flight().unwrap();
    (client, flight)
}

#[track_caller]
fn accepted(server: &Server, tls: Tls, data: impl AsRef<[u8]>) -> Client {
    let (client, _) = send_early(server, &returning(server, tls), data);
    assert!(client.tls.is_early_data_accepted());
    client
}

/// Reads, and sends nothing.
#[track_caller]
fn read_until(client: &mut Client, end: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        bytes.extend(read_exactly(&mut *client, 1));
    }
    bytes
}

/// By the time that another client has been served, a request that does not wait would have come.
fn assert_backend_is_idle(proxy: &Proxy) {
    let mut other = proxy.server.connect();
    other.write_all(get("/other").as_bytes()).unwrap();
    expect(proxy, "/other", None).respond(&Message::ok(""));
}

#[test]
fn the_response_leaves_before_the_clients_finished_and_the_connection_goes_on() {
    let proxy = proxy(Protocol::Http);
    for suite in &rustls::crypto::aws_lc_rs::ALL_CIPHER_SUITES[..3] {
        let tls = returning(&proxy.server, Tls::suite(*suite));
        // Beyond the first two, each ticket is one that a connection with early data was given.
        for _ in 0..3 {
            let (mut client, _) = send_early(&proxy.server, &tls, get("/early"));
            expect(&proxy, "/early", Some("1")).respond(&Message::ok("first"));
            read_until(&mut client, "first");
            client.write_all(get("/late").as_bytes()).unwrap();
            expect(&proxy, "/late", None).respond(&Message::ok("second"));
            read_until(&mut client, "second");
        }
    }
    proxy.server.wait_for_metric(COMPLETED, 12);
}

#[test]
fn on_http2_a_safe_request_is_answered_while_another_waits() {
    let frame = |kind: u8, flags: u8, stream: u8, payload: &[u8]| {
        [
            &[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream],
            payload,
        ]
        .concat()
    };
    // HPACK's static table has the method, `https`, and the names of the path and the host.
    let head = |method: u8, path: &str| {
        [
            &[method, 0x87, 4, path.len() as u8],
            path.as_bytes(),
            b"\x01\x09localhost",
        ]
        .concat()
    };
    let early = [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(),
        frame(4, 0, 0, &[]),
        frame(1, 4, 1, &head(0x83, "/order")),
        frame(0, 1, 1, b"one"),
        frame(1, 5, 3, &head(0x82, "/page")),
    ];
    let proxy = proxy(Protocol::Http);
    let mut client = accepted(&proxy.server, Tls::new().alpn(&["h2"]), early.concat());
    expect(&proxy, "/page", Some("1")).respond(&Message::ok("the page"));
    read_until(&mut client, "the page");
    assert_backend_is_idle(&proxy);
    client.flush().unwrap();
    let mut back = expect(&proxy, "/order", None);
    assert_eq!(back.request.text(), "one");
    back.respond(&Message::ok("ordered"));
    read_until(&mut client, "ordered");
}

#[test]
fn a_request_that_is_not_safe_to_repeat_waits_for_the_finished() {
    let route = "[[site.route]]\npath = '/office'\nallow = '127.0.0.1'";
    let proxy = Proxy::with(Protocol::Http, "early_data = true", route);
    for (method, target, fields, late, body) in [
        ("DELETE", "/", "\r\n", "", ""),
        ("GET", "/", "content-length: 4\r\n\r\nbody", "", "body"),
        ("POST", "/", "content-length: 4\r\n\r\nbo", "dy", "body"),
        ("GET", "/office", "\r\n", "", ""),
        (
            "GET",
            "/",
            "connection: upgrade\r\nupgrade: websocket\r\n\r\n",
            "",
            "",
        ),
    ] {
        let early = format!("{method} {target} HTTP/1.1\r\nhost: localhost\r\n{fields}");
        let mut client = accepted(&proxy.server, Tls::new(), early);
        assert_backend_is_idle(&proxy);
        let rest = client.seal(late.as_bytes());
        client.socket.write_all(&rest).unwrap();
        let mut back = proxy.backend.accept();
        assert_eq!(back.request.target, target);
        assert_eq!(back.request.fields.get("early-data"), None);
        if !body.is_empty() {
            assert_eq!(back.whole_request().text(), body);
        }
        back.respond(&Message::ok("done"));
        read_until(&mut client, "done");
    }
}

#[test]
fn a_425_makes_us_ask_once_more_after_the_finished() {
    let proxy = proxy(Protocol::Http);
    let mut client = accepted(&proxy.server, Tls::new(), get("/page"));
    expect(&proxy, "/page", Some("1")).respond(&Message::response(425));
    assert_backend_is_idle(&proxy);
    client.flush().unwrap();
    expect(&proxy, "/page", None).respond(&Message::ok("second"));
    assert!(read_until(&mut client, "second").starts_with(b"HTTP/1.1 200"));
}

#[test]
fn a_replay_does_not_reach_the_backend() {
    let proxy = proxy(Protocol::Http);
    let tls = returning(&proxy.server, Tls::new());
    let (_client, flight) = send_early(&proxy.server, &tls, get("/once"));
    expect(&proxy, "/once", Some("1")).respond(&Message::ok(""));
    let mut copy = dial(proxy.server.address);
    copy.write_all(&flight).unwrap();
    read_exactly(&mut copy, 100);
    assert_backend_is_idle(&proxy);
}

#[test]
fn a_wrong_or_missing_finished_ends_the_connection_and_its_waiting_request() {
    let proxy = Proxy::with(
        Protocol::Http,
        "early_data = true\ntimeouts.handshake = '3s'",
        "",
    );
    for is_sent in [true, false] {
        let mut client = accepted(&proxy.server, Tls::new(), get("/").replace("GET", "DELETE"));
        let mut finished = client.unsent();
        *finished.last_mut().unwrap() ^= 1;
        if is_sent {
            client.socket.write_all(&finished).unwrap();
        }
        let error = client.read(&mut [0]).unwrap_err();
        assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock);
    }
    assert_backend_is_idle(&proxy);
    assert_eq!(proxy.server.metric("handshake_failures_total"), 2);
}

#[test]
fn a_long_response_and_a_close_span_the_finished() {
    let body = random_bytes(1, 1 << 20);
    let setup = Setup::site("early_data = true", "root = 'public'");
    let server = setup
        .file("public/long", &body)
        .file("public/short", "short")
        .start();
    for (target, body, early_len) in [("/long", &body[..], 40_000), ("/short", b"short", 5)] {
        let mut client = accepted(&server, Tls::new(), get(target).replace("1.1", "1.0"));
        read_until(&mut client, "\r\n\r\n");
        let mut received = read_exactly(&mut client, early_len);
        client.flush().unwrap();
        client.read_to_end(&mut received).unwrap();
        assert_same(&received, body);
        assert_eq!(client.tls.tls13_tickets_received(), 1);
    }
}

#[test]
fn a_client_that_fills_its_allowance_connects_to_a_server_that_has_forgotten_it() {
    let [old, new] = [(); 2].map(|()| proxy(Protocol::Http));
    let mut tls = returning(&old.server, Tls::new());
    tls.config.max_fragment_size = Some(100);
    let mut probe = tls.over(dial(new.server.address));
    let allowance = probe.tls.early_data().unwrap().bytes_left();
    assert_eq!(allowance, 16 << 10);
    let (mut client, _) = send_early(&new.server, &tls, vec![b'x'; allowance]);
    assert_eq!(client.tls.handshake_kind(), Some(HandshakeKind::Full));
    client.write_all(get("/again").as_bytes()).unwrap();
    expect(&new, "/again", None);
}

#[test]
fn it_is_taken_under_the_inner_hello() {
    let (key, backend) = (ech::EchKey::new(), HttpBackend::saying("hidden"));
    let setup = ech::setup(&[&key], Key::P256, backend.url(), "");
    let sites = std::fs::read_to_string(setup.path("config.toml")).unwrap();
    let server = setup
        .file("config.toml", format!("early_data = true\n{sites}"))
        .start();
    let mut client = accepted(
        &server,
        key.client(),
        get("/").replace("localhost", ech::HIDDEN),
    );
    assert_eq!(client.tls.ech_status(), rustls::client::EchStatus::Accepted);
    read_until(&mut client, "hidden");
}

#[test]
fn none_is_allowed_by_default_for_a_relay_with_client_certificates_or_in_a_fleet() {
    let (echo, on) = (Backend::echo(), "early_data = true");
    let relay = format!("to = '{}'", echo.url());
    for (global, site) in [
        ("", ""),
        (on, relay.as_str()),
        (on, "client_ca = 'ca.pem'\nclient_cert = 'optional'"),
        ("early_data = true\nticket_key = 'tickets'", ""),
    ] {
        let server = Setup::site(global, site)
            .file("tickets", random_bytes(1, 48))
            .start();
        let mut client = returning(&server, Tls::new()).over(dial(server.address));
        assert!(client.tls.early_data().is_none(), "{global} {site}");
        let kind = client.handshake().unwrap().tls.handshake_kind();
        assert_eq!(kind, Some(HandshakeKind::Resumed));
    }
}
