//! The transport that the `h2` crate is given for a backend.
//!
//! That crate flushes after each long frame, which would be a system call for every 16 KiB. So what
//! it writes is gathered, and leaves when it has no more to do. Nor does it tell what it has sent, so
//! its writes are counted.

use crate::Transport;
use crate::read_buffer::READ_LEN;
use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Its clones are one transport.
#[derive(Clone)]
pub(super) struct OriginIo(Rc<RefCell<WriteBatch>>);

struct WriteBatch {
    io: Box<dyn Transport>,
    bytes: Vec<u8>,
    /// How many of those `io` has taken.
    written: usize,
    writes: Rc<Cell<u64>>,
    /// For the next call, so that the requests under way are told of it.
    error: Option<io::Error>,
}

impl OriginIo {
    /// `writes` changes with each write, whose bytes may reach the backend.
    pub(super) fn new(io: Box<dyn Transport>, writes: Rc<Cell<u64>>) -> Self {
        Self(Rc::new(RefCell::new(WriteBatch {
            io,
            bytes: Vec::new(),
            written: 0,
            writes,
            error: None,
        })))
    }

    /// Sends what has been gathered. The task is woken when more of it can go.
    pub(super) fn send_batch(&self, cx: &mut Context<'_>) {
        let batch = &mut *self.0.borrow_mut();
        if batch.error.is_some() {
            return;
        }
        let was_full = batch.is_full();
        match batch.poll_send(cx) {
            Poll::Ready(Ok(())) if !was_full => {}
            Poll::Pending => {}
            Poll::Ready(result) => {
                batch.error = result.err();
                cx.waker().wake_by_ref();
            }
        }
    }
}

impl WriteBatch {
    fn is_full(&self) -> bool {
        self.bytes.len() >= manyshake_budget::read_size(READ_LEN)
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let rest @ [_, ..] = &self.bytes[self.written..] {
            match ready!(Pin::new(&mut self.io).poll_write(cx, rest))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        (self.bytes, self.written) = (Vec::new(), 0);
        Pin::new(&mut self.io).poll_flush(cx)
    }
}

impl AsyncRead for OriginIo {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.borrow_mut().io).poll_read(cx, buffer)
    }
}

impl AsyncWrite for OriginIo {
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
        let batch = &mut *self.0.borrow_mut();
        if batch.is_full() {
            ready!(batch.poll_send(cx))?;
        }
        let before = batch.bytes.len();
        (slices.iter()).for_each(|slice| batch.bytes.extend_from_slice(slice));
        batch.writes.update(|writes| writes + 1);
        Poll::Ready(Ok(batch.bytes.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.borrow_mut().error.take().map_or(Ok(()), Err))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let batch = &mut *self.0.borrow_mut();
        ready!(batch.poll_send(cx))?;
        Pin::new(&mut batch.io).poll_shutdown(cx)
    }
}
