//! `Lanes` in portable code, after the instructions' definitions in Intel's manual.

use super::lanes::{DIGIT_BITS, DIGIT_MASK, LANES, Lanes};
use std::array::from_fn;

/// Aligned as a real vector is, so that tests of memory and the stack see the same layout.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Model([u64; LANES]);

// SAFETY: it holds only integers.
unsafe impl Lanes for Model {
    #[inline(never)]
    fn enabled(work: impl FnOnce()) {
        work();
    }

    fn new(values: [u64; LANES]) -> Self {
        Self(values)
    }

    fn to_array(self) -> [u64; LANES] {
        self.0
    }

    fn add(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i].wrapping_add(other.0[i])))
    }

    fn and(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i] & other.0[i]))
    }

    fn xor(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i] ^ other.0[i]))
    }

    fn shift_right<const BITS: u32>(self) -> Self {
        Self(self.0.map(|value| value >> BITS))
    }

    // Inlined at each of their many uses, these two would take long to compile.
    #[inline(never)]
    fn add_low(self, x: Self, y: Self) -> Self {
        self.add(Self(from_fn(|i| {
            product(x.0[i], y.0[i]) as u64 & DIGIT_MASK
        })))
    }

    #[inline(never)]
    fn add_high(self, x: Self, y: Self) -> Self {
        self.add(Self(from_fn(|i| {
            (product(x.0[i], y.0[i]) >> DIGIT_BITS) as u64
        })))
    }
}

#[inline(always)]
fn product(x: u64, y: u64) -> u128 {
    u128::from(x & DIGIT_MASK) * u128::from(y & DIGIT_MASK)
}
