//! Receive windows (RFC 9113, section 6.9), which grow with the path and out of the memory budget.

use super::frame::Code;
use super::{CONNECTION_WINDOW, STREAM_WINDOW};
use manyshake_budget::Permit;
use std::time::Duration;
use tokio::time::Instant;

/// A stream's window grows no further. It fills 1 Gbit/s at about 100 ms.
pub(super) const MAX_STREAM_WINDOW: u32 = 16 << 20;
/// Of all the streams of a client's connection together.
const MAX_GROWTH: u32 = 2 * MAX_STREAM_WINDOW;
/// A peer can make the round trip look as long as it likes.
const MAX_RTT: Duration = Duration::from_secs(1);
/// What a connection keeps free beside the bodies that nobody is reading.
const HEADROOM: u32 = 2 * STREAM_WINDOW;

/// Tells when a stream's window is too small for its path. It goes by what the reader takes, so
/// the window of one that is slow or stalled does not grow.
#[derive(Default)]
pub(super) struct WindowTuner {
    began: Option<Instant>,
    taken: u32,
}

impl WindowTuner {
    /// The reader has taken `len` bytes. Returns whether it has now got through a third of the
    /// window within a round trip: up to a third more is not granted again at once, and a sender
    /// in slow start doubles its rate.
    pub(super) fn is_too_small(&mut self, window: u32, len: usize, rtt: Duration) -> bool {
        let began = *self.began.get_or_insert_with(Instant::now);
        self.taken += len as u32;
        if self.taken < window / 3 {
            return false;
        }
        (self.began, self.taken) = (Some(Instant::now()), 0);
        began.elapsed() < rtt.min(MAX_RTT)
    }
}

/// What a client may send on a stream, or on its connection.
pub(super) struct RecvWindow {
    size: u32,
    /// Granted, and not yet used.
    left: u32,
    /// Received, and not yet dealt with.
    held: u32,
}

impl RecvWindow {
    fn new(size: u32) -> Self {
        Self {
            size,
            left: size,
            held: 0,
        }
    }

    pub(super) fn take(&mut self, len: usize) -> Result<(), Code> {
        self.left = (self.left.checked_sub(len as u32)).ok_or(Code::FlowControlError)?;
        self.held += len as u32;
        Ok(())
    }

    /// Returns an increment to send, once one is worth a frame. That can also become so by
    /// [`Self::take`], which this must follow even if `len` is 0.
    fn release(&mut self, len: usize) -> Option<u32> {
        self.held -= len as u32;
        let owed = self.size.saturating_sub(self.left + self.held);
        (owed > self.left / 2).then(|| {
            self.left += owed;
            owed
        })
    }
}

/// The window of a request's body.
pub(super) struct StreamWindow {
    pub(super) window: RecvWindow,
    tuner: WindowTuner,
    growth: Permit,
}

impl StreamWindow {
    pub(super) fn new() -> Self {
        Self {
            window: RecvWindow::new(STREAM_WINDOW),
            tuner: WindowTuner::default(),
            growth: Permit::default(),
        }
    }

    pub(super) fn size(&self) -> u32 {
        self.window.size
    }

    /// `len` bytes have been dealt with. Returns an increment to send.
    pub(super) fn release(&mut self, len: usize, connection: &mut ConnectionWindow) -> Option<u32> {
        let size = self.window.size;
        if let RoundTrip::Measured(rtt) = connection.round_trip
            && len > 0
            && self.tuner.is_too_small(size, len, rtt)
        {
            // An upload in parts need not find the path's size anew for each.
            let sizes = [connection.last_stream_size, 0].map(|last| last.max(2 * size));
            let is_granted = |&new: &u32| {
                new <= MAX_STREAM_WINDOW
                    && connection.growth + new - size <= MAX_GROWTH
                    && self.growth.try_grow((new - size) as usize)
            };
            if let Some(new) = sizes.into_iter().find(is_granted) {
                (self.window.size, connection.last_stream_size) = (new, new);
                connection.growth += new - size;
            }
        }
        self.window.release(len)
    }
}

/// The window of a client's connection. It has room for all that its streams have grown by, and
/// for the bodies that are stalled, so that those do not stop the others.
pub(super) struct ConnectionWindow {
    pub(super) window: RecvWindow,
    round_trip: RoundTrip,
    /// The sum of the streams', each of which has its own permit.
    growth: u32,
    /// Of the window that grew last.
    last_stream_size: u32,
    for_stalled: Permit,
}

/// From our SETTINGS to their acknowledgement, before any body can have filled a queue on the way.
enum RoundTrip {
    Since(Instant),
    Measured(Duration),
}

impl ConnectionWindow {
    /// Our SETTINGS leave `now`.
    pub(super) fn new(now: Instant) -> Self {
        Self {
            window: RecvWindow::new(CONNECTION_WINDOW),
            round_trip: RoundTrip::Since(now),
            growth: 0,
            last_stream_size: 0,
            for_stalled: Permit::default(),
        }
    }

    pub(super) fn on_settings_ack(&mut self) {
        if let RoundTrip::Since(sent) = self.round_trip {
            self.round_trip = RoundTrip::Measured(sent.elapsed());
        }
    }

    /// What the client has been granted stays with it, and nothing is granted in its place.
    pub(super) fn on_stream_closed(&mut self, stream: &StreamWindow) {
        self.growth -= stream.size() - STREAM_WINDOW;
    }

    /// `len` bytes have been dealt with, and `streams` are open. Returns an increment to send.
    pub(super) fn release(&mut self, len: usize, streams: usize) -> Option<u32> {
        let stalled = (self.window.held - len as u32).min(streams as u32 * STREAM_WINDOW);
        let lacking = (stalled + HEADROOM).saturating_sub(CONNECTION_WINDOW);
        let wanted = lacking.next_multiple_of(STREAM_WINDOW) as usize;
        match self.for_stalled.bytes() {
            has if has < wanted => _ = self.for_stalled.try_grow(wanted - has),
            has if has > wanted => self.for_stalled.shrink(has - wanted),
            _ => {}
        }
        self.window.size = CONNECTION_WINDOW + self.growth + self.for_stalled.bytes() as u32;
        self.window.release(len)
    }
}
