//! What the generic body needs from a path: a vector of one or two blocks, and a way to make one.
//!
//! Only detection makes a [`Cpu`], and only a `Cpu` makes a [`Vector`]. Holding either therefore
//! proves that the instructions exist, and every method is safe.

use std::ops::BitXor;

use super::xmm::{Aesni, Xmm};
use crate::gcm::Block;

/// The vectors in a batch: enough to hide the latency of a round on two AES ports.
pub const WIDTH: usize = 8;

/// Proof that this CPU can run one path.
pub trait Cpu: Copy {
    type Vector: Vector;

    /// The blocks in a vector: 1 or 2.
    const LANES: usize;

    /// The blocks in a batch.
    const BATCH: usize = WIDTH * Self::LANES;

    /// The proof for work on single blocks.
    fn narrow(self) -> Aesni;

    /// The vector at `index`, counted in vectors.
    fn load(self, blocks: &[Block], index: usize) -> Self::Vector;

    /// `block` in every lane.
    fn splat(self, block: &Block) -> Self::Vector;

    /// `block` in every lane.
    fn spread(self, block: Xmm) -> Self::Vector;

    /// `block` in the first lane, and zero in any other.
    fn widen(self, block: Xmm) -> Self::Vector;

    /// The last `LANES` of these two blocks.
    fn join(self, first: Xmm, second: Xmm) -> Self::Vector;
}

/// One or two 128-bit lanes. Operations work on each lane alone unless they say otherwise.
pub trait Vector: Copy + BitXor<Output = Self> {
    /// Writes the vector at `index`, counted in vectors.
    fn store(self, blocks: &mut [Block], index: usize);

    fn first_lane(self) -> Xmm;

    /// The XOR of all the lanes.
    fn sum_lanes(self) -> Xmm;

    /// Adds 32-bit words.
    fn add_words(self, other: Self) -> Self;

    /// Byte `i` of the result is byte `order[i]` of `self`.
    fn shuffle(self, order: Self) -> Self;

    fn swap_halves(self) -> Self;

    /// The low half of `self`, then the low half of `other`.
    fn low_halves(self, other: Self) -> Self;

    /// The high half of `self`, then the high half of `other`.
    fn high_halves(self, other: Self) -> Self;

    /// The carry-less product of the low halves.
    fn multiply_low(self, other: Self) -> Self;

    /// The carry-less products of the low halves and of the high halves, by adjacent instructions.
    fn multiply_both(self, other: Self) -> (Self, Self);

    fn aes_round(self, key: Self) -> Self;

    fn aes_last_round(self, key: Self) -> Self;

    /// The same value, hidden from the optimiser.
    ///
    /// Left alone, LLVM merges shuffles into dearer ones and regroups sums until they spill.
    fn pin(self) -> Self;
}

/// The same reference, which the optimiser cannot tell from a new one.
///
/// Without this LLVM shares the loads of round keys between two runs of rounds and, for want of
/// registers, copies them to the stack. That is slow, and would leave the key there.
#[inline(always)]
pub fn opaque<T>(reference: &T) -> &T {
    let mut pointer = std::ptr::from_ref(reference);
    // SAFETY: the assembly is only a comment, so the pointer still comes from `reference`.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) pointer, options(nostack, preserves_flags));
        &*pointer
    }
}
