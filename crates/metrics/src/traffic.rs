//! The metrics of requests, and the times that they and handshakes take.

use super::Metrics;
use super::counter::Counter;
use super::page::{Page, seconds};
use manyshake_http::Version;
use std::time::Duration;

const VERSIONS: [Version; 4] = [
    Version::Http10,
    Version::Http11,
    Version::Http2,
    Version::Http3,
];
const CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];
/// The longest time in each bucket, in microseconds.
const BOUNDS: [u64; 16] = [
    250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000, 60_000_000,
];

#[derive(Default)]
pub(super) struct Traffic {
    requests: [[Counter; CLASSES.len()]; VERSIONS.len()],
    request_times: Times,
    pub(super) handshake_times: Times,
}

#[derive(Default)]
pub(super) struct Times {
    buckets: [Counter; BOUNDS.len() + 1],
    micros: Counter,
}

impl Times {
    pub(super) fn add(&self, time: Duration) {
        let micros = time.as_micros() as u64;
        self.buckets[BOUNDS.partition_point(|&bound| bound < micros)].add(1);
        self.micros.add(micros);
    }
}

impl Metrics {
    /// Counts a request that has ended.
    pub fn count_request(&self, version: Version, status: u16, time: Duration) {
        let class = usize::from(status / 100).clamp(1, CLASSES.len()) - 1;
        self.traffic.requests[version as usize][class].add(1);
        // A tunnel lasts as long as its ends like, which says nothing of speed.
        if status != 101 {
            self.traffic.request_times.add(time);
        }
    }
}

impl Page<'_> {
    pub(super) fn traffic(&mut self) {
        self.family("requests_total", "Requests that have ended.");
        for version in VERSIONS {
            for (class, status) in CLASSES.into_iter().enumerate() {
                let labels = [("version", version.name()), ("status", status)];
                self.total(&labels, |worker| {
                    worker.traffic.requests[version as usize][class].get()
                });
            }
        }
        self.histogram(
            "request_duration_seconds",
            "From the first byte of a request to the last of its response.",
        );
        self.times(|traffic| &traffic.request_times);
        self.histogram(
            "handshake_duration_seconds",
            "From the accept to the end of the handshake.",
        );
        self.times(|traffic| &traffic.handshake_times);
    }

    fn times(&mut self, pick: fn(&Traffic) -> &Times) {
        let all = self.workers.iter().map(|worker| pick(&worker.traffic));
        let count = |bucket: usize| all.clone().map(|times| times.buckets[bucket].get()).sum();
        self.buckets(
            &[],
            BOUNDS.into_iter().map(|micros| micros as f64 / 1e6),
            (0..=BOUNDS.len()).map(count),
            seconds(all.clone().map(|times| times.micros.get()).sum()),
        );
    }
}
