//! Chooses whose data goes next on a connection (RFC 9218, section 10). HTTP/2 uses it too.
//!
//! The most urgent streams go first. Among those, the incremental ones take turns with each other,
//! and the rest go in order; each of the two kinds gets half of the turns. Long downloads stand in
//! a queue of their own, which gets every other turn unless more urgent streams are waiting.

use std::collections::VecDeque;

/// What a stream sends before another gets its turn.
/// On HTTP/2 that is one frame, and one TLS record.
const TURN_LEN: usize = (16 << 10) - 16;

/// A stream's priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// It is so long that even less urgent streams are not to wait for its end.
    pub is_bulk: bool,
    /// 0 is the most urgent.
    pub urgency: u8,
    /// Such equals take turns. The others go in the order of their numbers.
    pub is_incremental: bool,
}

/// The streams that have data to send, and the window for some.
#[derive(Default)]
pub struct Scheduler {
    /// In the order of their ranks.
    queue: VecDeque<(Rank, u64)>,
    /// What has been sent in this turn.
    sent: u32,
    /// Its lowest bit chooses between bulk and the rest, and the next between the two kinds.
    turn: u8,
}

impl Scheduler {
    /// Adds a stream, which must not be here already.
    #[inline]
    pub fn push(&mut self, rank: Rank, id: u64) {
        let key = (rank, if rank.is_incremental { u64::MAX } else { id });
        if self.queue.back().is_none_or(|&last| last < key) {
            return self.queue.push_back((rank, id));
        }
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
        self.queue.get(self.position(self.turn)).copied()
    }

    /// How much that stream may send before it is another's turn.
    #[inline]
    pub fn turn_left(&self) -> usize {
        let (Some((first, _)), Some((second, _))) = (self.queue.front(), self.queue.get(1)) else {
            return usize::MAX;
        };
        match first.is_incremental && first == second || self.position(0b11) > 0 {
            true => TURN_LEN - self.sent as usize,
            false => usize::MAX,
        }
    }

    /// That stream has sent `len` bytes. It leaves unless it `has_more` that it may send.
    #[inline]
    pub fn advance(&mut self, len: usize, has_more: bool) {
        let sent = self.sent as usize + len;
        if has_more && sent < TURN_LEN {
            return self.sent = sent as u32;
        }
        let entry = match self.position(self.turn) {
            0 => self.queue.pop_front(),
            position => self.queue.remove(position),
        };
        (self.sent, self.turn) = (0, self.turn.wrapping_add(1));
        if let Some((rank, id)) = entry.filter(|_| has_more) {
            self.push(rank, id);
        }
    }

    /// Frees the room that busier times have left.
    pub fn trim(&mut self) {
        self.queue.shrink_to_fit();
    }

    /// Where the stream stands that has `turn`.
    #[inline]
    fn position(&self, turn: u8) -> usize {
        match (self.queue.front(), self.queue.back()) {
            (Some(first), Some(last)) if first.0 != last.0 => self.position_among_unequals(turn),
            _ => 0,
        }
    }

    fn position_among_unequals(&self, turn: u8) -> usize {
        let rank_at = |position| self.queue.get(position).map(|entry: &(Rank, u64)| entry.0);
        let bulk = self.queue.partition_point(|entry| !entry.0.is_bulk);
        let is_due = |rank: Rank| turn & 0b01 != 0 && rank.urgency <= self.queue[0].0.urgency;
        let first = if rank_at(bulk).is_some_and(is_due) {
            bulk
        } else {
            0
        };
        let incremental = Rank {
            is_incremental: true,
            ..self.queue[first].0
        };
        let position = self.queue.partition_point(|entry| entry.0 < incremental);
        match turn & 0b10 != 0 && rank_at(position) == Some(incremental) {
            true => position,
            false => first,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 24 turns each stream gets. Each is an urgency, with `i` and `b` for its flags.
    fn shares<const N: usize>(streams: [&str; N]) -> [usize; N] {
        let (mut scheduler, mut sent) = (Scheduler::default(), [0; N]);
        for (id, text) in (0..).zip(streams) {
            let rank = Rank {
                is_bulk: text.contains('b'),
                urgency: text[..1].parse().unwrap(),
                is_incremental: text.contains('i'),
            };
            scheduler.push(rank, id);
        }
        while let left @ 1.. = 24 * TURN_LEN - sent.iter().sum::<usize>() {
            let len = scheduler.turn_left().min(left);
            sent[scheduler.peek().unwrap().1 as usize] += len;
            scheduler.advance(len, true);
        }
        sent.map(|len| len / TURN_LEN)
    }

    #[test]
    fn neither_kind_starves_the_other_within_an_urgency() {
        assert_eq!(shares(["3", "3", "3i", "3i", "4i"]), [12, 0, 6, 6, 0]);
        assert_eq!(shares(["3i", "2", "2"]), [0, 24, 0]);
    }

    #[test]
    fn bulk_shares_with_all_but_the_more_urgent() {
        assert_eq!(shares(["0bi", "3", "3i", "4"]), [12, 6, 6, 0]);
        assert_eq!(shares(["3b", "3b", "3"]), [12, 0, 12]);
        assert_eq!(shares(["3b", "2"]), [0, 24]);
        assert_eq!(shares(["3b", "2", "2i"]), [0, 12, 12]);
    }
}
