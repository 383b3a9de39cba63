//! What is known of a path, and how much may be sent on it (RFC 9002).

mod cubic;
mod ecn;
mod hystart;
mod mtu;
mod pacer;
mod reordering;
mod rtt;
mod sent_frame;
mod sent_packets;

pub(crate) use mtu::MtuDiscovery;
pub(crate) use sent_frame::{ControlFrame, SentFrame, StreamRange};
pub(crate) use sent_packets::{MAX_RUN, SentPacket, SentPackets};

use cubic::Cubic;
use ecn::EcnState;
use pacer::Pacer;
use reordering::Reordering;
use rtt::RttEstimator;
use std::time::Instant;

/// What a connection may have sent and still hold, in bytes. Linux allows TCP as much.
pub(crate) const MAX_UNACKED: usize = 4 << 20;

/// The most that RFC 9002 allows (section 7.2): ten packets on Ethernet, as TCP starts with.
const INITIAL_WINDOW: usize = 14_720;

pub(crate) struct Recovery {
    pub(crate) rtt: RttEstimator,
    pub(crate) cubic: Cubic,
    pub(crate) pacer: Pacer,
    pub(crate) mtu: MtuDiscovery,
    pub(crate) ecn: EcnState,
    pub(crate) reordering: Reordering,
    /// The bytes of packets that are neither acknowledged nor lost.
    pub(crate) in_flight: usize,
    /// Probe timeouts since the last acknowledgement.
    pub(crate) pto_count: u32,
}

impl Recovery {
    pub(crate) fn new(now: Instant, largest_datagram: usize) -> Self {
        Self {
            rtt: RttEstimator::default(),
            cubic: Cubic::default(),
            pacer: Pacer::new(now),
            mtu: MtuDiscovery::new(largest_datagram),
            ecn: EcnState::Testing,
            reordering: Reordering::default(),
            in_flight: 0,
            pto_count: 0,
        }
    }

    /// Brings the pacer up to date, before a batch.
    pub(crate) fn refill(&mut self, now: Instant) {
        // Section 7.7. In slow start the window doubles within the round trip.
        let gain = if self.cubic.is_in_slow_start() {
            2.0
        } else {
            1.25
        };
        let rate = gain * self.window() as f64 / self.rtt.smoothed.as_secs_f64().max(1e-6);
        self.pacer.refill(now, rate, self.mtu.current);
    }

    /// The bytes that the window and the pacer allow.
    pub(crate) fn room(&self) -> usize {
        self.pacer
            .room()
            .min(self.window().saturating_sub(self.in_flight))
    }

    /// After a batch.
    pub(crate) fn on_batch_sent(&mut self, now: Instant, has_more: bool) {
        self.cubic.note_flight(self.in_flight);
        if has_more && self.pacer.room() < self.mtu.current {
            self.pacer.pause(now);
        }
    }

    pub(crate) fn spend(&mut self, len: usize) {
        self.in_flight += len;
        self.pacer.spend(len);
    }

    pub(crate) fn window(&self) -> usize {
        self.cubic.window().max(2 * self.mtu.current)
    }
}
