//! Reads from a [`Stream`]: first what has been prefetched, and then its socket.

use super::batch::{self, SHORT_LEN};
use super::{Stream, buffers};
use crate::input;
use rustix::net::{RecvFlags, recv};
use socket2::Socket;
use std::io::{self, ErrorKind, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::task::{Context, Poll, ready};
use tokio::io::ReadBuf;

/// What a read fills.
pub(super) trait Destination {
    /// Its free bytes, before anything is put in it.
    fn room(&self) -> usize;

    /// Puts `bytes`, which fit, at its start.
    fn put(&mut self, bytes: &[u8]);

    /// One system call, for what follows the `filled` bytes that were put in it.
    fn receive(&mut self, socket: &Socket, filled: usize) -> io::Result<usize>;
}

impl Stream {
    /// Ready when a read may find something. Makes no system call.
    pub fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()> {
        match self.0.is_new.get() || self.0.has_prefetched() {
            true => Poll::Ready(()),
            false => self.0.poll_read_ready(cx).map(drop),
        }
    }

    /// Fills `buffers` in order with one system call. 0 is the orderly end of the stream.
    pub fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_read_into(cx, buffers)
    }

    pub(super) fn poll_read_into(
        &self,
        cx: &mut Context<'_>,
        out: &mut (impl Destination + ?Sized),
    ) -> Poll<io::Result<usize>> {
        if self.0.is_listed.get() {
            batch::prefetch_with(&self.0);
        }
        let room = out.room();
        let count = match self.0.prefetched.take() {
            bytes if bytes.is_empty() => {
                ready!(self.poll_socket(cx, out, room)).inspect(|_| input::note())?
            }
            bytes => self.take_prefetched(&bytes, out, room),
        };
        self.0.reads_much.set(count >= SHORT_LEN);
        // Only one that fills its room can have left something behind.
        let left = match count < room {
            true => 0,
            false => buffers::RECEIVE_BUFFER,
        };
        self.0.entry.mark(left, 0);
        Poll::Ready(Ok(count))
    }

    fn take_prefetched(
        &self,
        bytes: &[u8],
        out: &mut (impl Destination + ?Sized),
        room: usize,
    ) -> usize {
        let (now, later) = bytes.split_at(bytes.len().min(room));
        out.put(now);
        self.0.prefetched.set(later.into());
        if now.len() < SHORT_LEN || now.len() == room {
            return now.len();
        }
        // Or a longer message would be passed on in two writes.
        let receive = |socket: &Socket| out.receive(socket, now.len());
        now.len() + self.0.read_if_ready(room - now.len(), receive)
    }

    fn poll_socket(
        &self,
        cx: &mut Context<'_>,
        out: &mut (impl Destination + ?Sized),
        room: usize,
    ) -> Poll<io::Result<usize>> {
        let socket = self.0.socket.get_ref();
        // Whatever this leaves unread is reported by the event that registering has queued.
        if self.0.is_new.take() && self.0.poll_read_ready(cx).is_pending() {
            return match out.receive(socket, 0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
                result => Poll::Ready(result),
            };
        }
        loop {
            let mut readiness = ready!(self.0.poll_read_ready(cx))?;
            return Poll::Ready(match out.receive(socket, 0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    readiness.clear_ready();
                    continue;
                }
                Ok(0) => self.0.failure.get().map_or(Ok(0), |kind| Err(kind.into())),
                // A short read has emptied the socket, which spares the call that would say so.
                Ok(count) if count < room => {
                    readiness.clear_ready();
                    Ok(count)
                }
                result => result,
            });
        }
    }

    /// Ready once the peer has closed or reset the connection and left nothing to read.
    pub fn poll_gone(&self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.0.has_prefetched() {
            let Ok(mut readiness) = ready!(self.0.poll_read_ready(cx)) else {
                return Poll::Ready(());
            };
            match self.0.socket.get_ref().peek(&mut [MaybeUninit::uninit()]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => readiness.clear_ready(),
                Ok(0) | Err(_) => return Poll::Ready(()),
                Ok(_) => break,
            }
        }
        Poll::Pending
    }
}

impl Destination for [IoSliceMut<'_>] {
    fn room(&self) -> usize {
        self.iter().map(|buffer| buffer.len()).sum()
    }

    fn put(&mut self, mut bytes: &[u8]) {
        let _ = bytes.read_vectored(self);
    }

    fn receive(&mut self, mut socket: &Socket, filled: usize) -> io::Result<usize> {
        match self {
            [only] => Ok(recv(socket, &mut only[filled..], RecvFlags::empty())?.0),
            _ if filled == 0 => socket.read_vectored(self),
            _ => {
                let mut all: Vec<_> = self.iter_mut().map(|it| IoSliceMut::new(it)).collect();
                let mut rest = &mut all[..];
                IoSliceMut::advance_slices(&mut rest, filled);
                socket.read_vectored(rest)
            }
        }
    }
}

impl Destination for ReadBuf<'_> {
    fn room(&self) -> usize {
        self.remaining()
    }

    fn put(&mut self, bytes: &[u8]) {
        self.put_slice(bytes);
    }

    #[allow(unsafe_code)]
    fn receive(&mut self, socket: &Socket, _: usize) -> io::Result<usize> {
        // SAFETY: `recv` writes only initialised bytes, so it de-initialises none.
        let count = recv(socket, unsafe { self.unfilled_mut() }, RecvFlags::empty())?.1;
        // SAFETY: the kernel has written the first `count` bytes of the room.
        unsafe { self.assume_init(count) };
        self.advance(count);
        Ok(count)
    }
}
