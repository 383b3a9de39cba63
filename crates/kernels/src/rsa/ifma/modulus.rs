//! The path's `Arithmetic`: numbers of `BLOCKS` blocks, with every digit below 2^52.

#[cfg(test)]
mod tests;

use super::columns::{BLOCK, Block, unrolled};
use super::lanes::{DIGIT_BITS, LANES, Lanes};
use super::montgomery;
use crate::rsa::Error;
use crate::rsa::arithmetic::Arithmetic;
use crate::rsa::digits::{digit_bits, negated_inverse, prime_bits, regroup};
use std::array::from_fn;
use std::hint::black_box;
use zeroize::zeroize_stack;

/// A fifth bit would double the table that each window reads, which costs what it saves.
const WINDOW: usize = 4;

/// Eight odd moduli, one per lane, and the working space to multiply under them.
pub struct Modulus<V, const BLOCKS: usize> {
    p: [Block<V>; BLOCKS],
    /// -1/p mod 2^52.
    inverse: V,
    product: [[Block<V>; BLOCKS]; 2],
}

// SAFETY: both types hold only `Lanes`, for which all zeros is valid.
unsafe impl<V: Lanes, const BLOCKS: usize, const N: usize> Arithmetic<N> for Modulus<V, BLOCKS> {
    type Number = [Block<V>; BLOCKS];

    const LANES: usize = LANES;
    const RADIX_BITS: usize = {
        let bits = BLOCKS * BLOCK * DIGIT_BITS;
        assert!(
            BLOCKS <= 4 && bits >= prime_bits(N) + 16,
            "see `montgomery`"
        );
        bits
    };
    const WINDOW: usize = WINDOW;

    fn load<'a>(&mut self, modulus: impl Fn(usize) -> &'a [i64]) -> Result<(), Error> {
        self.p = from_digits(from_fn(modulus), digit_bits(N));
        let lowest = self.p[0][0].to_array();
        self.inverse = V::new(lowest.map(|odd| negated_inverse(odd, DIGIT_BITS)));
        Ok(())
    }

    fn number<'a>(&self, digits: impl Fn(usize) -> &'a [i64]) -> Self::Number {
        from_digits(from_fn(digits), digit_bits(N))
    }

    fn digits(&self, x: &Self::Number, lane: usize) -> [i64; N] {
        let digits = x.as_flattened().iter().map(|digit| digit.to_array()[lane]);
        let mut next = regroup(digits, DIGIT_BITS, digit_bits(N));
        from_fn(|_| next() as i64)
    }

    fn sum(&self, x: &Self::Number, y: &Self::Number) -> Self::Number {
        let mut sum = *x;
        add(sum.as_flattened_mut(), y.as_flattened());
        sum
    }

    fn multiply(&mut self, x: &mut Self::Number, y: &Self::Number) {
        let product = self.product.as_flattened_mut();
        montgomery::multiply(product, x, y);
        montgomery::reduce(x, product, &self.p, &self.inverse);
    }

    fn square(&mut self, x: &mut Self::Number) {
        let product = self.product.as_flattened_mut();
        montgomery::square(product, x);
        montgomery::reduce(x, product, &self.p, &self.inverse);
    }

    fn select(
        &self,
        chosen: &mut Self::Number,
        table: &[Self::Number],
        index: impl Fn(usize) -> u8,
    ) {
        select(chosen, table, &V::new(from_fn(|lane| index(lane).into())));
    }

    #[inline(always)]
    fn wipe_stack() {
        match BLOCKS {
            ..=2 => zeroize_stack::<{ 40 << 10 }>(),
            _ => zeroize_stack::<{ 64 << 10 }>(),
        }
    }
}

/// The number whose lanes hold these digits of `bits` bits.
#[inline(never)]
fn from_digits<V: Lanes, const BLOCKS: usize>(
    lanes: [&[i64]; LANES],
    bits: usize,
) -> [Block<V>; BLOCKS] {
    let mut lanes = lanes.map(|digits| regroup(digits.iter().map(|&x| x as u64), bits, DIGIT_BITS));
    let mut number = [[V::splat(0); BLOCK]; BLOCKS];
    for digit in number.as_flattened_mut() {
        *digit = V::new(from_fn(|lane| lanes[lane]()));
    }
    number
}

fn add<V: Lanes>(x: &mut [V], y: &[V]) {
    V::enabled(
        #[inline(always)]
        || {
            let mut carry = V::splat(0);
            for (x, &y) in x.iter_mut().zip(y) {
                let sum = x.add(y).add(carry);
                (*x, carry) = (sum.digit(), sum.carry());
            }
        },
    );
}

/// Reads all the entries, and masks each with ones or zeros.
#[inline(never)]
fn select<V: Lanes, const BLOCKS: usize>(
    chosen: &mut [Block<V>; BLOCKS],
    table: &[[Block<V>; BLOCKS]],
    wanted: &V,
) {
    V::enabled(
        #[inline(always)]
        || {
            let mut masks = [V::splat(0); 1 << WINDOW];
            for (mask, index) in masks.iter_mut().zip(0..) {
                // Only zero borrows from the upper 52 bits when it loses one.
                let less_one = wanted.xor(V::splat(index)).add(V::splat(u64::MAX));
                *mask = less_one.shift_right::<{ 64 - DIGIT_BITS as u32 }>();
            }
            // Were the compiler to see that these are masks, it could load only the lanes chosen.
            let masks = black_box(&masks);
            for (k, block) in chosen.iter_mut().enumerate() {
                let mut sums = [V::splat(0); BLOCK];
                for (&mask, entry) in masks.iter().zip(table) {
                    unrolled!(i => sums[i] = sums[i].xor(entry[k][i].and(mask)));
                }
                *block = sums;
            }
        },
    );
}
