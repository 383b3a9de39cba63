//! How large the next record may be.
//!
//! A client can use nothing of a record until all of it has come. While TCP's window is small, a
//! 16 KiB record can take an extra round trip, so a transfer starts with records that fit one
//! packet, and moves on to large ones, which cost less.

use super::MAX_PLAINTEXT;
use std::time::{Duration, Instant};

/// A whole record that fits one packet on the internet, with IPv6 and TCP options.
pub(crate) const SMALL_RECORD_LEN: usize = 1400;
/// Data that goes in small records: more than TCP's first window of ten packets.
const SMALL_UNTIL: usize = 16 << 10;
/// Three packets.
const MEDIUM_RECORD_LEN: usize = 3 * SMALL_RECORD_LEN;
const MEDIUM_UNTIL: usize = 48 << 10;
/// After a pause this long, TCP has most likely shrunk its window again (RFC 5681, section 4.1).
const LONG_IDLE: Duration = Duration::from_secs(1);

/// How far the current transfer has come.
#[derive(Clone, Copy, Default)]
pub(super) struct RecordSizer {
    sent: usize,
    last_sent: Option<Instant>,
}

impl RecordSizer {
    /// Starts over if the connection has long been idle, and returns a copy to plan with.
    pub(super) fn at(&mut self, now: Instant) -> Self {
        if self.last_sent.is_some_and(|last| now - last >= LONG_IDLE) {
            *self = Self::default();
        }
        *self
    }

    /// The content that the next record may hold, counted as if it were sent.
    pub(super) fn next_content_len(&mut self, overhead: usize) -> usize {
        let len = match self.sent {
            ..SMALL_UNTIL => SMALL_RECORD_LEN - overhead,
            SMALL_UNTIL..MEDIUM_UNTIL => MEDIUM_RECORD_LEN - overhead,
            _ => MAX_PLAINTEXT,
        };
        self.sent = self.sent.saturating_add(len);
        len
    }

    pub(super) fn add(&mut self, len: usize, now: Instant) {
        *self = Self {
            sent: self.sent.saturating_add(len),
            last_sent: Some(now),
        };
    }
}
