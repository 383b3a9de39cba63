//! ECDSA on P-256: r = x(kG) mod n, and s = (z + r d) / k.
//!
//! A pass has one inversion modulo each of p and n. Numbers modulo n are multiplied in general
//! registers, by Montgomery's method with R = 2^256.
//!
//! A signature whose `r` and `s` come from different nonces tells something of them, and enough of
//! those reveal the key. So `k` is inverted first and read last, by the check `s k - r d = z`: a
//! change to it in between fails that check. `fixed_base` checks that `r` belongs to it.

mod doubling;
pub mod fixed_base;
mod key;
#[cfg(test)]
mod tests;

pub use key::SigningKey;

use super::field::FieldP256;
use super::scalar::{Modulus, ONE, Words};
use super::scratch::Scratch;
use super::{Error, require};
use fixed_base::FixedBase;

/// n.
pub const ORDER: Modulus = Modulus::new([
    0xf3b9_cac2_fc63_2551,
    0xbce6_faad_a717_9e84,
    0xffff_ffff_ffff_ffff,
    0xffff_ffff_0000_0000,
]);
/// R^2 mod n.
const R_SQUARED: Words = [
    0x8324_4c95_be79_eea2,
    0x4699_799c_49bd_6fa6,
    0x2845_b239_2b6b_ec59,
    0x66e1_2d94_f3d9_5620,
];

/// A key, and the digest for it to sign.
pub type SigningInput<'a> = (&'a SigningKey, [u8; 32]);

/// A nonce for each request, counting them from `first`. Even equal requests get different ones,
/// or a fault in one of the two signatures would reveal the key.
pub fn nonces<'a>(
    scratch: &mut Scratch<'a>,
    requests: &[SigningInput<'_>],
    random: &[u8; 32],
    first: usize,
) -> &'a [Words] {
    scratch.list(requests.len(), |i| {
        let (key, digest) = &requests[i];
        key.nonce(random, digest, (first + i) as u64)
    })
}

/// After an error the signatures must be wiped.
pub fn sign<F: FieldP256>(
    scratch: &mut Scratch<'_>,
    base: &FixedBase<F>,
    requests: &[SigningInput<'_>],
    nonces: &[Words],
    signatures: &mut [[u8; 64]],
) -> Result<(), Error> {
    let inverses = invert_all(scratch, nonces);
    let xs = scratch.list(nonces.len(), |_| [0; 4]);
    let mut valid = base.x_coordinates(scratch, nonces, xs);
    for (i, ((key, digest), signature)) in requests.iter().zip(signatures).enumerate() {
        let r = ORDER.reduce(&xs[i]);
        valid &= key.sign(digest, &nonces[i], &inverses[i], &r, signature);
    }
    require(valid, Error::Fault)
}

/// R / k for each `k`, by Montgomery's trick. The powers of R in the running products cancel.
fn invert_all<'a>(scratch: &mut Scratch<'a>, nonces: &[Words]) -> &'a mut [Words] {
    let mut total = ONE;
    let results = scratch.list(nonces.len(), |i| {
        let before = total;
        total = ORDER.multiply(&total, &nonces[i]);
        before
    });
    let mut inverse = ORDER.multiply(&ORDER.invert(&total), &R_SQUARED);
    for (result, k) in results.iter_mut().zip(nonces).rev() {
        *result = ORDER.multiply(&inverse, result);
        inverse = ORDER.multiply(&inverse, k);
    }
    results
}
