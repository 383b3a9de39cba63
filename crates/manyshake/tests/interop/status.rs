//! The metrics in Prometheus's own parser, and the status page in Chromium.

mod page;

use crate::program::run;
use crate::support::http::{HttpBackend, Message, Version};
use crate::support::*;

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
        let mut all: std::collections::BTreeMap<_, _> = serde_json::from_str(json).unwrap();
        // It includes the scrape itself.
        all.remove("manyshake_memory_bytes").unwrap();
        all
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
