//! The x coordinate of kG on P-256, y^2 = x^3 - 3x + b, by a comb.
//!
//! The comb's digits add up to an odd number. An even `k` is replaced by `n - k`, which gives the
//! same x. The 43 digits of `(k - 1) / 2 + 2^257` then add up to `k`.
//!
//! Points are (X, Y, Z^2, Z^3) with x = X/Z^2 and y = Y/Z^3, and adding an affine point takes eight
//! products and two squares. That formula fails for equal or opposite points. Before row `i` the
//! sum is a multiple below 64^i in size, and the entry is one of at least 64^i. Up to the last row
//! their sum and difference are below `n`, so neither is zero. In the last row the sum is `k`, and
//! the difference is zero mod `n` just for k = ±(30 * 2^252 - n). Those two nonces, and zero, make
//! Z zero and so fail the check on the curve: they give an error, never a wrong point.
//!
//! A fault in the arithmetic or the table gives a point that is not on the curve. A fault in a digit
//! or its sign gives a wrong point that is. So each nonce takes two lanes, one for `k` and one for
//! `2k`, and the second point must be the double of the first. As their digits differ, even a fault
//! that hits every lane alike passes only if the two errors happen to be as one to two.

use super::ORDER;
use super::doubling::Doubling;
use crate::curves::comb::{Affine, Digit, Table, WINDOW};
use crate::curves::field::invert::{invert_all, reciprocal};
use crate::curves::field::{FieldP256, Sum};
use crate::curves::lanes::{Lanes, MAX_LANES, transpose};
use crate::curves::scalar::{ONE, Words, mask, mask_if_equal, select, subtract};
use crate::curves::scratch::Scratch;

const ROWS: u32 = 258 / WINDOW;

const B: Words = [
    0x3bce_3c3e_27d2_604b,
    0x651d_06b0_cc53_b0f6,
    0xb3eb_bd55_7698_86bc,
    0x5ac6_35d8_aa3a_93e7,
];
const GENERATOR: [Words; 2] = [
    [
        0xf4a1_3945_d898_c296,
        0x7703_7d81_2deb_33a0,
        0xf8bc_e6e5_63a4_40f2,
        0x6b17_d1f2_e12c_4247,
    ],
    [
        0xcbb6_4068_37bf_51f5,
        0x2bce_3357_6b31_5ece,
        0x8ee7_eb4a_7c0f_9e16,
        0x4fe3_42e2_fe1a_7f9b,
    ],
];

pub struct FixedBase<F> {
    pub(super) table: Table<F, 2>,
    one: F,
    three: F,
    b: F,
    doubling: Doubling,
}

/// X has up to four terms, and Y two.
#[derive(Clone, Copy)]
struct Point<F> {
    x: Sum<F>,
    y: Sum<F>,
    zz: F,
    zzz: F,
}

impl<F: FieldP256> FixedBase<F> {
    pub fn new() -> Self {
        let [one, three, b] = [ONE, [3, 0, 0, 0], B].map(F::constant);
        let double = |p @ [x, y]: &Affine<F>| {
            third_point(
                p,
                x,
                x.product(x).difference(&one).product(&three),
                y.sum(y),
            )
        };
        let add = |p @ [x1, y1]: &Affine<F>, [x2, y2]: &Affine<F>| {
            third_point(p, x2, y2.difference(y1), x2.difference(x1))
        };
        let (table, _) = Table::new(
            GENERATOR.map(F::constant),
            ROWS as usize,
            double,
            add,
            |p| *p,
        );
        Self {
            table,
            one,
            three,
            b,
            doubling: Doubling::new(&B),
        }
    }

    /// Takes nonces below `n`. Returns all ones if every point passes both checks.
    pub fn x_coordinates(
        &self,
        scratch: &mut Scratch<'_>,
        nonces: &[Words],
        xs: &mut [Words],
    ) -> u64 {
        let pairs = F::Lanes::LANES / 2;
        let groups = scratch.list(nonces.len().div_ceil(pairs), |group| {
            self.start(&nonces[group * pairs..])
        });
        F::Lanes::enabled(
            #[inline(always)]
            || {
                for row in 1..ROWS {
                    for (k, point) in groups.iter_mut() {
                        self.add_entry(point, row, &Digit::at(k, WINDOW * row));
                    }
                }
            },
        );
        #[cfg(any(test, feature = "fault-injection"))]
        crate::curves::injection::strike(&mut groups[0].1.x);
        let inverses = scratch.list(groups.len(), |group| groups[group].1.zzz);
        invert_all(scratch, inverses);

        let mut valid = !0;
        for (group, xs) in xs.chunks_mut(pairs).enumerate() {
            let [x, off_curve] = self
                .finish(&groups[group].1, &inverses[group])
                .map(|f| f.export());
            for (pair, output) in xs.iter_mut().enumerate() {
                *output = x.words(2 * pair);
                valid &= mask_if_equal(&off_curve.words(2 * pair), &[0; 4]);
                valid &= self.doubling.mask_if_double(output, &x.words(2 * pair + 1));
            }
        }
        valid
    }

    /// The recoded nonces and their doubles, and their entries of the first row.
    fn start(&self, nonces: &[Words]) -> ([F::Lanes; 5], Point<F>) {
        let mut scalars = [[0; 4]; MAX_LANES];
        let pairs = nonces.len().min(F::Lanes::LANES / 2);
        for (pair, k) in scalars.as_chunks_mut().0.iter_mut().zip(&nonces[..pairs]) {
            *pair = [*k, ORDER.add(k, k)];
        }
        F::Lanes::enabled(
            #[inline(always)]
            || {
                let k = transpose(&scalars[..2 * pairs], recode);
                let digit = Digit::at(&k, 0);
                let x = self.table.lookup(0, 0, &digit).term();
                let y = self
                    .table
                    .lookup(0, 1, &digit)
                    .term()
                    .negate_if(digit.negative);
                (
                    k,
                    Point {
                        x,
                        y,
                        zz: self.one,
                        zzz: self.one,
                    },
                )
            },
        )
    }

    #[inline(always)]
    fn add_entry(&self, point: &mut Point<F>, row: u32, digit: &Digit<F::Lanes>) {
        let Point { x, y, zz, zzz } = *point;
        let u = self.table.lookup(row, 0, digit).times(zz);
        let s = self.table.lookup(row, 1, digit).times(zzz);
        let p = (u - x).factor();
        let pp = p.square();
        let r = (s.negate_if(digit.negative) - y).factor();
        let rr = r.square();
        let pp = pp.factor();
        let ppp = p.times(pp);
        let q = x.factor().times(pp);
        point.x = rr - ppp - q - q;
        let (ppp, run) = (ppp.factor(), (q - point.x).factor());
        point.zz = zz.times(pp).factor();
        point.zzz = zzz.times(ppp).factor();
        point.y = r.times(run) - y.factor().times(ppp);
    }

    /// x, and y^2 - (x^3 - 3x + b). `inverse` is 1/Z^3. If it is zero, the second result is -b.
    fn finish(&self, point: &Point<F>, inverse: &F) -> [F; 2] {
        let [x, y] = F::Lanes::enabled(
            #[inline(always)]
            || [point.x.factor(), point.y.factor()],
        );
        let over_z = point.zz.product(inverse);
        let (x, y) = (x.product(&over_z.product(&over_z)), y.product(inverse));
        let cubic = x
            .product(&x)
            .difference(&self.three)
            .product(&x)
            .sum(&self.b);
        [x, y.product(&y).difference(&cubic)]
    }
}

fn recode(k: &Words) -> [u64; 5] {
    let [a, b, c, d] = select(mask(k[0] & 1 == 1), k, &subtract(&ORDER.words, k).0);
    [
        a >> 1 | b << 63,
        b >> 1 | c << 63,
        c >> 1 | d << 63,
        d >> 1,
        2,
    ]
}

/// The sum of a point and the one at `x2` on the line through it of slope `rise / run`.
fn third_point<F: FieldP256>([x1, y1]: &Affine<F>, x2: &F, rise: F, run: F) -> Affine<F> {
    let slope = rise.product(&reciprocal(&run));
    let x = slope.product(&slope).difference(x1).difference(x2);
    [x, slope.product(&x1.difference(&x)).difference(y1)]
}
