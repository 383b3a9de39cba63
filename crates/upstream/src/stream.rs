//! A socket to an HTTP backend, which can be made to end with a reset. A FIN would make a tunnel
//! that is cut look whole, and would keep the port of any connection in TIME_WAIT.

use manyshake_budget::{Pressure, pressure};
use manyshake_os::stream::Stream;
use std::cell::Cell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::runtime::Handle;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

/// A reset drops what the backend has yet to acknowledge, so it waits for that, within this.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct BackendStream {
    /// There until it is dropped.
    stream: Option<Stream>,
    resets: Rc<Cell<bool>>,
    is_shut_down: bool,
    may_batch: Rc<Cell<bool>>,
}

impl BackendStream {
    /// Its drop is a reset while `resets` is set, unless it has been shut down, as a whole tunnel is.
    pub(crate) fn new(stream: Stream, resets: Rc<Cell<bool>>) -> Self {
        let stream = Some(stream);
        Self {
            stream,
            resets,
            is_shut_down: false,
            may_batch: Rc::default(),
        }
    }

    /// While that is set, a write may seem to succeed though it will fail.
    pub(crate) fn batching_flag(&self) -> Rc<Cell<bool>> {
        self.may_batch.clone()
    }

    /// On a Unix socket, whether the backend has yet to read some of what was written.
    pub(crate) fn has_unread(&self) -> bool {
        (self.stream.as_ref()).is_some_and(|stream| stream.unacknowledged() > 0)
    }

    fn stream(self: Pin<&mut Self>) -> Pin<&mut Stream> {
        Pin::new(
            self.get_mut()
                .stream
                .as_mut()
                .expect("only its drop takes it"),
        )
    }
}

impl Drop for BackendStream {
    fn drop(&mut self) {
        let Some(stream) = self.stream.take() else {
            return;
        };
        if self.resets.get() && !self.is_shut_down {
            stream.reset_on_drop();
            let may_wait = pressure() == Pressure::Normal && Handle::try_current().is_ok();
            if may_wait && stream.unacknowledged() > 0 {
                spawn_local(timeout(LONGEST_WAIT, deliver(stream)));
            }
        } else if !self.is_shut_down && stream.is_too_full_to_close() {
            // The rest of a request that has been given up.
            stream.reset_on_drop();
        }
    }
}

async fn deliver(stream: Stream) {
    // A backend that has reset the connection acknowledges nothing more.
    while stream.unacknowledged() > 0 && stream.try_write(&[IoSlice::new(&[])]).is_ok() {
        sleep(CHECK_INTERVAL).await;
    }
}

impl AsyncRead for BackendStream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream().poll_read(cx, buffer)
    }
}

impl AsyncWrite for BackendStream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self.may_batch.get() {
            true => self.stream().poll_write_soon(cx, slices),
            false => self.stream().poll_write_vectored(cx, slices),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.is_shut_down = true;
        self.stream().poll_shutdown(cx)
    }
}
