//! What an operator looks up during an incident: metrics, causes and messages.

use crate::links::files;
use crate::markdown::{Section, code_spans, page, repository};
use crate::support::*;
use std::collections::BTreeSet;

#[test]
fn every_metric_is_described() {
    let backend = http::HttpBackend::saying("hello");
    let server = Setup::site("", &format!("to = '{}'", backend.url())).start();
    http::Version::Http1.fetch(&server, &http::Message::get("/"));
    let metrics = server.admin_get("/metrics");
    let families = metrics.split("\n# TYPE manyshake_").skip(1);
    let real: BTreeSet<_> = families.flat_map(|rest| rest.split(' ').next()).collect();
    let monitoring = page("docs/monitoring.md");
    let tables = monitoring.iter().flat_map(Section::tables);
    let rows = tables
        .filter(|rows| rows[0].get(1) == Some(&"Labels"))
        .flatten();
    let documented: BTreeSet<_> = rows.flat_map(|row| code_spans(row[0])).collect();
    let different: Vec<_> = real.symmetric_difference(&documented).collect();
    assert!(different.is_empty() && !real.is_empty(), "{different:?}");
}

#[test]
fn every_cause_is_described() {
    let monitoring = page("docs/monitoring.md");
    let documented = |title: &str| -> BTreeSet<_> {
        let section = monitoring.iter().find(|section| section.title == title);
        let rows = section.unwrap().tables().remove(0);
        rows.iter().flat_map(|row| code_spans(row[0])).collect()
    };
    let of_requests = manyshake_http::Cause::ALL.iter().map(|cause| cause.name());
    assert_eq!(documented("Causes of errors"), of_requests.collect());
    let of_handshakes = manyshake_tls::HandshakeCause::ALL
        .iter()
        .map(|cause| cause.name());
    assert_eq!(documented("Failed handshakes"), of_handshakes.collect());
}

/// A message is quoted in the first column of a row that says "has", or whose table's header does.
#[test]
fn the_messages_that_troubleshooting_quotes_are_real() {
    let is_source = |path: &std::path::Path| path.iter().any(|folder| folder == "src");
    let sources = files(&repository().join("crates"), &is_source).into_iter();
    let sources: String = sources.flat_map(std::fs::read_to_string).collect();
    // A long string is continued after a backslash.
    let mut real: String = sources.split("\\\n").map(str::trim_start).collect();
    for code in [libc::EADDRINUSE, libc::EACCES, libc::EADDRNOTAVAIL] {
        real += &std::io::Error::from_raw_os_error(code).to_string();
    }
    let (troubleshooting, mut count) = (page("docs/troubleshooting.md"), 0);
    for rows in troubleshooting.iter().flat_map(Section::tables) {
        let quotes = |row: &&Vec<&str>| rows[0][0].ends_with(" has") || row[0].contains(" has `");
        for message in rows
            .iter()
            .filter(quotes)
            .flat_map(|row| code_spans(row[0]))
        {
            assert!(real.contains(message), "nothing prints {message:?}");
            count += 1;
        }
    }
    assert!(count > 15, "only {count} messages were found");
}
