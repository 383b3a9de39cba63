//! The access log tells our errors from a backend's, and ties each to the error log.

use super::{JSON_LOG, last_line};
use crate::access_log::lines;
use crate::support::http::{Cut, HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::io::{Read, Write};

#[test]
fn each_error_of_ours_has_its_cause_and_a_backends_has_none() {
    let (dead, mute) = (Backend::dead(), HttpBackend::new(Protocol::Http));
    let gateway = HttpBackend::new(Protocol::Http).answer(|_| Message::response(502));
    let untrusted = HttpBackend::new(Protocol::Https);
    let closing = Backend::tcp().serve(|mut socket| socket.read(&mut [0; 999]).map(drop));
    let garbled = Backend::tcp().serve(|mut socket| {
        socket.write_all(b"SSH-2.0\r\n\r\n")?;
        socket.read_to_end(&mut Vec::new()).map(drop)
    });
    let to = |url: &str| format!("to = '{url}'");
    let http = |backend: &Backend| to(&format!("http://{}", backend.url()));
    let cases = [
        (to(gateway.url()), 502, None),
        (http(&dead), 502, Some("backend_refused")),
        (http(&closing), 502, Some("backend_closed")),
        (http(&garbled), 502, Some("backend_bad_response")),
        (to(untrusted.url()), 502, Some("backend_tls")),
        (
            to(mute.url()) + "\ntimeouts.first_byte = '20ms'",
            504,
            Some("backend_timeout"),
        ),
        (
            http(&dead) + "\nhealth_check.required = true",
            503,
            Some("no_backend"),
        ),
        ("deny = 'all'".into(), 403, Some("address_denied")),
        ("reply.status = 503".into(), 503, Some("fixed_reply")),
        ("root = 'empty'".into(), 404, Some("file_not_found")),
        ("redirect = '/'".into(), 301, None),
    ];
    let routes = cases.iter().enumerate();
    let routes = routes.map(|(at, it)| format!("[[site.route]]\npath = '/{at}/'\n{}\n", it.0));
    let setup = Setup::site(JSON_LOG, &routes.collect::<String>());
    let server = setup.file("empty/other", "").start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        for (at, case) in cases.iter().enumerate() {
            assert_eq!(
                client.fetch(&Message::get(&format!("/{at}/a"))).status,
                case.1,
                "{}",
                case.0
            );
        }
    }
    for line in lines(&server, 3 * cases.len()) {
        let line: Value = serde_json::from_str(&line).unwrap();
        let route = line["route"].as_str().unwrap();
        let (settings, status, cause) = &cases[route.trim_matches('/').parse::<usize>().unwrap()];
        assert_eq!(
            (line["error"].as_str(), &line["status"]),
            (*cause, &(*status).into()),
            "{line}"
        );
        assert_eq!(line["site"], "localhost");
        let was_tried = settings.starts_with("to") && *status != 503;
        assert_eq!(
            line["backend"]
                .as_str()
                .is_some_and(|it| settings.contains(it)),
            was_tried,
            "{line}"
        );
    }
    for cause in cases.iter().filter_map(|case| case.2) {
        assert_eq!(
            server.metric(&format!("site_errors_total site=localhost cause={cause}")),
            3
        );
    }
    assert_eq!(server.metric("site_errors_total"), 27);

    Version::Http2.fetch(&server, &Message::get("/"));
    assert_eq!(last_line(&server, 34)["error"], "no_route");
    RawHttp1::send(&server, "GET / HTTP/1.1\r\nHost: a,b\r\n\r\n").response();
    assert_eq!(last_line(&server, 35)["error"], "bad_request");
    assert_eq!(server.metric("site_errors_total cause=bad_request"), 1);
}

#[test]
fn a_cut_response_says_which_side_failed() {
    let backend = HttpBackend::new(Protocol::Http);
    let log = "log.access = 'access.log'\nlog.format = '%s %{backend-status}x %{error}x'";
    let server = Setup::site(log, &format!("to = '{}'", backend.url())).start();
    for (round, version) in Version::each().enumerate() {
        let begin = || {
            let mut client = version.connect(&server);
            let (mut front, mut back) = (client.send(&Message::get("/")), backend.accept());
            back.start_response(&Message::response(200));
            back.send("part");
            front.head();
            front.assert_receives("part");
            (client, front, back)
        };
        let (_client, mut front, back) = begin();
        drop(back);
        assert_eq!(front.body(), Err(Cut));
        assert_eq!(
            lines(&server, 2 * round + 1)[2 * round],
            "502 200 backend_closed"
        );

        let (client, front, mut back) = begin();
        drop((front, client));
        back.send_until_abandoned();
        assert_eq!(
            lines(&server, 2 * round + 2)[2 * round + 1],
            "200 200 client_left"
        );
    }
    assert_eq!(server.metric("site_requests_total status=5xx"), 3);
}

#[test]
fn a_response_that_has_no_body_is_whole_with_its_head() {
    let backend = HttpBackend::new(Protocol::H2c);
    let log = "log.access = 'access.log'\nlog.format = '%s %{error}x'";
    let server = Setup::site(log, &format!("to = '{}'", backend.url())).start();
    for (round, version) in Version::each().enumerate() {
        let mut client = version.connect(&server);
        let (mut front, mut back) = (client.send(&Message::get("/")), backend.accept());
        back.start_response(&Message::response(304));
        assert_eq!(front.response().status, 304);
        drop((front, client));
        assert_eq!(lines(&server, round + 1)[round], "304 -");
    }
}

#[test]
fn the_backends_times_and_tries_are_logged() {
    let (dead, backend) = (Backend::dead(), HttpBackend::new(Protocol::Http));
    let format = "%{backend}x %{backend-status}x %{backend-tries}x %{error}x|\
        %{backend-connect-time}x %{backend-first-byte-time}x %{backend-time}x %{duration}x";
    let (first, second) = (dead.url(), backend.url());
    let site = format!("to = ['http://{first}', {{ url = '{second}', backup = true }}]");
    let log = format!("log.access = 'access.log'\nlog.format = '{format}'");
    let server = Setup::site(&log, &(site + "\n[[site.route]]\npath = '/r'\nreply = 'r'")).start();
    let mut client = Version::Http2.connect(&server);
    let (mut front, mut back) = (client.send(&Message::get("/")), backend.accept());
    back.start_response(&Message::response(201));
    back.send("part");
    front.head();
    back.finish();
    front.body().unwrap();
    client.fetch(&Message::get("/r"));

    let lines = lines(&server, 2);
    let (facts, times) = lines[0].split_once('|').unwrap();
    assert_eq!(format!("http://{facts}"), format!("{second} 201 2 -"));
    let times: Vec<f64> = times.split(' ').map(|it| it.parse().unwrap()).collect();
    assert!(
        0.0 < times[0] && times[0] < times[1] && times[1] < times[2] && times[2] <= times[3],
        "{times:?}"
    );
    assert!(lines[1].starts_with("- - 0 -|- - - 0."), "{lines:?}");
}

#[test]
fn one_id_is_in_both_logs_and_at_the_backend_and_a_trace_is_passed_on() {
    let backend = HttpBackend::new(Protocol::Http);
    let log = "log.access = 'access.log'\nlog.format = '%{request-id}x %{trace-id}x'";
    let header = "request_headers.set.X-Request-Id = '${request.id}'";
    let site = format!("to = '{}'\n{header}", backend.url());
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let parent = format!("00-{trace}-00f067aa0ba902b7-01");
    let mut ids = BTreeSet::new();
    // Each is the first request of its process.
    for version in Version::each() {
        let server = Setup::site(log, &site).start();
        let request = Message::get("/").field("x-request-id", "forged");
        let request = request
            .field("traceparent", &parent)
            .field("tracestate", "a=1");
        let mut client = version.connect(&server);
        let (mut front, back) = (client.send(&request), backend.accept());
        let fields = back.request.fields.clone();
        drop(back);
        assert_eq!(front.response().status, 502);
        assert_eq!(fields.get("traceparent"), Some(&*parent));
        assert_eq!(fields.get("tracestate"), Some("a=1"));
        let id = fields.get("x-request-id").unwrap();
        assert!(id.len() == 32 && ids.insert(id.to_owned()), "{id}");
        assert_eq!(lines(&server, 1), [format!("{id} {trace}")]);
        server.wait_for_line(&[backend.url(), "failed", &format!(" request_id={id}")]);
        server.reload();
        assert_eq!(server.log().matches("request_id").count(), 1);
    }
}

#[test]
fn a_tcp_connection_has_its_site_its_backend_and_its_cause() {
    let backend = Backend::dead();
    let site = format!("to = '{}'\ndeny = '127.0.0.2'", backend.url());
    let server = Setup::site(JSON_LOG, &site).start();
    let facts = |count| {
        let line = last_line(&server, count);
        assert!(
            line["site"] == "localhost" && line["request_id"].is_string(),
            "{line}"
        );
        json!([line["status"], line["backend"], line["error"]])
    };
    read_to_end(Tls::new().source(2).connect(&server));
    assert_eq!(facts(1), json!([403, null, "address_denied"]));
    read_to_end(server.connect());
    assert_eq!(facts(2), json!([502, backend.url(), "backend_refused"]));

    let (backend, mut client) = (backend.listen(), server.connect());
    let mut back = backend.accept();
    client.write_all(b"abc").unwrap();
    read_exactly(&mut back, 3);
    back.write_all(b"hello").unwrap();
    read_exactly(&mut client, 5);
    for (query, value) in [
        ("site_received_bytes_total", 3),
        ("backend_sent_bytes_total", 3),
        ("site_sent_bytes_total", 5),
        ("backend_received_bytes_total", 5),
        ("site_active_requests", 1),
        ("backend_active_requests", 1),
        ("backend_requests_total status=none", 1),
    ] {
        server.wait_for_metric(query, value);
    }
    reset(back);
    assert_eq!(facts(3), json!([502, backend.url(), "backend_closed"]));
    assert_eq!(
        server.metric("site_requests_total site=localhost status=5xx"),
        2
    );
    assert_eq!(server.metric("site_errors_total"), 3);
}

#[test]
fn a_request_that_a_reload_or_a_shutdown_cuts_says_so() {
    let backend = HttpBackend::new(Protocol::Http);
    let log = "log.access = 'access.log'\nlog.format = '%s %{error}x %{backend-tries}x'";
    let site = format!("to = '{}'\ndeny = '127.0.0.9'", backend.url());
    let server = Setup::site(&format!("{log}\ntimeouts.shutdown = '50ms'"), &site).start();
    let hold = |version: Version, host| {
        let mut client = version.connect_as(&Tls::new().source(host), server.address);
        (client.send(&Message::get("/")), backend.accept(), client)
    };
    let _held = Vec::from_iter(Version::each().flat_map(|it| [hold(it, 1), hold(it, 2)]));
    server.edit("127.0.0.9", "127.0.0.2");
    server.reload();
    assert_eq!(lines(&server, 3), ["403 refused_by_reload 1"; 3]);
    server.signal("TERM");
    assert_eq!(lines(&server, 6)[3..], ["499 shutdown 1"; 3]);
}
