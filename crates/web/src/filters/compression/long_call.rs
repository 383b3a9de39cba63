//! Which bodies are worth one long call of gzip, in place of slices.

use crate::handlers::files::encoding::ContentCoding;
use manyshake_budget::{Pressure, pressure};
use std::cell::Cell;

/// At the quickest levels, so much takes two milliseconds in one call, and half as long again in slices.
const LONGEST: usize = 512 << 10;
/// For all of a worker's responses, which may each get their last piece in the same turn.
const MOST_RESERVED: usize = 4 << 20;

thread_local!(static RESERVED: Cell<usize> = const { Cell::new(0) });

/// Lets a body be gathered for that.
pub struct LongCall {
    pub len: usize,
}

impl LongCall {
    pub fn reserve((coding, level): (ContentCoding, u8), len: u64) -> Option<Self> {
        let room = LONGEST.min(MOST_RESERVED - RESERVED.get());
        let is_quicker = coding == ContentCoding::Gzip && level <= 2;
        let len = len.try_into().ok().filter(|&len| len <= room)?;
        (is_quicker && pressure() == Pressure::Normal).then(|| {
            RESERVED.set(RESERVED.get() + len);
            Self { len }
        })
    }
}

impl Drop for LongCall {
    fn drop(&mut self) {
        RESERVED.set(RESERVED.get() - self.len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_gathers_only_so_much_and_only_for_quick_gzip() {
        let reserve =
            |level, len: usize| LongCall::reserve((ContentCoding::Gzip, level), len as u64);
        assert!(reserve(3, LONGEST).is_none() && reserve(2, LONGEST + 1).is_none());
        assert!(LongCall::reserve((ContentCoding::Zstd, 1), LONGEST as u64).is_none());
        let mut all = Vec::from_iter((0..256).filter_map(|_| reserve(2, LONGEST)));
        assert_eq!(all.len(), MOST_RESERVED / LONGEST);
        all.pop();
        assert!(reserve(1, LONGEST).is_some());
    }
}
