//! Answers datagrams that belong to no connection, and keeps nothing unless one is accepted.

use crate::cids::{ConnectionCids, random};
use crate::connecting::Connecting;
use crate::dispatcher::Dispatcher;
use crate::recv_queue::Datagram;
use crate::socket::SharedSocket;
use crate::tokens::TokenStatus;
use manyshake_os::udp::RecvMeta;
use manyshake_quic_proto::stateless::{self, InitialCids, RefuseReason, UnmatchedPacket};
use manyshake_quic_proto::{ConnectionConfig, ConnectionId, StreamLimits};
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::quic::{HasSites, initial_keys, retry_tag};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const ETHERNET_MTU: usize = 1500;

/// What a new connection is set up with.
pub struct AcceptConfig {
    /// Held only until the site is chosen.
    pub sites: Arc<dyn HasSites>,
    /// How long the peer may be silent.
    pub idle_time: Duration,
    /// The application's limits on streams.
    pub limits: StreamLimits,
}

/// A datagram for no connection.
pub(crate) struct UnmatchedDatagram<'a> {
    pub(crate) dispatcher: &'a Rc<Dispatcher>,
    pub(crate) shared: &'a Rc<SharedSocket>,
    pub(crate) meta: &'a RecvMeta,
    pub(crate) bytes: &'a [u8],
}

impl<'a> UnmatchedDatagram<'a> {
    /// Answers it with less than it brought, unless it is an attempt at a connection.
    pub(crate) fn examine(self) -> Option<Incoming<'a>> {
        let keys = &self.dispatcher.endpoint.keys;
        match UnmatchedPacket::read(self.bytes)? {
            UnmatchedPacket::OtherVersion(answer) => self.answer(&answer),
            UnmatchedPacket::OneRtt(id) => {
                // Only what was one of ours is worth a stateless reset.
                keys.ids.open(&id)?;
                let token = keys.ids.reset_token(&id);
                self.answer(&stateless::reset(self.bytes.len(), &random(), &token)?);
            }
            UnmatchedPacket::Initial { ids, .. } if self.shared.is_retired.get() => {
                self.refuse(&ids, RefuseReason::Busy)
            }
            UnmatchedPacket::Initial { mut ids, token } => {
                let (peer, id) = (self.meta.addr, ids.destination);
                ids.original_dcid = match keys.tokens.check(token, peer, id, seconds()) {
                    TokenStatus::Valid(id) => Some(id),
                    TokenStatus::Unknown => None,
                    TokenStatus::Invalid => {
                        self.refuse(&ids, RefuseReason::BadToken);
                        return None;
                    }
                };
                return Some(Incoming {
                    datagram: self,
                    ids,
                });
            }
        }
        None
    }

    fn refuse(&self, ids: &InitialCids, refusal: RefuseReason) {
        let keys = initial_keys(Ciphers::LIBRARY, &ids.destination);
        self.answer(&stateless::refuse(ids, &*keys.own, refusal));
    }

    fn answer(&self, datagram: &[u8]) {
        self.shared
            .send_one(self.meta.addr, self.meta.dst_ip, datagram);
    }
}

/// What looks like a client's first packet. It is ignored unless a method takes it.
#[must_use]
pub struct Incoming<'a> {
    datagram: UnmatchedDatagram<'a>,
    ids: InitialCids,
}

impl Incoming<'_> {
    /// Where it claims to come from.
    pub fn peer(&self) -> SocketAddr {
        let peer = self.datagram.meta.addr;
        SocketAddr::new(peer.ip().to_canonical(), peer.port())
    }

    /// The address that it was sent to.
    pub fn local_ip(&self) -> Option<IpAddr> {
        self.datagram.meta.dst_ip.map(|ip| ip.to_canonical())
    }

    /// Whether the client has shown that it receives at that address.
    pub fn is_validated(&self) -> bool {
        self.ids.original_dcid.is_some()
    }

    /// Asks the client to show that, with a Retry packet. Refuses one that has.
    pub fn retry(self) {
        if self.is_validated() {
            return self.refuse();
        }
        // It leads to no connection, so the client's next Initial is like its first.
        let new_id = ConnectionId::from(*random());
        let UnmatchedDatagram {
            dispatcher, meta, ..
        } = self.datagram;
        let token = (dispatcher.endpoint.keys.tokens).issue(
            meta.addr,
            self.ids.destination,
            new_id,
            seconds(),
        );
        self.datagram
            .answer(&stateless::retry(&self.ids, new_id, &token, retry_tag));
    }

    /// Tells the client that it will not be served.
    pub fn refuse(self) {
        self.datagram.refuse(&self.ids, RefuseReason::Busy);
    }

    /// Registers it, so that further datagrams wait until the handshake is run.
    pub fn accept(self, settings: AcceptConfig) -> Box<Connecting> {
        let UnmatchedDatagram {
            dispatcher, meta, ..
        } = self.datagram;
        let (shared, bytes) = (self.datagram.shared, self.datagram.bytes);
        let entry = dispatcher.register(shared.clone(), (meta.addr, self.ids.destination));
        let start = ConnectionConfig {
            peer: meta.addr,
            ids: self.ids,
            keys: initial_keys(settings.sites.sites().ciphers(), &self.ids.destination),
            issuer: Box::new(ConnectionCids {
                key: dispatcher.endpoint.keys.ids.clone(),
                handle: entry.handle,
            }),
            limits: settings.limits,
            idle_time: settings.idle_time,
            largest_datagram: self.largest_datagram(),
        };
        Box::new(Connecting {
            start,
            sites: settings.sites,
            first: Datagram::new(meta, bytes),
            local_ip: meta.dst_ip,
            entry,
        })
    }

    /// What fits the interface. Each probe beyond that would be sent three times for nothing.
    fn largest_datagram(&self) -> usize {
        let UnmatchedDatagram { shared, meta, .. } = self.datagram;
        let mtu = meta
            .interface_index
            .and_then(|index| shared.socket.mtu_of(index));
        let headers = 8 + if self.peer().is_ipv4() { 20 } else { 40 };
        mtu.unwrap_or(ETHERNET_MTU).saturating_sub(headers)
    }
}

fn seconds() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}
