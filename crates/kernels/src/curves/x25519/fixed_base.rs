//! Public keys: a comb on the Edwards form -x^2 + y^2 = 1 + d x^2 y^2, where u = (1 + y) / (1 - y).
//!
//! A clamped secret is `8m`, with `m` of 252 bits. The comb's 42 digits of `m` add up to
//! `2m + 1 - 2^252`. So with P = 4B, for the base point B, the sum starts at (2^252 - 1) P.
//!
//! The addition is that of Hisil, Wong, Carter and Dawson (2008) in extended coordinates, and is
//! complete. An entry is `((y + x) / 2, (y - x) / 2, d x y)`: the halves save doubling Z. As `m` is
//! positive and below the order of B, the result is never the neutral point, and 1 - y never zero.
//!
//! A fault in the arithmetic or the table gives a point that is not on the curve.

use super::{Fraction, clamp, write_quotients};
use crate::curves::Error;
use crate::curves::comb::{Affine, Digit, Table, WINDOW};
use crate::curves::field::invert::reciprocal;
use crate::curves::field::{Field25519, Sum};
use crate::curves::lanes::{Lanes, transpose};
use crate::curves::scalar::{ONE, Words};
use crate::curves::scratch::Scratch;

const ROWS: u32 = 252 / WINDOW;

/// -121665 / 121666.
const D: Words = [
    0x75eb_4dca_1359_78a3,
    0x0070_0a4d_4141_d8ab,
    0x8cc7_4079_7779_e898,
    0x5203_6cee_2b6f_fe73,
];
const BASE: [Words; 2] = [
    [
        0xc956_2d60_8f25_d51a,
        0x692c_c760_9525_a7b2,
        0xc0a4_e231_fdd6_dc5c,
        0x2169_36d3_cd6e_53fe,
    ],
    [
        0x6666_6666_6666_6658,
        0x6666_6666_6666_6666,
        0x6666_6666_6666_6666,
        0x6666_6666_6666_6666,
    ],
];

pub struct FixedBase<F> {
    pub(super) table: Table<F, 3>,
    d: F,
    start: Point<F>,
}

/// x = X/Z, y = Y/Z and xy = T/Z. Each is one term.
#[derive(Clone, Copy)]
struct Point<F> {
    x: Sum<F>,
    y: Sum<F>,
    z: Sum<F>,
    t: Sum<F>,
}

impl<F: Field25519> FixedBase<F> {
    pub fn new() -> Self {
        let (d, half) = (F::constant(D), reciprocal(&F::constant([2, 0, 0, 0])));
        let double = |point: &Affine<F>| add_affine(point, point);
        let entry = |[x, y]: &Affine<F>| {
            [
                y.sum(x).product(&half),
                y.difference(x).product(&half),
                x.product(y).product(&d),
            ]
        };
        let p = double(&double(&BASE.map(F::constant)));
        let (table, beyond) = Table::new(p, ROWS as usize, double, add_affine, entry);
        let [x, y] = add_affine(&beyond, &[F::zero().difference(&p[0]), p[1]]);
        let [x, y, z, t] = [x, y, F::constant(ONE), x.product(&y)].map(F::term);
        Self {
            table,
            d,
            start: Point { x, y, z, t },
        }
    }

    pub fn public_keys(
        &self,
        scratch: &mut Scratch<'_>,
        secrets: &[[u8; 32]],
        publics: &mut [[u8; 32]],
    ) -> Result<(), Error> {
        let groups = scratch.list(secrets.len().div_ceil(F::Lanes::LANES), |group| {
            let secrets = &secrets[group * F::Lanes::LANES..];
            (
                F::Lanes::enabled(
                    #[inline(always)]
                    || transpose::<F::Lanes, _, 4>(secrets, clamp),
                ),
                self.start,
            )
        });
        F::Lanes::enabled(
            #[inline(always)]
            || {
                for row in 0..ROWS {
                    for (k, point) in groups.iter_mut() {
                        self.add_entry(point, row, &Digit::at(k, 3 + WINDOW * row));
                    }
                }
            },
        );
        #[cfg(any(test, feature = "fault-injection"))]
        crate::curves::injection::strike(&mut groups[0].1.y);
        let fractions = scratch.list(groups.len(), |group| self.finish(&groups[group].1));
        write_quotients(scratch, fractions, |_| false, publics)
    }

    /// The residue is that of Y^2 - X^2 = Z^2 + d T^2 plus that of XY = ZT. It takes Y and Z from the
    /// fraction, so as to cover that too, and thus every coordinate is doubled.
    #[inline(never)]
    fn finish(&self, p: &Point<F>) -> Fraction<F> {
        let [numerator, denominator, x, t] = F::Lanes::enabled(
            #[inline(always)]
            || {
                [
                    (p.z + p.y).factor(),
                    (p.z - p.y).factor(),
                    (p.x + p.x).factor(),
                    (p.t + p.t).factor(),
                ]
            },
        );
        let (y, z) = (
            numerator.difference(&denominator),
            numerator.sum(&denominator),
        );
        let mut residue = y.sum(&x).product(&y).difference(&x.product(&x));
        residue = residue.difference(&z.sum(&t).product(&z));
        residue = residue.difference(&t.product(&t).product(&self.d));
        Fraction {
            numerator,
            denominator,
            residue,
        }
    }

    /// Negating an entry swaps its first two elements and negates the third, which swaps F and G.
    #[inline(always)]
    fn add_entry(&self, p: &mut Point<F>, row: u32, digit: &Digit<F::Lanes>) {
        let negative = digit.negative;
        let c = p.t.factor().times(self.table.lookup(row, 2, digit));
        let (plus, minus) = (
            self.table.lookup(row, 0, digit),
            self.table.lookup(row, 1, digit),
        );
        let a = (p.y - p.x).factor().times(F::select(negative, plus, minus));
        let b = (p.y + p.x).factor().times(F::select(negative, minus, plus));
        let (less, more) = ((p.z - c).factor(), (p.z + c).factor());
        let (f, g) = (
            F::select(negative, more, less),
            F::select(negative, less, more),
        );
        let (e, h) = ((b - a).factor(), (b + a).factor());
        p.z = less.times(more);
        p.t = e.times(h);
        p.x = e.times(f);
        p.y = g.times(h);
    }
}

fn add_affine<F: Field25519>([x1, y1]: &Affine<F>, [x2, y2]: &Affine<F>) -> Affine<F> {
    let (one, xx, yy) = (F::constant(ONE), x1.product(x2), y1.product(y2));
    let dxy = F::constant(D).product(&xx).product(&yy);
    let (more, less) = (one.sum(&dxy), one.difference(&dxy));
    let inverse = reciprocal(&more.product(&less));
    let x = x1.product(y2).sum(&y1.product(x2)).product(&less);
    [
        x.product(&inverse),
        yy.sum(&xx).product(&more).product(&inverse),
    ]
}
