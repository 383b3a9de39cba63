//! Twenty neighbouring columns of a product, which stay in registers while it is summed.
//!
//! Numbers come in blocks of ten digits. The product of two blocks, a *tile*, spans the twenty
//! columns. They, one block and one digit of the other take 31 of the 32 registers.

use super::lanes::Lanes;

pub const BLOCK: usize = 10;

/// Digits, or sums that are to become digits, least significant first.
pub type Block<V> = [V; BLOCK];

/// Repeats `body` for each index of a block. Were it left a loop, the columns would be in memory.
macro_rules! unrolled {
    ($i:ident => $body:expr) => { unrolled!($i, $body, 0 1 2 3 4 5 6 7 8 9) };
    ($i:ident, $body:expr, $($index:literal)*) => {{ $({ let $i: usize = $index; $body; })* }};
}
pub(super) use unrolled;

/// Sums of the halves of digit products. No carry moves until it is asked for.
pub struct Columns<V>([V; 2 * BLOCK]);

impl<V: Lanes> Columns<V> {
    #[inline(always)]
    pub fn zero() -> Self {
        Self([V::splat(0); 2 * BLOCK])
    }

    /// Adds to the lower ten.
    #[inline(always)]
    pub fn add_block(&mut self, sums: &Block<V>) {
        unrolled!(i => self.0[i] = self.0[i].add(sums[i]));
    }

    /// Adds `x * y`.
    #[inline(always)]
    pub fn add_tile(&mut self, x: &Block<V>, y: &Block<V>) {
        unrolled!(i => self.add_row(i, x[i], y, 0));
    }

    /// Adds the terms of `x * x` that occur twice, once each.
    #[inline(always)]
    pub fn add_triangle(&mut self, x: &Block<V>) {
        unrolled!(i => self.add_row(i, x[i], x, i + 1));
    }

    /// Ten Montgomery steps: adds the multiple of `p` that clears the lower ten, and stores its
    /// digits in `multipliers`. `inverse` is -1/`p[0]` mod 2^52.
    #[inline(always)]
    pub fn clear_block(&mut self, multipliers: &mut Block<V>, p: &Block<V>, inverse: &V) {
        unrolled!(i => {
            multipliers[i] = V::splat(0).add_low(self.0[i], *inverse);
            self.add_row(i, multipliers[i], p, 0);
            self.0[i + 1] = self.0[i + 1].add(self.0[i].carry());
        });
    }

    /// Turns the lower ten into digits, by carrying upwards.
    #[inline(always)]
    pub fn carry_block(&mut self) {
        unrolled!(i => {
            self.0[i + 1] = self.0[i + 1].add(self.0[i].carry());
            self.0[i] = self.0[i].digit();
        });
    }

    /// Moves up by ten columns, and returns those that are left behind.
    #[inline(always)]
    pub fn advance(&mut self) -> Block<V> {
        let mut lower = [V::splat(0); BLOCK];
        unrolled!(i => {
            lower[i] = self.0[i];
            self.0[i] = self.0[i + BLOCK];
            self.0[i + BLOCK] = V::splat(0);
        });
        lower
    }

    /// Adds `factor * y[j]` at column `row + j`, for each `j` from `first`.
    #[inline(always)]
    fn add_row(&mut self, row: usize, factor: V, y: &Block<V>, first: usize) {
        unrolled!(j => if j >= first {
            self.0[row + j] = self.0[row + j].add_low(factor, y[j]);
            self.0[row + j + 1] = self.0[row + j + 1].add_high(factor, y[j]);
        });
    }
}
