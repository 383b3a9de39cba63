//! Exact integer arithmetic in doubles. `N` is the limb count and B = 2^digit_bits(N) the base.

use super::lanes::{LANES, Lanes};
use crate::rsa::digits::{Digits, digit_bits};
use std::array::from_fn;

/// Four integers, one per lane, least significant limb first. Each |limb| <= B/2 + 128.
pub type Number<const N: usize> = [Lanes; N];

/// 1.5 * 2^52. Doubles near this value are 1 apart, so adding it rounds to an integer.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// A sum of limb products, worth exactly `high - BIAS + low`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Column<const N: usize> {
    pub high: Lanes,
    pub low: Lanes,
}

impl<const N: usize> Column<N> {
    const BASE: f64 = (1u64 << digit_bits(N)) as f64;
    /// Doubles near this value are B apart, so `high` is always a multiple of B.
    const BIAS: Lanes = Lanes::splat(ROUNDER * Self::BASE);
    pub const ZERO: Self = Self {
        high: Self::BIAS,
        low: Lanes::ZERO,
    };

    /// Adds `x * y` to `high`, and returns what the rounding lost: at most B/2, and exact.
    #[inline(always)]
    pub fn add_high(&mut self, x: Lanes, y: Lanes) -> Lanes {
        let before = self.high;
        self.high = x.mul_add(y, before);
        x.mul_add(y, before - self.high)
    }

    #[inline(always)]
    pub fn add_product(&mut self, x: Lanes, y: Lanes) {
        self.low = self.low + self.add_high(x, y);
    }

    #[inline(always)]
    pub fn minus(self, other: Self) -> Self {
        Self {
            high: self.high - (other.high - Self::BIAS),
            low: self.low - other.low,
        }
    }
}

/// Turns consecutive columns into limbs. A carry does not depend on the limb just produced,
/// so nothing ripples; in exchange a limb may exceed B/2 slightly.
pub struct Carry {
    from_high: Lanes,
    from_low: Lanes,
}

impl Carry {
    pub const ZERO: Self = Self {
        from_high: Lanes::ZERO,
        from_low: Lanes::ZERO,
    };

    #[inline(always)]
    pub fn next_limb<const N: usize>(&mut self, column: Column<N>) -> Lanes {
        let (base, rounder) = (Column::<N>::BASE, Lanes::splat(ROUNDER));
        let scale = Lanes::splat(1.0 / base);
        // value = quotient * B + remainder, with |remainder| <= B/2.
        let value = column.low + self.from_high;
        let quotient = value.mul_add(scale, rounder) - rounder;
        let limb = quotient.mul_add(Lanes::splat(-base), value) + self.from_low;
        self.from_high = column.high.mul_add(scale, Lanes::splat(-ROUNDER));
        self.from_low = quotient;
        limb
    }

    #[inline(always)]
    pub fn total(&self) -> Lanes {
        self.from_high + self.from_low
    }
}

/// Brings oversized limbs (a sum, a difference, unsigned digits) back into range.
#[target_feature(enable = "avx2,fma")]
pub fn normalize<const N: usize>(limb: impl Fn(usize) -> Lanes) -> Number<N> {
    let (mut carry, zero) = (Carry::ZERO, Column::<N>::ZERO);
    from_fn(limb).map(|low| carry.next_limb(Column { low, ..zero }))
}

/// The number whose lanes hold the given `N` digits each.
#[target_feature(enable = "avx2,fma")]
pub fn from_digits<const N: usize>(lanes: [&[i64]; LANES]) -> Number<N> {
    normalize(|i| Lanes::new(lanes.map(|digits| digits[i] as f64)))
}

/// The number with the same value in every lane.
#[target_feature(enable = "avx2,fma")]
pub fn splat<const N: usize>(digits: &Digits<N>) -> Number<N> {
    from_digits([digits; LANES].map(|digits| &digits[..]))
}

/// The limbs of one lane.
#[target_feature(enable = "avx2,fma")]
pub fn lane<const N: usize>(x: &Number<N>, lane: usize) -> [i64; N] {
    from_fn(|i| x[i].lane(lane))
}

/// The residue of `x` modulo B that is at most B/2 in magnitude.
#[target_feature(enable = "avx2,fma")]
pub fn centered<const N: usize>(x: Lanes) -> Lanes {
    let mut discarded = Column::<N>::ZERO;
    discarded.add_high(x, Lanes::splat(1.0))
}
