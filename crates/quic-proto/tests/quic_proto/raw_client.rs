//! A client whose packets the test writes, to a server whose TLS and keys hide nothing.

use manyshake_quic_proto::crypto::{KeyPair, Mask, PacketKey, Tag, TlsHandshake};
use manyshake_quic_proto::stateless::InitialCids;
use manyshake_quic_proto::wire::put_varint;
use manyshake_quic_proto::{
    CidGenerator, CloseReason, CongestionControl, Connection, ConnectionConfig, ConnectionId,
    DatagramInfo, ResetToken, StreamLimits, TOKEN_LEN, Transmit, TransportError,
};
use std::cell::Cell;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

pub const LIMITS: StreamLimits = StreamLimits {
    bidi_streams: 16,
    uni_streams: 4,
    stream_window: 30_000,
    connection_window: 100_000,
};
pub const FIRST_ADDRESS: SocketAddr =
    SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 1), 1));
pub const IDLE_TIME: Duration = Duration::from_secs(30);
/// Its source ID, and windows of 1 GiB for the connection and for bidirectional streams.
pub const PARAMETERS: &[u8] = b"\x0f\x02id\x04\x04\xbf\xff\xff\xff\x05\x04\xbf\xff\xff\xff";
pub const KEY_LIMIT: u64 = 1000;
const FIRST_ID: [u8; 16] = [0xaa; 16];

/// The kinds of packet. The last has the generation of its key.
#[derive(Clone, Copy, Debug)]
pub enum PacketKind {
    Initial,
    ZeroRtt,
    Handshake,
    OneRtt(u8),
}

pub struct SentDatagram {
    pub to: SocketAddr,
    pub bytes: Vec<u8>,
    pub is_marked: bool,
}

impl SentDatagram {
    pub fn all_of(transmit: Transmit, buffer: &[u8]) -> Vec<Self> {
        let datagrams = buffer[..transmit.len].chunks(transmit.datagram_len);
        let sent = datagrams.map(|bytes| Self {
            to: transmit.destination,
            bytes: bytes.into(),
            is_marked: transmit.is_marked,
        });
        sent.collect()
    }
}

pub struct RawClient {
    pub server: Connection,
    pub now: Instant,
    /// Where its packets come from.
    pub address: SocketAddr,
    /// Of its next packet, at any level.
    pub number: u32,
}

pub fn varints(varints: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    varints
        .iter()
        .for_each(|&number| put_varint(number, &mut bytes));
    bytes
}

pub fn crypto(offset: u64, data: &[u8]) -> Vec<u8> {
    [&varints(&[6, offset, data.len() as u64]), data].concat()
}

/// For a server whose client is a [`RawClient`].
pub fn config() -> ConnectionConfig {
    ConnectionConfig {
        peer: FIRST_ADDRESS,
        ids: InitialCids {
            destination: FIRST_ID.into(),
            source: ConnectionId::new(b"id").unwrap(),
            original_dcid: None,
        },
        is_validated: false,
        keys: keys(0, KEY_LIMIT),
        issuer: Box::new(CountingCids::default()),
        limits: LIMITS,
        idle_time: IDLE_TIME,
        largest_datagram: 1472,
        congestion_control: CongestionControl::Cubic,
        allows_migration: true,
    }
}

impl RawClient {
    /// It has sent a hello with these transport `parameters`.
    pub fn after_hello(parameters: &[u8]) -> Self {
        Self::start(config(), KEY_LIMIT, parameters)
    }

    /// Likewise. Each key of its server may seal `key_limit` packets.
    pub fn start(config: ConnectionConfig, key_limit: u64, parameters: &[u8]) -> Self {
        let (now, tls) = (
            Instant::now(),
            FakeTls {
                key_limit,
                ..FakeTls::default()
            },
        );
        let server = Connection::new(config, now, |_| Box::new(tls));
        let mut client = Self {
            server,
            now,
            address: FIRST_ADDRESS,
            number: 0,
        };
        client.send_as(PacketKind::Initial, &crypto(0, parameters));
        client
    }

    pub fn established() -> Self {
        Self::established_with(config(), KEY_LIMIT, PARAMETERS)
    }

    pub fn established_with(config: ConnectionConfig, key_limit: u64, parameters: &[u8]) -> Self {
        let mut client = Self::start(config, key_limit, parameters);
        client.drain();
        client.send_as(PacketKind::Handshake, &crypto(0, b"F"));
        assert!(client.server.is_established());
        client.drain();
        client
    }

    /// Returns the length of the datagram.
    pub fn send_as(&mut self, kind: PacketKind, frames: &[u8]) -> usize {
        let datagram = self.packet(kind, frames);
        self.deliver(datagram)
    }

    pub fn deliver(&mut self, mut datagram: Vec<u8>) -> usize {
        let info = DatagramInfo {
            time: self.now,
            peer: self.address,
            ecn: 0,
        };
        self.server.receive(info, &mut datagram);
        datagram.len()
    }

    /// An Initial one is padded.
    pub fn packet(&mut self, kind: PacketKind, frames: &[u8]) -> Vec<u8> {
        let mut frames = frames.to_vec();
        let long = |first: u8| [&[first, 0, 0, 0, 1, 16][..], &FIRST_ID, b"\x02id"].concat();
        let (mut header, generation) = match kind {
            PacketKind::Initial => ([long(0xc3), vec![0]].concat(), 0),
            PacketKind::ZeroRtt => (long(0xd3), 0),
            PacketKind::Handshake => (long(0xe3), 0),
            PacketKind::OneRtt(generation) => (
                [&[0x43 | (generation & 1) << 2][..], &[0; 16]].concat(),
                generation,
            ),
        };
        if let PacketKind::Initial = kind {
            frames.resize(frames.len().max(1200 - header.len() - 2 - 20), 0);
        }
        if header[0] & 0x80 != 0 {
            put_varint(20 + frames.len() as u64, &mut header);
        }
        self.number = self.number.wrapping_add(1);
        [
            &header[..],
            &self.number.wrapping_sub(1).to_be_bytes(),
            &frames,
            &[generation; 16],
        ]
        .concat()
    }

    /// The datagrams that the server has to send now.
    pub fn drain(&mut self) -> Vec<SentDatagram> {
        let (mut buffer, mut sent) = (vec![0; 16 << 10], Vec::new());
        while let Some(transmit) = self.server.poll_transmit(self.now, &mut buffer, 64) {
            sent.extend(SentDatagram::all_of(transmit, &buffer));
        }
        sent
    }

    /// Those that it sends in this `time`.
    pub fn wait(&mut self, time: Duration) -> Vec<SentDatagram> {
        let (end, mut sent) = (self.now + time, self.drain());
        for timeouts in 0.. {
            let Some(due) = self.server.next_timeout().filter(|&due| due <= end) else {
                break;
            };
            assert!(timeouts < 10_000, "a timer keeps firing");
            self.now = self.now.max(due);
            self.server.handle_timeout(self.now);
            sent.extend(self.drain());
        }
        self.now = end;
        sent
    }

    /// The code of the fault for which the server has closed the connection.
    pub fn error(&self) -> Option<u64> {
        match self.server.close_reason()? {
            CloseReason::Error(error) => Some(error.code),
            _ => None,
        }
    }
}

/// Its randomness counts up.
#[derive(Default)]
pub struct CountingCids(Cell<u64>);

impl CidGenerator for CountingCids {
    fn id(&self, sequence: u32) -> ([u8; 16], ResetToken) {
        (
            u128::from(sequence).to_be_bytes(),
            (!u128::from(sequence)).to_be_bytes(),
        )
    }

    fn address_token(&self, _: IpAddr) -> [u8; TOKEN_LEN] {
        [b't'; TOKEN_LEN]
    }

    fn random(&self) -> [u8; 8] {
        self.0.replace(self.0.get() + 1).to_be_bytes()
    }
}

/// Its tag is its generation.
struct NullKey {
    generation: u8,
    limit: u64,
    last_sealed: Cell<Option<u64>>,
    sealed: Cell<u64>,
}

fn keys(generation: u8, limit: u64) -> KeyPair {
    let key = || {
        Box::new(NullKey {
            generation,
            limit,
            last_sealed: Cell::new(None),
            sealed: Cell::new(0),
        })
    };
    KeyPair {
        own: key(),
        peer: key(),
    }
}

impl PacketKey for NullKey {
    fn seal(&self, number: u64, _: &[u8], text: &mut [u8], sample_at: usize) -> (Tag, Mask) {
        assert!(
            self.last_sealed.replace(Some(number)) < Some(number),
            "a nonce is used twice"
        );
        let before = self.sealed.replace(self.sealed.get() + 1);
        assert!(before < self.confidentiality_limit(), "the key is spent");
        assert!(!text.is_empty() && text.len() >= sample_at);
        ([self.generation; 16], [0; 5])
    }

    fn mask(&self, _: &[u8; 16]) -> Option<Mask> {
        Some([0; 5])
    }

    fn open(&self, _: u64, _: &[u8], _: &mut [u8], tag: &Tag) -> bool {
        *tag == [self.generation; 16]
    }

    fn confidentiality_limit(&self) -> u64 {
        self.limit
    }

    fn integrity_limit(&self) -> u64 {
        100
    }
}

/// A hello is the client's parameters. The answers are 1,500 and 5,000 bytes, and "F" ends it.
#[derive(Default)]
struct FakeTls {
    key_limit: u64,
    hello: Option<Vec<u8>>,
    flights: u8,
    is_finished: bool,
    generation: u8,
}

impl TlsHandshake for FakeTls {
    fn read(&mut self, bytes: &[u8]) -> Result<(), TransportError> {
        match &self.hello {
            None => self.hello = Some(bytes.into()),
            Some(_) if bytes == b"F" && !self.is_finished => self.is_finished = true,
            Some(_) => return Err(TransportError::alert(10, "unexpected".into())),
        }
        Ok(())
    }

    fn write(&mut self, output: &mut Vec<u8>) -> Option<KeyPair> {
        output.resize(*[1500, 5000].get(usize::from(self.flights))?, b'T');
        self.flights += 1;
        Some(keys(0, self.key_limit))
    }

    fn peer_parameters(&self) -> Option<&[u8]> {
        self.hello.as_deref()
    }

    fn early_key(&self) -> Option<Box<dyn PacketKey>> {
        Some(keys(0, self.key_limit).peer)
    }

    fn next_keys(&mut self) -> Option<KeyPair> {
        self.generation = self.generation.wrapping_add(1);
        Some(keys(self.generation, self.key_limit))
    }

    fn is_handshaking(&self) -> bool {
        !self.is_finished
    }
}
