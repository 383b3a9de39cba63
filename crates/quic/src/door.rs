//! Answers datagrams that belong to no connection, and keeps nothing unless one is accepted.

use crate::handshake::Handshake;
use crate::ids::{Issuer, random};
use crate::inbox::Datagram;
use crate::port::Port;
use crate::router::Router;
use crate::tokens::Verdict;
use manyshake_os::udp::RecvMeta;
use manyshake_quic_proto::stranger::{self, FirstIds, Knock, Refusal};
use manyshake_quic_proto::{Id, Limits, Start};
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::quic::{HasSites, initial_keys, retry_tag};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const ETHERNET_MTU: usize = 1500;

/// What a new connection is set up with.
pub struct Settings {
    /// Held only until the site is chosen.
    pub sites: Arc<dyn HasSites>,
    /// How long the peer may be silent.
    pub idle_time: Duration,
    /// The application's limits on streams.
    pub limits: Limits,
}

/// A datagram for no connection.
pub(crate) struct Stranger<'a> {
    pub(crate) router: &'a Rc<Router>,
    pub(crate) port: &'a Rc<Port>,
    pub(crate) meta: &'a RecvMeta,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Stranger<'a> {
    /// Answers it with less than it brought, unless it is an attempt at a connection.
    pub(crate) fn examine(self) -> Option<Attempt<'a>> {
        let keys = &self.router.hub.keys;
        match Knock::read(self.bytes)? {
            Knock::OtherVersion(answer) => self.answer(&answer),
            Knock::Stray(id) => {
                // Only what was one of ours is worth a stateless reset.
                keys.ids.open(&id)?;
                let token = keys.ids.reset_token(&id);
                self.answer(&stranger::reset(self.bytes.len(), &random(), &token)?);
            }
            Knock::Initial { ids, .. } if self.port.is_retired.get() => {
                self.refuse(&ids, Refusal::Busy)
            }
            Knock::Initial { mut ids, token } => {
                ids.before_retry =
                    match keys
                        .tokens
                        .check(token, self.meta.addr, ids.destination, seconds())
                    {
                        Verdict::Valid(id) => Some(id),
                        Verdict::Unknown => None,
                        Verdict::Invalid => {
                            self.refuse(&ids, Refusal::BadToken);
                            return None;
                        }
                    };
                return Some(Attempt {
                    stranger: self,
                    ids,
                });
            }
        }
        None
    }

    fn refuse(&self, ids: &FirstIds, refusal: Refusal) {
        let keys = initial_keys(Ciphers::LIBRARY, &ids.destination);
        self.answer(&stranger::refuse(ids, &*keys.own, refusal));
    }

    fn answer(&self, datagram: &[u8]) {
        self.port
            .send_one(self.meta.addr, self.meta.dst_ip, datagram);
    }
}

/// What looks like a client's first packet. It is ignored unless a method takes it.
#[must_use]
pub struct Attempt<'a> {
    stranger: Stranger<'a>,
    ids: FirstIds,
}

impl Attempt<'_> {
    /// Where it claims to come from.
    pub fn peer(&self) -> SocketAddr {
        let peer = self.stranger.meta.addr;
        SocketAddr::new(peer.ip().to_canonical(), peer.port())
    }

    /// The address that it was sent to.
    pub fn local_ip(&self) -> Option<IpAddr> {
        self.stranger.meta.dst_ip.map(|ip| ip.to_canonical())
    }

    /// Whether the client has shown that it receives at that address.
    pub fn is_validated(&self) -> bool {
        self.ids.before_retry.is_some()
    }

    /// Asks the client to show that, with a Retry packet. Refuses one that has.
    pub fn retry(self) {
        if self.is_validated() {
            return self.refuse();
        }
        // It leads to no connection, so the client's next Initial is like its first.
        let new_id = Id::from(*random());
        let Stranger { router, meta, .. } = self.stranger;
        let token =
            (router.hub.keys.tokens).issue(meta.addr, self.ids.destination, new_id, seconds());
        self.stranger
            .answer(&stranger::retry(&self.ids, new_id, &token, retry_tag));
    }

    /// Tells the client that it will not be served.
    pub fn refuse(self) {
        self.stranger.refuse(&self.ids, Refusal::Busy);
    }

    /// Gives it a slot, where further datagrams wait until the handshake is run.
    pub fn accept(self, settings: Settings) -> Box<Handshake> {
        let Stranger {
            router,
            port,
            meta,
            bytes,
        } = self.stranger;
        let slot = router.take_slot(port.clone(), (meta.addr, self.ids.destination));
        let start = Start {
            peer: meta.addr,
            ids: self.ids,
            keys: initial_keys(settings.sites.sites().ciphers(), &self.ids.destination),
            issuer: Box::new(Issuer {
                key: router.hub.keys.ids.clone(),
                home: slot.home,
            }),
            limits: settings.limits,
            idle_time: settings.idle_time,
            largest_datagram: self.largest_datagram(),
        };
        Box::new(Handshake {
            start,
            sites: settings.sites,
            first: Datagram::new(meta, bytes),
            local_ip: meta.dst_ip,
            slot,
        })
    }

    /// What fits the interface. Each probe beyond that would be sent three times for nothing.
    fn largest_datagram(&self) -> usize {
        let Stranger { port, meta, .. } = self.stranger;
        let mtu = meta
            .interface_index
            .and_then(|index| port.socket.mtu_of(index));
        let headers = if self.peer().is_ipv4() {
            20 + 8
        } else {
            40 + 8
        };
        mtu.unwrap_or(ETHERNET_MTU).saturating_sub(headers)
    }
}

fn seconds() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}
