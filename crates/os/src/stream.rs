//! A connected TCP or Unix socket, driven with as few system calls as possible.

pub mod batch;
pub mod buffers;
mod connection;
mod read;
mod splice;
#[cfg(test)]
mod tests;
mod tokio_io;

pub use splice::{SpliceEnd, Spliced};

use crate::listen::canonical;
use connection::Connection;
use rustix::net::SendFlags;
use socket2::{SockAddr, Socket, TcpKeepalive, Type};
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// A non-blocking stream socket on the current runtime.
pub struct Stream(Rc<Connection>);

impl Stream {
    fn new(socket: Socket) -> io::Result<Self> {
        Connection::new(socket).map(Self)
    }

    pub(crate) fn accepted(socket: Socket) -> io::Result<Self> {
        Self::new(socket).inspect(|stream| stream.0.is_new.set(true))
    }

    /// Connects to `address`. If the caller `writes_at_once`, the last packet of TCP's handshake
    /// is left to travel with that data.
    pub async fn connect(
        address: &SockAddr,
        keepalive: Duration,
        writes_at_once: bool,
    ) -> io::Result<Self> {
        let socket = Socket::new(address.domain(), Type::STREAM.nonblocking(), None)?;
        if !address.is_unix() {
            socket.set_tcp_nodelay(true)?;
            keep_alive(&socket, keepalive)?;
            if writes_at_once {
                socket.set_tcp_quickack(false)?;
            }
        }
        loop {
            match socket.connect(address) {
                Ok(()) => return Self::new(socket),
                Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => break,
                // A Unix listener's queue is full, and no event will tell when it has room.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                Err(error) => return Err(error),
            }
        }
        let stream = Self::new(socket)?;
        if stream.0.socket.writable().await?.ready().is_write_closed() {
            match stream.0.socket.get_ref().take_error()? {
                // The connection was made and has ended already, perhaps after sending data.
                Some(error) if error.kind() == ErrorKind::BrokenPipe => {}
                Some(error) if error.kind() == ErrorKind::ConnectionReset => {
                    stream.0.failure.set(Some(error.kind()));
                }
                Some(error) => return Err(error),
                None => {}
            }
        }
        Ok(stream)
    }

    /// Writes as much of `buffers` as the socket takes now, which may be nothing.
    pub fn try_write(&self, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.send(buffers, SendFlags::empty())
    }

    /// Like [`Self::try_write`], but on a busy thread a short write waits for its [`batch`]. So its
    /// failure may show only later, and the stream must not be dropped while it
    /// [is too full to close](Self::is_too_full_to_close).
    pub fn try_write_soon(&self, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
        match self.defer(buffers) {
            Some(len) => Ok(len),
            None => self.try_write(buffers),
        }
    }

    /// Returns their length, if the batch has taken them.
    fn defer(&self, buffers: &[IoSlice<'_>]) -> Option<usize> {
        let len = buffers.iter().map(|buffer| buffer.len()).sum();
        let is_taken = self.0.is_keeping_up() && batch::defer_write(&self.0, buffers, len);
        is_taken
            .then_some(len)
            .inspect(|_| self.0.entry.mark(len, len))
    }

    /// Like [`Self::try_write`], for bytes that [`Self::shut_down`] or a close follows at once.
    /// They then share a packet with the FIN.
    pub fn try_write_last(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(&[IoSlice::new(bytes)], SendFlags::MORE)
    }

    /// Writes at least one byte of `buffers`, in the way of [`Self::try_write_soon`].
    pub fn poll_write_soon(
        &self,
        cx: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self.defer(buffers) {
            Some(len) => Poll::Ready(Ok(len)),
            None => self.poll_write_now(cx, buffers),
        }
    }

    fn poll_write_now(
        &self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if slices.iter().all(|slice| slice.is_empty()) {
            return Poll::Ready(Ok(0));
        }
        if !self.0.is_full.get()
            && let count @ 1.. = self.try_write(slices)?
        {
            return Poll::Ready(Ok(count));
        }
        self.poll_write_slices(cx, slices)
    }

    /// Writes at least one of `bytes`. Only for use after [`Self::try_write`] has fallen short.
    pub fn poll_write(&self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_slices(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_slices(
        &self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut readiness = ready!(self.0.socket.poll_write_ready(cx))?;
            match self.try_write(slices)? {
                0 => readiness.clear_ready(),
                count => return Poll::Ready(Ok(count)),
            }
        }
    }

    /// Writes all of `bytes`.
    pub async fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        let mut rest = &bytes[self.try_write(&[IoSlice::new(bytes)])?..];
        while !rest.is_empty() {
            rest = &rest[poll_fn(|cx| self.poll_write(cx, rest)).await?..];
        }
        Ok(())
    }

    /// Ready once no write can succeed any more. Only for use while no write is waiting.
    pub fn poll_hung_up(&self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            match ready!(self.0.socket.poll_write_ready(cx)) {
                Ok(mut readiness) if !readiness.ready().is_write_closed() => {
                    // What is left of a batch waits for the same event.
                    if self.0.has_backlog() && self.0.catch_up().is_err() {
                        return Poll::Ready(());
                    }
                    readiness.clear_ready();
                }
                _ => return Poll::Ready(()),
            }
        }
    }

    /// Sends the ACK that TCP is putting off for up to 40 ms in the hope of data to send it with, and
    /// has it put off no more until we write. A peer with Nagle's algorithm waits for those.
    pub fn acknowledge_promptly(&self) {
        let _ = self.0.socket.get_ref().set_tcp_quickack(true);
    }

    /// Sends a FIN after the bytes written so far. Reading goes on.
    pub fn shut_down(&self) {
        self.0.shut_down();
    }

    /// Has writes wait while TCP holds `bytes` that it has yet to send.
    pub fn limit_unsent(&self, bytes: u32) {
        let _ = self.0.socket.get_ref().set_tcp_notsent_lowat(bytes);
    }

    /// Makes dropping the stream send a reset in place of a FIN.
    pub fn reset_on_drop(&self) {
        self.0.reset_on_drop();
    }

    /// Bytes written that the peer has not yet acknowledged.
    #[allow(unsafe_code)]
    pub fn unacknowledged(&self) -> usize {
        let (backlog, mut count): (_, libc::c_int) = (self.0.backlog_len(), 0);
        // SAFETY: the descriptor is open, and TIOCOUTQ writes one int through the pointer.
        unsafe { libc::ioctl(self.0.socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) };
        backlog + usize::try_from(count).unwrap_or(0)
    }

    /// Whether a close would lose what the socket has not taken of a batch, or put over 64 KiB out of
    /// [`buffers`]'s sight. It asks the kernel only if so much has been written.
    pub fn is_too_full_to_close(&self) -> bool {
        const MOST: usize = 64 << 10;
        self.0.backlog_len() > 0 || (self.0.entry.sent() > MOST && self.unacknowledged() > MOST)
    }

    /// The address that the peer connected to.
    pub fn local_address(&self) -> io::Result<SocketAddr> {
        let address = self.0.socket.get_ref().local_addr()?.as_socket();
        Ok(canonical(address.ok_or(ErrorKind::InvalidInput)?))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

/// Has the current runtime watch `socket`.
#[allow(unsafe_code)]
pub(crate) fn register<S>(socket: S, interest: Interest) -> io::Result<AsyncFd<S>>
where
    S: AsRawFd + std::borrow::Borrow<Socket>,
{
    // SAFETY: a `Socket` owns its descriptor, and this crate never swaps one out of its `AsyncFd`.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest) }?)
}

/// Has TCP probe a connection after `silence`. The system sets how often and how long.
pub(crate) fn keep_alive(socket: &Socket, silence: Duration) -> io::Result<()> {
    /// What `TCP_KEEPIDLE` accepts.
    const RANGE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(32_767)];
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(silence.clamp(RANGE[0], RANGE[1])))
}
