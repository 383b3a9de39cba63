//! A key in 32-bit words, for a kernel that runs elsewhere.

use super::digits::{self, Digits, prime_bits};
use super::{Key, Size};
use crate::wipe;
use std::array::from_fn;
use zeroize::Zeroizing;

/// More stack than `words_of` uses.
const STACK_TO_WIPE: usize = 8 << 10;

impl Key {
    /// The key in words, in time that depends only on its size. Each number has its least
    /// significant word first, and R is 2 to the length of a prime.
    ///
    /// | Order | Numbers |
    /// |---|---|
    /// | For `p`, then for `q` | The prime; R^2 mod it; its exponent less one; -1/it mod 2^32 |
    /// | Then | 1/q mod p; the public exponent less one, in two words |
    pub fn to_words(&self) -> Zeroizing<Vec<u32>> {
        use Size::{Rsa2048, Rsa3072, Rsa4096};
        wipe::after::<STACK_TO_WIPE, _>(|| match self.size() {
            Rsa2048 => words_of::<{ Rsa2048.digits() }>(self),
            Rsa3072 => words_of::<{ Rsa3072.digits() }>(self),
            Rsa4096 => words_of::<{ Rsa4096.digits() }>(self),
        })
    }

    /// The public exponent.
    pub fn public_exponent(&self) -> u64 {
        self.public_exponent
    }
}

fn words_of<const N: usize>(key: &Key) -> Zeroizing<Vec<u32>> {
    // Sized once, since growing would leave a copy behind.
    let mut words = Zeroizing::new(Vec::with_capacity(7 * prime_bits(N) / 32 + 4));
    for prime in &key.primes {
        let p: Digits<N> = from_fn(|i| prime.digits[i]);
        push_digits(&mut words, &p);
        push_digits::<N>(&mut words, &from_fn(|i| prime.limit_squared[i]));
        push_be_bytes(&mut words, &prime.exponent);
        words.push(digits::negated_inverse(p[0] as u64, 32) as u32);
    }
    push_digits::<N>(&mut words, &from_fn(|i| key.q_inverse[i]));
    push_be_bytes(&mut words, &(key.public_exponent - 1).to_be_bytes());
    words
}

fn push_digits<const N: usize>(words: &mut Vec<u32>, number: &Digits<N>) {
    let bytes = &mut [0; Size::Rsa4096.bytes() / 2][..prime_bits(N) / 8];
    digits::mul_add_to_be_bytes([&[0; N], &[0; N], number], bytes);
    push_be_bytes(words, bytes);
}

fn push_be_bytes(words: &mut Vec<u32>, number: &[u8]) {
    let (chunks, _) = number.as_chunks();
    words.extend(chunks.iter().rev().copied().map(u32::from_be_bytes));
}
