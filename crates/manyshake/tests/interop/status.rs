//! The metrics in Prometheus's own parser, and the status page in Chromium.

use crate::chromium::Chromium;
use crate::program::run;
use crate::support::http::{HttpBackend, Message, Version};
use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const ODD_FILE: &str = "<img src=x>\"\\\n.pem";

/// Prints every sample, as the Python client has read it.
const PARSER: &str = "
import json, sys
from prometheus_client.parser import text_string_to_metric_families
report = {}
for family in text_string_to_metric_families(open('metrics.txt').read()):
    assert family.type != 'unknown' and family.documentation, family
    for sample in family.samples:
        same_name = report.setdefault(sample.name, [])
        assert all(other['labels'] != sample.labels for other in same_name), sample
        same_name.append({'labels': sample.labels, 'value': float(sample.value)})
json.dump(report, sys.stdout)
";

fn start(backend: &HttpBackend) -> Server {
    let setup = Setup::new().cert(ODD_FILE, Key::P256, &["localhost"]);
    let server = setup
        .args(["--cert", ODD_FILE, "--to", backend.url()])
        .start();
    Version::Http1.fetch(&server, &Message::get("/"));
    server.wait_for_metric("open_connections", 0);
    server
}

fn body(response: &str) -> &str {
    response.split_once("\r\n\r\n").unwrap().1
}

#[test]
fn prometheus_reads_the_metrics_as_our_json_has_them() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Sample {
        labels: std::collections::BTreeMap<String, String>,
        value: f64,
    }
    let read = |json: &str| -> std::collections::BTreeMap<String, Vec<Sample>> {
        serde_json::from_str(json).unwrap()
    };
    let server = start(&HttpBackend::saying("hello"));
    std::fs::write(
        server.path("metrics.txt"),
        body(&server.admin_get("/metrics")),
    )
    .unwrap();
    std::fs::write(server.path("parse.py"), PARSER).unwrap();
    let theirs = read(&run(&server, "/usr/bin/python3 parse.py"));
    assert_eq!(
        theirs["manyshake_certificate_expiry_timestamp_seconds"][0].labels["file"],
        ODD_FILE
    );
    assert_eq!(theirs, read(body(&server.admin_get("/status.json"))));
}

#[test]
fn the_page_shows_what_changes_and_says_when_the_server_stops_answering() {
    const ANSWERS: usize = 3;
    let backend = HttpBackend::saying("hello");
    let server = start(&backend);
    // The browser's way to the admin port. It makes a request before each of the first few
    // reports, and lets no later one through.
    let (admin, address, reports) = (server.admin, server.address, Arc::new(AtomicUsize::new(0)));
    let front = Backend::tcp().serve(move |mut browser| {
        let head: Vec<_> = BufReader::new(&browser)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let Some(line) = head.first() else {
            return Ok(());
        };
        if line.contains("status.json") {
            if reports.fetch_add(1, Relaxed) >= ANSWERS {
                return Ok(());
            }
            let mut connection = Version::Http1.over(&Tls::new(), dial(address));
            (0..2).for_each(|_| drop(connection.fetch(&Message::get("/"))));
        }
        let mut admin = dial(admin);
        write!(admin, "{line}\r\nHost: a\r\nConnection: close\r\n\r\n")?;
        browser.write_all(&read_to_end(admin).0)
    });
    let browser = Chromium::new(&server).flags("--virtual-time-budget=8000");
    let page = browser.dom(&format!("http://{}/", front.address()));

    for part in [
        "Not answering",
        "The server has not answered since",
        &format!("<td class=\"\">{}</td>", backend.url()),
        "<td class=\"\">scalar</td><td class=\"number\">4</td>",
        "&lt;img src=x&gt;",
    ] {
        assert_contains(&page, part);
    }
    assert!(!page.contains("<img"), "{page}");
    for title in [
        "Handshakes",
        "Batch sizes",
        "Requests",
        "Traffic",
        "Latency",
    ] {
        let mut sections = page.split("<section");
        let chart = sections.find(|section| section.contains(title)).unwrap();
        let curve = chart.split("class=\"curve blue\" d=\"M").nth(1).unwrap();
        let height: f64 = curve.split([',', 'L']).nth(1).unwrap().parse().unwrap();
        assert!((0.0..100.0).contains(&height), "{chart}");
    }
}
