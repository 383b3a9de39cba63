//! Rate limits, by the generic cell rate algorithm: all that is kept of a client is the time at
//! which its allowance will be whole again.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::net::IpAddr;
use std::num::NonZero;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

const BUCKETS: usize = 1 << 15;
/// With its lock, a bucket is then two cache lines.
const WAYS: usize = 7;

/// One for all limits and workers, so memory does not grow with them. It outlives reloads.
static TABLE: LazyLock<RateTable> = LazyLock::new(|| RateTable::new(BUCKETS, Instant::now()));

/// A `rate_limit` rule.
pub struct RateLimiter {
    /// Tells its entries from those of other limits.
    id: u64,
    /// What one request costs, in nanoseconds.
    interval: u64,
    /// How far a client may be ahead.
    tolerance: u64,
}

impl RateLimiter {
    /// Lets each client make `count` requests in a `period`. Limiters with the same settings and
    /// `key` share their counts.
    pub fn new(
        count: NonZero<u32>,
        period: Duration,
        burst: Option<NonZero<u32>>,
        key: impl Hash,
    ) -> Self {
        let mut id = DefaultHasher::new();
        (count, period, burst, key).hash(&mut id);
        let interval = (period / count.get()).as_nanos() as u64;
        let burst = burst.unwrap_or(count).get();
        Self {
            id: id.finish(),
            interval,
            tolerance: interval.saturating_mul(u64::from(burst - 1)),
        }
    }

    /// Counts a request, or says how long it is until one would pass.
    pub fn take(&self, client: IpAddr, now: Instant) -> Result<(), Duration> {
        TABLE.take(self, client, now)
    }

    /// The same, but nothing is counted.
    pub fn peek(&self, client: IpAddr, now: Instant) -> Result<(), Duration> {
        let free = Self {
            interval: 0,
            ..*self
        };
        TABLE.take(&free, client, now)
    }
}

struct RateTable {
    /// Secret, so that no client can aim at another's bucket.
    hasher: RandomState,
    epoch: Instant,
    buckets: Box<[Mutex<[RateEntry; WAYS]>]>,
}

#[derive(Clone, Copy, Default)]
struct RateEntry {
    key: u64,
    /// In nanoseconds from the epoch. Once that has passed, the entry says nothing.
    whole_at: u64,
}

impl RateTable {
    fn new(buckets: usize, epoch: Instant) -> Self {
        Self {
            hasher: RandomState::new(),
            epoch,
            buckets: (0..buckets).map(|_| Mutex::default()).collect(),
        }
    }

    fn take(&self, limiter: &RateLimiter, client: IpAddr, now: Instant) -> Result<(), Duration> {
        let now = now.saturating_duration_since(self.epoch).as_nanos() as u64;
        let key = self.hasher.hash_one((limiter.id, subscriber(client)));
        let bucket = &self.buckets[key as usize % self.buckets.len()];
        let mut bucket = bucket.lock().unwrap_or_else(PoisonError::into_inner);
        // Its own entry, or else the one that owes least: a flood of strangers frees no abuser.
        let entries = bucket.iter_mut();
        let Some(entry) = entries.min_by_key(|entry| (entry.key != key, entry.whole_at)) else {
            return Ok(());
        };
        let owed = match entry.key == key {
            true => entry.whole_at.saturating_sub(now),
            false => 0,
        };
        if owed > limiter.tolerance {
            return Err(Duration::from_nanos(owed - limiter.tolerance));
        }
        if limiter.interval > 0 {
            let whole_at = now.saturating_add(owed).saturating_add(limiter.interval);
            *entry = RateEntry { key, whole_at };
        }
        Ok(())
    }
}

/// Whoever has one IPv6 address has its whole /64.
fn subscriber(client: IpAddr) -> (bool, u64) {
    match client {
        IpAddr::V4(address) => (false, address.to_bits().into()),
        IpAddr::V6(address) => (true, (address.to_bits() >> 64) as u64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes an address and a time in milliseconds, and gives the wait in milliseconds.
    fn limit(
        buckets: usize,
        (count, seconds): (u32, u64),
        burst: u32,
    ) -> impl Fn(&str, u64) -> u128 {
        let (count, period) = (count.try_into().unwrap(), Duration::from_secs(seconds));
        let limiter = RateLimiter::new(count, period, burst.try_into().ok(), ());
        let table = RateTable::new(buckets, Instant::now());
        move |client, time| {
            let now = table.epoch + Duration::from_millis(time);
            let wait = table.take(&limiter, client.parse().unwrap(), now).err();
            wait.map_or(0, |wait| wait.as_millis())
        }
    }

    #[test]
    fn a_burst_passes_and_then_the_rate() {
        let wait = limit(8, (10, 1), 3);
        let times = [0, 0, 0, 0, 40, 100, 100, 9000, 9000, 9000, 9000];
        let waits = times.map(|time| wait("10.0.0.1", time));
        assert_eq!(waits, [0, 0, 0, 100, 60, 0, 100, 0, 0, 0, 100]);
    }

    #[test]
    fn refused_requests_cost_nothing() {
        let wait = limit(8, (120, 60), 0);
        let passed = (0..6000).filter(|step| wait("10.0.0.1", step * 10) == 0);
        assert_eq!(passed.count(), 120 + 119);
    }

    #[test]
    fn an_ipv6_client_is_its_network() {
        let wait = limit(8, (1, 5), 0);
        let clients = [
            "2001:db8::1",
            "2001:db8::ffff:0:0:2",
            "2001:db8:0:1::1",
            "0:0:0:1::",
            "0.0.0.1",
        ];
        assert_eq!(clients.map(|client| wait(client, 0)), [0, 5000, 0, 0, 0]);
    }

    #[test]
    fn strangers_in_a_full_table_pass_and_do_not_free_an_abuser() {
        let wait = limit(1, (5, 3600), 0);
        while wait("10.0.0.1", 0) == 0 {}
        assert!((0..1000).all(|number| wait(&format!("{number}::1"), number) == 0));
        assert_ne!(wait("10.0.0.1", 1000), 0);
    }
}
