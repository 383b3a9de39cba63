//! BBR's steady cycle: slow down, cruise, refill the pipe, and probe upward (the draft's "ProbeBW").

use super::{BETA, Bbr, BbrState, LOSS_THRESH, is_too_high};
use crate::recovery::AckEvent;
use crate::recovery::delivery_rate::FlightSample;
use std::time::{Duration, Instant};

const HEADROOM: f32 = 0.15;
const MAX_RENO_ROUNDS: f32 = 63.0;
const MAX_UP_ROUNDS: u8 = 30;

pub(super) struct ProbeBw {
    random: fastrand::Rng,
    /// `cycle_stamp` and `bw_probe_wait` together.
    next_probe: Instant,
    rounds_since_probe: u8,
    /// `ACKS_PROBE_STOPPING`, the only one of the draft's phases of ACKs that decides anything.
    pub(super) is_stopping: bool,
    is_probe_sample: bool,
    was_too_high: bool,
    was_precautionary: bool,
    up_rounds: u8,
    up_acked_per_inc: f32,
}

impl ProbeBw {
    pub(super) fn new(now: Instant, seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            next_probe: now,
            rounds_since_probe: 0,
            is_stopping: false,
            is_probe_sample: false,
            was_too_high: false,
            was_precautionary: false,
            up_rounds: 0,
            up_acked_per_inc: f32::INFINITY,
        }
    }

    pub(super) fn count_round(&mut self) {
        self.rounds_since_probe = self.rounds_since_probe.saturating_add(1);
    }
}

impl Bbr {
    pub(super) fn is_in_probe_bw(&self) -> bool {
        use BbrState::{Cruise, Down, Refill, Up};
        matches!(self.state, Down | Cruise | Refill | Up)
    }

    /// `UpdateProbeBWCyclePhase`.
    pub(super) fn update_probe_bw(&mut self, ack: &AckEvent) {
        if !self.full_pipe.is_reached || self.adapt_long_term_model(ack) {
            return;
        }
        let delivered = ack.sample.total_delivered;
        match self.state {
            BbrState::Down | BbrState::Cruise if self.is_time_to_probe(ack.now) => {
                self.start_refill(delivered);
            }
            BbrState::Down if self.is_time_to_cruise(ack) => self.state = BbrState::Cruise,
            BbrState::Refill if self.is_round_start => {
                (self.state, self.next_round_delivered) = (BbrState::Up, delivered);
                self.probe_bw.is_probe_sample = true;
                self.full_pipe.reset(ack.sample.rate);
                self.raise_slope();
            }
            BbrState::Up => self.check_time_to_go_down(ack),
            _ => {}
        }
    }

    pub(super) fn start_down(&mut self, delivered: u64, now: Instant) {
        self.model.reset_congestion_signals();
        let probe = &mut self.probe_bw;
        probe.rounds_since_probe = probe.random.u8(..=1);
        probe.next_probe = now + Duration::from_millis(probe.random.u64(2000..=3000));
        probe.is_stopping = true;
        (self.state, self.next_round_delivered) = (BbrState::Down, delivered);
    }

    pub(super) fn start_refill(&mut self, delivered: u64) {
        self.model.reset_short_term();
        let probe = &mut self.probe_bw;
        (probe.up_rounds, probe.was_precautionary, probe.is_stopping) = (0, false, false);
        (self.state, self.next_round_delivered) = (BbrState::Refill, delivered);
    }

    /// `InflightAtLoss` and `HandleInflightTooHigh`, for a lost packet of `len` bytes.
    pub(super) fn check_probe_loss(
        &mut self,
        flight: FlightSample,
        len: f32,
        delivered: u64,
        now: Instant,
    ) {
        if !(self.probe_bw.is_probe_sample && is_too_high(&flight)) {
            return;
        }
        (self.probe_bw.was_too_high, self.probe_bw.is_probe_sample) = (true, false);
        if !flight.is_app_limited {
            let (before, lost_before) = (flight.in_flight - len, flight.lost - len);
            let at_loss = before + (LOSS_THRESH * before - lost_before) / (1.0 - LOSS_THRESH);
            self.model.bounds.inflight_longterm = at_loss.max(self.target_inflight() * BETA);
        }
        if self.state == BbrState::Up {
            self.undo_state = Some(BbrState::Up);
            self.start_down(delivered, now);
        }
    }

    pub(super) fn inflight_with_headroom(&self) -> f32 {
        let longterm = self.model.bounds.inflight_longterm;
        let rest = (longterm * (1.0 - HEADROOM)).min(longterm - self.smss);
        rest.max(self.min_pipe_cwnd())
    }

    /// Returns whether it has changed the state.
    fn adapt_long_term_model(&mut self, ack: &AckEvent) -> bool {
        let (flight, is_in_probe_bw) = (&ack.sample.flight, self.is_in_probe_bw());
        let probe = &mut self.probe_bw;
        if probe.is_stopping && self.is_round_start {
            (probe.is_probe_sample, probe.is_stopping) = (false, false);
            if is_in_probe_bw && !flight.is_app_limited {
                self.model.advance_max_bw_filter();
            }
            if is_in_probe_bw && probe.was_precautionary && !probe.was_too_high {
                self.start_refill(ack.sample.total_delivered);
                return true;
            }
        }
        if is_too_high(flight) {
            return false;
        }
        let longterm = &mut self.model.bounds.inflight_longterm;
        *longterm = longterm.max(flight.in_flight);
        if self.state == BbrState::Up && self.is_held_by_longterm() {
            let growth = ack.bytes as f32 / self.probe_bw.up_acked_per_inc * self.smss;
            self.model.bounds.inflight_longterm += growth;
            if self.is_round_start {
                self.raise_slope();
            }
        }
        false
    }

    /// The second half is for a share beside Reno and CUBIC, which probe by round trips.
    fn is_time_to_probe(&self, now: Instant) -> bool {
        let reno_rounds = (self.target_inflight() / self.smss).min(MAX_RENO_ROUNDS);
        now > self.probe_bw.next_probe || f32::from(self.probe_bw.rounds_since_probe) >= reno_rounds
    }

    fn is_time_to_cruise(&self, ack: &AckEvent) -> bool {
        let bdp = self.quantize(self.model.max_bw() * self.model.min_rtt);
        ack.in_flight as f32 <= self.inflight_with_headroom().min(bdp)
    }

    fn check_time_to_go_down(&mut self, ack: &AckEvent) {
        // Before this frame, since the window lets no more than the bound be in flight.
        let in_flight = (ack.in_flight + ack.bytes) as f32 + self.smss;
        if self.probe_bw.was_too_high && in_flight > self.model.bounds.inflight_longterm {
            self.probe_bw.was_precautionary = true;
        } else if self.is_held_by_longterm() {
            return self.full_pipe.reset(ack.sample.rate);
        } else if !self.full_pipe.is_full_now() {
            return;
        }
        self.probe_bw.was_too_high = false;
        self.start_down(ack.sample.total_delivered, ack.now);
    }

    /// The window follows a raised bound only at the end of the frame, so it may be a little less.
    fn is_held_by_longterm(&self) -> bool {
        let is_near = self.cwnd + self.smss >= self.model.bounds.inflight_longterm;
        is_near && self.is_cwnd_limited.contains(&true)
    }

    /// `RaiseInflightLongtermSlope`: the bound grows twice as fast with each round.
    fn raise_slope(&mut self) {
        let probe = &mut self.probe_bw;
        probe.up_acked_per_inc = (self.cwnd / (1u32 << probe.up_rounds) as f32).max(self.smss);
        probe.up_rounds = (probe.up_rounds + 1).min(MAX_UP_ROUNDS);
    }

    fn target_inflight(&self) -> f32 {
        self.bdp(1.0).min(self.cwnd)
    }
}
