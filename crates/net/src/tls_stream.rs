//! An established TLS connection as a stream of plain bytes, for HTTP to run on.

use crate::context::{BUFFER_LEN, Context};
use crate::socket::CloseMode;
use crate::tls_socket::{ReadState, TlsSocket};
use bytes::{Buf, BytesMut};
use manyshake_tls::record::{Alert, MAX_RECORD_LEN};
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{self, Poll, ready};
use std::time::Instant;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Like a relay, it works in the worker's buffer and holds none of its own while idle.
pub struct TlsStream<'a> {
    context: &'a Context,
    client: TlsSocket,
    /// Data that has been opened and not yet read.
    opened: BytesMut,
    /// What follows `opened`.
    received: ReadState,
    /// The socket has just taken all that it was given, so a flush has nothing to find out.
    is_flushed: bool,
}

impl<'a> TlsStream<'a> {
    /// For a client whose handshake is over.
    pub fn new(context: &'a Context, client: TlsSocket) -> Self {
        Self {
            context,
            client,
            opened: BytesMut::new(),
            received: ReadState::Open,
            is_flushed: false,
        }
    }

    /// Delivers what was written, and then `close_notify`, or `alert`.
    pub fn close(mut self, alert: Option<Alert>) -> impl Future<Output = ()> {
        self.client.end_output(alert);
        self.client.socket.close(self.context, CloseMode::Lingering)
    }

    /// Seals as much of `data` as fits `buffer`, sends it, and returns how much that was.
    fn seal(&mut self, buffer: &mut [u8], data: &[IoSlice<'_>]) -> io::Result<usize> {
        let sealed = self.client.session.seal_copy(buffer, Instant::now(), data);
        let (records, taken) = sealed.map_err(io::Error::other)?;
        self.is_flushed = self.client.socket.send(&[IoSlice::new(records)]);
        Ok(taken)
    }

    fn poll_backlog(&mut self, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        let socket = &mut self.client.socket;
        if socket.poll_flush(cx, || ()).is_pending() {
            ready!(socket.poll_stalled(cx, self.context.settings().send_time));
            return Poll::Ready(Err(ErrorKind::TimedOut.into()));
        }
        Poll::Ready(if socket.has_failed() {
            Err(ErrorKind::BrokenPipe.into())
        } else {
            Ok(())
        })
    }
}

impl AsyncRead for TlsStream<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (this, room) = (self.get_mut(), out.remaining());
        if !this.opened.is_empty() {
            let len = this.opened.len().min(room);
            out.put_slice(&this.opened[..len]);
            this.opened.advance(len);
            if this.opened.is_empty() {
                this.opened = BytesMut::new();
            }
            return Poll::Ready(Ok(()));
        }
        if this.received == ReadState::Open {
            let buffer = &mut this.context.buffer()[..BUFFER_LEN.min(room + MAX_RECORD_LEN)];
            let deliver = |slices: &[IoSlice<'_>]| {
                for slice in slices {
                    let (now, later) = slice.split_at(slice.len().min(out.remaining()));
                    out.put_slice(now);
                    if !later.is_empty() {
                        this.opened.extend_from_slice(later);
                    }
                }
            };
            this.received =
                ready!((this.client).poll_receive::<1>(cx, this.context, buffer, deliver));
            if this.client.socket.is_holding() && !needs_no_more(out.filled()) {
                this.client.socket.release();
            }
            // Otherwise the reply goes before the next data, so a flood of requests piles up none.
            if this.client.session.owes_reply() && this.poll_backlog(cx).is_ready() {
                let _ = this.seal(buffer, &[]);
            }
        }
        match this.received {
            _ if out.remaining() < room || room == 0 => Poll::Ready(Ok(())),
            ReadState::Closed => Poll::Ready(Ok(())),
            ReadState::CutOff => Poll::Ready(Err(ErrorKind::UnexpectedEof.into())),
            ReadState::Broken => Poll::Ready(Err(ErrorKind::ConnectionAborted.into())),
            // What came held no data. If there is more of it, others have a turn first.
            ReadState::Open => {
                ready!(this.client.poll_readable(cx));
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }
}

/// Whether a client's `first` bytes get an answer with no more of them: HTTP/2's preface, or a whole
/// `GET`. Any other client may be waiting for an ACK before it sends the rest.
fn needs_no_more(first: &[u8]) -> bool {
    first.starts_with(b"PRI ") || (first.starts_with(b"GET ") && first.ends_with(b"\r\n\r\n"))
}

impl AsyncWrite for TlsStream<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.client.socket.has_backlog() {
            ready!(self.poll_backlog(cx))?;
        }
        if !self.client.socket.is_receiving() {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        let context = self.context;
        Poll::Ready(self.seal(&mut context.buffer(), data))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        // While the handshake's last flight is held, HTTP has written nothing.
        let has_none = std::mem::take(&mut self.is_flushed) || self.client.socket.is_holding();
        match has_none && self.client.socket.is_receiving() {
            true => Poll::Ready(Ok(())),
            false => self.poll_backlog(cx),
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        self.client.end_output(None);
        self.poll_backlog(cx)
    }
}
