//! Answers datagrams that belong to no connection, and keeps nothing unless one is accepted.

use crate::cids::{CidOwner, ConnectionHandle, random};
use crate::connecting::Connecting;
use crate::dispatcher::Dispatcher;
use crate::endpoint::Endpoint;
use crate::recv_queue::Datagram;
use crate::socket::SharedSocket;
use crate::tokens::TokenStatus;
use manyshake_os::udp::RecvMeta;
use manyshake_quic_proto::stateless::{self, InitialCids, RefuseReason, UnmatchedPacket};
use manyshake_quic_proto::{
    CID_LEN, CidGenerator, CongestionControl, ConnectionConfig, ConnectionId, ResetToken,
    StreamLimits, TOKEN_LEN,
};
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
    /// How the rate of sending is found.
    pub congestion_control: CongestionControl,
    /// Without it, the client is asked to keep its address.
    pub allows_migration: bool,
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
        let endpoint = &self.dispatcher.endpoint;
        let keys = &endpoint.keys;
        match UnmatchedPacket::read(self.bytes)? {
            UnmatchedPacket::OtherVersion(answer) => self.answer(&answer),
            UnmatchedPacket::OneRtt(id) => {
                let has_ended = match keys.host.cids.open(&id) {
                    CidOwner::ThisProcess(_) => true,
                    // While an upgrade goes on, it has been passed on and is not worth a system call.
                    CidOwner::OtherProcess(_) if endpoint.has_predecessor() => false,
                    CidOwner::OtherProcess(instance) => keys.host.has_ended(instance),
                    CidOwner::Unknown => false,
                };
                let token = has_ended.then(|| keys.host.cids.reset_token(&id))?;
                self.answer(&stateless::reset(self.bytes.len(), &random(), &token)?);
            }
            UnmatchedPacket::Initial { ids, .. } if self.shared.is_retired.get() => {
                self.refuse(&ids, RefuseReason::Busy)
            }
            UnmatchedPacket::Initial { mut ids, token } => {
                let (peer, id) = (self.meta.addr, ids.destination);
                ids.original_dcid = match keys.retries.check(token, peer, id, seconds()) {
                    TokenStatus::Valid(id) => Some(id),
                    TokenStatus::Unknown => None,
                    TokenStatus::Invalid => {
                        self.refuse(&ids, RefuseReason::BadToken);
                        return None;
                    }
                };
                return Some(Incoming {
                    is_validated: ids.original_dcid.is_some()
                        || keys.tokens.redeem(token, peer.ip(), seconds()),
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
    is_validated: bool,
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
        self.is_validated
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
        let token = (dispatcher.endpoint.keys.retries).issue(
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
            is_validated: self.is_validated,
            issuer: Box::new(ConnectionCids {
                endpoint: dispatcher.endpoint.clone(),
                handle: entry.handle,
            }),
            congestion_control: settings.congestion_control,
            allows_migration: settings.allows_migration,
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

/// Makes the IDs and tokens of one connection.
struct ConnectionCids {
    endpoint: Arc<Endpoint>,
    handle: ConnectionHandle,
}

impl CidGenerator for ConnectionCids {
    fn id(&self, sequence: u32) -> ([u8; CID_LEN], ResetToken) {
        let key = &self.endpoint.keys.host.cids;
        let id = key.seal(self.handle, sequence);
        (id, key.reset_token(&id))
    }

    fn address_token(&self, ip: IpAddr) -> [u8; TOKEN_LEN] {
        self.endpoint.keys.tokens.issue(ip, seconds())
    }

    fn random(&self) -> [u8; 8] {
        *random()
    }
}

fn seconds() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}
