//! The public-key operation (RFC 8017, section 5.2.2) of RSA-2048, one signature in each lane.
//!
//! Such a modulus is as long as a prime of RSA-4096, so that size's `Arithmetic` serves.

use super::arithmetic::Arithmetic;
use super::digits::{self, Digits};
use super::{Key, Size};
use crate::wipe;
use std::array::from_fn;

const N: usize = Size::Rsa4096.digits();
const BYTES: usize = Size::Rsa2048.bytes();
/// The public exponent is 2 to this power, plus one.
const SQUARINGS: u32 = 16;
const RADIX_BITS: usize = 2080;
const LANES: usize = 8;
/// More stack than a pass uses.
const STACK_TO_WIPE: usize = 64 << 10;

/// The public half of a key with 2048 bits and the exponent 65537.
pub struct PublicKey {
    bytes: [u8; BYTES],
    modulus: Digits<N>,
    radix_squared: Digits<N>,
}

/// A signature, and the encoded message that it should be for. Both are big-endian.
#[allow(missing_docs)]
pub struct Verification<'a> {
    pub key: &'a PublicKey,
    pub signature: &'a [u8],
    pub block: &'a [u8],
}

/// A path's code for checking signatures that were made elsewhere.
#[derive(Clone, Copy)]
pub struct Verifier(unsafe fn(&[Verification<'_>]) -> bool);

impl PublicKey {
    /// `None` for a key of any other shape.
    pub fn new(key: &Key) -> Option<Self> {
        let bytes: [u8; BYTES] = key.modulus[..].try_into().ok()?;
        let modulus = digits::from_be_bytes(&bytes);
        (bytes[0] >= 0x80 && key.public_exponent == (1 << SQUARINGS) + 1).then(|| Self {
            bytes,
            modulus,
            radix_squared: digits::power_of_two(2 * RADIX_BITS, &modulus),
        })
    }
}

impl Verifier {
    /// # Safety
    ///
    /// The CPU must have the instructions of `A`.
    pub(super) unsafe fn new<A: Arithmetic<N>>() -> Self {
        const { assert!(A::RADIX_BITS == RADIX_BITS && A::LANES == LANES) };
        Self(pass::<A>)
    }

    /// Whether every signature is right. Eight take as long as one, and their keys may differ. A
    /// wrong one can reveal its key, so nothing is left of them. It needs 80 KiB of stack.
    pub fn accepts(self, all: &[Verification<'_>]) -> bool {
        let is_in_range = |each: &Verification<'_>| {
            each.signature.len() == BYTES && *each.signature < each.key.bytes[..]
        };
        // SAFETY: whoever made `self` vouched for the CPU.
        let passes = || all.chunks(LANES).all(|batch| unsafe { self.0(batch) });
        all.iter().all(is_in_range) && wipe::after::<STACK_TO_WIPE, _>(passes)
    }
}

/// # Safety
///
/// The CPU must have the instructions of `A`.
unsafe fn pass<A: Arithmetic<N>>(batch: &[Verification<'_>]) -> bool {
    // SAFETY: `Arithmetic` promises that all zeros is valid, and the caller vouches for the CPU.
    let modulus = &mut unsafe { std::mem::zeroed::<A>() };
    let in_lane = |lane: usize| &batch[lane.min(batch.len() - 1)];
    if modulus.load(|lane| &in_lane(lane).key.modulus).is_err() {
        return false;
    }
    let signatures: [Digits<N>; LANES] =
        from_fn(|lane| digits::from_be_bytes(in_lane(lane).signature));
    let base = modulus.number(|lane| &signatures[lane]);
    let mut x = modulus.number(|lane| &in_lane(lane).key.radix_squared);
    modulus.multiply(&mut x, &base);
    (0..SQUARINGS).for_each(|_| modulus.square(&mut x));
    // `base` is not in Montgomery form, so this product leaves that form too.
    modulus.multiply(&mut x, &base);
    batch.iter().enumerate().all(|(lane, each)| {
        let raised = digits::canonical(&modulus.digits(&x, lane), &each.key.modulus);
        each.block.len() == BYTES && raised == digits::from_be_bytes(each.block)
    })
}
