//! The steps of a signature that need the key.

use super::{ORDER, R_SQUARED};
use crate::curves::scalar::{Words, from_big_endian, mask, mask_if_equal, subtract, to_big_endian};
use crate::curves::{Error, require};
use crate::wipe;
use aws_lc_rs::digest::{Digest, SHA512, digest};
use std::fmt;
use zeroize::Zeroize;

/// More stack than `SigningKey::new` uses.
const STACK_TO_WIPE: usize = 4 << 10;

/// A P-256 private key. It serves every engine, and is wiped on drop.
pub struct SigningKey(pub(super) Box<SecretScalars>);

/// On the heap, so that moving a key leaves no copy.
pub(super) struct SecretScalars {
    /// d R.
    pub d: Words,
    /// -d R: a second copy, so that `sign` notices if either is corrupted.
    pub negated: Words,
    /// A hash of `d`, for `nonce`.
    hedge: [u8; 32],
}

impl SigningKey {
    /// Takes the private scalar, big-endian.
    ///
    /// # Errors
    ///
    /// Unless it is from 1 to n - 1.
    pub fn new(scalar: &[u8; 32]) -> Result<Self, Error> {
        wipe::after::<STACK_TO_WIPE, _>(|| {
            let d = from_big_endian(scalar);
            let in_range = mask(subtract(&d, &ORDER.words).1) & !mask_if_equal(&d, &[0; 4]);
            require(in_range, Error::InvalidKey)?;
            let d = ORDER.multiply(&d, &R_SQUARED);
            let hash = hash([b"manyshake ECDSA P-256 nonce key.", scalar, &[0; 32]], 0);
            Ok(Self(Box::new(SecretScalars {
                d,
                negated: subtract(&ORDER.words, &d).0,
                hedge: hash.as_ref().as_chunks().0[0],
            })))
        })
    }

    /// A nonce for signing `digest`, and no other: a hash of 512 bits modulo n, so biased by under
    /// 2^-256.
    pub(super) fn nonce(&self, random: &[u8; 32], digest: &[u8; 32], index: u64) -> Words {
        let hash = hash([&self.0.hedge, random, digest], index);
        let [upper, lower] = [0, 1].map(|half| from_big_endian(&hash.as_ref().as_chunks().0[half]));
        ORDER.add(&ORDER.multiply(&upper, &R_SQUARED), &ORDER.reduce(&lower))
    }

    /// Writes `r` and `s`, given `inverse` = R / k. Returns all ones if neither is zero, and
    /// `s k - r d = z`.
    pub(super) fn sign(
        &self,
        digest: &[u8; 32],
        k: &Words,
        inverse: &Words,
        r: &Words,
        signature: &mut [u8; 64],
    ) -> u64 {
        let z = ORDER.reduce(&from_big_endian(digest));
        let s = ORDER.multiply(inverse, &ORDER.add(&z, &ORDER.multiply(r, &self.0.d)));
        signature.copy_from_slice([*r, s].map(to_big_endian).as_flattened());

        let sk = ORDER.multiply(&s, &ORDER.multiply(k, &R_SQUARED));
        let again = ORDER.add(&sk, &ORDER.multiply(r, &self.0.negated));
        mask_if_equal(&again, &z) & !mask_if_equal(r, &[0; 4]) & !mask_if_equal(&s, &[0; 4])
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").finish_non_exhaustive()
    }
}

impl Drop for SecretScalars {
    fn drop(&mut self) {
        self.d.zeroize();
        self.negated.zeroize();
        self.hedge.zeroize();
    }
}

/// One block of SHA-512. Its input, state and result are all on the stack, and are wiped with it.
fn hash(parts: [&[u8; 32]; 3], index: u64) -> Digest {
    let mut input = [0; 104];
    input[..96].copy_from_slice(parts.map(|part| *part).as_flattened());
    input[96..].copy_from_slice(&index.to_le_bytes());
    digest(&SHA512, &input)
}
