//! Moves bytes from one socket to another inside the kernel, which does not copy them.

use super::connection::Connection;
use super::{Stream, buffers};
use rustix::buffer::spare_capacity;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::rc::{Rc, Weak};
use std::task::Context;

/// A pipe holds one part of a packet for each page of this, however short that part is.
const PIPE_SIZE: usize = 1 << 20;

thread_local! {
    /// It is here only while it is empty, so no connection can get the bytes of another.
    static PIPE: Cell<Option<(OwnedFd, OwnedFd)>> = const { Cell::new(None) };
}

/// Reaches a [`Stream`] past whatever reads and writes it, which must then hold no bytes of its own.
pub struct SpliceEnd(Weak<Connection>);

/// What has been read from a socket.
pub struct Spliced {
    /// The other socket has taken so many.
    pub sent: usize,
    /// These follow them, and are the caller's to write.
    pub rest: Vec<u8>,
}

impl Stream {
    /// For [`SpliceEnd::splice_to`].
    pub fn splice_end(&self) -> SpliceEnd {
        SpliceEnd(Rc::downgrade(&self.0))
    }
}

impl SpliceEnd {
    /// Moves up to `max_len` bytes. If that gives `None`, nothing was read, and an ordinary read can
    /// wait or say why. After an error, bytes are lost.
    pub fn splice_to(
        &self,
        cx: &mut Context<'_>,
        to: &Self,
        max_len: usize,
    ) -> io::Result<Option<Spliced>> {
        let Some((from, to)) = self.0.upgrade().zip(to.0.upgrade()) else {
            return Ok(None);
        };
        let is_possible = !from.has_prefetched()
            && from.poll_read_ready(cx).is_ready()
            && matches!(to.catch_up(), Ok(true));
        let Some((output, input)) = is_possible.then(take_pipe).flatten() else {
            return Ok(None);
        };
        let flags = SpliceFlags::NONBLOCK;
        let len = splice(&from.socket, None, &input, None, max_len, flags).unwrap_or(0);
        let mut spliced = None;
        if len > 0 {
            from.reads_much.set(true);
            from.entry.mark(buffers::RECEIVE_BUFFER, 0);
            let sent = splice(&output, None, &to.socket, None, len, flags);
            // The write of the rest meets any failure again.
            let sent = to.outcome(sent).unwrap_or(0);
            to.entry.mark(sent, sent);
            let rest = read_exactly(&output, len - sent)?;
            spliced = Some(Spliced { sent, rest });
        }
        PIPE.set(Some((output, input)));
        Ok(spliced)
    }
}

fn take_pipe() -> Option<(OwnedFd, OwnedFd)> {
    PIPE.take().or_else(|| {
        let pipe = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
        // The system may allow less, which only takes more calls.
        let _ = fcntl_setpipe_size(&pipe.1, PIPE_SIZE);
        Some(pipe)
    })
}

/// `pipe` holds just `len` bytes.
fn read_exactly(pipe: &OwnedFd, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len);
    while bytes.len() < len {
        if rustix::io::read(pipe, spare_capacity(&mut bytes))? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(bytes)
}
