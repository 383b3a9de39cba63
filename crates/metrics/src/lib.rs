//! Counters for each worker, which are added up when they are asked for, and the admin port that
//! shows them.

#![forbid(unsafe_code)]

pub mod admin;
mod counter;
mod inventory;
pub mod log_limits;
mod page;
mod process;
mod report;
mod signing;
mod text;
mod traffic;

pub use inventory::{BackendState, CertificateInfo, Certificates, Inventory};
pub use page::Page;
pub use process::ProcessState;
pub use report::{Reading, Report};
pub use text::describe;

use counter::{Counter, events};
use manyshake_tls::{Negotiated, Transport, Version};
use std::sync::Arc;
use std::time::Instant;

// A metric's name and help, and then its events, each with its label if it has one.
events! {
    "handshake_failures_total", "Handshakes that failed.":
        HandshakeTimedOut reason = "timeout",
        HandshakeAbandoned reason = "abandoned",
        HandshakeRefused reason = "tls",
        HandshakeEvicted reason = "evicted",
        TooManyHandshakes reason = "too_many_handshakes",
        SigningQueueFull reason = "signing_queue_full",
        NotTls reason = "not_tls",
        BadProxyHeader reason = "proxy_protocol";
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
    events: Events,
    /// By kind, then by whether the session was resumed.
    handshakes: [[Counter; 2]; KINDS.len()],
    traffic: traffic::Traffic,
    /// Those of the worker's signing queue.
    pub signing: Arc<manyshake_batch::Counters>,
}

impl Metrics {
    /// Adds one.
    pub fn count(&self, event: Event) {
        self.add(event, 1);
    }

    /// Adds `count`.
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
            self.traffic.handshake_times.add(began.elapsed());
        }
        let kind = negotiated.version as usize + usize::from(transport == Transport::Quic);
        self.handshakes[kind][usize::from(negotiated.resumed)].add(1);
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
    read(workers, process, usize::MAX).to_string()
}

/// The same for JSON. The status page asks every second, so it has only so many certificates.
fn report(workers: &[Arc<Metrics>], process: &ProcessState) -> Report {
    read(workers, process, 100).into_report()
}

fn read<'a>(
    workers: &'a [Arc<Metrics>],
    process: &ProcessState,
    most_certificates: usize,
) -> Page<'a> {
    let mut page = Page::new(workers);
    page.connections();
    page.handshakes();
    page.traffic();
    page.events();
    page.signatures();
    page.process(process);
    if let Some((inventory, certificates)) = &*process.inventory.borrow() {
        inventory.report(&mut page);
        page.backends(inventory.backends());
        let certificates = certificates.get_or_init(|| inventory.certificates().sorted());
        page.certificates(certificates, most_certificates);
    }
    page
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
