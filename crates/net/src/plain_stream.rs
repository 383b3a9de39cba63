//! A client's connection without TLS, for HTTP to run on.

use crate::context::Context;
use crate::socket::{BufferedSocket, CloseMode};
use bytes::{Buf, Bytes};
use manyshake_os::stream::Stream;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{self, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// How HTTP/2's preface starts. No request of HTTP/1 has that method (RFC 9113, section 3.4).
const H2_START: &[u8] = b"PRI ";

/// It reads into and writes from its caller's buffers, with no copy.
///
/// It starts as HTTP/1. If its client opens with HTTP/2's preface, it seems to end before the first
/// byte, and after [`Self::switch_to_h2`] it has all of them.
pub struct PlainStream<'a> {
    context: &'a Context,
    socket: BufferedSocket,
    /// What has been taken from the socket and not yet read.
    unread: Bytes,
    protocol: Protocol,
    /// The socket has just been written to, so a flush has nothing to find out.
    is_flushed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Unknown,
    /// HTTP/2, and the reader expects HTTP/1.
    Unexpected,
    Known,
}

impl<'a> PlainStream<'a> {
    /// `unread` came from the client behind a PROXY header.
    pub fn new(context: &'a Context, stream: Stream, unread: Vec<u8>) -> Self {
        Self {
            context,
            socket: BufferedSocket::new(stream, Vec::new()),
            protocol: protocol_of(&unread),
            unread: unread.into(),
            is_flushed: false,
        }
    }

    /// Whether the client has opened with HTTP/2's preface, which can be read from now on.
    pub fn switch_to_h2(&mut self) -> bool {
        std::mem::replace(&mut self.protocol, Protocol::Known) == Protocol::Unexpected
    }

    /// The socket under it.
    pub fn stream(&self) -> &Stream {
        &self.socket.stream
    }

    /// Delivers what was written. Then only a reset can tell the client that it `is_cut_short`.
    pub fn close(self, is_cut_short: bool) -> impl Future<Output = ()> {
        let mode = match is_cut_short {
            true => CloseMode::Reset,
            false => CloseMode::Lingering,
        };
        self.socket.close(self.context, mode)
    }

    /// Returns how many bytes it has added to `out`.
    fn poll_socket(
        &mut self,
        cx: &mut task::Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        let room = out.remaining();
        let read = ready!(Pin::new(&mut self.socket.stream).poll_read(cx, out));
        let count = room - out.remaining();
        self.context.note_work();
        self.context.coalescer.note_received(count);
        if count == 0 && room > 0 {
            self.socket.end_input();
        }
        Poll::Ready(read.map(|()| count))
    }

    /// Reads until the protocol is known. Usually the first bytes tell, and then stay in `out`.
    fn poll_protocol(
        &mut self,
        cx: &mut task::Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = out.filled().len();
        while self.protocol == Protocol::Unknown {
            let count = ready!(self.poll_socket(cx, out))?;
            let new = &out.filled()[start..];
            if count == 0 || (self.unread.is_empty() && protocol_of(new) == Protocol::Known) {
                self.protocol = Protocol::Known;
                break;
            }
            self.unread = [&self.unread, new].concat().into();
            self.protocol = protocol_of(&self.unread);
            out.set_filled(start);
        }
        Poll::Ready(Ok(()))
    }
}

fn protocol_of(first: &[u8]) -> Protocol {
    match (first.starts_with(H2_START), H2_START.starts_with(first)) {
        (true, _) => Protocol::Unexpected,
        (false, true) => Protocol::Unknown,
        (false, false) => Protocol::Known,
    }
}

impl AsyncRead for PlainStream<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        match this.protocol {
            Protocol::Known if this.unread.is_empty() => {
                return this.poll_socket(cx, out).map_ok(drop);
            }
            Protocol::Unknown => ready!(this.poll_protocol(cx, out))?,
            _ => {}
        }
        if this.protocol == Protocol::Known {
            let len = this.unread.len().min(out.remaining());
            out.put_slice(&this.unread[..len]);
            this.unread.advance(len);
            if this.unread.is_empty() {
                this.unread = Bytes::new();
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for PlainStream<'_> {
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
        self.context.note_work();
        self.is_flushed = true;
        let limit = self.context.settings().send_time;
        self.socket.poll_write_through(cx, data, limit)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        if !std::mem::take(&mut self.is_flushed) && !self.socket.is_stalled() {
            // It has no backlog, so this only finds a client that has left.
            ready!(self.socket.poll_flush(cx, || ()));
        }
        Poll::Ready(match self.socket.has_failed() {
            true => Err(ErrorKind::BrokenPipe.into()),
            false => Ok(()),
        })
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        self.socket.end_output(&[]);
        self.socket.poll_flush(cx, || ()).map(Ok)
    }
}
