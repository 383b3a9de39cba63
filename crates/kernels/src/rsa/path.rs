//! One way to run the kernel.

use super::pass::Sign;
use super::{Size, Verifier};

/// A set of instructions that this CPU has.
#[derive(Clone, Copy)]
pub struct Path {
    pub(super) name: &'static str,
    pub(super) batch: usize,
    /// Safe to call on a CPU that has the instructions.
    pub(super) signer: unsafe fn(Size) -> Box<dyn Sign>,
    pub(super) verifier: Option<Verifier>,
}

impl Path {
    /// `"avx512ifma"`, `"avx2"` or `"model"`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The number of operations that fill the lanes. Fewer take just as long.
    pub fn batch(self) -> usize {
        self.batch
    }

    /// `avx2` has none, as it would be no quicker than the library.
    pub fn verifier(self) -> Option<Verifier> {
        self.verifier
    }
}

identified_by_name!(Path);
