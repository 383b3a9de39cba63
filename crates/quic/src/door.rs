//! Answers datagrams that belong to no connection, and keeps nothing unless one is accepted.

use crate::handshake::Handshake;
use crate::ids::{self, Generator, HomeCell, random};
use crate::inbox::Datagram;
use crate::port::Port;
use crate::router::{LARGEST_DATAGRAM, Router};
use manyshake_os::udp::RecvMeta;
use manyshake_tls::quic::{Crypto, HasSites};
use quinn_proto::{
    ConnectionId, DatagramEvent, Endpoint, EndpointConfig, Incoming, MtuDiscoveryConfig,
    ServerConfig, TransportConfig, VarInt,
};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Every path must carry a datagram of this size (RFC 9000, section 14).
pub(crate) const SMALLEST_MTU: u16 = 1200;
const ETHERNET_MTU: usize = 1500;
/// How far out of order the handshake's bytes may come: the longest message that rustls takes.
const HANDSHAKE_WINDOW: usize = 64 << 10;

/// What a new connection is set up with.
pub struct Settings {
    /// Held only until the site is chosen.
    pub sites: Arc<dyn HasSites>,
    /// How long the peer may be silent.
    pub idle_time: Duration,
    /// Sets the application's limits on streams and windows.
    pub configure: fn(&mut TransportConfig),
}

pub(crate) struct Door {
    router: Rc<Router>,
    port: Rc<Port>,
    /// It goes with the next connection that is accepted.
    endpoint: Box<Endpoint>,
    home: HomeCell,
    response: Vec<u8>,
}

impl Door {
    pub(crate) fn new(router: Rc<Router>, port: Rc<Port>) -> Self {
        let (keys, home) = (&router.hub.keys, HomeCell::default());
        let (key, own_home) = (keys.ids.clone(), home.clone());
        let mut config = EndpointConfig::new(keys.resets.clone());
        config.supported_versions(vec![1]).cid_generator(move || {
            Box::new(Generator {
                key: key.clone(),
                home: own_home.clone(),
                count: 0,
            })
        });
        config
            .max_udp_payload_size(LARGEST_DATAGRAM)
            .expect("it is in range");
        let server = ServerConfig::new(Arc::new(Crypto::without_sites()), keys.tokens.clone());
        let endpoint = Endpoint::new(config.into(), Some(server.into()), true, Some(*random()));
        Self {
            router,
            port,
            endpoint: Box::new(endpoint),
            home,
            response: Vec::new(),
        }
    }

    /// Any response is smaller than the datagram.
    pub(crate) fn knock(&mut self, meta: &RecvMeta, bytes: &[u8], greet: impl FnOnce(Attempt<'_>)) {
        self.response.clear();
        let datagram = Datagram::new(meta, bytes);
        match datagram.show(&mut self.endpoint, Instant::now(), &mut self.response) {
            Some(DatagramEvent::Response(transmit)) => self.port.send(transmit, &self.response),
            Some(DatagramEvent::NewConnection(incoming)) => {
                let attempt = Attempt {
                    door: self,
                    incoming,
                    id: ConnectionId::new(ids::destination(bytes).unwrap_or_default()),
                    len: bytes.len(),
                    interface: meta.interface_index,
                };
                match attempt.door.port.is_retired.get() {
                    true => attempt.refuse(),
                    false => greet(attempt),
                }
            }
            Some(DatagramEvent::ConnectionEvent(..)) | None => {}
        }
    }
}

/// What looks like a client's first packet. One of the methods that take it must be called.
#[must_use]
pub struct Attempt<'a> {
    door: &'a mut Door,
    incoming: Incoming,
    id: ConnectionId,
    len: usize,
    interface: Option<u32>,
}

impl Attempt<'_> {
    /// Where it claims to come from.
    pub fn peer(&self) -> SocketAddr {
        let peer = self.incoming.remote_address();
        SocketAddr::new(peer.ip().to_canonical(), peer.port())
    }

    /// The address that it was sent to.
    pub fn local_ip(&self) -> Option<IpAddr> {
        self.incoming.local_ip().map(|ip| ip.to_canonical())
    }

    /// Whether the client has shown that it receives at that address.
    pub fn is_validated(&self) -> bool {
        self.incoming.remote_address_validated()
    }

    /// Asks the client to show that, with a Retry packet. Refuses one that has.
    pub fn retry(self) {
        let Door {
            endpoint,
            port,
            response,
            ..
        } = self.door;
        let transmit = endpoint.retry(self.incoming, response);
        let transmit =
            transmit.unwrap_or_else(|error| endpoint.refuse(error.into_incoming(), response));
        port.send(transmit, response);
    }

    /// Tells the client that it will not be served.
    pub fn refuse(self) {
        let Door {
            endpoint,
            port,
            response,
            ..
        } = self.door;
        port.send(endpoint.refuse(self.incoming, response), response);
    }

    /// Gives it a slot, where further datagrams wait until the handshake is run.
    pub fn accept(self, settings: Settings) -> Box<Handshake> {
        let transport = Arc::new(self.transport(&settings));
        let fresh = Door::new(self.door.router.clone(), self.door.port.clone());
        let Door {
            router,
            port,
            endpoint,
            home,
            ..
        } = std::mem::replace(self.door, fresh);
        let slot = router.take_slot(port, (self.incoming.remote_address(), self.id));
        home.set(slot.home);
        let crypto = Arc::new(Crypto::new(settings.sites));
        let mut config = ServerConfig::new(crypto, router.hub.keys.tokens.clone());
        config.transport_config(transport);
        Box::new(Handshake {
            endpoint,
            incoming: self.incoming,
            received: self.len,
            config: Arc::new(config),
            slot,
        })
    }

    fn transport(&self, settings: &Settings) -> TransportConfig {
        let idle_time = VarInt::try_from(settings.idle_time.as_millis()).unwrap_or(VarInt::MAX);
        let mut discovery = MtuDiscoveryConfig::default();
        discovery.upper_bound(self.largest_datagram());
        let mut transport = TransportConfig::default();
        transport
            .max_idle_timeout(Some(idle_time.into()))
            .crypto_buffer_size(HANDSHAKE_WINDOW)
            .mtu_discovery_config(Some(discovery));
        (settings.configure)(&mut transport);
        transport
    }

    /// What fits the interface. Each probe beyond that would be sent three times for nothing.
    fn largest_datagram(&self) -> u16 {
        let mtu = self
            .interface
            .and_then(|index| self.door.port.socket.mtu_of(index));
        let headers = if self.peer().is_ipv4() {
            20 + 8
        } else {
            40 + 8
        };
        let len = mtu.unwrap_or(ETHERNET_MTU).saturating_sub(headers);
        len.clamp(SMALLEST_MTU.into(), LARGEST_DATAGRAM.into()) as u16
    }
}
