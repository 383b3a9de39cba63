//! The metrics of each site, route and address.

use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;

#[test]
fn each_site_and_address_has_its_own_counts_for_as_long_as_reloads_keep_it() {
    let (good, bad) = (
        HttpBackend::saying("hello"),
        HttpBackend::new(Protocol::Http),
    );
    let bad = bad.answer(|_| Message::response(500).body("no"));
    let site = |name: &str, backend: &HttpBackend| {
        format!(
            "[[site]]\nnames = '{name}'\ncert = 'all.pem'\nto = '{}'\n",
            backend.url()
        )
    };
    let (a, b, c) = (
        site("a.test", &good),
        site("b.test", &bad),
        site("c.test", &good),
    );
    let setup = Setup::new().cert("all.pem", Key::P256, &["a.test", "b.test", "c.test"]);
    let server = setup
        .config([&*a, &b, &c].concat())
        .args(["--workers", "3"])
        .start();
    for version in Version::each() {
        // One connection carries both.
        let mut client = version.connect_as(&Tls::new().name("a.test"), server.address);
        client.fetch(&Message::post("/").host("a.test").body("abc"));
        client.fetch(&Message::get("/").host("b.test"));
    }
    server.wait_for_metric("requests_total", 6);
    let at = |backend: &HttpBackend| backend.url().replace("http://", "address=");
    let kept = || {
        for (query, value) in [
            ("site_requests_total site=a.test status=2xx", 3),
            ("site_requests_total site=a.test status=5xx", 0),
            ("site_received_bytes_total site=a.test", 9),
            ("site_sent_bytes_total site=a.test", 15),
            ("site_request_duration_seconds_bucket site=a.test le=60", 3),
            ("site_active_requests site=a.test", 0),
            (
                &format!("backend_requests_total {} status=2xx", at(&good)),
                3,
            ),
            (&format!("backend_sent_bytes_total {}", at(&good)), 9),
            (&format!("backend_received_bytes_total {}", at(&good)), 15),
            (&format!("backend_response_seconds_count {}", at(&good)), 3),
        ] {
            assert_eq!(server.metric(query), value, "{query}");
        }
    };
    kept();
    assert_eq!(
        server.metric("site_requests_total site=b.test status=5xx"),
        3
    );
    assert_eq!(
        server.metric(&format!("backend_requests_total {} status=5xx", at(&bad))),
        3
    );
    assert!(!server.admin_get("/metrics").contains("site=\"c.test"));

    // The first moves, and its backend changes. The second goes.
    let changed = format!("{c}{a}health_check.interval = '1h'\n");
    server.edit(&[&*a, &b, &c].concat(), &changed);
    server.reload();
    kept();
    let scrape = server.admin_get("/metrics");
    assert!(
        !scrape.contains("site=\"b.test") && !scrape.contains(bad.url()),
        "{scrape}"
    );
    assert_eq!(server.metric("requests_total status=5xx"), 3);
}

#[test]
fn a_queue_shows_with_its_site_and_its_address() {
    let backend = HttpBackend::new(Protocol::Http);
    let to = format!(
        "to = {{ url = '{}', max_requests = 1, max_queue = 1 }}",
        backend.url()
    );
    let server = Setup::site("", &to).start();
    let (mut client, get) = (Version::Http2.connect(&server), Message::get("/"));
    let (mut first, mut back) = (client.send(&get), backend.accept());
    let mut second = client.send(&get);
    server.wait_for_metric("site_queued_requests site=localhost", 1);
    assert_eq!(server.metric("site_active_requests"), 2);
    assert_eq!(server.metric("backend_active_requests"), 1);
    assert_eq!(client.fetch(&get).status, 503);
    server.wait_for_metric("site_errors_total cause=backend_queue_full", 1);

    back.whole_request();
    back.respond(&Message::ok(""));
    drop(back);
    backend.accept().respond(&Message::ok(""));
    assert_eq!(
        [first.response().status, second.response().status],
        [200; 2]
    );
    assert_eq!(server.metric("site_queued_requests"), 0);
    let scrape = server.admin_get("/metrics");
    for name in ["site", "backend"].map(|it| format!("manyshake_{it}_queue_seconds_total{{")) {
        let line = scrape.lines().find(|line| line.starts_with(&name)).unwrap();
        assert!(
            line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() > 0.0,
            "{line}"
        );
    }
}

#[test]
fn of_many_sites_those_with_traffic_are_scraped_and_the_worst_are_in_the_json() {
    let site = |number| {
        let status = if number == 299 { 500 } else { 200 };
        format!("[[site]]\nnames = 's{number}.test'\ncert = 'all.pem'\nreply.status = {status}\n")
    };
    let names = Vec::from_iter((0..500).map(|number| format!("s{number}.test")));
    let setup = Setup::new().cert(
        "all.pem",
        Key::P256,
        &Vec::from_iter(names.iter().map(|it| &**it)),
    );
    let server = setup.config(String::from_iter((0..500).map(site))).start();
    let mut client = Version::Http1.connect_as(&Tls::new().name("s0.test"), server.address);
    for name in &names[..300] {
        client.fetch(&Message::get("/").host(name));
    }
    server.wait_for_metric("site_requests_total", 300);
    let scrape = server.admin_get("/metrics");
    assert_eq!(
        scrape.matches("manyshake_site_active_requests{").count(),
        300
    );
    let response = server.admin_get("/status.json");
    let report: serde_json::Value =
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
    let listed = report["manyshake_site_active_requests"].as_array().unwrap();
    assert_eq!(
        (listed.len(), &listed[0]["labels"]["site"]),
        (100, &"s299.test".into())
    );
}
