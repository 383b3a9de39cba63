//! Workers, an [`Offload`] for each, and one GPU's [`GpuScheduler`], in simulated time. The GPU is a
//! made-up model, so no figure here is a GPU figure.

use crate::cost_curve::CostCurve;
use crate::scheduler::{CostCurves, GpuScheduler, estimate};
use crate::{Offload, STREAMS, Variant};
use manyshake_kernels::rsa::Size;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_micros(10);
const WORKERS: usize = 16;
const CPU_COST: Duration = Duration::from_micros(300);
/// Signatures a second, with every worker doing nothing else.
const CPU_RATE: f64 = WORKERS as f64 / CPU_COST.as_secs_f64();
const CAPACITY: usize = 4096;
const MILLISECOND: Duration = Duration::from_millis(1);

/// A GPU that needs `latency` for any batch, and `cost` for each job once it is full.
#[derive(Clone, Copy)]
struct GpuModel {
    latency: Duration,
    cost: Duration,
}

const FAST: GpuModel = GpuModel {
    latency: Duration::from_millis(2),
    cost: Duration::from_micros(1),
};
/// About as fast as the workers together.
const WEAK: GpuModel = GpuModel {
    latency: Duration::from_millis(4),
    cost: Duration::from_micros(20),
};

/// When a job came, how long it took, and whether the GPU signed it.
type Record = (Duration, Duration, bool);

#[derive(Default)]
struct Simulated {
    jobs: Vec<Record>,
    batches: Vec<usize>,
}

impl GpuModel {
    /// The least time and the work of a batch. The latency variant is quicker but costs more.
    fn batch(self, variant: Variant, jobs: usize) -> (Duration, Duration) {
        match variant {
            Variant::Latency => (self.latency, 2 * self.cost * jobs as u32),
            Variant::Throughput => (self.latency * 3 / 2, self.cost * jobs as u32),
        }
    }

    fn curve(self) -> CostCurve {
        let time = |variant, jobs| {
            let (least, work) = self.batch(variant, jobs);
            Ok::<_, Infallible>(least.max(work))
        };
        CostCurve::measure(CAPACITY, time).unwrap()
    }

    /// Runs until all of `arrivals`, each a time and a worker, have been signed.
    fn simulate(self, mut arrivals: VecDeque<(Duration, usize)>) -> Simulated {
        let (start, total, curve) = (Instant::now(), arrivals.len(), self.curve());
        let curves: CostCurves = [Some(curve.clone()), None, None];
        let mut scheduler = GpuScheduler::new(&curves, start);
        let mut workers: [(Offload, Duration); WORKERS] = Default::default();
        let mut streams: [Option<(Duration, Vec<Duration>)>; STREAMS] = Default::default();
        let (mut outcome, mut on_gpu) = (Simulated::default(), 0);
        let (mut time, mut gpu_free, mut look) = (Duration::ZERO, Duration::ZERO, None);
        while outcome.jobs.len() < total {
            let now = start + time;
            while let Some((_, worker)) = arrivals.pop_front_if(|(at, _)| *at <= time) {
                let (offload, free) = &mut workers[worker];
                let queued = free.saturating_sub(time).div_duration_f64(CPU_COST) as usize;
                if offload.prefers_gpu(now, CPU_COST, queued, estimate(&curve, curve.work(on_gpu)))
                {
                    scheduler.push(Size::Rsa2048, 1, time, now);
                    on_gpu += 1;
                } else {
                    *free = time.max(*free) + CPU_COST;
                    outcome.jobs.push((time, *free - time, false));
                }
            }
            if look.is_none_or(|look| now >= look) {
                for (number, stream) in streams.iter_mut().enumerate() {
                    if let Some((_, jobs)) = stream.take_if(|(end, _)| *end <= time) {
                        scheduler.finish(number);
                        on_gpu -= jobs.len();
                        outcome
                            .jobs
                            .extend(jobs.iter().map(|&came| (came, time - came, true)));
                    }
                }
                assert!(!scheduler.has_hung(now));
                while let Some(launch) = scheduler.next_launch(now) {
                    let (least, work) = self.batch(launch.variant, launch.submissions.len());
                    gpu_free = gpu_free.max(time) + work;
                    outcome.batches.push(launch.submissions.len());
                    let batch = (gpu_free.max(time + least), launch.submissions);
                    assert!(streams[launch.stream].replace(batch).is_none());
                }
                look = scheduler.next_poll(now);
            }
            time += TICK;
        }
        outcome
    }
}

impl Simulated {
    fn gpu_share(&self, since: Duration) -> f64 {
        let recent = || self.jobs.iter().filter(|(came, ..)| *came >= since);
        recent().filter(|(.., on_gpu)| *on_gpu).count() as f64 / recent().count() as f64
    }

    fn longest_wait(&self) -> Duration {
        self.jobs.iter().map(|(_, wait, _)| *wait).max().unwrap()
    }

    fn mean_batch(&self) -> usize {
        self.batches.iter().sum::<usize>() / self.batches.len()
    }
}

/// Random arrivals at `rate` a second, over a span of milliseconds.
fn steady(rate: f64, span: std::ops::Range<u32>) -> VecDeque<(Duration, usize)> {
    let (mut rng, mut time) = (fastrand::Rng::with_seed(1), MILLISECOND * span.start);
    let next = || {
        time += Duration::from_secs_f64(-(1.0 - rng.f64()).ln() / rate);
        (time < MILLISECOND * span.end).then(|| (time, rng.usize(..WORKERS)))
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn measuring_finds_the_peak_batch_and_where_the_variants_cross() {
    let (fast, weak) = (FAST.curve(), WEAK.curve());
    assert_eq!((fast.peak_batch(), weak.peak_batch()), (4096, 1024));
    assert_eq!(fast.latency(), FAST.latency);
    assert_eq!(fast.work(1000), 1000 * FAST.cost);
    assert_eq!(fast.variant(1024), Variant::Latency);
    assert_eq!(fast.variant(1025), Variant::Throughput);
    assert_eq!(weak.variant(256), Variant::Throughput);
}

#[test]
fn one_disturbed_step_does_not_spoil_the_curve() {
    for disturbed in [1, 4, 16, 64, 256, 1024] {
        let time = |variant, jobs| {
            let (least, work) = FAST.batch(variant, jobs);
            let is_disturbed = jobs == disturbed;
            let delay = if variant == Variant::Latency { 90 } else { 50 };
            Ok::<_, Infallible>(least.max(work) + MILLISECOND * delay * is_disturbed.into())
        };
        let curve = CostCurve::measure(CAPACITY, time).unwrap();
        assert_eq!(
            (curve.peak_batch(), curve.latency()),
            (CAPACITY, FAST.latency)
        );
        let other = if disturbed == 256 { 1024 } else { 256 };
        assert_eq!(curve.variant(other), Variant::Latency);
    }
}

#[test]
fn a_slow_gpu_does_not_hold_the_start_up_with_large_batches() {
    let mut largest = 0;
    let time = |_, jobs| {
        largest = jobs;
        Ok::<_, Infallible>(10 * MILLISECOND * jobs as u32)
    };
    CostCurve::measure(CAPACITY, time).unwrap();
    assert_eq!(largest, 64);
}

#[test]
fn light_load_stays_on_the_cpu() {
    let outcome = FAST.simulate(steady(CPU_RATE / 20.0, 0..500));
    assert_eq!(outcome.gpu_share(Duration::ZERO), 0.0);
    assert!(outcome.longest_wait() < FAST.latency);
}

#[test]
fn a_burst_goes_to_the_gpu_from_its_break_even_on() {
    let burst = |model: GpuModel, jobs| model.simulate(vec![(Duration::ZERO, 0); jobs].into());
    let kept = |outcome: &Simulated| outcome.jobs.iter().filter(|(.., on_gpu)| !on_gpu).count();
    assert!(burst(FAST, 3).batches.is_empty());
    let outcome = burst(FAST, 1000);
    assert!((3..=7).contains(&kept(&outcome)), "{}", kept(&outcome));
    assert!(outcome.longest_wait() < 2 * FAST.latency);
    assert!(kept(&burst(WEAK, 20)) > kept(&burst(FAST, 20)));
}

#[test]
fn heavy_load_leaves_the_cpu_altogether_and_batches_grow_with_it() {
    let outcomes = [1.0, 4.0, 15.0].map(|load| FAST.simulate(steady(load * CPU_RATE, 0..100)));
    for outcome in &outcomes {
        assert!(outcome.gpu_share(20 * MILLISECOND) > 0.97);
        assert!(outcome.longest_wait() < 4 * FAST.latency);
    }
    let batches = outcomes.map(|outcome| outcome.mean_batch());
    assert!(batches[0] > WORKERS && batches[1] > 3 * batches[0] && batches[2] > 3 * batches[1]);
}

#[test]
fn the_cpu_takes_over_again_soon_after_the_load() {
    let mut arrivals = steady(4.0 * CPU_RATE, 0..100);
    arrivals.extend(steady(CPU_RATE / 20.0, 100..300));
    assert_eq!(FAST.simulate(arrivals).gpu_share(115 * MILLISECOND), 0.0);
}

#[test]
fn a_load_that_neither_can_carry_alone_is_shared() {
    let both = CPU_RATE + 1.0 / WEAK.cost.as_secs_f64();
    let outcome = WEAK.simulate(steady(0.8 * both, 0..500));
    assert!((0.4..0.7).contains(&outcome.gpu_share(100 * MILLISECOND)));
    assert!(outcome.longest_wait() < 10 * WEAK.latency);
}

#[test]
fn overload_keeps_both_at_full_speed() {
    let both = CPU_RATE + 1.0 / WEAK.cost.as_secs_f64();
    let outcome = WEAK.simulate(steady(2.0 * both, 0..200));
    assert_eq!(
        outcome.batches.iter().max(),
        Some(&WEAK.curve().peak_batch())
    );
    let end = 200 * MILLISECOND;
    let in_time = outcome
        .jobs
        .iter()
        .filter(|(came, wait, _)| *came + *wait <= end);
    assert!(in_time.count() as f64 > 0.85 * both * end.as_secs_f64());
}

#[test]
fn sizes_never_share_a_batch_and_the_oldest_goes_first() {
    let (curves, start) = ([(); 3].map(|()| Some(FAST.curve())), Instant::now());
    let mut scheduler = GpuScheduler::new(&curves, start);
    for (size, submission) in [Size::Rsa4096, Size::Rsa2048, Size::Rsa4096]
        .into_iter()
        .zip(0..)
    {
        scheduler.push(size, 1, submission, start + TICK * submission);
    }
    let mut next = |after| {
        scheduler
            .next_launch(start + after)
            .map(|launch| launch.submissions)
    };
    assert_eq!(next(MILLISECOND), Some(vec![0, 2]));
    assert_eq!(next(MILLISECOND + TICK), None);
    assert_eq!(next(2 * MILLISECOND), Some(vec![1]));
}

#[test]
fn a_batch_that_never_finishes_has_hung_within_a_second() {
    let (curves, start) = ([Some(FAST.curve()), None, None], Instant::now());
    let mut scheduler = GpuScheduler::new(&curves, start);
    scheduler.push(Size::Rsa2048, 1, (), start);
    let stream = scheduler.next_launch(start).unwrap().stream;
    assert!(!scheduler.has_hung(start + 100 * MILLISECOND));
    assert!(scheduler.has_hung(start + 1000 * MILLISECOND));
    scheduler.finish(stream);
    assert!(!scheduler.has_hung(start + 1000 * MILLISECOND));
    assert_eq!(scheduler.next_poll(start), None);
}
