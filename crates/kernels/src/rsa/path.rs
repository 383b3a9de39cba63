//! The ways to run the kernel, and which of them this CPU has.

use super::pass::Sign;
use super::{Size, ifma};

/// No path signs more blocks at once.
pub const LARGEST_BATCH: usize = 4;

/// A set of instructions that this CPU has.
#[derive(Clone, Copy)]
pub struct Path {
    pub(super) name: &'static str,
    pub(super) batch: usize,
    /// Safe to call on a CPU that has the instructions.
    pub(super) signer: unsafe fn(Size) -> Box<dyn Sign>,
}

impl Path {
    /// The code of `avx512ifma` on a portable model of its instructions. It is for tests, being
    /// many times slower than any library.
    // Inlined, it would be compiled with the caller, whose tests are not optimised.
    #[inline(never)]
    pub fn model() -> Self {
        ifma::path::<ifma::Model>("model")
    }

    /// Every path that this CPU has, widest first. Only timing them tells which is fastest.
    pub fn detect() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let paths = [ifma::avx512::detect(), super::avx2::detect()];
        #[cfg(not(target_arch = "x86_64"))]
        let paths: [Option<Self>; 0] = [];
        paths.into_iter().flatten().collect()
    }

    /// `"avx512ifma"`, `"avx2"` or `"model"`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The number of operations that fill the lanes. Fewer take just as long.
    pub fn batch(self) -> usize {
        self.batch
    }
}

identified_by_name!(Path);
