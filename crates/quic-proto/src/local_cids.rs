//! The connection IDs that we give a client, so that it can move unlinked (RFC 9000, section 5.1).

use crate::error::{Result, violation};
use crate::frame::{NEW_CONNECTION_ID, SMALL_FRAME};
use crate::recovery::{SentFrame, SentPackets};
use crate::wire::put_varints;
use crate::{CID_LEN, CidGenerator, ConnectionId, MAX_CIDS};
use bytes::BufMut;

const MAX_ACTIVE: u64 = 4;

pub(crate) struct LocalCids {
    pub(crate) issuer: Box<dyn CidGenerator>,
    /// The one of the handshake.
    pub(crate) first: ConnectionId,
    /// Sequence numbers, each with whether it is to be sent again.
    active: Vec<(u32, bool)>,
    issued: u32,
    /// How many the client is to have.
    wanted: usize,
}

impl LocalCids {
    pub(crate) fn new(issuer: Box<dyn CidGenerator>, first: ConnectionId) -> Self {
        Self {
            issuer,
            first,
            active: vec![(0, false)],
            issued: 1,
            wanted: 1,
        }
    }

    pub(crate) fn set_limit(&mut self, limit: u64) {
        self.wanted = limit.min(MAX_ACTIVE) as usize;
    }

    pub(crate) fn retire(&mut self, sequence: u64) -> Result<()> {
        if sequence >= self.issued.into() {
            return violation("an ID is retired that was never issued");
        }
        self.active.retain(|&(it, _)| u64::from(it) != sequence);
        Ok(())
    }

    pub(crate) fn resend(&mut self, sequence: u32) {
        for (it, is_due) in &mut self.active {
            *is_due |= *it == sequence;
        }
    }

    pub(crate) fn has_frames(&self) -> bool {
        self.is_short() || self.active.iter().any(|&(_, is_due)| is_due)
    }

    /// An ID is issued only here, so a client that retires many gets no more than we can send.
    pub(crate) fn put_frames(&mut self, out: &mut &mut [u8], sent: &mut SentPackets) {
        while self.is_short() {
            self.active.push((self.issued, true));
            self.issued += 1;
        }
        for (sequence, is_due) in &mut self.active {
            if *is_due && out.len() >= SMALL_FRAME + CID_LEN + 16 {
                let (id, token) = self.issuer.id(*sequence);
                put_varints([NEW_CONNECTION_ID, (*sequence).into(), 0], out);
                ConnectionId::from(id).put(out);
                out.put_slice(&token);
                sent.push_frame(SentFrame::NewCid(*sequence));
                *is_due = false;
            }
        }
    }

    fn is_short(&self) -> bool {
        self.active.len() < self.wanted && self.issued < MAX_CIDS
    }
}
