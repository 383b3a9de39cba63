//! How a connection's task and its handlers wait.

use crate::{Error, Limits};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep};

/// Wakes the handler of a stream, if that waits for it.
#[derive(Default)]
pub(crate) struct StreamWaker(Option<Waker>);

impl StreamWaker {
    pub(crate) fn register(&mut self, cx: &Context<'_>) {
        match &mut self.0 {
            Some(waker) => waker.clone_from(cx.waker()),
            None => self.0 = Some(cx.waker().clone()),
        }
    }

    pub(crate) fn wake(&mut self) {
        self.0.take().into_iter().for_each(Waker::wake);
    }
}

/// Fails a flush for which a client has taken nothing in a long time.
pub(crate) struct WriteTimeout {
    limit: Duration,
    /// With the progress at which it was set.
    timer: Option<(Pin<Box<Sleep>>, u64)>,
}

impl WriteTimeout {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            limit: limits.send_time,
            timer: None,
        }
    }

    /// `progress` changes when the client takes data of other responses, which this one may
    /// have to wait for.
    pub(crate) fn apply(
        &mut self,
        cx: &mut Context<'_>,
        flush: Poll<Result<(), Error>>,
        progress: u64,
    ) -> Poll<Result<(), Error>> {
        if flush.is_ready() {
            self.timer = None;
            return flush;
        }
        loop {
            let start = || (Box::pin(sleep(self.limit)), progress);
            let (timer, earlier) = self.timer.get_or_insert_with(start);
            ready!(timer.as_mut().poll(cx));
            if *earlier == progress {
                return Poll::Ready(Err(Error::Io(io::ErrorKind::TimedOut.into())));
            }
            self.timer = None;
        }
    }
}

/// Like `Box::pin`, but the future is made in its place. A request's has room for its later states,
/// some kilobytes that would otherwise be copied.
#[inline(always)]
pub(crate) fn boxed<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), make()))
}

/// Ready at `deadline`. The timer is moved only when it would be late or has run out, so a deadline
/// that is put off again and again costs nothing.
pub fn poll_deadline(
    mut timer: Pin<&mut Sleep>,
    cx: &mut Context<'_>,
    deadline: Instant,
) -> Poll<()> {
    if timer.deadline() < deadline {
        ready!(timer.as_mut().poll(cx));
    }
    if timer.deadline() != deadline {
        timer.as_mut().reset(deadline);
    }
    timer.poll(cx)
}
