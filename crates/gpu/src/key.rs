//! Private keys, in the form that the kernels read.

use manyshake_kernels::rsa::{self, Size};
use std::fmt;
use zeroize::Zeroizing;

/// A private key, wiped on drop. A GPU's memory holds a copy only during a batch that uses it.
pub struct GpuKey {
    size: Size,
    pub(crate) public_exponent_bits: u32,
    /// `Key` in `cuda/rsa.cu`.
    pub(crate) words: Zeroizing<Vec<u32>>,
}

impl GpuKey {
    /// Converts a key, in time that depends only on its size.
    pub fn new(key: &rsa::Key) -> Self {
        let words = key.to_words();
        assert_eq!(size_of_val(&words[..]), Self::bytes(key.size()));
        Self {
            size: key.size(),
            public_exponent_bits: key.public_exponent().ilog2() + 1,
            words,
        }
    }

    /// The size of this key.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The length of `words`: seven numbers as long as a prime, and four words.
    pub(crate) const fn bytes(size: Size) -> usize {
        7 * size.bytes() / 2 + 4 * size_of::<u32>()
    }
}

impl fmt::Debug for GpuKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut key = f.debug_struct("GpuKey");
        key.field("size", &self.size).finish_non_exhaustive()
    }
}
