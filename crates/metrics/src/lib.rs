//! Counters for each worker, which are added up when they are asked for, and the admin port that
//! shows them.

#![forbid(unsafe_code)]

pub mod admin;
mod backends;
mod counter;
mod incident;
mod inventory;
mod latency;
pub mod log_limits;
mod overview;
mod page;
mod per_worker;
mod process;
mod report;
mod signing;
mod sites;
mod text;
mod traffic;

pub use backends::{AddressMetrics, AddressState, BackendState, Outage};
pub use incident::{Incident, Tally, handshake_failures, request_errors};
pub use inventory::{CertificateInfo, Certificates, Inventory};
pub use latency::{Latencies, Latency};
pub use overview::{Problem, Severity, Summary, Times};
pub use page::Page;
pub use per_worker::WorkerId;
pub use process::ProcessState;
pub use report::{Reading, Report};
pub use sites::{
    RouteMetrics, SiteCounters, SiteEntry, SiteLabels, SiteMetrics, SiteReading, SiteTable,
};
pub use text::describe;
pub use traffic::{Traffic, TrafficReading, handshake_latencies, request_latencies};

use counter::{Counter, events};
use incident::{ByCause, Failures};
use manyshake_http::Cause;
use manyshake_tls::{HandshakeCause, Negotiated, Transport, Version};
use page::Output;
use std::sync::Arc;
use std::time::Instant;

// A metric's name and help, and then its events, each with its label if it has one.
events! {
    "refused_connections_total", "Connections turned away at `limits.connections`.": TooManyConnections;
    "shed_connections_total", "Connections that were closed to make room, or for sending no request.":
        ShedIdle reason = "idle",
        ShedForShare reason = "fair_share",
        ShedForMemory reason = "memory",
        ShedUnused reason = "no_request";
    "acme_challenges_total", "ACME challenges answered.":
        TlsChallenge challenge = "tls-alpn-01",
        HttpChallenge challenge = "http-01";
    "ech_hellos_total", "Hellos that offered ECH, in earnest or as GREASE.":
        EchAccepted outcome = "accepted",
        EchRejected outcome = "rejected";
    "quic_retries_total", "QUIC clients asked to prove their address, with many handshakes in flight.": QuicRetry;
    "refused_requests_total", "Requests turned away at `limits.requests`.": TooManyRequests;
    "shed_requests_total", "Requests that were ended to make room at `limits.requests`.": ShedRequest;
    "cut_off_streams_total", "Clients that stopped without close_notify.": CutOff;
    "bad_records_total", "Connections ended by a bad record.": BadRecord;
    "received_bytes_total", "Bytes of bodies and of TCP streams from clients.": ByteReceived;
    "sent_bytes_total", "Bytes of bodies and of TCP streams to clients.": ByteSent;
    "rule_refusals_total", "Requests that a route's rule refused.":
        RefusedAddress rule = "address",
        RefusedRate rule = "rate_limit",
        RefusedPassword rule = "basic_auth",
        RefusedHashing rule = "basic_auth_busy",
        RefusedForwardAuth rule = "forward_auth",
        RefusedBody rule = "max_body_bytes";
}

const KINDS: [(&str, Version); 3] = [
    ("tcp", Version::Tls12),
    ("tcp", Version::Tls13),
    ("quic", Version::Tls13),
];

/// Each counter is written by one thread only. Aligned so that workers share no cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Metrics {
    /// Whose they are.
    pub worker: WorkerId,
    events: Events,
    /// By kind, then by whether the session was resumed.
    handshakes: [[Counter; 2]; KINDS.len()],
    handshake_failures: ByCause<Failures, { HandshakeCause::ALL.len() }>,
    errors: ByCause<Failures, { Cause::ALL.len() }>,
    traffic: traffic::ProcessTraffic,
    /// Those of the worker's signing queue.
    pub signing: Arc<manyshake_batch::Counters>,
}

impl Metrics {
    /// All at 0.
    pub fn new(worker: WorkerId) -> Self {
        Self {
            worker,
            ..Self::default()
        }
    }

    /// Adds one.
    pub fn count(&self, event: Event) {
        self.add(event, 1);
    }

    /// Adds `count`.
    #[inline]
    pub fn add(&self, event: Event, count: u64) {
        self.events.0[event as usize].add(count);
    }

    /// Counts a hello that offered ECH.
    pub fn count_ech(&self, is_accepted: bool) {
        self.count(match is_accepted {
            true => Event::EchAccepted,
            false => Event::EchRejected,
        });
    }

    /// Counts a handshake that has just been completed.
    pub fn count_handshake(
        &self,
        transport: Transport,
        negotiated: &Negotiated,
        began: Option<Instant>,
    ) {
        if let Some(began) = began {
            self.traffic.handshake_times.add(began.elapsed().into());
        }
        let kind = negotiated.version as usize + usize::from(transport == Transport::Quic);
        self.handshakes[kind][usize::from(negotiated.resumed)].add(1);
    }

    /// Counts a handshake that has failed. `describe` is called once a second at most.
    pub fn count_failed_handshake(
        &self,
        cause: HandshakeCause,
        describe: impl FnOnce() -> Incident,
    ) {
        self.handshake_failures.0[cause as usize].add(describe);
    }

    /// Accepted, and not yet closed.
    pub fn open_connections(&self) -> u64 {
        let closed = self.get(Event::Closed);
        self.get(Event::Accepted).saturating_sub(closed)
    }

    fn get(&self, event: Event) -> u64 {
        self.events.0[event as usize].get()
    }
}

/// Prometheus's text format.
fn render(workers: &[Arc<Metrics>], process: &ProcessState) -> String {
    let mut text = String::new();
    read(
        Page::new(workers, Output::Text(&mut text)),
        process,
        usize::MAX,
    );
    text
}

/// The same for JSON, which has only so many sites, addresses and certificates.
fn report(workers: &[Arc<Metrics>], process: &ProcessState) -> Report {
    let mut report = Report::new();
    read(
        Page::new(workers, Output::Report(&mut report)),
        process,
        100,
    );
    report
}

fn read(mut page: Page<'_>, process: &ProcessState, most: usize) {
    page.connections();
    page.handshakes();
    page.traffic();
    page.events();
    page.signatures();
    page.process(process);
    if let Some((inventory, certificates)) = &*process.inventory.borrow() {
        inventory.report(&mut page);
        page.sites(inventory.sites(), most);
        page.backends(inventory.backends(), most);
        let certificates = certificates.get_or_init(|| inventory.certificates().sorted());
        page.certificates(certificates, most);
    }
}

impl Page<'_> {
    fn connections(&mut self) {
        self.family("connections_total", "Connections accepted.");
        for (number, worker) in self.workers.iter().enumerate() {
            let labels = [("worker", &*number.to_string())];
            self.sample(&labels, worker.get(Event::Accepted));
        }
        self.family("open_connections", "Connections open now.");
        self.total(&[], Metrics::open_connections);
    }

    fn handshakes(&mut self) {
        self.family("handshakes_total", "Handshakes completed.");
        for (kind, resumed) in (0..KINDS.len()).flat_map(|kind| [(kind, false), (kind, true)]) {
            let (transport, version) = KINDS[kind];
            let labels = [
                ("transport", transport),
                ("version", version.name()),
                ("resumed", if resumed { "true" } else { "false" }),
            ];
            self.total(&labels, |worker| {
                worker.handshakes[kind][usize::from(resumed)].get()
            });
        }
        self.family("handshake_failures_total", "Handshakes that failed.");
        for &cause in HandshakeCause::ALL {
            if let Some(reason) = cause.reason() {
                self.total(&[("reason", reason), ("cause", cause.name())], |worker| {
                    worker.handshake_failures.0[cause as usize].count.get()
                });
            }
        }
    }

    fn events(&mut self) {
        for &(name, help, events) in FAMILIES {
            self.family(name, help);
            for &(event, labels) in events {
                self.total(labels, |worker| worker.get(event));
            }
        }
    }
}
