//! Notices when packets that counted as lost were only late, and then waits longer (RFC 9002,
//! section 6.1).

use std::ops::Range;

/// Section 6.1.1.
const PACKET_THRESHOLD: u64 = 3;
const MAX_PACKETS: u64 = 128;
/// Beyond this many losses at once, they are taken to be real.
const MAX_TRACKED: usize = 64;

pub(crate) struct Reordering {
    /// A packet is lost once one is acknowledged that is this much later.
    pub(crate) packets: u64,
    /// Or this many eighths of a round trip after it was sent (section 6.1.2).
    pub(crate) eighths: u32,
    /// The losses for which the window was last narrowed.
    declared_lost: Vec<u64>,
    /// Whether those are the whole reason.
    are_all: bool,
}

impl Default for Reordering {
    fn default() -> Self {
        Self {
            packets: PACKET_THRESHOLD,
            eighths: 9,
            declared_lost: Vec::new(),
            are_all: false,
        }
    }
}

impl Reordering {
    /// The window is narrowed anew.
    pub(crate) fn start_over(&mut self, is_for_losses: bool) {
        (self.declared_lost, self.are_all) = (Vec::new(), is_for_losses);
    }

    pub(crate) fn note_loss(&mut self, number: u64) {
        match self.declared_lost.len() {
            ..MAX_TRACKED => self.declared_lost.push(number),
            _ => self.are_all = false,
        }
    }

    /// Takes a range of an ACK frame. Returns whether the window was narrowed for nothing.
    pub(crate) fn acknowledge(&mut self, range: &Range<u64>, largest: u64) -> bool {
        let late = self
            .declared_lost
            .extract_if(.., |number| range.contains(number));
        let Some(earliest) = late.min() else {
            return false;
        };
        self.packets = self.packets.max(largest - earliest + 1).min(MAX_PACKETS);
        if !(self.declared_lost.is_empty() && std::mem::take(&mut self.are_all)) {
            return false;
        }
        self.eighths = (self.eighths + 2).min(16);
        true
    }
}
