//! Whether a backend is fit for use, as all workers and the health checks have found it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Failed requests in a row that set a backend aside. One failed connect does too.
const FAILURES: u32 = 3;
const SET_ASIDE_FOR: Duration = Duration::from_secs(5);
/// Failed checks in a row that take a backend out. One good check brings it back.
const FAILED_CHECKS: u32 = 2;

#[derive(Default)]
pub(crate) struct Health {
    /// While it is 0, as it nearly always is, nothing here is written or locked.
    failures: AtomicU32,
    aside_until: Mutex<Option<Instant>>,
    failed_checks: AtomicU32,
    /// Its name has never had an address.
    pub(crate) is_unresolved: AtomicBool,
}

impl Health {
    pub(crate) fn is_up(&self, now: Instant) -> bool {
        let is_aside = || {
            self.aside_until
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .is_some_and(|until| now < until)
        };
        self.failed_checks.load(Relaxed) < FAILED_CHECKS
            && !self.is_unresolved.load(Relaxed)
            && (self.failures.load(Relaxed) < FAILURES || !is_aside())
    }

    pub(crate) fn succeed(&self) {
        if self.failures.load(Relaxed) != 0 {
            self.failures.store(0, Relaxed);
        }
    }

    pub(crate) fn fail(&self, now: Instant) {
        if self.failures.fetch_add(1, Relaxed) >= FAILURES - 1 {
            self.set_aside(now);
        }
    }

    /// Returns whether that brings it back.
    pub(crate) fn pass_check(&self) -> bool {
        let was_out = self.failed_checks.swap(0, Relaxed) >= FAILED_CHECKS;
        if was_out {
            self.succeed();
        }
        was_out
    }

    /// Returns whether that takes it out.
    pub(crate) fn fail_check(&self) -> bool {
        let before = self.failed_checks.load(Relaxed);
        self.failed_checks.store(before.saturating_add(1), Relaxed);
        before == FAILED_CHECKS - 1
    }

    pub(crate) fn set_aside(&self, now: Instant) {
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

    #[test]
    fn two_failed_checks_take_a_backend_out_until_one_passes() {
        let (health, now) = (Health::default(), Instant::now());
        assert_eq!([(); 3].map(|()| health.fail_check()), [false, true, false]);
        assert!(!health.is_up(now + 100 * SET_ASIDE_FOR));
        assert!(health.pass_check() && health.is_up(now) && !health.pass_check());
    }
}
