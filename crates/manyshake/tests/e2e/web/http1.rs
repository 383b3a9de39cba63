//! What only HTTP/1 has: old peers, pipelining, tunnels and the plain listener.

use super::Proxy;
use crate::support::http::{Cut, Exchange, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use std::io::{BufRead, BufReader, Write};

/// Reads the head of one request, sends `response` and closes.
fn proxy_to_old_server(response: &'static [u8]) -> (Server, Backend) {
    let backend = Backend::tcp().serve(move |mut socket| {
        BufReader::new(&socket)
            .lines()
            .map_while(Result::ok)
            .find(String::is_empty);
        socket.write_all(response)
    });
    let site = format!("to = 'http://{}'", backend.url());
    (Setup::site("", &site).start(), backend)
}

#[test]
fn an_http10_client_gets_no_chunks_and_can_tell_a_cut_body_from_a_whole_one() {
    let proxy = Proxy::with(Protocol::Http, "", "early_hints_http1 = true");
    for is_whole in [true, false] {
        let mut front = RawHttp1::send(&proxy.server, "GET / HTTP/1.0\r\n\r\n").exchange();
        let mut back = proxy.backend.accept();
        back.respond(&Message::response(103));
        back.start_response(&Message::response(200));
        back.send("text");
        let head = front.head();
        assert_eq!(
            (head.status, head.fields.get("transfer-encoding")),
            (200, None)
        );
        front.assert_receives("text");
        if is_whole {
            back.finish();
        }
        drop(back);
        assert_eq!(front.piece(), if is_whole { Ok(None) } else { Err(Cut) });
    }
}

#[test]
fn pipelined_requests_are_answered_in_order_until_one_says_close() {
    let Proxy { server, backend } = Proxy::new();
    let _backend = backend.answer(|request| Message::ok(request.target.clone() + request.text()));
    let raw = RawHttp1::send(
        &server,
        "GET /1 HTTP/1.0\r\nConnection: keep-alive\r\n\r\n\
         POST /2 HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nb\
         POST /3 HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1;x=y\r\nc\r\n0\r\n\r\n\
         GET https://a/4 HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n\
         GET /5 HTTP/1.1\r\nHost: a\r\n\r\n",
    );
    for text in ["/1", "/2b", "/3c", "/4"] {
        assert_eq!(raw.response().text(), text);
    }
    assert_eq!(raw.end(), End::Clean);
}

#[test]
fn an_old_servers_response_is_accepted() {
    let (server, _backend) = proxy_to_old_server(b"HTTP/1.0 200 \xe9\nName: caf\xe9\n\nto the end");
    for version in Version::each() {
        let mut client = version.connect(&server);
        for _ in 0..2 {
            let response = client.fetch(&Message::get("/"));
            assert_eq!(response.fields.bytes("name"), [b"caf\xe9"]);
            assert_eq!(response.text(), "to the end");
        }
    }
}

#[test]
fn a_response_that_is_missing_ambiguous_or_an_unasked_switch_gets_502() {
    for (response, cause) in [
        (&b""[..], "closed"),
        (b"SSH-2.0\r\n\r\n", "malformed"),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
            "malformed",
        ),
        (
            b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
            "switch",
        ),
    ] {
        let (server, backend) = proxy_to_old_server(response);
        for version in Version::each() {
            assert_eq!(version.fetch(&server, &Message::get("/")).status, 502);
        }
        server.wait_for_line(&[backend.url(), cause]);
    }
}

/// Asks for an upgrade, with `early` right behind the request.
fn upgrade(proxy: &Proxy, protocol: &str, early: &str) -> (RawHttp1, Exchange) {
    let head = format!("GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: {protocol}");
    let raw = RawHttp1::send(&proxy.server, format!("{head}\r\n\r\n{early}"));
    (raw, proxy.backend.accept())
}

#[test]
fn a_101_opens_a_tunnel_which_either_side_can_close() {
    for protocol in [Protocol::Http, Protocol::Https] {
        let proxy = Proxy::with(protocol, "", "");
        for client_closes in [true, false] {
            let (raw, mut back) = upgrade(&proxy, "websocket", "early");
            assert_eq!(back.request.fields.get("upgrade"), Some("websocket"));
            let switch = Message::response(101).field("connection", "upgrade");
            back.respond(&switch.field("upgrade", "websocket"));
            back.send("hello");
            let mut front = raw.exchange();
            let head = front.head();
            assert_eq!(
                (head.status, head.fields.get("upgrade")),
                (101, Some("websocket"))
            );
            front.assert_receives("hello");
            back.assert_receives("early");
            front.send(random_bytes(1, 30_000));
            back.assert_receives(random_bytes(1, 30_000));
            let mut stayer = if client_closes {
                drop(front);
                back
            } else {
                drop(back);
                front
            };
            drop(raw);
            stayer.wait_until_abandoned();
        }
    }
}

#[test]
fn a_tunnel_follows_the_body_of_its_request_even_if_the_101_comes_first() {
    let proxy = Proxy::new();
    let head = "POST /exec HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n";
    let switch = Message::response(101).field("connection", "upgrade");
    let switch = switch.field("upgrade", "tcp");
    for (start, rest, sent) in [
        ("Content-Length: 2\r\n\r\n{}", "", ""),
        ("Content-Length: 4\r\n\r\n{}", "\r\n", "\r\n"),
        (
            "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n",
            "0\r\n\r\n",
            "\r\n0\r\n\r\n",
        ),
    ] {
        let raw = RawHttp1::send(&proxy.server, format!("{head}{start}"));
        let mut back = proxy.backend.accept();
        assert_eq!(back.request.fields.get("upgrade"), Some("tcp"));
        back.assert_receives("{}");
        back.respond(&switch);
        back.send("output");
        raw.write(format!("{rest}input"));
        let mut front = raw.exchange();
        assert_eq!(front.head().status, 101);
        front.assert_receives("output");
        back.assert_receives(format!("{sent}input"));
    }
}

#[test]
fn an_upgrade_counts_as_a_request_until_its_101() {
    let proxy = Proxy::with(Protocol::Http, "limits.requests = 1", "");
    let (raw, mut back) = upgrade(&proxy, "websocket", "");
    let second = "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    assert_eq!(RawHttp1::send(&proxy.server, second).response().status, 503);

    let switch = Message::response(101).field("connection", "upgrade");
    back.respond(&switch.field("upgrade", "websocket"));
    let mut tunnel = raw.exchange();
    assert_eq!(tunnel.head().status, 101);
    let (_, response) = proxy.pass(Version::Http1, &Message::get("/"), &Message::ok("room"));
    assert_eq!(response.text(), "room");
    back.send("still open");
    tunnel.assert_receives("still open");
}

#[test]
fn after_a_refused_upgrade_the_next_request_is_still_checked() {
    let proxy = Proxy::new();
    let (raw, mut back) = upgrade(
        &proxy,
        "websocket",
        "CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n",
    );
    back.respond(&Message::ok("no"));
    assert_eq!(raw.response().text(), "no");
    assert_eq!(raw.response().status, 405);
}

#[test]
fn an_upgrade_to_h2c_is_not_passed_on() {
    let proxy = Proxy::new();
    for offer in ["h2c", "H2C", "other, h2c"] {
        let (_raw, back) = upgrade(&proxy, offer, "");
        let passed = back.request.fields.get("upgrade").unwrap_or_default();
        assert!(!passed.to_lowercase().contains("h2c"), "{passed}");
    }
}

#[test]
fn the_plain_listener_redirects_to_https() {
    let server = Setup::site("listen_http = '127.0.0.1:0'", "").start();
    let stdout = server.stdout();
    let address = stdout
        .lines()
        .find_map(|line| line.strip_prefix("redirecting on "));
    let raw = RawHttp1::new(dial(address.unwrap().parse().unwrap()));
    for (method, host, status) in [("GET", "a.test", 301), ("POST", "[::1]", 308)] {
        raw.write(format!(
            "{method} //b%2f?c HTTP/1.1\r\nHost: {host}:80\r\n\r\n"
        ));
        let response = raw.response();
        assert_eq!(response.status, status);
        let location = format!("https://{host}:{}//b%2f?c", server.address.port());
        assert_eq!(response.fields.all("location"), [location]);
    }
    raw.write("GET / HTTP/1.0\r\n\r\n");
    assert_eq!(raw.response().status, 400);
}
