//! Each limit ends the wait that it is for. The others are longer than a test's patience.

use super::{Proxy, each_pair};
use crate::support::http::{Cut, Message, Protocol, RawHttp1, Version};
use crate::support::*;

fn only(limit: &str) -> String {
    let time = |name| if name == limit { "300ms" } else { "1h" };
    let names = [
        "connect",
        "request_head",
        "request_body",
        "first_byte",
        "idle",
    ];
    names
        .map(|name| format!("timeouts.{name} = '{}'\n", time(name)))
        .concat()
}

#[test]
fn a_backend_that_cannot_be_reached_in_time_gets_504() {
    // Linux drops a SYN while the listener's queue is full.
    let (stuck, mute) = (Backend::dead(), Backend::tcp());
    stuck.listener.listen(0).unwrap();
    let _queued = dial(stuck.address());
    for (url, settings) in [
        (format!("http://{}", stuck.url()), ""),
        (format!("https://{}", mute.url()), "backend_ca = 'ca.pem'"),
    ] {
        let server = Setup::site(&only("connect"), &format!("to = '{url}'\n{settings}")).start();
        assert_eq!(
            Version::Http2.fetch(&server, &Message::get("/")).status,
            504
        );
        server.wait_for_line(&[&url, "timed out"]);
    }
}

#[test]
fn a_backend_that_does_not_answer_in_time_gets_504() {
    each_pair(&only("first_byte"), "", |version, proxy| {
        let (mut front, mut back) = proxy.ask(version, &Message::get("/"));
        assert_eq!(front.response().status, 504);
        back.wait_until_abandoned();
        proxy
            .server
            .wait_for_line(&[proxy.backend.url(), "timed out"]);
    });
}

#[test]
fn a_slow_head_gets_408() {
    let proxy = Proxy::with(Protocol::Http, &only("request_head"), "");
    let raw = RawHttp1::send(&proxy.server, "GET / HTTP/1.1\r\nHost:");
    assert_eq!(raw.response().status, 408);
    assert_eq!(raw.end(), End::Clean);
}

#[test]
fn a_stalled_upload_gets_408() {
    each_pair(&only("request_body"), "", |version, proxy| {
        let (mut front, mut back) = proxy.begin(version, &Message::post("/"));
        assert_eq!(front.response().status, 408);
        assert_eq!(back.piece(), Err(Cut));
    });
}

#[test]
fn an_idle_client_is_closed() {
    let proxy = Proxy::with(Protocol::Http, &only("idle"), "");
    assert_eq!(read_to_end(proxy.server.connect()), (vec![], End::Clean));
}

#[test]
fn a_response_is_cut_when_either_end_stalls() {
    // Longer, since it also runs between a handshake and its request.
    each_pair("timeouts.idle = '2s'", "", |version, proxy| {
        let [(mut waiting, mut silent), (mut deaf, mut talker)] = [(); 2].map(|()| {
            let (mut front, mut back) = proxy.ask(version, &Message::get("/"));
            back.start_response(&Message::response(200));
            front.head();
            (front, back)
        });
        talker.send_until_abandoned();
        silent.wait_until_abandoned();
        assert_eq!(waiting.piece(), Err(Cut));
        assert_eq!(deaf.body().err(), Some(Cut));
    });
}
