//! Private keys, in the form that the lanes load.

use super::digits::{self, Digits, prime_bits};
use crate::wipe;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use zeroize::Zeroizing;

/// A two-prime private key. It takes about six times the length of its modulus, and is wiped on
/// drop.
pub struct Key {
    size: Size,
    /// Unique in the process, unlike an address, which a later key may reuse.
    pub(super) id: u64,
    pub(super) modulus: Box<[u8]>,
    pub(super) public_exponent: u64,
    /// `p`, then `q`.
    pub(super) primes: [Prime; 2],
    /// The digits of 1/q mod p.
    pub(super) q_inverse: Secret<i64>,
}

/// The parts of a private key (RFC 8017, section 3.2), big-endian. Leading zeros are allowed.
///
/// They must have been validated: parts that do not belong together give wrong signatures.
#[derive(Clone, Copy)]
pub struct Components<'a> {
    /// The modulus.
    pub n: &'a [u8],
    /// The public exponent.
    pub e: &'a [u8],
    /// The first prime.
    pub p: &'a [u8],
    /// The second prime.
    pub q: &'a [u8],
    /// 1/e mod (p - 1).
    pub dp: &'a [u8],
    /// 1/e mod (q - 1).
    pub dq: &'a [u8],
    /// 1/q mod p.
    pub q_inverse: &'a [u8],
}

/// The key sizes that the kernel serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    /// Two primes of 1024 bits.
    Rsa2048,
    /// Two primes of 1536 bits.
    Rsa3072,
    /// Two primes of 2048 bits.
    Rsa4096,
}

impl Size {
    /// The length of a signature.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Rsa2048 => 256,
            Self::Rsa3072 => 384,
            Self::Rsa4096 => 512,
        }
    }

    /// The number of digits in a residue modulo one prime.
    pub(super) const fn digits(self) -> usize {
        match self {
            Self::Rsa2048 => 22,
            Self::Rsa3072 => 34,
            Self::Rsa4096 => 46,
        }
    }
}

/// What one lane needs of a key.
pub(super) struct Prime {
    pub digits: Secret<i64>,
    /// The digits of 2^(2b) mod this prime, which has b bits.
    pub limit_squared: Secret<i64>,
    /// The private exponent less one (see `blinding`), big-endian, as long as the prime.
    pub exponent: Secret<u8>,
}

type Secret<T> = Zeroizing<Box<[T]>>;

/// More stack than `Key::prepare` uses.
const STACK_TO_WIPE: usize = 8 << 10;

impl Key {
    /// Prepares a key, in time that depends only on the lengths of its parts.
    ///
    /// Returns `None` unless both primes have exactly half the bits of a [`Size`] and the public
    /// exponent is odd, at least 3 and below 2^64.
    pub fn new(components: &Components<'_>) -> Option<Self> {
        use Size::{Rsa2048, Rsa3072, Rsa4096};
        let length = without_leading_zeros(components.n).len();
        let mut sizes = [Rsa2048, Rsa3072, Rsa4096].into_iter();
        let size = sizes.find(|size| size.bytes() == length)?;
        wipe::after::<STACK_TO_WIPE, _>(|| match size {
            Rsa2048 => Self::prepare::<{ Rsa2048.digits() }>(size, components),
            Rsa3072 => Self::prepare::<{ Rsa3072.digits() }>(size, components),
            Rsa4096 => Self::prepare::<{ Rsa4096.digits() }>(size, components),
        })
    }

    /// The size of this key.
    pub fn size(&self) -> Size {
        self.size
    }

    fn prepare<const N: usize>(size: Size, parts: &Components<'_>) -> Option<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let public_exponent = u64::from_be_bytes((**padded(parts.e, 8)?).try_into().ok()?);
        if public_exponent < 3 || public_exponent.is_multiple_of(2) {
            return None;
        }
        let q_inverse = padded(parts.q_inverse, prime_bits(N) / 8)?;
        Some(Self {
            size,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            modulus: without_leading_zeros(parts.n).into(),
            public_exponent,
            primes: [
                Prime::new::<N>(parts.p, parts.dp)?,
                Prime::new::<N>(parts.q, parts.dq)?,
            ],
            q_inverse: secret(&digits::from_be_bytes::<N>(&q_inverse)),
        })
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut key = f.debug_struct("Key");
        key.field("size", &self.size).finish_non_exhaustive()
    }
}

impl Prime {
    fn new<const N: usize>(prime: &[u8], exponent: &[u8]) -> Option<Self> {
        let length = prime_bits(N) / 8;
        let (prime, mut exponent) = (padded(prime, length)?, padded(exponent, length)?);
        // These three bits are set in every key that is served, so the branch tells nothing.
        if (prime[0] >> 7) & prime[length - 1] & exponent[length - 1] == 0 {
            return None;
        }
        exponent[length - 1] &= !1;
        let prime: Digits<N> = digits::from_be_bytes(&prime);
        Some(Self {
            digits: secret(&prime),
            limit_squared: secret(&digits::power_of_two(2 * prime_bits(N), &prime)),
            exponent,
        })
    }
}

fn secret(digits: &[i64]) -> Secret<i64> {
    Zeroizing::new(digits.into())
}

/// A big-endian number in exactly `length` bytes, if it fits. Only surplus bytes are examined.
fn padded(number: &[u8], length: usize) -> Option<Secret<u8>> {
    let (surplus, number) = number.split_at(number.len().saturating_sub(length));
    let mut bytes: Secret<u8> = Zeroizing::new(vec![0; length].into());
    bytes[length - number.len()..].copy_from_slice(number);
    surplus.iter().all(|&byte| byte == 0).then_some(bytes)
}

/// For public numbers only.
fn without_leading_zeros(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|&&byte| byte == 0).count()..]
}
