//! The client's end of a relay, with TLS or without.

use crate::context::Context;
use crate::socket::{BufferedSocket, CloseMode};
use crate::tls_socket::{ReadState, TlsSocket};
use manyshake_tls::record::{Alert, Ended};
use std::io::{IoSlice, IoSliceMut};
use std::task::{self, Poll, ready};
use std::time::Instant;

/// The most records whose contents go to the backend in one call.
const SLICES: usize = 64;

/// A [`TlsSocket`], or a [`BufferedSocket`] whose bytes pass as they are.
pub trait RelayClient {
    /// How its socket closes if the client must not take what it got for the whole.
    const WHEN_BROKEN: CloseMode;

    /// The socket under it.
    fn socket(&mut self) -> &mut BufferedSocket;

    /// Likewise, for good.
    fn into_socket(self) -> BufferedSocket;

    /// Whether bytes have come that have not been delivered.
    fn has_unread(&self) -> bool {
        false
    }

    /// Ready when [`Self::poll_data`] may find something.
    fn poll_ready(&self, cx: &mut task::Context<'_>) -> Poll<()>;

    /// Reads once into `buffer`, and gives the data to `deliver`.
    fn poll_data(
        &mut self,
        cx: &mut task::Context<'_>,
        context: &Context,
        buffer: &mut [u8],
        deliver: impl FnMut(&[IoSlice<'_>]),
    ) -> Poll<ReadState>;

    /// Whether [`Self::encode`] has something to send even if it is given no data.
    fn owes_reply(&self) -> bool {
        false
    }

    /// Has `fill` write data into parts of `buffer`, and say how much. Returns the bytes to send.
    fn encode<'a>(
        &mut self,
        buffer: &'a mut [u8],
        now: Instant,
        fill: impl FnOnce(&mut [IoSliceMut<'_>]) -> usize,
    ) -> Result<&'a [u8], Ended>;

    /// After [`ReadState::CutOff`], provokes a reset from a client that has left.
    fn probe_presence(&mut self) {}

    /// Ends what it is sent: in order, or with `alert` as a failure.
    fn finish(&mut self, alert: Option<Alert>);
}

impl RelayClient for TlsSocket {
    const WHEN_BROKEN: CloseMode = CloseMode::Lingering;

    fn socket(&mut self) -> &mut BufferedSocket {
        &mut self.socket
    }

    fn into_socket(self) -> BufferedSocket {
        self.socket
    }

    fn has_unread(&self) -> bool {
        self.has_unopened()
    }

    fn poll_ready(&self, cx: &mut task::Context<'_>) -> Poll<()> {
        self.poll_readable(cx)
    }

    fn poll_data(
        &mut self,
        cx: &mut task::Context<'_>,
        context: &Context,
        buffer: &mut [u8],
        deliver: impl FnMut(&[IoSlice<'_>]),
    ) -> Poll<ReadState> {
        self.poll_receive::<SLICES>(cx, context, buffer, deliver)
    }

    fn owes_reply(&self) -> bool {
        self.session.owes_reply()
    }

    fn encode<'a>(
        &mut self,
        buffer: &'a mut [u8],
        now: Instant,
        fill: impl FnOnce(&mut [IoSliceMut<'_>]) -> usize,
    ) -> Result<&'a [u8], Ended> {
        self.session.seal(buffer, now, fill)
    }

    fn probe_presence(&mut self) {
        self.probe();
    }

    fn finish(&mut self, alert: Option<Alert>) {
        self.end_output(alert);
    }
}

impl RelayClient for BufferedSocket {
    const WHEN_BROKEN: CloseMode = CloseMode::Reset;

    fn socket(&mut self) -> &mut BufferedSocket {
        self
    }

    fn into_socket(self) -> BufferedSocket {
        self
    }

    fn poll_ready(&self, cx: &mut task::Context<'_>) -> Poll<()> {
        self.stream.poll_readable(cx)
    }

    fn poll_data(
        &mut self,
        cx: &mut task::Context<'_>,
        context: &Context,
        buffer: &mut [u8],
        mut deliver: impl FnMut(&[IoSlice<'_>]),
    ) -> Poll<ReadState> {
        let read = ready!(self.stream.poll_read(cx, &mut [IoSliceMut::new(buffer)]));
        if let Ok(count @ 1..) = read {
            context.coalescer.note_received(count);
            deliver(&[IoSlice::new(&buffer[..count])]);
            return Poll::Ready(ReadState::Open);
        }
        self.end_input();
        Poll::Ready(read.map_or(ReadState::Broken, |_| ReadState::Closed))
    }

    fn encode<'a>(
        &mut self,
        buffer: &'a mut [u8],
        _: Instant,
        fill: impl FnOnce(&mut [IoSliceMut<'_>]) -> usize,
    ) -> Result<&'a [u8], Ended> {
        let count = fill(&mut [IoSliceMut::new(buffer)]);
        Ok(&buffer[..count])
    }

    /// A failure sends no FIN, since the close is a reset.
    fn finish(&mut self, alert: Option<Alert>) {
        if alert.is_none() {
            self.end_output(&[]);
        }
    }
}
