//! One pass over the lanes: a batch of signatures by the Chinese remainder theorem (RFC 8017,
//! section 5.1.2).
//!
//! The lanes are the first block mod its `p` and its `q`, then the second block likewise, and so
//! on. The last block also fills any lanes that are left. "Montgomery form" means times R, modulo
//! the lane's prime.

#[cfg(test)]
mod tests;

use super::arithmetic::Arithmetic;
use super::blinding::Blinding;
use super::digits::{self, Digits, canonical, prime_bits};
use super::key::Prime;
use super::operation::Keys;
use super::power::{self, Powers};
use super::{Error, LARGEST_BATCH, Operation, Random};
use crate::wipe;
use std::array::from_fn;
use zeroize::optimization_barrier;

/// A `Signer`, whatever its path and size.
pub trait Sign: Send + Sync {
    /// Signs from one block to a full batch, and wipes everything but the blinding values. The
    /// keys' size and the blocks' lengths and ranges must have been checked.
    fn sign(&mut self, batch: &mut [Operation<'_>], random: Random) -> Result<(), Error>;
}

/// Signs with primes of `N` digits.
pub struct Signer<A: Arithmetic<N>, const N: usize> {
    modulus: A,
    powers: Powers<A::Number>,
    blinding: Blinding<A, N>,
}

impl<A: Arithmetic<N>, const N: usize> Signer<A, N> {
    /// # Safety
    ///
    /// The CPU must have the instructions of `A`.
    pub unsafe fn new() -> Box<Self> {
        // SAFETY: `Arithmetic` promises that all zeros is valid, and the rest is integers.
        unsafe { Box::new_zeroed().assume_init() }
    }

    #[inline(never)]
    fn pass(&mut self, batch: &mut [Operation<'_>], random: Random) -> Result<(), Error> {
        let (modulus, blinding) = (&mut self.modulus, &mut self.blinding);
        let keys: Keys = from_fn(|pair| batch[pair.min(batch.len() - 1)].key);
        modulus.load(|lane| &prime(&keys, lane).digits)?;
        let radix_squared = radix_squared(modulus, &keys);
        let mut one = modulus.single_bit(0);
        modulus.multiply(&mut one, &radix_squared);
        blinding.advance(modulus, &keys, &one, random)?;

        // `u` is not in Montgomery form, so the last product leaves that form too.
        let mut u = residues(modulus, batch, &radix_squared);
        modulus.multiply(&mut u, &blinding.cofactor);
        let mut x = u;
        modulus.multiply(&mut x, &blinding.factor);
        modulus.multiply(&mut x, &radix_squared);
        let exponents = from_fn(|lane| &prime(&keys, lane).exponent[..]);
        power::raise(modulus, &mut self.powers, &mut x, &one, &exponents);
        modulus.multiply(&mut x, &u);

        recombine(modulus, &x, &keys, &radix_squared, batch);
        Ok(())
    }
}

impl<A: Arithmetic<N>, const N: usize> Sign for Signer<A, N> {
    fn sign(&mut self, batch: &mut [Operation<'_>], random: Random) -> Result<(), Error> {
        let result = self.pass(batch, random);
        // SAFETY: as in `new`.
        unsafe {
            wipe(&mut self.modulus);
            wipe(&mut self.powers[..1 << A::WINDOW]);
        }
        wipe::registers();
        A::wipe_stack();
        result
    }
}

impl<A: Arithmetic<N>, const N: usize> Drop for Signer<A, N> {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { wipe(self) };
    }
}

fn prime<'a>(keys: &Keys<'a>, lane: usize) -> &'a Prime {
    &keys[lane / 2].primes[lane % 2]
}

/// R^2. For primes of b bits a key holds 2^(2b), which suits every path's R.
fn radix_squared<A: Arithmetic<N>, const N: usize>(modulus: &mut A, keys: &Keys) -> A::Number {
    let mut x = modulus.number(|lane| &prime(keys, lane).limit_squared);
    modulus.square(&mut x);
    let shortfall = modulus.single_bit(4 * (A::RADIX_BITS - prime_bits(N)));
    modulus.multiply(&mut x, &shortfall);
    x
}

/// Each block modulo its two primes. A block is twice as long as a prime, so it comes in halves.
fn residues<A: Arithmetic<N>, const N: usize>(
    modulus: &mut A,
    batch: &[Operation<'_>],
    radix_squared: &A::Number,
) -> A::Number {
    let length = prime_bits(N) / 8;
    let half = |modulus: &A, start: usize| {
        let mut halves: [Digits<N>; LARGEST_BATCH] = [[0; N]; LARGEST_BATCH];
        for (half, operation) in halves.iter_mut().zip(batch) {
            *half = digits::from_be_bytes(&operation.block[start..][..length]);
        }
        modulus.number(|lane| &halves[(lane / 2).min(batch.len() - 1)])
    };
    let mut high = modulus.single_bit(prime_bits(N));
    modulus.multiply(&mut high, radix_squared);
    modulus.multiply(&mut high, &half(modulus, 0));
    modulus.sum(&high, &half(modulus, length))
}

/// Garner's formula: `s = s_q + q * h`, where `h = (s_p - s_q) / q mod p`.
fn recombine<A: Arithmetic<N>, const N: usize>(
    modulus: &mut A,
    residues: &A::Number,
    keys: &Keys,
    radix_squared: &A::Number,
    batch: &mut [Operation<'_>],
) {
    let primes = |k: usize| -> [Digits<N>; 2] {
        let primes = keys[k].primes.each_ref();
        primes.map(|prime| from_fn(|i| prime.digits[i]))
    };
    let [mut s_q, mut differences] = [[[0; N]; LARGEST_BATCH]; 2];
    for k in 0..batch.len() {
        let ([p, q], s_p) = (primes(k), modulus.digits(residues, 2 * k));
        s_q[k] = canonical(&modulus.digits(residues, 2 * k + 1), &q);
        differences[k] = canonical(&from_fn(|i| s_p[i] - s_q[k][i]), &p);
    }
    let mut h = modulus.number(|lane| &differences[lane / 2]);
    modulus.multiply(&mut h, &modulus.number(|lane| &keys[lane / 2].q_inverse));
    modulus.multiply(&mut h, radix_squared);
    for (k, operation) in batch.iter_mut().enumerate() {
        let [p, q] = primes(k);
        let h = canonical(&modulus.digits(&h, 2 * k), &p);
        digits::mul_add_to_be_bytes([&q, &h, &s_q[k]], operation.block);
    }
}

/// # Safety
///
/// All zeros must be a valid `T`.
unsafe fn wipe<T: ?Sized>(value: &mut T) {
    let length = size_of_val(value);
    // SAFETY: a reference is valid for writes, and the caller vouches for the result.
    unsafe {
        std::ptr::from_mut(value)
            .cast::<u8>()
            .write_bytes(0, length)
    };
    optimization_barrier(value);
}
