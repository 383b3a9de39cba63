//! The packets that have come at one level, and when to say so (RFC 9000, section 13.2).

use crate::frame::{ACK, ACK_ECN};
use crate::range_set::RangeSet;
use crate::transport_parameters::DEFAULT_DELAY_EXPONENT;
use crate::wire::{put_varints, varint_len};
use std::time::{Duration, Instant};

/// Packets that are older than this many gaps are dropped, since they might be duplicates.
const MAX_RANGES: usize = 48;
/// Holds an ACK frame with one range and its ECN counts.
pub(crate) const MIN_ACK_ROOM: usize = 2 + 6 * 8;

/// For one packet. With a timer that is late, it stays within the 25 ms that we promise.
const LONG_DELAY: Duration = Duration::from_millis(20);
/// For a few, which a response may soon acknowledge at no cost.
const SHORT_DELAY: Duration = Duration::from_millis(1);
/// This many are acknowledged at once. It is what a client may send at the start.
const MAX_WAITING: u32 = 10;

#[derive(Default)]
pub(crate) struct AckTracker {
    numbers: RangeSet,
    /// What is below has been forgotten.
    floor: u64,
    /// The client knows that we have what we have below this.
    known: u64,
    largest_came: Option<Instant>,
    /// ECT(0), ECT(1) and CE.
    marks: [u64; 3],
    /// Packets that must be acknowledged.
    waiting: u32,
    /// Whether any packet has come since the last ACK.
    pub(crate) has_new: bool,
    /// Whether an ACK is to be sent, even by itself.
    pub(crate) is_due: bool,
    pub(crate) deadline: Option<Instant>,
}

/// How soon a packet is to be acknowledged.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AckUrgency {
    None,
    Usual,
    AtOnce,
}

impl AckTracker {
    /// The number after the largest.
    pub(crate) fn expected(&self) -> u64 {
        self.numbers.last().map_or(0, |range| range.end)
    }

    pub(crate) fn is_duplicate(&self, number: u64) -> bool {
        number < self.expected() && (number < self.floor || self.numbers.has(number))
    }

    /// `ecn` is the two bits of the IP header.
    pub(crate) fn note(&mut self, number: u64, ecn: u8, urgency: AckUrgency, now: Instant) {
        const CE: u8 = 0b11;
        let is_in_order = number == self.expected();
        if number >= self.expected() {
            self.largest_came = Some(now);
        }
        self.numbers.insert(number..number + 1);
        if self.numbers.len() > MAX_RANGES {
            self.floor = self.numbers[0].end;
            self.numbers.remove_below(self.floor);
        }
        match ecn {
            0b10 => self.marks[0] += 1,
            0b01 => self.marks[1] += 1,
            CE => self.marks[2] += 1,
            _ => {}
        }
        (self.has_new, self.known) = (true, self.known.min(number));
        if urgency == AckUrgency::None || self.is_due {
            return;
        }
        self.waiting += 1;
        if urgency == AckUrgency::AtOnce || !is_in_order || ecn == CE || self.waiting >= MAX_WAITING
        {
            (self.is_due, self.deadline) = (true, None);
        } else {
            let deadline = now + [LONG_DELAY, SHORT_DELAY][usize::from(self.waiting > 1)];
            self.deadline = Some(self.deadline.map_or(deadline, |it| it.min(deadline)));
        }
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        self.is_due |= self.deadline.take_if(|deadline| *deadline <= now).is_some();
    }

    /// The client has had an ACK whose largest number was this (section 13.2.4).
    pub(crate) fn confirm(&mut self, largest: u64) {
        // Otherwise a late packet may be waiting to be reported.
        if !self.has_new {
            self.known = self.known.max(largest);
        }
    }

    /// Appends an ACK frame with as many ranges as fit, and returns its largest number. `out`
    /// has [`MIN_ACK_ROOM`].
    pub(crate) fn put_ack(&mut self, now: Instant, out: &mut &mut [u8]) -> Option<u64> {
        let (top, _) = self.numbers.split_last()?;
        let pairs = (self.numbers.windows(2).rev()).take_while(|two| two[0].end > self.known);
        let pairs = pairs.map(|two| [two[1].start - two[0].end - 1, two[0].end - two[0].start - 1]);
        let mut room = out.len() - MIN_ACK_ROOM;
        let fits = |&[gap, len]: &[u64; 2]| {
            let left = room.checked_sub(varint_len(gap) + varint_len(len));
            left.inspect(|&left| room = left).is_some()
        };
        let count = pairs.clone().take_while(fits).count();
        let has_marks = self.marks != [0; 3];
        let kind = if has_marks { ACK_ECN } else { ACK };
        let delay =
            now.duration_since(self.largest_came?).as_micros() as u64 >> DEFAULT_DELAY_EXPONENT;
        let largest = top.end - 1;
        put_varints(
            [kind, largest, delay, count as u64, largest - top.start],
            out,
        );
        pairs.take(count).for_each(|pair| put_varints(pair, out));
        if has_marks {
            put_varints(self.marks, out);
        }
        (self.waiting, self.has_new, self.is_due, self.deadline) = (0, false, false, None);
        Some(largest)
    }
}
