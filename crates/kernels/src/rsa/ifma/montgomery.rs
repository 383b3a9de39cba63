//! Products and Montgomery's reduction, ten columns at a time. One copy serves every size.
//!
//! With n blocks in a number, a product is 2n blocks of sums, and block k of it takes the tiles of
//! blocks i and k - i. `reduce` walks the same way over the multipliers times the modulus.
//!
//! # Bounds
//!
//! A number has D = 10n <= 40 digits below 2^52, and R = 2^(52 D).
//!
//! 1. A column takes at most 2D halves of digit products from the product (a doubled one counts
//!    twice), 2D from the reduction, and one carry below 2^12. That is below 161 * 2^52, so no sum
//!    wraps.
//! 2. The multipliers are below R, so a result is below `x * y / R + p`. R is at least 2^16 p, so
//!    operands below 256p give a result below 2p. Nothing is ever subtracted, and nothing is
//!    carried out of the top digit.

use super::columns::{BLOCK, Block, Columns, unrolled};
use super::lanes::Lanes;

/// `product = x * y`.
#[inline(never)]
pub fn multiply<V: Lanes>(product: &mut [Block<V>], x: &[Block<V>], y: &[Block<V>]) {
    V::enabled(
        #[inline(always)]
        || {
            let mut columns = Columns::zero();
            for (k, sums) in product.iter_mut().enumerate() {
                for i in first_tile(k, y)..x.len().min(k + 1) {
                    columns.add_tile(&x[i], &y[k - i]);
                }
                *sums = columns.advance();
            }
        },
    );
}

/// `product = x * x`: twice the terms off the diagonal, plus those on it.
#[inline(never)]
pub fn square<V: Lanes>(product: &mut [Block<V>], x: &[Block<V>]) {
    V::enabled(
        #[inline(always)]
        || {
            let mut columns = Columns::zero();
            let (diagonals, _) = x.as_flattened().as_chunks::<{ BLOCK / 2 }>();
            for (k, (sums, diagonal)) in product.iter_mut().zip(diagonals).enumerate() {
                for i in first_tile(k, x)..k.div_ceil(2) {
                    columns.add_tile(&x[i], &x[k - i]);
                }
                if k.is_multiple_of(2) {
                    columns.add_triangle(&x[k / 2]);
                }
                let once = columns.advance();
                unrolled!(i => {
                    let (twice, digit) = (once[i].add(once[i]), diagonal[i / 2]);
                    sums[i] = match i % 2 {
                        0 => twice.add_low(digit, digit),
                        _ => twice.add_high(digit, digit),
                    };
                });
            }
        },
    );
}

/// `result = product / R mod p`, where `inverse` is -1/p mod 2^52. The multipliers take the place
/// of the product's lower half.
#[inline(never)]
pub fn reduce<V: Lanes>(
    result: &mut [Block<V>],
    product: &mut [Block<V>],
    p: &[Block<V>],
    inverse: &V,
) {
    V::enabled(
        #[inline(always)]
        || {
            let mut columns = Columns::zero();
            for k in 0..product.len() {
                columns.add_block(&product[k]);
                for i in first_tile(k, p)..p.len().min(k) {
                    columns.add_tile(&product[i], &p[k - i]);
                }
                if k < p.len() {
                    columns.clear_block(&mut product[k], &p[0], inverse);
                    columns.advance();
                } else {
                    columns.carry_block();
                    result[k - p.len()] = columns.advance();
                }
            }
        },
    );
}

/// The least i for which `y` has a block k - i.
#[inline(always)]
fn first_tile<V>(k: usize, y: &[Block<V>]) -> usize {
    (k + 1).saturating_sub(y.len())
}
