//! Prime fields with one element per lane: what the curves need, whatever the instructions.
//!
//! An element has two forms. A *factor* (`Field`) can be multiplied, which gives a *term*. Terms
//! are added and subtracted with no carry, as a `Sum`, and `Sum::factor` makes a factor again.
//! `Field25519` and `FieldP256` say how many terms a sum may have. Every implementation argues its
//! bounds from that alone.

/// The items of `Field` that treat each limb alike, for an `Element<V>` beside its family's `limbs`.
/// The expressions are limb `i` of a sum and of a difference, given the limbs `x` and `y`.
macro_rules! limbwise {
    (|$x:ident, $y:ident, $i:ident| $sum:expr, $difference:expr) => {
        type Lanes = V;

        #[inline(always)]
        fn from_limbs(limb: impl Fn(usize) -> V) -> Self {
            Self(limbs(limb))
        }

        #[inline(always)]
        fn limb(&self, index: usize) -> V {
            self.0[index]
        }

        limbwise!(add, |$x, $y, $i| $sum);
        limbwise!(subtract, |$x, $y, $i| $difference);
    };
    ($name:ident, |$x:ident, $y:ident, $i:ident| $limb:expr) => {
        #[inline(always)]
        fn $name(Sum(Self($x)): Sum<Self>, Sum(Self($y)): Sum<Self>) -> Sum<Self> {
            Sum(Self::from_limbs(
                #[inline(always)]
                |$i| $limb,
            ))
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub mod fma;
pub mod ifma;
pub mod invert;
#[cfg(test)]
pub mod tests;

use crate::curves::lanes::{Lanes, MAX_LANES};
use crate::curves::scalar::{Modulus, Words};
use std::marker::PhantomData;
use std::ops::{Add, Sub};

/// 2^255 - 19.
pub const P25519: Modulus = Modulus::new([!18, !0, !0, !0 >> 1]);
/// 2^256 - 2^224 + 2^192 + 2^96 - 1.
pub const P256: Modulus = Modulus::new([!0, 0xffff_ffff, 0, 0xffff_ffff_0000_0001]);

const MAX_LIMBS: usize = 6;

pub trait Field: Copy + Send + Sync + 'static {
    type Lanes: Lanes;

    const MODULUS: Modulus;
    /// The bit at which each limb starts.
    const POSITIONS: &[u32];
    const LIMBS: usize = Self::POSITIONS.len();

    fn from_limbs(limb: impl Fn(usize) -> Self::Lanes) -> Self;
    fn limb(&self, index: usize) -> Self::Lanes;

    /// Takes any number with no more bits than the modulus.
    fn from_words(words: &[Self::Lanes; 4]) -> Self;
    /// Limbs that are signed integers, as `Modulus::canonical` takes them.
    fn to_integers(self) -> Self;

    fn times(self, other: Self) -> Sum<Self>;
    fn square(self) -> Sum<Self>;
    fn term(self) -> Sum<Self>;

    fn add(x: Sum<Self>, y: Sum<Self>) -> Sum<Self>;
    fn subtract(x: Sum<Self>, y: Sum<Self>) -> Sum<Self>;
    fn factor(sum: Sum<Self>) -> Self;

    #[inline(always)]
    fn select(mask: Self::Lanes, if_ones: Self, if_zeros: Self) -> Self {
        Self::from_limbs(
            #[inline(always)]
            |i| mask.select(if_ones.limb(i), if_zeros.limb(i)),
        )
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::from_limbs(
            #[inline(always)]
            |_| Self::Lanes::splat(0),
        )
    }

    // The rest are calls, which keeps the code outside the hot loops small.

    fn constant([a, b, c, d]: Words) -> Self {
        let splat = Self::Lanes::splat;
        Self::Lanes::enabled(
            #[inline(always)]
            || Self::from_words(&[splat(a), splat(b), splat(c), splat(d)]),
        )
    }

    fn product(&self, other: &Self) -> Self {
        Self::Lanes::enabled(
            #[inline(always)]
            || self.times(*other).factor(),
        )
    }

    fn sum(&self, other: &Self) -> Self {
        Self::Lanes::enabled(
            #[inline(always)]
            || (self.term() + other.term()).factor(),
        )
    }

    fn difference(&self, other: &Self) -> Self {
        Self::Lanes::enabled(
            #[inline(always)]
            || (self.term() - other.term()).factor(),
        )
    }

    fn export(&self) -> Exported<Self> {
        Self::Lanes::enabled(
            #[inline(always)]
            || {
                let (integers, mut limbs) = (self.to_integers(), [[0; MAX_LANES]; MAX_LIMBS]);
                for (i, limb) in limbs.iter_mut().enumerate().take(Self::LIMBS) {
                    integers.limb(i).store(limb);
                }
                Exported(limbs, PhantomData)
            },
        )
    }
}

/// The field of Curve25519. A sum has one term or two.
pub trait Field25519: Field {
    /// `term + self * small`, for `small` below 2^17. It counts as two terms.
    fn times_small_plus(self, small: u32, term: Sum<Self>) -> Sum<Self>;
}

/// The field of P-256. A sum has up to five terms, of either sign.
pub trait FieldP256: Field {}

/// Limbs that may be too large to multiply.
#[derive(Clone, Copy)]
pub struct Sum<F>(F);

impl<F: Field> Sum<F> {
    #[inline(always)]
    pub fn factor(self) -> F {
        F::factor(self)
    }
}

impl<F: FieldP256> Sum<F> {
    #[inline(always)]
    pub fn negate_if(self, mask: F::Lanes) -> Self {
        Self(F::select(mask, (Self(F::zero()) - self).0, self.0))
    }
}

impl<F: Field> Add for Sum<F> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        F::add(self, other)
    }
}

impl<F: Field> Sub for Sum<F> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        F::subtract(self, other)
    }
}

/// Elements on their way out of the vectors.
pub struct Exported<F>([[u64; MAX_LANES]; MAX_LIMBS], PhantomData<F>);

impl<F: Field> Exported<F> {
    /// The element of one lane, below the modulus.
    pub fn words(&self, lane: usize) -> Words {
        let limbs: [i64; MAX_LIMBS] = std::array::from_fn(|i| self.0[i][lane] as i64);
        F::MODULUS.canonical(&limbs, F::POSITIONS)
    }
}
