//! The metrics, `manyshake status`, and what the admin port serves.

pub mod overview;

use crate::support::http::{HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use serde_json::{Value, json};
use std::net::SocketAddr;

fn status(admin: SocketAddr, flags: &[&str]) -> Outcome {
    let setup = Setup::new().args(["--admin", &admin.to_string()]);
    setup.args(flags.iter().copied()).run("status")
}

#[test]
fn requests_bytes_and_backends_are_counted_and_printed() {
    let (backend, dead) = (HttpBackend::saying("hello"), Backend::dead());
    let (up, down) = (backend.url(), format!("http://{}", dead.address()));
    let site = format!("to = '{up}'\n[[site.route]]\npath = '/dead/'\nto = '{down}'");
    let server = Setup::site("", &site).start();
    for version in Version::each() {
        version.fetch(&server, &Message::post("/").body("abc"));
    }
    let failure = Version::Http2.fetch(&server, &Message::get("/dead/"));
    server.wait_for_metric("request_duration_seconds_count", 4);
    for (query, value) in [
        ("requests_total version=HTTP/1.1 status=2xx", 1),
        ("requests_total version=HTTP/2.0 status=2xx", 1),
        ("requests_total version=HTTP/3.0 status=2xx", 1),
        ("requests_total version=HTTP/2.0 status=5xx", 1),
        ("request_duration_seconds_bucket le=60", 4),
        ("handshake_duration_seconds_bucket le=+Inf", 4),
        ("signature_batch_size_bucket le=1", 4),
        ("received_bytes_total", 9),
        ("sent_bytes_total", 15 + failure.body.len() as u64),
        (&format!("backend_up backend={up}"), 1),
        (&format!("backend_failures_total backend={up}"), 0),
        (&format!("backend_failures_total backend={down}"), 1),
    ] {
        assert_eq!(server.metric(query), value, "{query}");
    }
    wait_until("a backend that fails is shown as down", || {
        Version::Http1.fetch(&server, &Message::get("/dead/"));
        server.metric(&format!("backend_up backend={down}")) == 0
    });

    let text = status(server.admin, &[]).succeeds();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "status: 2xx 3, 5xx",
        "received bytes 9 B",
        &format!("{up} up 0"),
        "localhost ecdsa",
    ] {
        assert_contains(&words, part);
    }
    let report: Value =
        serde_json::from_str(&status(server.admin, &["--json"]).succeeds()).unwrap();
    assert_eq!(
        report["manyshake_received_bytes_total"],
        json!([{"labels": {}, "value": 9}])
    );
}

#[test]
fn a_client_makes_no_series() {
    let backend = HttpBackend::new(Protocol::Http).answer(|_| Message::response(777));
    let server = Setup::site("", &format!("to = '{}'", backend.url())).start();
    let series = || -> Vec<String> {
        let page = server.admin_get("/metrics");
        let samples = page.lines().filter(|line| line.starts_with("manyshake_"));
        samples
            .map(|line| line.rsplit_once(' ').unwrap().0.into())
            .collect()
    };
    // A site has series from its first request on.
    Version::Http1.fetch(&server, &Message::get("/"));
    server.wait_for_metric("requests_total", 1);
    let before = series();
    Version::Http1.fetch(&server, &Message::request("ODD", "/odd").host("odd.test"));
    assert!(
        Tls::new()
            .name("odd.test")
            .over(dial(server.address))
            .handshake()
            .is_err()
    );
    server.wait_for_metric("requests_total status=5xx", 2);
    assert_eq!(series(), before);
}

#[test]
fn all_certificates_are_metrics_and_the_first_to_expire_are_in_the_report() {
    let mut setup = Setup::new().args(["--cert", "certs"]);
    for number in 0..120 {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params = rcgen::CertificateParams::new([format!("n{number}.test")]).unwrap();
        params.not_after = rcgen::date_time_ymd(2320 - number, 1, 1);
        let pem = params.self_signed(&key).unwrap().pem() + &key.serialize_pem();
        setup = setup.file(&format!("certs/{number}.pem"), pem);
    }
    let server = setup.start();
    // 1 January 2300.
    assert_eq!(
        server.metric("certificate_expiry_timestamp_seconds name=n20.test"),
        10_413_792_000
    );
    assert_eq!(server.admin_get("/metrics").matches(".test\"").count(), 120);
    let report: Value =
        serde_json::from_str(&status(server.admin, &["--json"]).succeeds()).unwrap();
    let listed = report["manyshake_certificate_expiry_timestamp_seconds"]
        .as_array()
        .unwrap();
    assert_eq!(
        (listed.len(), &listed[0]["labels"]["name"]),
        (100, &json!("n119.test"))
    );
    assert_contains(&status(server.admin, &[]).succeeds(), "110 more");
}

#[test]
fn status_says_when_there_is_no_server() {
    status(Backend::dead().address(), &[]).fails(1, &["cannot reach", "--admin"]);
    let other = HttpBackend::saying("{}");
    let address = other.url().trim_start_matches("http://").parse().unwrap();
    status(address, &[]).fails(1, &["not the admin port"]);
}

#[test]
fn the_admin_port_is_read_only_and_its_page_may_load_nothing_from_elsewhere() {
    let server = Setup::new().start();
    assert_contains(
        &server.admin_get("/"),
        "Content-Security-Policy: default-src 'none'",
    );
    let raw = RawHttp1::new(dial(server.admin));
    for (start, status) in [
        ("POST /", 405),
        ("OPTIONS /healthz", 200),
        ("GET /other", 404),
    ] {
        raw.write(format!("{start} HTTP/1.1\r\nHost: a\r\n\r\n"));
        assert_eq!(raw.response().status, status);
    }
}
