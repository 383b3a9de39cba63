//! Lets events gather under a crowd of requests, as a network card does with its interrupts.
//!
//! A worker that keeps up is woken for each event, which costs it and the sender about a fifth of
//! a request. So when it runs out of work under a crowd, it naps and then takes all that has come.
//! It never naps with work at hand, so its capacity is unchanged; and a few clients, which would
//! each wait out every nap, are no crowd however fast they are.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use tokio::task::yield_now;

/// The kernel's timer slack makes it about twice as long.
const NAP: Duration = Duration::from_micros(50);
/// A crowd is this many requests within `SPAN_TIME`, or 8,000 a second. With fewer, most naps
/// would gather nothing.
const SPAN_LEN: usize = 128;
const SPAN_TIME: Duration = Duration::from_millis(16);
/// And at some time this many of them must have been under way at once.
const LEAST_AT_ONCE: usize = 32;

#[derive(Default)]
pub struct Pace {
    span: Cell<Span>,
    /// When the last span ended, if that had a crowd.
    crowded_at: Cell<Option<Instant>>,
    has_worked: Cell<bool>,
    task: Cell<Option<Waker>>,
}

/// The latest requests.
#[derive(Clone, Copy, Default)]
struct Span {
    began: Option<Instant>,
    len: usize,
    most_at_once: usize,
}

impl Pace {
    /// A request has begun, and so `at_once` are under way.
    pub fn note_request(&self, at_once: usize, now: impl FnOnce() -> Instant) {
        let mut span = self.span.get();
        (span.len, span.most_at_once) = (span.len + 1, span.most_at_once.max(at_once));
        if span.len == SPAN_LEN {
            let now = now();
            let is_brisk = span.began.is_some_and(|began| now - began <= SPAN_TIME);
            let is_crowd = is_brisk && span.most_at_once >= LEAST_AT_ONCE;
            self.crowded_at.set(is_crowd.then_some(now));
            span = Span {
                began: Some(now),
                ..Span::default()
            };
        }
        self.span.set(span);
    }

    pub fn note_work(&self) {
        self.has_worked.set(true);
        if self.crowded_at.get().is_some()
            && let Some(task) = self.task.take()
        {
            task.wake();
        }
    }

    /// Takes the naps, for ever.
    pub async fn run(&self) {
        loop {
            self.wait_for_work().await;
            while self.is_crowded(Instant::now()) {
                if !self.finds_work().await {
                    std::thread::sleep(NAP);
                    if !self.finds_work().await {
                        break;
                    }
                }
            }
        }
    }

    /// Ends at the first work under a crowd.
    async fn wait_for_work(&self) {
        let mut has_waited = false;
        poll_fn(|cx| {
            if std::mem::replace(&mut has_waited, true) {
                return Poll::Ready(());
            }
            self.task.set(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await;
    }

    fn is_crowded(&self, now: Instant) -> bool {
        let crowded_at = self.crowded_at.get().filter(|&at| now - at <= SPAN_TIME);
        self.crowded_at.set(crowded_at);
        crowded_at.is_some()
    }

    /// Has the runtime look at its sockets without waiting, and run the tasks that are ready.
    async fn finds_work(&self) -> bool {
        self.has_worked.set(false);
        yield_now().await;
        // Tasks that yielded too, or were woken by another, may be behind this one.
        if !self.has_worked.get() {
            yield_now().await;
        }
        self.has_worked.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_is_both_many_and_brisk_and_does_not_outlast_its_requests() {
        let (pace, mut now) = (Pace::default(), Instant::now());
        let mut is_crowd = |at_once, per_second: u32, pause| {
            for _ in 0..2 * SPAN_LEN {
                now += Duration::from_secs(1) / per_second;
                pace.note_request(at_once, || now);
            }
            now += pause;
            pace.is_crowded(now)
        };
        assert!(is_crowd(32, 8_000, Duration::ZERO));
        assert!(!is_crowd(31, 100_000, Duration::ZERO));
        assert!(!is_crowd(10_000, 7_000, Duration::ZERO));
        assert!(!is_crowd(64, 20_000, 2 * SPAN_TIME));
        assert!(is_crowd(64, 20_000, SPAN_TIME));
    }
}
