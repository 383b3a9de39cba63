//! What is known of a path, and how much may be sent on it (RFC 9002).

mod bbr;
mod cubic;
mod delivery_rate;
mod ecn;
mod hystart;
mod mtu;
mod pacer;
mod reordering;
mod rtt;
mod sent_frame;
mod sent_packets;

pub(crate) use delivery_rate::DeliveryState;
pub(crate) use mtu::MtuDiscovery;
pub(crate) use sent_frame::{ControlFrame, SentFrame, StreamRange};
pub(crate) use sent_packets::{MAX_RUN, SentPacket, SentPackets};

use crate::MIN_MTU;
use bbr::Bbr;
use cubic::Cubic;
use delivery_rate::{DeliveryRate, RateSample};
use ecn::EcnState;
use pacer::Pacer;
use reordering::Reordering;
use rtt::RttEstimator;
use std::time::{Duration, Instant};

/// How a connection finds the rate at which to send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CongestionControl {
    /// RFC 9438, which slows down at each loss.
    #[default]
    Cubic,
    /// draft-ietf-ccwg-bbr, which measures the path and bears some loss.
    Bbr,
}

enum Controller {
    Cubic(Cubic),
    Bbr(Bbr),
}

/// An ACK frame that has acknowledged something new.
struct AckEvent {
    now: Instant,
    /// When the newest of those packets was sent.
    sent: Instant,
    bytes: usize,
    /// What is left in flight.
    in_flight: usize,
    sample: RateSample,
    smoothed_rtt: Duration,
    mtu: usize,
}

pub(crate) struct Recovery {
    pub(crate) rtt: RttEstimator,
    controller: Controller,
    delivery: DeliveryRate,
    pub(crate) pacer: Pacer,
    pub(crate) mtu: MtuDiscovery,
    pub(crate) ecn: EcnState,
    pub(crate) reordering: Reordering,
    /// The bytes of packets that are neither acknowledged nor lost.
    pub(crate) in_flight: usize,
    /// Probe timeouts since the last acknowledgement.
    pub(crate) pto_count: u32,
}

/// Section 7.2.
fn initial_window(mtu: usize) -> usize {
    (10 * mtu).min(14_720.max(2 * mtu))
}

impl Recovery {
    /// `seed` keeps connections from probing in step.
    pub(crate) fn new(now: Instant, max_mtu: usize, control: CongestionControl, seed: u64) -> Self {
        // The draft gives BBR no answer to a router's mark, so it must not ask for any.
        let (controller, ecn) = match control {
            CongestionControl::Cubic => (Controller::Cubic(Cubic::default()), EcnState::Testing),
            CongestionControl::Bbr => {
                (Controller::Bbr(Bbr::new(now, MIN_MTU, seed)), EcnState::Off)
            }
        };
        Self {
            rtt: RttEstimator::default(),
            controller,
            delivery: DeliveryRate::new(now),
            pacer: Pacer::new(now),
            mtu: MtuDiscovery::new(max_mtu),
            ecn,
            reordering: Reordering::default(),
            in_flight: 0,
            pto_count: 0,
        }
    }

    pub(crate) fn control(&self) -> CongestionControl {
        match self.controller {
            Controller::Cubic(_) => CongestionControl::Cubic,
            Controller::Bbr(_) => CongestionControl::Bbr,
        }
    }

    pub(crate) fn window(&self) -> usize {
        let window = match &self.controller {
            Controller::Cubic(cubic) => cubic.window(),
            Controller::Bbr(bbr) => bbr.window(),
        };
        window.max(2 * self.mtu.current)
    }

    /// The bytes that the window and the pacer allow.
    pub(crate) fn room(&self) -> usize {
        let unused = self.window().saturating_sub(self.in_flight);
        self.pacer.room().min(unused)
    }

    /// Brings the pacer up to date, before a batch.
    pub(crate) fn refill(&mut self, now: Instant) {
        let by_window = self.window() as f64 / self.rtt.smoothed.as_secs_f64().max(1e-6);
        let (rate, min_burst) = match &mut self.controller {
            // Section 7.7. In slow start the window doubles within the round trip.
            Controller::Cubic(cubic) if cubic.is_in_slow_start() => (2.0 * by_window, 0),
            Controller::Cubic(_) => (1.25 * by_window, 0),
            Controller::Bbr(bbr) => {
                if self.in_flight == 0 && self.delivery.is_app_limited() {
                    bbr.restart_from_idle(self.delivery.delivered(), now);
                }
                let rate = bbr.pacing_rate().map_or(2.0 * by_window, f64::from);
                (rate, bbr.min_quantum() as usize)
            }
        };
        self.pacer
            .refill(now, rate, min_burst.max(10 * self.mtu.current));
    }

    /// Returns what the packets are to remember.
    #[inline(always)]
    pub(crate) fn on_sent(&mut self, len: usize, now: Instant) -> DeliveryState {
        let state = self.delivery.on_sent(len, self.in_flight, now);
        self.in_flight += len;
        self.pacer.spend(len);
        state
    }

    pub(crate) fn on_batch_sent(&mut self, now: Instant, has_more: bool) {
        let is_window_full = self.in_flight + self.mtu.current > self.window();
        match &mut self.controller {
            Controller::Cubic(cubic) => cubic.note_flight(self.in_flight),
            Controller::Bbr(bbr) if is_window_full => bbr.note_cwnd_limited(),
            Controller::Bbr(_) => {}
        }
        if !has_more && !is_window_full {
            self.delivery.mark_app_limited(self.in_flight);
        }
        if has_more && self.pacer.room() < self.mtu.current {
            self.pacer.pause(now);
        }
    }

    /// The largest packet of an ACK frame, which was `sent` then, is acknowledged for the first time.
    pub(crate) fn on_rtt_sample(&mut self, sent: Instant, now: Instant, ack_delay: Duration) {
        self.rtt.sample(sent, now, ack_delay);
        if let Controller::Cubic(cubic) = &mut self.controller {
            cubic.sample(sent, now);
        }
    }

    /// After the losses that the same frame shows. Returns the bytes that the path has just been
    /// seen to hold: its bandwidth times its round trip.
    pub(crate) fn on_ack(&mut self, newest: &SentPacket, bytes: usize, now: Instant) -> u64 {
        let (sent, mtu) = (newest.time, self.mtu.current);
        let sample = (self.delivery).on_ack(bytes, (sent, &newest.delivery), self.rtt.min, now);
        let (in_flight, smoothed_rtt) = (self.in_flight, self.rtt.smoothed);
        match &mut self.controller {
            // Not if this very frame has just narrowed the window.
            Controller::Cubic(cubic) if cubic.is_recovering(sent) => {}
            Controller::Cubic(cubic) => cubic.increase(bytes, now, smoothed_rtt, mtu),
            Controller::Bbr(bbr) => {
                bbr.on_ack(&AckEvent {
                    now,
                    sent,
                    bytes,
                    in_flight,
                    sample,
                    smoothed_rtt,
                    mtu,
                });
                if bbr.is_probing_rtt() {
                    self.delivery.mark_app_limited(in_flight);
                }
            }
        }
        (sample.rate * self.rtt.min.as_secs_f32()) as u64
    }

    /// One packet is lost. `starts_range` tells that the one before it was not.
    pub(crate) fn on_lost(&mut self, packet: &SentPacket, starts_range: bool, now: Instant) {
        let flight = self.delivery.on_lost(packet.len, &packet.delivery);
        if let Controller::Bbr(bbr) = &mut self.controller {
            let delivered = self.delivery.delivered();
            bbr.on_lost(
                (packet.time, flight),
                (packet.len, starts_range),
                delivered,
                now,
            );
        }
    }

    /// The latest of some packets that are lost, or marked by a router, was `sent` then.
    pub(crate) fn on_congestion(&mut self, sent: Instant, now: Instant) {
        if let Controller::Cubic(cubic) = &mut self.controller {
            cubic.reduce(sent, now, self.mtu.current);
        }
    }

    /// Section 7.6.
    pub(crate) fn on_persistent_congestion(&mut self) {
        match &mut self.controller {
            Controller::Cubic(cubic) => cubic.on_persistent_congestion(self.mtu.current),
            Controller::Bbr(bbr) => bbr.on_persistent_congestion(),
        }
    }

    /// The packets of the last recovery were only late.
    pub(crate) fn undo(&mut self) {
        match &mut self.controller {
            Controller::Cubic(cubic) => cubic.undo(),
            Controller::Bbr(bbr) => bbr.undo(self.delivery.delivered()),
        }
    }

    /// Whether a recovery has begun since a packet was `sent`.
    pub(crate) fn is_recovering(&self, sent: Instant) -> bool {
        match &self.controller {
            Controller::Cubic(cubic) => cubic.is_recovering(sent),
            Controller::Bbr(bbr) => bbr.is_recovering(sent),
        }
    }
}
