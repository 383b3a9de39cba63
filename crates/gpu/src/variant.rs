//! The kernels in `cuda/rsa.cu`: two for each key size.

use manyshake_kernels::rsa::Size;
use std::ffi::CStr;

/// Every key size, in the order of its discriminant.
pub(crate) const SIZES: [Size; 3] = [Size::Rsa2048, Size::Rsa3072, Size::Rsa4096];
/// The threads of a block, which is one warp.
pub(crate) const BLOCK_THREADS: usize = 32;

/// How many threads share a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// Many, to finish a small batch soonest.
    Latency,
    /// Few, to make the most signatures a second.
    Throughput,
}

impl Variant {
    /// Both, in the order of their discriminants.
    pub const ALL: [Self; 2] = [Self::Latency, Self::Throughput];

    pub(crate) fn kernel_name(self, size: Size) -> &'static CStr {
        self.kernel(size).0
    }

    pub(crate) fn signatures_in_a_block(self, size: Size) -> usize {
        BLOCK_THREADS / (2 * self.kernel(size).1)
    }

    /// Its name, and the threads that it gives to each of a signature's two halves.
    fn kernel(self, size: Size) -> (&'static CStr, usize) {
        match (self, size) {
            (Self::Latency, Size::Rsa2048) => (c"rsa2048_latency", 8),
            (Self::Latency, Size::Rsa3072) => (c"rsa3072_latency", 8),
            (Self::Latency, Size::Rsa4096) => (c"rsa4096_latency", 16),
            (Self::Throughput, Size::Rsa2048) => (c"rsa2048_throughput", 4),
            (Self::Throughput, Size::Rsa3072) => (c"rsa3072_throughput", 4),
            (Self::Throughput, Size::Rsa4096) => (c"rsa4096_throughput", 8),
        }
    }
}
