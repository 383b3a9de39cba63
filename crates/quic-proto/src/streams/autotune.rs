//! Sizes the receive windows and the send buffer by what the path holds (RFC 9000, section 4.2).
//! All growth is paid for ahead from the memory budget, and none happens that cannot be.

use super::flow_control::FlowControl;
use crate::StreamLimits;
use manyshake_budget::Permit;
use std::time::{Duration, Instant};

/// A window is this many times what is read in a round trip. The client doubles its rate in each,
/// learns of the window a round trip late, and needs as much again while a loss is repaired.
const WINDOW_GAIN: u32 = 4;
const MAX_STREAM_WINDOW: u32 = 16 << 20;
/// Of all streams' windows together, beyond their first size.
const MAX_STREAM_GROWTH: u32 = 32 << 20;
const MAX_CONNECTION_WINDOW: u32 = 64 << 20;

/// What may have been sent and still be held. Linux allows TCP as much.
const MIN_SEND_BUFFER: u32 = 4 << 20;
const MAX_SEND_BUFFER: u32 = 64 << 20;
/// It is this many times what the path holds, since all that follows a loss is held too.
const SEND_GAIN: u64 = 3;

/// The bytes that have both come and been read in the current round trip. A reader that catches up
/// after a pause, or a client that outruns its reader, so gains nothing.
#[derive(Default)]
pub(super) struct RateMeter {
    round: u32,
    arrived: u32,
    read: u32,
}

impl RateMeter {
    #[inline]
    pub(super) fn add(&mut self, round: u32, arrived: usize, read: usize) {
        if self.round != round {
            (self.round, self.arrived, self.read) = (round, 0, 0);
        }
        self.arrived = self.arrived.saturating_add(arrived as u32);
        self.read = self.read.saturating_add(read as u32);
    }

    fn wanted_window(&self) -> u32 {
        self.arrived.min(self.read).saturating_mul(WINDOW_GAIN)
    }
}

pub(super) struct Autotuner {
    permit: Permit,
    pub(super) round: u32,
    round_start: Instant,
    /// Of the whole connection.
    pub(super) meter: RateMeter,
    /// The first sizes.
    pub(super) stream_window: u32,
    connection_window: u32,
    /// The connection's window always has room for this beside its first size, so that streams
    /// which have grown and then stall take no more from the others than any.
    stream_growth: u32,
    /// The bytes that could be read, and are not.
    pub(super) unread: u64,
    /// What is paid for the connection's window.
    window_charge: u32,
    pub(super) send_buffer: u32,
}

impl Autotuner {
    pub(super) fn new(limits: &StreamLimits, now: Instant) -> Self {
        Self {
            permit: Permit::default(),
            round: 0,
            round_start: now,
            meter: RateMeter::default(),
            stream_window: limits.stream_window,
            connection_window: limits.connection_window,
            stream_growth: 0,
            unread: 0,
            window_charge: 0,
            send_buffer: MIN_SEND_BUFFER,
        }
    }

    /// Before data is taken. With each round trip the `connection`'s window gives up a part of what it
    /// does not need, which is paid back once the client has used up what it was told.
    #[inline]
    pub(super) fn advance(&mut self, connection: &mut FlowControl, now: Instant, rtt: Duration) {
        if now.duration_since(self.round_start) < rtt {
            return;
        }
        (self.round, self.round_start) = (self.round.wrapping_add(1), now);
        if self.window_charge > 0 {
            let least = self.connection_window + self.stream_growth;
            connection.size = least.max(connection.size - connection.size / 8);
            self.pay(
                connection.promised() - self.connection_window,
                self.send_buffer,
            );
        }
    }

    /// Keeps half the first size of the `connection`'s window open, whatever stalled streams hold.
    #[inline]
    pub(super) fn tune_connection(&mut self, connection: &mut FlowControl) {
        let in_use = self.unread + u64::from(self.meter.wanted_window());
        self.grow(connection, in_use + u64::from(self.connection_window / 2));
    }

    #[inline]
    pub(super) fn tune_stream(
        &mut self,
        stream: &mut FlowControl,
        meter: &RateMeter,
        connection: &mut FlowControl,
    ) {
        let wanted = meter.wanted_window().min(MAX_STREAM_WINDOW);
        if wanted <= stream.size {
            return;
        }
        let more = (wanted - stream.size).min(MAX_STREAM_GROWTH - self.stream_growth);
        let needed = self.connection_window + self.stream_growth + more;
        self.grow(connection, needed.into());
        if connection.size >= needed {
            (stream.size, self.stream_growth) = (stream.size + more, self.stream_growth + more);
        }
    }

    /// The client can send no more on a stream that has this `window`.
    pub(super) fn release_stream(&mut self, window: &FlowControl) {
        self.stream_growth -= window.size - self.stream_window;
    }

    /// The path has been seen to hold `bdp` bytes.
    #[inline]
    pub(super) fn tune_send_buffer(&mut self, bdp: u64) {
        let wanted = bdp.saturating_mul(SEND_GAIN).min(MAX_SEND_BUFFER.into()) as u32;
        if wanted > self.send_buffer {
            self.pay(self.window_charge, with_slack(wanted).min(MAX_SEND_BUFFER));
        }
    }

    /// Nothing is held.
    pub(super) fn release_send_buffer(&mut self) {
        self.pay(self.window_charge, MIN_SEND_BUFFER);
    }

    #[inline]
    fn grow(&mut self, connection: &mut FlowControl, wanted: u64) {
        let wanted = wanted.min(MAX_CONNECTION_WINDOW.into()) as u32;
        if wanted > connection.size {
            let size = with_slack(wanted).min(MAX_CONNECTION_WINDOW);
            let charge = self.window_charge.max(size - self.connection_window);
            if self.pay(charge, self.send_buffer) {
                connection.size = size;
            }
        }
    }

    fn pay(&mut self, window_charge: u32, send_buffer: u32) -> bool {
        let (wanted, held) = (
            (window_charge + send_buffer - MIN_SEND_BUFFER) as usize,
            self.permit.bytes(),
        );
        self.permit.shrink(held.saturating_sub(wanted));
        let is_paid = wanted <= held || self.permit.try_grow(wanted - held);
        if is_paid {
            (self.window_charge, self.send_buffer) = (window_charge, send_buffer);
        }
        is_paid
    }
}

/// So that a size grows in few steps.
fn with_slack(size: u32) -> u32 {
    size + size / 8
}
