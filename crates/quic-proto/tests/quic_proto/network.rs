//! One direction of a simulated path.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

pub const ECT_0: u8 = 0b10;
const CE: u8 = 0b11;

/// It may be changed at any time.
#[derive(Clone, Debug)]
pub struct PathConditions {
    pub delay: Duration,
    /// In bytes a second.
    pub rate: f64,
    /// A datagram that would wait longer to leave is dropped.
    pub queue: Duration,
    /// The shares of datagrams that are lost, are a few places late, and come twice.
    pub loss: f64,
    pub reordering: f64,
    pub duplication: f64,
    pub mtu: usize,
    pub ecn: EcnMode,
}

/// What the path does with ECN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EcnMode {
    Kept,
    /// Marked as congested when the queue is a quarter full.
    Used,
    Erased,
}

impl Default for PathConditions {
    fn default() -> Self {
        Self {
            delay: Duration::from_millis(10),
            rate: 2e6,
            queue: Duration::from_millis(40),
            loss: 0.0,
            reordering: 0.0,
            duplication: 0.0,
            mtu: 1472,
            ecn: EcnMode::Kept,
        }
    }
}

#[derive(Clone)]
pub struct SimDatagram {
    /// The client's, at either end.
    pub address: SocketAddr,
    pub ecn: u8,
    pub bytes: Vec<u8>,
}

pub struct OneWayPath {
    random: fastrand::Rng,
    free: Instant,
    under_way: BTreeMap<(Instant, usize), SimDatagram>,
    /// Datagrams.
    pub sent: usize,
    pub overflowed: usize,
    /// The numbers of those that are to be lost, from 0.
    pub to_drop: Vec<usize>,
}

impl OneWayPath {
    pub fn new(seed: u64, now: Instant) -> Self {
        let (random, under_way) = (fastrand::Rng::with_seed(seed), BTreeMap::new());
        Self {
            random,
            free: now,
            under_way,
            sent: 0,
            overflowed: 0,
            to_drop: Vec::new(),
        }
    }

    pub fn send(&mut self, mut datagram: SimDatagram, path: &PathConditions, now: Instant) {
        let (number, wait) = (self.sent, self.free.duration_since(now));
        self.sent += 1;
        self.overflowed += usize::from(wait > path.queue);
        let is_too_long = datagram.bytes.len() > path.mtu;
        if is_too_long
            || wait > path.queue
            || self.random.f64() < path.loss
            || self.to_drop.contains(&number)
        {
            return;
        }
        match path.ecn {
            EcnMode::Used if datagram.ecn == ECT_0 && wait > path.queue / 4 => datagram.ecn = CE,
            EcnMode::Erased => datagram.ecn = 0,
            _ => {}
        }
        let time_for = |len: usize| Duration::from_secs_f64(len as f64 / path.rate);
        self.free = self.free.max(now) + time_for(datagram.bytes.len());
        let is_late = self.random.f64() < path.reordering;
        let reordering = time_for(8 * path.mtu).max(Duration::from_micros(50));
        let due = self.free + path.delay + reordering * is_late.into();
        if self.random.f64() < path.duplication {
            self.under_way
                .insert((due + path.delay, number), datagram.clone());
        }
        self.under_way.insert((due, number), datagram);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.under_way.keys().next().map(|(due, _)| *due)
    }

    pub fn receive(&mut self, now: Instant) -> Option<SimDatagram> {
        let first = self
            .under_way
            .first_entry()
            .filter(|it| it.key().0 <= now)?;
        Some(first.remove())
    }
}
