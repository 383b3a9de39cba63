//! Chooses whose data goes next on a connection (RFC 9218, section 10). HTTP/2 uses it too.

use std::collections::VecDeque;

/// What an incremental stream sends before an equal gets its turn.
const TURN_LEN: usize = 16 << 10;

/// A stream's priority. The lowest is sent first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// 0 is the most urgent.
    pub urgency: u8,
    /// Such equals take turns. The others go in the order of their numbers.
    pub is_incremental: bool,
}

/// The streams that have data to send, and the window for some.
#[derive(Default)]
pub struct Scheduler {
    queue: VecDeque<(Rank, u64)>,
    /// What the next stream has sent in its turn.
    turn: usize,
}

impl Scheduler {
    /// Adds a stream, which must not be here already.
    #[inline]
    pub fn push(&mut self, rank: Rank, id: u64) {
        let key = (rank, if rank.is_incremental { u64::MAX } else { id });
        let position = self.queue.partition_point(|&entry| entry < key);
        self.queue.insert(position, (rank, id));
    }

    /// Takes a stream out, if it is here.
    pub fn remove(&mut self, id: u64) {
        self.queue.retain(|entry| entry.1 != id);
    }

    /// The stream that is to send.
    #[inline]
    pub fn peek(&self) -> Option<(Rank, u64)> {
        self.queue.front().copied()
    }

    /// How much that stream may send before it is another's turn.
    #[inline]
    pub fn turn_left(&self) -> usize {
        match (self.queue.front(), self.queue.get(1)) {
            (Some((rank, _)), Some((next, _))) if rank.is_incremental && rank == next => {
                TURN_LEN.saturating_sub(self.turn)
            }
            _ => usize::MAX,
        }
    }

    /// That stream has sent `len` bytes. It leaves unless it `has_more` that it may send.
    #[inline]
    pub fn advance(&mut self, len: usize, has_more: bool) {
        self.turn += len;
        if !has_more || self.turn >= TURN_LEN {
            self.turn = 0;
            if let Some((rank, id)) = self.queue.pop_front().filter(|_| has_more) {
                self.push(rank, id);
            }
        }
    }

    /// Frees the room that busier times have left.
    pub fn trim(&mut self) {
        self.queue.shrink_to_fit();
    }
}
