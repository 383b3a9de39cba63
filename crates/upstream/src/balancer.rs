//! One worker's view of a group, and its choice of a backend and then of one of its addresses.

use crate::balance::{BalanceEntry, Strategy, choose};
use crate::endpoint::BackendEndpoint;
use crate::group::Upstream;
use crate::health::{Health, HealthStatus};
use crate::limiter::BackendPermit;
use crate::pool::{InFlight, Pool};
use crate::settings::Balance;
use std::cell::Cell;
use std::net::IpAddr;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) struct Balancer {
    members: Vec<Member>,
    pub(crate) peers: Vec<Peer>,
    /// For a request with no hash.
    strategy: Strategy,
    slow_start: Duration,
    requires_checks: bool,
}

/// A backend.
struct Member {
    peers: Range<usize>,
    endpoints: watch::Receiver<Vec<Arc<BackendEndpoint>>>,
    identity: u64,
    credit: Cell<i64>,
}

/// An address.
pub(crate) struct Peer {
    pub(crate) pool: Rc<Pool>,
    pub(crate) member: usize,
    /// The value of the sticky cookie that names it.
    pub(crate) cookie: Option<String>,
    /// Those of its backend.
    weight: u32,
    is_backup: bool,
    identity: u64,
    credit: Cell<i64>,
    /// These hold during one choice, whatever other workers find meanwhile.
    tier: Cell<Option<Tier>>,
    share: Cell<u32>,
}

/// Only the addresses of the lowest tier take part in a choice. So those that are down are tried
/// when no other is left: to refuse would help nobody.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tier {
    is_avoided: bool,
    status: HealthStatus,
    is_backup: bool,
    is_suspect: bool,
}

/// What bears on the choice for one request or TCP connection. Addresses go by their numbers.
pub(crate) struct Criteria {
    pub(crate) client: IpAddr,
    pub(crate) hash: Option<u64>,
    /// The position of the only backend that it may go to.
    pub(crate) member: Option<usize>,
    /// The address that a login or a cookie binds it to.
    pub(crate) bound: Option<usize>,
    /// Those that it has failed to connect to.
    pub(crate) tried: Vec<usize>,
    /// Those that it has been taken away from.
    pub(crate) avoided: Vec<usize>,
}

impl Criteria {
    fn allows(&self, peer: &Peer) -> bool {
        self.member.is_none_or(|it| it == peer.member) && !self.tried.contains(&peer.number())
    }
}

/// Why nothing was chosen.
pub(crate) enum Unavailable {
    /// The backends at these positions would do, and are at their `max_requests`.
    Full(Vec<usize>),
    /// An address has yet to have its first required check.
    Unchecked,
    NoneLeft,
}

/// A permit that has come out of the queue of the backend at that position.
pub(crate) type Granted = Option<(usize, BackendPermit)>;

impl Balancer {
    pub(crate) fn new(
        upstream: &Upstream,
        pool: impl Fn(&Arc<BackendEndpoint>) -> Rc<Pool>,
    ) -> Self {
        let (settings, mut members, mut peers) = (&upstream.settings, Vec::new(), Vec::new());
        for (backend, own) in upstream.backends.iter().zip(&settings.backends) {
            let (mut endpoints, first) = (backend.endpoints.subscribe(), peers.len());
            peers.extend(endpoints.borrow_and_update().iter().map(|endpoint| Peer {
                pool: pool(endpoint),
                member: members.len(),
                cookie: (settings.sticky_cookie.as_ref()).map(|it| it.value(&endpoint.name)),
                weight: own.weight.into(),
                is_backup: own.is_backup,
                // Or the choice of an address would follow from that of its backend.
                identity: !xxh3_64(endpoint.name.as_bytes()),
                credit: Cell::new(0),
                tier: Cell::new(None),
                share: Cell::new(0),
            }));
            members.push(Member {
                peers: first..peers.len(),
                endpoints,
                identity: xxh3_64(own.url.to_string().as_bytes()),
                credit: Cell::new(0),
            });
        }
        Self {
            members,
            peers,
            strategy: match settings.balance {
                Balance::LeastConnections => Strategy::LeastConnections,
                Balance::RoundRobin | Balance::Hash(_) => Strategy::RoundRobin,
            },
            slow_start: settings.slow_start,
            requires_checks: upstream.requires_checks(),
        }
    }

    /// False once a name has other addresses.
    pub(crate) fn is_current(&self) -> bool {
        (self.members.iter()).all(|member| matches!(member.endpoints.has_changed(), Ok(false)))
    }

    /// The position of the peer whose turn it is, among those with room.
    pub(crate) fn choose(
        &self,
        criteria: &Criteria,
        mut granted: Granted,
    ) -> Result<(usize, InFlight), Unavailable> {
        if let Some(position) = self.only_choice(criteria) {
            let peer = &self.peers[position];
            let admitted = peer.admit(&mut granted).map(|it| (position, it));
            return admitted.ok_or_else(|| Unavailable::Full(vec![peer.member]));
        }
        let (best, mut full) = (self.assign_tiers(criteria)?, Vec::new());
        let strategy = criteria.hash.map_or(self.strategy, Strategy::Hash);
        let peers = |member: usize| {
            let positions = self.members[member].peers.clone();
            let eligible = positions.filter(move |&at| self.peers[at].tier.get() == Some(best));
            eligible.map(|at| self.peers[at].candidate(at))
        };
        // An addition to a name's addresses takes nothing from the share of the name.
        let backend = |position: usize| {
            let (member, share) = (&self.members[position], peers(position).map(|it| it.weight));
            Some(BalanceEntry {
                item: position,
                weight: share.max()? * self.peers[member.peers.start].weight,
                active: peers(position).map(|it| it.active).sum(),
                credit: &member.credit,
                identity: member.identity,
            })
        };
        // A hash waits for its own backend.
        while criteria.hash.is_none() || full.is_empty() {
            let open = (0..self.members.len()).filter(|position| !full.contains(position));
            let waited_for = granted
                .as_ref()
                .and_then(|(position, _)| backend(*position));
            let member = match waited_for.filter(|_| criteria.hash.is_none()) {
                Some(candidate) => Some(candidate.item),
                None => choose(strategy, open.filter_map(backend)),
            };
            let Some(position) = member.and_then(|member| choose(strategy, peers(member))) else {
                break;
            };
            match self.peers[position].admit(&mut granted) {
                Some(in_flight) => return Ok((position, in_flight)),
                None => full.push(self.peers[position].member),
            }
        }
        Err(Unavailable::Full(full))
    }

    /// The addresses that could take over from the peer at `position`.
    pub(crate) fn alternatives(&self, position: usize) -> impl Iterator<Item = &Peer> {
        let others = (self.peers.iter().enumerate()).filter(move |(at, _)| *at != position);
        others.map(|(_, peer)| peer).filter(|peer| {
            peer.weight > 0 && self.is_permitted(peer) && !peer.health().is_failing()
        })
    }

    /// Whether `peer` is a backup while an address that is none is in use.
    pub(crate) fn is_on_standby(&self, peer: &Peer, now: Instant) -> bool {
        let is_in_use = |other: &Peer| {
            let is_up = other.health().status(now) == HealthStatus::Up;
            is_up && other.weight > 0 && self.is_permitted(other)
        };
        peer.is_backup && (self.peers.iter()).any(|other| !other.is_backup && is_in_use(other))
    }

    fn is_permitted(&self, peer: &Peer) -> bool {
        !self.requires_checks || peer.health().passed_last_check() == Some(true)
    }

    fn is_open_to(&self, peer: &Peer, criteria: &Criteria) -> bool {
        self.is_permitted(peer) && criteria.allows(peer)
    }

    fn only_choice(&self, criteria: &Criteria) -> Option<usize> {
        // Even one that is drained, or a backup.
        if criteria.member.is_some() {
            let (now, peers) = (Instant::now(), self.peers.iter().enumerate());
            let rank = |peer: &Peer| (peer.health().status(now), peer.pool.active.get());
            let open = peers.filter(|(_, peer)| self.is_open_to(peer, criteria));
            return Some(open.min_by_key(|(_, peer)| rank(peer))?.0);
        }
        let position = match criteria.bound {
            Some(number) => self.peers.iter().position(|it| it.number() == number),
            None => matches!(&self.peers[..], [only] if only.weight > 0).then_some(0),
        };
        position.filter(|&position| self.is_open_to(&self.peers[position], criteria))
    }

    /// Returns the best tier.
    fn assign_tiers(&self, criteria: &Criteria) -> Result<Tier, Unavailable> {
        let now = Instant::now();
        for peer in &self.peers {
            let (health, takes_part) = (
                peer.health(),
                peer.weight > 0 && self.is_open_to(peer, criteria),
            );
            peer.share.set(health.share(now, self.slow_start));
            peer.tier.set(takes_part.then(|| Tier {
                is_avoided: criteria.avoided.contains(&peer.number()),
                status: health.status(now),
                is_backup: peer.is_backup,
                is_suspect: criteria.hash.is_none() && health.is_suspect(),
            }));
        }
        let best = self.peers.iter().filter_map(|peer| peer.tier.get()).min();
        // A check may have passed since its tier was set.
        let is_coming = |peer: &Peer| {
            let has_failed = peer.health().passed_last_check() == Some(false);
            !has_failed && peer.weight > 0 && criteria.allows(peer)
        };
        best.ok_or_else(|| match self.peers.iter().any(is_coming) {
            true => Unavailable::Unchecked,
            false => Unavailable::NoneLeft,
        })
    }
}

impl Peer {
    pub(crate) fn health(&self) -> &Health {
        &self.pool.endpoint.health
    }

    pub(crate) fn number(&self) -> usize {
        self.pool.endpoint.number
    }

    fn candidate(&self, position: usize) -> BalanceEntry<'_, usize> {
        BalanceEntry {
            item: position,
            weight: self.share.get(),
            active: self.pool.active.get(),
            credit: &self.credit,
            identity: self.identity,
        }
    }

    /// `None` if its backend is at its `max_requests`.
    fn admit(&self, granted: &mut Granted) -> Option<InFlight> {
        let permit = match &self.pool.endpoint.service.limiter {
            Some(limiter) => match granted.take_if(|(member, _)| *member == self.member) {
                Some((_, permit)) => Some(permit),
                None => Some(limiter.try_acquire()?),
            },
            None => None,
        };
        Some(InFlight::new(&self.pool, permit))
    }
}
