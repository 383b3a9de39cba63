//! X25519, as RFC 7748 defines it.

pub mod fixed_base;
pub mod ladder;

use crate::curves::field::Field;
use crate::curves::field::invert::invert_all;
use crate::curves::lanes::Lanes;
use crate::curves::scalar::{Words, from_little_endian, to_little_endian};
use crate::curves::scratch::Scratch;

fn clamp(secret: &[u8; 32]) -> Words {
    let [a, b, c, d] = from_little_endian(secret);
    [a & !7, b, c, d & (!0 >> 1) | 1 << 62]
}

/// Encodes each numerator over its denominator, none of which may be zero.
fn write_quotients<F: Field>(
    scratch: &mut Scratch<'_>,
    fractions: &[[F; 2]],
    outputs: &mut [[u8; 32]],
) {
    let inverses = scratch.list(fractions.len(), |i| fractions[i][1]);
    invert_all(scratch, inverses);
    for (group, outputs) in outputs.chunks_mut(F::Lanes::LANES).enumerate() {
        let quotients = fractions[group][0].product(&inverses[group]).export();
        for (lane, output) in outputs.iter_mut().enumerate() {
            *output = to_little_endian(quotients.words(lane));
        }
    }
}
