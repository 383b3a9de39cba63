//! Requests by status, their bytes and their times: for the process, and for any part of it.

use crate::Metrics;
use crate::counter::Counter;
use crate::latency::{Bound, FEW_BOUNDS, Histogram, Latencies, Latency, PROCESS_BOUNDS};
use crate::page::{Labels, Page, seconds};
use manyshake_http::Version;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const VERSIONS: [Version; 4] = [
    Version::Http10,
    Version::Http11,
    Version::Http2,
    Version::Http3,
];
const CLASSES: [&str; 6] = ["1xx", "2xx", "3xx", "4xx", "5xx", "none"];
/// The position of `none`, which only a backend's tries can have.
const UNANSWERED: usize = 5;

/// One worker's, over all sites.
#[derive(Default)]
pub(super) struct ProcessTraffic {
    requests: [[Counter; UNANSWERED]; VERSIONS.len()],
    request_times: Histogram,
    pub(super) handshake_times: Histogram,
}

/// One worker's counts for a site, a route or a backend's address.
#[derive(Default)]
#[repr(align(64))]
pub struct Traffic {
    begun: Counter,
    requests: [Counter; CLASSES.len()],
    received: Counter,
    sent: Counter,
    queue_micros: Counter,
    times: Histogram,
    /// In seconds from the Unix epoch, or 0.
    last_slow: AtomicU64,
}

/// [`Traffic`] as read at one moment, and added up over the workers.
#[derive(Clone, Default)]
pub struct TrafficReading {
    /// Those that have ended: 1xx to 5xx, and then a backend's tries that got no response.
    pub requests: [u64; CLASSES.len()],
    /// Those under way.
    pub active: u64,
    /// Bytes of bodies and TCP streams, from a site's clients or from a backend.
    pub received: u64,
    /// Likewise, to them.
    pub sent: u64,
    /// The time that requests have waited for `max_requests`.
    pub queue_micros: u64,
    /// The whole of a site's or a route's requests, or a backend's until the response's head.
    pub latencies: Latencies,
    /// When the last slow request of a site or a route ended.
    pub last_slow: Option<SystemTime>,
}

/// The times of all requests but WebSockets.
pub fn request_latencies(workers: &[Arc<Metrics>]) -> Latencies {
    Latencies::read(workers.iter().map(|it| &it.traffic.request_times))
}

/// The times of all handshakes that were completed.
pub fn handshake_latencies(workers: &[Arc<Metrics>]) -> Latencies {
    Latencies::read(workers.iter().map(|it| &it.traffic.handshake_times))
}

impl Metrics {
    /// Counts a request that has ended.
    #[inline]
    pub fn count_request(&self, version: Version, status: u16, time: Option<Latency>) {
        self.traffic.requests[version as usize][class(status)].add(1);
        time.inspect(|&time| self.traffic.request_times.add(time));
    }

    pub(crate) fn requests_in(&self, version: Version) -> u64 {
        self.traffic.requests[version as usize]
            .iter()
            .map(Counter::get)
            .sum()
    }

    /// Those in the class of `status`.
    pub(crate) fn requests_with(&self, status: u16) -> u64 {
        self.traffic
            .requests
            .iter()
            .map(|it| it[class(status)].get())
            .sum()
    }
}

impl Traffic {
    /// Counts a request as under way, until its [`Self::end`].
    #[inline]
    pub fn begin(&self) {
        self.begun.add(1);
    }

    /// `status` is `None` if a backend gave none.
    #[inline]
    pub fn end(&self, status: Option<u16>, time: Option<Latency>) {
        self.requests[status.map_or(UNANSWERED, class)].add(1);
        time.inspect(|&time| self.times.add(time));
        if time.is_some_and(Latency::is_slow) {
            self.note_slow();
        }
    }

    #[cold]
    fn note_slow(&self) {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        self.last_slow.store(now.as_secs(), Relaxed);
    }

    /// Adds to [`TrafficReading::latencies`], ahead of the end.
    #[inline]
    pub fn add_time(&self, time: Duration) {
        self.times.add(time.into());
    }

    /// Adds to [`TrafficReading::received`].
    #[inline]
    pub fn add_received(&self, bytes: u64) {
        self.received.add(bytes);
    }

    /// Adds to [`TrafficReading::sent`].
    #[inline]
    pub fn add_sent(&self, bytes: u64) {
        self.sent.add(bytes);
    }

    /// Adds to [`TrafficReading::queue_micros`].
    pub fn add_queue_time(&self, time: Duration) {
        self.queue_micros.add(time.as_micros() as u64);
    }
}

#[inline]
fn class(status: u16) -> usize {
    usize::from(status / 100).clamp(1, UNANSWERED) - 1
}

impl TrafficReading {
    pub(crate) fn read<'a>(each: impl Iterator<Item = &'a Traffic> + Clone) -> Self {
        let mut sum = Self {
            latencies: Latencies::read(each.clone().map(|it| &it.times)),
            last_slow: (each.clone().map(|it| it.last_slow.load(Relaxed)).max())
                .filter(|&seconds| seconds > 0)
                .map(|seconds| UNIX_EPOCH + Duration::from_secs(seconds)),
            ..Self::default()
        };
        for own in each {
            let requests = own.requests.each_ref().map(Counter::get);
            (sum.requests.iter_mut().zip(requests)).for_each(|(sum, count)| *sum += count);
            sum.active += own.begun.get().saturating_sub(requests.iter().sum());
            sum.received += own.received.get();
            sum.sent += own.sent.get();
            sum.queue_micros += own.queue_micros.get();
        }
        sum
    }

    /// Those with a 5xx, or with no response.
    pub fn failures(&self) -> u64 {
        self.requests[class(500)..].iter().sum()
    }
}

/// The name and help of each family that shows a [`TrafficReading`].
pub(crate) struct TrafficFamilies {
    pub(crate) requests: [&'static str; 2],
    pub(crate) duration: [&'static str; 2],
    pub(crate) received: [&'static str; 2],
    pub(crate) sent: [&'static str; 2],
    pub(crate) active: [&'static str; 2],
    pub(crate) queue_time: [&'static str; 2],
    pub(crate) may_be_unanswered: bool,
}

impl Page<'_> {
    pub(super) fn traffic(&mut self) {
        self.family("requests_total", "Requests that have ended.");
        for version in VERSIONS {
            for (class, status) in CLASSES.into_iter().enumerate().take(UNANSWERED) {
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
        self.times(&[], PROCESS_BOUNDS, &request_latencies(self.workers));
        self.histogram(
            "handshake_duration_seconds",
            "From the accept to the end of the handshake.",
        );
        self.times(&[], PROCESS_BOUNDS, &handshake_latencies(self.workers));
    }

    /// Adds `families`, with the samples of each of `parts`.
    pub(crate) fn traffic_of<const N: usize>(
        &mut self,
        families: &TrafficFamilies,
        parts: &[([(&'static str, &str); N], &TrafficReading)],
    ) {
        self.family(families.requests[0], families.requests[1]);
        let classes = &CLASSES[..UNANSWERED + usize::from(families.may_be_unanswered)];
        for (labels, reading) in parts {
            // Few have WebSockets. The others are there from 0, so that `increase` sees the first.
            let counts = classes.iter().zip(reading.requests);
            for (status, count) in counts.skip(usize::from(reading.requests[0] == 0)) {
                self.push("", labels, Some(("status", status)), count.into());
            }
        }
        self.histogram(families.duration[0], families.duration[1]);
        for (labels, reading) in parts {
            self.times(labels, FEW_BOUNDS, &reading.latencies);
        }
        let mut add = |[name, help]: [&'static str; 2], value: fn(&TrafficReading) -> _| {
            self.family(name, help);
            for (labels, reading) in parts {
                self.push("", labels, None, value(reading));
            }
        };
        add(families.received, |it| it.received.into());
        add(families.sent, |it| it.sent.into());
        add(families.active, |it| it.active.into());
        add(families.queue_time, |it| seconds(it.queue_micros));
    }

    fn times(&mut self, labels: &Labels<'_>, bounds: &[Bound], times: &Latencies) {
        let names = bounds.iter().map(|bound| bound.1);
        self.buckets(labels, names, times.coarse(bounds), seconds(times.micros));
    }
}
