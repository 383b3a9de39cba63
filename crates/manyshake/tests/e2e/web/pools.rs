//! Connections to backends: when they are used again, and when a request is.

use super::Proxy;
use crate::support::http::{Message, Protocol, Version};
use crate::support::*;

/// Leaves a connection in the pool.
fn warm(proxy: &Proxy) {
    proxy.pass(Version::Http1, &Message::get("/"), &Message::ok("warm"));
}

#[test]
fn one_connection_serves_client_after_client() {
    for protocol in Protocol::each() {
        let proxy = Proxy::with(protocol, "", "");
        for version in Version::each().chain(Version::each()) {
            proxy.pass(version, &Message::post("/").body("a"), &Message::ok("b"));
        }
        assert_eq!(proxy.backend.connections(), 1);
    }
}

#[test]
fn a_request_that_meets_a_stale_connection_is_repeated_only_if_that_is_safe() {
    let proxy = Proxy::new();
    for version in Version::each() {
        for (request, is_safe) in [
            (Message::get("/"), true),
            (Message::post("/"), false),
            (Message::request("PUT", "/").body("body"), false),
        ] {
            warm(&proxy);
            let (mut front, back) = proxy.ask(version, &request);
            drop(back);
            if is_safe {
                proxy.backend.accept().respond(&Message::ok(""));
            }
            assert_eq!(front.response().status, if is_safe { 200 } else { 502 });
        }
    }
    proxy.server.wait_for_line(&[proxy.backend.url(), "closed"]);
}

#[test]
fn stale_connections_do_not_set_a_backend_aside() {
    let proxy = Proxy::new();
    let held = [(); 3].map(|()| proxy.ask(Version::Http1, &Message::get("/")));
    for (mut front, mut back) in held {
        back.respond(&Message::ok("warm"));
        assert_eq!(front.response().status, 200);
    }
    for _ in 0..3 {
        let (mut front, back) = proxy.ask(Version::Http1, &Message::post("/"));
        drop(back);
        assert_eq!(front.response().status, 502);
    }
    assert_eq!(proxy.backend.connections(), 3);
    assert_eq!(proxy.server.metric("backend_up"), 1);
}

#[test]
fn a_request_that_fails_on_a_new_connection_is_not_repeated() {
    let proxy = Proxy::new();
    let (mut front, back) = proxy.ask(Version::Http1, &Message::get("/"));
    drop(back);
    assert_eq!(front.response().status, 502);
    assert_eq!(proxy.backend.connections(), 1);
}

#[test]
fn a_connection_is_not_used_again_after_close_or_surplus_bytes() {
    let proxy = Proxy::new();
    for (number, head) in [
        Message::ok("ab").field("connection", "close"),
        Message::ok("abHTTP/1.1 200 OK\r\n\r\n").field("content-length", "2"),
        Message::ok("ab"),
    ]
    .iter()
    .enumerate()
    {
        let (mut front, mut back) = proxy.ask(Version::Http1, &Message::post("/"));
        assert_eq!(back.connection, number);
        back.respond(head);
        assert_eq!(front.response().text(), "ab");
    }
}

#[test]
fn an_idle_connection_is_closed_after_its_limit() {
    for protocol in Protocol::each_plain() {
        let proxy = Proxy::with(protocol, "timeouts.backend_idle = '100ms'", "");
        warm(&proxy);
        wait_until("it is closed", || proxy.backend.closed_connections() == 1);
        warm(&proxy);
    }
}

#[test]
fn an_http2_connection_that_has_gone_silent_takes_no_more_requests() {
    let proxy = Proxy::with(Protocol::H2c, "timeouts.first_byte = '300ms'", "");
    for number in 0..2 {
        let (mut front, back) = proxy.ask(Version::Http1, &Message::get("/"));
        assert_eq!(back.connection, number);
        assert_eq!(front.response().status, 504);
    }
}
