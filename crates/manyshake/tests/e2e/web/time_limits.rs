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

#[test]
fn a_route_has_its_own_limits_and_its_sites_others() {
    let site = "timeouts.first_byte = '300ms'\n\
                [[site.route]]\npath = '/body'\ntimeouts.request_body = '300ms'\n\
                [[site.route]]\npath = '/idle'\ntimeouts = { idle = '300ms', first_byte = '1h' }";
    each_pair(&only(""), site, |version, proxy| {
        let (mut patient, mut late) = proxy.ask(version, &Message::get("/idle"));
        for target in ["/", "/body"] {
            let (mut front, _back) = proxy.ask(version, &Message::get(target));
            assert_eq!(front.response().status, 504);
        }
        let (mut front, _back) = proxy.begin(version, &Message::post("/body"));
        assert_eq!(front.response().status, 408);
        late.start_response(&Message::response(200));
        assert_eq!(patient.head().status, 200);
        assert_eq!(patient.piece(), Err(Cut));
    });
}

#[test]
fn a_route_limits_the_wait_for_the_end_of_an_empty_body() {
    let proxy = Proxy::with(Protocol::Http, &only(""), "timeouts.request_body = '300ms'");
    for version in [Version::Http2, Version::Http3] {
        let head = Message::post("/").field("content-length", "0");
        let mut unended = version.connect(&proxy.server).start(&head);
        assert_eq!(unended.head().status, 408);
    }
}

#[test]
fn a_route_may_be_idle_for_longer_than_the_server_allows() {
    let route = "[[site.route]]\npath = '/events'\ntimeouts.idle = '1h'";
    let proxy = Proxy::with(Protocol::Http, "timeouts.idle = '2s'", route);
    let open = |version, target| {
        let (mut front, mut back) = proxy.ask(version, &Message::get(target));
        back.start_response(&Message::response(200));
        front.head();
        (front, back)
    };
    let streams: Vec<_> = Version::each().map(|it| open(it, "/events")).collect();
    for _ in 0..2 {
        let (mut other, _back) = open(Version::Http1, "/");
        assert_eq!(other.piece(), Err(Cut));
    }
    for (mut front, mut back) in streams {
        back.send("event");
        front.assert_receives("event");
    }
}

#[test]
fn a_site_has_its_own_limit_for_connecting_on_http_and_on_tcp() {
    let stuck = Backend::dead();
    stuck.listener.listen(0).unwrap();
    let _queued = dial(stuck.address());
    let start = |scheme| {
        let site = format!(
            "to = '{scheme}://{}'\ntimeouts.connect = '300ms'",
            stuck.url()
        );
        Setup::site(&only(""), &site).start()
    };
    let response = Version::Http2.fetch(&start("http"), &Message::get("/"));
    assert_eq!(response.status, 504);
    assert_ne!(read_to_end(start("tcp").connect()).1, End::Clean);
}

#[test]
fn a_tcp_site_has_its_own_idle_limit_and_none_of_those_for_http() {
    let backend = Backend::tcp();
    let site = |limit| {
        Setup::site(
            &only(""),
            &format!("to = '{}'\ntimeouts.{limit} = '300ms'", backend.url()),
        )
    };
    assert_ne!(read_to_end(site("idle").start().connect()).1, End::Clean);
    site("first_byte")
        .run("check")
        .fails(1, &["`timeouts.first_byte` is for HTTP"]);
}
