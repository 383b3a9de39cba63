//! Montgomery multiplication, `x * y / R mod p` with R = B^N, by table reduction.
//! Operands must be below 64p in magnitude. Results are below 24p, and may be negative.

use super::lanes::{LANES, Lanes};
use super::limbs::{self, Carry, Column, Number};
use super::product::{add_product, add_square, unroll};
use crate::rsa::digits;
use std::hint::black_box;
use std::mem::replace;

/// Columns reduced together, sharing the loads of the multipliers. It must divide N - 2.
const BLOCK: usize = 4;

/// Four odd moduli, one per lane, and the working space to multiply under them.
pub struct Modulus<const N: usize> {
    /// `table[j][i]` is limb j of row i. Row i < N-1 is B^i / B^(N-1) mod p; row N-1 is p.
    table: [[Lanes; N]; N],
    /// -1/p mod B.
    negated_inverse: Lanes,
    /// What each upper column starts from: minus the `m0*m1` terms of `add_rows`.
    upper_start: [Column<N>; N],
    /// The lower and upper half of a product. `reduce` leaves them at their starting values.
    columns: [[Column<N>; N]; 2],
}

impl<const N: usize> Modulus<N> {
    /// Builds the table for four odd moduli, given as digits.
    #[target_feature(enable = "avx2,fma")]
    pub fn load(&mut self, moduli: [&[i64]; LANES]) {
        const { assert!((N - 2).is_multiple_of(BLOCK)) };
        let p: Number<N> = limbs::from_digits(moduli);
        let inverse = Lanes::new(moduli.map(|p| digits::negated_inverse::<N>(p[0]) as f64));
        self.negated_inverse = limbs::centered::<N>(inverse);

        let mut row = limbs::splat(&digits::single_bit(0));
        self.set_row(N - 1, &p);
        for i in (0..N - 1).rev() {
            self.divide_by_base(&mut row, &p);
            self.set_row(i, &row);
        }
        self.upper_start.fill(Column::ZERO);
        for (start, m) in self.upper_start.iter_mut().zip(&self.table[1..]) {
            for &[m0, m1] in m.as_chunks().0 {
                start.add_product(Lanes::ZERO - m0, m1);
            }
        }
        self.columns[0].fill(Column::ZERO);
        self.columns[1] = self.upper_start;
    }

    fn set_row(&mut self, i: usize, row: &Number<N>) {
        for (column, limb) in self.table.iter_mut().zip(row) {
            column[i] = *limb;
        }
    }

    /// One Montgomery step: adds the multiple of `p` that clears the lowest limb, and drops it.
    #[target_feature(enable = "avx2,fma")]
    fn divide_by_base(&self, x: &mut Number<N>, p: &Number<N>) {
        let (zero, mut carry) = (Column::<N>::ZERO, Carry::ZERO);
        let multiplier = { zero }.add_high(x[0], self.negated_inverse);
        for j in 0..N {
            let mut column = Column { low: x[j], ..zero };
            column.add_product(multiplier, p[j]);
            x[j.saturating_sub(1)] = carry.next_limb(column);
        }
        x[N - 1] = carry.total();
    }

    #[target_feature(enable = "avx2,fma")]
    pub fn multiply(&mut self, x: &mut Number<N>, y: &Number<N>) {
        add_product(self.columns.as_flattened_mut(), x, y);
        self.reduce(x);
    }

    #[target_feature(enable = "avx2,fma")]
    pub fn square(&mut self, x: &mut Number<N>) {
        add_square(self.columns.as_flattened_mut(), x);
        self.reduce(x);
    }

    /// Divides the product in `columns` by R, modulo p.
    ///
    /// Dividing by B^(N-1) turns each low limb `t[i]` into `t[i] * row i`, added from column
    /// N-1 (the pivot) upwards. The last row is then scaled so that the pivot becomes a
    /// multiple of B, which removes the remaining factor B.
    #[target_feature(enable = "avx2,fma")]
    #[inline(never)]
    fn reduce(&mut self, out: &mut Number<N>) {
        let ([lower, upper], table) = (&mut self.columns, &self.table);
        let t = &mut *out; // Holds the multipliers until the result replaces them.

        // Finding the multipliers mostly waits on latency, so the `t0*t1` terms of `add_rows`
        // and the one upper column that fits no block are summed alongside.
        let (mut excess, mut first) = (Column::ZERO, upper[0]);
        let mut finish_pair = |t: &Number<N>, even: usize| {
            let (t0, t1) = (t[even], t[even + 1]);
            excess.add_product(t0, t1);
            first.add_product(t0 + table[1][even + 1], t1 + table[1][even]);
        };
        let mut pivot = replace(&mut lower[N - 1], Column::ZERO);
        let mut carry = Carry::ZERO;
        let mut take_limb = |t: &mut Number<N>, i: usize| {
            t[i] = carry.next_limb(replace(&mut lower[i], Column::ZERO));
            pivot.add_product(t[i], table[0][i]);
        };
        for pair in 0..N / 2 - 1 {
            take_limb(t, 2 * pair);
            take_limb(t, 2 * pair + 1);
            finish_pair(t, 2 * pair);
        }
        take_limb(t, N - 2);

        // `pivot.high` is a multiple of B already, and `add_high` returns a product modulo B.
        pivot.low = pivot.low + carry.total();
        let mut discarded = Column::<N>::ZERO;
        t[N - 1] = discarded.add_high(pivot.low, self.negated_inverse);
        pivot.add_product(t[N - 1], table[0][N - 1]);
        finish_pair(t, N - 2);
        upper[0] = first;
        add_rows(&mut upper[1..N - 1], t, &table[2..]);

        // The pivot's own limb is zero. The result is its carry plus the upper columns.
        let mut carry = Carry::ZERO;
        carry.next_limb(pivot);
        for j in 0..N - 1 {
            out[j] = carry.next_limb(replace(&mut upper[j], self.upper_start[j]).minus(excess));
        }
        out[N - 1] = carry.total();
    }
}

/// Adds the dot product of `t` and `table[j]` to column j, with one product for two rows:
/// `(t0 + m1)(t1 + m0) = t0*m0 + t1*m1 + t0*t1 + m0*m1` (Winograd). The caller removes the last
/// two terms cheaply: `t0*t1` is the same in every column, and `m0*m1` is fixed by the key.
#[target_feature(enable = "avx2,fma")]
#[inline(never)]
fn add_rows<const N: usize>(columns: &mut [Column<N>], t: &Number<N>, table: &[[Lanes; N]]) {
    // Adding as `lost * 1 + low` moves work from the busy adders to the FMA units.
    let one = black_box(Lanes::splat(1.0));
    let blocks = columns.as_chunks_mut::<BLOCK>().0.iter_mut();
    for (block, table) in blocks.zip(table.as_chunks::<BLOCK>().0) {
        let mut sums = *block;
        unroll!(N / 2, |pair| {
            let (t0, t1) = (t[2 * pair].reload(), t[2 * pair + 1].reload());
            for (sum, m) in sums.iter_mut().zip(table) {
                let lost = sum.add_high(t0 + m[2 * pair + 1], t1 + m[2 * pair]);
                sum.low = lost.mul_add(one, sum.low);
            }
        });
        *block = sums;
    }
}
