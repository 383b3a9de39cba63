//! Picks an entry of a table for each lane, at no address that depends on the choice.

use super::lanes::Lanes;
use super::limbs::Number;
use crate::rsa::power::MAX_WINDOW;
use std::hint::black_box;

/// The sums that fit in registers.
const MAX_CHUNK: usize = 12;

/// Reads all the entries, and weights each with 0 or 1.
#[target_feature(enable = "avx2,fma")]
pub fn select<const N: usize>(chosen: &mut Number<N>, table: &[Number<N>], wanted: Lanes) {
    let chunk = const { N.div_ceil(N.div_ceil(MAX_CHUNK)) };
    // The compiler must not know that the weights are 0 or 1, nor unroll the loops.
    let (mut weights, mut index) = ([Lanes::ZERO; 1 << MAX_WINDOW], Lanes::ZERO);
    for weight in black_box(&mut weights[..table.len()]) {
        *weight = wanted.indicator(index);
        index = index + Lanes::splat(1.0);
    }
    let weights = black_box(&weights[..table.len()]);
    for start in (0..black_box(N)).step_by(chunk) {
        // The last chunk may overlap the one before.
        let start = start.min(N - chunk);
        let mut sums = [Lanes::ZERO; MAX_CHUNK];
        for (weight, entry) in weights.iter().zip(table) {
            for i in 0..chunk {
                sums[i] = weight.mul_add(entry[start + i], sums[i]);
            }
        }
        chosen[start..][..chunk].copy_from_slice(&sums[..chunk]);
    }
}
