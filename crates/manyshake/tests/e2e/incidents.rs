//! What an operator is told of an incident, by the logs, the metrics and the status page.

mod backends;
mod counts;
mod errors;
mod handshakes;

use crate::access_log::lines;
use crate::client_certificates::pki::{Authority, DAY, now};
use crate::status::overview::wait_for_problem;
use crate::support::handshake::Handshake;
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use serde_json::Value;
use std::time::Duration;

/// Has the log in JSON.
const JSON_LOG: &str = "log.access = 'access.log'\nlog.format = 'json'";

/// Waits until the log has `count` lines, and returns the last.
#[track_caller]
fn last_line(server: &Server, count: usize) -> Value {
    serde_json::from_str(&lines(server, count)[count - 1]).unwrap()
}

/// Three sites, of which `shop.test` has `settings`.
fn three_sites(settings: &str) -> Setup {
    let site = |name, rest| format!("[[site]]\nnames = '{name}'\ncert = 'all.pem'\n{rest}\n");
    let (blog, wiki) = (
        site("blog.test", "reply = 'a'"),
        site("wiki.test", "reply = 'b'"),
    );
    let setup = Setup::new().cert(
        "all.pem",
        Key::P256,
        &["blog.test", "shop.test", "wiki.test"],
    );
    setup.config(format!(
        "{JSON_LOG}\n{blog}{wiki}{}",
        site("shop.test", settings)
    ))
}

fn visit(server: &Server, site: &str, path: &str) -> u16 {
    let mut client = Version::Http2.connect_as(&Tls::new().name(site), server.address);
    client.fetch(&Message::get(path).host(site)).status
}

#[test]
fn a_failing_site_is_named() {
    let backend = HttpBackend::new(Protocol::Http).answer(|_| Message::response(500));
    let server = three_sites(&format!("to = '{}'", backend.url())).start();
    let statuses = ["blog.test", "wiki.test", "shop.test"].map(|it| visit(&server, it, "/"));
    assert_eq!(statuses, [200, 200, 500]);

    let line = last_line(&server, 3);
    assert_eq!(line["site"], "shop.test");
    assert_eq!(line["backend"], backend.url()["http://".len()..]);
    assert_eq!(line["error"], Value::Null);
    assert_eq!(server.metric("site_requests_total status=5xx"), 1);
    assert_eq!(
        server.metric("site_requests_total site=shop.test status=5xx"),
        1
    );
    let query = format!(
        "backend_requests_total backend={} status=5xx",
        backend.url()
    );
    assert_eq!(server.metric(&query), 1);
    wait_for_problem(
        &server,
        &["shop.test is failing", "the backend answered 500"],
    );
}

#[test]
fn a_slow_route_is_named() {
    const DELAY: Duration = Duration::from_millis(1100);
    let backend = HttpBackend::new(Protocol::Http).answer(|request| {
        std::thread::sleep(DELAY * u32::from(request.target.starts_with("/search")));
        Message::ok("")
    });
    let secret = "[[site.route]]\nwhen.header.X-Token = 'hunter2'";
    let settings = format!(
        "to = '{}'\n{secret}\n[[site.route]]\npath = '/search'",
        backend.url()
    );
    let server = three_sites(&settings).start();
    let mut client = Version::Http2.connect_as(&Tls::new().name("shop.test"), server.address);
    client.fetch(
        &Message::get("/")
            .host("shop.test")
            .field("x-token", "hunter2"),
    );
    visit(&server, "shop.test", "/search?q=1");

    let line = last_line(&server, 2);
    assert_eq!([&line["site"], &line["route"]], ["shop.test", "/search"]);
    let seconds = line["seconds"].as_f64().unwrap();
    assert!(seconds >= DELAY.as_secs_f64(), "{line}");
    let scrape = server.admin_get("/metrics");
    let sum = r#"route_request_duration_seconds_sum{site="shop.test",route="/search"}"#;
    assert_contains(&scrape, &format!("{sum} {seconds}\n"));
    assert_eq!(server.metric("route_request_duration_seconds_count"), 2);
    assert!(!(scrape + &lines(&server, 2)[0]).contains("hunter2"));
    wait_for_problem(&server, &["/search of shop.test is slow", backend.url()]);
}

#[test]
fn a_dead_backend_is_named() {
    let dead = Backend::dead();
    let url = format!("http://{}", dead.url());
    let server = three_sites(&format!("to = '{url}'")).start();
    assert_eq!(visit(&server, "shop.test", "/"), 502);

    let line = last_line(&server, 1);
    assert_eq!(
        [&line["backend"], &line["error"]],
        [dead.url(), "backend_refused"]
    );
    server.wait_for_line(&[
        &url,
        "is down",
        "refused",
        line["request_id"].as_str().unwrap(),
    ]);
    assert_eq!(server.metric(&format!("backend_up backend={url}")), 0);
    assert_eq!(
        server.metric("site_errors_total site=shop.test cause=backend_refused"),
        1
    );
    assert!(server.metric("backend_down_since_timestamp_seconds cause=backend_refused") > 0);
    wait_for_problem(&server, &[&url, "is down", "refused", "shop.test"]);
}

#[test]
fn a_refused_client_certificate_is_named() {
    let authority = Authority::new("staff");
    let setup = three_sites("client_ca = 'staff.pem'");
    let server = setup.file("staff.pem", authority.pem()).start();
    let alice = authority.issue_until("alice", now() - DAY);
    Handshake::Tls13.request(&server, &alice.on(Tls::new().name("shop.test")));

    let end = r#"cause=client_certificate_expired name="shop.test" subject="CN=alice""#;
    server.wait_for_line(&["WARN handshake with 127.0.0.1:", end]);
    let query = "handshake_failures_total reason=tls cause=client_certificate_expired";
    assert_eq!(server.metric(query), 1);
    wait_for_problem(
        &server,
        &["client_certificate_expired", "shop.test", "CN=alice"],
    );
}

#[test]
fn a_failed_reload_is_named() {
    let server = three_sites("reply = 'c'").start();
    server.edit("reply = 'c'", "rpely = 'c'");
    assert!(!server.try_reload());

    server.wait_for_log("unknown setting `rpely`");
    assert_eq!(server.metric("last_reload_successful"), 0);
    assert_eq!(server.metric("configuration_stale"), 1);
    wait_for_problem(&server, &["The reload failed", "unknown setting `rpely`"]);
}

#[test]
fn a_failed_reload_does_not_show_a_misplaced_secret() {
    for (line, cause) in [
        (
            "request_headers.set = 'X-Key: hunter2'",
            "invalid type: string",
        ),
        ("basic_auth = 'bob:hunter2'", "basic_auth"),
    ] {
        let server = three_sites("reply = 'c'").start();
        server.edit("reply = 'c'", &format!("reply = 'c'\n{line}"));
        assert!(!server.try_reload());
        wait_for_problem(&server, &["The reload failed"]);
        let shown = server.admin_get("/overview.json");
        assert!(
            shown.contains(cause) && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}
