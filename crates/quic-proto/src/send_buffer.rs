//! The bytes of a stream, from when they are written until they are acknowledged.

use crate::range_set::{OffsetSet, RangeSet};
use bytes::{BufMut, Bytes};
use std::collections::VecDeque;
use std::ops::{Deref, Range};

/// Small writes are joined until they reach this, so that many make few chunks.
const JOINED_LEN: usize = 4 << 10;

/// Of the ranges that are lost, and of those that are acknowledged out of order. There may be one for
/// so many bytes that are held, within these bounds. Beyond that some bytes are sent again that have
/// arrived.
const BYTES_PER_RANGE: u64 = 8 << 10;
const MIN_RANGES: usize = 256;
const MAX_RANGES: usize = 4096;

/// Bytes to send.
pub enum Chunk {
    /// A few, which may be joined to those before them.
    Owned(Vec<u8>),
    /// Many, which are copied only into packets.
    Shared(Bytes),
}

impl Deref for Chunk {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

#[derive(Default)]
pub(crate) struct SendBuffer {
    /// Each with its offset.
    chunks: VecDeque<(u64, Chunk)>,
    /// The offset up to which it has been written.
    pub(crate) end: u64,
    /// The offset up to which it has been sent at least once.
    pub(crate) sent: u64,
    acknowledged: OffsetSet,
    lost: RangeSet,
}

impl SendBuffer {
    pub(crate) fn push(&mut self, chunk: Chunk) {
        let offset = self.end;
        self.end += chunk.len() as u64;
        match (self.chunks.back_mut(), chunk) {
            (_, chunk) if chunk.is_empty() => {}
            (Some((_, Chunk::Owned(last))), Chunk::Owned(more)) if last.len() < JOINED_LEN => {
                last.extend_from_slice(&more);
            }
            (_, chunk) => self.chunks.push_back((offset, chunk)),
        }
    }

    /// The bytes that have never been sent.
    pub(crate) fn unsent(&self) -> u64 {
        self.end - self.sent
    }

    /// The bytes that have been sent, and must still be kept.
    pub(crate) fn held(&self) -> u64 {
        self.sent - self.acknowledged.contiguous
    }

    /// The first range that is to be sent again.
    pub(crate) fn first_lost(&self) -> Option<Range<u64>> {
        self.lost.first().cloned()
    }

    /// Appends `len` bytes from `offset`, where [`Self::first_lost`] or the unsent bytes start.
    #[inline(always)]
    pub(crate) fn send(&mut self, offset: u64, len: usize, out: &mut &mut [u8]) {
        let (mut at, end) = (offset, offset + len as u64);
        let mut position = self.chunks_up_to(offset);
        while at < end {
            let (start, chunk) = &self.chunks[position - 1];
            let to = chunk.len().min((end - start) as usize);
            out.put_slice(&chunk[(at - start) as usize..to]);
            (at, position) = (start + to as u64, position + 1);
        }
        if offset < self.sent {
            self.lost.remove_below(end);
        }
        self.sent = self.sent.max(end);
    }

    /// The rest of the chunk with the byte at `offset`, behind the `before` bytes ahead of that one,
    /// if it has those too.
    pub(crate) fn view(&self, offset: u64, before: usize) -> Option<&[u8]> {
        let (start, chunk) = &self.chunks[self.chunks_up_to(offset).checked_sub(1)?];
        chunk.get(((offset - start) as usize).checked_sub(before)?..)
    }

    /// How many chunks start at `offset` or before.
    #[inline(always)]
    fn chunks_up_to(&self, offset: u64) -> usize {
        // New bytes are in the last few chunks, and lost ones may be in any.
        if offset < self.sent {
            return self.chunks.partition_point(|(start, _)| *start <= offset);
        }
        let later = self.chunks.iter().rev();
        self.chunks.len() - later.take_while(|(start, _)| *start > offset).count()
    }

    pub(crate) fn acknowledge(&mut self, range: Range<u64>) {
        if self.acknowledged.gaps() >= self.most_ranges() && !self.acknowledged.touches(&range) {
            return self.lose(range);
        }
        self.acknowledged.add(range);
        let contiguous = self.acknowledged.contiguous;
        let is_spent =
            |(start, chunk): &mut (u64, Chunk)| *start + chunk.len() as u64 <= contiguous;
        while self.chunks.pop_front_if(is_spent).is_some() {}
        self.lost.remove_below(contiguous);
    }

    pub(crate) fn lose(&mut self, range: Range<u64>) {
        let start = range.start.max(self.acknowledged.contiguous);
        self.lost.insert(start..range.end);
        if let [_, .., before, last] = &self.lost[..]
            && self.lost.len() > self.most_ranges()
        {
            self.lost.insert(before.start..last.end);
        }
    }

    fn most_ranges(&self) -> usize {
        ((self.held() / BYTES_PER_RANGE) as usize).clamp(MIN_RANGES, MAX_RANGES)
    }

    /// Frees its room if it holds nothing.
    pub(crate) fn trim(&mut self) {
        if self.chunks.is_empty() {
            self.chunks = VecDeque::new();
        }
    }
}
