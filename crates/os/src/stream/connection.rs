//! A stream's socket, with the bytes that a [`batch`] has read from it early or has yet to write.

use super::{batch, buffers, register};
use crate::input;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use socket2::Socket;
use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use tokio::io::Interest;
use tokio::io::unix::{AsyncFd, AsyncFdReadyGuard};
use tokio::task::{AbortHandle, spawn_local};

pub(super) struct Connection {
    pub(super) entry: buffers::Entry,
    pub(super) socket: AsyncFd<Socket>,
    /// The kernel reports a failure once, to whichever call comes first. If that was not the owner's
    /// read, that must still not mistake the end of the data for an orderly one.
    pub(super) failure: Cell<Option<ErrorKind>>,
    /// The last write found no room. Until one does, asking the runtime first would be wasted.
    pub(super) is_full: Cell<bool>,
    /// It has just been accepted, so the first read need not wait for an event.
    pub(super) is_new: Cell<bool>,
    /// It is in the batch's list of the ready.
    pub(super) is_listed: Cell<bool>,
    /// Its last read was too long for a batch, and so the next is likely to be.
    pub(super) reads_much: Cell<bool>,
    /// Bytes that its owner counts as written are lost, so no more may follow them.
    is_broken: Cell<bool>,
    reader: Cell<Option<Waker>>,
    pub(super) prefetched: Cell<Box<[u8]>>,
    backlog: RefCell<Option<Box<Backlog>>>,
}

/// What the socket has not taken of a batch. No later write is batched while there is any.
#[derive(Default)]
struct Backlog {
    bytes: Vec<u8>,
    /// A FIN is to follow.
    is_last: bool,
    task: Option<AbortHandle>,
}

impl Connection {
    pub(super) fn new(socket: Socket) -> io::Result<Rc<Self>> {
        let connection = Rc::new(Self {
            entry: buffers::Entry::new(socket.as_raw_fd()),
            socket: register(socket, Interest::READABLE | Interest::WRITABLE)?,
            failure: Cell::new(None),
            is_full: Cell::new(false),
            is_new: Cell::new(false),
            is_listed: Cell::new(false),
            reads_much: Cell::new(false),
            is_broken: Cell::new(false),
            reader: Cell::new(None),
            prefetched: Cell::default(),
            backlog: RefCell::new(None),
        });
        batch::add(&connection);
        Ok(connection)
    }

    /// That of the socket alone, whatever has been prefetched.
    pub(super) fn poll_read_ready(
        &self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<AsyncFdReadyGuard<'_, Socket>>> {
        let known = self.reader.take().filter(|it| it.will_wake(cx.waker()));
        self.reader.set(known.or_else(|| Some(cx.waker().clone())));
        let waker = batch::waker(self.entry.key());
        (self.socket).poll_read_ready(&mut Context::from_waker(&waker))
    }

    pub(super) fn wake_reader(&self) {
        self.reader.take().into_iter().for_each(Waker::wake);
    }

    pub(super) fn has_prefetched(&self) -> bool {
        let bytes = self.prefetched.take();
        let has_any = !bytes.is_empty();
        self.prefetched.set(bytes);
        has_any
    }

    /// Its reader has been woken, and will find the bytes here.
    pub(super) fn prefetch(&self, room: &mut [MaybeUninit<u8>]) {
        if !self.reads_much.get() && !self.has_prefetched() {
            self.read_if_ready(room.len(), |socket| {
                let ((bytes, _), count) = rustix::net::recv(socket, room, RecvFlags::empty())?;
                self.prefetched.set((&*bytes).into());
                Ok(count)
            });
        }
    }

    /// Returns how much `read` has put in its `room`. A failure is left for the owner's next read.
    pub(super) fn read_if_ready(
        &self,
        room: usize,
        read: impl FnOnce(&Socket) -> io::Result<usize>,
    ) -> usize {
        let mut count = 0;
        let result = self.socket.try_io(Interest::READABLE, |socket| {
            count = read(socket)?;
            input::note();
            match (1..room).contains(&count) {
                // A short read has emptied the socket, and this has the runtime note so.
                true => Err(ErrorKind::WouldBlock.into()),
                false => Ok(()),
            }
        });
        match result {
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                self.failure.set(Some(error.kind()));
            }
            _ => {}
        }
        count
    }

    /// Whether a write may be left to the batch.
    pub(super) fn is_keeping_up(&self) -> bool {
        !self.is_full.get() && !self.is_broken.get() && !self.has_backlog()
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.backlog.borrow().is_some()
    }

    /// Writes all that its owner has written so far, as far as the socket takes it. Returns whether
    /// it has, so that more may follow.
    pub(super) fn catch_up(&self) -> io::Result<bool> {
        batch::flush();
        let mut slot = self.backlog.borrow_mut();
        if let Some(backlog) = &mut *slot {
            let count = self.send_accepted(&backlog.bytes);
            backlog.bytes.drain(..count);
            if !backlog.bytes.is_empty() {
                return Ok(false);
            }
            if slot.take().is_some_and(|it| it.is_last) {
                self.send_fin();
            }
        }
        match self.is_broken.get() {
            true => Err(ErrorKind::BrokenPipe.into()),
            false => Ok(true),
        }
    }

    /// The batch's write. Returns whether the backlog has begun with it.
    pub(super) fn send_or_keep(&self, bytes: &[u8]) -> bool {
        let slot = &mut *self.backlog.borrow_mut();
        if let Some(backlog) = slot {
            backlog.bytes.extend_from_slice(bytes);
            return false;
        }
        if let rest @ [_, ..] = &bytes[self.send_accepted(bytes)..] {
            slot.insert(Box::default()).bytes = rest.into();
        }
        slot.is_some()
    }

    /// Writes until the socket has no more room, and returns how many of `bytes` are done with.
    fn send_accepted(&self, bytes: &[u8]) -> usize {
        let mut done = 0;
        while done < bytes.len() && !self.is_broken.get() {
            let rest = &bytes[done..];
            match self.outcome(rustix::net::send(&self.socket, rest, SendFlags::NOSIGNAL)) {
                Ok(0) => return done,
                Ok(count) => done += count,
                // The peer of a Unix socket may only have stopped reading, and go on sending.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => self.is_broken.set(true),
                // The connection has ended, unless the kernel was only short of memory.
                Err(_) => {
                    self.is_broken.set(true);
                    self.reset_on_drop();
                    let _ = self.socket.get_ref().shutdown(Shutdown::Read);
                }
            }
        }
        bytes.len()
    }

    /// Has a task write the backlog, since its owner may be waiting for anything else.
    pub(super) fn start_draining(self: Rc<Self>) {
        let own = self.clone();
        if let Some(backlog) = &mut *self.backlog.borrow_mut() {
            let drain = async move {
                while let Ok(mut readiness) = own.socket.writable().await
                    && matches!(own.catch_up(), Ok(false))
                {
                    readiness.clear_ready();
                }
            };
            (backlog.task).get_or_insert_with(|| spawn_local(drain).abort_handle());
        }
    }

    /// The bytes that the socket has refused so far.
    pub(super) fn backlog_len(&self) -> usize {
        batch::flush();
        (self.backlog.borrow().as_ref()).map_or(0, |it| it.bytes.len())
    }

    /// Writes as much of `slices` as the socket takes now, which may be nothing.
    pub(super) fn send(&self, slices: &[IoSlice<'_>], flags: SendFlags) -> io::Result<usize> {
        if !self.catch_up()? {
            return Ok(0);
        }
        let (socket, flags) = (&self.socket, flags | SendFlags::NOSIGNAL);
        let count = self.outcome(match slices {
            [only] => rustix::net::send(socket, only, flags),
            _ => rustix::net::sendmsg(socket, slices, &mut Default::default(), flags),
        })?;
        self.entry.mark(count, count);
        Ok(count)
    }

    /// Takes note of how a write went. One that found no room counts as 0 bytes.
    pub(super) fn outcome(&self, result: Result<usize, Errno>) -> io::Result<usize> {
        self.is_full.set(result == Err(Errno::AGAIN));
        match result {
            Err(Errno::AGAIN) => return Ok(0),
            // A broken pipe is a reset that came after the peer's FIN: what it sent is whole.
            Ok(_) | Err(Errno::PIPE) => {}
            Err(_) => self.failure.set(Some(ErrorKind::ConnectionReset)),
        }
        Ok(result?)
    }

    /// Sends a FIN after the bytes written so far.
    pub(super) fn shut_down(&self) {
        batch::flush();
        match &mut *self.backlog.borrow_mut() {
            Some(backlog) => backlog.is_last = true,
            None => self.send_fin(),
        }
    }

    fn send_fin(&self) {
        if !self.is_broken.get() {
            // It fails only if the connection has ended already.
            let _ = self.socket.get_ref().shutdown(Shutdown::Write);
        }
    }

    pub(super) fn reset_on_drop(&self) {
        let _ = self.socket.get_ref().set_linger(Some(Duration::ZERO));
    }

    /// Its owner has dropped it. If that loses bytes, the peer must not take the rest for the whole.
    pub(super) fn abandon(&self) {
        if matches!(self.catch_up(), Ok(false)) {
            self.backlog.take();
            self.reset_on_drop();
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        batch::remove(self.entry.key());
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}
