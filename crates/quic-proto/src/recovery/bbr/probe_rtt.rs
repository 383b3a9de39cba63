//! Empties the bottleneck's queue now and then, to measure the path's own round trip (the draft's
//! "ProbeRTT").

use super::{Bbr, BbrState};
use crate::recovery::AckEvent;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(5);
const DURATION: Duration = Duration::from_millis(200);
const MIN_RTT_FILTER_LEN: Duration = Duration::from_secs(10);
const CWND_GAIN: f32 = 0.5;

pub(super) struct ProbeRtt {
    min_delay: f32,
    min_delay_stamp: Instant,
    min_rtt_stamp: Instant,
    done_stamp: Option<Instant>,
    is_round_done: bool,
    pub(super) is_idle_restart: bool,
}

impl ProbeRtt {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            min_delay: f32::INFINITY,
            min_delay_stamp: now,
            min_rtt_stamp: now,
            done_stamp: None,
            is_round_done: false,
            is_idle_restart: false,
        }
    }
}

impl Bbr {
    /// `UpdateMinRTT` and `CheckProbeRTT`.
    pub(super) fn update_probe_rtt(&mut self, ack: &AckEvent) {
        let (now, delivered) = (ack.now, ack.sample.total_delivered);
        let (probe, rtt) = (
            &mut self.probe_rtt,
            now.duration_since(ack.sent).as_secs_f32(),
        );
        let is_expired = now > probe.min_delay_stamp + INTERVAL;
        if rtt < probe.min_delay || is_expired {
            (probe.min_delay, probe.min_delay_stamp) = (rtt, now);
        }
        if probe.min_delay < self.model.min_rtt || now > probe.min_rtt_stamp + MIN_RTT_FILTER_LEN {
            (self.model.min_rtt, probe.min_rtt_stamp) = (probe.min_delay, probe.min_delay_stamp);
        }
        let is_idle_restart = std::mem::take(&mut probe.is_idle_restart);
        if self.state != BbrState::ProbeRtt {
            if !is_expired || is_idle_restart {
                return;
            }
            self.save_cwnd();
            (self.state, self.next_round_delivered) = (BbrState::ProbeRtt, delivered);
            (self.probe_rtt.done_stamp, self.probe_bw.is_stopping) = (None, true);
        }
        if self.probe_rtt.done_stamp.is_some() {
            self.probe_rtt.is_round_done |= self.is_round_start;
            if self.probe_rtt.is_round_done {
                self.check_probe_rtt_done(delivered, now);
            }
        } else if ack.in_flight as f32 <= self.probe_rtt_cwnd() {
            self.probe_rtt.done_stamp = Some(now + DURATION);
            (self.probe_rtt.is_round_done, self.next_round_delivered) = (false, delivered);
        }
    }

    pub(super) fn check_probe_rtt_done(&mut self, delivered: u64, now: Instant) {
        if self.probe_rtt.done_stamp.is_none_or(|done| now <= done) {
            return;
        }
        self.probe_rtt.min_delay_stamp = now;
        self.cwnd = self.cwnd.max(self.prior_cwnd);
        self.model.reset_short_term();
        self.state = BbrState::Startup;
        if self.full_pipe.is_reached {
            self.start_down(delivered, now);
            self.state = BbrState::Cruise;
        }
    }

    /// Where the quantum is larger, it and not the round trip sets the window.
    pub(super) fn probe_rtt_cwnd(&self) -> f32 {
        self.quantize(self.bdp(CWND_GAIN))
    }
}
