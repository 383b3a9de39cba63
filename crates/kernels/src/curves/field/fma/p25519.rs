//! Modulo p = 2^255 - 19. Limb `i` has the unit u(i) = 2^ceil(42.5 i), and u(6) is 19.
//!
//! A term's limb `i` is at most u(i + 1) / 2 + 2^22 u(i) in size. A factor is any sum of two terms,
//! so sums need no carry at all.
//!
//! Limbs `i` and `j` multiply into column `k = (i + j) mod 6`. If that wraps, one of them is first
//! scaled by 19 / 2^255, which is exact: it has 44 bits. The product is a multiple of u(k), and
//! without the 19 it is at most 2^43.501 u(k + 1). With the 19s a column comes to at most
//! 5 * 19 + 1 of those, or 2^50.1 u(k + 1), as `Column` needs. The last column has no 19, so its
//! upper part still has under 51 bits after it wraps.
//!
//! A limb before the carry is therefore below 2^51 units, and a carry below 2^9 units, or 2^14
//! after it wraps.

use super::{Column, Limbs, from_integer, limbs, power_of_two, round, to_integer};
use crate::curves::field::{Field, Field25519, P25519, Sum};
use crate::curves::lanes::{Fma, bits, unrolled};
use crate::curves::scalar::Modulus;

/// The exponents of the units.
const UNITS: [i32; 7] = [0, 43, 85, 128, 170, 213, 255];
const WRAP: f64 = 19.0 * power_of_two(-255);

#[derive(Clone, Copy)]
pub struct Element<V>(Limbs<V>);

impl<V: Fma> Element<V> {
    /// Adds to each lower part the upper part from the limb below.
    #[inline(always)]
    fn merge(parts: Limbs<(V, V)>) -> Self {
        Self::from_limbs(
            #[inline(always)]
            |i| match i {
                0 => parts[0].1.add_product(parts[5].0, V::float(WRAP)),
                _ => parts[i].1.float_add(parts[i - 1].0),
            },
        )
    }

    #[inline(always)]
    fn carry(self) -> Sum<Self> {
        Sum(Self::merge(limbs(
            #[inline(always)]
            |i| round(self.0[i], UNITS[i + 1]),
        )))
    }

    #[inline(always)]
    fn scaled(self, scale: f64) -> Limbs<V> {
        limbs(
            #[inline(always)]
            |i| self.0[i].float_mul(V::float(scale)),
        )
    }

    /// Sums a product column by column. `fill` adds the limb products.
    #[inline(always)]
    fn from_columns(fill: impl Fn(usize, &mut Column<V>)) -> Self {
        Self::merge(limbs(
            #[inline(always)]
            |k| {
                let mut column = Column::new(UNITS[k + 1]);
                fill(k, &mut column);
                (column.upper(), column.low)
            },
        ))
    }
}

impl<V: Fma> Field for Element<V> {
    const MODULUS: Modulus = P25519;
    const POSITIONS: &[u32] = &[0, 43, 85, 128, 170, 213];

    limbwise!(|x, y, i| x[i].float_add(y[i]), x[i].float_sub(y[i]));

    #[inline(always)]
    fn from_words(words: &[V; 4]) -> Self {
        Self::from_limbs(
            #[inline(always)]
            |i| {
                from_integer(
                    bits(words, UNITS[i] as u32, (UNITS[i + 1] - UNITS[i]) as u32),
                    UNITS[i],
                )
            },
        )
    }

    #[inline(always)]
    fn to_integers(self) -> Self {
        Self::from_limbs(
            #[inline(always)]
            |i| to_integer(self.0[i], UNITS[i]),
        )
    }

    #[inline(always)]
    fn times(self, other: Self) -> Sum<Self> {
        V::enabled(
            #[inline(always)]
            || {
                let wrapped = other.scaled(WRAP);
                Self::from_columns(
                    #[inline(always)]
                    |k, column| {
                        unrolled!(i in [0 1 2 3 4 5] => {
                            let j = (k + 6 - i) % 6;
                            column.add(self.0[i], if i <= k { other.0[j] } else { wrapped[j] });
                        });
                    },
                )
                .carry()
            },
        )
    }

    #[inline(always)]
    fn square(self) -> Sum<Self> {
        V::enabled(
            #[inline(always)]
            || {
                let (doubled, wrapped) = (self.scaled(2.0), self.scaled(WRAP));
                Self::from_columns(
                    #[inline(always)]
                    |k, column| {
                        unrolled!(i in [0 1 2 3 4 5] => {
                            let j = (k + 6 - i) % 6;
                            if i <= j {
                                let x = if i == j { self.0[i] } else { doubled[i] };
                                column.add(x, if i <= k { self.0[j] } else { wrapped[j] });
                            }
                        });
                    },
                )
                .carry()
            },
        )
    }

    #[inline(always)]
    fn term(self) -> Sum<Self> {
        self.carry()
    }

    #[inline(always)]
    fn factor(sum: Sum<Self>) -> Self {
        sum.0
    }
}

impl<V: Fma> Field25519 for Element<V> {
    /// An upper part is about 2^17 units at most, or 2^22 after it wraps: too little to carry.
    #[inline(always)]
    fn times_small_plus(self, small: u32, term: Sum<Self>) -> Sum<Self> {
        let small = V::float(small.into());
        Sum(Self::from_columns(
            #[inline(always)]
            |k, column| column.add(self.0[k], small),
        )) + term
    }
}
