//! Stands between the `h2` crate and a client's connection.
//!
//! `h2` writes and flushes each DATA frame by itself. Here its writes are gathered instead, and
//! leave together when the server has no more to do.

use super::watch::{HEADER_LEN, Watch};
use crate::Transport;
use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

/// Data is scheduled until this much is gathered. A more urgent response waits behind no more.
const BATCH_LEN: usize = 120 << 10;
/// Beyond this `h2` has to wait, and so stops hearing and answering a client that does not read.
const MAX_GATHERED_LEN: usize = 192 << 10;

thread_local! {
    /// Lent to whichever connection has something to gather.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub(super) struct Wire<'a> {
    io: &'a mut dyn Transport,
    gathered: Vec<u8>,
    written: usize,
    /// The connection did not take all of the last flush.
    is_blocked: bool,
    has_sent_settings: bool,
    pub(super) watch: Watch,
    pub(super) is_flooded: bool,
    /// Set whenever bytes arrive.
    pub(super) has_read: bool,
}

impl<'a> Wire<'a> {
    pub(super) fn new(io: &'a mut dyn Transport) -> Self {
        let watch = Watch::new(Instant::now());
        Self {
            io,
            gathered: Vec::new(),
            written: 0,
            is_blocked: false,
            has_sent_settings: false,
            watch,
            is_flooded: false,
            has_read: false,
        }
    }

    /// How much data may be scheduled now.
    pub(super) fn room(&self) -> usize {
        if self.is_blocked {
            0
        } else {
            BATCH_LEN.saturating_sub(self.gathered.len())
        }
    }

    /// Ready once the connection has taken all that was gathered.
    pub(super) fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.is_blocked = true;
        while self.written < self.gathered.len() {
            match ready!(Pin::new(&mut *self.io).poll_write(cx, &self.gathered[self.written..]))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        if self.written > 0 {
            self.gathered.clear();
            SPARE.set(std::mem::take(&mut self.gathered));
            self.written = 0;
        }
        ready!(Pin::new(&mut *self.io).poll_flush(cx))?;
        self.is_blocked = false;
        Poll::Ready(Ok(()))
    }
}

/// What `h2` takes for the connection.
pub(super) struct Handle<'a, 'io>(pub(super) &'a RefCell<Wire<'io>>);

impl AsyncRead for Handle<'_, '_> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let wire = &mut *self.0.borrow_mut();
        // The server sees the flag as soon as `h2` returns, and needs no waking.
        if wire.is_flooded {
            return Poll::Pending;
        }
        // `h2` would go on taking requests, and keep each stream until it could write again.
        if wire.gathered.len() >= MAX_GATHERED_LEN {
            ready!(wire.poll_send(cx))?;
        }
        let start = buffer.filled().len();
        ready!(Pin::new(&mut *wire.io).poll_read(cx, buffer))?;
        wire.has_read = true;
        wire.is_flooded = wire
            .watch
            .see(&buffer.filled()[start..], Instant::now())
            .is_err();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Handle<'_, '_> {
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
        let wire = &mut *self.0.borrow_mut();
        if wire.gathered.len() >= MAX_GATHERED_LEN {
            ready!(wire.poll_send(cx))?;
        }
        if wire.gathered.is_empty() {
            wire.gathered = SPARE.take();
        }
        slices
            .iter()
            .for_each(|slice| wire.gathered.extend_from_slice(slice));
        if !std::mem::replace(&mut wire.has_sent_settings, true) {
            announce_priorities(&mut wire.gathered);
        }
        Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Adds SETTINGS_NO_RFC7540_PRIORITIES, which `h2` does not know, to the SETTINGS frame that it
/// writes first. Without it a client is to send no PRIORITY_UPDATE (RFC 9218, section 2.1.1).
fn announce_priorities(output: &mut Vec<u8>) {
    const SETTINGS: u8 = 0x4;
    const SETTING: [u8; 6] = [0, 0x9, 0, 0, 0, 1];
    if let [0, 0, len @ ..200, SETTINGS, 0, 0, 0, 0, 0, ..] = &mut output[..] {
        *len += SETTING.len() as u8;
        output.splice(HEADER_LEN..HEADER_LEN, SETTING);
    }
}
