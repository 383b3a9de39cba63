//! The metrics of backends and of their addresses.

use crate::page::{Page, timestamp};
use crate::per_worker::{PerWorker, WorkerId};
use crate::traffic::{Traffic, TrafficFamilies, TrafficReading};
use std::sync::Arc;
use std::time::SystemTime;

/// One account of a backend. Several routes may each keep their own.
pub struct BackendState {
    /// As in `to`.
    pub url: String,
    /// A name that does not resolve has one, which is empty and down.
    pub addresses: Vec<AddressState>,
    /// Of connects and requests.
    pub failures: u64,
    /// The requests that wait for its `max_requests`.
    pub queued: usize,
    is_up: bool,
}

/// One address of a backend.
pub struct AddressState {
    /// Such as `127.0.0.1:8080`.
    pub address: Arc<str>,
    /// `None` while it is up.
    pub outage: Option<Outage>,
    /// All accounts of the backend share them.
    pub metrics: Arc<AddressMetrics>,
}

/// Why an address is down.
#[derive(Clone)]
pub struct Outage {
    /// For a label.
    pub cause: &'static str,
    /// For a person.
    pub reason: String,
    /// When it went down.
    pub since: SystemTime,
}

/// The tries that an address has been given.
#[derive(Default)]
pub struct AddressMetrics {
    /// Such as `127.0.0.1:8080`.
    pub address: Arc<str>,
    workers: PerWorker<Traffic>,
}

impl AddressMetrics {
    /// All at 0.
    pub fn new(address: Arc<str>) -> Self {
        let workers = PerWorker::default();
        Self { address, workers }
    }

    /// The counters of `worker`, which only that may add to.
    #[inline]
    pub fn of(&self, worker: WorkerId) -> &Traffic {
        self.workers.of(worker)
    }

    /// `None` if it has had no traffic.
    pub fn read(&self) -> Option<TrafficReading> {
        self.workers.used().map(TrafficReading::read)
    }
}

impl BackendState {
    /// One account.
    pub fn new(url: String, addresses: Vec<AddressState>, failures: u64, queued: usize) -> Self {
        Self {
            is_up: addresses.iter().any(|it| it.outage.is_none()),
            url,
            addresses,
            failures,
            queued,
        }
    }

    /// Whether each account has an address that is up.
    pub fn is_up(&self) -> bool {
        self.is_up
    }

    /// One for each URL, in order. An address is down if it is in any account.
    pub fn merge(mut states: Vec<Self>) -> Vec<Self> {
        states.sort_unstable_by(|a, b| a.url.cmp(&b.url));
        states.dedup_by(|other, kept| {
            let is_same = other.url == kept.url;
            if is_same {
                kept.absorb(other);
            }
            is_same
        });
        states
    }

    fn absorb(&mut self, other: &mut Self) {
        self.failures += other.failures;
        self.queued += other.queued;
        self.is_up &= other.is_up;
        for theirs in other.addresses.drain(..) {
            match (self.addresses.iter_mut()).find(|own| own.address == theirs.address) {
                Some(own) => {
                    let both = own.outage.take().into_iter().chain(theirs.outage);
                    own.outage = both.min_by_key(|outage| outage.since);
                }
                None => self.addresses.push(theirs),
            }
        }
    }

    fn addresses_down(&self) -> u64 {
        let is_down = |it: &&AddressState| it.outage.is_some() && !it.address.is_empty();
        self.addresses.iter().filter(is_down).count() as u64
    }
}

const FAMILIES: TrafficFamilies = TrafficFamilies {
    requests: [
        "backend_requests_total",
        "Tries at an address that have ended, by the status that it gave.",
    ],
    duration: [
        "backend_response_seconds",
        "From the start of a try to the head of its response, or its failure.",
    ],
    received: [
        "backend_received_bytes_total",
        "Bytes of bodies and of TCP streams from an address.",
    ],
    sent: [
        "backend_sent_bytes_total",
        "Bytes of bodies and of TCP streams to an address.",
    ],
    active: [
        "backend_active_requests",
        "Requests and TCP connections under way at an address.",
    ],
    queue_time: [
        "backend_queue_seconds_total",
        "The time that an address's requests have waited for max_requests.",
    ],
    may_be_unanswered: true,
};

impl Page<'_> {
    /// With the traffic of `most` addresses.
    pub(super) fn backends(&mut self, states: Vec<BackendState>, most: usize) {
        let backends = BackendState::merge(states);
        let mut add = |name, help, value: fn(&BackendState) -> u64| {
            self.family(name, help);
            (backends.iter()).for_each(|it| self.sample(&[("backend", &it.url)], value(it)));
        };
        add(
            "backend_up",
            "0 from when all of a backend's addresses fail until one answers.",
            |it| it.is_up.into(),
        );
        add(
            "backend_addresses_down",
            "Addresses of a backend that are down.",
            BackendState::addresses_down,
        );
        add(
            "backend_failures_total",
            "Failed connects to a backend, and requests that one failed.",
            |it| it.failures,
        );
        add(
            "backend_queued_requests",
            "Requests and TCP connections that wait for a backend's max_requests.",
            |it| it.queued as u64,
        );
        let addresses = backends.iter().flat_map(|backend| {
            (backend.addresses.iter())
                .map(|it| ([("backend", &*backend.url), ("address", &*it.address)], it))
        });
        self.family(
            "backend_down_since_timestamp_seconds",
            "When an address went down, and why. One that is up has no series.",
        );
        for ([backend, address], state) in addresses.clone() {
            if let Some(Outage { cause, since, .. }) = &state.outage {
                self.sample(&[backend, address, ("cause", cause)], timestamp(since));
            }
        }
        let used = addresses.filter_map(|(labels, it)| Some((labels, it.metrics.read()?)));
        let used: Vec<_> = used.take(most).collect();
        let parts = used.iter().map(|(labels, reading)| (*labels, reading));
        self.traffic_of(&FAMILIES, &parts.collect::<Vec<_>>());
    }
}
