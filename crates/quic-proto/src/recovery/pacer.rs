//! Spreads a window over its round trip (RFC 9002, section 7.7).
//!
//! It is a bucket that fills at the sending rate. Once empty, it stays shut until it is half
//! full, so that packets leave in batches and not one at each wake-up.

use super::initial_window;
use crate::MIN_MTU;
use std::time::{Duration, Instant};

/// The bucket holds what is sent in this time, in seconds, since timers count milliseconds.
pub(super) const BURST_TIME: f64 = 0.002;
/// In seconds. A client's acknowledgements can bring the rate as near to zero as it likes.
const MAX_PAUSE: f64 = 1.0;

pub(crate) struct Pacer {
    /// In bytes, like `burst`.
    level: usize,
    burst: usize,
    /// In bytes a second.
    rate: f64,
    filled: Instant,
    /// When it opens again.
    pub(crate) resume: Option<Instant>,
}

impl Pacer {
    pub(super) fn new(now: Instant) -> Self {
        let burst = initial_window(MIN_MTU);
        Self {
            level: burst,
            burst,
            rate: 0.0,
            filled: now,
            resume: None,
        }
    }

    pub(super) fn refill(&mut self, now: Instant, rate: f64, min_burst: usize) {
        self.handle_timeout(now);
        self.burst = ((rate * BURST_TIME) as usize).max(min_burst);
        let earned = (rate * now.duration_since(self.filled).as_secs_f64()) as usize;
        self.level = self.level.saturating_add(earned).min(self.burst);
        self.rate = rate;
        self.resume.take_if(|_| self.level >= self.burst / 2);
        if earned > 0 {
            self.filled = now;
        }
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        self.resume.take_if(|resume| *resume <= now);
    }

    pub(super) fn room(&self) -> usize {
        self.resume.map_or(self.level, |_| 0)
    }

    pub(super) fn spend(&mut self, len: usize) {
        self.level = self.level.saturating_sub(len);
    }

    pub(super) fn pause(&mut self, now: Instant) {
        let wait = (self.burst / 2).saturating_sub(self.level) as f64 / self.rate;
        let wait = Duration::try_from_secs_f64(wait.min(MAX_PAUSE)).unwrap_or_default();
        self.resume = Some(now + wait);
    }
}

#[cfg(test)]
mod tests {
    use super::super::{CongestionControl, Controller, Recovery, SentPacket};
    use super::*;

    /// Two small packets leave, and the second is acknowledged after `rtt`.
    fn round(path: &mut Recovery, now: &mut Instant, rtt: Duration, loses_first: bool) {
        let [first, second] = [0, 1].map(|number| SentPacket {
            number,
            count: 1,
            time: *now,
            len: 50,
            is_marked: false,
            is_mtu_probe: false,
            delivery: path.on_sent(50, *now),
        });
        (*now, path.in_flight) = (*now + rtt, 0);
        if loses_first {
            path.on_lost(&first, true, *now);
        }
        path.on_ack(&second, 50, *now);
    }

    /// An ACK that comes sooner than the least round trip gives no rate, so nothing holds up the
    /// bound that each loss lowers.
    #[test]
    fn a_client_that_drives_the_rate_to_nothing_gets_a_pause_that_ends() {
        let (mut now, slow) = (Instant::now(), Duration::from_millis(100));
        let mut path = Recovery::new(now, MIN_MTU, CongestionControl::Bbr, 1);
        path.rtt.sample(now, now + slow, Duration::ZERO);
        let is_probing_rtt = |path: &Recovery| matches!(&path.controller, Controller::Bbr(it) if it.is_probing_rtt());
        while !is_probing_rtt(&path) {
            round(&mut path, &mut now, slow, false);
        }
        let mut longest = Duration::ZERO;
        for _ in 0..200 {
            round(&mut path, &mut now, Duration::from_micros(100), true);
            path.refill(now);
            path.pacer.spend(usize::MAX);
            path.on_batch_sent(now, true);
            longest = longest.max(path.pacer.resume.unwrap() - now);
        }
        assert!(path.pacer.rate < 1e-20, "{}", path.pacer.rate);
        assert_eq!(longest, Duration::from_secs(1));
    }
}
