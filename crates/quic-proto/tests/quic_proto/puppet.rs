//! A client whose packets the test writes, to a server whose TLS and keys hide nothing.

use manyshake_quic_proto::crypto::{Keys, Mask, PacketKey, Session, Tag};
use manyshake_quic_proto::stranger::FirstIds;
use manyshake_quic_proto::wire::put_number;
use manyshake_quic_proto::{
    Arrival, Closure, Connection, Fault, Id, Issuer, Limits, ResetToken, Start, Transmit,
};
use std::cell::Cell;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

pub const LIMITS: Limits = Limits {
    two_way_streams: 16,
    one_way_streams: 4,
    stream_window: 30_000,
    connection_window: 100_000,
};
pub const HOME: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 1), 1));
pub const IDLE_TIME: Duration = Duration::from_secs(30);
/// Its source ID, and windows of 1 GiB for the connection and for two-way streams.
pub const PARAMETERS: &[u8] = b"\x0f\x02id\x04\x04\xbf\xff\xff\xff\x05\x04\xbf\xff\xff\xff";
const FIRST_ID: [u8; 16] = [0xaa; 16];

/// The kinds of packet. The last has the generation of its key.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Initial,
    Early,
    Handshake,
    Short(u8),
}

pub struct Sent {
    pub to: SocketAddr,
    pub bytes: Vec<u8>,
    pub is_marked: bool,
}

impl Sent {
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

pub struct Puppet {
    pub server: Connection,
    pub now: Instant,
    /// Where its packets come from.
    pub address: SocketAddr,
    /// Of its next packet, at any level.
    pub number: u32,
}

pub fn numbers(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers
        .iter()
        .for_each(|&number| put_number(number, &mut bytes));
    bytes
}

pub fn crypto(offset: u64, data: &[u8]) -> Vec<u8> {
    [&numbers(&[6, offset, data.len() as u64]), data].concat()
}

impl Puppet {
    /// It has sent a hello with these transport `parameters`.
    pub fn greeting(parameters: &[u8]) -> Self {
        let (now, source) = (Instant::now(), Id::new(b"id").unwrap());
        let start = Start {
            peer: HOME,
            ids: FirstIds {
                destination: FIRST_ID.into(),
                source,
                before_retry: None,
            },
            keys: keys(0),
            issuer: Box::new(Counting::default()),
            limits: LIMITS,
            idle_time: IDLE_TIME,
            largest_datagram: 1472,
        };
        let server = Connection::new(start, now, |_| Box::new(Toy::default()));
        let mut puppet = Self {
            server,
            now,
            address: HOME,
            number: 0,
        };
        puppet.send_as(Kind::Initial, &crypto(0, parameters));
        puppet
    }

    pub fn established() -> Self {
        let mut puppet = Self::greeting(PARAMETERS);
        puppet.listen();
        puppet.send_as(Kind::Handshake, &crypto(0, b"F"));
        assert!(puppet.server.is_established());
        puppet.listen();
        puppet
    }

    /// Returns the length of the datagram.
    pub fn send_as(&mut self, kind: Kind, frames: &[u8]) -> usize {
        let datagram = self.packet(kind, frames);
        self.deliver(datagram)
    }

    pub fn deliver(&mut self, mut datagram: Vec<u8>) -> usize {
        let arrival = Arrival {
            time: self.now,
            peer: self.address,
            ecn: 0,
        };
        self.server.receive(arrival, &mut datagram);
        datagram.len()
    }

    /// An Initial one is padded.
    pub fn packet(&mut self, kind: Kind, frames: &[u8]) -> Vec<u8> {
        let mut frames = frames.to_vec();
        let long = |first: u8| [&[first, 0, 0, 0, 1, 16][..], &FIRST_ID, b"\x02id"].concat();
        let (mut header, generation) = match kind {
            Kind::Initial => ([long(0xc3), vec![0]].concat(), 0),
            Kind::Early => (long(0xd3), 0),
            Kind::Handshake => (long(0xe3), 0),
            Kind::Short(generation) => (
                [&[0x43 | (generation & 1) << 2][..], &[0; 16]].concat(),
                generation,
            ),
        };
        if let Kind::Initial = kind {
            frames.resize(frames.len().max(1200 - header.len() - 2 - 20), 0);
        }
        if header[0] & 0x80 != 0 {
            put_number(20 + frames.len() as u64, &mut header);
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
    pub fn listen(&mut self) -> Vec<Sent> {
        let (mut buffer, mut sent) = (vec![0; 16 << 10], Vec::new());
        while let Some(transmit) = self.server.poll_transmit(self.now, &mut buffer, 64) {
            sent.extend(Sent::all_of(transmit, &buffer));
        }
        sent
    }

    /// Those that it sends in this `time`.
    pub fn wait(&mut self, time: Duration) -> Vec<Sent> {
        let (end, mut sent) = (self.now + time, self.listen());
        for timeouts in 0.. {
            let Some(due) = self.server.next_timeout().filter(|&due| due <= end) else {
                break;
            };
            assert!(timeouts < 10_000, "a timer keeps firing");
            self.now = self.now.max(due);
            self.server.handle_timeout(self.now);
            sent.extend(self.listen());
        }
        self.now = end;
        sent
    }

    /// The code of the fault for which the server has closed the connection.
    pub fn fault(&self) -> Option<u64> {
        match self.server.closure()? {
            Closure::Fault(fault) => Some(fault.code),
            _ => None,
        }
    }
}

/// Its randomness counts up.
#[derive(Default)]
pub struct Counting(Cell<u64>);

impl Issuer for Counting {
    fn id(&self, sequence: u32) -> ([u8; 16], ResetToken) {
        (
            u128::from(sequence).to_be_bytes(),
            (!u128::from(sequence)).to_be_bytes(),
        )
    }

    fn random(&self) -> [u8; 8] {
        self.0.replace(self.0.get() + 1).to_be_bytes()
    }
}

/// Its tag is its generation.
struct Clear {
    generation: u8,
    last_sealed: Cell<Option<u64>>,
    sealed: Cell<u64>,
}

fn keys(generation: u8) -> Keys {
    let key = || {
        Box::new(Clear {
            generation,
            last_sealed: Cell::new(None),
            sealed: Cell::new(0),
        })
    };
    Keys {
        own: key(),
        peer: key(),
    }
}

impl PacketKey for Clear {
    fn seal(&self, number: u64, _: &[u8], text: &mut [u8], sample_at: usize) -> (Tag, Mask) {
        assert!(
            self.last_sealed.replace(Some(number)) < Some(number),
            "a nonce is used twice"
        );
        let before = self.sealed.replace(self.sealed.get() + 1);
        assert!(before < self.most_sealed(), "the key is spent");
        assert!(!text.is_empty() && text.len() >= sample_at);
        ([self.generation; 16], [0; 5])
    }

    fn mask(&self, _: &[u8; 16]) -> Option<Mask> {
        Some([0; 5])
    }

    fn open(&self, _: u64, _: &[u8], _: &mut [u8], tag: &Tag) -> bool {
        *tag == [self.generation; 16]
    }

    fn most_sealed(&self) -> u64 {
        1000
    }

    fn most_forged(&self) -> u64 {
        100
    }
}

/// A hello is the client's parameters. The answers are 1,500 and 5,000 bytes, and "F" ends it.
#[derive(Default)]
struct Toy {
    hello: Option<Vec<u8>>,
    flights: u8,
    is_finished: bool,
    generation: u8,
}

impl Session for Toy {
    fn read(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        match &self.hello {
            None => self.hello = Some(bytes.into()),
            Some(_) if bytes == b"F" && !self.is_finished => self.is_finished = true,
            Some(_) => return Err(Fault::alert(10, "unexpected".into())),
        }
        Ok(())
    }

    fn write(&mut self, output: &mut Vec<u8>) -> Option<Keys> {
        output.resize(*[1500, 5000].get(usize::from(self.flights))?, b'T');
        self.flights += 1;
        Some(keys(0))
    }

    fn peer_parameters(&self) -> Option<&[u8]> {
        self.hello.as_deref()
    }

    fn early_key(&self) -> Option<Box<dyn PacketKey>> {
        Some(keys(0).peer)
    }

    fn next_keys(&mut self) -> Option<Keys> {
        self.generation = self.generation.wrapping_add(1);
        Some(keys(self.generation))
    }

    fn is_handshaking(&self) -> bool {
        !self.is_finished
    }
}
