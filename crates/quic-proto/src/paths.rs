//! A client's addresses: the one in use, and those that it comes from or may go to (RFC 9000,
//! sections 8 and 9).
//!
//! An address that is not validated is sent at most three times what came from it. After the
//! handshake it is sent no data at all, so that its credit is there for the challenges.

use crate::error::Result;
use crate::frame::NewCid;
use crate::remote_cids::{RemoteCid, RemoteCids};
use crate::{CidGenerator, ConnectionId, MIN_MTU};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

const AMPLIFICATION: usize = 3;
/// A client's further challenges take the place of the oldest.
const MAX_RESPONSES: usize = 3;
/// What a validated address can save up for probes. They are padded, and no part of the window.
const MAX_SAVINGS: usize = 4 * MIN_MTU;
/// Before a challenge to a new host is repeated: the first guess at a round trip (section 9.4).
const MIN_INTERVAL: Duration = Duration::from_millis(333);
/// Three times the timeout for a path that we know nothing of (section 8.2.4).
const MIN_VALIDATION_TIME: Duration = Duration::from_secs(3);

pub(crate) struct PathSet {
    pub(crate) current: NetworkPath,
    /// A validated one to go back to, until the current one has passed its check.
    previous: Option<Box<NetworkPath>>,
    /// The latest other that a packet has come from.
    other: Option<Box<NetworkPath>>,
    pub(crate) ids: RemoteCids,
    /// The last that was validated while it was the current one.
    host: IpAddr,
}

pub(crate) struct NetworkPath {
    pub(crate) address: SocketAddr,
    pub(crate) id: RemoteCid,
    /// What may still be sent. None once the address is validated.
    pub(crate) credit: Option<usize>,
    /// What may then still be sent in probes.
    savings: usize,
    responses: Vec<[u8; 8]>,
    validation: Option<Box<PathValidation>>,
}

/// Section 8.2.
struct PathValidation {
    /// Each with whether its datagram had the full size.
    challenges: Vec<([u8; 8], bool)>,
    /// When to send another. None if one is due.
    next: Option<Instant>,
    interval: Duration,
    deadline: Instant,
}

/// What is to be sent to an address, in a datagram of its own.
pub(crate) struct PathProbe {
    pub(crate) address: SocketAddr,
    pub(crate) id: ConnectionId,
    pub(crate) challenge: Option<[u8; 8]>,
    pub(crate) response: Option<[u8; 8]>,
    /// Of the datagram.
    pub(crate) len: usize,
}

impl PathSet {
    pub(crate) fn new(address: SocketAddr, id: ConnectionId, is_validated: bool) -> Self {
        let id = RemoteCid {
            sequence: 0,
            id,
            reset_token: None,
        };
        let mut current = NetworkPath::new(address, id);
        current.credit.take_if(|_| is_validated);
        Self {
            current,
            previous: None,
            other: None,
            host: address.ip(),
            ids: RemoteCids::new(id),
        }
    }

    /// `len` bytes have come from `address`.
    pub(crate) fn on_received(&mut self, address: SocketAddr, len: usize) {
        if self.find(address).is_none() {
            // Section 9.5. A client that has given us no spare is still answered.
            let id = self.ids.take_spare().unwrap_or(self.current.id);
            self.other = Some(Box::new(NetworkPath::new(address, id)));
            self.sweep_ids();
        }
        if let Some(path) = self.find(address) {
            let earned = AMPLIFICATION * len;
            path.credit = path.credit.map(|credit| credit.saturating_add(earned));
            path.savings = MAX_SAVINGS.min(path.savings + earned);
        }
    }

    /// The client's newest packet has come from `address`, which has been [noted](Self::on_received).
    pub(crate) fn move_to(&mut self, address: SocketAddr, now: Instant, timeout: Duration) {
        let is_there = |path: &mut Box<NetworkPath>| path.address == address;
        let previous = self.previous.take_if(is_there);
        let Some(mut path) = previous.or_else(|| self.other.take_if(is_there)) else {
            return;
        };
        std::mem::swap(&mut self.current, &mut path);
        let least = if address.ip() == self.host {
            timeout
        } else {
            MIN_INTERVAL
        };
        self.current.validation = Some(PathValidation::new(now, timeout.max(least)));
        if path.credit.is_none() {
            // If an onlooker has forwarded that packet, the answer to this brings us back (9.3.3).
            path.validation = Some(PathValidation::new(now, timeout));
            self.previous = Some(path);
        }
        self.sweep_ids();
    }

    pub(crate) fn on_challenge(&mut self, address: SocketAddr, challenge: [u8; 8]) {
        if let Some(path) = self.find(address) {
            if path.responses.len() == MAX_RESPONSES {
                path.responses.remove(0);
            }
            path.responses.push(challenge);
        }
    }

    /// It counts on whichever path it comes (section 8.2.3). Returns whether it proves that the
    /// client is now at another host.
    pub(crate) fn on_response(&mut self, response: [u8; 8]) -> bool {
        let host = self.current.address.ip();
        let is_current = self.current.on_response(response);
        for path in self.previous.iter_mut().chain(&mut self.other) {
            path.on_response(response);
        }
        if self.current.validation.is_none() && self.previous.take().is_some() {
            self.sweep_ids();
        }
        is_current && std::mem::replace(&mut self.host, host) != host
    }

    pub(crate) fn on_new_cid(&mut self, new: &NewCid) -> Result<()> {
        self.ids.add(new)?;
        self.ids.renew(&mut self.current.id);
        for path in self.previous.iter_mut().chain(&mut self.other) {
            self.ids.renew(&mut path.id);
        }
        Ok(())
    }

    pub(crate) fn next_timeout(&self) -> Option<Instant> {
        let validation = self.current.validation.as_ref()?;
        Some(
            validation
                .next
                .unwrap_or(validation.deadline)
                .min(validation.deadline),
        )
    }

    /// Goes back to the previous address if the current one has failed its check (section 9.3.2).
    /// Returns whether that is at another host than the last that was validated.
    pub(crate) fn handle_timeout(&mut self, now: Instant) -> bool {
        let host = self.host;
        if (self
            .current
            .validation
            .take_if(|validation| validation.deadline <= now))
        .is_some()
            && let Some(previous) = self.previous.take()
        {
            self.current = NetworkPath {
                validation: None,
                ..*previous
            };
            self.host = self.current.address.ip();
            self.sweep_ids();
        }
        if let Some(validation) = &mut self.current.validation {
            validation.next.take_if(|next| *next <= now);
        }
        self.host != host
    }

    pub(crate) fn poll_probe(
        &mut self,
        now: Instant,
        issuer: &dyn CidGenerator,
    ) -> Option<PathProbe> {
        self.all().find_map(|path| path.poll_probe(now, issuer))
    }

    fn all(&mut self) -> impl Iterator<Item = &mut NetworkPath> {
        let others = self.previous.iter_mut().chain(&mut self.other);
        std::iter::once(&mut self.current).chain(others.map(|path| &mut **path))
    }

    fn find(&mut self, address: SocketAddr) -> Option<&mut NetworkPath> {
        self.all().find(|path| path.address == address)
    }

    fn sweep_ids(&mut self) {
        let in_use: Vec<_> = self.all().map(|path| path.id.sequence).collect();
        self.ids.sweep(|sequence| in_use.contains(&sequence));
    }
}

impl NetworkPath {
    fn new(address: SocketAddr, id: RemoteCid) -> Self {
        Self {
            address,
            id,
            credit: Some(0),
            savings: MAX_SAVINGS,
            responses: Vec::new(),
            validation: None,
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
    fn on_response(&mut self, response: [u8; 8]) -> bool {
        let Some(validation) = &mut self.validation else {
            return false;
        };
        match validation.challenges.iter().find(|(it, _)| *it == response) {
            None => return false,
            Some((_, true)) => self.validation = None,
            // The address is the client's. That the path takes full datagrams is yet to be seen.
            Some((_, false)) => {
                validation.challenges.retain(|&(_, is_full)| is_full);
                validation.next = None;
            }
        }
        self.credit = None;
        true
    }

    /// Sections 8.2.1 and 8.2.2.
    fn poll_probe(&mut self, now: Instant, issuer: &dyn CidGenerator) -> Option<PathProbe> {
        /// A short header without its ID, both frames, and a tag.
        const BARE_LEN: usize = 5 + 2 * 9 + 16;
        let validation = self
            .validation
            .as_mut()
            .filter(|validation| validation.next.is_none());
        if validation.is_none() && self.responses.is_empty() {
            return None;
        }
        let is_affordable = |len: &usize| self.credit.unwrap_or(self.savings) >= *len;
        let len = [MIN_MTU, BARE_LEN + self.id.id.len()]
            .into_iter()
            .find(is_affordable)?;
        let challenge = validation.map(|validation| {
            let challenge = issuer.random();
            validation.challenges.push((challenge, len == MIN_MTU));
            validation.next = Some(now + validation.interval);
            validation.interval =
                (2 * validation.interval).min(validation.deadline.duration_since(now));
            challenge
        });
        *self.credit.as_mut().unwrap_or(&mut self.savings) -= len;
        Some(PathProbe {
            address: self.address,
            id: self.id.id,
            challenge,
            response: self.responses.pop(),
            len,
        })
    }
}

impl PathValidation {
    fn new(now: Instant, timeout: Duration) -> Box<Self> {
        Box::new(Self {
            challenges: Vec::new(),
            next: None,
            interval: timeout,
            deadline: now + MIN_VALIDATION_TIME.max(3 * timeout),
        })
    }
}
