//! The length of a round trip (RFC 9002, section 5).

use std::time::{Duration, Instant};

/// Of timers (section 6.1.2).
const GRANULARITY: Duration = Duration::from_millis(1);
/// Section 6.2.2.
const INITIAL_RTT: Duration = Duration::from_millis(333);

pub(crate) struct RttEstimator {
    pub(crate) smoothed: Duration,
    variance: Duration,
    latest: Duration,
    pub(crate) min: Duration,
    pub(crate) first_sample_time: Option<Instant>,
}

impl Default for RttEstimator {
    fn default() -> Self {
        Self {
            smoothed: INITIAL_RTT,
            variance: INITIAL_RTT / 2,
            latest: INITIAL_RTT,
            min: Duration::MAX,
            first_sample_time: None,
        }
    }
}

impl RttEstimator {
    /// `delay` is how long the client says that it held its acknowledgement back.
    pub(crate) fn sample(&mut self, sent: Instant, now: Instant, delay: Duration) {
        let sample = now.duration_since(sent);
        (self.latest, self.min) = (sample, self.min.min(sample));
        if self.first_sample_time.is_none() {
            (self.smoothed, self.variance, self.first_sample_time) =
                (sample, sample / 2, Some(now));
            return;
        }
        let adjusted = sample.checked_sub(delay).filter(|it| *it >= self.min);
        let adjusted = adjusted.unwrap_or(sample);
        self.variance = (3 * self.variance + self.smoothed.abs_diff(adjusted)) / 4;
        self.smoothed = (7 * self.smoothed + adjusted) / 8;
    }

    /// A packet is lost this long after it was sent, if a later one is acknowledged.
    pub(crate) fn loss_delay(&self, eighths: u32) -> Duration {
        (self.smoothed.max(self.latest) * eighths / 8).max(GRANULARITY)
    }

    /// The probe timeout, before the client's delay and any backing off (section 6.2.1).
    pub(crate) fn timeout(&self) -> Duration {
        self.smoothed + (4 * self.variance).max(GRANULARITY)
    }
}
