//! BBR version 3 (draft-ietf-ccwg-bbr), which paces at the measured bandwidth and keeps about one
//! round trip of that in flight. Names are the draft's. Volumes are in bytes, and times in seconds.
//!
//! It departs from the draft in two ways. The send quantum is what our [pacer](super::pacer) lets
//! out at once. And a sender that flow control holds back counts as limited by the application.

mod model;
mod probe_bw;
mod probe_rtt;

use super::delivery_rate::{FlightSample, RateSample};
use super::pacer::BURST_TIME;
use super::{AckEvent, initial_window};
use model::{FullPipe, PathModel};
use probe_bw::ProbeBw;
use probe_rtt::ProbeRtt;
use std::time::Instant;

const STARTUP_PACING_GAIN: f32 = 2.77;
const PACING_MARGIN: f32 = 0.99;
const LOSS_THRESH: f32 = 0.02;
const BETA: f32 = 0.7;
const MIN_PIPE_PACKETS: f32 = 4.0;
const STARTUP_FULL_LOSS_COUNT: u8 = 6;
const MAX_DRAIN_ROUNDS: u32 = 3;

/// The quantum on a path with no delay, where a burst meets no slow link and each system call
/// counts. It halves with each [`QUANTUM_HALVING`] of the round trip, as in Linux's TCP.
const LOCAL_QUANTUM: u32 = 256 << 10;
const QUANTUM_HALVING: f32 = 0.0005;

#[derive(Clone, Copy, Debug, PartialEq)]
enum BbrState {
    Startup,
    Drain,
    Down,
    Cruise,
    Refill,
    Up,
    ProbeRtt,
}

pub(crate) struct Bbr {
    state: BbrState,
    cwnd: f32,
    prior_cwnd: f32,
    /// 0 until a round trip has been measured.
    pacing_rate: f32,
    smss: f32,
    model: PathModel,
    full_pipe: FullPipe,
    probe_bw: ProbeBw,
    probe_rtt: ProbeRtt,

    round_count: u32,
    next_round_delivered: u64,
    is_round_start: bool,
    drain_start_round: u32,
    /// In the round before, and in this one.
    is_cwnd_limited: [bool; 2],

    /// When the last loss recovery began.
    recovery_start: Option<Instant>,
    is_in_recovery: bool,
    /// Stretches of lost packets in this round.
    loss_ranges: u8,
    /// The state that the last loss recovery ended, and the model's bounds before it.
    undo_state: Option<BbrState>,
    undo_bounds: model::Bounds,
}

impl Bbr {
    pub(super) fn new(now: Instant, mtu: usize, seed: u64) -> Self {
        Self {
            state: BbrState::Startup,
            cwnd: initial_window(mtu) as f32,
            prior_cwnd: 0.0,
            pacing_rate: 0.0,
            smss: mtu as f32,
            model: PathModel::new(now),
            full_pipe: FullPipe::default(),
            probe_bw: ProbeBw::new(now, seed),
            probe_rtt: ProbeRtt::new(now),
            round_count: 0,
            next_round_delivered: 0,
            is_round_start: false,
            drain_start_round: 0,
            is_cwnd_limited: [false; 2],
            recovery_start: None,
            is_in_recovery: false,
            loss_ranges: 0,
            undo_state: None,
            undo_bounds: model::Bounds::NONE,
        }
    }

    pub(super) fn window(&self) -> usize {
        self.cwnd as usize
    }

    pub(super) fn pacing_rate(&self) -> Option<f32> {
        (self.pacing_rate > 0.0).then_some(self.pacing_rate)
    }

    /// What may leave at once, however low the rate.
    pub(super) fn min_quantum(&self) -> u32 {
        LOCAL_QUANTUM.unbounded_shr((self.model.min_rtt / QUANTUM_HALVING) as u32)
    }

    pub(super) fn is_recovering(&self, sent: Instant) -> bool {
        Some(sent) <= self.recovery_start
    }

    /// Whether its samples are to count as limited by the application.
    pub(super) fn is_probing_rtt(&self) -> bool {
        self.state == BbrState::ProbeRtt
    }

    pub(super) fn note_cwnd_limited(&mut self) {
        self.is_cwnd_limited[1] = true;
    }

    /// `HandleRestartFromIdle`.
    pub(super) fn restart_from_idle(&mut self, delivered: u64, now: Instant) {
        self.probe_rtt.is_idle_restart = true;
        self.model.restart_aggregation(now);
        if self.is_in_probe_bw() {
            self.set_pacing_rate(1.0);
        } else if self.state == BbrState::ProbeRtt {
            self.check_probe_rtt_done(delivered, now);
        }
    }

    /// `UpdateOnACK`.
    pub(super) fn on_ack(&mut self, ack: &AckEvent) {
        let sample = &ack.sample;
        self.smss = ack.mtu as f32;
        if self.is_in_recovery && !self.is_recovering(ack.sent) {
            (self.is_in_recovery, self.cwnd) = (false, self.cwnd.max(self.prior_cwnd));
        }
        self.update_round(sample);
        let is_probing = matches!(
            self.state,
            BbrState::Startup | BbrState::Refill | BbrState::Up
        );
        let is_loss_round_start = self.model.on_sample(sample, is_probing, self.cwnd);
        let rounds = self.full_pipe.is_reached.then_some(self.round_count);
        self.model
            .update_aggregation(ack, self.cwnd, self.is_round_start, rounds);
        if self.is_round_start {
            self.full_pipe.check(sample);
        }
        if is_loss_round_start {
            self.check_startup_high_loss(sample);
        }
        self.check_startup_and_drain(ack);
        self.update_probe_bw(ack);
        self.update_probe_rtt(ack);
        if is_loss_round_start {
            self.model.advance_latest(sample);
        }
        if self.pacing_rate == 0.0 {
            let rtt = ack.smoothed_rtt.as_secs_f32().max(1e-6);
            self.pacing_rate = STARTUP_PACING_GAIN * self.cwnd / rtt;
        }
        self.set_pacing_rate(self.gains().0);
        self.set_cwnd(ack);
    }

    /// `HandleLostPacket`. `starts_range` tells that the packet before it was not lost.
    pub(super) fn on_lost(
        &mut self,
        (sent, flight): (Instant, FlightSample),
        (len, starts_range): (u16, bool),
        delivered: u64,
        now: Instant,
    ) {
        if !self.is_recovering(sent) {
            self.save_cwnd();
            (self.recovery_start, self.is_in_recovery) = (Some(now), true);
            (self.undo_state, self.undo_bounds) = (None, self.model.bounds);
        }
        self.loss_ranges = self.loss_ranges.saturating_add(starts_range.into());
        self.model.note_loss(delivered);
        self.check_probe_loss(flight, len.into(), delivered, now);
    }

    /// `OnEnterRTO`.
    pub(super) fn on_persistent_congestion(&mut self) {
        self.save_cwnd();
        self.cwnd = 2.0 * self.smss;
    }

    /// `HandleSpuriousLossDetection`.
    pub(super) fn undo(&mut self, delivered: u64) {
        (self.cwnd, self.recovery_start) = (self.cwnd.max(self.prior_cwnd), None);
        self.model.undo(self.undo_bounds);
        self.full_pipe.reset(0.0);
        let undone = self.undo_state.take().filter(|&it| it != self.state);
        self.full_pipe.is_reached &= undone != Some(BbrState::Startup);
        match undone.filter(|_| self.state != BbrState::ProbeRtt) {
            Some(BbrState::Startup) => self.state = BbrState::Startup,
            Some(_) => self.start_refill(delivered),
            None => {}
        }
    }

    fn update_round(&mut self, sample: &RateSample) {
        self.is_round_start = sample.prior_delivered >= self.next_round_delivered;
        if self.is_round_start {
            self.next_round_delivered = sample.total_delivered;
            self.round_count = self.round_count.wrapping_add(1);
            self.probe_bw.count_round();
            self.is_cwnd_limited = [self.is_cwnd_limited[1], false];
        }
    }

    /// At the end of each round that is counted from a loss.
    fn check_startup_high_loss(&mut self, sample: &RateSample) {
        let is_high = std::mem::take(&mut self.loss_ranges) >= STARTUP_FULL_LOSS_COUNT
            && is_too_high(&sample.flight);
        if is_high && self.state == BbrState::Startup {
            (self.undo_state, self.full_pipe.is_reached) = (Some(BbrState::Startup), true);
            let safe = self.bdp(1.0).max(self.model.inflight_latest);
            self.model.bounds.inflight_longterm = safe;
        }
    }

    fn check_startup_and_drain(&mut self, ack: &AckEvent) {
        if self.state == BbrState::Startup && self.full_pipe.is_reached {
            (self.state, self.drain_start_round) = (BbrState::Drain, self.round_count);
        }
        if self.state == BbrState::Drain
            && (ack.in_flight as f32 <= self.quantize(self.bdp(1.0))
                || self.round_count.wrapping_sub(self.drain_start_round) > MAX_DRAIN_ROUNDS)
        {
            self.start_down(ack.sample.total_delivered, ack.now);
        }
    }

    /// Of the pacing rate, and of the window.
    fn gains(&self) -> (f32, f32) {
        match self.state {
            BbrState::Startup => (STARTUP_PACING_GAIN, 2.0),
            BbrState::Drain => (0.5, 2.0),
            BbrState::Down => (0.9, 2.0),
            BbrState::Cruise | BbrState::Refill => (1.0, 2.0),
            BbrState::Up => (1.25, 2.25),
            BbrState::ProbeRtt => (1.0, 0.5),
        }
    }

    fn set_pacing_rate(&mut self, gain: f32) {
        let rate = gain * self.model.bw() * PACING_MARGIN;
        if (self.full_pipe.is_reached && rate > 0.0) || rate > self.pacing_rate {
            self.pacing_rate = rate;
        }
    }

    fn set_cwnd(&mut self, ack: &AckEvent) {
        let max_inflight = self.quantize(self.bdp(self.gains().1) + self.model.extra_acked());
        let (initial, grown) = (initial_window(ack.mtu), self.cwnd + ack.bytes as f32);
        if self.full_pipe.is_reached {
            self.cwnd = grown.min(max_inflight);
        } else if self.cwnd < max_inflight || ack.sample.total_delivered < initial as u64 {
            self.cwnd = grown;
        }
        let bounds = self.model.bounds;
        let cap = match self.state {
            BbrState::Startup => f32::INFINITY,
            BbrState::Cruise => self.inflight_with_headroom(),
            BbrState::ProbeRtt => self.inflight_with_headroom().min(self.probe_rtt_cwnd()),
            _ => bounds.inflight_longterm,
        };
        let cap = cap.min(bounds.inflight_shortterm);
        self.cwnd = self.cwnd.min(cap).max(self.min_pipe_cwnd());
    }

    /// `BDPMultiple`.
    fn bdp(&self, gain: f32) -> f32 {
        match self.model.min_rtt.is_finite() {
            true => gain * self.model.bw() * self.model.min_rtt,
            false => initial_window(self.smss as usize) as f32,
        }
    }

    /// `QuantizationBudget`.
    fn quantize(&self, inflight: f32) -> f32 {
        let quantum = (self.model.bw() * BURST_TIME as f32).max(self.min_quantum() as f32);
        let probing = if self.state == BbrState::Up { 2.0 } else { 0.0 };
        inflight.max(quantum).max(self.min_pipe_cwnd()) + probing * self.smss
    }

    fn min_pipe_cwnd(&self) -> f32 {
        MIN_PIPE_PACKETS * self.smss
    }

    fn save_cwnd(&mut self) {
        self.prior_cwnd = match self.is_in_recovery || self.state == BbrState::ProbeRtt {
            true => self.prior_cwnd.max(self.cwnd),
            false => self.cwnd,
        };
    }
}

/// `IsInflightTooHigh`.
fn is_too_high(flight: &FlightSample) -> bool {
    flight.lost > flight.in_flight * LOSS_THRESH
}
