//! The kernel for x86-64 with AVX2 and FMA.

mod blinding;
mod lanes;
mod limbs;
mod modulus;
mod pass;
mod power;

use super::{BATCH, Error, Operation, Random, Size};
use pass::Signer;
use std::arch::asm;

/// Proof that the CPU has AVX2 and FMA.
#[derive(Clone, Copy, Debug)]
pub struct Cpu(());

impl Cpu {
    /// Returns the proof, if this CPU can run the kernel.
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }
}

/// A signer for each key size that has been used.
pub struct Kernel {
    cpu: Cpu,
    rsa2048: Option<Signer<{ Size::Rsa2048.limbs() }>>,
    rsa3072: Option<Signer<{ Size::Rsa3072.limbs() }>>,
    rsa4096: Option<Signer<{ Size::Rsa4096.limbs() }>>,
}

impl Kernel {
    pub fn new(cpu: Cpu) -> Self {
        Self {
            cpu,
            rsa2048: None,
            rsa3072: None,
            rsa4096: None,
        }
    }

    /// Signs blocks whose lengths and ranges have been checked, under keys of one size.
    pub fn run(&mut self, operations: &mut [Operation<'_>], random: Random) -> Result<(), Error> {
        if !floating_point_mode_is_default() {
            return Err(Error::FloatingPointMode);
        }
        let cpu = self.cpu;
        operations
            .chunks_mut(BATCH)
            .try_for_each(|batch| match batch[0].key.size() {
                Size::Rsa2048 => self
                    .rsa2048
                    .get_or_insert_default()
                    .sign(cpu, batch, random),
                Size::Rsa3072 => self
                    .rsa3072
                    .get_or_insert_default()
                    .sign(cpu, batch, random),
                Size::Rsa4096 => self
                    .rsa4096
                    .get_or_insert_default()
                    .sign(cpu, batch, random),
            })
    }
}

/// The arithmetic is exact only when rounding to nearest, and it raises "inexact" all the time.
/// No value is ever subnormal, so the flush-to-zero bits do not matter.
fn floating_point_mode_is_default() -> bool {
    const ROUNDING: u32 = 0x6000;
    const EXCEPTION_MASKS: u32 = 0x1f80;
    let mut mxcsr = 0u32;
    // SAFETY: the instruction writes four bytes, to `mxcsr`.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack, preserves_flags)) };
    mxcsr & (ROUNDING | EXCEPTION_MASKS) == EXCEPTION_MASKS
}
