//! Checks that one point of P-256 is the double of another, from their x coordinates alone.
//!
//! The double's x is ((x^2 + 3)^2 - 8bx) / 4(x^3 - 3x + b). This runs in general registers, on the
//! numbers that have left the vectors, so it shares no arithmetic with what it checks.

use crate::curves::field::P256;
use crate::curves::scalar::{Words, mask_if_equal, subtract};

/// R^2 mod p, for R = 2^256.
const R_SQUARED: Words = [3, 0xffff_fffb_ffff_ffff, !1, 0x4_ffff_fffd];

/// The curve's constants, times R.
pub struct Doubling {
    three: Words,
    minus_three: Words,
    b: Words,
}

impl Doubling {
    pub fn new(b: &Words) -> Self {
        let three = multiply(&[3, 0, 0, 0], &R_SQUARED);
        Self {
            three,
            minus_three: subtract(&P256.words, &three).0,
            b: multiply(b, &R_SQUARED),
        }
    }

    /// All ones if `doubled` is the x of the double of the points at `x`.
    pub fn mask_if_double(&self, x: &Words, doubled: &Words) -> u64 {
        let twice = |x: &Words| P256.add(x, x);
        let (x, doubled) = (multiply(x, &R_SQUARED), multiply(doubled, &R_SQUARED));
        let (xx, bx) = (multiply(&x, &x), multiply(&self.b, &x));
        let yy = P256.add(&multiply(&P256.add(&xx, &self.minus_three), &x), &self.b);
        let root = P256.add(&xx, &self.three);
        let quarter = P256.add(&multiply(&yy, &doubled), &twice(&bx));
        mask_if_equal(&multiply(&root, &root), &twice(&twice(&quarter)))
    }
}

#[inline(never)]
fn multiply(x: &Words, y: &Words) -> Words {
    P256.multiply(x, y)
}
