//! Tells a burst of arrivals from a few fast clients, and how long a nap it allows.

use manyshake_os::input::{self, InputTime};
use std::cell::Cell;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// 4,000 requests a second. With fewer, most naps would gather nothing.
pub const REQUESTS: BurstRule = BurstRule {
    span_len: 64,
    least_crowded: 32,
    span_time: Duration::from_millis(16),
    naps: Duration::from_micros(50)..=Duration::from_micros(250),
};
/// 4,000 flights a second, which is 2,000 handshakes. A new client meets three naps.
pub const FLIGHTS: BurstRule = BurstRule {
    span_len: 32,
    least_crowded: 1,
    span_time: Duration::from_millis(8),
    naps: Duration::from_micros(200)..=Duration::from_micros(200),
};
/// About 250 MB a second, in full records. Woken for each record or two, a worker would spend a third
/// of its time on that.
pub const UPLOADS: BurstRule = BurstRule {
    span_len: 128,
    least_crowded: 1,
    span_time: Duration::from_millis(8),
    naps: Duration::from_micros(100)..=Duration::from_micros(100),
};
/// A request or a handshake that is among this many is in a crowd.
pub const LEAST_AT_ONCE: usize = 32;
/// Connections whose keys collide look like one, which can only hide a burst.
const TRACKED_CONNECTIONS: usize = LARGEST_CROWD;
/// A client's turn comes again once the whole crowd has had one. Within its bounds, a nap is that time
/// over this. With a half, clients that each wait for their last answer lose a quarter of their rate.
const NAPS_PER_ROUND: u32 = 4;
/// A larger crowd counts as this, so that a few clients who come seldom do not look like one.
const LARGEST_CROWD: usize = 256;
/// Handshakes are a burst only at a rate that, without naps, keeps a worker busy for this part of its time.
/// Below that, each is served sooner alone.
const BUSY_PART: f32 = 0.75;
/// A burst counts for this long after it was last seen.
const MEMORY: Duration = Duration::from_millis(16);

/// A burst is `span_len` arrivals within `span_time`.
pub struct BurstRule {
    span_len: usize,
    /// So many of them must be in a crowd.
    least_crowded: usize,
    span_time: Duration,
    /// The shortest and the longest. The kernel's timer slack adds about 50 µs.
    naps: RangeInclusive<Duration>,
}

/// Requests that are answered at once are never under way together. But with many clients, many
/// others come between two of one connection.
pub struct RequestGaps {
    count: Cell<u32>,
    /// The count at each connection's last request.
    last: [Cell<u32>; TRACKED_CONNECTIONS],
    /// When the latest request had been read, and its gap.
    latest: Cell<(InputTime, u32)>,
}

impl Default for RequestGaps {
    fn default() -> Self {
        Self {
            count: Cell::new(0),
            last: [const { Cell::new(0) }; _],
            latest: Cell::default(),
        }
    }
}

impl RequestGaps {
    /// Returns how many have come since the last of `connection`, with this one. Those that it has
    /// sent together have the gap of the first.
    pub fn note(&self, connection: u32) -> usize {
        self.count.update(|count| count.wrapping_add(1));
        let last = self.last[connection as usize % TRACKED_CONNECTIONS].replace(self.count.get());
        let gap = match (self.count.get().wrapping_sub(last), self.latest.get()) {
            (1, (time, gap)) if time == input::now() => gap,
            (gap, _) => gap,
        };
        self.latest.set((input::now(), gap));
        gap as usize
    }
}

/// Watches one kind of arrival.
#[derive(Default)]
pub struct BurstDetector {
    span: Cell<Span>,
    /// When the last span ended, if that had a burst.
    seen_at: Cell<Option<Instant>>,
    /// The time in which its whole crowd arrives.
    round_time: Cell<Duration>,
    /// The worker's CPU time when the last span ended.
    cpu_time: Cell<Duration>,
    /// The CPU time of the last two spans outside a burst. The lesser counts, as a virtual machine's
    /// pause can be in the other.
    costs: Cell<[Duration; 2]>,
}

/// The latest arrivals.
#[derive(Clone, Copy, Default)]
struct Span {
    began: Option<Instant>,
    len: usize,
    /// Those that were among [`LEAST_AT_ONCE`].
    crowded: usize,
    /// The sum of their crowds.
    crowds: usize,
}

impl BurstDetector {
    pub fn note(&self, rule: &BurstRule, at_once: usize, now: impl FnOnce() -> Instant) {
        self.note_within(rule, at_once, now, || rule.span_time);
    }

    /// Likewise, for arrivals that are a burst only if they keep the worker [busy](BUSY_PART).
    pub fn note_if_busy(
        &self,
        rule: &BurstRule,
        at_once: usize,
        now: impl FnOnce() -> Instant,
        cpu_time: impl FnOnce() -> Duration,
    ) {
        self.note_within(rule, at_once, now, || {
            let cpu_time = cpu_time();
            let cost = cpu_time - self.cpu_time.replace(cpu_time);
            if !self.is_on() {
                self.costs.update(|[last, _]| [cost, last]);
            }
            let [last, earlier] = self.costs.get();
            last.min(earlier).div_f32(BUSY_PART).min(rule.span_time)
        });
    }

    /// `span_time` is asked at the end of each span.
    fn note_within(
        &self,
        rule: &BurstRule,
        at_once: usize,
        now: impl FnOnce() -> Instant,
        span_time: impl FnOnce() -> Duration,
    ) {
        let mut span = self.span.get();
        span.len += 1;
        if at_once >= LEAST_AT_ONCE {
            span.crowded += 1;
            span.crowds += at_once.min(LARGEST_CROWD);
        }
        if span.len == rule.span_len {
            let (now, span_time) = (now(), span_time());
            if let Some(time) = span.began.map(|began| now - began)
                && time <= span_time
                && span.crowded >= rule.least_crowded
            {
                self.seen_at.set(Some(now));
                let crowd = span.crowds / span.crowded;
                self.round_time
                    .set(time * crowd as u32 / rule.span_len as u32);
            }
            span = Span {
                began: Some(now),
                ..Span::default()
            };
        }
        self.span.set(span);
    }

    /// Whether there was a burst when [`Self::nap`] last looked.
    pub fn is_on(&self) -> bool {
        self.seen_at.get().is_some()
    }

    /// Of the last burst.
    pub fn round_time(&self) -> Duration {
        self.round_time.get()
    }

    /// `None` unless there has lately been a burst.
    pub fn nap(&self, rule: &BurstRule, now: Instant) -> Option<Duration> {
        self.seen_at
            .update(|seen_at| seen_at.filter(|&at| now - at <= MEMORY));
        self.seen_at.get().map(|_| {
            let nap = self.round_time.get() / NAPS_PER_ROUND;
            nap.clamp(*rule.naps.start(), *rule.naps.end())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_both_many_and_brisk_and_does_not_outlast_its_arrivals() {
        for (rule, least_rate) in [(REQUESTS, 4_000), (FLIGHTS, 4_000)] {
            let is_crowd = |at_once, per_second: u32, pause| {
                let (burst, mut now) = (BurstDetector::default(), Instant::now());
                for _ in 0..2 * rule.span_len {
                    now += Duration::from_secs(1) / per_second;
                    burst.note(&rule, at_once, || now);
                }
                burst.nap(&rule, now + pause).is_some()
            };
            assert!(is_crowd(32, least_rate, Duration::ZERO));
            assert!(!is_crowd(31, 100_000, Duration::ZERO));
            assert!(!is_crowd(10_000, least_rate * 7 / 8, Duration::ZERO));
            assert!(!is_crowd(64, 20_000, 2 * MEMORY));
            assert!(is_crowd(64, 20_000, MEMORY));
        }
    }

    /// Each step has flights of so many microseconds of CPU time, so many apart.
    fn is_busy_burst(steps: &[(u64, u64)]) -> bool {
        let (burst, mut now, mut cpu) = (BurstDetector::default(), Instant::now(), Duration::ZERO);
        for &(cost, gap) in steps {
            for _ in 0..8 * FLIGHTS.span_len {
                now += Duration::from_micros(gap);
                cpu += Duration::from_micros(cost);
                burst.note_if_busy(&FLIGHTS, 64, || now, || cpu);
                burst.nap(&FLIGHTS, now);
            }
        }
        burst.is_on()
    }

    #[test]
    fn handshakes_are_a_burst_only_at_a_rate_that_keeps_the_worker_busy_without_naps() {
        assert!(!is_busy_burst(&[(100, 140)]));
        assert!(is_busy_burst(&[(100, 130)]));
        assert!(!is_busy_burst(&[(300, 300)]), "too few");
        assert!(is_busy_burst(&[(100, 130), (50, 130)]), "naps save time");
        assert!(!is_busy_burst(&[(100, 130), (50, 200)]));
    }

    #[test]
    fn a_nap_is_the_shorter_the_faster_requests_come() {
        let naps = [5_000, 50_000, 200_000].map(|per_second| {
            let (burst, mut now) = (BurstDetector::default(), Instant::now());
            for _ in 0..2 * REQUESTS.span_len {
                now += Duration::from_secs(1) / per_second;
                burst.note(&REQUESTS, 32, || now);
            }
            burst.nap(&REQUESTS, now).unwrap().as_micros()
        });
        assert_eq!(naps, [250, 160, 50]);
    }

    /// At 100,000 requests a second. Each read has `streams`, on the connection that `choose` gives.
    fn nap_among(streams: u32, choose: impl Fn(u32) -> u32) -> Option<u128> {
        let (gaps, burst) = (RequestGaps::default(), BurstDetector::default());
        let mut now = Instant::now();
        for read in 0..10_000 {
            input::note();
            for _ in 0..streams {
                now += Duration::from_micros(10);
                burst.note(&REQUESTS, gaps.note(choose(read)), || now);
            }
        }
        burst.nap(&REQUESTS, now).map(|nap| nap.as_micros())
    }

    #[test]
    fn many_clients_are_a_crowd_though_each_is_answered_at_once() {
        assert_eq!(nap_among(1, |read| read % 31), None);
        assert_eq!(nap_among(1, |read| read % 32), Some(80));
        assert_eq!(nap_among(1, |read| read % 64), Some(160));
        assert_eq!(nap_among(10, |read| read % 4), None);
        assert_eq!(nap_among(10, |read| read % 32), Some(250));
        // One fast client, with every third request from one of many others.
        let choose = |read| if read % 3 == 0 { 1 + read % 200 } else { 0 };
        assert_eq!(nap_among(1, choose), None);
    }
}
