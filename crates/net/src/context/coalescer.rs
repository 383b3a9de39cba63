//! Lets events gather under a burst of requests, handshakes or uploaded bytes, as a network card
//! does with its interrupts.
//!
//! A worker that keeps up is woken for each event, which costs it and the sender about a fifth of
//! a request, and leaves the lanes of the handshakes' batches empty. So when it runs out of work
//! under a burst, it naps and then takes all that has come. It never naps with work at hand, so its
//! capacity is unchanged; and a few clients, which would each wait out every nap, are no burst
//! however fast they are. An upload waits for no nap, since its socket takes the bytes meanwhile.

use manyshake_os::stream::batch;
use manyshake_tls::record::MAX_PLAINTEXT;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::ops::RangeInclusive;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use tokio::task::yield_now;

/// 4,000 requests a second. With fewer, most naps would gather nothing. With so many under way, a
/// request lasts for as long as 32 others take to arrive, so a nap may last for a few.
const REQUESTS: BurstRule = BurstRule {
    span_len: 64,
    span_time: Duration::from_millis(16),
    naps: Duration::from_micros(50)..=Duration::from_micros(250),
};
/// 4,000 flights a second, which is 2,000 handshakes. A nap is longer, to gather enough for a batch.
/// Twice as long would save a twentieth more, but a proxied request can meet two naps, and is not to
/// lose more than a millisecond.
const FLIGHTS: BurstRule = BurstRule {
    span_len: 16,
    span_time: Duration::from_millis(4),
    naps: Duration::from_micros(450)..=Duration::from_micros(450),
};
/// About 250 MB a second, in full records. Woken for each record or two, a worker would spend a third
/// of its time on that.
const UPLOADS: BurstRule = BurstRule {
    span_len: 128,
    span_time: Duration::from_millis(8),
    naps: Duration::from_micros(100)..=Duration::from_micros(100),
};
/// In a burst of requests or handshakes, this many must have been under way at once at some time.
const LEAST_AT_ONCE: usize = 32;
/// Within its bounds, a nap lasts for as long as this many arrivals take.
const ARRIVALS_PER_NAP: u32 = 8;
/// A burst counts for this long after it was last seen.
const MEMORY: Duration = Duration::from_millis(16);
/// So many hellos fill the vectors well enough.
const ENOUGH_HELLOS: usize = 16;

/// A burst is `span_len` arrivals within `span_time`.
struct BurstRule {
    span_len: usize,
    span_time: Duration,
    /// The shortest and the longest. The kernel's timer slack adds about 50 µs.
    naps: RangeInclusive<Duration>,
}

/// Takes the naps of one worker.
#[derive(Default)]
pub struct Coalescer {
    requests: BurstDetector,
    flights: BurstDetector,
    uploads: BurstDetector,
    hellos: Barrier,
    has_worked: Cell<bool>,
    task: Cell<Option<Waker>>,
}

impl Coalescer {
    /// A request has begun, and so `at_once` are under way.
    pub fn note_request(&self, at_once: usize) {
        self.requests.note(&REQUESTS, at_once, Instant::now);
    }

    /// A client's flight has come, with `at_once` handshakes under way.
    pub fn note_flight(&self, at_once: usize) {
        self.flights.note(&FLIGHTS, at_once, Instant::now);
    }

    /// One read from a client has brought `len` bytes.
    pub fn note_received(&self, len: usize) {
        for _ in 0..len / MAX_PLAINTEXT {
            self.uploads.note(&UPLOADS, LEAST_AT_ONCE, Instant::now);
        }
    }

    /// Whether there was a burst of handshakes when that was last looked at.
    pub fn has_handshake_burst(&self) -> bool {
        self.flights.seen_at.get().is_some()
    }

    /// In a burst, a hello waits here for others to share its batches, for about a nap. Without
    /// that, a worker that just keeps up would take a few at a time, and so never get ahead.
    pub async fn gather_hellos(&self) {
        if self.has_handshake_burst() {
            self.note_work();
            self.hellos.pass().await;
        }
    }

    /// In a burst, goes behind the tasks that are ready. So the requests that came with a round's
    /// handshakes are passed on together, and a backend is woken once for all of them.
    pub async fn step_back(&self) {
        if self.has_handshake_burst() {
            pause(Waker::wake_by_ref).await;
        }
    }

    /// The worker has found something to do.
    pub fn note_work(&self) {
        self.has_worked.set(true);
        let detectors = [&self.requests, &self.flights, &self.uploads];
        if detectors.iter().any(|it| it.seen_at.get().is_some())
            && let Some(task) = self.task.take()
        {
            task.wake();
        }
    }

    /// Takes the naps, for ever.
    pub async fn run(&self) {
        loop {
            // Until the first work under a burst.
            pause(|task| self.task.set(Some(task.clone()))).await;
            while let Some(nap) = self.nap(Instant::now()) {
                let has_work = self.finds_work().await;
                self.hellos.end_round(nap);
                if !has_work {
                    batch::flush();
                    std::thread::sleep(nap);
                    self.hellos.open();
                    if !self.finds_work().await {
                        break;
                    }
                }
            }
            self.hellos.open();
        }
    }

    /// `None` if there is no burst.
    fn nap(&self, now: Instant) -> Option<Duration> {
        let for_requests = self.requests.nap(&REQUESTS, now);
        let for_handshakes = self.flights.nap(&FLIGHTS, now);
        for_requests
            .max(for_handshakes)
            .max(self.uploads.nap(&UPLOADS, now))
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

/// Holds tasks back, and lets them go together.
#[derive(Default)]
struct Barrier {
    is_open: Cell<bool>,
    waiting: RefCell<Vec<Waker>>,
    /// When the first of those came.
    since: Cell<Option<Instant>>,
}

impl Barrier {
    async fn pass(&self) {
        if self.waiting.borrow().len() + 1 >= ENOUGH_HELLOS {
            self.open();
        }
        if !self.is_open.get() {
            self.since
                .update(|since| since.or_else(|| Some(Instant::now())));
            pause(|task| self.waiting.borrow_mut().push(task.clone())).await;
        }
    }

    /// Until the end of the worker's next round.
    fn open(&self) {
        self.is_open.set(true);
        self.since.set(None);
        self.waiting.borrow_mut().drain(..).for_each(Waker::wake);
    }

    /// It closes, unless that would keep a task for longer than `max_wait`.
    fn end_round(&self, max_wait: Duration) {
        match self
            .since
            .get()
            .is_some_and(|since| since.elapsed() >= max_wait)
        {
            true => self.open(),
            false => self.is_open.set(false),
        }
    }
}

/// Gives `keep` the task's waker, and ends when the task is next polled.
async fn pause(keep: impl FnOnce(&Waker)) {
    let mut keep = Some(keep);
    poll_fn(|cx| match keep.take().map(|keep| keep(cx.waker())) {
        Some(()) => Poll::Pending,
        None => Poll::Ready(()),
    })
    .await;
}

/// Watches one kind of arrival.
#[derive(Default)]
struct BurstDetector {
    span: Cell<Span>,
    /// When the last span ended, if that had a burst.
    seen_at: Cell<Option<Instant>>,
    /// How long that took.
    span_time: Cell<Duration>,
}

/// The latest arrivals.
#[derive(Clone, Copy, Default)]
struct Span {
    began: Option<Instant>,
    len: usize,
    most_at_once: usize,
}

impl BurstDetector {
    fn note(&self, rule: &BurstRule, at_once: usize, now: impl FnOnce() -> Instant) {
        let mut span = self.span.get();
        (span.len, span.most_at_once) = (span.len + 1, span.most_at_once.max(at_once));
        if span.len == rule.span_len {
            let now = now();
            if let Some(time) = span.began.map(|began| now - began)
                && time <= rule.span_time
                && span.most_at_once >= LEAST_AT_ONCE
            {
                self.seen_at.set(Some(now));
                self.span_time.set(time);
            }
            span = Span {
                began: Some(now),
                ..Span::default()
            };
        }
        self.span.set(span);
    }

    /// `None` unless there has lately been a burst.
    fn nap(&self, rule: &BurstRule, now: Instant) -> Option<Duration> {
        self.seen_at
            .update(|seen_at| seen_at.filter(|&at| now - at <= MEMORY));
        self.seen_at.get().map(|_| {
            let nap = self.span_time.get() * ARRIVALS_PER_NAP / rule.span_len as u32;
            nap.clamp(*rule.naps.start(), *rule.naps.end())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::pin::Pin;
    use std::task::Context;

    #[test]
    fn a_burst_is_both_many_and_brisk_and_does_not_outlast_its_arrivals() {
        for (rule, least_rate) in [(REQUESTS, 4_000), (FLIGHTS, 4_000)] {
            let is_crowd = |at_once, per_second: u32, pause| {
                let (burst, mut now) = (BurstDetector::default(), Instant::now());
                for _ in 0..2 * rule.span_len {
                    now += Duration::from_secs(1) / per_second;
                    burst.note(&rule, at_once, || now);
                }
                burst.nap(&rule, now + pause).is_some()
            };
            assert!(is_crowd(32, least_rate, Duration::ZERO));
            assert!(!is_crowd(31, 100_000, Duration::ZERO));
            assert!(!is_crowd(10_000, least_rate * 7 / 8, Duration::ZERO));
            assert!(!is_crowd(64, 20_000, 2 * MEMORY));
            assert!(is_crowd(64, 20_000, MEMORY));
        }
    }

    #[test]
    fn a_nap_is_the_shorter_the_faster_requests_come() {
        let naps = [5_000, 50_000, 200_000].map(|per_second| {
            let (burst, mut now) = (BurstDetector::default(), Instant::now());
            for _ in 0..2 * REQUESTS.span_len {
                now += Duration::from_secs(1) / per_second;
                burst.note(&REQUESTS, 64, || now);
            }
            burst.nap(&REQUESTS, now).unwrap().as_micros()
        });
        assert_eq!(naps, [250, 160, 50]);
    }

    #[test]
    fn hellos_wait_for_enough_others_or_for_their_patience_to_end() {
        let barrier = Barrier::default();
        let passes = || {
            let (mut hello, cx) = (
                Box::pin(barrier.pass()),
                &mut Context::from_waker(Waker::noop()),
            );
            Pin::new(&mut hello).poll(cx).is_ready()
        };
        assert!((1..ENOUGH_HELLOS).all(|_| !passes()));
        barrier.end_round(Duration::MAX);
        assert_eq!(barrier.waiting.borrow().len(), ENOUGH_HELLOS - 1);
        assert!(passes() && passes() && barrier.waiting.borrow().is_empty());

        barrier.end_round(Duration::MAX);
        assert!(!passes());
        barrier.end_round(Duration::ZERO);
        assert!(barrier.waiting.borrow().is_empty() && passes());
    }
}
