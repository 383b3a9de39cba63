//! Decides which jobs are signed together, and when. It does no I/O and reads no clock.
//!
//! A batch goes when its lanes are full, when the worker has nothing else to do, or when its
//! oldest job has waited [`PATIENCE`]. So batches grow with load and cost nothing without it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How long a busy worker lets a job wait for others to share its batch.
const PATIENCE: Duration = Duration::from_millis(1);
/// The shortest and the longest time that a worker signs before it goes back to its sockets.
const TURN: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(4)];

/// How long to sign for, given the time that all else took since the last turn. Matching that
/// time starves neither the handshakes nor the open connections.
pub(crate) fn turn_length(elsewhere: Duration) -> Duration {
    elsewhere.clamp(TURN[0], TURN[1])
}

/// Waiting jobs, in one line for each class of jobs that can share a batch.
pub(crate) struct Scheduler<Class, Job> {
    lines: Vec<Line<Class, Job>>,
}

struct Line<Class, Job> {
    class: Class,
    full_batch: usize,
    jobs: VecDeque<(Instant, Job)>,
}

impl<Class: Copy + PartialEq, Job> Scheduler<Class, Job> {
    pub(crate) fn new() -> Self {
        Self { lines: Vec::new() }
    }

    pub(crate) fn push(&mut self, class: Class, full_batch: usize, job: Job, now: Instant) {
        match self.lines.iter_mut().find(|line| line.class == class) {
            Some(line) => line.jobs.push_back((now, job)),
            None => self.lines.push(Line {
                class,
                full_batch,
                jobs: [(now, job)].into(),
            }),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.lines.iter().map(|line| line.jobs.len()).sum()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lines.iter().all(|line| line.jobs.is_empty())
    }

    /// Takes the batch to sign now, if one is due: of those, the one with the oldest job. Jobs
    /// that are no longer `wanted` are dropped on the way. With the batch comes the sum of the
    /// times that its jobs waited.
    pub(crate) fn next_batch(
        &mut self,
        now: Instant,
        worker_is_idle: bool,
        wanted: impl Fn(&Job) -> bool,
    ) -> Option<(Class, Vec<Job>, Duration)> {
        let due = self.lines.iter_mut().filter_map(|line| {
            let size = line.gather(&wanted);
            let (since, _) = *line.jobs.front().as_ref()?;
            let is_due = size == line.full_batch || worker_is_idle || now - *since >= PATIENCE;
            is_due.then_some((*since, size, line))
        });
        let (_, size, line) = due.min_by_key(|(since, ..)| *since)?;
        let waited = line.jobs.range(..size).map(|(since, _)| now - *since).sum();
        let jobs = line.jobs.drain(..size).map(|(_, job)| job).collect();
        Some((line.class, jobs, waited))
    }
}

impl<Class, Job> Line<Class, Job> {
    /// Drops unwanted jobs from the front until a batch of wanted ones leads. Returns its size.
    fn gather(&mut self, wanted: impl Fn(&Job) -> bool) -> usize {
        let mut size = 0;
        while let Some((_, job)) = self.jobs.get(size).filter(|_| size < self.full_batch) {
            if wanted(job) {
                size += 1;
            } else {
                self.jobs.remove(size);
            }
        }
        size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: bool = false;
    const IDLE: bool = true;

    /// Jobs are numbered in order of arrival, a microsecond apart. Lanes hold two.
    fn waiting(classes: &str) -> (Scheduler<char, u64>, Instant) {
        let (mut scheduler, start) = (Scheduler::new(), Instant::now());
        for (class, job) in classes.chars().zip(0..) {
            scheduler.push(class, 2, job, start + Duration::from_micros(job));
        }
        (scheduler, start)
    }

    #[test]
    fn an_idle_worker_never_waits() {
        let (mut scheduler, now) = waiting("a");
        assert_eq!(
            scheduler.next_batch(now, IDLE, |_| true),
            Some(('a', vec![0], Duration::ZERO))
        );
        assert!(scheduler.is_empty());
    }

    #[test]
    fn a_busy_worker_waits_for_a_partner_but_not_for_long() {
        let (mut scheduler, start) = waiting("abb");
        assert_eq!(
            scheduler.next_batch(start, BUSY, |_| true),
            Some(('b', vec![1, 2], Duration::ZERO))
        );
        assert_eq!(
            scheduler.next_batch(start + PATIENCE / 2, BUSY, |_| true),
            None
        );
        assert_eq!(
            scheduler.next_batch(start + PATIENCE, BUSY, |_| true),
            Some(('a', vec![0], PATIENCE))
        );
    }

    #[test]
    fn the_oldest_job_goes_first_whatever_its_class() {
        let (mut scheduler, start) = waiting("abbbaba");
        let next = || scheduler.next_batch(start + 2 * PATIENCE, BUSY, |_| true);
        let batches: Vec<_> = std::iter::from_fn(next).map(|(_, jobs, _)| jobs).collect();
        assert_eq!(batches, [vec![0, 4], vec![1, 2], vec![3, 5], vec![6]]);
    }

    #[test]
    fn jobs_whose_client_has_gone_take_no_lane() {
        let (mut scheduler, now) = waiting("aaaaab");
        let wanted = |job: &u64| [1, 3].contains(job);
        assert_eq!(
            scheduler.next_batch(now + Duration::from_micros(10), BUSY, wanted),
            Some(('a', vec![1, 3], Duration::from_micros(9 + 7)))
        );
        assert_eq!(scheduler.next_batch(now, IDLE, wanted), None);
        assert!(scheduler.is_empty());
    }
}
