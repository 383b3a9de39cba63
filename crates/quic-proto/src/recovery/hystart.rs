//! Ends the first slow start when a queue begins to build, and so before it overflows (HyStart++,
//! RFC 9406, section 4).

use std::time::Duration;

const MIN_RISE: Duration = Duration::from_millis(4);
const MAX_RISE: Duration = Duration::from_millis(16);
const MIN_SAMPLES: u32 = 8;
const CSS_ROUNDS: u32 = 5;
const CSS_GROWTH: f64 = 0.25;

#[derive(Clone, Default)]
pub(super) struct HyStart {
    /// The shortest round trip of the round before.
    before: Option<Duration>,
    /// That of this round.
    least: Option<Duration>,
    samples: u32,
    /// The round trip that looked like a queue, and the rounds since then.
    css: Option<(Duration, u32)>,
}

impl HyStart {
    pub(super) fn sample(&mut self, rtt: Duration) {
        let least = self.least.map_or(rtt, |least| least.min(rtt));
        (self.least, self.samples) = (Some(least), self.samples.saturating_add(1));
        match (self.css, self.before) {
            _ if self.samples < MIN_SAMPLES => {}
            (Some((baseline, _)), _) if least < baseline => self.css = None,
            (None, Some(before)) if least >= before + (before / 8).clamp(MIN_RISE, MAX_RISE) => {
                self.css = Some((least, 0));
            }
            _ => {}
        }
    }

    /// Returns whether slow start is over.
    pub(super) fn end_round(&mut self) -> bool {
        (self.before, self.samples) = (self.least.take(), 0);
        self.css = self.css.map(|(baseline, rounds)| (baseline, rounds + 1));
        self.css.is_some_and(|(_, rounds)| rounds >= CSS_ROUNDS)
    }

    /// By how much the window grows for each byte that is acknowledged.
    pub(super) fn growth(&self) -> f64 {
        if self.css.is_some() { CSS_GROWTH } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rise_that_lasts_ends_it_and_one_that_passes_does_not() {
        let mut hystart = HyStart::default();
        let mut round = |millis| {
            (0..8).for_each(|_| hystart.sample(Duration::from_millis(millis)));
            (hystart.growth(), hystart.end_round())
        };
        assert_eq!(
            [80, 89, 101, 90].map(&mut round).map(|it| it.0),
            [1.0, 1.0, 0.25, 1.0]
        );
        assert_eq!(
            [110; 5].map(&mut round).map(|it| it.1),
            [false, false, false, false, true]
        );
    }
}
