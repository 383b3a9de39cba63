//! `max_requests`, and its queue.

use super::start;
use crate::support::http::{Connection, Exchange, HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::io::Write;

const QUEUED: &str = "backend_queued_requests";

fn capped(url: &str, settings: &str) -> String {
    format!("to = {{ url = '{url}', {settings} }}\n")
}

/// Sends `request`, and waits until the queue has `length`.
fn queue(server: &Server, client: &mut Connection, request: Message, length: u64) -> Exchange {
    let front = client.send(&request);
    server.wait_for_metric(QUEUED, length);
    front
}

#[test]
fn the_cap_holds_over_workers_routes_and_reloads() {
    let backend = HttpBackend::new(Protocol::Http);
    let to = capped(backend.url(), "max_requests = 2");
    let site = format!("{to}[[site.route]]\npath = '/b'\n{to}balance = 'least-connections'");
    let server = Setup::site("", &site).args(["--workers", "3"]).start();
    let mut fronts = Vec::new();
    for (path, length) in [("/a", 1), ("/b", 4), ("/a", 7)] {
        let request = Message::post(path).body("body");
        fronts.extend(Version::each().map(|version| version.connect(&server).send(&request)));
        server.wait_for_metric(QUEUED, length);
        server.reload();
    }
    for served in 0..9_u64 {
        server.wait_for_metric(QUEUED, 7_u64.saturating_sub(served));
        let mut back = backend.accept();
        let body = back.whole_request().body;
        back.respond(&Message::ok(body));
    }
    for mut front in fronts {
        assert_eq!(front.response().text(), "body");
    }
}

#[test]
fn clients_take_turns_and_the_one_with_most_gives_way() {
    let backend = HttpBackend::new(Protocol::Http);
    let site = capped(backend.url(), "max_requests = 1, max_queue = 3");
    let server = Setup::site("trusted_proxies = '127.0.0.1'", &site).start();
    let mut client = Version::Http2.connect(&server);
    let mut ask = |path, user, length| {
        let request = Message::get(path).field("x-forwarded-for", format!("10.0.0.{user}"));
        queue(&server, &mut client, request, length)
    };
    let (_first, mut back) = (ask("/a0", 1, 0), backend.accept());
    let mut greedy = [ask("/a1", 1, 1), ask("/a2", 1, 2), ask("/a3", 1, 3)];
    let _modest = ask("/b1", 2, 3);
    assert_eq!(greedy[2].response().status, 503);
    server.wait_for_log("the queue is full");
    for next in ["/a1", "/b1", "/a2"] {
        back.respond(&Message::ok(""));
        drop(back);
        back = backend.accept();
        assert_eq!(back.request.target, next);
    }
}

#[test]
fn a_request_leaves_the_queue_with_its_client_or_after_its_time() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = start(&capped(
        backend.url(),
        "max_requests = 1, queue_timeout = '1h'",
    ));
    let hold = || {
        (
            Version::Http1.connect(&server).send(&Message::get("/")),
            backend.accept(),
        )
    };
    let _held = hold();
    for version in Version::each() {
        drop(queue(
            &server,
            &mut version.connect(&server),
            Message::get("/"),
            1,
        ));
        server.wait_for_metric(QUEUED, 0);
    }
    server.edit("1h", "50ms");
    server.reload();
    let _held = hold();
    assert_eq!(
        Version::Http2.fetch(&server, &Message::get("/")).status,
        503
    );
    server.wait_for_log("queue_timeout");
    assert_eq!((backend.connections(), server.metric("backend_up")), (2, 1));
}

#[test]
fn a_request_takes_the_first_backend_that_has_room() {
    let both = [(); 2].map(|()| Backend::tcp());
    let [a, b] = both.each_ref().map(Backend::url);
    let server = start(&format!(
        "to = [{{ url = '{a}', max_requests = 1 }}, {{ url = '{b}', max_requests = 1 }}]"
    ));
    let [_at_a, at_b] = both.each_ref().map(|it| (server.connect(), it.accept()));
    let mut third = server.connect();
    third.write_all(b"third").unwrap();
    server.wait_for_metric(QUEUED, 2);
    drop(at_b);
    assert_eq!(read_exactly(&both[1].accept(), 5), b"third");
    server.wait_for_metric(QUEUED, 0);
}
