//! Whether an address is fit for use, as all workers and the health checks have found it.
//!
//! While all is well, a request only reads from here.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// Failed requests in a row that set an address aside. One failed connect does too.
const FAILURES: u32 = 3;
/// Responses in a row with status 502, 503 or 504 that do, if another address is healthy.
const GATEWAY_ERRORS: u32 = 5;
/// The least time, unless it answers a request.
const SET_ASIDE_FOR: Duration = Duration::from_secs(5);
/// Failed checks in a row that take an address out. One good check brings it back.
const FAILED_CHECKS: u32 = 2;
/// Between the starts of two probes, whichever workers make them.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// What [`Health::share`] gives once a slow start is over.
pub(crate) const FULL_SHARE: u32 = 100;
const FIRST_SHARE: u32 = 5;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HealthStatus {
    Up,
    Down,
    /// It has answered neither its requests nor a probe.
    Silent,
}

/// Tells one time of being suspect from the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Suspicion(u64);

pub(crate) struct Health {
    /// The times below are milliseconds after this, plus one.
    origin: Instant,
    /// When it came, or will come, into use. 0 if it has been from the start.
    available_at: AtomicU64,
    next_probe_at: AtomicU64,
    failures: AtomicU32,
    gateway_errors: AtomicU32,
    failed_checks: AtomicU32,
    has_been_checked: AtomicBool,
    /// A probe is under way, and nothing has been heard since it began.
    is_suspect: AtomicBool,
    is_silent: AtomicBool,
    /// Raised each time that it goes down, which retires its idle connections.
    generation: AtomicUsize,
}

impl Health {
    /// If it `is_added` to a running server, it has a slow start.
    pub(crate) fn new(now: Instant, is_added: bool) -> Self {
        Self {
            origin: now,
            available_at: u64::from(is_added).into(),
            next_probe_at: 0.into(),
            failures: 0.into(),
            gateway_errors: 0.into(),
            failed_checks: 0.into(),
            has_been_checked: false.into(),
            is_suspect: false.into(),
            is_silent: false.into(),
            generation: 0.into(),
        }
    }

    pub(crate) fn status(&self, now: Instant) -> HealthStatus {
        let available_at = self.available_at.load(Relaxed);
        if self.is_silent() {
            HealthStatus::Silent
        } else if self.fails_checks()
            || self.is_failing()
            || (available_at > 0 && self.millis(now) < available_at)
        {
            HealthStatus::Down
        } else {
            HealthStatus::Up
        }
    }

    /// Whether it is up, and under no suspicion.
    pub(crate) fn is_trusted(&self, now: Instant) -> bool {
        !self.is_suspect() && self.status(now) == HealthStatus::Up
    }

    /// Whether it has been set aside for its failures, and has answered nothing since.
    pub(crate) fn is_failing(&self) -> bool {
        self.failures.load(Relaxed) >= FAILURES
    }

    pub(crate) fn has_gateway_errors(&self) -> bool {
        self.gateway_errors.load(Relaxed) > 0
    }

    /// The percentage of its weight that it has reached, in a slow start that takes `ramp`.
    pub(crate) fn share(&self, now: Instant, ramp: Duration) -> u32 {
        match self.available_at.load(Relaxed) {
            since @ 1.. if !ramp.is_zero() => {
                let elapsed = u128::from(self.millis(now).saturating_sub(since));
                let share = elapsed * u128::from(FULL_SHARE) / ramp.as_millis().max(1);
                share.clamp(FIRST_SHARE.into(), FULL_SHARE.into()) as u32
            }
            _ => FULL_SHARE,
        }
    }

    pub(crate) fn generation(&self) -> usize {
        self.generation.load(Relaxed)
    }

    pub(crate) fn retire_connections(&self) {
        self.generation.fetch_add(1, Relaxed);
    }

    fn millis(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.origin).as_millis() as u64 + 1
    }
}

/// What requests show.
impl Health {
    /// Returns whether it was failing.
    pub(crate) fn succeed(&self, now: impl FnOnce() -> Instant) -> bool {
        let was_failing =
            self.failures.load(Relaxed) != 0 && self.failures.swap(0, Relaxed) >= FAILURES;
        if was_failing {
            self.available_at.store(self.millis(now()), Relaxed);
        }
        was_failing
    }

    pub(crate) fn fail(&self, now: Instant) {
        if self.failures.fetch_add(1, Relaxed) >= FAILURES - 1 {
            self.fail_to_connect(now);
        }
    }

    /// Returns whether that is news: it had not been failing already.
    pub(crate) fn fail_to_connect(&self, now: Instant) -> bool {
        self.set_aside(now);
        self.failures.swap(FAILURES, Relaxed) < FAILURES
    }

    /// Notes a final response. Returns whether it has given too many gateway errors in a row.
    pub(crate) fn respond(&self, status: u16) -> bool {
        let errors = self.gateway_errors.load(Relaxed);
        let now = match status {
            502..=504 => GATEWAY_ERRORS.min(errors + 1),
            _ => 0,
        };
        if now != errors {
            self.gateway_errors.store(now, Relaxed);
        }
        now == GATEWAY_ERRORS
    }

    /// Returns whether it was in use until now.
    pub(crate) fn set_aside(&self, now: Instant) -> bool {
        let until = self.millis(now + SET_ASIDE_FOR);
        let was_in_use = self.available_at.swap(until, Relaxed) <= self.millis(now);
        if was_in_use {
            self.retire_connections();
        }
        was_in_use
    }
}

/// What health checks show. Only one thread makes them.
impl Health {
    pub(crate) fn fails_checks(&self) -> bool {
        self.failed_checks.load(Relaxed) >= FAILED_CHECKS
    }

    /// `None` until the first check is over.
    pub(crate) fn passed_last_check(&self) -> Option<bool> {
        let has_been_checked = self.has_been_checked.load(Acquire);
        has_been_checked.then(|| self.failed_checks.load(Relaxed) == 0)
    }

    /// Returns whether that takes it out, or brings it back. A check that `is_request` to the
    /// address's own port makes up for its failures too.
    pub(crate) fn record_check(&self, has_passed: bool, is_request: bool, now: Instant) -> bool {
        let was_out = self.fails_checks();
        let failed = FAILED_CHECKS.min(self.failed_checks.load(Relaxed) + 1);
        (self.failed_checks).store(if has_passed { 0 } else { failed }, Relaxed);
        self.has_been_checked.store(true, Release);
        match (was_out, self.fails_checks()) {
            (true, false) => {
                if is_request {
                    self.failures.store(0, Relaxed);
                }
                self.available_at.store(self.millis(now), Relaxed);
            }
            (false, true) => self.retire_connections(),
            _ => return false,
        }
        true
    }
}

/// What probes show.
impl Health {
    /// Whether at `time` only the lack of an answer will keep it aside.
    pub(crate) fn awaits_probe(&self, time: Instant) -> bool {
        self.is_failing() && self.available_at.load(Relaxed) <= self.millis(time)
    }

    /// It has answered a probe, and so gets one more chance. Returns whether it was failing.
    pub(crate) fn recover(&self, now: Instant) -> bool {
        self.available_at.fetch_max(self.millis(now), Relaxed);
        self.failures.fetch_min(FAILURES - 1, Relaxed) >= FAILURES
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.is_suspect.load(Relaxed)
    }

    pub(crate) fn is_silent(&self) -> bool {
        self.is_suspect() && self.is_silent.load(Relaxed)
    }

    /// `Some` if the caller is to make a probe: there is none, and was none just now.
    pub(crate) fn suspect(&self, now: Instant) -> Option<Suspicion> {
        let is_due = self.next_probe_at.load(Relaxed) <= self.millis(now);
        (is_due && !self.is_suspect.swap(true, Relaxed)).then(|| {
            let next = self.millis(now + PROBE_INTERVAL);
            self.is_silent.store(false, Relaxed);
            self.next_probe_at.store(next, Relaxed);
            Suspicion(next)
        })
    }

    /// Whether nothing has been heard since it was raised.
    pub(crate) fn holds(&self, suspicion: Suspicion) -> bool {
        self.is_suspect() && self.next_probe_at.load(Relaxed) == suspicion.0
    }

    /// A probe has had no answer in time. Returns whether that makes it silent.
    pub(crate) fn miss_probe(&self, suspicion: Suspicion) -> bool {
        let is_news = self.holds(suspicion) && !self.is_silent.swap(true, Relaxed);
        if is_news {
            self.retire_connections();
        }
        is_news
    }

    /// It has given a sign of life. Returns whether it was silent.
    pub(crate) fn hear(&self, now: impl FnOnce() -> Instant) -> bool {
        let was_suspect = self.is_suspect() && self.is_suspect.swap(false, Relaxed);
        let was_silent = was_suspect && self.is_silent.swap(false, Relaxed);
        if was_silent {
            self.available_at.fetch_max(self.millis(now()), Relaxed);
        }
        was_silent
    }
}

#[cfg(test)]
mod tests {
    use super::HealthStatus::*;
    use super::*;

    fn start() -> (Health, Instant) {
        let now = Instant::now();
        (Health::new(now, false), now)
    }

    #[test]
    fn three_failures_in_a_row_set_a_backend_aside_until_it_answers() {
        let (health, now) = start();
        let fail = |times| (0..times).for_each(|_| health.fail(now));
        fail(2);
        health.succeed(|| now);
        fail(2);
        assert_eq!((health.status(now), health.generation()), (Up, 0));
        fail(2);
        assert_eq!(health.status(now + SET_ASIDE_FOR / 2), Down);
        assert_eq!(health.generation(), 1);

        let later = now + 100 * SET_ASIDE_FOR;
        assert_eq!(health.status(later), Down);
        assert!(!health.awaits_probe(now) && health.awaits_probe(later));

        // It then gets one more chance.
        assert!(health.recover(later) && !health.awaits_probe(later));
        assert_eq!(health.status(later), Up);
        health.fail(later);
        assert_eq!(health.status(later), Down);
        health.succeed(|| later);
        assert_eq!(health.status(later), Up);
    }

    #[test]
    fn two_failed_checks_take_a_backend_out_until_one_passes() {
        let (health, now) = start();
        assert_eq!(health.passed_last_check(), None);
        let changes = [(); 3].map(|()| health.record_check(false, true, now));
        assert_eq!(changes, [false, true, false]);
        assert_eq!(health.status(now + 100 * SET_ASIDE_FOR), Down);
        assert!(health.record_check(true, true, now) && !health.record_check(true, true, now));
        assert_eq!(health.status(now), Up);
    }

    #[test]
    fn only_an_unbroken_run_of_gateway_errors_counts() {
        let (health, _) = start();
        let statuses = [502, 503, 504, 502, 500, 502, 502, 503, 504, 503, 502, 200];
        let too_many = (0..statuses.len()).filter(|&at| health.respond(statuses[at]));
        assert_eq!(too_many.collect::<Vec<_>>(), [9, 10]);
    }

    #[test]
    fn any_answer_during_a_probe_shows_that_a_backend_is_only_slow() {
        let (health, now) = start();
        let first = health.suspect(now).unwrap();
        assert_eq!(health.suspect(now + 2 * PROBE_INTERVAL), None);
        assert!(!health.hear(|| now) && !health.miss_probe(first));
        assert_eq!((health.status(now), health.suspect(now)), (Up, None));

        let second = health.suspect(now + PROBE_INTERVAL).unwrap();
        assert!(!health.miss_probe(first) && health.miss_probe(second));
        assert_eq!(health.status(now + 100 * SET_ASIDE_FOR), Silent);
        assert!(health.hear(|| now));
        assert_eq!(health.status(now), Up);
    }

    #[test]
    fn a_slow_start_is_for_what_is_added_or_comes_back() {
        let ((health, now), ramp) = (start(), Duration::from_secs(10));
        let shares =
            |health: &Health, from| [0, 5, 20].map(|s| health.share(from + ramp * s / 10, ramp));
        assert_eq!(shares(&health, now), [100; 3]);
        assert_eq!(shares(&Health::new(now, true), now), [5, 50, 100]);
        health.fail_to_connect(now);
        health.recover(now + 9 * SET_ASIDE_FOR);
        assert_eq!(shares(&health, now + 9 * SET_ASIDE_FOR), [5, 50, 100]);
    }
}
