//! Runs the handlers of a connection's streams, all in the connection's own task.

use crate::task::boxed;
use futures_util::stream::{FuturesUnordered, StreamExt};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// The handlers that have yet to return.
///
/// One that returns without waiting, as for a hot file, needs no place in the set and no waker. So
/// while they do that, each is polled as it starts. If it waits, the set polls it again.
pub(crate) struct StreamTasks<F> {
    /// Even an empty set holds memory.
    running: Option<FuturesUnordered<Pin<Box<F>>>>,
    /// Some have started since the last poll.
    has_new: bool,
    /// Those that started last have had to wait.
    expects_waits: bool,
}

impl<F> Default for StreamTasks<F> {
    fn default() -> Self {
        Self {
            running: None,
            has_new: false,
            expects_waits: false,
        }
    }
}

impl<F: Future<Output = ()>> StreamTasks<F> {
    pub(crate) fn len(&self) -> usize {
        self.running.as_ref().map_or(0, FuturesUnordered::len)
    }

    /// [`Self::poll`] must follow.
    #[inline(always)]
    pub(crate) fn start(&mut self, make: impl FnOnce() -> F) {
        let mut task = boxed(make);
        let cx = &mut Context::from_waker(Waker::noop());
        if self.expects_waits || task.as_mut().poll(cx).is_pending() {
            (self.expects_waits, self.has_new) = (true, true);
            self.running.get_or_insert_default().push(task);
        }
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) {
        if let Some(running) = &mut self.running {
            while let Poll::Ready(Some(())) = running.poll_next_unpin(cx) {}
            if std::mem::take(&mut self.has_new) {
                self.expects_waits = !running.is_empty();
            }
        }
    }

    /// Frees the set, if that is empty.
    pub(crate) fn trim(&mut self) {
        self.running.take_if(|running| running.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;
    use tokio::sync::oneshot;

    #[test]
    fn handlers_run_at_once_until_one_waits_and_that_one_is_woken() {
        let (mut tasks, done) = (StreamTasks::default(), &Cell::new(0));
        let cx = &mut Context::from_waker(Waker::noop());
        let handler = |wait: Option<oneshot::Receiver<()>>| async move {
            if let Some(wait) = wait {
                wait.await.unwrap();
            }
            done.update(|done| done + 1);
        };
        tasks.start(|| handler(None));
        assert_eq!((done.get(), tasks.len()), (1, 0));

        let (answer, wait) = oneshot::channel();
        tasks.start(|| handler(Some(wait)));
        tasks.start(|| handler(None));
        assert_eq!((done.get(), tasks.len()), (1, 2));
        tasks.poll(cx);
        assert_eq!((done.get(), tasks.len()), (2, 1));
        answer.send(()).unwrap();
        tasks.poll(cx);
        assert_eq!((done.get(), tasks.len()), (3, 0));

        tasks.start(|| handler(None));
        assert_eq!(done.get(), 3);
        tasks.poll(cx);
        tasks.start(|| handler(None));
        assert_eq!((done.get(), tasks.len()), (5, 0));
    }
}
