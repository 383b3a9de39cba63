//! Sets of packet numbers and of stream offsets.

use std::ops::{Deref, Range};

/// In order, with a gap between each two.
#[derive(Debug, Default)]
pub(crate) struct RangeSet(Vec<Range<u64>>);

impl RangeSet {
    pub(crate) fn insert(&mut self, new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let first = self.0.partition_point(|range| range.end < new.start);
        let after = self.0.partition_point(|range| range.start <= new.end);
        if first == after {
            return self.0.insert(first, new);
        }
        self.0[first] = new.start.min(self.0[first].start)..new.end.max(self.0[after - 1].end);
        self.0.drain(first + 1..after);
    }

    pub(crate) fn has(&self, number: u64) -> bool {
        let position = self.0.partition_point(|range| range.end <= number);
        (self.0.get(position)).is_some_and(|range| range.start <= number)
    }

    pub(crate) fn remove_below(&mut self, floor: u64) {
        if self.0.is_empty() {
            return;
        }
        let below = self.0.partition_point(|range| range.end <= floor);
        self.0.drain(..below);
        match self.0.first_mut() {
            Some(first) => first.start = first.start.max(floor),
            None => self.0 = Vec::new(),
        }
    }
}

impl Deref for RangeSet {
    type Target = [Range<u64>];

    fn deref(&self) -> &[Range<u64>] {
        &self.0
    }
}

/// The parts of a stream that have arrived. While they come in order, it allocates nothing.
#[derive(Debug, Default)]
pub(crate) struct OffsetSet {
    /// Nothing is missing below this.
    pub(crate) contiguous: u64,
    beyond: RangeSet,
}

impl OffsetSet {
    pub(crate) fn add(&mut self, range: Range<u64>) {
        if range.start > self.contiguous {
            return self.beyond.insert(range);
        }
        self.contiguous = self.contiguous.max(range.end);
        let joined = (self.beyond).partition_point(|it| it.start <= self.contiguous);
        if let Some(last) = self.beyond[..joined].last() {
            self.contiguous = self.contiguous.max(last.end);
            self.beyond.remove_below(self.contiguous);
        }
    }

    /// Whether adding `range` would make no new hole.
    pub(crate) fn touches(&self, range: &Range<u64>) -> bool {
        let next = self.beyond.partition_point(|it| it.end < range.start);
        range.start <= self.contiguous
            || self
                .beyond
                .get(next)
                .is_some_and(|it| it.start <= range.end)
    }

    pub(crate) fn gaps(&self) -> usize {
        self.beyond.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_agree_with_an_array_of_flags() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut ranges, mut progress) = (RangeSet::default(), OffsetSet::default());
            let (mut kept, mut added) = ([false; 70], [false; 70]);
            for _ in 0..30 {
                let start = random.usize(..60);
                let end = start + random.usize(..8);
                ranges.insert(start as u64..end as u64);
                progress.add(start as u64..end as u64);
                kept[start..end].fill(true);
                added[start..end].fill(true);
                if random.u8(..8) == 0 {
                    ranges.remove_below(start as u64 / 2);
                    kept[..start / 2].fill(false);
                }
                assert!((0..70).all(|number| ranges.has(number) == kept[number as usize]));
                assert!(ranges.windows(2).all(|two| two[0].end < two[1].start));
                let contiguous = added.iter().take_while(|&&flag| flag).count();
                let gaps = added.windows(2).filter(|two| **two == [false, true]);
                assert_eq!(progress.contiguous, contiguous as u64);
                assert_eq!(progress.gaps(), gaps.count());
            }
        }
    }
}
