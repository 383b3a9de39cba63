//! One way to run the kernel.

use super::Size;
use super::pass::Sign;

/// A set of instructions that this CPU has.
#[derive(Clone, Copy)]
pub struct Path {
    pub(super) name: &'static str,
    pub(super) batch: usize,
    /// Safe to call on a CPU that has the instructions.
    pub(super) signer: unsafe fn(Size) -> Box<dyn Sign>,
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
}

identified_by_name!(Path);
