//! The alert rules, the dashboard and a real scrape before `promtool`, and the causes that other
//! people's clients are counted under.

use crate::program::run;
use crate::support::http::{HttpBackend, Message, Version};
use crate::support::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/monitoring");

fn read(name: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

/// One that has had every kind of series, with its scrape in `scrape`.
fn busy_server() -> (Server, String) {
    let (backend, dead) = (HttpBackend::saying("hello"), Backend::dead());
    let (up, down) = (backend.url(), dead.url());
    let route = format!("[[site.route]]\npath = '/dead/%22%5c'\nto = 'http://{down}'");
    let site = format!("to = '{up}'\n{route}\n[[site]]\nnames = 'made-up.test'");
    let server = Setup::site("", &site).start();
    for (path, status) in [("/", 200), ("/dead/%22%5c", 502)] {
        assert_eq!(
            Version::Http1.fetch(&server, &Message::get(path)).status,
            status
        );
    }
    server.wait_for_metric("requests_total", 2);
    let response = server.admin_get("/metrics");
    let scrape = response.split_once("\r\n\r\n").unwrap().1.to_owned();
    server.write("scrape", &scrape);
    (server, scrape)
}

/// With values for Grafana's variables.
fn dashboard_queries(dashboard: &str) -> Vec<String> {
    let dashboard: Value = serde_json::from_str(dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let panels = panels.filter(|panel| panel["type"] != "row");
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let query = |it: &Value| {
        it["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "5m")
    };
    targets.map(query).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
}

#[test]
fn promtool_accepts_the_scrape_the_rules_and_every_query() {
    let (server, _) = busy_server();
    run(&server, "promtool check metrics <scrape");
    run(
        &server,
        &format!("promtool check rules '{FOLDER}/prometheus-alerts.yml'"),
    );
    run(
        &server,
        &format!("promtool test rules '{FOLDER}/prometheus-alerts.test.yml'"),
    );
    let (rules, tests) = (
        read("prometheus-alerts.yml"),
        read("prometheus-alerts.test.yml"),
    );
    for alert in words(&rules).filter(|word| word.starts_with("Manyshake")) {
        assert_contains(&tests, &format!("alertname: {alert}\n"));
    }

    let queries = dashboard_queries(&read("grafana-dashboard.json"));
    let rule = |(number, query)| json!({"record": format!("panel:{number}"), "expr": query});
    let rules: Vec<_> = queries.iter().enumerate().map(rule).collect();
    let groups = json!({"groups": [{"name": "dashboard", "rules": rules}]});
    server.write("dashboard.yml", groups.to_string());
    let verdict = run(&server, "promtool check rules dashboard.yml");
    assert_contains(&verdict, &format!("{} rules found", queries.len().max(20)));
}

#[test]
fn every_metric_and_label_that_they_name_is_in_a_scrape() {
    let (_server, scrape) = busy_server();
    let samples = scrape.lines().filter(|line| !line.starts_with('#'));
    let mut known: BTreeSet<_> = samples.flat_map(words).collect();
    // Prometheus adds the first two. The others have a series only with a revocation list.
    let crl = "manyshake_client_crl_expiry_timestamp_seconds";
    assert_contains(&scrape, &format!("# TYPE {crl} gauge"));
    known.extend(["instance", "job", crl]);

    let text = read("prometheus-alerts.yml") + &read("grafana-dashboard.json");
    let metrics = words(&text).filter(|word| word.starts_with("manyshake_"));
    let mut named: BTreeSet<_> = metrics.collect();
    for (start, end) in [("by (", ")"), ("on (", ")"), ("$labels.", " ")] {
        let lists = text
            .split(start)
            .skip(1)
            .filter_map(|rest| rest.split(end).next());
        named.extend(lists.flat_map(|list| list.split(", ")));
    }
    assert!(named.len() > 40, "{named:?}");
    assert_eq!(Vec::from_iter(named.difference(&known)), [&""; 0]);
}

#[test]
fn real_clients_fail_for_the_right_causes() {
    let (now, day) = (SystemTime::now(), Duration::from_secs(24 * 3600));
    let expired = Key::P256.dated_pem("old.test", now - 2 * day..now - day);
    let setup = Setup::site("", "[[site]]\ncert = 'old.pem'");
    let server = setup.file("old.pem", expired).start();
    let (address, port) = (server.address, server.address.port());
    let openssl = format!("openssl s_client -connect {address} -servername localhost </dev/null");
    let curl = |name| format!("curl --resolve {name}:{port}:127.0.0.1 https://{name}:{port}/");
    for (command, words) in [
        (
            format!("{openssl} -tls1 -cipher DEFAULT@SECLEVEL=0"),
            r#"TLS 1.0 at most) cause=protocol_version name="localhost""#,
        ),
        (
            format!("{openssl} -tls1_2 -cipher AES128-SHA"),
            "cause=no_shared_cipher",
        ),
        (
            format!("{openssl} -groups ffdhe2048 -tls1_3"),
            "cause=no_shared_group",
        ),
        (
            curl("localhost"),
            r#"cause=alert_unknown_ca name="localhost""#,
        ),
        (
            curl("old.test") + " --cacert ca.pem",
            r#"cause=alert_certificate_expired name="old.test""#,
        ),
    ] {
        run(&server, &format!("sh -c '! {command}'"));
        server.wait_for_log(words);
    }
    assert_eq!(server.metric("handshake_failures_total reason=tls"), 5);
}
