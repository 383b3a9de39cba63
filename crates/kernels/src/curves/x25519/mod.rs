//! X25519, as RFC 7748 defines it.

pub mod fixed_base;
pub mod ladder;
#[cfg(test)]
mod tests;

use crate::curves::field::Field;
use crate::curves::field::invert::invert_all;
use crate::curves::lanes::{Lanes, transpose};
use crate::curves::scalar::{Words, from_little_endian, mask, mask_if_equal, to_little_endian};
use crate::curves::scratch::Scratch;
use crate::curves::{Error, require};

fn clamp(secret: &[u8; 32]) -> Words {
    let [a, b, c, d] = from_little_endian(secret);
    [a & !7, b, c, d & (!0 >> 1) | 1 << 62]
}

/// The results of one group of lanes, before the division.
#[derive(Clone, Copy)]
struct Fraction<F> {
    numerator: F,
    denominator: F,
    /// What is left of an equation that the two must satisfy: zero, but for a fault.
    residue: F,
}

/// Encodes each quotient, and checks that the bytes times the denominator give the numerator.
///
/// Zeros satisfy every equation here, so a quotient must also be zero just where `is_zero` says.
/// After an error the outputs must be wiped.
fn write_quotients<F: Field>(
    scratch: &mut Scratch<'_>,
    fractions: &[Fraction<F>],
    is_zero: impl Fn(usize) -> bool,
    outputs: &mut [[u8; 32]],
) -> Result<(), Error> {
    let inverses = scratch.list(fractions.len(), |i| fractions[i].denominator);
    invert_all(scratch, inverses);
    let mut valid = !0;
    for (group, outputs) in outputs.chunks_mut(F::Lanes::LANES).enumerate() {
        let fraction = &fractions[group];
        let quotients = fraction.numerator.product(&inverses[group]).export();
        for (lane, output) in outputs.iter_mut().enumerate() {
            let quotient = quotients.words(lane);
            *output = to_little_endian(quotient);
            let expected = mask(is_zero(group * F::Lanes::LANES + lane));
            valid &= !(mask_if_equal(&quotient, &[0; 4]) ^ expected);
        }
        valid &= fraction.mask_if_right(outputs);
    }
    require(valid, Error::Fault)
}

impl<F: Field> Fraction<F> {
    /// Two residues cancel only by chance, so one test of their sum does for both.
    #[inline(never)]
    fn mask_if_right(&self, quotients: &[[u8; 32]]) -> u64 {
        let residues = (decode::<F>(quotients).product(&self.denominator))
            .difference(&self.numerator)
            .sum(&self.residue)
            .export();
        (0..quotients.len()).fold(!0, |valid, lane| {
            valid & mask_if_equal(&residues.words(lane), &[0; 4])
        })
    }
}

/// A coordinate in each lane.
fn decode<F: Field>(coordinates: &[[u8; 32]]) -> F {
    F::Lanes::enabled(
        #[inline(always)]
        || F::from_words(&transpose(coordinates, without_top_bit)),
    )
}

fn without_top_bit(coordinate: &[u8; 32]) -> Words {
    let [a, b, c, d] = from_little_endian(coordinate);
    [a, b, c, d & (!0 >> 1)]
}
