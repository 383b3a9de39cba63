//! Modulo the prime of P-256, in Montgomery form with R = 2^260. The limbs of a sum are signed.
//!
//! As p = -1 mod 2^52, a Montgomery step's multiplier is the column's own digit `m`. Adding
//! `m (p + 1) - m` clears that digit, and p + 1 has only three digits that are not zero.
//!
//! | Form | Bound | Why |
//! |---|---|---|
//! | Factor | From 0 to 2^257 + 2^229 | See `factor` |
//! | Term | The same, in limbs from 0 to 2^56 | 2^514.001 / R + p. A column gains six halves and a carry. |
//! | Sum | Limbs below 2^59 in size, the top one below 11 * 2^48 | Five terms |

use super::{
    BITS, Columns, Limbs, POSITIONS, add_product, carry, digits, limbs, product, split, square,
};
use crate::curves::field::{Field, FieldP256, P256, Sum};
use crate::curves::lanes::{Ifma, unrolled};
use crate::curves::scalar::{Modulus, Words};

/// R^2 mod p.
const R_SQUARED: Words = [
    0x0000_0000_0000_0300,
    0xffff_fbff_ffff_ff00,
    0xffff_ffff_ffff_feff,
    0x0000_04ff_ffff_fdff,
];

#[derive(Clone, Copy)]
pub struct Element<V>(Limbs<V>);

impl<V: Ifma> Element<V> {
    /// Divides by R.
    #[inline(always)]
    fn reduce(mut z: Columns<V>) -> Sum<Self> {
        unrolled!(i in [0 1 2 3 4] => {
            let m = z[i];
            z[i + 1] = z[i + 1].add(m.shift_right(BITS));
            add_product(&mut z, i + 1, m, V::splat(1 << 44));
            add_product(&mut z, i + 3, m, V::splat(1 << 36));
            add_product(&mut z, i + 4, m, V::splat((1 << 48) - (1 << 16)));
        });
        Sum(Self([z[5], z[6], z[7], z[8], z[9]]))
    }
}

impl<V: Ifma> Field for Element<V> {
    const MODULUS: Modulus = P256;
    const POSITIONS: &[u32] = POSITIONS;

    limbwise!(|x, y, i| x[i].add(y[i]), x[i].sub(y[i]));

    #[inline(always)]
    fn from_words(words: &[V; 4]) -> Self {
        let [a, b, c, d] = R_SQUARED;
        let r_squared = split(&[V::splat(a), V::splat(b), V::splat(c), V::splat(d)]);
        Self(split(words)).product(&Self(r_squared))
    }

    #[inline(always)]
    fn to_integers(self) -> Self {
        let mut z = [V::splat(0); 10];
        z[..5].copy_from_slice(&digits(self.0));
        Self::reduce(z).0
    }

    #[inline(always)]
    fn times(self, other: Self) -> Sum<Self> {
        Self::reduce(product(self.0, other.0))
    }

    #[inline(always)]
    fn square(self) -> Sum<Self> {
        Self::reduce(square(self.0))
    }

    #[inline(always)]
    fn term(self) -> Sum<Self> {
        Sum(Self(digits(self.0)))
    }

    /// Subtracts the multiple `q` of p whose leading power brings the top limb between 2^48 and
    /// 2^49. As `q` is at most 12 in size, its other powers and the lower limbs come to less than
    /// 2^229, and the result is positive.
    #[inline(always)]
    fn factor(Sum(Self(x)): Sum<Self>) -> Self {
        let q = x[4].shift_right_signed(48).sub(V::splat(1));
        let top = x[4].and(V::splat((1 << 48) - 1)).xor(V::splat(1 << 48));
        Self(carry([
            x[0].add(q),
            x[1].sub(q.shift_left(44)),
            x[2],
            x[3].sub(q.shift_left(36)),
            top.add(q.shift_left(16)),
        ]))
    }
}

impl<V: Ifma> FieldP256 for Element<V> {}
