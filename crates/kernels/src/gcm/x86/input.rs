//! Where counter mode finds its input: in the place of its output, or apart from it.

use super::partial;
use super::vector::Cpu;
use super::xmm::{Aesni, Xmm};
use crate::gcm::{BLOCK_LEN, Block, Source};

/// The input from some block of a text on.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    InPlace,
    Apart {
        bytes: &'a [u8],
        /// What must be XORed into their first block.
        patch: Xmm,
        /// What is to be fetched into the cache.
        later: *const u8,
    },
}

impl<'a> Input<'a> {
    /// The bytes that `text` keeps must lie within its first block, and that must not be its last.
    #[inline(always)]
    pub fn apart(cpu: Aesni, source: Source<'a>, text: &[u8]) -> Self {
        source.check_len(text);
        let Source { bytes, kept, later } = source;
        assert!(text.len() > BLOCK_LEN && kept <= BLOCK_LEN);
        let difference = partial::load(cpu, bytes) ^ partial::load(cpu, text);
        Self::Apart {
            bytes,
            patch: partial::truncate(cpu, difference, kept),
            later,
        }
    }

    /// What follows the first `blocks`.
    #[inline(always)]
    pub fn after(self, blocks: usize) -> Self {
        match self {
            Self::Apart {
                bytes,
                patch,
                later,
            } if blocks > 0 => Self::Apart {
                bytes: &bytes[blocks * BLOCK_LEN..],
                patch: patch.zeroed(),
                later,
            },
            same => same,
        }
    }

    /// The vector at `index`, counted in vectors. `output` starts at the same block.
    #[inline(always)]
    pub fn load<C: Cpu>(self, cpu: C, output: &[Block], index: usize) -> C::Vector {
        let Self::Apart { bytes, patch, .. } = self else {
            return cpu.load(output, index);
        };
        let vector = cpu.load(&bytes.as_chunks().0[..output.len()], index);
        match index {
            0 => vector ^ cpu.widen(patch),
            _ => vector,
        }
    }

    /// The bytes themselves, if they lie apart. They have no patch, so this is not for the start of
    /// a text.
    #[inline(always)]
    pub fn bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::InPlace => None,
            Self::Apart { bytes, .. } => Some(bytes),
        }
    }
}
