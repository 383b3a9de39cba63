//! The new connections to one address, of all workers, that have yet to be answered.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

const NOBODY: u64 = u64::MAX;

/// Its times are in nanoseconds since `epoch`.
pub(crate) struct WaitingList {
    epoch: Instant,
    /// When each began to wait. No two are the same.
    all: Mutex<BTreeSet<u64>>,
    /// The first of those, so that a request on a kept connection takes no lock.
    earliest: AtomicU64,
}

/// Counts as waiting until it is dropped.
pub(crate) struct Waiting(Arc<WaitingList>, u64);

impl WaitingList {
    pub(crate) fn new(epoch: Instant) -> Arc<Self> {
        Arc::new(Self {
            epoch,
            all: Mutex::default(),
            earliest: NOBODY.into(),
        })
    }

    pub(crate) fn join(self: &Arc<Self>, now: Instant) -> Waiting {
        let mut since = self.time(now);
        self.change(|all| {
            while !all.insert(since) {
                since += 1;
            }
        });
        Waiting(self.clone(), since)
    }

    /// Zero if none waits.
    pub(crate) fn longest(&self, now: Instant) -> Duration {
        Duration::from_nanos(self.time(now).saturating_sub(self.earliest.load(Relaxed)))
    }

    fn time(&self, now: Instant) -> u64 {
        now.duration_since(self.epoch).as_nanos() as u64
    }

    fn change(&self, change: impl FnOnce(&mut BTreeSet<u64>)) {
        let all = &mut *self.all.lock().unwrap_or_else(PoisonError::into_inner);
        change(all);
        self.earliest
            .store(*all.first().unwrap_or(&NOBODY), Relaxed);
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.change(|all| _ = all.remove(&self.1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_wait_is_that_of_the_earliest_still_there() {
        let epoch = Instant::now();
        let (list, at) = (WaitingList::new(epoch), |it| {
            epoch + Duration::from_secs(it)
        });
        let longest = || list.longest(at(10)).as_secs_f64().round();
        let [first, twin, last] = [1, 1, 7].map(|second| list.join(at(second)));
        drop(first);
        assert_eq!(longest(), 9.0);
        drop(twin);
        assert_eq!(longest(), 3.0);
        drop(last);
        assert_eq!(longest(), 0.0);
    }
}
