//! Finds how large a datagram the path carries (RFC 9000, section 14.3, and RFC 8899).

use super::SentPacket;
use crate::MIN_MTU;
use std::time::{Duration, Instant};

/// Tried in turn: Ethernet under IPv4 and IPv6, then tunnels. Only if the first comes
/// through are jumbo frames tried.
const COMMON_SIZES: [usize; 5] = [1472, 1452, 1392, 1332, 1232];
/// Of one size (RFC 8899, section 5.1.2).
const MAX_PROBES: u8 = 3;
/// Losses of large packets, with none acknowledged since, that show the path to have shrunk.
const BLACK_HOLE_BURSTS: u8 = 3;
/// Until the next search, after one that has ended short of the largest.
const RAISE_INTERVAL: Duration = Duration::from_secs(600);
/// After the path has seemed to shrink.
const BLACK_HOLE_COOLDOWN: Duration = Duration::from_secs(10);

pub(crate) struct MtuDiscovery {
    pub(crate) current: usize,
    /// What the interface and the client allow.
    pub(crate) largest: usize,
    /// The size to try next.
    candidate: usize,
    failures: u8,
    is_probing: bool,
    rests_until: Option<Instant>,
    /// The number of the last large packet that came through.
    last_proof: u64,
    suspect_bursts: u8,
    /// The smallest large packet that has been lost since.
    least_suspect: usize,
}

impl MtuDiscovery {
    pub(crate) fn new(largest: usize) -> Self {
        Self {
            current: MIN_MTU,
            largest,
            candidate: largest.min(COMMON_SIZES[0]),
            failures: 0,
            is_probing: false,
            rests_until: None,
            last_proof: 0,
            suspect_bursts: 0,
            least_suspect: usize::MAX,
        }
    }

    /// The size of the probe that is due.
    pub(crate) fn next_probe(&self, now: Instant) -> Option<usize> {
        let is_due = !self.is_probing && self.rests_until.is_none_or(|end| end <= now);
        (is_due && self.candidate > self.current).then_some(self.candidate)
    }

    pub(crate) fn start_probe(&mut self) {
        self.is_probing = true;
    }

    #[inline]
    pub(crate) fn acknowledge(&mut self, packet: &SentPacket, now: Instant) {
        if packet.is_mtu_probe {
            self.current = packet.len.into();
            self.rest(now + RAISE_INTERVAL);
            self.rests_until
                .take_if(|_| self.current == COMMON_SIZES[0]);
        }
        let is_proof = usize::from(packet.len) >= self.current.min(self.least_suspect);
        if is_proof && packet.last_number() > self.last_proof {
            (self.last_proof, self.suspect_bursts, self.least_suspect) =
                (packet.last_number(), 0, usize::MAX);
        }
    }

    pub(crate) fn lose_probe(&mut self, now: Instant) {
        (self.is_probing, self.failures) = (false, self.failures + 1);
        if self.failures < MAX_PROBES {
            return;
        }
        let is_between = |size: &usize| (self.current + 1..self.candidate).contains(size);
        match COMMON_SIZES.into_iter().find(is_between) {
            Some(size) => (self.candidate, self.failures) = (size, 0),
            None => self.rest(now + RAISE_INTERVAL),
        }
    }

    /// Returns whether its size may be why `packet` was lost.
    pub(crate) fn lose(&mut self, packet: &SentPacket) -> bool {
        let is_large = (MIN_MTU + 1..=self.current).contains(&packet.len.into());
        let is_suspect = is_large && packet.number > self.last_proof;
        if is_suspect {
            self.least_suspect = self.least_suspect.min(packet.len.into());
        }
        is_suspect
    }

    /// One acknowledgement has shown that [suspects](Self::lose) were lost.
    pub(crate) fn suspect(&mut self, now: Instant) {
        self.suspect_bursts += 1;
        if self.suspect_bursts == BLACK_HOLE_BURSTS {
            (self.current, self.suspect_bursts) = (MIN_MTU, 0);
            self.rest(now + BLACK_HOLE_COOLDOWN);
        }
    }

    fn rest(&mut self, end: Instant) {
        let most = if self.current < COMMON_SIZES[0] {
            COMMON_SIZES[0]
        } else {
            usize::MAX
        };
        (self.candidate, self.failures) = (self.largest.min(most), 0);
        (self.is_probing, self.rests_until) = (false, Some(end));
    }
}
