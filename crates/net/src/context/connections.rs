//! A worker's open connections.

use super::Context;
use manyshake_metrics::Event;
use std::future::poll_fn;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, Waker};

/// What all workers' connections draw on.
#[derive(Default)]
pub struct ConnectionLimits {
    open: AtomicUsize,
}

impl Context {
    /// Whether `limits.connections` allows one more. If not, that is counted.
    pub fn admits_connection(&self) -> bool {
        let has_room = self.limits.open.load(Relaxed) < self.settings().max_connections;
        if !has_room {
            self.report_overload(Event::TooManyConnections, "connections");
        }
        has_room
    }

    /// Whether any is open.
    pub fn has_connections(&self) -> bool {
        !self.connections.borrow().is_empty()
    }
}

/// Counts a connection as open, however its task ends. `W` is the worker.
pub struct ConnectionGuard<W: Deref<Target = Context>> {
    worker: Rc<W>,
    key: usize,
}

impl<W: Deref<Target = Context>> ConnectionGuard<W> {
    /// For a connection that has just been accepted.
    pub fn new(worker: &Rc<W>) -> Self {
        worker.note_work();
        worker.metrics.count(Event::Accepted);
        worker.limits.open.fetch_add(1, Relaxed);
        let key = (worker.connections.borrow_mut()).insert(Waker::noop().clone());
        let worker = worker.clone();
        Self { worker, key }
    }

    /// Has the current task woken whenever the worker's phase changes. It returns at once.
    pub async fn follow_phase(&self) {
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        self.connections.borrow_mut()[self.key] = task;
    }
}

impl<W: Deref<Target = Context>> Deref for ConnectionGuard<W> {
    type Target = W;

    fn deref(&self) -> &W {
        &self.worker
    }
}

impl<W: Deref<Target = Context>> Drop for ConnectionGuard<W> {
    fn drop(&mut self) {
        self.connections.borrow_mut().remove(self.key);
        self.limits.open.fetch_sub(1, Relaxed);
        self.metrics.count(Event::Closed);
    }
}
