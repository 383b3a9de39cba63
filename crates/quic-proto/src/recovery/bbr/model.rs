//! What BBR believes of the path (the draft's "Updating Network Path Model Parameters").

use super::BETA;
use crate::recovery::AckEvent;
use crate::recovery::delivery_rate::RateSample;
use std::time::Instant;

/// Each of the two slots of that filter spans this, which makes `ExtraAckedFilterLen`.
const EXTRA_ACKED_ROUNDS: u32 = 5;
const FULL_BW_GROWTH: f32 = 1.25;
const FULL_BW_ROUNDS: u8 = 3;

pub(super) struct PathModel {
    /// In the last cycle of ProbeBW, and in this one.
    max_bw: [f32; 2],
    pub(super) min_rtt: f32,
    pub(super) bounds: Bounds,

    bw_latest: f32,
    pub(super) inflight_latest: f32,
    loss_round_delivered: u64,
    is_loss_in_round: bool,

    extra_acked: [f32; 2],
    extra_acked_delivered: f32,
    extra_acked_start: Instant,
}

/// What losses have shown to be safe.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) inflight_longterm: f32,
    pub(super) inflight_shortterm: f32,
    bw_shortterm: f32,
}

impl Bounds {
    pub(super) const NONE: Self = Self {
        inflight_longterm: f32::INFINITY,
        inflight_shortterm: f32::INFINITY,
        bw_shortterm: f32::INFINITY,
    };
}

impl PathModel {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            max_bw: [0.0; 2],
            min_rtt: f32::INFINITY,
            bounds: Bounds::NONE,
            bw_latest: 0.0,
            inflight_latest: 0.0,
            loss_round_delivered: 0,
            is_loss_in_round: false,
            extra_acked: [0.0; 2],
            extra_acked_delivered: 0.0,
            extra_acked_start: now,
        }
    }

    pub(super) fn max_bw(&self) -> f32 {
        self.max_bw[0].max(self.max_bw[1])
    }

    pub(super) fn bw(&self) -> f32 {
        self.max_bw().min(self.bounds.bw_shortterm)
    }

    pub(super) fn extra_acked(&self) -> f32 {
        self.extra_acked[0].max(self.extra_acked[1])
    }

    /// `UpdateLatestDeliverySignals` and `UpdateCongestionSignals`. Returns `loss_round_start`.
    pub(super) fn on_sample(&mut self, sample: &RateSample, is_probing: bool, cwnd: f32) -> bool {
        self.bw_latest = self.bw_latest.max(sample.rate);
        self.inflight_latest = self.inflight_latest.max(sample.delivered);
        if sample.rate >= self.max_bw() || !sample.flight.is_app_limited {
            self.max_bw[1] = self.max_bw[1].max(sample.rate);
        }
        if sample.prior_delivered < self.loss_round_delivered {
            return false;
        }
        self.loss_round_delivered = sample.total_delivered;
        if std::mem::take(&mut self.is_loss_in_round) && !is_probing {
            let lower = |bound: f32, first, latest: f32| {
                latest.max(BETA * if bound.is_finite() { bound } else { first })
            };
            let (max_bw, bounds) = (self.max_bw(), &mut self.bounds);
            bounds.bw_shortterm = lower(bounds.bw_shortterm, max_bw, self.bw_latest);
            bounds.inflight_shortterm =
                lower(bounds.inflight_shortterm, cwnd, self.inflight_latest);
        }
        true
    }

    pub(super) fn advance_latest(&mut self, sample: &RateSample) {
        (self.bw_latest, self.inflight_latest) = (sample.rate, sample.delivered);
    }

    /// A cycle with no sample forgets nothing.
    pub(super) fn advance_max_bw_filter(&mut self) {
        if self.max_bw[1] > 0.0 {
            self.max_bw = [self.max_bw[1], 0.0];
        }
    }

    /// `UpdateACKAggregation`. `round` is None in Startup, whose filter moves with each round.
    pub(super) fn update_aggregation(
        &mut self,
        ack: &AckEvent,
        cwnd: f32,
        is_round_start: bool,
        round: Option<u32>,
    ) {
        if is_round_start && round.is_none_or(|round| round % EXTRA_ACKED_ROUNDS == 0) {
            self.extra_acked = [self.extra_acked[1], 0.0];
        }
        let mut expected = self.bw() * ack.now.duration_since(self.extra_acked_start).as_secs_f32();
        if self.extra_acked_delivered <= expected {
            self.restart_aggregation(ack.now);
            expected = 0.0;
        }
        self.extra_acked_delivered += ack.bytes as f32;
        let extra = (self.extra_acked_delivered - expected).min(cwnd);
        self.extra_acked[1] = self.extra_acked[1].max(extra);
    }

    pub(super) fn restart_aggregation(&mut self, now: Instant) {
        (self.extra_acked_start, self.extra_acked_delivered) = (now, 0.0);
    }

    pub(super) fn note_loss(&mut self, delivered: u64) {
        if !std::mem::replace(&mut self.is_loss_in_round, true) {
            self.loss_round_delivered = delivered;
        }
    }

    pub(super) fn reset_congestion_signals(&mut self) {
        (self.is_loss_in_round, self.bw_latest, self.inflight_latest) = (false, 0.0, 0.0);
    }

    pub(super) fn reset_short_term(&mut self) {
        self.bounds = Bounds {
            inflight_longterm: self.bounds.inflight_longterm,
            ..Bounds::NONE
        };
    }

    pub(super) fn undo(&mut self, saved: Bounds) {
        let bounds = &mut self.bounds;
        bounds.inflight_longterm = bounds.inflight_longterm.max(saved.inflight_longterm);
        bounds.inflight_shortterm = bounds.inflight_shortterm.max(saved.inflight_shortterm);
        bounds.bw_shortterm = bounds.bw_shortterm.max(saved.bw_shortterm);
        self.is_loss_in_round = false;
    }
}

/// Notices when sending faster delivers no faster.
#[derive(Default)]
pub(super) struct FullPipe {
    bw: f32,
    count: u8,
    /// Whether that has ever been so.
    pub(super) is_reached: bool,
}

impl FullPipe {
    pub(super) fn reset(&mut self, bw: f32) {
        (self.bw, self.count) = (bw, 0);
    }

    pub(super) fn is_full_now(&self) -> bool {
        self.count >= FULL_BW_ROUNDS
    }

    /// `CheckFullBWReached`, at the start of a round.
    pub(super) fn check(&mut self, sample: &RateSample) {
        if self.is_full_now() || sample.flight.is_app_limited {
            return;
        }
        if sample.rate >= self.bw * FULL_BW_GROWTH {
            return self.reset(sample.rate);
        }
        self.count += 1;
        self.is_reached |= self.is_full_now();
    }
}
