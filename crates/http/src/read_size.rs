//! How much of a response is read at once, on a connection that may carry many.
//!
//! A read from a backend costs an acknowledgement and often a wake-up, so large pieces save CPU time.
//! But each response that a slow client holds up keeps one.

use crate::read_buffer::READ_LEN;
use std::task::Poll;

/// Beyond this many responses, each gets small pieces.
pub(crate) const FEW: usize = 8;
/// For a lone response to a fast client.
pub(crate) const LARGE: usize = 240 << 10;

/// `burst` is what the client can be expected to take of this response without a pause.
pub(crate) fn hint(responses: usize, burst: impl FnOnce() -> usize) -> usize {
    manyshake_budget::read_size(match (responses <= 1).then(burst) {
        Some(burst) if burst >= 2 * LARGE => 2 * LARGE,
        Some(burst) if burst >= LARGE => LARGE,
        _ if responses <= FEW => 112 << 10,
        _ => 32 << 10,
    })
}

/// The same for an HTTP/1 peer, which is sent one body at a time.
#[derive(Default)]
pub(crate) struct Http1Hint {
    has_sent: bool,
    /// It has not taken its last piece at once.
    pub(crate) is_behind: bool,
}

impl Http1Hint {
    pub(crate) fn on_send(&mut self) {
        (self.has_sent, self.is_behind) = (true, false);
    }

    pub(crate) fn on_flush<T>(&mut self, flush: &Poll<T>) {
        self.is_behind |= flush.is_pending();
    }

    pub(crate) fn get(&self) -> usize {
        let is_keeping_up = self.has_sent && !self.is_behind;
        manyshake_budget::read_size(if is_keeping_up { LARGE } else { READ_LEN })
    }
}
