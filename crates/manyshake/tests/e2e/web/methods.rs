//! Requests that we answer in the backend's place, with the status that the RFCs ask for.

use super::{Proxy, each_pair};
use crate::support::http::{Message, RawHttp1, Version};
use crate::support::*;

fn with_hops(method: &str, hops: &str) -> Message {
    Message::request(method, "/").field("max-forwards", hops)
}

#[test]
fn max_forwards_counts_down_for_options_and_trace_only() {
    each_pair("", "", |version, proxy| {
        for (method, hops, status) in [
            ("OPTIONS", "0", 204),
            ("TRACE", "0", 405),
            ("TRACE", "-1", 400),
        ] {
            let response = version.fetch(&proxy.server, &with_hops(method, hops));
            assert_eq!(response.status, status);
            assert_eq!(response.fields.get("allow").is_some(), hops == "0");
        }
        for (method, hops, left) in [
            ("OPTIONS", "1", "0"),
            ("TRACE", "10", "9"),
            ("TRACE", &"9".repeat(30), "2147483647"),
            ("GET", "0", "0"),
        ] {
            let (request, _) = proxy.pass(version, &with_hops(method, hops), &Message::ok(""));
            assert_eq!(request.fields.all("max-forwards"), [left]);
        }
    });
}

#[test]
fn connect_is_told_what_is_allowed() {
    let proxy = Proxy::new();
    let raw = RawHttp1::send(&proxy.server, "CONNECT a:1 HTTP/1.1\r\nHost: a:1\r\n\r\n");
    let connect = Message::request("CONNECT", "/");
    let others = [Version::Http2, Version::Http3].map(|it| it.fetch(&proxy.server, &connect));
    for response in others.into_iter().chain([raw.response()]) {
        assert_eq!(response.status, 405);
        assert_contains(response.fields.get("allow").unwrap(), "GET, HEAD");
    }
}

#[test]
fn an_unknown_coding_gets_501_if_the_body_has_an_end_that_can_be_found() {
    let proxy = Proxy::new();
    for (codings, status) in [
        ("gzip, chunked", 501),
        ("gzip\r\nTransfer-Encoding: chunked", 501),
        ("gzip", 400),
        ("chunked, gzip", 400),
        ("gzip, chunked\r\nContent-Length: 5", 400),
    ] {
        let head = format!("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: {codings}\r\n\r\n");
        let raw = RawHttp1::send(&proxy.server, head + "0\r\n\r\n");
        assert_eq!((raw.response().status, raw.end()), (status, End::Clean));
    }
    assert_eq!(proxy.backend.connections(), 0);
}

#[test]
fn a_target_that_makes_the_head_too_large_gets_414() {
    let server = Setup::site("max_header_bytes = 4096", "reply = 'ok'").start();
    for version in Version::each() {
        for (len, other, status) in [
            (3000, 0, 200),
            (5000, 0, 414),
            (20_000, 0, 414),
            (3000, 2000, 414),
            (1000, 9000, 431),
        ] {
            let request =
                Message::get(&format!("/{}", "a".repeat(len))).field("other", "b".repeat(other));
            assert_eq!(version.fetch(&server, &request).status, status, "{len}");
        }
    }
}
