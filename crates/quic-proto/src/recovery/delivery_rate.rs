//! Measures the rate at which the path delivers (draft-ietf-ccwg-bbr, "Delivery Rate Samples").

use std::time::{Duration, Instant};

/// The draft's `C`. Amounts are in bytes.
pub(crate) struct DeliveryRate {
    delivered: u64,
    /// It wraps, since only differences count.
    lost: u32,
    delivered_time: Instant,
    first_send_time: Instant,
    /// Samples are limited by the application until more than this is delivered. 0 if they are not.
    app_limited: u64,
}

/// The draft's `P`: how things stood when a packet was sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct DeliveryState {
    delivered: u64,
    lost: u32,
    /// With the packet itself.
    pub(super) in_flight: u32,
    /// Seconds since `delivered_time`, and since `first_send_time`.
    since_delivered: f32,
    since_first_send: f32,
    is_app_limited: bool,
}

/// The draft's `RS`: what one ACK frame tells.
#[derive(Clone, Copy)]
pub(crate) struct RateSample {
    /// In bytes a second. 0 if the interval was too short to trust.
    pub(crate) rate: f32,
    pub(super) delivered: f32,
    /// All that had been delivered when the packet was sent, and all that has been by now.
    pub(super) prior_delivered: u64,
    pub(super) total_delivered: u64,
    pub(super) flight: FlightSample,
}

/// What became of the bytes that were in flight with a packet.
#[derive(Clone, Copy)]
pub(super) struct FlightSample {
    pub(super) in_flight: f32,
    pub(super) lost: f32,
    pub(super) is_app_limited: bool,
}

impl DeliveryRate {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            delivered: 0,
            lost: 0,
            delivered_time: now,
            first_send_time: now,
            app_limited: 1,
        }
    }

    pub(super) fn delivered(&self) -> u64 {
        self.delivered
    }

    /// `len` bytes join those `in_flight`.
    #[inline(always)]
    pub(super) fn on_sent(&mut self, len: usize, in_flight: usize, now: Instant) -> DeliveryState {
        if in_flight == 0 {
            (self.first_send_time, self.delivered_time) = (now, now);
        }
        DeliveryState {
            delivered: self.delivered,
            lost: self.lost,
            in_flight: (in_flight + len) as u32,
            since_delivered: now.duration_since(self.delivered_time).as_secs_f32(),
            since_first_send: now.duration_since(self.first_send_time).as_secs_f32(),
            is_app_limited: self.is_app_limited(),
        }
    }

    /// An ACK frame has acknowledged `len` bytes. The newest packet of those was `sent` in `state`.
    pub(super) fn on_ack(
        &mut self,
        len: usize,
        (sent, state): (Instant, &DeliveryState),
        min_rtt: Duration,
        now: Instant,
    ) -> RateSample {
        self.delivered += len as u64;
        (self.delivered_time, self.first_send_time) = (now, sent);
        if self.delivered > self.app_limited {
            self.app_limited = 0;
        }
        let ack_elapsed = now.duration_since(sent).as_secs_f32() + state.since_delivered;
        let interval = ack_elapsed.max(state.since_first_send);
        let delivered = (self.delivered - state.delivered) as f32;
        let is_reliable = interval > 0.0 && interval >= min_rtt.as_secs_f32();
        RateSample {
            rate: if is_reliable {
                delivered / interval
            } else {
                0.0
            },
            delivered,
            prior_delivered: state.delivered,
            total_delivered: self.delivered,
            flight: self.flight_of(state),
        }
    }

    pub(super) fn on_lost(&mut self, len: u16, state: &DeliveryState) -> FlightSample {
        self.lost = self.lost.wrapping_add(len.into());
        self.flight_of(state)
    }

    pub(super) fn is_app_limited(&self) -> bool {
        self.app_limited != 0
    }

    pub(super) fn mark_app_limited(&mut self, in_flight: usize) {
        self.app_limited = (self.delivered + in_flight as u64).max(1);
    }

    fn flight_of(&self, state: &DeliveryState) -> FlightSample {
        FlightSample {
            in_flight: state.in_flight as f32,
            lost: self.lost.wrapping_sub(state.lost) as f32,
            is_app_limited: state.is_app_limited,
        }
    }
}
