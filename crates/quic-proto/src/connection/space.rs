//! What a connection keeps for each level of its handshake (RFC 9000, section 12.3).

use crate::assembler::Assembler;
use crate::crypto::{Keys, Level, PacketKey, Run};
use crate::outbox::Outbox;
use crate::packet::Draft;
use crate::phases::Numbers;
use crate::received::Received;
use crate::recovery::Ledger;
use std::ops::{Index, IndexMut, Range};

#[derive(Default)]
pub(super) struct Space {
    /// None before its time, and after it.
    pub(super) keys: Option<Keys>,
    pub(super) received: Received,
    pub(super) ledger: Ledger,
    /// The bytes of TLS.
    pub(super) tls_in: Assembler,
    pub(super) tls_out: Outbox,
    /// The packets that are to be sent whatever the window says (RFC 9002, section 6.2.4).
    pub(super) probes: u8,
}

impl Space {
    #[inline(always)]
    pub(super) fn seal(&mut self, draft: &Draft, datagram: &mut [u8]) {
        draft.seal(datagram, self.key_for(draft.number..draft.number + 1));
    }

    pub(super) fn seal_run(&mut self, run: Run<'_>) {
        self.key_for(run.numbers()).seal_run(run);
    }

    /// The one way to the key that seals. It uses up the packet numbers.
    #[inline(always)]
    fn key_for(&mut self, numbers: Range<u64>) -> &dyn PacketKey {
        let next = std::mem::replace(&mut self.ledger.next_number, numbers.end);
        assert_eq!(numbers.start, next, "a nonce must never be used twice");
        let keys = self.keys.as_ref();
        &*keys
            .expect("a packet is drafted only for a level with keys")
            .own
    }

    pub(super) fn has_tls_to_send(&self) -> bool {
        self.tls_out.unsent() > 0 || self.tls_out.first_lost().is_some()
    }

    pub(super) fn numbers(&self) -> Numbers {
        self.ledger.numbers(self.received.expected())
    }

    pub(super) fn trim(&mut self) {
        self.ledger.trim();
        self.tls_out.trim();
    }
}

#[derive(Default)]
pub(super) struct Spaces([Space; 3]);

impl Spaces {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Space> {
        self.0.iter()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Space> {
        self.0.iter_mut()
    }
}

impl Index<Level> for Spaces {
    type Output = Space;

    fn index(&self, level: Level) -> &Space {
        &self.0[level as usize]
    }
}

impl IndexMut<Level> for Spaces {
    fn index_mut(&mut self, level: Level) -> &mut Space {
        &mut self.0[level as usize]
    }
}
