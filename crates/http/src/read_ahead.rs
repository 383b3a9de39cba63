//! A transport that is read in large pieces, for libraries that ask for one record or frame at a
//! time. rustls asks for 4 KiB, which would be 256 system calls for each MiB.

use crate::Transport;
use crate::read_buffer::READ_LEN;
use bytes::{Buf, BufMut, BytesMut};
use std::cell::Cell;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

thread_local! {
    /// Lent to whichever transport reads.
    static SPARE: Cell<BytesMut> = Cell::default();
}

/// It holds a buffer only while that has bytes in it.
pub struct ReadAhead<T> {
    io: T,
    unread: BytesMut,
}

impl<T> ReadAhead<T> {
    /// Writes go straight to `io`.
    pub fn new(io: T) -> Self {
        Self {
            io,
            unread: BytesMut::new(),
        }
    }
}

impl<T: Transport> AsyncRead for ReadAhead<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { io, unread } = self.get_mut();
        let mut read = Poll::Ready(Ok(0));
        if unread.is_empty() {
            *unread = SPARE.take();
            unread.reserve(READ_LEN);
            let room = &mut (&mut *unread).limit(manyshake_budget::read_size(READ_LEN));
            read = pin!(io.read_buf(room)).poll(cx);
        }
        let len = unread.len().min(out.remaining());
        out.put_slice(&unread[..len]);
        unread.advance(len);
        if unread.is_empty() {
            SPARE.set(std::mem::take(unread));
        }
        read.map_ok(drop)
    }
}

impl<T: Transport> AsyncWrite for ReadAhead<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
