//! A backend that goes silent, breaks or gives only errors, beside one that is healthy.

use super::{answers, answers_to, start, with_backup};
use crate::support::http::{Exchange, HttpBackend, Message, Protocol, Version};
use crate::support::*;

fn send(server: &Server, version: Version, request: &Message) -> Exchange {
    version.connect(server).send(request)
}

#[track_caller]
fn accept_probe(backend: &HttpBackend) -> Exchange {
    let probe = backend.accept();
    let agent = probe.request.fields.get("user-agent");
    assert_eq!(agent, Some("manyshake health check"));
    probe
}

fn goes_silent(protocol: Protocol) {
    let (a, b) = (HttpBackend::new(protocol), HttpBackend::saying("b"));
    let server = start(&with_backup(a.url(), b.url()));
    let mut clients: Vec<_> = Version::each().map(|it| it.connect(&server)).collect();
    let mut writer = Version::Http1.connect(&server);
    // They reach the backend at once, however busy this machine is.
    let (gets, mut post) = server.while_frozen(|| {
        let gets: Vec<_> = (clients.iter_mut().map(|it| it.send(&Message::get("/get")))).collect();
        (gets, writer.send(&Message::post("/post")))
    });
    for mut get in gets {
        assert_eq!(get.response().text(), "b");
    }
    server.wait_for_line(&[a.url(), "has gone silent"]);
    assert_eq!(server.metric(&format!("backend_up backend={}", a.url())), 0);
    assert_eq!(answers_to(&server, &Message::post("/"), 3), "bbb");

    // What is not safe to repeat has stayed, and its answer brings the backend back.
    let mut held = vec![a.accept()];
    while held[held.len() - 1].request.target != "/post" {
        held.push(a.accept());
    }
    held.pop().unwrap().respond(&Message::ok("a"));
    assert_eq!(post.response().text(), "a");
    server.wait_for_line(&[a.url(), "answers again"]);
    assert_eq!(server.metric("backend_up"), 2);
}

#[test]
fn no_get_fails_when_an_http1_backend_goes_silent() {
    goes_silent(Protocol::Http);
}

#[test]
fn no_get_fails_when_an_http2_backend_goes_silent() {
    goes_silent(Protocol::H2c);
}

#[test]
fn a_silent_backend_is_back_once_it_answers_its_probe() {
    let (a, b) = (HttpBackend::new(Protocol::Http), HttpBackend::saying("b"));
    let server = start(&format!("to = {:?}", [a.url(), b.url()]));
    assert_eq!(answers(&server, 4), "bbbb");
    let _abandoned = a.accept();
    let _a = a.serve(|mut probe| probe.respond(&Message::response(404)));
    server.wait_for_log("answers again");
    assert_eq!(answers(&server, 2), "!b");
}

#[test]
fn a_backend_that_is_only_slow_keeps_its_requests() {
    let (a, b) = (HttpBackend::new(Protocol::Http), HttpBackend::saying("b"));
    let server = start(&with_backup(a.url(), b.url()));
    // A probe follows each request after a second, so the first waits longer than silence takes.
    let waiting = [(); 4].map(|()| {
        let both = (
            send(&server, Version::Http1, &Message::get("/slow")),
            a.accept(),
        );
        let mut probe = accept_probe(&a);
        probe.start_response(&Message::response(404));
        probe.wait_until_abandoned();
        both
    });
    for (mut front, mut back) in waiting {
        back.respond(&Message::ok("a"));
        assert_eq!(front.response().text(), "a");
    }
    assert_eq!(
        (b.connections(), server.metric("backend_failures_total")),
        (0, 0)
    );
}

#[test]
fn a_backend_at_its_max_requests_is_asked_before_it_counts_as_silent() {
    let (a, b) = (HttpBackend::new(Protocol::Http), HttpBackend::saying("b"));
    let (first, second) = (a.url(), b.url());
    let server = start(&format!(
        "to = [{{ url = '{first}', max_requests = 1 }}, {{ url = '{second}', backup = true }}]"
    ));
    let mut front = send(&server, Version::Http1, &Message::get("/slow"));
    let mut back = a.accept();
    accept_probe(&a).respond(&Message::response(404));
    assert_eq!(server.metric("backend_failures_total"), 0);
    back.respond(&Message::ok("a"));
    assert_eq!(front.response().text(), "a");
}

#[test]
fn a_connection_to_a_host_that_has_vanished_goes_elsewhere_before_its_time_limit() {
    // Linux drops a SYN while the listener's queue is full.
    let (stuck, live) = (Backend::dead(), Backend::saying("b"));
    stuck.listener.listen(0).unwrap();
    let _queued = dial(stuck.address());
    let site = format!("to = {:?}", [stuck.url(), live.url()]);
    let server = Setup::site("timeouts.connect = '1h'", &site).start();
    assert_eq!(
        [(); 4].map(|()| server.answer(&Tls::new())).concat(),
        "bbbb"
    );
    server.wait_for_line(&[stuck.url(), "has gone silent"]);
}

#[test]
fn after_a_timeout_or_a_broken_connection_only_what_is_safe_goes_elsewhere() {
    for (method, breaks, status) in [
        ("GET", false, 200),
        ("GET", true, 200),
        ("DELETE", false, 504),
        ("DELETE", true, 200),
        ("POST", true, 502),
    ] {
        let (a, b) = (HttpBackend::new(Protocol::Http), HttpBackend::saying("b"));
        let limit = if breaks {
            ""
        } else {
            "timeouts.first_byte = '700ms'"
        };
        let server = Setup::site(limit, &with_backup(a.url(), b.url())).start();
        let mut front = send(&server, Version::Http2, &Message::request(method, "/"));
        let _held = Some(a.accept()).filter(|_| !breaks);
        assert_eq!(front.response().status, status, "{method} {breaks}");
    }
}

#[test]
fn a_request_that_breaks_backends_reaches_only_two() {
    let all = [(); 3].map(|()| HttpBackend::new(Protocol::Http).serve(drop));
    let server = start(&format!("to = {:?}", all.each_ref().map(HttpBackend::url)));
    assert_eq!(answers(&server, 1), "!");
    assert_eq!(all.iter().map(HttpBackend::connections).sum::<usize>(), 2);
}

#[test]
fn a_backend_that_gives_only_gateway_errors_is_set_aside_if_another_is_healthy() {
    let failing = || HttpBackend::new(Protocol::Http).answer(|_| Message::response(503));
    let (a, also_failing, b) = (failing(), failing(), HttpBackend::saying("b"));
    let server = start(&format!("to = {:?}", [a.url(), b.url()]));
    assert_eq!(answers(&server, 16), "!".repeat(5) + &"b".repeat(11));
    server.wait_for_line(&[a.url(), "keeps answering 503"]);

    let server = start(&format!("to = {:?}", [a.url(), also_failing.url()]));
    assert_eq!(answers(&server, 16), "!".repeat(16));
    assert_eq!(server.metric("backend_up"), 2);
}
