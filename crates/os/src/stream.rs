//! A connected TCP or Unix socket, driven with as few system calls as possible.

pub mod buffers;
mod tokio_io;

use crate::listen::canonical;
use rustix::net::{RecvFlags, SendFlags};
use socket2::{SockAddr, Socket, TcpKeepalive, Type};
use std::cell::Cell;
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsRawFd;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// A non-blocking stream socket on the current runtime.
pub struct Stream {
    entry: buffers::Entry,
    socket: AsyncFd<Socket>,
    /// The kernel reports a reset once, to whichever call comes first. If that was a write,
    /// the reads must still not mistake the end of the data for an orderly one.
    was_reset: Cell<bool>,
    /// The last write found no room. Until one does, asking the runtime first would be wasted.
    is_full: Cell<bool>,
    /// It has just been accepted, so the first read need not wait for an event.
    pub(crate) is_new: Cell<bool>,
}

impl Stream {
    pub(crate) fn new(socket: Socket) -> io::Result<Self> {
        Ok(Self {
            entry: buffers::Entry::new(socket.as_raw_fd()),
            socket: register(socket, Interest::READABLE | Interest::WRITABLE)?,
            was_reset: Cell::new(false),
            is_full: Cell::new(false),
            is_new: Cell::new(false),
        })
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
        if stream.socket.writable().await?.ready().is_write_closed() {
            match stream.socket.get_ref().take_error()? {
                // The connection was made and has ended already, perhaps after sending data.
                Some(error) if error.kind() == ErrorKind::BrokenPipe => {}
                Some(error) if error.kind() == ErrorKind::ConnectionReset => {
                    stream.was_reset.set(true);
                }
                Some(error) => return Err(error),
                None => {}
            }
        }
        Ok(stream)
    }

    /// Ready when a read may find something. Makes no system call.
    pub fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()> {
        match self.is_new.get() {
            true => Poll::Ready(()),
            false => self.socket.poll_read_ready(cx).map(drop),
        }
    }

    /// Fills `buffers` in order with one system call. 0 is the orderly end of the stream.
    pub fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
    ) -> Poll<io::Result<usize>> {
        let room = buffers.iter().map(|buffer| buffer.len()).sum();
        self.poll_read_with(cx, room, |mut socket| match buffers {
            [only] => Ok(rustix::net::recv(socket, &mut only[..], RecvFlags::empty())?.0),
            _ => socket.read_vectored(buffers),
        })
    }

    fn poll_read_with(
        &self,
        cx: &mut Context<'_>,
        room: usize,
        mut read: impl FnMut(&Socket) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        let mut read = |socket| {
            // Only one that fills its room can have left something behind.
            let left = |count| {
                if count < room {
                    0
                } else {
                    buffers::RECEIVE_BUFFER
                }
            };
            read(socket).inspect(|&count| self.entry.mark(left(count), 0))
        };
        // Whatever this leaves unread is reported by the event that registering has queued.
        if self.is_new.take() && self.socket.poll_read_ready(cx).is_pending() {
            return match read(self.socket.get_ref()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
                result => Poll::Ready(result),
            };
        }
        loop {
            let mut readiness = ready!(self.socket.poll_read_ready(cx))?;
            let result = read(self.socket.get_ref());
            match result {
                Err(error) if error.kind() == ErrorKind::WouldBlock => readiness.clear_ready(),
                Ok(0) if self.was_reset.get() => {
                    return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
                }
                // A short read has emptied the socket, which spares the call that would say so.
                Ok(count @ 1..) if count < room => {
                    readiness.clear_ready();
                    return Poll::Ready(result);
                }
                _ => return Poll::Ready(result),
            }
        }
    }

    /// Ready once the peer has closed or reset the connection and left nothing to read.
    pub fn poll_gone(&self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            let Ok(mut readiness) = ready!(self.socket.poll_read_ready(cx)) else {
                return Poll::Ready(());
            };
            match self.socket.get_ref().peek(&mut [MaybeUninit::uninit()]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => readiness.clear_ready(),
                Ok(0) | Err(_) => return Poll::Ready(()),
                Ok(_) => return Poll::Pending,
            }
        }
    }

    /// Writes as much of `buffers` as the socket takes now, which may be nothing.
    pub fn try_write(&self, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
        self.send(buffers, SendFlags::empty())
    }

    /// Like [`Self::try_write`], for bytes that [`Self::shut_down`] or a close follows at once.
    /// They then share a packet with the FIN.
    pub fn try_write_last(&self, bytes: &[u8]) -> io::Result<usize> {
        self.send(&[IoSlice::new(bytes)], SendFlags::MORE)
    }

    fn send(&self, buffers: &[IoSlice<'_>], flags: SendFlags) -> io::Result<usize> {
        let (socket, flags) = (self.socket.get_ref(), flags | SendFlags::NOSIGNAL);
        let result = match buffers {
            [only] => rustix::net::send(socket, only, flags),
            _ => rustix::net::sendmsg(socket, buffers, &mut Default::default(), flags),
        };
        self.is_full.set(result == Err(rustix::io::Errno::AGAIN));
        let result = result.map_err(io::Error::from);
        match &result {
            Ok(count) => self.entry.mark(*count, *count),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(0),
            // A broken pipe is a reset that came after the peer's FIN: what it sent is whole.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => self.was_reset.set(true),
            _ => {}
        }
        result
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
            let mut readiness = ready!(self.socket.poll_write_ready(cx))?;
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
            match ready!(self.socket.poll_write_ready(cx)) {
                Ok(mut readiness) if !readiness.ready().is_write_closed() => {
                    readiness.clear_ready();
                }
                _ => return Poll::Ready(()),
            }
        }
    }

    /// Sends the ACK that TCP is putting off for up to 40 ms in the hope of data to send it with, and
    /// has it put off no more until we write. A peer with Nagle's algorithm waits for those.
    pub fn acknowledge_promptly(&self) {
        let _ = self.socket.get_ref().set_tcp_quickack(true);
    }

    /// Sends a FIN after the bytes written so far. Reading goes on.
    pub fn shut_down(&self) {
        // It fails only if the connection has ended already.
        let _ = self.socket.get_ref().shutdown(Shutdown::Write);
    }

    /// Has writes wait while TCP holds `bytes` that it has yet to send.
    pub fn limit_unsent(&self, bytes: u32) {
        let _ = self.socket.get_ref().set_tcp_notsent_lowat(bytes);
    }

    /// Makes dropping the stream send a reset in place of a FIN.
    pub fn reset_on_drop(&self) {
        let _ = self.socket.get_ref().set_linger(Some(Duration::ZERO));
    }

    /// Bytes written that the peer has not yet acknowledged.
    #[allow(unsafe_code)]
    pub fn unacknowledged(&self) -> usize {
        let mut count: libc::c_int = 0;
        // SAFETY: the descriptor is open, and TIOCOUTQ writes one int through the pointer.
        unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) };
        usize::try_from(count).unwrap_or(0)
    }

    /// Whether over 64 KiB are unacknowledged, which after a close would be out of [`buffers`]'s
    /// sight. It makes no system call unless so much has been written.
    pub fn is_too_full_to_close(&self) -> bool {
        const MOST: usize = 64 << 10;
        self.entry.sent() > MOST && self.unacknowledged() > MOST
    }

    /// The address that the peer connected to.
    pub fn local_address(&self) -> io::Result<SocketAddr> {
        let address = self.socket.get_ref().local_addr()?.as_socket();
        Ok(canonical(address.ok_or(ErrorKind::InvalidInput)?))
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
