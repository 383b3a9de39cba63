//! Cuts the slices that are to be sent into the contents of records.
//!
//! A cipher can read a record's content from where it lies, but for its last few bytes. So a long
//! slice starts a record of its own, and the framing that follows it, such as the next HTTP/2 frame
//! header, ends that record.

use std::io::IoSlice;

/// To copy a shorter slice costs less than one more record.
const LONG_SLICE: usize = 8 << 10;

/// The bytes that have yet to go into a record.
pub(super) struct Plaintext<'a> {
    /// Empty only if nothing is left.
    current: &'a [u8],
    later: &'a [IoSlice<'a>],
}

impl<'a> Plaintext<'a> {
    pub(super) fn new(slices: &'a [IoSlice<'a>]) -> Self {
        let mut new = Self {
            current: &[],
            later: slices,
        };
        new.take(0);
        new
    }

    /// The start of a record with `room` bytes, if it is long enough to be sealed where it lies.
    pub(super) fn take_uncopied(&mut self, room: usize) -> &'a [u8] {
        match self.current.len() >= LONG_SLICE {
            true => self.take(room),
            false => &[],
        }
    }

    /// Fills `rest`, and returns how many bytes that took. It stops before a long slice.
    pub(super) fn copy_into(&mut self, rest: &mut [u8]) -> usize {
        let mut len = 0;
        while len < rest.len() && (1..LONG_SLICE).contains(&self.current.len()) {
            let part = self.take(rest.len() - len);
            rest[len..][..part.len()].copy_from_slice(part);
            len += part.len();
        }
        len
    }

    /// Up to `limit` bytes of the current slice.
    fn take(&mut self, limit: usize) -> &'a [u8] {
        let taken;
        (taken, self.current) = self.current.split_at(limit.min(self.current.len()));
        while let ([], [next, later @ ..]) = (self.current, self.later) {
            (self.current, self.later) = (next, later);
        }
        taken
    }
}
