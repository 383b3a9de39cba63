//! A client's addresses: the one in use, and those that it comes from or may go to (RFC 9000,
//! sections 8 and 9).
//!
//! An address that is not proved is sent at most three times what came from it. After the
//! handshake it is sent no data at all, so that its credit is there for the challenges.

use crate::frame::NewId;
use crate::peer_ids::{PeerId, PeerIds};
use crate::{Fault, Id, Issuer, SMALLEST_MTU};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

const AMPLIFICATION: usize = 3;
/// A client's further challenges take the place of the oldest.
const MOST_RESPONSES: usize = 3;
/// What a proved address can save up for probes. They are padded, and no part of the window.
const MOST_SAVINGS: usize = 4 * SMALLEST_MTU;
/// Before a challenge to a new host is repeated: the first guess at a round trip (section 9.4).
const LEAST_INTERVAL: Duration = Duration::from_millis(333);
/// Three times the timeout for a path that we know nothing of (section 8.2.4).
const LEAST_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Paths {
    pub(crate) current: Path,
    /// A proved one to go back to, until the current one has passed its check.
    previous: Option<Box<Path>>,
    /// The latest other that a packet has come from.
    other: Option<Box<Path>>,
    pub(crate) ids: PeerIds,
    /// The last that was proved while it was the current one.
    host: IpAddr,
}

pub(crate) struct Path {
    pub(crate) address: SocketAddr,
    pub(crate) id: PeerId,
    /// What may still be sent. None once the address is proved.
    pub(crate) credit: Option<usize>,
    /// What may then still be sent in probes.
    savings: usize,
    responses: Vec<[u8; 8]>,
    check: Option<Box<Check>>,
}

/// Section 8.2.
struct Check {
    /// Each with whether its datagram had the full size.
    challenges: Vec<([u8; 8], bool)>,
    /// When to send another. None if one is due.
    next: Option<Instant>,
    interval: Duration,
    deadline: Instant,
}

/// What is to be sent to an address, in a datagram of its own.
pub(crate) struct Probe {
    pub(crate) address: SocketAddr,
    pub(crate) id: Id,
    pub(crate) challenge: Option<[u8; 8]>,
    pub(crate) response: Option<[u8; 8]>,
    /// Of the datagram.
    pub(crate) len: usize,
}

impl Paths {
    pub(crate) fn new(address: SocketAddr, id: Id, is_proved: bool) -> Self {
        let id = PeerId { sequence: 0, id };
        let mut current = Path::new(address, id);
        current.credit.take_if(|_| is_proved);
        Self {
            current,
            previous: None,
            other: None,
            host: address.ip(),
            ids: PeerIds::new(id),
        }
    }

    /// `len` bytes have come from `address`.
    pub(crate) fn hear(&mut self, address: SocketAddr, len: usize) {
        if self.find(address).is_none() {
            // Section 9.5. A client that has given us no spare is still answered.
            let id = self.ids.take_spare().unwrap_or(self.current.id);
            self.other = Some(Box::new(Path::new(address, id)));
            self.sweep_ids();
        }
        if let Some(path) = self.find(address) {
            let earned = AMPLIFICATION * len;
            path.credit = path.credit.map(|credit| credit.saturating_add(earned));
            path.savings = MOST_SAVINGS.min(path.savings + earned);
        }
    }

    /// The client's newest packet has come from `address`, which has been [heard](Self::hear).
    pub(crate) fn move_to(&mut self, address: SocketAddr, now: Instant, timeout: Duration) {
        let is_there = |path: &mut Box<Path>| path.address == address;
        let Some(mut path) = self
            .previous
            .take_if(is_there)
            .or_else(|| self.other.take_if(is_there))
        else {
            return;
        };
        std::mem::swap(&mut self.current, &mut path);
        let least = if address.ip() == self.host {
            timeout
        } else {
            LEAST_INTERVAL
        };
        self.current.check = Some(Check::new(now, timeout.max(least)));
        if path.credit.is_none() {
            // If an onlooker has forwarded that packet, the answer to this brings us back (9.3.3).
            path.check = Some(Check::new(now, timeout));
            self.previous = Some(path);
        }
        self.sweep_ids();
    }

    pub(crate) fn take_challenge(&mut self, address: SocketAddr, challenge: [u8; 8]) {
        if let Some(path) = self.find(address) {
            if path.responses.len() == MOST_RESPONSES {
                path.responses.remove(0);
            }
            path.responses.push(challenge);
        }
    }

    /// It counts on whichever path it comes (section 8.2.3). Returns whether it proves that the
    /// client is now at another host.
    pub(crate) fn take_response(&mut self, response: [u8; 8]) -> bool {
        let (host, is_current) = (
            self.current.address.ip(),
            self.current.take_response(response),
        );
        for path in self.previous.iter_mut().chain(&mut self.other) {
            path.take_response(response);
        }
        if self.current.check.is_none() && self.previous.take().is_some() {
            self.sweep_ids();
        }
        is_current && std::mem::replace(&mut self.host, host) != host
    }

    pub(crate) fn take_id(&mut self, new: &NewId) -> Result<(), Fault> {
        self.ids.add(new)?;
        self.ids.renew(&mut self.current.id);
        for path in self.previous.iter_mut().chain(&mut self.other) {
            self.ids.renew(&mut path.id);
        }
        Ok(())
    }

    pub(crate) fn next_timeout(&self) -> Option<Instant> {
        let check = self.current.check.as_ref()?;
        Some(
            check
                .next
                .map_or(check.deadline, |next| next.min(check.deadline)),
        )
    }

    /// Goes back to the previous address if the current one has failed its check (section 9.3.2).
    /// Returns whether that is at another host than the last that was proved.
    pub(crate) fn handle_timeout(&mut self, now: Instant) -> bool {
        let host = self.host;
        if self
            .current
            .check
            .take_if(|check| check.deadline <= now)
            .is_some()
            && let Some(previous) = self.previous.take()
        {
            self.current = Path {
                check: None,
                ..*previous
            };
            self.host = self.current.address.ip();
            self.sweep_ids();
        }
        if let Some(check) = &mut self.current.check {
            check.next.take_if(|next| *next <= now);
        }
        self.host != host
    }

    pub(crate) fn poll_probe(&mut self, now: Instant, issuer: &dyn Issuer) -> Option<Probe> {
        self.all().find_map(|path| path.poll_probe(now, issuer))
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Path> {
        let others = self.previous.iter_mut().chain(&mut self.other);
        std::iter::once(&mut self.current).chain(others.map(|path| &mut **path))
    }

    fn find(&mut self, address: SocketAddr) -> Option<&mut Path> {
        self.all().find(|path| path.address == address)
    }

    fn sweep_ids(&mut self) {
        let in_use: Vec<_> = self.all().map(|path| path.id.sequence).collect();
        self.ids.sweep(|sequence| in_use.contains(&sequence));
    }
}

impl Path {
    fn new(address: SocketAddr, id: PeerId) -> Self {
        Self {
            address,
            id,
            credit: Some(0),
            savings: MOST_SAVINGS,
            responses: Vec::new(),
            check: None,
        }
    }

    /// As much of `len` as its credit allows.
    pub(crate) fn allowed(&self, len: usize) -> usize {
        self.credit.map_or(len, |credit| credit.min(len))
    }

    pub(crate) fn spend(&mut self, len: usize) {
        self.credit = self.credit.map(|credit| credit.saturating_sub(len));
    }

    /// Returns whether it answers a challenge on this path.
    fn take_response(&mut self, response: [u8; 8]) -> bool {
        let Some(check) = &mut self.check else {
            return false;
        };
        match check.challenges.iter().find(|(it, _)| *it == response) {
            None => return false,
            Some((_, true)) => self.check = None,
            // The address is the client's. That the path takes full datagrams is yet to be seen.
            Some((_, false)) => {
                check.challenges.retain(|&(_, is_full)| is_full);
                check.next = None;
            }
        }
        self.credit = None;
        true
    }

    /// Sections 8.2.1 and 8.2.2.
    fn poll_probe(&mut self, now: Instant, issuer: &dyn Issuer) -> Option<Probe> {
        /// A short header without its ID, both frames, and a tag.
        const BARE_LEN: usize = 5 + 2 * 9 + 16;
        let check = self.check.as_mut().filter(|check| check.next.is_none());
        if check.is_none() && self.responses.is_empty() {
            return None;
        }
        let is_affordable = |len: &usize| self.credit.unwrap_or(self.savings) >= *len;
        let len = [SMALLEST_MTU, BARE_LEN + self.id.id.len()]
            .into_iter()
            .find(is_affordable)?;
        let challenge = check.map(|check| {
            let challenge = issuer.random();
            check.challenges.push((challenge, len == SMALLEST_MTU));
            check.next = Some(now + check.interval);
            check.interval = (2 * check.interval).min(check.deadline.duration_since(now));
            challenge
        });
        *self.credit.as_mut().unwrap_or(&mut self.savings) -= len;
        Some(Probe {
            address: self.address,
            id: self.id.id,
            challenge,
            response: self.responses.pop(),
            len,
        })
    }
}

impl Check {
    fn new(now: Instant, timeout: Duration) -> Box<Self> {
        Box::new(Self {
            challenges: Vec::new(),
            next: None,
            interval: timeout,
            deadline: now + LEAST_PATIENCE.max(3 * timeout),
        })
    }
}
