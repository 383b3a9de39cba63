//! Earlier readings of the counters, so that a page that has just been opened can show a change.

use super::Times;
use crate::{
    BackendState, Event, Latencies, Metrics, ProcessState, Tally, TrafficReading,
    handshake_failures, request_errors, request_latencies,
};
use manyshake_batch::{Counters, ProviderId};
use manyshake_http::Version;
use serde::{Serialize, Serializer};
use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, UNIX_EPOCH};

/// Between the points of the charts.
pub const INTERVAL: Duration = Duration::from_secs(2);
/// Five minutes.
const MOST_POINTS: usize = 150;
/// What is recent lies between one and two of these back.
const BASELINE_INTERVAL: Duration = Duration::from_secs(150);

type Count = fn(&Metrics) -> u64;

const COUNTS: [(&str, Count); 10] = [
    ("http1", |it| {
        it.requests_in(Version::Http10) + it.requests_in(Version::Http11)
    }),
    ("http2", |it| it.requests_in(Version::Http2)),
    ("http3", |it| it.requests_in(Version::Http3)),
    ("client_errors", |it| it.requests_with(400)),
    ("server_errors", |it| it.requests_with(500)),
    ("full_handshakes", |it| {
        it.handshakes.iter().map(|kind| kind[0].get()).sum()
    }),
    ("resumed_handshakes", |it| {
        it.handshakes.iter().map(|kind| kind[1].get()).sum()
    }),
    ("failed_handshakes", |it| {
        it.handshake_failures
            .0
            .iter()
            .map(|it| it.count.get())
            .sum()
    }),
    ("sent", |it| it.get(Event::ByteSent)),
    ("received", |it| it.get(Event::ByteReceived)),
];

/// The main thread keeps it while there is an admin port.
#[derive(Default)]
pub struct History {
    points: VecDeque<Point>,
    last: (Totals, Started),
    /// The older one first.
    baselines: [Baseline; 2],
}

/// The counters of the whole process.
#[derive(Default)]
pub(super) struct Totals {
    counts: [u64; COUNTS.len()],
    /// The signatures and batches of each provider.
    pub signing: [[u64; 2]; ProviderId::ALL.len()],
    pub latencies: Latencies,
}

/// Values by name.
pub(super) struct Point(Vec<(&'static str, f64)>);

/// The counters that recent ones are measured from. At first they are all 0.
#[derive(Default)]
pub(super) struct Baseline {
    at: Started,
    pub totals: Totals,
    /// By the address of its metrics, which the `Weak` keeps from being used again.
    traffic: HashMap<usize, (Weak<dyn Any>, TrafficReading)>,
    /// Of handshakes, and of requests.
    pub causes: [Vec<Tally>; 2],
}

struct Started(Instant);

impl Default for Started {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl History {
    /// To be called every [`INTERVAL`].
    pub fn sample(&mut self, workers: &[Arc<Metrics>], process: &ProcessState, now: Instant) {
        let totals = Totals::read(workers);
        let (earlier, Started(then)) = &self.last;
        let point = totals.since(earlier, (now - *then).as_secs_f64());
        self.last = (totals, Started(now));
        if self.points.len() == MOST_POINTS {
            self.points.pop_front();
        }
        self.points.push_back(point);
        if now - self.baselines[1].at.0 >= BASELINE_INTERVAL {
            self.baselines.swap(0, 1);
            self.baselines[1] = Baseline::read(workers, process, now);
        }
    }

    pub(super) fn points(&self) -> impl Iterator<Item = &Point> {
        self.points.iter()
    }

    pub(super) fn baseline(&self) -> &Baseline {
        &self.baselines[0]
    }
}

impl Totals {
    pub fn read(workers: &[Arc<Metrics>]) -> Self {
        let signing = |id: ProviderId| {
            [Counters::jobs, Counters::batches].map(|read: fn(&Counters, _, _) -> u64| {
                let algorithms = id.algorithms().iter().filter(|it| it.signs());
                let each = |&algorithm| {
                    workers
                        .iter()
                        .map(move |it| read(&it.signing, id, algorithm))
                };
                algorithms.flat_map(each).sum()
            })
        };
        Self {
            counts: COUNTS.map(|(_, count)| workers.iter().map(|it| count(it)).sum()),
            signing: ProviderId::ALL.map(signing),
            latencies: request_latencies(workers),
        }
    }

    /// The sum of the counts whose names have `part`.
    pub fn sum(&self, part: &str) -> u64 {
        let counts = COUNTS.iter().zip(self.counts);
        counts
            .filter(|((name, _), _)| name.contains(part))
            .map(|(_, count)| count)
            .sum()
    }

    /// With the counts divided by `seconds`.
    pub fn since(&self, earlier: &Self, seconds: f64) -> Point {
        let rates = (COUNTS.iter().zip(self.counts).zip(earlier.counts))
            .map(|((&(name, _), now), then)| (name, Some((now - then) as f64 / seconds)));
        let signing = ProviderId::ALL
            .iter()
            .zip(self.signing)
            .zip(earlier.signing);
        let batch_sizes = signing.map(|((id, now), then)| {
            let [signatures, batches] = [0, 1].map(|at| (now[at] - then[at]) as f64);
            (id.name(), (batches > 0.0).then(|| signatures / batches))
        });
        let Times { median, p99, .. } = Times::of(&self.latencies.since(&earlier.latencies));
        let time = UNIX_EPOCH.elapsed().ok().map(|time| time.as_secs_f64());
        let all =
            rates
                .chain(batch_sizes)
                .chain([("median", median), ("p99", p99), ("time", time)]);
        Point(
            all.filter_map(|(name, value)| Some((name, value?)))
                .collect(),
        )
    }
}

impl Serialize for Point {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

impl Baseline {
    fn read(workers: &[Arc<Metrics>], process: &ProcessState, now: Instant) -> Self {
        let mut baseline = Self {
            at: Started(now),
            totals: Totals::read(workers),
            traffic: HashMap::new(),
            causes: [handshake_failures(workers), request_errors(workers)],
        };
        if let Some((inventory, _)) = &*process.inventory.borrow() {
            for site in inventory.sites().iter() {
                baseline.keep(&site.metrics, site.metrics.read().map(|it| it.traffic));
                (site.routes.iter()).for_each(|route| baseline.keep(route, route.read()));
            }
            for BackendState { addresses, .. } in inventory.backends() {
                (addresses.iter()).for_each(|it| baseline.keep(&it.metrics, it.metrics.read()));
            }
        }
        baseline
    }

    fn keep<T: Any>(&mut self, metrics: &Arc<T>, reading: Option<TrafficReading>) {
        if let Some(reading) = reading {
            let weak: Weak<T> = Arc::downgrade(metrics);
            (self.traffic).insert(Arc::as_ptr(metrics).addr(), (weak, reading));
        }
    }

    /// In seconds.
    pub fn age(&self) -> f64 {
        self.at.0.elapsed().as_secs_f64()
    }

    /// The requests, and their times, that `metrics` have counted since.
    pub fn recent<T>(&self, metrics: &Arc<T>, mut now: TrafficReading) -> TrafficReading {
        if let Some((_, then)) = self.traffic.get(&Arc::as_ptr(metrics).addr()) {
            (now.requests.iter_mut().zip(then.requests)).for_each(|(now, then)| *now -= then);
            now.queue_micros -= then.queue_micros;
            now.latencies = now.latencies.since(&then.latencies);
        }
        now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_minutes_are_kept_and_what_is_older_is_not_recent() {
        let (workers, process) = ([Arc::<Metrics>::default()], ProcessState::default());
        let (mut history, start) = (History::default(), Instant::now());
        for tick in 1..=400 {
            workers[0].count_request(Version::Http2, 500, None);
            history.sample(&workers, &process, start + INTERVAL * tick);
            let recent = u64::from(tick) - history.baseline().totals.sum("server_errors");
            assert!(
                (tick.min(75).into()..=150).contains(&recent),
                "{tick}: {recent}"
            );
        }
        assert_eq!(history.points().count(), 150);
        assert!(history.points().all(|it| it.0.contains(&("http2", 0.5))));
    }
}
