//! Lets the requests on open connections overtake a crowd of handshakes.
//!
//! The runtime runs every ready task before it looks at its sockets again, and a crowd's tasks take a
//! millisecond. Here they queue instead, and go on in their order, a slice of time after each look.

use super::coalescer::pause;
use manyshake_os::turn::yield_now;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// The shortest and the longest. Between those, a slice is as long as the other work since the last, so
/// that neither starves.
const SLICE: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(4)];
/// Open connections count as in use until so many sweeps have seen no request on one.
const QUIET_SWEEPS: u8 = 2;

#[derive(Default)]
pub(super) struct HandshakeGate {
    waiting: RefCell<VecDeque<Waker>>,
    /// How many have been let through.
    called: Cell<u64>,
    sweeps_left: Cell<u8>,
    /// That of [`Self::run`], while nobody waits.
    task: Cell<Option<Waker>>,
}

/// A task's place in the queue, while it has one.
pub(super) type Ticket = Option<u64>;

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

    /// Ready when it is the task's turn, or at once if it neither queues already nor `must_queue`.
    pub(super) fn poll_pass(
        &self,
        cx: &Context<'_>,
        own: &mut Ticket,
        must_queue: bool,
    ) -> Poll<()> {
        match *own {
            Some(number) if number >= self.called.get() => Poll::Pending,
            None if must_queue => {
                let waiting = &mut *self.waiting.borrow_mut();
                *own = Some(self.called.get() + waiting.len() as u64);
                waiting.push_back(cx.waker().clone());
                self.task.take().into_iter().for_each(Waker::wake);
                Poll::Pending
            }
            _ => {
                *own = None;
                Poll::Ready(())
            }
        }
    }

    /// Lets the tasks through, for ever. It calls `note_work` whenever any waits.
    pub(super) async fn run(&self, note_work: impl Fn()) {
        let mut elsewhere = Duration::ZERO;
        loop {
            while self.waiting.borrow().is_empty() {
                pause(|task| self.task.set(Some(task.clone()))).await;
            }
            let mut now = Instant::now();
            let deadline = now + elsewhere.clamp(SLICE[0], SLICE[1]);
            while now < deadline && self.call_next() {
                // Behind that task.
                pause(Waker::wake_by_ref).await;
                now = Instant::now();
            }
            note_work();
            yield_now().await;
            elsewhere = now.elapsed();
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
    use std::future::poll_fn;
    use std::rc::Rc;
    use tokio::io::AsyncReadExt;
    use tokio::net::UnixStream;
    use tokio::task::spawn_local;

    #[test]
    fn a_task_keeps_its_place_however_often_it_is_polled() {
        let (gate, cx) = (
            HandshakeGate::default(),
            &Context::from_waker(Waker::noop()),
        );
        let mut tickets = [None; 3];
        let mut passes = |task: usize, must_queue| {
            (gate.poll_pass(cx, &mut tickets[task], must_queue)).is_ready()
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

    /// Each step outlasts the longest slice, and the first one sends the request.
    #[tokio::test(flavor = "local")]
    async fn a_request_that_comes_during_a_crowd_waits_for_one_slice() {
        let (gate, order) = (
            Rc::new(HandshakeGate::default()),
            Rc::new(RefCell::new(String::new())),
        );
        let (client, mut server) = UnixStream::pair().unwrap();
        let mut client = Some(client);
        let (own, seen) = (gate.clone(), order.clone());
        spawn_local(async move { own.run(|| ()).await });
        let mut tasks = vec![spawn_local(async move {
            server.read_u8().await.unwrap();
            seen.borrow_mut().push('R');
        })];
        for step in 'a'..='d' {
            let (gate, order, client) = (gate.clone(), order.clone(), client.take());
            tasks.push(spawn_local(async move {
                let mut ticket = None;
                poll_fn(|cx| gate.poll_pass(cx, &mut ticket, true)).await;
                if let Some(client) = client {
                    std::io::Write::write_all(&mut client.into_std().unwrap(), b"!").unwrap();
                }
                std::thread::sleep(SLICE[1]);
                order.borrow_mut().push(step);
            }));
        }
        for task in tasks {
            task.await.unwrap();
        }
        assert_eq!(*order.borrow(), "aRbcd");
    }
}
