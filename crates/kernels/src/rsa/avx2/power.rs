//! Exponentiation by a secret, with fixed windows: neither the sequence of operations nor any
//! address depends on the exponent.

use super::lanes::{LANES, Lanes};
use super::limbs::Number;
use super::modulus::Modulus;
use super::product::unroll;
use std::array::from_fn;
use std::hint::black_box;

/// The first powers of a base.
pub struct Powers<const N: usize>([Number<N>; 16]);

impl<const N: usize> Powers<N> {
    /// Raises each lane of `x` to its own big-endian exponent, in Montgomery form.
    #[target_feature(enable = "avx2,fma")]
    pub fn raise(
        &mut self,
        modulus: &mut Modulus<N>,
        x: &mut Number<N>,
        one: &Number<N>,
        exponents: [&[u8]; LANES],
    ) {
        let powers = &mut self.0;
        (powers[0], powers[1]) = (*one, *x);
        for i in 2..16 {
            powers[i] = powers[i - 1];
            modulus.multiply(&mut powers[i], x);
        }
        let window =
            |i: usize| Lanes::new(exponents.map(|e| f64::from(e[i / 2] >> (4 - i % 2 * 4) & 15)));
        *x = select(powers, window(0));
        for i in 1..2 * exponents[0].len() {
            let factor = select(powers, window(i));
            for _ in 0..4 {
                modulus.square(x);
            }
            modulus.multiply(x, &factor);
        }
    }
}

/// Picks each lane's power by reading all 16 and weighting them with 0 or 1, so that no
/// address depends on the exponent.
#[target_feature(enable = "avx2,fma")]
#[inline(never)]
fn select<const N: usize>(powers: &[Number<N>; 16], wanted: Lanes) -> Number<N> {
    let weights: [Lanes; 16] = black_box(from_fn(|i| wanted.indicator(i as f64)));
    let mut chosen = [Lanes::ZERO; N];
    // Half a number at a time, so that the sums stay in registers.
    unroll!(2, |half| {
        for (weight, power) in weights.iter().zip(powers) {
            for i in half * N / 2..(half + 1) * N / 2 {
                chosen[i] = weight.mul_add(power[i], chosen[i]);
            }
        }
    });
    chosen
}
