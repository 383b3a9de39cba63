//! Decides which of the workers' parcels of jobs a GPU signs together, and when. It does no I/O
//! and reads no clock.
//!
//! An idle GPU starts at once. A busy one gathers until it has the peak batch, or for the time
//! that keeps its streams evenly staggered. So batches grow with load and cost nothing without it.

use crate::curve::Curve;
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
pub(crate) type Curves = [Option<Curve>; 3];

pub(crate) struct Dispatcher<'a, Parcel> {
    lines: Vec<Line<'a, Parcel>>,
    flights: [Option<Flight>; STREAMS],
    /// Until then, a busy GPU waits for a peak batch.
    gathers_until: Instant,
}

/// A batch to start now.
pub(crate) struct Launch<Parcel> {
    pub(crate) stream: usize,
    pub(crate) variant: Variant,
    pub(crate) parcels: Vec<Parcel>,
}

/// The parcels that wait with keys of one size.
struct Line<'a, Parcel> {
    size: usize,
    curve: &'a Curve,
    jobs: usize,
    parcels: VecDeque<(Instant, usize, Parcel)>,
}

struct Flight {
    jobs: usize,
    work: Duration,
    earliest_end: Instant,
    poll: Duration,
    deadline: Instant,
}

/// What a new job can expect of a GPU that has `backlog` of [`Curve::work`] to do.
pub(crate) fn estimate(curve: &Curve, backlog: Duration) -> Estimate {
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
pub(crate) fn patience(expected: Duration) -> Duration {
    HANG_FLOOR + expected * HANG_FACTOR
}

/// The time between launches that leaves one stream free when batches are small.
fn stagger(curve: &Curve) -> Duration {
    curve.latency() / (STREAMS as u32 - 1)
}

impl<'a, Parcel> Dispatcher<'a, Parcel> {
    pub(crate) fn new(curves: &'a Curves, now: Instant) -> Self {
        let line = |(size, curve): (usize, &'a Option<Curve>)| {
            Some(Line {
                size,
                curve: curve.as_ref()?,
                jobs: 0,
                parcels: VecDeque::new(),
            })
        };
        Self {
            lines: curves.iter().enumerate().filter_map(line).collect(),
            flights: Default::default(),
            gathers_until: now,
        }
    }

    /// Adds a parcel of `jobs`. One of a size that has no curve is dropped.
    pub(crate) fn push(&mut self, size: Size, jobs: usize, parcel: Parcel, now: Instant) {
        if let Some(line) = self
            .lines
            .iter_mut()
            .find(|line| line.size == size as usize)
        {
            line.jobs += jobs;
            line.parcels.push_back((now, jobs, parcel));
        }
    }

    /// Takes the batch to start now, if one is due: that of the oldest parcel.
    pub(crate) fn next_launch(&mut self, now: Instant) -> Option<Launch<Parcel>> {
        let stream = self.flights.iter().position(Option::is_none)?;
        let flying = || self.flights.iter().flatten();
        let has_gathered = flying().next().is_none() || now >= self.gathers_until;
        let waiting = self.lines.iter_mut().filter(|line| line.jobs > 0);
        let line = waiting.min_by_key(|line| line.parcels[0].0)?;
        if !has_gathered && line.jobs < line.curve.peak_batch() {
            return None;
        }

        let (curve, (jobs, parcels)) = (line.curve, line.take_batch());
        let variant = curve.variant(jobs + flying().map(|flight| flight.jobs).sum::<usize>());
        let work = curve.work(jobs);
        let backlog = work + flying().map(|flight| flight.work).sum::<Duration>();
        self.flights[stream] = Some(Flight {
            jobs,
            work,
            earliest_end: now + curve.latency().max(work),
            poll: curve.latency() / POLLS,
            deadline: now + patience(curve.latency() + backlog),
        });
        self.gathers_until = now + stagger(curve);
        Some(Launch {
            stream,
            variant,
            parcels,
        })
    }

    pub(crate) fn finish(&mut self, stream: usize) {
        self.flights[stream] = None;
    }

    pub(crate) fn has_hung(&self, now: Instant) -> bool {
        self.flights
            .iter()
            .flatten()
            .any(|flight| now >= flight.deadline)
    }

    /// When to look again for finished batches and new parcels. `None` means that the GPU is idle,
    /// and only a parcel can change that.
    pub(crate) fn next_look(&self, now: Instant) -> Option<Instant> {
        let has_free_stream = self.flights.iter().any(Option::is_none);
        let look = |flight: &Flight| {
            let mut next = flight.earliest_end;
            if has_free_stream {
                next = next.min(self.gathers_until);
            }
            next.max(now + flight.poll)
        };
        self.flights.iter().flatten().map(look).min()
    }
}

impl<Parcel> Line<'_, Parcel> {
    /// The oldest parcel, and as many more as keep within the peak batch.
    fn take_batch(&mut self) -> (usize, Vec<Parcel>) {
        let (mut jobs, mut parcels, peak) = (0, Vec::new(), self.curve.peak_batch());
        while let Some((_, more, parcel)) = self
            .parcels
            .pop_front_if(|(_, more, _)| jobs == 0 || jobs + *more <= peak)
        {
            jobs += more;
            parcels.push(parcel);
        }
        self.jobs -= jobs;
        (jobs, parcels)
    }
}
