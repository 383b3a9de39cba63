//! Decides which jobs are done together, and when. It does no I/O and reads no clock.
//!
//! A short job waits only for the tasks that were ready before it, since a partner would save it
//! less than the wait. A batch of long jobs goes when its lanes are full, when the worker has
//! nothing else to do, or when its oldest job has waited [`MAX_DELAY`]. So batches grow with load
//! and cost nothing without it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How long a busy worker lets a long job wait for others to share its batch.
const MAX_DELAY: Duration = Duration::from_millis(1);
/// The shortest and the longest time that a worker signs before it goes back to its sockets.
const TURN: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(4)];

/// How long to sign for, given the time that all else took since the last turn. Matching that
/// time starves neither the handshakes nor the open connections.
pub(crate) fn turn_length(elsewhere: Duration) -> Duration {
    elsewhere.clamp(TURN[0], TURN[1])
}

/// How a provider wants jobs of one kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Batching {
    /// A batch of more than this many is a multiple of it, since a lane costs as much when empty.
    pub(crate) lanes: usize,
    /// The largest batch.
    pub(crate) most: usize,
    /// Whether a job keeps the worker's core for many times as long as the rest of its handshake.
    pub(crate) is_long: bool,
}

impl Batching {
    /// For a job that gains nothing from a queue.
    pub(crate) const AT_ONCE: Self = Self {
        lanes: 1,
        most: 1,
        is_long: false,
    };
}

/// Waiting jobs, in one queue for each class of jobs that can share a batch.
pub(crate) struct BatchScheduler<Class, Job> {
    queues: Vec<ClassQueue<Class, Job>>,
}

struct ClassQueue<Class, Job> {
    class: Class,
    batching: Batching,
    jobs: VecDeque<(Instant, Job)>,
    /// How many at the front have gone ahead of the others.
    urgent: usize,
}

impl<Class: Copy + PartialEq, Job> BatchScheduler<Class, Job> {
    pub(crate) fn new() -> Self {
        Self { queues: Vec::new() }
    }

    pub(crate) fn push(&mut self, class: Class, batching: Batching, job: Job, since: Instant) {
        let mut queues = self.queues.iter_mut();
        match queues.find(|queue| queue.class == class && queue.batching == batching) {
            Some(queue) => queue.jobs.push_back((since, job)),
            None => self.queues.push(ClassQueue {
                class,
                batching,
                jobs: [(since, job)].into(),
                urgent: 0,
            }),
        }
    }

    /// Likewise, but ahead of all that came by [`Self::push`].
    pub(crate) fn push_urgent(
        &mut self,
        class: Class,
        batching: Batching,
        job: Job,
        since: Instant,
    ) {
        let mut queues = self.queues.iter_mut();
        match queues.find(|queue| queue.class == class && queue.batching == batching) {
            Some(queue) => {
                queue.jobs.insert(queue.urgent, (since, job));
                queue.urgent += 1;
            }
            None => self.push(class, batching, job, since),
        }
    }

    pub(crate) fn urgent_jobs(&self) -> usize {
        self.queues.iter().map(|queue| queue.urgent).sum()
    }

    pub(crate) fn long_jobs(&self) -> usize {
        let long = self.queues.iter().filter(|queue| queue.batching.is_long);
        long.map(|queue| queue.jobs.len()).sum()
    }

    /// Takes a batch of short jobs, if there are any. Those that are no longer `wanted` are dropped
    /// on the way.
    pub(crate) fn next_short(
        &mut self,
        wanted: impl Fn(&Job) -> bool,
    ) -> Option<(Class, Vec<Job>)> {
        let mut short = self
            .queues
            .iter_mut()
            .filter(|queue| !queue.batching.is_long);
        short.find_map(|queue| match queue.gather(&wanted) {
            0 => None,
            size => Some(queue.take(size)),
        })
    }

    /// Takes a batch of long jobs, if one is due: of those, the one with the oldest job.
    pub(crate) fn next_long(
        &mut self,
        now: Instant,
        worker_is_idle: bool,
        wanted: impl Fn(&Job) -> bool,
    ) -> Option<(Class, Vec<Job>)> {
        let long = self
            .queues
            .iter_mut()
            .filter(|queue| queue.batching.is_long);
        let due = long.filter_map(|queue| {
            let size = queue.gather(&wanted);
            let (since, _) = *queue.jobs.front().as_ref()?;
            let is_due =
                size >= queue.batching.lanes || worker_is_idle || now - *since >= MAX_DELAY;
            is_due.then_some((*since, size, queue))
        });
        let (_, size, queue) = due.min_by_key(|(since, ..)| *since)?;
        Some(queue.take(size))
    }
}

impl<Class: Copy, Job> ClassQueue<Class, Job> {
    /// Drops unwanted jobs from the front until a batch of wanted ones leads. Returns its size.
    fn gather(&mut self, wanted: impl Fn(&Job) -> bool) -> usize {
        let Batching { lanes, most, .. } = self.batching;
        let mut size = 0;
        while let Some((_, job)) = self.jobs.get(size).filter(|_| size < most) {
            if wanted(job) {
                size += 1;
            } else {
                self.jobs.remove(size);
                self.urgent -= usize::from(size < self.urgent);
            }
        }
        if size > lanes {
            size - size % lanes
        } else {
            size
        }
    }

    fn take(&mut self, size: usize) -> (Class, Vec<Job>) {
        self.urgent = self.urgent.saturating_sub(size);
        let jobs = self.jobs.drain(..size).map(|(_, job)| job);
        (self.class, jobs.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::iter::from_fn;

    const BUSY: bool = false;
    const IDLE: bool = true;

    /// Jobs are numbered in order of arrival, a microsecond apart. Lanes hold two. A capital letter
    /// is a short job, of which a batch holds four.
    fn waiting(classes: &str) -> (BatchScheduler<char, u64>, Instant) {
        let (mut scheduler, start) = (BatchScheduler::new(), Instant::now());
        for (class, job) in classes.chars().zip(0..) {
            let is_long = class.is_lowercase();
            let batching = Batching {
                lanes: 2,
                most: if is_long { 2 } else { 4 },
                is_long,
            };
            scheduler.push(class, batching, job, start + Duration::from_micros(job));
        }
        (scheduler, start)
    }

    #[test]
    fn an_idle_worker_never_waits() {
        let (mut scheduler, now) = waiting("a");
        assert_eq!(
            scheduler.next_long(now, IDLE, |_| true),
            Some(('a', vec![0]))
        );
        assert_eq!(scheduler.long_jobs(), 0);
    }

    #[test]
    fn a_busy_worker_waits_for_a_partner_but_not_for_long() {
        let (mut scheduler, start) = waiting("abb");
        let mut next = |now| scheduler.next_long(now, BUSY, |_| true);
        assert_eq!(next(start), Some(('b', vec![1, 2])));
        assert_eq!(next(start + MAX_DELAY / 2), None);
        assert_eq!(next(start + MAX_DELAY), Some(('a', vec![0])));
    }

    #[test]
    fn the_oldest_job_goes_first_whatever_its_class() {
        let (mut scheduler, start) = waiting("abbbaba");
        let next = || scheduler.next_long(start + 2 * MAX_DELAY, BUSY, |_| true);
        let batches: Vec<_> = from_fn(next).map(|(_, jobs)| jobs).collect();
        assert_eq!(batches, [vec![0, 4], vec![1, 2], vec![3, 5], vec![6]]);
    }

    #[test]
    fn urgent_jobs_go_first_in_their_own_order() {
        let (mut scheduler, now) = waiting("aaa");
        let batching = scheduler.queues[0].batching;
        (7..=10).for_each(|job| scheduler.push_urgent('a', batching, job, now));
        let next = |scheduler: &mut BatchScheduler<_, _>| {
            scheduler.next_long(now, IDLE, |&job| job != 8).unwrap().1
        };
        assert_eq!(
            (next(&mut scheduler), scheduler.urgent_jobs()),
            (vec![7, 9], 1)
        );
        scheduler.push_urgent('a', batching, 11, now);
        assert_eq!([(); 2].map(|()| next(&mut scheduler)), [[10, 11], [0, 1]]);
        assert_eq!(scheduler.urgent_jobs(), 0);
    }

    #[test]
    fn jobs_whose_client_has_gone_take_no_lane() {
        let (mut scheduler, now) = waiting("aaaaab");
        let wanted = |job: &u64| [1, 3].contains(job);
        assert_eq!(
            scheduler.next_long(now, BUSY, wanted),
            Some(('a', vec![1, 3]))
        );
        assert_eq!(scheduler.next_long(now, IDLE, wanted), None);
        assert_eq!(scheduler.long_jobs(), 0);
    }

    #[test]
    fn short_jobs_fill_whole_vectors_and_wait_neither_for_partners_nor_behind_long_ones() {
        let (mut scheduler, _) = waiting("aaXXXXXXXXY");
        let next = || scheduler.next_short(|&job| job != 3);
        let batches: Vec<_> = from_fn(next).map(|(_, jobs)| jobs).collect();
        assert_eq!(batches, [vec![2, 4, 5, 6], vec![7, 8], vec![9], vec![10]]);
        assert_eq!(scheduler.long_jobs(), 2);
    }
}
