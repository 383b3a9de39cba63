//! Exact integer arithmetic in doubles.
//!
//! A number has `N` signed digits in base B = 2^`digit_bits(N)`. A *limb* is a digit divided by
//! B, so that it lies within 1/2 of zero, give or take `SLACK` / B, and the carry out of a sum of
//! limbs is its nearest integer.

use super::lanes::{LANES, Lanes};
use crate::rsa::digits::digit_bits;
use std::array::from_fn;

/// Four integers, one per lane, least significant limb first.
pub type Number<const N: usize> = [Lanes; N];

/// How far a digit may exceed B/2 in magnitude.
pub const SLACK: u64 = 128;

/// 1.5 * 2^52. Doubles near this value are 1 apart, so adding it rounds to an integer.
pub const ROUNDER: f64 = (3u64 << 51) as f64;

/// B.
pub const fn base(limbs: usize) -> f64 {
    (1u64 << digit_bits(limbs)) as f64
}

/// A sum of limb products, worth exactly `high - BIAS + low`.
#[derive(Clone, Copy)]
pub struct Column<const N: usize> {
    high: Lanes,
    low: Lanes,
}

impl<const N: usize> Column<N> {
    /// Doubles near this value are 1/B apart, so `high` holds the upper digits of products.
    const BIAS: Lanes = Lanes::splat(ROUNDER / base(N));

    /// The column whose only term is `limb`.
    #[inline(always)]
    pub fn from_limb(limb: Lanes) -> Self {
        Self {
            high: Self::BIAS,
            low: limb * Lanes::splat(1.0 / base(N)),
        }
    }

    /// Adds `x * y` to `high`, rounded, and exactly what the rounding lost to `low`.
    #[inline(always)]
    pub fn add_product(&mut self, x: Lanes, y: Lanes) {
        let before = self.high;
        self.high = x.mul_add(y, before);
        self.low = self.low + x.mul_add(y, before - self.high);
    }
}

/// Turns consecutive columns into limbs. A carry does not depend on the limb just produced, so
/// nothing ripples; in exchange a digit may exceed B/2 by `SLACK`.
pub struct Carry<const N: usize> {
    from_high: Lanes,
    from_low: Lanes,
}

impl<const N: usize> Carry<N> {
    pub const ZERO: Self = Self {
        from_high: Lanes::ZERO,
        from_low: Lanes::ZERO,
    };

    #[inline(always)]
    pub fn next_limb(&mut self, column: Column<N>) -> Lanes {
        let value = column.low.mul_add(Lanes::splat(base(N)), self.from_high);
        let quotient = value.round();
        let limb = (value - quotient) + self.from_low;
        self.from_high = column.high - Column::<N>::BIAS;
        self.from_low = quotient * Lanes::splat(1.0 / base(N));
        limb
    }

    /// The limb after the last column.
    #[inline(always)]
    pub fn total(&self) -> Lanes {
        self.from_high + self.from_low
    }
}

/// Brings oversized limbs (a sum, unsigned digits) back into range.
#[target_feature(enable = "avx2,fma")]
fn normalize<const N: usize>(limb: impl Fn(usize) -> Lanes) -> Number<N> {
    let (mut carry, mut number) = (Carry::<N>::ZERO, [Lanes::ZERO; N]);
    for (i, normal) in number.iter_mut().enumerate() {
        *normal = carry.next_limb(Column::from_limb(limb(i)));
    }
    number
}

/// The number whose lanes hold the given `N` digits each.
#[target_feature(enable = "avx2,fma")]
pub fn from_digits<const N: usize>(lanes: [&[i64]; LANES]) -> Number<N> {
    normalize(|i| Lanes::new(lanes.map(|digits| digits[i] as f64)) * Lanes::splat(1.0 / base(N)))
}

#[target_feature(enable = "avx2,fma")]
pub fn sum<const N: usize>(x: &Number<N>, y: &Number<N>) -> Number<N> {
    normalize(|i| x[i] + y[i])
}

/// The signed digits of one lane.
#[target_feature(enable = "avx2,fma")]
pub fn to_digits<const N: usize>(x: &Number<N>, lane: usize) -> [i64; N] {
    from_fn(|i| (x[i] * Lanes::splat(base(N))).lane(lane))
}
