//! Many requests on one connection of HTTP/2 or 3.

use super::Proxy;
use crate::support::http::{Message, Protocol, Version};
use crate::support::*;

#[test]
fn a_client_may_have_256_requests_under_way_or_as_many_as_is_set() {
    for (setting, count) in [("", 256), ("max_streams = 300", 300)] {
        let proxy = Proxy::with(Protocol::H2c, setting, "");
        for version in [Version::Http2, Version::Http3] {
            let mut client = version.connect(&proxy.server);
            let mut open = || (client.send(&Message::get("/")), proxy.backend.accept());
            for (mut front, mut back) in (0..count).map(|_| open()).collect::<Vec<_>>() {
                back.respond(&Message::ok("ok"));
                assert_eq!(front.response().text(), "ok");
            }
        }
    }
}

#[test]
fn max_streams_has_a_range() {
    for count in ["0", "1001", "'many'"] {
        let setup = Setup::site(&format!("max_streams = {count}"), "reply = 'a'");
        setup.run("check").fails(1, &["from 1 to 1000"]);
    }
}

#[test]
fn uploads_to_a_stalled_backend_do_not_stop_another_on_http2() {
    let proxy = Proxy::with(Protocol::H2c, "", "");
    let (mut client, post) = (Version::Http2.connect(&proxy.server), Message::post("/"));
    let mut open = || (client.start(&post), proxy.backend.accept());
    let mut stalled: Vec<_> = (0..12).map(|_| open()).collect();
    for (front, _) in &mut stalled {
        front.send(vec![0; 256 << 10]);
    }
    let ((mut front, mut back), body) = (open(), random_bytes(1, 2 << 20));
    std::thread::scope(|scope| {
        scope.spawn(|| front.send(&body));
        back.assert_receives(&body);
    });
}

#[test]
fn a_length_of_0_goes_on_only_once_it_has_proved_true() {
    let proxy = Proxy::with(Protocol::Http, "timeouts.request_body = '1s'", "");
    for version in [Version::Http2, Version::Http3] {
        let mut client = version.connect(&proxy.server);
        let empty = |target| Message::post(target).field("content-length", "0");
        let [mut unended, mut wrong, mut right] =
            ["/unended", "/wrong", "/right"].map(|target| client.start(&empty(target)));
        wrong.send("a");
        assert!(wrong.try_head().is_err());
        right.finish();
        let mut back = proxy.backend.accept();
        assert_eq!(back.request.target, "/right");
        back.respond(&Message::ok(""));
        assert_eq!((right.head().status, unended.head().status), (200, 408));
    }
}
