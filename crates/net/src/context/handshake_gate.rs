//! Lets the requests on open connections overtake a crowd of handshakes.
//!
//! The runtime runs every ready task before it looks at its sockets again, and a crowd's tasks take a
//! millisecond. Here they queue instead, and go on in their order, a slice of time after each look.

use super::coalescer::pause;
use manyshake_os::turn::yield_now;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// Beyond this, a slice is as long as the other work between two, so that neither starves.
const SHORTEST_SLICE: Duration = Duration::from_micros(50);
/// Open connections count as in use until so many sweeps have seen no request on one.
const QUIET_SWEEPS: u8 = 2;

#[derive(Default)]
pub(super) struct HandshakeGate {
    waiting: RefCell<VecDeque<Waker>>,
    /// How many have been let through.
    called: Cell<u64>,
    /// By those, in this slice.
    spent: Cell<Duration>,
    sweeps_left: Cell<u8>,
    /// That of [`Self::run`], while nobody waits.
    task: Cell<Option<Waker>>,
}

impl HandshakeGate {
    /// A request has come that is not the first of its connection.
    pub(super) fn note_later_request(&self) {
        self.sweeps_left.set(QUIET_SWEEPS);
    }

    pub(super) fn sweep(&self) {
        self.sweeps_left.update(|left| left.saturating_sub(1));
    }

    /// Whether there have lately been requests that could gain from it.
    pub(super) fn is_wanted(&self) -> bool {
        self.sweeps_left.get() > 0
    }

    /// Runs `work`. While it `must_queue`, each of its steps waits for its turn.
    pub(super) fn queued<T>(
        &self,
        must_queue: impl Fn() -> bool,
        mut work: Pin<&mut impl Future<Output = T>>,
    ) -> impl Future<Output = T> {
        let mut ticket = None;
        poll_fn(move |cx| match ticket {
            Some(number) if number >= self.called.get() => Poll::Pending,
            Some(_) => {
                ticket = None;
                let (began, poll) = (Instant::now(), work.as_mut().poll(cx));
                self.spent.update(|spent| spent + began.elapsed());
                poll
            }
            None if must_queue() => {
                let waiting = &mut *self.waiting.borrow_mut();
                ticket = Some(self.called.get() + waiting.len() as u64);
                waiting.push_back(cx.waker().clone());
                self.task.take().into_iter().for_each(Waker::wake);
                Poll::Pending
            }
            None => work.as_mut().poll(cx),
        })
    }

    /// Lets the tasks through, for ever. It calls `note_work` whenever any waits.
    pub(super) async fn run(&self, note_work: impl Fn()) {
        // Of the last two rounds. The lesser counts, as a virtual machine's pause can be in the other.
        let mut elsewhere = [Duration::ZERO; 2];
        loop {
            while self.waiting.borrow().is_empty() {
                pause(|task| self.task.set(Some(task.clone()))).await;
            }
            let began = Instant::now();
            let slice = elsewhere[0].min(elsewhere[1]).max(SHORTEST_SLICE);
            while self.spent.get() < slice && self.call_next() {
                note_work();
                // Behind that task.
                pause(Waker::wake_by_ref).await;
            }
            note_work();
            yield_now().await;
            elsewhere = [
                began.elapsed().saturating_sub(self.spent.take()),
                elsewhere[0],
            ];
        }
    }

    /// Returns whether any waited.
    fn call_next(&self) -> bool {
        let next = self.waiting.borrow_mut().pop_front();
        next.map(|task| {
            self.called.update(|called| called + 1);
            task.wake();
        })
        .is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::pin::pin;
    use std::rc::Rc;
    use std::task::Context;
    use tokio::io::AsyncReadExt;
    use tokio::net::UnixStream;
    use tokio::task::spawn_local;

    #[test]
    fn a_task_keeps_its_place_however_often_it_is_polled() {
        let (gate, must_queue) = (HandshakeGate::default(), Cell::new(false));
        let mut works = [(); 3].map(|()| Box::pin(poll_fn(|_| Poll::Ready(()))));
        let mut tasks =
            (works.each_mut()).map(|it| Box::pin(gate.queued(|| must_queue.get(), it.as_mut())));
        let mut passes = |task: usize, is_crowd| {
            must_queue.set(is_crowd);
            let cx = &mut Context::from_waker(Waker::noop());
            tasks[task].as_mut().poll(cx).is_ready()
        };
        assert!(passes(2, false));
        assert!(!passes(0, true) && !passes(1, true) && !passes(0, true) && !passes(1, false));
        assert!(gate.call_next());
        assert!(!passes(1, true) && passes(0, true) && !passes(0, true));
        assert!(gate.call_next() && passes(1, true));
        assert!(gate.call_next() && passes(0, true) && !gate.call_next());
    }

    #[test]
    fn it_is_wanted_only_while_open_connections_are_in_use() {
        let gate = HandshakeGate::default();
        assert!(!gate.is_wanted());
        gate.note_later_request();
        gate.sweep();
        assert!(gate.is_wanted());
        gate.sweep();
        assert!(!gate.is_wanted());
    }

    /// Runs a task for each of `steps` through a new gate.
    async fn run_crowd(steps: impl Iterator<Item = impl FnOnce() + 'static>) {
        let gate = Rc::new(HandshakeGate::default());
        let own = gate.clone();
        spawn_local(async move { own.run(|| ()).await });
        let tasks = Vec::from_iter(steps.map(|step| {
            let gate = gate.clone();
            spawn_local(async move { gate.queued(|| true, pin!(async { step() })).await })
        }));
        for task in tasks {
            task.await.unwrap();
        }
    }

    /// Each step outlasts a slice, and the first one sends the request.
    #[tokio::test(flavor = "local")]
    async fn a_request_that_comes_during_a_crowd_waits_for_one_slice() {
        let order = Rc::new(RefCell::new(String::new()));
        let ((client, mut server), seen) = (UnixStream::pair().unwrap(), order.clone());
        spawn_local(async move {
            server.read_u8().await.unwrap();
            seen.borrow_mut().push('R');
        });
        let mut client = Some(client.into_std().unwrap());
        run_crowd(('a'..='d').map(|step| {
            let (order, client) = (order.clone(), client.take());
            move || {
                client.inspect(|mut it| std::io::Write::write_all(&mut it, b"!").unwrap());
                std::thread::sleep(SHORTEST_SLICE);
                order.borrow_mut().push(step);
            }
        }))
        .await;
        assert_eq!(*order.borrow(), "aRbcd");
    }

    #[tokio::test(flavor = "local")]
    async fn a_task_that_always_has_more_to_do_does_not_starve_a_crowd() {
        let rounds = Rc::new(Cell::new(0));
        let counted = rounds.clone();
        spawn_local(async move {
            loop {
                std::thread::sleep(4 * SHORTEST_SLICE);
                counted.update(|rounds| rounds + 1);
                yield_now().await;
            }
        });
        run_crowd((0..1000).map(|_| || ())).await;
        assert!(rounds.get() < 250, "{rounds:?}");
    }
}
