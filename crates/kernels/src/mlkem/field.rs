//! Arithmetic modulo q on signed 16-bit lanes, with R = 2^16.

use super::lanes::{Cpu, Q, Shorts};

/// The inverse of q modulo R.
const Q_INVERSE: i16 = -3327;

/// `base^exponent` modulo q, for tables.
pub const fn power(base: i32, exponent: usize) -> i32 {
    let (mut result, mut i) = (1, 0);
    while i < exponent {
        (result, i) = (result * base % Q as i32, i + 1);
    }
    result
}

/// The two constants with which [`multiply`] multiplies by `value`: value·R centred modulo q, and
/// that over q modulo R.
pub const fn factor(value: i32) -> (i16, i16) {
    let residue = ((value as i64) << 16).rem_euclid(Q as i64) as i16;
    let centred = if residue > Q / 2 {
        residue - Q
    } else {
        residue
    };
    (centred, centred.wrapping_mul(Q_INVERSE))
}

/// A [`factor`] for each of `LEN` lanes.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Factors<const LEN: usize>([i16; LEN], [i16; LEN]);

impl<const LEN: usize> Factors<LEN> {
    pub const ZERO: Self = Factors([0; LEN], [0; LEN]);

    pub const fn set(&mut self, lane: usize, value: i32) {
        (self.0[lane], self.1[lane]) = factor(value);
    }

    #[inline(always)]
    pub fn load<C: Cpu>(&self, cpu: C, index: usize) -> (C::Shorts, C::Shorts) {
        (cpu.load(&self.0, index), cpu.load(&self.1, index))
    }
}

/// Montgomery's product. Its size is at most 1665 + |x|/39.
#[inline(always)]
pub fn multiply<C: Cpu>(cpu: C, x: C::Shorts, factor: (C::Shorts, C::Shorts)) -> C::Shorts {
    x.mul_high(factor.0)
        .sub(x.mul_low(factor.1).mul_high(cpu.splat(Q)))
}

/// Divides the 32-bit values `high`·R + `low` by R. The size is at most 1665 + |`high`|.
#[inline(always)]
pub fn divide_by_r<C: Cpu>(cpu: C, low: C::Shorts, high: C::Shorts) -> C::Shorts {
    high.sub(low.mul_low(cpu.splat(Q_INVERSE)).mul_high(cpu.splat(Q)))
}

/// Takes off about the nearest multiple of q, as 10 is near 2^15/q. The size is at most
/// 1665 + |x|/62.
#[inline(always)]
pub fn reduce<C: Cpu>(cpu: C, x: C::Shorts) -> C::Shorts {
    x.sub(x.mul_round(cpu.splat(10)).mul_low(cpu.splat(Q)))
}

/// x·2^BITS/q, rounded, modulo 2^BITS, for any representative x.
///
/// The estimate is the floor of a value within 0.1 of the true quotient, so the answer is it or the
/// next. The remainder says which, and is small enough to be found modulo R.
#[inline(always)]
pub fn compress<C: Cpu, const BITS: u32>(cpu: C, x: C::Shorts) -> C::Shorts {
    let reciprocal = ((1 << (16 + BITS)) + Q as i32 / 2) / Q as i32;
    let estimate = x.mul_high(cpu.splat(reciprocal as i16));
    let remainder = x
        .mul_low(cpu.splat(1 << BITS))
        .sub(estimate.mul_low(cpu.splat(Q)));
    let rounded = estimate.sub(cpu.splat(Q / 2).sub(remainder).sign());
    rounded.and(cpu.splat((1 << BITS) - 1))
}
