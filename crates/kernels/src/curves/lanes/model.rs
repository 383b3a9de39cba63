//! `Ifma` in portable code, after the instructions' definitions in Intel's manual.
//!
//! Nothing here is inlined: at each of its many uses, it would take long to compile.

use super::{CHOICES, Choices, Ifma, Lanes};
use crate::curves::scalar::mask_if_zero;
use std::array::from_fn;

const DIGIT_MASK: u64 = (1 << 52) - 1;

const N: usize = 8;

#[derive(Clone, Copy)]
pub struct Model([u64; N]);

impl Model {
    #[inline(never)]
    fn zip(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(from_fn(|i| operation(self.0[i], other.0[i])))
    }
}

impl Lanes for Model {
    const LANES: usize = N;

    #[inline(never)]
    fn enabled<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    fn load(values: &[u64]) -> Self {
        Self(from_fn(|i| values[i]))
    }

    fn store(self, values: &mut [u64]) {
        values[..N].copy_from_slice(&self.0);
    }

    fn splat(value: u64) -> Self {
        Self([value; N])
    }

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::wrapping_add)
    }

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::wrapping_sub)
    }

    fn and(self, other: Self) -> Self {
        self.zip(other, |x, y| x & y)
    }

    fn xor(self, other: Self) -> Self {
        self.zip(other, |x, y| x ^ y)
    }

    fn shift_left(self, bits: u32) -> Self {
        self.zip(self, |x, _| x << bits)
    }

    fn shift_right(self, bits: u32) -> Self {
        self.zip(self, |x, _| x >> bits)
    }

    fn select(self, if_ones: Self, if_zeros: Self) -> Self {
        if_ones.xor(if_zeros).and(self).xor(if_zeros)
    }

    fn lookup(self, choices: &Choices) -> Self {
        self.zip(self, |index, _| {
            let masked = |(choice, i)| choice & mask_if_zero((index % CHOICES as u64) ^ i);
            choices
                .0
                .into_iter()
                .zip(0u64..)
                .map(masked)
                .fold(0, |x, y: u64| x | y)
        })
    }
}

impl Ifma for Model {
    fn add_low(self, x: Self, y: Self) -> Self {
        self.add(x.zip(y, |x, y| product(x, y) as u64 & DIGIT_MASK))
    }

    fn add_high(self, x: Self, y: Self) -> Self {
        self.add(x.zip(y, |x, y| (product(x, y) >> 52) as u64))
    }

    fn shift_right_signed(self, bits: u32) -> Self {
        self.zip(self, |x, _| (x as i64 >> bits) as u64)
    }
}

fn product(x: u64, y: u64) -> u128 {
    u128::from(x & DIGIT_MASK) * u128::from(y & DIGIT_MASK)
}
