//! The connection IDs that a client gives us, one for each of its addresses (RFC 9000, section 5.1).

use crate::error::{CONNECTION_ID_LIMIT_ERROR, Result, fail, violation};
use crate::frame::{NewCid, RETIRE_CONNECTION_ID, SMALL_FRAME};
use crate::range_set::RangeSet;
use crate::recovery::{SentFrame, SentPackets};
use crate::wire::put_varints;
use crate::{ConnectionId, ResetToken};

/// One for each path that we keep, and a spare.
pub(crate) const MAX_REMOTE_CIDS: usize = 4;
/// Of retirements that are not acknowledged (section 5.1.2), and of gaps in the sequence.
const MAX_PENDING: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct RemoteCid {
    pub(crate) sequence: u64,
    pub(crate) id: ConnectionId,
    /// A client's first ID has none (section 10.3).
    pub(crate) reset_token: Option<ResetToken>,
}

pub(crate) struct RemoteCids {
    /// Each with whether a path has had it.
    active: Vec<(RemoteCid, bool)>,
    seen: RangeSet,
    retire_below: u64,
    /// Sequence numbers, each with whether its frame is to be sent.
    retiring: Vec<(u64, bool)>,
}

impl RemoteCids {
    pub(crate) fn new(first: RemoteCid) -> Self {
        let mut seen = RangeSet::default();
        seen.insert(0..1);
        Self {
            active: vec![(first, true)],
            seen,
            retire_below: 0,
            retiring: Vec::new(),
        }
    }

    /// Section 19.15. Afterwards the paths' IDs must be [renewed](Self::renew).
    pub(crate) fn add(&mut self, new: &NewCid) -> Result<()> {
        let NewCid { sequence, id, .. } = *new;
        if self.active.iter().any(|(it, _)| it.id.is_empty()) {
            return violation("a new ID from a client that uses none");
        }
        if !self.seen.has(sequence) {
            self.seen.insert(sequence..sequence + 1);
            let reset_token = Some(new.reset_token);
            self.active.push((
                RemoteCid {
                    sequence,
                    id,
                    reset_token,
                },
                false,
            ));
        }
        let floor = self.retire_below.max(new.retire_below);
        self.retire_below = floor;
        self.retire(|it, _| it.sequence < floor);
        let loose_ends = self.retiring.len().max(self.seen.len());
        match (1..=MAX_REMOTE_CIDS).contains(&self.active.len()) && loose_ends <= MAX_PENDING {
            true => Ok(()),
            false => fail(CONNECTION_ID_LIMIT_ERROR, "too many connection IDs"),
        }
    }

    /// One that no path has had.
    pub(crate) fn take_spare(&mut self) -> Option<RemoteCid> {
        // An onlooker can forward packets from ever new addresses, and must not run us into the limit.
        if self.retiring.len() >= MAX_PENDING / 2 {
            return None;
        }
        let (id, is_taken) = self.active.iter_mut().find(|(_, is_taken)| !is_taken)?;
        *is_taken = true;
        Some(*id)
    }

    /// Replaces `id` if the client has asked for that.
    pub(crate) fn renew(&mut self, id: &mut RemoteCid) {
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

    fn retire(&mut self, is_spent: impl Fn(&RemoteCid, bool) -> bool) {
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

    pub(crate) fn put_frames(&mut self, out: &mut &mut [u8], sent: &mut SentPackets) {
        for (sequence, is_due) in &mut self.retiring {
            if *is_due && out.len() >= SMALL_FRAME {
                put_varints([RETIRE_CONNECTION_ID, *sequence], out);
                sent.push_frame(SentFrame::RetireCid(*sequence));
                *is_due = false;
            }
        }
    }
}
