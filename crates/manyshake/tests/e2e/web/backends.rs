//! Reaching, verifying, balancing and checking backends.

use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

fn start(urls: [&str; 2], settings: &str) -> Server {
    Setup::site("", &format!("to = {urls:?}\n{settings}")).start()
}

/// The bodies of `count` responses, sorted, with `!` for an error.
fn answers(server: &Server, count: usize) -> String {
    let mut client = Version::Http1.connect(server);
    let responses = (0..count).map(|_| client.fetch(&Message::post("/").body("body")));
    let text = |response: Message| {
        if response.status == 200 {
            response.body
        } else {
            b"!".into()
        }
    };
    let mut texts: Vec<_> = responses.map(text).collect();
    texts.sort();
    String::from_utf8(texts.concat()).unwrap()
}

#[test]
fn a_backend_can_be_on_a_unix_socket() {
    for protocol in Protocol::each_plain() {
        let folder = Setup::new();
        let backend = HttpBackend::on(Backend::unix(&folder.path("socket")), protocol)
            .answer(|_| Message::ok("a"));
        let server = Setup::site("", &format!("to = '{}'", backend.url())).start();
        assert_eq!(answers(&server, 2), "aa");
    }
}

#[test]
fn an_https_backend_must_have_the_right_name_from_a_trusted_authority() {
    let stranger = rcgen::generate_simple_self_signed(["stranger.test".into()]).unwrap();
    for protocol in [Protocol::Https, Protocol::HttpsH2] {
        let backend = HttpBackend::new(protocol).answer(|_| Message::ok("a"));
        for (system, settings, cause) in [
            ("ca.pem", "", None),
            (
                "stranger.pem",
                "backend_ca = 'ca.pem'\nbackend_name = 'backend.test'",
                None,
            ),
            ("ca.pem", "backend_name = 'wrong.test'", Some("wrong.test")),
            (
                "ca.pem",
                "backend_ca = 'stranger.pem'",
                Some("UnknownIssuer"),
            ),
            ("stranger.pem", "", Some("UnknownIssuer")),
        ] {
            let server = Setup::site("", &format!("to = '{}'\n{settings}", backend.url()))
                .file("stranger.pem", stranger.cert.pem())
                .after(&format!(
                    "unset SSL_CERT_DIR && export SSL_CERT_FILE={system}"
                ))
                .start();
            let status = Version::Http1.fetch(&server, &Message::get("/")).status;
            assert_eq!(status, cause.map_or(200, |_| 502), "{settings}");
            cause.inspect(|cause| server.wait_for_line(&[backend.url(), cause]));
        }
    }
}

#[test]
fn backends_take_turns_by_weight() {
    let [a, b] = ["a", "b"].map(HttpBackend::saying);
    let site = format!(
        "to = [{{ url = '{}', weight = 3 }}, '{}']",
        a.url(),
        b.url()
    );
    assert_eq!(answers(&Setup::site("", &site).start(), 8), "aaaaaabb");
}

#[test]
fn least_connections_passes_over_a_busy_backend() {
    let (busy, free) = (HttpBackend::new(Protocol::Http), HttpBackend::saying("b"));
    let server = start([busy.url(), free.url()], "balance = 'least-connections'");
    let _held = (
        Version::Http1.connect(&server).send(&Message::get("/")),
        busy.accept(),
    );
    assert_eq!(answers(&server, 4), "bbbb");
}

#[test]
fn a_failed_connect_moves_even_an_upload_to_the_next_backend() {
    let (dead, live) = (Backend::dead(), HttpBackend::new(Protocol::Http));
    let live = live.answer(|request| Message::ok(request.body));
    let server = start([&format!("http://{}", dead.url()), live.url()], "");
    assert_eq!(answers(&server, 2), "bodybody");
    server.wait_for_line(&[dead.url(), "refused"]);
}

#[test]
fn with_every_backend_down_the_client_gets_502_until_one_is_back() {
    let [first, second] = [Backend::dead(), Backend::dead()];
    let server = start(
        [
            &format!("http://{}", first.url()),
            &format!("h2c://{}", second.url()),
        ],
        "",
    );
    for version in Version::each() {
        assert_eq!(version.fetch(&server, &Message::get("/")).status, 502);
    }
    server.wait_for_line(&[second.url(), "refused"]);
    let _back = HttpBackend::on(second.listen(), Protocol::H2c).answer(|_| Message::ok("a"));
    assert_eq!(answers(&server, 2), "aa");
}

#[test]
fn a_backend_that_keeps_failing_is_set_aside() {
    let (broken, live) = (
        HttpBackend::new(Protocol::Http).serve(drop),
        HttpBackend::saying("b"),
    );
    let server = start([broken.url(), live.url()], "");
    wait_until("it is left out", || answers(&server, 3) == "bbb");
}

#[test]
fn health_checks_take_a_backend_out_and_bring_it_back() {
    for protocol in Protocol::each_plain() {
        let health = Arc::new(AtomicU16::new(503));
        let status = health.clone();
        let checked = HttpBackend::new(protocol).answer(move |request| {
            match (&*request.host, &*request.target) {
                ("check.test", "/up") => Message::response(status.load(Relaxed)),
                _ => Message::ok("a"),
            }
        });
        let other = HttpBackend::saying("b");
        let check = "health_check = { path = '/up', host = 'check.test', interval = '50ms' }";
        let server = start([checked.url(), other.url()], check);
        server.wait_for_line(&[checked.url(), "down", "503"]);
        assert_eq!(answers(&server, 4), "bbbb");
        health.store(200, Relaxed);
        server.wait_for_line(&[checked.url(), "up again"]);
        assert_eq!(answers(&server, 4), "aabb");
    }
}

#[test]
fn a_backend_that_resets_streams_keeps_its_turn_and_its_connection() {
    let (picky, other) = (
        HttpBackend::new(Protocol::H2c).serve(drop),
        HttpBackend::saying("b"),
    );
    let server = start([picky.url(), other.url()], "");
    assert_eq!(answers(&server, 10), "!!!!!bbbbb");
    assert_eq!(
        Version::Http1.fetch(&server, &Message::get("/")).status,
        502
    );
    assert_eq!(picky.connections(), 1);
    server.wait_for_line(&[picky.url(), "failed"]);
}
