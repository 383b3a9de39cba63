//! Exponentiation by a secret, with fixed windows: neither the sequence of operations nor any
//! address depends on the exponent.

use super::lanes::{LANES, Lanes};
use super::limbs::Number;
use super::modulus::Modulus;
use std::hint::black_box;

const MAX_WINDOW: usize = 5;
/// The sums that `select` can keep in registers.
const MAX_CHUNK: usize = 12;

/// Working space for the first powers of a base.
pub struct Powers<const N: usize>(pub [Number<N>; 1 << MAX_WINDOW]);

impl<const N: usize> Powers<N> {
    /// The exponent bits that one multiplication serves. For RSA-2048, four keep the powers and
    /// the reduction table together in a 32 KiB cache.
    const WINDOW: usize = if N <= 22 { 4 } else { MAX_WINDOW };
    const CHUNK: usize = N.div_ceil(N.div_ceil(MAX_CHUNK));

    /// Raises each lane of `x` to its own big-endian exponent, in Montgomery form.
    #[target_feature(enable = "avx2,fma")]
    #[inline(never)]
    pub fn raise(
        &mut self,
        modulus: &mut Modulus<N>,
        x: &mut Number<N>,
        one: &Number<N>,
        exponents: [&[u8]; LANES],
    ) {
        (self.0[0], self.0[1]) = (*one, *x);
        for i in (2..1 << Self::WINDOW).step_by(2) {
            self.0[i] = self.0[i / 2];
            modulus.square(&mut self.0[i]);
            self.0[i + 1] = self.0[i];
            modulus.multiply(&mut self.0[i + 1], x);
        }
        let windows = |index| {
            Lanes::new(exponents.map(|exponent| window(exponent, index, Self::WINDOW).into()))
        };
        let top = (8 * exponents[0].len() - 1) / Self::WINDOW;
        self.select(x, windows(top));
        let mut factor = [Lanes::ZERO; N];
        for index in (0..top).rev() {
            for _ in 0..Self::WINDOW {
                modulus.square(x);
            }
            self.select(&mut factor, windows(index));
            modulus.multiply(x, &factor);
        }
    }

    /// Picks each lane's power by reading them all and weighting each with 0 or 1.
    #[target_feature(enable = "avx2,fma")]
    #[inline(never)]
    fn select(&self, chosen: &mut Number<N>, wanted: Lanes) {
        // The compiler must not know that the weights are 0 or 1, nor unroll the loops.
        let (mut weights, mut index) = ([Lanes::ZERO; 1 << MAX_WINDOW], Lanes::ZERO);
        for weight in black_box(&mut weights[..1 << Self::WINDOW]) {
            *weight = wanted.indicator(index);
            index = index + Lanes::splat(1.0);
        }
        let weights = black_box(&weights[..1 << Self::WINDOW]);
        for start in (0..black_box(N)).step_by(Self::CHUNK) {
            // The last chunk may overlap the one before.
            let start = start.min(N - Self::CHUNK);
            let mut sums = [Lanes::ZERO; MAX_CHUNK];
            for (weight, power) in weights.iter().zip(&self.0) {
                for i in 0..Self::CHUNK {
                    sums[i] = weight.mul_add(power[start + i], sums[i]);
                }
            }
            chosen[start..][..Self::CHUNK].copy_from_slice(&sums[..Self::CHUNK]);
        }
    }
}

/// A window of a big-endian exponent, counting from the least significant.
fn window(exponent: &[u8], index: usize, width: usize) -> u16 {
    let (position, shift) = (index * width / 8, index * width % 8);
    let byte = |position| exponent.iter().nth_back(position).copied().unwrap_or(0);
    u16::from_le_bytes([byte(position), byte(position + 1)]) >> shift & ((1 << width) - 1)
}
