//! Lets events gather under a burst of requests, handshakes or uploaded bytes, as a network card
//! does with its interrupts.
//!
//! A worker that keeps up is woken for each event, which costs it and the sender about a fifth of
//! a request, and leaves the lanes of the handshakes' batches empty. So when it runs out of work
//! under a burst, it naps and then takes all that has come. It never naps with a task ready or after a
//! long turn, so its capacity is unchanged; and a few clients, which would each wait out every nap, are no burst
//! however fast they are. An upload waits for no nap, since its socket takes the bytes meanwhile.

use manyshake_os::input::{self, InputTime};
use manyshake_os::stream::batch;
use manyshake_os::turn::take_has_yielded;
use manyshake_tls::record::MAX_PLAINTEXT;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::ops::RangeInclusive;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use tokio::task::yield_now;

/// 4,000 requests a second. With fewer, most naps would gather nothing.
const REQUESTS: BurstRule = BurstRule {
    span_len: 64,
    least_crowded: 32,
    span_time: Duration::from_millis(16),
    naps: Duration::from_micros(50)..=Duration::from_micros(250),
};
/// 4,000 flights a second, which is 2,000 handshakes. A nap is longer, to gather enough for a batch.
/// Twice as long would save a twentieth more, but a proxied request can meet two naps, and is not to
/// lose more than a millisecond.
const FLIGHTS: BurstRule = BurstRule {
    span_len: 16,
    least_crowded: 1,
    span_time: Duration::from_millis(4),
    naps: Duration::from_micros(450)..=Duration::from_micros(450),
};
/// About 250 MB a second, in full records. Woken for each record or two, a worker would spend a third
/// of its time on that.
const UPLOADS: BurstRule = BurstRule {
    span_len: 128,
    least_crowded: 1,
    span_time: Duration::from_millis(8),
    naps: Duration::from_micros(100)..=Duration::from_micros(100),
};
/// A request or a handshake that is among this many is in a crowd.
const LEAST_AT_ONCE: usize = 32;
/// Connections whose keys collide look like one, which can only hide a burst.
const TRACKED_CONNECTIONS: usize = LARGEST_CROWD;
/// A client's turn comes again once the whole crowd has had one. Within its bounds, a nap is that time
/// over this. With a half, clients that each wait for their last answer lose a quarter of their rate.
const NAPS_PER_ROUND: u32 = 4;
/// A crowd that takes this long loses no rate if each of its requests meets two naps.
const SLOW_ROUND: Duration = Duration::from_micros(1500);
/// A larger crowd counts as this, so that a few clients who come seldom do not look like one.
const LARGEST_CROWD: usize = 256;
/// A burst counts for this long after it was last seen.
const MEMORY: Duration = Duration::from_millis(16);
/// So many hellos fill the vectors well enough.
const ENOUGH_HELLOS: usize = 16;

/// A burst is `span_len` arrivals within `span_time`.
struct BurstRule {
    span_len: usize,
    /// So many of them must be in a crowd.
    least_crowded: usize,
    span_time: Duration,
    /// The shortest and the longest. The kernel's timer slack adds about 50 µs.
    naps: RangeInclusive<Duration>,
}

/// Takes the naps of one worker.
#[derive(Default)]
pub struct Coalescer {
    requests: BurstDetector,
    request_gaps: RequestGaps,
    flights: BurstDetector,
    uploads: BurstDetector,
    hellos: Barrier,
    has_worked: Cell<bool>,
    task: Cell<Option<Waker>>,
}

impl Coalescer {
    /// A request has begun on the connection with this key, and so `under_way` are.
    pub fn note_request(&self, connection: u32, under_way: usize) {
        let at_once = under_way.max(self.request_gaps.note(connection));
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
            let mut has_napped = false;
            while let began = Instant::now()
                && let Some(nap) = self.nap(began)
            {
                let has_work = self.finds_work().await;
                match (has_napped, has_work) {
                    (true, false) => break,
                    (true, true) => {}
                    (false, _) => self.hellos.end_round(nap),
                }
                has_napped =
                    !has_work || self.has_slow_round() && self.was_trickle(began + nap / 2).await;
                if has_napped {
                    batch::flush();
                    std::thread::sleep(nap);
                    self.hellos.open();
                }
            }
            self.hellos.open();
        }
    }

    /// Whether the burst is of requests, and not of handshakes, from a crowd that is slow to come round.
    fn has_slow_round(&self) -> bool {
        self.requests.seen_at.get().is_some()
            && self.requests.round_time.get() >= SLOW_ROUND
            && !self.has_handshake_burst()
    }

    /// Whether all that the worker has found is done by `deadline`. If it then looked for more at once,
    /// it would find as little, again and again, and never get to a nap.
    async fn was_trickle(&self, deadline: Instant) -> bool {
        while !take_has_yielded() && Instant::now() < deadline {
            if !self.has_worked.take() {
                return true;
            }
            // Behind the tasks that others have woken.
            pause(Waker::wake_by_ref).await;
        }
        false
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
            pause(Waker::wake_by_ref).await;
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

/// Requests that are answered at once are never under way together. But with many clients, many
/// others come between two of one connection.
struct RequestGaps {
    count: Cell<u32>,
    /// The count at each connection's last request.
    last: [Cell<u32>; TRACKED_CONNECTIONS],
    /// When the latest request had been read, and its gap.
    latest: Cell<(InputTime, u32)>,
}

impl Default for RequestGaps {
    fn default() -> Self {
        Self {
            count: Cell::new(0),
            last: [const { Cell::new(0) }; _],
            latest: Cell::default(),
        }
    }
}

impl RequestGaps {
    /// Returns how many have come since the last of `connection`, with this one. Those that it has
    /// sent together have the gap of the first.
    fn note(&self, connection: u32) -> usize {
        self.count.update(|count| count.wrapping_add(1));
        let last = self.last[connection as usize % TRACKED_CONNECTIONS].replace(self.count.get());
        let gap = match (self.count.get().wrapping_sub(last), self.latest.get()) {
            (1, (time, gap)) if time == input::now() => gap,
            (gap, _) => gap,
        };
        self.latest.set((input::now(), gap));
        gap as usize
    }
}

/// Watches one kind of arrival.
#[derive(Default)]
struct BurstDetector {
    span: Cell<Span>,
    /// When the last span ended, if that had a burst.
    seen_at: Cell<Option<Instant>>,
    /// The time in which its whole crowd arrives.
    round_time: Cell<Duration>,
}

/// The latest arrivals.
#[derive(Clone, Copy, Default)]
struct Span {
    began: Option<Instant>,
    len: usize,
    /// Those that were among [`LEAST_AT_ONCE`].
    crowded: usize,
    /// The sum of their crowds.
    crowds: usize,
}

impl BurstDetector {
    fn note(&self, rule: &BurstRule, at_once: usize, now: impl FnOnce() -> Instant) {
        let mut span = self.span.get();
        span.len += 1;
        if at_once >= LEAST_AT_ONCE {
            span.crowded += 1;
            span.crowds += at_once.min(LARGEST_CROWD);
        }
        if span.len == rule.span_len {
            let now = now();
            if let Some(time) = span.began.map(|began| now - began)
                && time <= rule.span_time
                && span.crowded >= rule.least_crowded
            {
                self.seen_at.set(Some(now));
                let crowd = span.crowds / span.crowded;
                self.round_time
                    .set(time * crowd as u32 / rule.span_len as u32);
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
            let nap = self.round_time.get() / NAPS_PER_ROUND;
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
                burst.note(&REQUESTS, 32, || now);
            }
            burst.nap(&REQUESTS, now).unwrap().as_micros()
        });
        assert_eq!(naps, [250, 160, 50]);
    }

    /// At 100,000 requests a second. Each read has `streams`, on the connection that `choose` gives.
    fn nap_among(streams: u32, choose: impl Fn(u32) -> u32) -> Option<u128> {
        let (gaps, burst) = (RequestGaps::default(), BurstDetector::default());
        let mut now = Instant::now();
        for read in 0..10_000 {
            input::note();
            for _ in 0..streams {
                now += Duration::from_micros(10);
                burst.note(&REQUESTS, gaps.note(choose(read)), || now);
            }
        }
        burst.nap(&REQUESTS, now).map(|nap| nap.as_micros())
    }

    #[test]
    fn many_clients_are_a_crowd_though_each_is_answered_at_once() {
        assert_eq!(nap_among(1, |read| read % 31), None);
        assert_eq!(nap_among(1, |read| read % 32), Some(80));
        assert_eq!(nap_among(1, |read| read % 64), Some(160));
        assert_eq!(nap_among(10, |read| read % 4), None);
        assert_eq!(nap_among(10, |read| read % 32), Some(250));
        // One fast client, with every third request from one of many others.
        let choose = |read| if read % 3 == 0 { 1 + read % 200 } else { 0 };
        assert_eq!(nap_among(1, choose), None);
    }

    #[tokio::test]
    async fn a_turn_is_no_trickle_if_it_was_long_or_has_left_work() {
        let (coalescer, far) = (
            Coalescer::default(),
            Instant::now() + Duration::from_secs(3600),
        );
        coalescer.note_work();
        assert!(coalescer.was_trickle(far).await);
        assert!(!coalescer.was_trickle(Instant::now()).await);
        manyshake_os::turn::yield_now().await;
        assert!(!coalescer.was_trickle(far).await);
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
