//! One direction of a simulated path.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

pub const ECT_0: u8 = 0b10;
const CE: u8 = 0b11;

/// It may be changed at any time.
#[derive(Clone, Debug)]
pub struct Weather {
    pub delay: Duration,
    /// In bytes a second.
    pub rate: f64,
    /// A datagram that would wait longer to leave is dropped.
    pub queue: Duration,
    /// The shares of datagrams that are lost, are a few places late, and come twice.
    pub loss: f64,
    pub lateness: f64,
    pub duplication: f64,
    pub mtu: usize,
    pub marks: Marks,
}

/// What the path does with ECN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marks {
    Kept,
    /// Marked as congested when the queue is a quarter full.
    Used,
    Erased,
}

impl Default for Weather {
    fn default() -> Self {
        Self {
            delay: Duration::from_millis(10),
            rate: 2e6,
            queue: Duration::from_millis(40),
            loss: 0.0,
            lateness: 0.0,
            duplication: 0.0,
            mtu: 1472,
            marks: Marks::Kept,
        }
    }
}

#[derive(Clone)]
pub struct Datagram {
    /// The client's, at either end.
    pub address: SocketAddr,
    pub ecn: u8,
    pub bytes: Vec<u8>,
}

pub struct Lane {
    random: fastrand::Rng,
    free: Instant,
    under_way: BTreeMap<(Instant, usize), Datagram>,
    /// Datagrams.
    pub sent: usize,
    pub overflowed: usize,
    /// The numbers of those that are to be lost, from 0.
    pub doomed: Vec<usize>,
}

impl Lane {
    pub fn new(seed: u64, now: Instant) -> Self {
        let (random, under_way) = (fastrand::Rng::with_seed(seed), BTreeMap::new());
        Self {
            random,
            free: now,
            under_way,
            sent: 0,
            overflowed: 0,
            doomed: Vec::new(),
        }
    }

    pub fn send(&mut self, mut datagram: Datagram, weather: &Weather, now: Instant) {
        let (number, wait) = (self.sent, self.free.duration_since(now));
        self.sent += 1;
        self.overflowed += usize::from(wait > weather.queue);
        let is_too_long = datagram.bytes.len() > weather.mtu;
        if is_too_long
            || wait > weather.queue
            || self.random.f64() < weather.loss
            || self.doomed.contains(&number)
        {
            return;
        }
        match weather.marks {
            Marks::Used if datagram.ecn == ECT_0 && wait > weather.queue / 4 => datagram.ecn = CE,
            Marks::Erased => datagram.ecn = 0,
            _ => {}
        }
        let time_for = |len: usize| Duration::from_secs_f64(len as f64 / weather.rate);
        self.free = self.free.max(now) + time_for(datagram.bytes.len());
        let is_late = self.random.f64() < weather.lateness;
        let lateness = time_for(8 * weather.mtu).max(Duration::from_micros(50));
        let due = self.free + weather.delay + lateness * is_late.into();
        if self.random.f64() < weather.duplication {
            self.under_way
                .insert((due + weather.delay, number), datagram.clone());
        }
        self.under_way.insert((due, number), datagram);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.under_way.keys().next().map(|(due, _)| *due)
    }

    pub fn receive(&mut self, now: Instant) -> Option<Datagram> {
        let first = self
            .under_way
            .first_entry()
            .filter(|it| it.key().0 <= now)?;
        Some(first.remove())
    }
}
