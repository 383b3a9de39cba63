//! Decides which of the workers' submissions a GPU signs together, and when. It does no I/O
//! and reads no clock.
//!
//! An idle GPU starts at once. A busy one gathers until it has the peak batch, or for the time
//! that keeps its streams evenly staggered. So batches grow with load and cost nothing without it.

use crate::cost_curve::CostCurve;
use crate::{Estimate, STREAMS, Variant};
use manyshake_kernels::rsa::Size;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A batch has hung when it has taken this long, and `HANG_FACTOR` times what was expected.
const HANG_FLOOR: Duration = Duration::from_millis(500);
const HANG_FACTOR: u32 = 10;
/// How often a batch that may have finished is looked at, in the time of a lone job.
const POLLS: u32 = 16;

/// The curve of each key size, for the sizes that were measured.
pub(crate) type CostCurves = [Option<CostCurve>; 3];

pub(crate) struct GpuScheduler<'a, Submission> {
    queues: Vec<SizeQueue<'a, Submission>>,
    running: [Option<RunningBatch>; STREAMS],
    /// Until then, a busy GPU waits for a peak batch.
    gathers_until: Instant,
}

/// A batch to start now.
pub(crate) struct BatchLaunch<Submission> {
    pub(crate) stream: usize,
    pub(crate) variant: Variant,
    pub(crate) submissions: Vec<Submission>,
}

/// The submissions that wait with keys of one size.
struct SizeQueue<'a, Submission> {
    size: usize,
    curve: &'a CostCurve,
    jobs: usize,
    submissions: VecDeque<(Instant, usize, Submission)>,
}

struct RunningBatch {
    jobs: usize,
    work: Duration,
    earliest_end: Instant,
    poll: Duration,
    deadline: Instant,
}

/// What a new job can expect of a GPU that has `backlog` of [`CostCurve::work`] to do.
pub(crate) fn estimate(curve: &CostCurve, backlog: Duration) -> Estimate {
    let gathering = if backlog.is_zero() {
        Duration::ZERO
    } else {
        stagger(curve)
    };
    Estimate {
        unloaded: curve.latency(),
        wait: gathering + backlog + curve.latency(),
    }
}

/// How long something that is expected to take this long may take.
pub(crate) fn timeout(expected: Duration) -> Duration {
    HANG_FLOOR + expected * HANG_FACTOR
}

/// The time between launches that leaves one stream free when batches are small.
fn stagger(curve: &CostCurve) -> Duration {
    curve.latency() / (STREAMS as u32 - 1)
}

impl<'a, Submission> GpuScheduler<'a, Submission> {
    pub(crate) fn new(curves: &'a CostCurves, now: Instant) -> Self {
        let queue = |(size, curve): (usize, &'a Option<CostCurve>)| {
            Some(SizeQueue {
                size,
                curve: curve.as_ref()?,
                jobs: 0,
                submissions: VecDeque::new(),
            })
        };
        Self {
            queues: curves.iter().enumerate().filter_map(queue).collect(),
            running: Default::default(),
            gathers_until: now,
        }
    }

    /// Adds a submission of `jobs`. One of a size that has no curve is dropped.
    pub(crate) fn push(&mut self, size: Size, jobs: usize, submission: Submission, now: Instant) {
        if let Some(queue) = self
            .queues
            .iter_mut()
            .find(|queue| queue.size == size as usize)
        {
            queue.jobs += jobs;
            queue.submissions.push_back((now, jobs, submission));
        }
    }

    /// Takes the batch to start now, if one is due: that of the oldest submission.
    pub(crate) fn next_launch(&mut self, now: Instant) -> Option<BatchLaunch<Submission>> {
        let stream = self.running.iter().position(Option::is_none)?;
        let running = || self.running.iter().flatten();
        let has_gathered = running().next().is_none() || now >= self.gathers_until;
        let waiting = self.queues.iter_mut().filter(|queue| queue.jobs > 0);
        let queue = waiting.min_by_key(|queue| queue.submissions[0].0)?;
        if !has_gathered && queue.jobs < queue.curve.peak_batch() {
            return None;
        }

        let (curve, (jobs, submissions)) = (queue.curve, queue.take_batch());
        let variant = curve.variant(jobs + running().map(|batch| batch.jobs).sum::<usize>());
        let work = curve.work(jobs);
        let backlog = work + running().map(|batch| batch.work).sum::<Duration>();
        self.running[stream] = Some(RunningBatch {
            jobs,
            work,
            earliest_end: now + curve.latency().max(work),
            poll: curve.latency() / POLLS,
            deadline: now + timeout(curve.latency() + backlog),
        });
        self.gathers_until = now + stagger(curve);
        Some(BatchLaunch {
            stream,
            variant,
            submissions,
        })
    }

    pub(crate) fn finish(&mut self, stream: usize) {
        self.running[stream] = None;
    }

    pub(crate) fn has_hung(&self, now: Instant) -> bool {
        self.running
            .iter()
            .flatten()
            .any(|batch| now >= batch.deadline)
    }

    /// When to look again for finished batches and new submissions. `None` means that the GPU is
    /// idle, and only a submission can change that.
    pub(crate) fn next_poll(&self, now: Instant) -> Option<Instant> {
        let has_free_stream = self.running.iter().any(Option::is_none);
        let look = |batch: &RunningBatch| {
            let mut next = batch.earliest_end;
            if has_free_stream {
                next = next.min(self.gathers_until);
            }
            next.max(now + batch.poll)
        };
        self.running.iter().flatten().map(look).min()
    }
}

impl<Submission> SizeQueue<'_, Submission> {
    /// The oldest submission, and as many more as keep within the peak batch.
    fn take_batch(&mut self) -> (usize, Vec<Submission>) {
        let (mut jobs, mut submissions, peak) = (0, Vec::new(), self.curve.peak_batch());
        while let Some((_, more, submission)) = self
            .submissions
            .pop_front_if(|(_, more, _)| jobs == 0 || jobs + *more <= peak)
        {
            jobs += more;
            submissions.push(submission);
        }
        self.jobs -= jobs;
        (jobs, submissions)
    }
}
