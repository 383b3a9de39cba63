//! What a connection keeps for each level of its handshake (RFC 9000, section 12.3).

use crate::ack_tracker::AckTracker;
use crate::assembler::Assembler;
use crate::crypto::{KeyPair, Level, PacketKey, PacketRun};
use crate::key_update::PacketNumbers;
use crate::packet::PacketBuilder;
use crate::recovery::SentPackets;
use crate::send_buffer::SendBuffer;
use std::ops::{Index, IndexMut, Range};

#[derive(Default)]
pub(super) struct PacketSpace {
    /// None before its time, and after it.
    pub(super) keys: Option<KeyPair>,
    pub(super) received: AckTracker,
    pub(super) sent: SentPackets,
    /// The bytes of TLS.
    pub(super) tls_in: Assembler,
    pub(super) tls_out: SendBuffer,
    /// The packets that are to be sent whatever the window says (RFC 9002, section 6.2.4).
    pub(super) probes: u8,
}

impl PacketSpace {
    #[inline(always)]
    pub(super) fn seal(&mut self, builder: &PacketBuilder, datagram: &mut [u8]) {
        builder.seal(datagram, self.key_for(builder.number..builder.number + 1));
    }

    pub(super) fn seal_run(&mut self, run: PacketRun<'_>) {
        self.key_for(run.numbers()).seal_run(run);
    }

    /// The one way to the key that seals. It uses up the packet numbers.
    #[inline(always)]
    fn key_for(&mut self, numbers: Range<u64>) -> &dyn PacketKey {
        let next = std::mem::replace(&mut self.sent.next_number, numbers.end);
        assert_eq!(numbers.start, next, "a nonce must never be used twice");
        let keys = self.keys.as_ref();
        &*keys
            .expect("a packet is drafted only for a level with keys")
            .own
    }

    pub(super) fn has_tls_to_send(&self) -> bool {
        self.tls_out.unsent() > 0 || self.tls_out.first_lost().is_some()
    }

    pub(super) fn numbers(&self) -> PacketNumbers {
        PacketNumbers {
            next_sent: self.sent.next_number,
            largest_acked: self.sent.largest_acked,
            next_received: self.received.expected(),
        }
    }

    pub(super) fn trim(&mut self) {
        self.sent.trim();
        self.tls_out.trim();
        self.keys.iter_mut().for_each(KeyPair::trim);
    }
}

pub(super) struct PacketSpaces {
    /// Those of `Initial` and `Handshake`, until the handshake is over.
    early: Option<Box<[PacketSpace; 2]>>,
    data: PacketSpace,
}

impl PacketSpaces {
    pub(super) fn new(initial_keys: KeyPair) -> Self {
        let (early, data) = (Some(Box::default()), PacketSpace::default());
        let mut spaces = Self { early, data };
        spaces[Level::Initial].keys = Some(initial_keys);
        spaces
    }

    /// Those that can be indexed.
    pub(super) fn levels(&self) -> impl Iterator<Item = Level> + use<> {
        let first = if self.early.is_some() {
            0
        } else {
            Level::Data as usize
        };
        Level::ALL[first..].iter().copied()
    }

    pub(super) fn has(&self, level: Level) -> bool {
        level == Level::Data || self.early.is_some()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &PacketSpace> {
        self.levels().map(|level| &self[level])
    }

    pub(super) fn keep_only_data(&mut self) {
        self.early = None;
    }
}

const IS_THERE: &str = "no packet of the handshake is opened or sent after it";

impl Index<Level> for PacketSpaces {
    type Output = PacketSpace;

    #[inline(always)]
    fn index(&self, level: Level) -> &PacketSpace {
        match level {
            Level::Data => &self.data,
            _ => &self.early.as_ref().expect(IS_THERE)[level as usize],
        }
    }
}

impl IndexMut<Level> for PacketSpaces {
    #[inline(always)]
    fn index_mut(&mut self, level: Level) -> &mut PacketSpace {
        match level {
            Level::Data => &mut self.data,
            _ => &mut self.early.as_mut().expect(IS_THERE)[level as usize],
        }
    }
}
