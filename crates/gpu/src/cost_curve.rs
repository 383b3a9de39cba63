//! How long a GPU takes for batches of one key size, as measured.

use crate::Variant;
use std::time::Duration;

/// Each measured batch is this many times as large as the one before.
const STEP: usize = 4;
/// A larger batch is worth its wait only if it makes this many times the signatures a second.
const WORTHWHILE: f64 = 1.15;
/// Handshakes should not wait for batches that take this long, so larger ones are not timed.
const TOO_SLOW: Duration = Duration::from_millis(50);

/// Measurements from one job up to the peak batch, beyond which the rate hardly grows.
#[derive(Clone, Debug)]
pub(crate) struct CostCurve(Vec<Measurement>);

#[derive(Clone, Copy, Debug)]
struct Measurement {
    jobs: usize,
    /// The quicker one.
    variant: Variant,
    time: Duration,
}

impl CostCurve {
    /// Has ever larger batches timed, up to `capacity`. No one timing that was disturbed can end
    /// that early, or rule a variant out.
    pub(crate) fn measure<E>(
        capacity: usize,
        mut time: impl FnMut(Variant, usize) -> Result<Duration, E>,
    ) -> Result<Self, E> {
        let smaller = |&jobs: &usize| (jobs > 1).then(|| (jobs / STEP).max(1));
        let ladder: Vec<_> = std::iter::successors(Some(capacity), smaller).collect();
        let mut points: Vec<Measurement> = Vec::new();
        for &jobs in ladder.iter().rev() {
            let mut point = |variant| {
                time(variant, jobs).map(|time| Measurement {
                    jobs,
                    variant,
                    time,
                })
            };
            let mut best = point(Variant::Throughput)?;
            // Once it has lost twice running, the latency variant only falls further behind.
            let has_lost =
                |two: &[Measurement; 2]| two.iter().all(|p| p.variant == Variant::Throughput);
            if !points.last_chunk().is_some_and(has_lost) {
                best = std::cmp::min_by_key(best, point(Variant::Latency)?, |point| point.time);
            }
            points.push(best);
            if points
                .last_chunk()
                .is_some_and(|[a, b]| a.time.min(b.time) > TOO_SLOW)
            {
                break;
            }
        }
        let lowest = points
            .iter()
            .map(Measurement::cost)
            .min()
            .unwrap_or_default();
        let is_far = |point: &&Measurement| point.cost() > lowest.mul_f64(WORTHWHILE);
        points.truncate(points.iter().take_while(is_far).count() + 1);
        Ok(Self(points))
    }

    pub(crate) fn peak_batch(&self) -> usize {
        self.peak().jobs
    }

    /// The time for a lone job on an idle GPU.
    pub(crate) fn latency(&self) -> Duration {
        // A larger batch is quicker only if the timing of the smaller was disturbed.
        self.0
            .iter()
            .map(|point| point.time)
            .fold(Duration::MAX, Duration::min)
    }

    /// How much of the GPU's time these jobs take when it is kept full.
    pub(crate) fn work(&self, jobs: usize) -> Duration {
        self.peak().cost() * jobs as u32
    }

    /// The variant for a GPU that has this many jobs in all.
    pub(crate) fn variant(&self, jobs: usize) -> Variant {
        let covering = self.0.iter().find(|point| point.jobs >= jobs);
        covering.map_or(Variant::Throughput, |point| point.variant)
    }

    fn peak(&self) -> Measurement {
        self.0[self.0.len() - 1]
    }
}

impl Measurement {
    fn cost(&self) -> Duration {
        self.time / self.jobs as u32
    }
}
