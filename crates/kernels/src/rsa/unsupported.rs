//! The types of the kernel on architectures that have none. No value of them can exist.

use super::{Error, Operation, Random};
use std::convert::Infallible;

/// Proof that the CPU has AVX2 and FMA.
#[derive(Clone, Copy, Debug)]
pub struct Cpu(Infallible);

impl Cpu {
    /// Returns `None`: the kernel needs x86-64.
    pub fn detect() -> Option<Self> {
        None
    }
}

pub struct Kernel(Cpu);

impl Kernel {
    pub fn new(cpu: Cpu) -> Self {
        Self(cpu)
    }

    pub fn run(&mut self, _: &mut [Operation<'_>], _: Random) -> Result<(), Error> {
        match self.0.0 {}
    }
}
