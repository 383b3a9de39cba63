//! WebSocket by HTTP/2's extended CONNECT, to a backend that speaks HTTP/1.1.

use crate::support::http::{Cut, Exchange, Message, Version};
use crate::support::*;
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64ct::{Base64, Encoding};
use socket2::Socket;
use std::io::Write;
use std::net::Shutdown;
use std::time::Duration;

fn start(backend: &Backend, site: &str) -> Server {
    Setup::site("", &format!("to = 'http://{}'\n{site}", backend.url())).start()
}

fn connect(server: &Server, target: &str, protocol: &str) -> Exchange {
    let request = Message::request("CONNECT", target).field(":protocol", protocol);
    let request = request.field("sec-websocket-key", "the client's");
    Version::Http2.connect(server).start(&request)
}

/// Reads a request, and returns its head and the start of the 101 that accepts it.
fn accept(backend: &Backend) -> (Socket, String, String) {
    let (peer, mut head) = (backend.accept(), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(read_exactly(&peer, 1));
    }
    let head = String::from_utf8(head).unwrap();
    let key = &head.split_once("Sec-WebSocket-Key: ").unwrap().1[..24];
    let text = format!("{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    let proof = Base64::encode_string(digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()).as_ref());
    (
        peer,
        head,
        format!("{SWITCH}Sec-WebSocket-Accept: {proof}\r\n"),
    )
}

const SWITCH: &str = "HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: upgrade\r\n";

#[test]
fn the_backend_sees_an_upgrade_and_each_direction_ends_by_itself() {
    let backend = Backend::tcp();
    let server = start(&backend, "max_body_bytes = 1000");
    let mut front = connect(&server, "/chat?a", "websocket");
    front.send("early");
    let (mut peer, head, switch) = accept(&backend);
    assert!(head.starts_with("GET /chat?a HTTP/1.1\r\nHost: localhost\r\n"));
    assert!(head.ends_with("Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"));
    assert!(!head.contains("the client's"));
    write!(peer, "{switch}Sec-WebSocket-Protocol: chat\r\n\r\nhello").unwrap();

    let Message { status, fields, .. } = front.head();
    let [protocol, proof] =
        ["protocol", "accept"].map(|it| fields.get(&format!("sec-websocket-{it}")));
    assert_eq!((status, protocol, proof), (200, Some("chat"), None));
    front.assert_receives("hello");
    front.send([7; 2000]);
    front.finish();
    let sent = [&b"early"[..], &[7; 2000]].concat();
    assert_eq!(read_to_end(&peer), (sent, End::Clean));
    peer.write_all(b"bye").unwrap();
    peer.shutdown(Shutdown::Write).unwrap();
    assert_eq!(front.body().unwrap(), b"bye");
}

#[test]
fn a_reset_on_either_side_reaches_the_other() {
    let backend = Backend::tcp();
    let server = start(&backend, "");
    for is_by_client in [true, false] {
        let mut front = connect(&server, "/", "websocket");
        let (mut peer, _, switch) = accept(&backend);
        write!(peer, "{switch}\r\n").unwrap();
        assert_eq!(front.head().status, 200);
        if is_by_client {
            drop(front);
            assert_eq!(read_to_end(peer).1, End::Reset);
        } else {
            peer.set_linger(Some(Duration::ZERO)).unwrap();
            drop(peer);
            assert_eq!(front.piece(), Err(Cut));
        }
    }
}

#[test]
fn only_a_true_acceptance_looks_like_one_and_no_byte_goes_ahead_of_it() {
    let backend = Backend::tcp();
    let server = start(&backend, "");
    let close = "Connection: close\r\nContent-Length: 0";
    for (answer, status) in [
        (format!("HTTP/1.1 200 OK\r\n{close}"), 501),
        (format!("HTTP/1.1 403 No\r\n{close}"), 403),
        (format!("{SWITCH}Sec-WebSocket-Accept: wrong"), 502),
    ] {
        let mut front = connect(&server, "/", "websocket");
        front.send("GET /smuggled HTTP/1.1\r\n\r\n");
        let (mut peer, ..) = accept(&backend);
        write!(peer, "{answer}\r\n\r\n").unwrap();
        assert_eq!(front.head().status, status);
        assert_eq!(read_to_end(peer).0, b"");
    }
}

#[test]
fn all_but_one_on_a_connection_count_as_requests() {
    let backend = Backend::tcp();
    let site = format!("to = 'http://{}'", backend.url());
    let server = Setup::site("limits.requests = 2", &site).start();
    let request = Message::request("CONNECT", "/").field(":protocol", "websocket");
    let mut connection = Version::Http2.connect(&server);
    let _open = [(); 3].map(|()| {
        let mut front = connection.start(&request);
        let (mut peer, _, switch) = accept(&backend);
        write!(peer, "{switch}\r\n").unwrap();
        assert_eq!(front.head().status, 200);
        (front, peer)
    });
    let mut refused = connection.start(&request);
    server.wait_for_metric("refused_requests_total", 1);
    assert_eq!(refused.head().status, 503);
}

#[test]
fn rules_apply_and_no_other_protocol_is_taken() {
    let backend = Backend::tcp();
    let routes = "[[site.route]]\npath = '/closed'\ndeny = '127.0.0.1'\n\
        [[site.route]]\npath = '/fixed'\nreply = 'ok'";
    let server = start(&backend, routes);
    for (target, protocol, status) in [
        ("/closed", "websocket", 403),
        ("/a/../closed", "websocket", 403),
        ("/fixed", "websocket", 501),
        ("/", "h2c", 501),
    ] {
        assert_eq!(connect(&server, target, protocol).head().status, status);
    }
}

#[test]
fn a_backend_can_send_one_on_by_x_accel_redirect() {
    let (gate, chat) = (Backend::tcp(), Backend::tcp());
    let route = "[[site.route]]\npath = '/chat'\ninternal = true";
    let server = start(&gate, &format!("{route}\nto = 'http://{}'", chat.url()));
    let upgrade = Message::get("/")
        .field("connection", "upgrade")
        .field("upgrade", "websocket")
        .field("Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ==");
    for status in [101, 200] {
        let mut front = match status {
            101 => Version::Http1.connect(&server).send(&upgrade),
            _ => connect(&server, "/", "websocket"),
        };
        let (mut first, ..) = accept(&gate);
        let redirect = "X-Accel-Redirect: /chat\r\nConnection: close\r\nContent-Length: 0";
        write!(first, "HTTP/1.1 200 OK\r\n{redirect}\r\n\r\n").unwrap();
        let (mut peer, head, switch) = accept(&chat);
        assert!(head.contains("Upgrade: websocket\r\n"), "{head}");
        write!(peer, "{switch}\r\ndown").unwrap();
        assert_eq!(front.head().status, status);
        front.assert_receives("down");
        front.send("up");
        assert_eq!(read_exactly(&peer, 2), b"up");
    }
}
