//! The congestion window, by CUBIC (RFC 9438) within the rules of RFC 9002, section 7.

use super::hystart::HyStart;
use super::initial_window;
use crate::MIN_MTU;
use std::time::{Duration, Instant};

/// RFC 9002, section 7.2.
const MIN_PACKETS: f64 = 2.0;
/// Section 4.6.
const BETA: f64 = 0.7;
/// Section 5.1.
const C: f64 = 0.4;
/// Section 4.3.
const ALPHA: f64 = 3.0 * (1.0 - BETA) / (1.0 + BETA);

pub(crate) struct Cubic {
    state: CubicState,
    /// As it was before the last reduction, in case that was a mistake (section 4.9).
    earlier: Option<Box<CubicState>>,
    hystart: HyStart,
    /// What was sent by then changes the window no more.
    reduced: Option<Instant>,
    round_began: Option<Instant>,
    /// The most that has been in flight, in the round before and in this one.
    peaks: [usize; 2],
}

/// Its windows are in bytes.
#[derive(Clone)]
struct CubicState {
    window: f64,
    threshold: f64,
    /// The window before the last reduction.
    prior: f64,
    /// Where the curve is flat: `W_max`.
    w_max: f64,
    epoch: Option<Epoch>,
}

/// A stage of congestion avoidance.
#[derive(Clone)]
struct Epoch {
    /// Seconds from the plateau, `t - K`. Times in which the window was not used do not count.
    time: f64,
    advanced: Instant,
    /// The window that Reno would have.
    w_est: f64,
}

impl Default for Cubic {
    fn default() -> Self {
        Self {
            state: CubicState {
                window: initial_window(MIN_MTU) as f64,
                threshold: f64::INFINITY,
                prior: 0.0,
                w_max: 0.0,
                epoch: None,
            },
            earlier: None,
            hystart: HyStart::default(),
            reduced: None,
            round_began: None,
            peaks: [0; 2],
        }
    }
}

impl Cubic {
    pub(crate) fn window(&self) -> usize {
        self.state.window as usize
    }

    pub(crate) fn is_in_slow_start(&self) -> bool {
        self.state.window < self.state.threshold
    }

    /// Whether the window has been narrowed since a packet was `sent`.
    pub(crate) fn is_recovering(&self, sent: Instant) -> bool {
        Some(sent) <= self.reduced
    }

    pub(crate) fn note_flight(&mut self, bytes: usize) {
        self.peaks[1] = self.peaks[1].max(bytes);
    }

    /// A packet that was `sent` then has just been acknowledged, as the largest.
    pub(crate) fn sample(&mut self, sent: Instant, now: Instant) {
        let is_first_start = self.state.threshold.is_infinite();
        if Some(sent) >= self.round_began {
            (self.round_began, self.peaks) = (Some(now), [self.peaks[1], 0]);
            if is_first_start && self.hystart.end_round() {
                (self.state.threshold, self.state.prior) = (self.state.window, self.state.window);
            }
        }
        if is_first_start {
            self.hystart.sample(now.duration_since(sent));
        }
    }

    /// `bytes` have been acknowledged. A window that is not used does not grow (section 5.8).
    pub(crate) fn increase(&mut self, bytes: usize, now: Instant, rtt: Duration, mtu: usize) {
        let (bytes, peak) = (bytes as f64, self.peaks[0].max(self.peaks[1]) as f64);
        let window = if self.is_in_slow_start() {
            let growth = if self.state.threshold.is_infinite() {
                self.hystart.growth()
            } else {
                1.0
            };
            (self.state.window + growth * bytes)
                .min(self.state.threshold)
                .min(2.0 * peak)
        } else if self.state.window <= 1.25 * peak + mtu as f64 {
            self.state
                .follow_curve(bytes / self.state.window, now, rtt, mtu as f64)
        } else {
            return;
        };
        self.state.window = window.max(self.state.window);
    }

    /// A packet that was `sent` then has been lost, or marked by a router (sections 4.6 and 4.7).
    pub(crate) fn reduce(&mut self, sent: Instant, now: Instant, mtu: usize) {
        if self.is_recovering(sent) {
            return;
        }
        let CubicState { window, w_max, .. } = self.state;
        let threshold = (BETA * window).max(MIN_PACKETS * mtu as f64);
        let state = CubicState {
            window: threshold,
            threshold,
            prior: window,
            w_max: window
                * if window < w_max {
                    (1.0 + BETA) / 2.0
                } else {
                    1.0
                },
            epoch: None,
        };
        self.earlier = Some(Box::new(std::mem::replace(&mut self.state, state)));
        self.reduced = Some(now);
    }

    /// The last reduction was for packets that were only late.
    pub(crate) fn undo(&mut self) {
        if let Some(earlier) = self
            .earlier
            .take()
            .filter(|it| it.window > self.state.window)
        {
            (self.state, self.reduced) = (*earlier, None);
        }
    }

    /// Nothing has come through for a long time (section 4.8, and RFC 9002, section 7.6).
    pub(crate) fn on_persistent_congestion(&mut self, mtu: usize) {
        let window = MIN_PACKETS * mtu as f64;
        self.state = CubicState {
            window,
            w_max: 0.0,
            epoch: None,
            ..self.state
        };
    }
}

impl CubicState {
    /// Sections 4.2 to 4.5. `share` is the part of the window that was acknowledged.
    fn follow_curve(&mut self, share: f64, now: Instant, rtt: Duration, mtu: f64) -> f64 {
        let (window, share) = (self.window, share.min(1.0));
        if self.epoch.is_none() {
            self.w_max = self.w_max.max(window);
        }
        let epoch = self.epoch.get_or_insert_with(|| Epoch {
            time: -((self.w_max - window) / mtu / C).cbrt(),
            advanced: now,
            w_est: window,
        });
        epoch.time += now.duration_since(epoch.advanced).min(rtt).as_secs_f64();
        epoch.advanced = now;
        epoch.w_est += share * mtu * if epoch.w_est < self.prior { ALPHA } else { 1.0 };
        let curve = |time: f64| self.w_max + C * time.powi(3) * mtu;
        if curve(epoch.time) < epoch.w_est {
            return epoch.w_est;
        }
        let target = curve(epoch.time + rtt.as_secs_f64()).clamp(window, 1.5 * window);
        window + (target - window) * share
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RTT: Duration = Duration::from_millis(100);

    /// Acknowledges a whole window in each round trip.
    fn run(cubic: &mut Cubic, now: &mut Instant, round_trips: u32) -> f64 {
        for _ in 0..round_trips * 10 {
            *now += RTT / 10;
            cubic.note_flight(cubic.window());
            cubic.increase(cubic.window() / 10, *now, RTT, 1000);
        }
        cubic.state.window
    }

    #[test]
    fn after_a_loss_it_is_back_at_the_plateau_in_k_seconds_and_then_speeds_up() {
        let (mut cubic, mut now) = (Cubic::default(), Instant::now());
        cubic.note_flight(500_000);
        cubic.increase(1_000_000 - cubic.window(), now, RTT, 1000);
        cubic.reduce(now, now, 1000);
        cubic.reduce(now, now + RTT, 1000);
        assert_eq!(cubic.state.window.round(), 700_000.0);
        // K is the cube root of 300 packets over 0.4, which is 9.1.
        assert!((955e3..970e3).contains(&run(&mut cubic, &mut now, 45)));
        assert!((999e3..1001e3).contains(&run(&mut cubic, &mut now, 46)));
        assert!((1280e3..1320e3).contains(&run(&mut cubic, &mut now, 91)));
    }

    #[test]
    fn a_window_that_is_not_used_does_not_grow() {
        let (mut cubic, now) = (Cubic::default(), Instant::now());
        cubic.note_flight(50_000);
        cubic.increase(1_000_000, now, RTT, 1000);
        assert_eq!(cubic.window(), 100_000);
        cubic.reduce(now, now, 1000);
        (1..100).for_each(|round| cubic.increase(50_000, now + round * RTT, RTT, 1000));
        assert_eq!(cubic.window(), 70_000);
        cubic.undo();
        assert_eq!(cubic.window(), 100_000);
    }
}
