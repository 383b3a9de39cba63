//! A TLS connection that carries data before its handshake is complete (RFC 8446, section 2.3).
//!
//! A request may have to wait for the client's Finished while HTTP reads nothing. So until then
//! [`EarlyDataStream::complete`] alone reads the socket, beside HTTP in the same task.

use crate::handshake::{self, HandshakeFailure};
use crate::{BufferedSocket, Context, TlsSocket, TlsStream};
use bytes::{Buf, BytesMut};
use manyshake_os::stream::Stream;
use manyshake_tls::Handshake;
use manyshake_tls::record::Alert;
use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{self, Poll, Waker, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// What a client is sent before its Finished. TCP's first window takes less.
const MOST_HALF_RTT_BYTES: usize = 64 << 10;

/// A stream of plain bytes, which becomes a [`TlsStream`]. HTTP runs on a reference to it.
pub struct EarlyDataStream<'a> {
    context: &'a Context,
    state: RefCell<EarlyDataState<'a>>,
    /// Early data that has not been read. The handshake bounds it.
    unread: RefCell<BytesMut>,
}

enum EarlyDataState<'a> {
    Handshaking(Box<HalfRtt>),
    Established(TlsStream<'a>),
    Failed,
}

struct HalfRtt {
    handshake: Box<Handshake>,
    socket: BufferedSocket,
    sendable: usize,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl<'a> EarlyDataStream<'a> {
    /// All the output of `handshake` has been sent.
    pub fn new(context: &'a Context, stream: Stream, handshake: Box<Handshake>) -> Self {
        let early = HalfRtt {
            handshake,
            socket: BufferedSocket::new(stream, Vec::new()),
            sendable: MOST_HALF_RTT_BYTES,
            reader: None,
            writer: None,
        };
        Self {
            context,
            state: EarlyDataState::Handshaking(Box::new(early)).into(),
            unread: RefCell::default(),
        }
    }

    /// Carries the handshake to its end. If that fails, the stream is only fit to be dropped.
    pub async fn complete(&self) -> Result<(), HandshakeFailure> {
        poll_fn(|cx| self.poll_finished(cx)).await?;
        if let EarlyDataState::Handshaking(early) = self.state.replace(EarlyDataState::Failed) {
            let established = early.handshake.finish()?;
            let client = TlsSocket::on(early.socket, established.session, established.unread);
            let stream = TlsStream::new(self.context, client);
            self.state.replace(EarlyDataState::Established(stream));
            early
                .reader
                .into_iter()
                .chain(early.writer)
                .for_each(Waker::wake);
        }
        Ok(())
    }

    /// As [`TlsStream::close`], once the handshake is complete. Before that, it sends a reset.
    pub async fn close(self, alert: Option<Alert>) {
        if let EarlyDataState::Established(stream) = self.state.into_inner() {
            stream.close(alert).await;
        }
    }

    fn poll_finished(&self, cx: &mut task::Context<'_>) -> Poll<Result<(), HandshakeFailure>> {
        let EarlyDataState::Handshaking(early) = &mut *self.state.borrow_mut() else {
            return Poll::Ready(Ok(()));
        };
        loop {
            let result = early.handshake.advance();
            early.send_output();
            if early.handshake.has_early_data() {
                self.unread
                    .borrow_mut()
                    .extend_from_slice(&early.handshake.take_early_data());
                early.reader.take().into_iter().for_each(Waker::wake);
            }
            if result? {
                return Poll::Ready(Ok(()));
            }
            let receive = |bytes: &[u8]| early.handshake.receive(bytes);
            ready!(handshake::poll_read(
                cx,
                self.context,
                &early.socket.stream,
                receive
            ))?;
        }
    }

    /// Polls the established stream, or else the handshake.
    fn poll_with<T>(
        &self,
        cx: &mut task::Context<'_>,
        established: impl FnOnce(Pin<&mut TlsStream<'a>>, &mut task::Context<'_>) -> Poll<io::Result<T>>,
        handshaking: impl FnOnce(&mut HalfRtt, &mut task::Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        match &mut *self.state.borrow_mut() {
            EarlyDataState::Established(stream) => established(Pin::new(stream), cx),
            EarlyDataState::Handshaking(early) => handshaking(early, cx),
            EarlyDataState::Failed => Poll::Ready(Err(ErrorKind::ConnectionAborted.into())),
        }
    }
}

impl HalfRtt {
    fn poll_write(
        &mut self,
        cx: &mut task::Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_flush(cx))?;
        if self.sendable == 0 {
            return wait(&mut self.writer, cx);
        }
        let mut plain = Vec::new();
        for slice in data {
            plain.extend_from_slice(&slice[..slice.len().min(self.sendable - plain.len())]);
        }
        self.sendable -= plain.len();
        self.handshake
            .seal_half_rtt(&plain)
            .map_err(io::Error::other)?;
        self.send_output();
        Poll::Ready(Ok(plain.len()))
    }

    fn poll_flush(&mut self, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.socket.poll_flush(cx, || ()));
        Poll::Ready(match self.socket.has_failed() {
            true => Err(ErrorKind::BrokenPipe.into()),
            false => Ok(()),
        })
    }

    fn send_output(&mut self) {
        let output = self.handshake.take_output();
        if !output.is_empty() {
            self.socket.send(&[IoSlice::new(&output)]);
        }
    }
}

fn wait<T>(waiter: &mut Option<Waker>, cx: &task::Context<'_>) -> Poll<T> {
    *waiter = Some(cx.waker().clone());
    Poll::Pending
}

impl AsyncRead for &EarlyDataStream<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let unread = &mut *self.unread.borrow_mut();
        if unread.is_empty() {
            return self.poll_with(
                cx,
                |stream, cx| stream.poll_read(cx, out),
                |early, cx| wait(&mut early.reader, cx),
            );
        }
        let len = unread.len().min(out.remaining());
        out.put_slice(&unread[..len]);
        unread.advance(len);
        if unread.is_empty() {
            *unread = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for &EarlyDataStream<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_with(
            cx,
            |stream, cx| stream.poll_write_vectored(cx, data),
            |early, cx| early.poll_write(cx, data),
        )
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        self.poll_with(cx, TlsStream::poll_flush, HalfRtt::poll_flush)
    }

    /// It follows the client's next ticket, which follows its Finished.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        self.poll_with(cx, TlsStream::poll_shutdown, |early, cx| {
            wait(&mut early.writer, cx)
        })
    }
}
