//! Modulo the prime of P-256, in Montgomery form with R = B^6, where B = 2^48.
//!
//! Limb `i` has the unit B^i / R, so the upper six columns of a product have the units of an
//! element, and dividing by R costs nothing.
//!
//! p + 1 is B^2 + (1 - 2^32) B^4 + 2^16 B^5. A Montgomery step carries out of a column and takes
//! what is left as its multiplier `m`. Adding `m (p + 1) - m` is then a sum and two products.
//!
//! In units, with H = B / 2:
//!
//! | Form | Bound | Why |
//! |---|---|---|
//! | Factor | Limbs at most H + 2^6, the top one below 2^20 | One round of carries |
//! | Column | Below 6 H^2 < 2^51 B, as `Column` needs | Five full products; the others are below 2^80 |
//! | Term | Limbs below 11 H, the top one below 2^17 | From the seventh column on: eight lower halves, and an upper part below 2.1 H |
//! | Sum | Limbs below 55 H < 2^53 | Five terms |
//!
//! The lower columns stay below 12 H. A product's value is below 0.501 p in size, as R is 2^32 p.

use super::{Column, Limbs, from_integer, limbs, nothing, power_of_two, round, to_integer};
use crate::curves::field::{Field, FieldP256, P256, Sum};
use crate::curves::lanes::{Fma, bits, unrolled};
use crate::curves::scalar::{Modulus, ONE, Words};

/// R^2 mod p.
const R_SQUARED: Words = [
    0x0000_0005_0000_0002,
    0xffff_fffe_0000_0003,
    0xffff_fffb_ffff_fff9,
    0xffff_fffc_ffff_fffc,
];

/// The exponent of the unit of a product's column. Limb `i` has that of column `i + 6`.
const fn unit(column: usize) -> i32 {
    48 * (column as i32 - 12)
}

#[derive(Clone, Copy)]
pub struct Element<V>(Limbs<V>);

impl<V: Fma> Element<V> {
    /// These words as they are, not in Montgomery form.
    #[inline(always)]
    fn raw(words: &[V; 4]) -> Self {
        let unsigned = limbs(
            #[inline(always)]
            |i| from_integer(bits(words, 48 * i as u32, 48), unit(i + 6)),
        );
        Sum(Self(unsigned)).factor()
    }

    #[inline(always)]
    fn raw_constant([a, b, c, d]: Words) -> Self {
        Self::raw(&[V::splat(a), V::splat(b), V::splat(c), V::splat(d)])
    }

    /// Sums a product column by column, and divides it by R. `fill` adds the limb products.
    #[inline(always)]
    fn reduce(fill: impl Fn(usize, &mut Column<V>)) -> Sum<Self> {
        // The six multipliers, and then the result.
        let mut z = [nothing::<V>(); 12];
        let mut carry = nothing();
        unrolled!(k in [0 1 2 3 4 5 6 7 8 9 10] => {
            let mut column = Column::new(unit(k + 1));
            fill(k, &mut column);
            if k >= 5 {
                column.add(z[k - 5], V::float(power_of_two(256)));
            }
            if (4..10).contains(&k) {
                column.add(z[k - 4], V::float(power_of_two(192) - power_of_two(224)));
            }
            if (2..8).contains(&k) {
                column.low = column.low.add_product(z[k - 2], V::float(power_of_two(96)));
            }
            z[k] = column.low.float_add(carry);
            if k < 6 {
                // One more term of the column, whose lower half is the multiplier.
                let high = column.high.float_add(z[k]);
                z[k] = z[k].float_add(column.high.float_sub(high));
                column.high = high;
            }
            carry = column.upper();
        });
        Sum(Self([z[6], z[7], z[8], z[9], z[10], carry]))
    }
}

impl<V: Fma> Field for Element<V> {
    const MODULUS: Modulus = P256;
    const POSITIONS: &[u32] = &[0, 48, 96, 144, 192, 240];

    limbwise!(|x, y, i| x[i].float_add(y[i]), x[i].float_sub(y[i]));

    #[inline(always)]
    fn from_words(words: &[V; 4]) -> Self {
        Self::raw(words).product(&Self::raw_constant(R_SQUARED))
    }

    #[inline(always)]
    fn to_integers(self) -> Self {
        let plain = self.product(&Self::raw_constant(ONE));
        Self::from_limbs(
            #[inline(always)]
            |i| to_integer(plain.0[i], unit(i + 6)),
        )
    }

    #[inline(always)]
    fn times(self, other: Self) -> Sum<Self> {
        V::enabled(
            #[inline(always)]
            || {
                Self::reduce(
                    #[inline(always)]
                    |k, column| {
                        unrolled!(i in [0 1 2 3 4 5] => if i <= k && k < i + 6 {
                            column.add(self.0[i], other.0[k - i]);
                        });
                    },
                )
            },
        )
    }

    #[inline(always)]
    fn square(self) -> Sum<Self> {
        V::enabled(
            #[inline(always)]
            || {
                let doubled = limbs(
                    #[inline(always)]
                    |i| self.0[i].float_add(self.0[i]),
                );
                Self::reduce(
                    #[inline(always)]
                    |k, column| {
                        unrolled!(i in [0 1 2 3 4 5] => if 2 * i <= k && k < i + 6 {
                            let x = if 2 * i == k { self.0[i] } else { doubled[i] };
                            column.add(x, self.0[k - i]);
                        });
                    },
                )
            },
        )
    }

    /// Subtracts the nearest multiple of p, whose leading power is `q`, so that values cannot grow.
    #[inline(always)]
    fn term(self) -> Sum<Self> {
        let Self(mut x) = self;
        let (q, top) = round(x[5], unit(11) + 16);
        x[0] = x[0].add_product(q, V::float(power_of_two(-256)));
        x[2] = x[2].add_product(q, V::float(-power_of_two(-160)));
        x[4] = x[4].add_product(q, V::float(power_of_two(-32) - power_of_two(-64)));
        x[5] = top;
        Sum(Self(x))
    }

    #[inline(always)]
    fn factor(Sum(Self(x)): Sum<Self>) -> Self {
        let parts = limbs(
            #[inline(always)]
            |i| round(x[i], unit(i + 7)),
        );
        Self::from_limbs(
            #[inline(always)]
            |i| match i {
                0 => parts[0].1,
                5 => x[5].float_add(parts[4].0),
                _ => parts[i].1.float_add(parts[i - 1].0),
            },
        )
    }
}

impl<V: Fma> FieldP256 for Element<V> {}
