//! A QUIC connection, given packets of any content that open, from two addresses and at any times.

use crate::raw_client::{
    FIRST_ADDRESS, LIMITS, PARAMETERS, PacketKind, RawClient, SentDatagram, crypto, varints,
};
use crate::tools::{byte, test_seeds, within_memory};
use manyshake_quic_proto::stateless::UnmatchedPacket;
use manyshake_quic_proto::{Chunk, Dir, StreamEvent, StreamId, StreamRead};
use std::net::SocketAddr;
use std::time::Duration;

/// The first byte says how far the handshake has come.
const ESTABLISHED: u8 = 0;
const AFTER_HELLO: u8 = 1;

/// Each step is one of these, a length, and that many bytes.
const ONE_RTT: u8 = 0;
const INITIAL: u8 = 4;
const ZERO_RTT: u8 = 5;
const HANDSHAKE: u8 = 6;
const RAW: u8 = 7;
const MOVE: u8 = 8;
const WAIT: u8 = 9;
const RENUMBER: u8 = 10;
const ACKNOWLEDGE: u8 = 11;
const CANCEL: u8 = 12;

/// No nonce is used twice, no timer spins, memory follows the windows, a closed connection says
/// so once, and an address that is not validated gets at most three times what it sent.
pub fn check(mut input: &[u8]) {
    if let Some(UnmatchedPacket::OtherVersion(answer)) =
        UnmatchedPacket::read(&[input, &[0; 1200]].concat())
    {
        assert!(answer.len() < 1200);
    }
    let most = 4 * LIMITS.connection_window as usize + (1 << 20);
    within_memory(most + 1000 * input.len(), || {
        let client = match byte(&mut input) % 3 {
            ESTABLISHED => RawClient::established(),
            AFTER_HELLO => RawClient::after_hello(PARAMETERS),
            _ => RawClient::after_hello(part(&mut input)),
        };
        let mut run = Script {
            client,
            credit: [3 * 1200, 0],
            is_validated: [false; 2],
            open: Vec::new(),
            unacknowledged: Vec::new(),
        };
        while !input.is_empty() && !run.client.server.is_closed() {
            run.step(byte(&mut input), part(&mut input));
        }
        assert!(run.client.drain().len() <= 1 || !run.client.server.is_closed());
    });
}

fn part<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let len = usize::from(byte(input)).min(input.len());
    input.split_off(..len).unwrap_or_default()
}

struct Script {
    client: RawClient,
    /// For each address.
    credit: [usize; 2],
    is_validated: [bool; 2],
    open: Vec<StreamId>,
    /// The numbers of the server's latest packets.
    unacknowledged: Vec<u64>,
}

impl Script {
    fn step(&mut self, action: u8, mut bytes: &[u8]) {
        let (client, mut time) = (&mut self.client, Duration::ZERO);
        let place = usize::from(client.address != FIRST_ADDRESS);
        self.is_validated[0] |= client.server.is_established();
        let mut len = 0;
        match action % 16 {
            INITIAL => len = client.send_as(PacketKind::Initial, bytes),
            ZERO_RTT => len = client.send_as(PacketKind::ZeroRtt, bytes),
            HANDSHAKE => len = client.send_as(PacketKind::Handshake, bytes),
            RAW => len = client.deliver(bytes.into()),
            MOVE => {
                client.address = [SocketAddr::from(([203, 0, 113, 1], 1)), FIRST_ADDRESS][place]
            }
            WAIT => time = Duration::from_millis(u64::from(byte(&mut bytes)).pow(2) / 4),
            RENUMBER => {
                client.number = client
                    .number
                    .wrapping_add_signed((byte(&mut bytes) as i8).into())
            }
            ACKNOWLEDGE => {
                let lost = byte(&mut bytes);
                let kept = self
                    .unacknowledged
                    .drain(..)
                    .filter(|it| lost >> (it % 8) & 1 == 0);
                let frames = kept.flat_map(|number| varints(&[2, number, 0, 0, 0]));
                len = client.send_as(
                    PacketKind::OneRtt(0),
                    &frames.chain([1]).collect::<Vec<_>>(),
                );
            }
            CANCEL => {
                client
                    .server
                    .streams()
                    .stop(StreamId(byte(&mut bytes).into()), 1);
                client
                    .server
                    .streams()
                    .reset(StreamId(byte(&mut bytes).into()), 1);
            }
            generation => len = client.send_as(PacketKind::OneRtt(generation % 4), bytes),
        }
        self.credit[place] += 3 * len;
        self.is_validated[0] |= place == 0 && client.server.is_validated();
        // Only a PATH_RESPONSE proves the other address, wherever it comes from.
        self.is_validated[1] |= bytes.contains(&0x1b);
        self.echo();
        let sent = self.client.wait(time);
        sent.iter().for_each(|sent| self.note(sent));
    }

    fn note(&mut self, sent: &SentDatagram) {
        let place = usize::from(sent.to != FIRST_ADDRESS);
        if !self.is_validated[place] {
            let left = self.credit[place].checked_sub(sent.bytes.len());
            self.credit[place] = left.expect("an address that is not proved is sent too much");
        }
        if let [0x41 | 0x45, b'i', b'd', high, low, ..] = sent.bytes[..] {
            self.unacknowledged
                .push(u16::from_be_bytes([high, low]).into());
        }
    }

    /// Answers each byte with a hundred.
    fn echo(&mut self) {
        let streams = self.client.server.streams();
        for direction in [Dir::Bi, Dir::Uni] {
            self.open
                .extend(std::iter::from_fn(|| streams.accept(direction)));
        }
        while let Some(event) = streams.poll() {
            if let StreamEvent::Stopped(id) = event {
                streams.reset(id, 1);
            }
        }
        self.open.retain(|&id| {
            match streams.read(id, 100) {
                StreamRead::Item(bytes) => streams.write(id, Chunk::Owned(bytes.repeat(100))),
                StreamRead::Blocked => {}
                StreamRead::End | StreamRead::Reset => {
                    streams.finish(id);
                    return false;
                }
            }
            true
        });
    }
}

/// A handshake with early data, a download with losses, and a move with new IDs that ends in
/// a stateless reset.
pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |start: &[u8], steps: &[(u8, &[u8])]| {
        let steps = steps
            .iter()
            .map(|(action, bytes)| [&[*action, bytes.len() as u8], *bytes].concat());
        [start.to_vec()]
            .into_iter()
            .chain(steps)
            .flatten()
            .collect()
    };
    let request = [&varints(&[0xf, 0, 0, 200])[..], &[b'x'; 200]].concat();
    let new_id = [&varints(&[0x18, 1, 0, 2])[..], b"nw", &[0x55; 16]].concat();
    let hello = [&[2, PARAMETERS.len() as u8], PARAMETERS].concat();
    let controls = varints(&[
        4, 4, 0, 9, 5, 8, 0, 0x10, 9, 0x11, 0, 9, 0x13, 9, 0x19, 0, 3, 0, 0, 0, 0, 1, 0, 1,
    ]);
    let finished = crypto(0, b"F");
    vec![
        seed(
            &hello,
            &[
                (ZERO_RTT, &request),
                (INITIAL, &[2, 1, 0, 0, 0]),
                (WAIT, &[90]),
                (ONE_RTT, &[1]),
                (HANDSHAKE, &finished),
            ],
        ),
        seed(
            &[ESTABLISHED],
            &[
                (ONE_RTT, &request),
                (ACKNOWLEDGE, &[5]),
                (WAIT, &[20]),
                (ACKNOWLEDGE, &[]),
                (ONE_RTT, &controls),
                (CANCEL, &[8, 0]),
                (ONE_RTT + 1, &[1]),
            ],
        ),
        seed(
            &[ESTABLISHED],
            &[
                (ONE_RTT, &new_id),
                (MOVE, &[]),
                (ONE_RTT, &request),
                (ONE_RTT, b"\x1b\0\0\0\0\0\0\0\x01\x1a12345678"),
                (RENUMBER, &[9]),
                (RAW, &[0x40; 40]),
                (WAIT, &[200]),
                (RAW, &[0x55; 40]),
            ],
        ),
    ]
}

test_seeds!();
