//! A quinn-proto client and our server, with real TLS, in simulated time.

use crate::network::{ECT_0, OneWayPath, PathConditions, SimDatagram};
use crate::raw_client::{CountingCids, LIMITS};
use manyshake_quic_proto::crypto::{KeyPair, Mask, PacketKey, PacketRun, Tag, TlsHandshake};
use manyshake_quic_proto::stateless::{self, InitialCids, UnmatchedPacket};
use manyshake_quic_proto::{
    CongestionControl, Connection, ConnectionConfig, ConnectionId, DatagramInfo, MAX_MTU,
    StreamLimits, TransportError,
};
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::quic::{initial_keys, retry_tag, session};
use manyshake_tls::{Sites, testing::quic_pair};
use quinn_proto::crypto::rustls::QuicClientConfig;
use quinn_proto::{
    ClientConfig, ConnectionHandle, DatagramEvent, EcnCodepoint, Endpoint, EndpointConfig,
    TransportConfig,
};
use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Simulations with the same one resume each other's sessions.
#[derive(Clone)]
pub struct Trust {
    client: Arc<QuicClientConfig>,
    sites: Arc<Sites>,
}

impl Trust {
    /// Each of `names` makes the certificate longer.
    pub fn new(names: usize) -> Self {
        let mut provider = rustls::crypto::aws_lc_rs::default_provider();
        provider.kx_groups = vec![rustls::crypto::aws_lc_rs::kx_group::X25519MLKEM768];
        let (tls, sites) = quic_pair(provider, Ciphers::available().remove(0), names);
        Self {
            client: Arc::new(tls.try_into().unwrap()),
            sites: Arc::new(sites),
        }
    }
}

pub struct Simulation {
    pub now: Instant,
    pub path: PathConditions,
    pub up: OneWayPath,
    pub down: OneWayPath,
    /// The client's, as the server sees it. What is sent to another is lost.
    pub address: SocketAddr,
    pub client: quinn_proto::Connection,
    pub server: Option<Connection>,
    pub started: Instant,
    pub wants_retry: bool,
    pub congestion_control: CongestionControl,
    pub limits: StreamLimits,
    /// About what the server's application writes at once.
    pub piece_len: usize,
    /// The packets in the server's longest run.
    pub longest_run: Rc<Cell<usize>>,
    /// What one key of the server's may seal, and how many it has made.
    pub key_limit: u64,
    pub keys_made: Rc<Cell<usize>>,
    endpoint: (Endpoint, ConnectionHandle),
    sites: Arc<Sites>,
    buffer: Vec<u8>,
}

fn server_address() -> SocketAddr {
    "192.0.2.1:443".parse().unwrap()
}

impl Simulation {
    pub fn new(
        seed: u64,
        trust: &Trust,
        path: PathConditions,
        mut transport: TransportConfig,
    ) -> Self {
        let (now, mut settings) = (Instant::now(), EndpointConfig::default());
        settings.max_udp_payload_size(MAX_MTU as u16).unwrap();
        let mut endpoint = Endpoint::new(settings.into(), None, true, Some([seed as u8; 32]));
        let mut config = ClientConfig::new(trust.client.clone());
        transport.max_idle_timeout(None);
        config.transport_config(transport.into());
        let (handle, client) = endpoint
            .connect(now, config, server_address(), "a")
            .unwrap();
        Self {
            now,
            path,
            up: OneWayPath::new(seed, now),
            down: OneWayPath::new(!seed, now),
            address: "198.51.100.1:1000".parse().unwrap(),
            client,
            server: None,
            started: now,
            wants_retry: false,
            congestion_control: CongestionControl::Cubic,
            limits: LIMITS,
            piece_len: 5000,
            longest_run: Rc::default(),
            key_limit: u64::MAX,
            keys_made: Rc::default(),
            endpoint: (endpoint, handle),
            sites: trust.sites.clone(),
            buffer: vec![0; 1 << 18],
        }
    }

    /// Has both ends send, goes on to the next thing that happens, and lets that happen.
    pub fn step(&mut self) {
        self.step_by(None);
    }

    pub fn step_until(&mut self, end: Instant) {
        while self.now < end {
            self.step_by(Some(end));
        }
    }

    fn step_by(&mut self, end: Option<Instant>) {
        self.send();
        let server = self.server.as_ref().and_then(Connection::next_timeout);
        let times = [
            self.up.next_due(),
            self.down.next_due(),
            self.client.poll_timeout(),
            server,
            end,
        ];
        let next = times
            .into_iter()
            .flatten()
            .min()
            .expect("neither end waits for anything");
        self.now = next.max(self.now + Duration::from_micros(1));
        while let Some(datagram) = self.up.receive(self.now) {
            self.give_to_server(datagram);
        }
        while let Some(SimDatagram {
            address,
            ecn,
            bytes,
        }) = self.down.receive(self.now)
        {
            let (ecn, bytes) = (EcnCodepoint::from_bits(ecn), bytes[..].into());
            let event = self.endpoint.0.handle(
                self.now,
                server_address(),
                None,
                ecn,
                bytes,
                &mut Vec::new(),
            );
            if let Some(DatagramEvent::ConnectionEvent(_, event)) =
                event.filter(|_| address == self.address)
            {
                self.client.handle_event(event);
            }
        }
        self.client.handle_timeout(self.now);
        if let Some(server) = self.server.as_mut().filter(|_| server <= Some(self.now)) {
            server.handle_timeout(self.now);
        }
    }

    fn send(&mut self) {
        while let Some(event) = self.client.poll_endpoint_events() {
            if let Some(event) = self.endpoint.0.handle_event(self.endpoint.1, event) {
                self.client.handle_event(event);
            }
        }
        let mut bytes = Vec::new();
        while let Some(transmit) = self.client.poll_transmit(self.now, 1, &mut bytes) {
            let (ecn, bytes) = (
                transmit.ecn.map_or(0, |ecn| ecn as u8),
                std::mem::take(&mut bytes),
            );
            self.up.send(
                SimDatagram {
                    address: self.address,
                    ecn,
                    bytes,
                },
                &self.path,
                self.now,
            );
        }
        while let Some(server) = &mut self.server
            && let Some(transmit) = server.poll_transmit(self.now, &mut self.buffer, usize::MAX)
        {
            let (address, ecn) = (
                transmit.destination,
                if transmit.is_marked { ECT_0 } else { 0 },
            );
            for bytes in self.buffer[..transmit.len].chunks(transmit.datagram_len) {
                self.down.send(
                    SimDatagram {
                        address,
                        ecn,
                        bytes: bytes.into(),
                    },
                    &self.path,
                    self.now,
                );
            }
        }
    }

    fn give_to_server(
        &mut self,
        SimDatagram {
            address,
            ecn,
            mut bytes,
        }: SimDatagram,
    ) {
        if let (None, Some(UnmatchedPacket::Initial { mut ids, token })) =
            (&self.server, UnmatchedPacket::read(&bytes))
        {
            if self.wants_retry && token.is_empty() {
                let bytes = stateless::retry(&ids, [9; 16].into(), &ids.destination, retry_tag);
                return self.down.send(
                    SimDatagram {
                        address,
                        ecn: 0,
                        bytes,
                    },
                    &self.path,
                    self.now,
                );
            }
            ids.original_dcid = ConnectionId::new(token).filter(|_| self.wants_retry);
            self.server = Some(self.accept(address, ids));
        }
        if let Some(server) = &mut self.server {
            server.receive(
                DatagramInfo {
                    time: self.now,
                    peer: address,
                    ecn,
                },
                &mut bytes,
            );
        }
    }

    fn accept(&self, peer: SocketAddr, ids: InitialCids) -> Connection {
        let start = ConnectionConfig {
            peer,
            ids,
            keys: initial_keys(Ciphers::LIBRARY, &ids.destination),
            issuer: Box::new(CountingCids::default()),
            is_validated: ids.original_dcid.is_some(),
            congestion_control: self.congestion_control,
            allows_migration: true,
            limits: self.limits,
            idle_time: Duration::from_secs(3600),
            largest_datagram: MAX_MTU,
        };
        Connection::new(start, self.now, |own| {
            let inner = session(self.sites.clone(), own);
            Box::new(Limited {
                inner,
                limit: self.key_limit,
                made: self.keys_made.clone(),
                longest_run: self.longest_run.clone(),
            })
        })
    }
}

/// A session, or a key, whose keys wear out early.
struct Limited<T: ?Sized> {
    inner: Box<T>,
    limit: u64,
    /// Keys, or packets.
    made: Rc<Cell<usize>>,
    longest_run: Rc<Cell<usize>>,
}

impl Limited<dyn TlsHandshake> {
    fn limit(&self, keys: KeyPair) -> KeyPair {
        self.made.update(|count| count + 1);
        let own = Box::new(Limited {
            inner: keys.own,
            limit: self.limit,
            made: Rc::default(),
            longest_run: self.longest_run.clone(),
        });
        KeyPair {
            own,
            peer: keys.peer,
        }
    }
}

impl TlsHandshake for Limited<dyn TlsHandshake> {
    fn read(&mut self, bytes: &[u8]) -> Result<(), TransportError> {
        self.inner.read(bytes)
    }

    fn write(&mut self, output: &mut Vec<u8>) -> Option<KeyPair> {
        self.inner.write(output).map(|keys| self.limit(keys))
    }

    fn peer_parameters(&self) -> Option<&[u8]> {
        self.inner.peer_parameters()
    }

    fn early_key(&self) -> Option<Box<dyn PacketKey>> {
        self.inner.early_key()
    }

    fn next_keys(&mut self) -> Option<KeyPair> {
        self.inner.next_keys().map(|keys| self.limit(keys))
    }

    fn is_handshaking(&self) -> bool {
        self.inner.is_handshaking()
    }
}

impl PacketKey for Limited<dyn PacketKey> {
    fn seal(&self, number: u64, header: &[u8], text: &mut [u8], sample_at: usize) -> (Tag, Mask) {
        assert!((self.made.replace(self.made.get() + 1) as u64) < self.limit);
        self.inner.seal(number, header, text, sample_at)
    }

    fn seal_run(&self, run: PacketRun<'_>) {
        (self.longest_run).update(|longest| longest.max(run.numbers().count()));
        match self.limit {
            u64::MAX => self.inner.seal_run(run),
            _ => run.copy_and_seal(self),
        }
    }

    fn mask(&self, _: &[u8; 16]) -> Option<Mask> {
        unreachable!("it only seals")
    }

    fn open(&self, _: u64, _: &[u8], _: &mut [u8], _: &Tag) -> bool {
        unreachable!("it only seals")
    }

    fn confidentiality_limit(&self) -> u64 {
        self.limit
    }

    fn integrity_limit(&self) -> u64 {
        self.inner.integrity_limit()
    }
}
