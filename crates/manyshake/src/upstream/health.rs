//! Whether a backend is fit for use, as all workers and the health checks have found it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Failed requests in a row that set a backend aside. One failed connect does too.
const FAILURES: u32 = 3;
const SET_ASIDE_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Health {
    /// While it is 0, as it nearly always is, nothing here is written or locked.
    failures: AtomicU32,
    aside_until: Mutex<Option<Instant>>,
    pub(super) failed_checks: AtomicU32,
    pub(super) fails_checks: AtomicBool,
    /// Its name has never had an address.
    pub(super) is_unresolved: AtomicBool,
}

impl Health {
    pub(super) fn is_up(&self, now: Instant) -> bool {
        let is_aside = || {
            self.aside_until
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .is_some_and(|until| now < until)
        };
        !self.fails_checks.load(Relaxed)
            && !self.is_unresolved.load(Relaxed)
            && (self.failures.load(Relaxed) < FAILURES || !is_aside())
    }

    pub(super) fn succeed(&self) {
        if self.failures.load(Relaxed) != 0 {
            self.failures.store(0, Relaxed);
        }
    }

    pub(super) fn fail(&self, now: Instant) {
        if self.failures.fetch_add(1, Relaxed) >= FAILURES - 1 {
            self.set_aside(now);
        }
    }

    pub(super) fn set_aside(&self, now: Instant) {
        *self
            .aside_until
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(now + SET_ASIDE_FOR);
        self.failures.store(FAILURES, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_failures_in_a_row_set_a_backend_aside_for_a_while() {
        let (health, now) = (Health::default(), Instant::now());
        let fail = |times| (0..times).for_each(|_| health.fail(now));
        fail(2);
        health.succeed();
        fail(2);
        assert!(health.is_up(now));
        fail(1);
        assert!(!health.is_up(now + SET_ASIDE_FOR / 2));

        // It then gets one more chance.
        let later = now + SET_ASIDE_FOR;
        assert!(health.is_up(later));
        health.fail(later);
        assert!(!health.is_up(later));
    }
}
