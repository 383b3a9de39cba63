//! Modulo p = 2^255 - 19, with unsigned limbs. 2^260 is 608.
//!
//! | Form | Bound | Why |
//! |---|---|---|
//! | Factor | Top digit below 2^47 + 2^7 | 47 bits are kept, and the carry of a limb below 2^59 comes in |
//! | Term | Limbs below 2^56 | A column, and two halves from `fold`: below 11 * 2^52 |
//! | Sum | Limbs below 2^58 | Two terms, or a term and `BIAS` |
//!
//! A product of factors is below 2^510.001, so its tenth digit is below 2^42.001. Times 608 that is
//! still below 2^52, and `fold` needs no second round.

use super::{Columns, Limbs, POSITIONS, add_product, carry, digits, limbs, product, split, square};
use crate::curves::field::{Field, Field25519, P25519, Sum};
use crate::curves::lanes::{Ifma, unrolled};
use crate::curves::scalar::Modulus;

const WRAP: u64 = 19 << 5;

/// 2^10 p, in limbs that exceed those of any term.
const BIAS: Limbs<u64> = {
    let mut bias = [(1 << 57) - (1 << 5); 5];
    bias[0] = (1 << 57) - (19 << 10);
    bias
};

#[derive(Clone, Copy)]
pub struct Element<V>(Limbs<V>);

impl<V: Ifma> Element<V> {
    /// Adds the upper five digits, times 608, to the lower five columns.
    #[inline(always)]
    fn fold(mut z: Columns<V>) -> Sum<Self> {
        let upper = carry([z[5], z[6], z[7], z[8], z[9]]);
        unrolled!(i in [0 1 2 3] => add_product(&mut z, i, upper[i], V::splat(WRAP)));
        Sum(Self([
            z[0],
            z[1],
            z[2],
            z[3],
            z[4].add_low(upper[4], V::splat(WRAP)),
        ]))
    }
}

impl<V: Ifma> Field for Element<V> {
    const MODULUS: Modulus = P25519;
    const POSITIONS: &[u32] = POSITIONS;

    limbwise!(
        |x, y, i| x[i].add(y[i]),
        x[i].add(V::splat(BIAS[i])).sub(y[i])
    );

    #[inline(always)]
    fn from_words(words: &[V; 4]) -> Self {
        Self(split(words))
    }

    #[inline(always)]
    fn to_integers(self) -> Self {
        Self(digits(self.0))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Sum<Self> {
        Self::fold(product(self.0, other.0))
    }

    #[inline(always)]
    fn square(self) -> Sum<Self> {
        Self::fold(square(self.0))
    }

    #[inline(always)]
    fn term(self) -> Sum<Self> {
        Sum(Self(digits(self.0)))
    }

    #[inline(always)]
    fn factor(Sum(Self(mut x)): Sum<Self>) -> Self {
        x[0] = x[0].add_low(x[4].shift_right(47), V::splat(19));
        x[4] = x[4].and(V::splat((1 << 47) - 1));
        Self(carry(x))
    }
}

impl<V: Ifma> Field25519 for Element<V> {
    /// The sixth column is below 2^13, so its product with 608 has no upper half.
    #[inline(always)]
    fn times_small_plus(self, small: u32, Sum(term): Sum<Self>) -> Sum<Self> {
        let mut z = [V::splat(0); 10];
        z[..5].copy_from_slice(&term.0);
        unrolled!(i in [4 0 1 2 3] => add_product(&mut z, i, self.0[i], V::splat(small.into())));
        Sum(Self([
            z[0].add_low(z[5], V::splat(WRAP)),
            z[1],
            z[2],
            z[3],
            z[4],
        ]))
    }
}
