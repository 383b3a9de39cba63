//! Lets events gather under a burst of requests, handshakes or uploaded bytes, as a network card
//! does with its interrupts.
//!
//! A worker that keeps up is woken for each event, which costs it and the sender about a fifth of
//! a request, and leaves the lanes of the handshakes' batches empty. So when it runs out of work
//! under a burst, it naps and then takes all that has come. It never naps with a task ready or after a
//! long turn, so its capacity is unchanged; and a few clients, which would each wait out every nap, are no burst
//! however fast they are. An upload waits for no nap, since its socket takes the bytes meanwhile.

mod burst;

use burst::{BurstDetector, FLIGHTS, LEAST_AT_ONCE, REQUESTS, RequestGaps, UPLOADS};
use manyshake_os::process::thread_cpu_time;
use manyshake_os::stream::batch;
use manyshake_os::turn::take_has_yielded;
use manyshake_tls::record::MAX_PLAINTEXT;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use tokio::task::yield_now;

/// A crowd that takes this long loses no rate if each of its requests meets two naps.
const SLOW_ROUND: Duration = Duration::from_micros(1500);
/// So many hellos fill the vectors well enough.
const ENOUGH_HELLOS: usize = 16;
/// Fewer are gathered for this long, which is two naps.
const HELLO_WAIT: Duration = Duration::from_micros(450);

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
        (self.flights).note_if_busy(&FLIGHTS, at_once, Instant::now, thread_cpu_time);
    }

    /// One read from a client has brought `len` bytes.
    pub fn note_received(&self, len: usize) {
        for _ in 0..len / MAX_PLAINTEXT {
            self.uploads.note(&UPLOADS, LEAST_AT_ONCE, Instant::now);
        }
    }

    /// Whether there was a burst of handshakes when that was last looked at.
    pub fn has_handshake_burst(&self) -> bool {
        self.flights.is_on()
    }

    /// In a burst, a hello waits here for others to share its batches, for up to two naps. Without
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
        if detectors.iter().any(|it| it.is_on())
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
            let (mut has_napped, mut opened_at) = (false, Instant::now());
            while let began = Instant::now()
                && let Some(nap) = self.nap(began)
            {
                let has_work = self.finds_work().await;
                match (has_napped, has_work) {
                    (true, false) => break,
                    (true, true) => {}
                    (false, _) => self.hellos.end_round(HELLO_WAIT),
                }
                has_napped =
                    !has_work || self.has_slow_round() && self.was_trickle(began + nap / 2).await;
                if has_napped {
                    batch::flush();
                    std::thread::sleep(nap);
                    if opened_at.elapsed() >= HELLO_WAIT {
                        opened_at = Instant::now();
                        self.hellos.open();
                    }
                }
            }
            self.hellos.open();
        }
    }

    /// Whether the burst is of requests, and not of handshakes, from a crowd that is slow to come round.
    fn has_slow_round(&self) -> bool {
        self.requests.is_on()
            && self.requests.round_time() >= SLOW_ROUND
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
pub(super) async fn pause(keep: impl FnOnce(&Waker)) {
    let mut keep = Some(keep);
    poll_fn(|cx| match keep.take().map(|keep| keep(cx.waker())) {
        Some(()) => Poll::Pending,
        None => Poll::Ready(()),
    })
    .await;
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::pin::Pin;
    use std::task::Context;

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
