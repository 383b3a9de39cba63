//! Counters, kept for each worker and added up when they are asked for.

mod signing;

use manyshake_tls::{Negotiated, Version};
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub enum Event {
    Accepted,
    Closed,
    HandshakeTimedOut,
    HandshakeAbandoned,
    HandshakeRefused,
    NotTls,
    BadProxyHeader,
    CutOff,
    BadRecord,
    BackendFailure,
}

const EVENTS: usize = Event::BackendFailure as usize + 1;
const VERSIONS: [Version; 2] = [Version::Tls12, Version::Tls13];

/// Written by one worker. Aligned so that workers share no cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Metrics {
    events: [AtomicU64; EVENTS],
    /// By version, then by whether the session was resumed.
    handshakes: [[AtomicU64; 2]; VERSIONS.len()],
    pub signing: Arc<manyshake_signer::Counters>,
}

impl Metrics {
    pub fn count(&self, event: Event) {
        self.events[event as usize].fetch_add(1, Relaxed);
    }

    pub fn count_handshake(&self, negotiated: &Negotiated) {
        let Negotiated {
            version, resumed, ..
        } = *negotiated;
        self.handshakes[version as usize][usize::from(resumed)].fetch_add(1, Relaxed);
    }

    pub fn open_connections(&self) -> u64 {
        let closed = self.get(Event::Closed);
        self.get(Event::Accepted).saturating_sub(closed)
    }

    fn get(&self, event: Event) -> u64 {
        self.events[event as usize].load(Relaxed)
    }
}

/// Prometheus's text format.
pub fn render(workers: &[Arc<Metrics>]) -> String {
    let mut page = Page {
        text: String::new(),
        family: "",
        workers,
    };
    page.connections();
    page.handshakes();
    page.signatures();
    page.text
}

struct Page<'a> {
    text: String,
    family: &'static str,
    workers: &'a [Arc<Metrics>],
}

impl Page<'_> {
    fn connections(&mut self) {
        self.family("connections_total", "Connections accepted.");
        for (number, worker) in self.workers.iter().enumerate() {
            self.sample(
                &format!(r#"worker="{number}""#),
                worker.get(Event::Accepted),
            );
        }
        self.family("open_connections", "Connections open now.");
        self.total("", Metrics::open_connections);
        for (name, help, event) in [
            (
                "cut_off_streams_total",
                "Clients that stopped without close_notify.",
                Event::CutOff,
            ),
            (
                "bad_records_total",
                "Connections ended by a bad record.",
                Event::BadRecord,
            ),
            (
                "backend_failures_total",
                "Failed connects to a backend, and requests that one failed.",
                Event::BackendFailure,
            ),
        ] {
            self.family(name, help);
            self.total("", |worker| worker.get(event));
        }
    }

    fn handshakes(&mut self) {
        self.family("handshakes_total", "Handshakes completed.");
        for (version, resumed) in VERSIONS.into_iter().flat_map(|v| [(v, false), (v, true)]) {
            let labels = format!(
                r#"transport="tcp",version="{}",resumed="{resumed}""#,
                version.name()
            );
            self.total(&labels, |worker| {
                worker.handshakes[version as usize][usize::from(resumed)].load(Relaxed)
            });
        }
        self.family("handshake_failures_total", "Handshakes that failed.");
        for (reason, event) in [
            ("timeout", Event::HandshakeTimedOut),
            ("abandoned", Event::HandshakeAbandoned),
            ("tls", Event::HandshakeRefused),
            ("not_tls", Event::NotTls),
            ("proxy_protocol", Event::BadProxyHeader),
        ] {
            self.total(&format!(r#"reason="{reason}""#), |worker| worker.get(event));
        }
    }

    fn family(&mut self, name: &'static str, help: &str) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let _ = writeln!(
            self.text,
            "# HELP manyshake_{name} {help}\n# TYPE manyshake_{name} {kind}"
        );
        self.family = name;
    }

    fn total(&mut self, labels: &str, read: impl Fn(&Metrics) -> u64) {
        self.sample(labels, self.workers.iter().map(|worker| read(worker)).sum());
    }

    fn sample(&mut self, labels: &str, value: u64) {
        let _ = match labels {
            "" => writeln!(self.text, "manyshake_{} {value}", self.family),
            _ => writeln!(self.text, "manyshake_{}{{{labels}}} {value}", self.family),
        };
    }
}
