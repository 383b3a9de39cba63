//! Puts the bytes of a stream back in order.
//!
//! They are copied to their places in one buffer. So its size follows the flow-control window
//! that they use up, however they were cut into frames.

use crate::range_set::OffsetSet;

/// There may be one gap for so many bytes that the buffer spans, within these bounds. Each costs
/// memory, and time for every later frame.
const BYTES_PER_GAP: usize = 4 << 10;
const MIN_GAPS: usize = 512;
const MAX_GAPS: usize = 4096;

#[derive(Default)]
pub(crate) struct Assembler {
    bytes: Vec<u8>,
    /// The offset of `bytes[0]`.
    base: u64,
    /// The offset up to which it has been read.
    pub(crate) taken: u64,
    arrived: OffsetSet,
}

impl Assembler {
    /// The caller has checked that `data` ends within a window of [`Self::taken`]. Returns false if
    /// it would leave too many gaps, and so is not kept.
    pub(crate) fn insert(&mut self, offset: u64, data: &[u8]) -> bool {
        let range = offset.max(self.arrived.contiguous)..offset + data.len() as u64;
        if range.is_empty() {
            return true;
        }
        let most_gaps = (self.bytes.len() / BYTES_PER_GAP).clamp(MIN_GAPS, MAX_GAPS);
        if self.arrived.gaps() >= most_gaps && !self.arrived.touches(&range) {
            return false;
        }
        let data = &data[(range.start - offset) as usize..];
        let at = (range.start - self.base) as usize;
        if self.bytes.len() < at {
            self.bytes.resize(at, 0);
        }
        let (inside, beyond) = data.split_at(data.len().min(self.bytes.len() - at));
        self.bytes[at..at + inside.len()].copy_from_slice(inside);
        self.bytes.extend_from_slice(beyond);
        self.arrived.add(range);
        true
    }

    /// The bytes that can be read.
    pub(crate) fn readable(&self) -> u64 {
        self.arrived.contiguous - self.taken
    }

    /// The next bytes in order: `most` at most, and at least one.
    pub(crate) fn read(&mut self, most: usize) -> Option<Vec<u8>> {
        let len = most.max(1).min(self.readable() as usize);
        if len == 0 {
            return None;
        }
        let from = (self.taken - self.base) as usize;
        self.taken += len as u64;
        if len == self.bytes.len() {
            self.base = self.taken;
            return Some(std::mem::take(&mut self.bytes));
        }
        let (part, rest) = self.bytes[from..].split_at(len);
        let part = part.to_vec();
        if rest.len() <= self.bytes.len() / 2 {
            (self.bytes, self.base) = (rest.to_vec(), self.taken);
        }
        Some(part)
    }

    /// Whether it holds nothing that has yet to be read.
    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_parts_in_any_order_give_the_stream_and_free_what_is_read() {
        let mut random = fastrand::Rng::with_seed(2);
        let stream: Vec<u8> = (0..20_000).map(|_| random.u8(..)).collect();
        let (mut assembler, mut read) = (Assembler::default(), Vec::new());
        while read.len() < stream.len() {
            let start = (read.len() + random.usize(..400)).saturating_sub(100);
            let part = stream.get(start..stream.len().min(start + random.usize(..100)));
            assert!(assembler.insert(start as u64, part.unwrap_or(&[])));
            read.extend(assembler.read(random.usize(..200)).unwrap_or_default());
            assert!(assembler.bytes.capacity() <= 4 * 400);
        }
        assert!(read == stream && assembler.is_empty());
    }

    #[test]
    fn gaps_are_limited() {
        let mut assembler = Assembler::default();
        let taken = (1..1000).take_while(|place| assembler.insert(2 * place, b"x"));
        assert_eq!(taken.count(), MIN_GAPS);
        assert!(assembler.insert(3, b"x") && assembler.insert(2000, b"x"));
    }
}
