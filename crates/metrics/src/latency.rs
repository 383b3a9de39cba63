//! Histograms of times, fine enough to read a median or a 99th percentile from.

use crate::counter::Counter;
use std::sync::OnceLock;
use std::time::Duration;

/// The upper bounds of a decade's buckets, in hundredths of its start. None is 15 % above the one
/// before, and every bound of a Prometheus histogram is among them.
const STEPS: [u64; 20] = [
    110, 125, 140, 160, 180, 200, 225, 250, 280, 315, 355, 400, 450, 500, 550, 600, 680, 770, 880,
    1000,
];
/// From 10 µs to 10,000 s. What lies outside goes into the nearest bucket.
const DECADES: usize = 9;
const BUCKETS: usize = DECADES * STEPS.len();

/// The longest time in each bucket, in microseconds.
const BOUNDS: [u64; BUCKETS] = {
    let (mut bounds, mut at) = ([0; BUCKETS], 0);
    while at < BUCKETS {
        bounds[at] = STEPS[at % STEPS.len()] * 10_u64.pow((at / STEPS.len()) as u32) / 10;
        at += 1;
    }
    bounds
};

/// A time whose bucket has been found, to be counted in several histograms.
#[derive(Clone, Copy)]
pub struct Latency {
    micros: u64,
    bucket: usize,
}

impl From<Duration> for Latency {
    #[inline]
    fn from(time: Duration) -> Self {
        let micros = time.as_micros() as u64;
        let bucket = BOUNDS.partition_point(|&bound| bound < micros);
        Self {
            micros,
            bucket: bucket.min(BUCKETS - 1),
        }
    }
}

impl Latency {
    /// A route with such a median is slow.
    pub(crate) const SLOW: Duration = Duration::from_secs(1);

    #[inline]
    pub(crate) fn is_slow(self) -> bool {
        self.micros >= Self::SLOW.as_micros() as u64
    }
}

/// One thread adds to it. It has memory only for the decades that it has met.
#[derive(Default)]
pub(crate) struct Histogram {
    micros: Counter,
    decades: [OnceLock<Box<[Counter; STEPS.len()]>>; DECADES],
}

impl Histogram {
    #[inline]
    pub(crate) fn add(&self, Latency { micros, bucket }: Latency) {
        let decade = self.decades[bucket / STEPS.len()].get_or_init(Box::default);
        decade[bucket % STEPS.len()].add(1);
        self.micros.add(micros);
    }
}

/// Histograms as read at one moment, and added up.
#[derive(Clone, Default)]
pub struct Latencies {
    /// The sum of all the times.
    pub micros: u64,
    /// Each bucket that has any, in order, with its count.
    counts: Vec<(usize, u64)>,
}

impl Latencies {
    pub(crate) fn read<'a>(histograms: impl Iterator<Item = &'a Histogram> + Clone) -> Self {
        let mut counts = Vec::new();
        for decade in 0..DECADES {
            let mut sums = None;
            for own in histograms.clone().filter_map(|it| it.decades[decade].get()) {
                let sums = sums.get_or_insert([0; STEPS.len()]);
                (sums.iter_mut().zip(&**own)).for_each(|(sum, count)| *sum += count.get());
            }
            let numbered = (decade * STEPS.len()..).zip(sums.into_iter().flatten());
            counts.extend(numbered.filter(|&(_, count)| count > 0));
        }
        let micros = histograms.map(|it| it.micros.get()).sum();
        Self { micros, counts }
    }

    /// How many times there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().map(|&(_, count)| count).sum()
    }

    /// The time that `share` of them did not exceed, within 7 %. `None` if there are none.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let (wanted, mut so_far) = (share * self.count() as f64, 0);
        let (from, to, _) = self.buckets().find(|&(.., count)| {
            so_far += count;
            so_far as f64 >= wanted
        })?;
        Some(Duration::from_micros(from.midpoint(to)))
    }

    /// What has been added since `earlier` was read from the same histograms.
    pub fn since(&self, earlier: &Self) -> Self {
        let before = |bucket| {
            let found = earlier.counts.binary_search_by_key(&bucket, |it| it.0);
            found.map_or(0, |at| earlier.counts[at].1)
        };
        let counts = self.counts.iter();
        let added = counts.map(|&(bucket, count)| (bucket, count.saturating_sub(before(bucket))));
        Self {
            micros: self.micros.saturating_sub(earlier.micros),
            counts: added.filter(|&(_, count)| count > 0).collect(),
        }
    }

    /// Each bucket that has any: its bounds in microseconds, and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        let from = |bucket: usize| bucket.checked_sub(1).map_or(0, |before| BOUNDS[before]);
        (self.counts.iter()).map(move |&(bucket, count)| (from(bucket), BOUNDS[bucket], count))
    }

    /// The count up to each of `bounds` from the one before, and then that of the rest.
    pub(crate) fn coarse(&self, bounds: &[Bound]) -> impl Iterator<Item = u64> {
        let mut buckets = self.buckets().peekable();
        let limits = bounds.iter().map(|bound| bound.0).chain([u64::MAX]);
        limits.map(move |limit| {
            let within = std::iter::from_fn(|| buckets.next_if(|&(_, to, _)| to <= limit));
            within.map(|(.., count)| count).sum()
        })
    }
}

/// A bound of a Prometheus histogram, in microseconds and as its `le`.
pub(crate) type Bound = (u64, &'static str);

/// For the histograms of the whole process.
pub(crate) const PROCESS_BOUNDS: &[Bound] = &[
    (250, "0.00025"),
    (500, "0.0005"),
    (1_000, "0.001"),
    (2_500, "0.0025"),
    (5_000, "0.005"),
    (10_000, "0.01"),
    (25_000, "0.025"),
    (50_000, "0.05"),
    (100_000, "0.1"),
    (250_000, "0.25"),
    (500_000, "0.5"),
    (1_000_000, "1"),
    (2_500_000, "2.5"),
    (5_000_000, "5"),
    (10_000_000, "10"),
    (60_000_000, "60"),
];

/// For sites and addresses. Each costs a series for every one of them, and there may be thousands.
pub(crate) const FEW_BOUNDS: &[Bound] = &[
    (5_000, "0.005"),
    (25_000, "0.025"),
    (100_000, "0.1"),
    (250_000, "0.25"),
    (1_000_000, "1"),
    (2_500_000, "2.5"),
    (10_000_000, "10"),
    (60_000_000, "60"),
];

#[cfg(test)]
mod tests {
    use super::*;

    fn of(times: impl IntoIterator<Item = u64>) -> Latencies {
        let workers = [Histogram::default(), Histogram::default()];
        for (micros, worker) in times.into_iter().zip(workers.iter().cycle()) {
            worker.add(Duration::from_micros(micros).into());
        }
        Latencies::read(workers.iter())
    }

    #[test]
    fn any_fixed_delay_is_read_back_within_seven_percent() {
        let edges = BOUNDS.into_iter().flat_map(|bound| [bound, bound + 1]);
        for micros in edges.filter(|micros| (100..=3_600_000_000).contains(micros)) {
            for share in [0.5, 0.99] {
                let read = of([micros; 3]).quantile(share).unwrap().as_micros();
                let error = (read as f64 / micros as f64 - 1.0).abs();
                assert!(error < 0.072, "{micros} reads {read}");
            }
        }
    }

    #[test]
    fn a_slow_few_show_in_the_tail_and_in_what_is_new() {
        let (earlier, slow) = (of([1_000; 97]), [11_000_000; 3]);
        let all = of([1_000; 97].into_iter().chain(slow));
        let millis = |it: &Latencies, share| it.quantile(share).map(|time| time.as_millis());
        assert_eq!(millis(&all, 0.5), Some(0));
        assert_eq!(millis(&all, 0.99), Some(10_500));
        let new = all.since(&earlier);
        assert_eq!((new.count(), new.micros), (3, 33_000_000));
        assert_eq!(millis(&all.since(&all), 0.5), None);
    }

    #[test]
    fn the_buckets_for_prometheus_are_exact() {
        for bounds in [PROCESS_BOUNDS, FEW_BOUNDS] {
            assert!((bounds.iter()).all(|it| (it.0 as f64 / 1e6).to_string() == it.1));
            let edges = bounds.iter().flat_map(|bound| [bound.0, bound.0 + 1]);
            let all = of(edges.chain([0, u64::MAX / 2]));
            assert!(all.coarse(bounds).eq(vec![2; bounds.len() + 1]));
        }
    }
}
