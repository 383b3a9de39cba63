//! Spreads a window over its round trip (RFC 9002, section 7.7).
//!
//! It is a bucket that fills at the sending rate. Once empty, it stays shut until it is half
//! full, so that packets leave in batches and not one at each wake-up.

use super::initial_window;
use crate::MIN_MTU;
use std::time::{Duration, Instant};

/// The bucket holds what is sent in this time, in seconds, since timers count milliseconds.
pub(super) const BURST_TIME: f64 = 0.002;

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
        let wait = Duration::try_from_secs_f64(wait).unwrap_or_default();
        self.resume = Some(now + wait);
    }
}
