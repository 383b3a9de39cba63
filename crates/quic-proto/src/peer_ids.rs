//! The connection IDs that a client gives us, one for each of its addresses (RFC 9000, section 5.1).

use crate::fault::CONNECTION_ID_LIMIT_ERROR;
use crate::frame::{NewId, RETIRE_CONNECTION_ID, SMALL_FRAME};
use crate::ranges::Ranges;
use crate::recovery::{Carried, Ledger};
use crate::wire::put_numbers;
use crate::{Fault, Id};

/// One for each path that we keep, and a spare.
pub(crate) const MOST_PEER_IDS: usize = 4;
/// Of retirements that are not acknowledged (section 5.1.2), and of gaps in the sequence.
const MOST_LOOSE_ENDS: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct PeerId {
    pub(crate) sequence: u64,
    pub(crate) id: Id,
}

pub(crate) struct PeerIds {
    /// Each with whether a path has had it.
    active: Vec<(PeerId, bool)>,
    seen: Ranges,
    retire_below: u64,
    /// Sequence numbers, each with whether its frame is to be sent.
    retiring: Vec<(u64, bool)>,
}

impl PeerIds {
    pub(crate) fn new(first: PeerId) -> Self {
        let mut seen = Ranges::default();
        seen.insert(0..1);
        Self {
            active: vec![(first, true)],
            seen,
            retire_below: 0,
            retiring: Vec::new(),
        }
    }

    /// Section 19.15. Afterwards the paths' IDs must be [renewed](Self::renew).
    pub(crate) fn add(&mut self, new: &NewId) -> Result<(), Fault> {
        let NewId { sequence, id, .. } = *new;
        if self.active.iter().any(|(it, _)| it.id.is_empty()) {
            return Err(Fault::violation("a new ID from a client that uses none"));
        }
        if !self.seen.has(sequence) {
            self.seen.insert(sequence..sequence + 1);
            self.active.push((PeerId { sequence, id }, false));
        }
        let floor = self.retire_below.max(new.retire_below);
        self.retire_below = floor;
        self.retire(|it, _| it.sequence < floor);
        let loose_ends = self.retiring.len().max(self.seen.len());
        match (1..=MOST_PEER_IDS).contains(&self.active.len()) && loose_ends <= MOST_LOOSE_ENDS {
            true => Ok(()),
            false => Err(Fault::new(
                CONNECTION_ID_LIMIT_ERROR,
                "too many connection IDs",
            )),
        }
    }

    /// One that no path has had.
    pub(crate) fn take_spare(&mut self) -> Option<PeerId> {
        // An onlooker can forward packets from ever new addresses, and must not run us into the limit.
        if self.retiring.len() >= MOST_LOOSE_ENDS / 2 {
            return None;
        }
        let (id, is_taken) = self.active.iter_mut().find(|(_, is_taken)| !is_taken)?;
        *is_taken = true;
        Some(*id)
    }

    /// Replaces `id` if the client has asked for that.
    pub(crate) fn renew(&mut self, id: &mut PeerId) {
        let spare = self.active.iter().position(|(_, is_taken)| !is_taken);
        if id.sequence < self.retire_below
            && let Some((new, is_taken)) = self.active.get_mut(spare.unwrap_or(0))
        {
            (*id, *is_taken) = (*new, true);
        }
    }

    /// Retires those that a path has had, and none has now.
    pub(crate) fn sweep(&mut self, is_in_use: impl Fn(u64) -> bool) {
        self.retire(|it, is_taken| is_taken && !is_in_use(it.sequence));
    }

    fn retire(&mut self, is_spent: impl Fn(&PeerId, bool) -> bool) {
        let spent = self
            .active
            .extract_if(.., |(id, is_taken)| is_spent(id, *is_taken));
        self.retiring
            .extend(spent.map(|(id, _)| (id.sequence, true)));
    }

    pub(crate) fn acknowledge(&mut self, sequence: u64) {
        self.retiring.retain(|&(it, _)| it != sequence);
    }

    pub(crate) fn resend(&mut self, sequence: u64) {
        for (it, is_due) in &mut self.retiring {
            *is_due |= *it == sequence;
        }
    }

    pub(crate) fn has_frames(&self) -> bool {
        self.retiring.iter().any(|&(_, is_due)| is_due)
    }

    pub(crate) fn put_frames(&mut self, out: &mut &mut [u8], ledger: &mut Ledger) {
        for (sequence, is_due) in &mut self.retiring {
            if *is_due && out.len() >= SMALL_FRAME {
                put_numbers([RETIRE_CONNECTION_ID, *sequence], out);
                ledger.carry(Carried::RetireId(*sequence));
                *is_due = false;
            }
        }
    }
}
