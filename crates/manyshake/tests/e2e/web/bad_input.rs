//! Requests and records that must go no further.

use super::{Proxy, each_pair};
use crate::raw::{ALERT, DATA, RawClient};
use crate::support::http::{Cut, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use rustls::AlertDescription::BadRecordMac;
use std::io::Write;

const POST: &str = "POST / HTTP/1.1\r\nHost: a\r\n";

#[test]
fn bad_framing_gets_400_and_a_close_and_nothing_reaches_the_backend() {
    let proxy = Proxy::new();
    let fields = [
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Content-Length: 5\r\nContent-Length: 6",
        "Content-Length: +5",
        "Content-Length: 18446744073709551621",
        "Transfer-Encoding: chunked, identity",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding : chunked",
        "A: b\r\n folded",
        "A: b\nContent-Length: 5",
        "A: b\rc",
        "A: b\0c",
        "A\x7f: b",
        ": b",
        "Host: b",
    ];
    let chunks = [
        "0x1\r\na",
        "1\na",
        "1\r\nab",
        "-1\r\na",
        "10000000000000001\r\na",
    ];
    let chunks = chunks.map(|chunk| format!("{POST}Transfer-Encoding: chunked\r\n\r\n{chunk}"));
    let lines = [
        "GET / HTTP/1.1\r\n",
        "GET /a b HTTP/1.1\r\nHost: a\r\n",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n",
    ];
    let fields = fields.map(|fields| format!("{POST}{fields}\r\n"));
    for start in fields
        .into_iter()
        .chain(chunks)
        .chain(lines.map(Into::into))
    {
        eprintln!("{start:?}");
        let raw = RawHttp1::send(&proxy.server, start + "\r\n0\r\n\r\n" + POST + "\r\n");
        assert_eq!(raw.response().status, 400);
        assert_eq!(raw.end(), End::Clean);
    }
    let (_, back) = proxy.ask(Version::Http1, &Message::get("/first"));
    assert_eq!((&*back.request.target, back.connection), ("/first", 0));
}

#[test]
fn a_bad_chunk_that_comes_later_cuts_the_request() {
    let proxy = Proxy::new();
    let raw = RawHttp1::send(
        &proxy.server,
        format!("{POST}Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n"),
    );
    let mut back = proxy.backend.accept();
    back.assert_receives("a");
    raw.write("z\r\n0\r\n\r\n");
    assert_eq!(raw.response().status, 400);
    assert_eq!(back.piece(), Err(Cut));
}

#[test]
fn an_http2_or_3_body_must_match_its_length() {
    for protocol in Protocol::each_plain() {
        let proxy = Proxy::with(protocol, "", "");
        let versions = [Version::Http2, Version::Http3].into_iter();
        for (version, rest) in versions.flat_map(|each| [(each, ""), (each, "too long")]) {
            // A smaller one would be gathered first.
            let head = Message::post("/").field("content-length", "70001");
            let (mut front, mut back) = proxy.begin(version, &head);
            front.send([7; 70_000]);
            back.assert_receives([7; 70_000]);
            match rest {
                "" => front.finish(),
                _ => front.send(rest),
            }
            assert_eq!(back.piece(), Err(Cut));
            assert_eq!(front.try_head().err(), Some(Cut));
        }
    }
}

#[test]
fn a_head_beyond_the_limit_gets_431() {
    for (setting, limit) in [("", 64 << 10), ("max_header_bytes = 4096", 4096)] {
        each_pair(setting, "", |version, proxy| {
            let request = |len| Message::get("/").field("large", "a".repeat(len));
            assert_eq!(version.fetch(&proxy.server, &request(limit)).status, 431);
            let (request, _) = proxy.pass(version, &request(limit - 500), &Message::ok(""));
            assert_eq!(request.fields.get("large").unwrap().len(), limit - 500);
        });
    }
}

#[test]
fn a_damaged_record_gets_its_alert_and_cuts_the_request() {
    let proxy = Proxy::new();
    for version in rustls::ALL_VERSIONS {
        let mut client = Tls::version(version).connect(&proxy.server);
        write!(client, "{POST}Content-Length: 100000\r\n\r\n").unwrap();
        let mut back = proxy.backend.accept();
        let mut record = client.seal(b"body");
        *record.last_mut().unwrap() ^= 1;
        client.socket.write_all(&record).unwrap();
        assert_eq!(back.piece(), Err(Cut));
        assert_eq!(read_to_end(client), (vec![], End::Alert(BadRecordMac)));
    }
}

#[test]
fn a_client_that_gave_up_with_an_alert_is_sent_nothing_more() {
    const FATAL_INTERNAL_ERROR: [u8; 2] = [2, 80];
    let Proxy { server, backend } = Proxy::with(Protocol::Http, "tickets = false", "");
    let mut client = RawClient::connect(&server);
    // The start of a second request keeps the server from reading on.
    let request = client.seal(DATA, b"GET / HTTP/1.1\r\nHost: a\r\n\r\nG", 0);
    let alert = client.seal(ALERT, &FATAL_INTERNAL_ERROR, 0);
    client.socket.write_all(&[request, alert].concat()).unwrap();
    let mut back = backend.accept();
    back.start_response(&Message::response(200));
    back.send_until_abandoned();
    server.wait_for_metric("open_connections", 0);
}

#[test]
fn key_updates_in_and_between_requests_change_nothing() {
    let Proxy { server, backend } = Proxy::new();
    let _backend = backend.answer(|request| Message::ok(request.body));
    let mut client = server.connect();
    for piece in [POST, "Content-Length: 2\r\n\r\na", "b"].repeat(2) {
        client.write_all(piece.as_bytes()).unwrap();
        client.tls.refresh_traffic_keys().unwrap();
        client.flush().unwrap();
    }
    let raw = RawHttp1::new(client);
    (0..2).for_each(|_| assert_eq!(raw.response().text(), "ab"));
}
