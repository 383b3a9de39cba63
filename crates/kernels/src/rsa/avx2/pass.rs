//! One pass over the lanes: two signatures by the Chinese remainder theorem (RFC 8017, 5.1.2).
//!
//! The lanes are the first block mod its `p` and its `q`, then the second block likewise.
//! "Montgomery form" means times R, modulo the lane's prime.

#[cfg(test)]
mod tests;

use super::Cpu;
use super::blinding::Blinding;
use super::lanes::LANES;
use super::limbs::{self, Number, normalize};
use super::modulus::Modulus;
use super::power::Powers;
use crate::rsa::digits::{self, Digits, canonical, prime_bits};
use crate::rsa::key::Prime;
use crate::rsa::{BATCH, Error, Key, Operation, Random};
use std::arch::x86_64::_mm256_zeroall;
use std::array::from_fn;
use zeroize::{optimization_barrier, zeroize_stack};

/// More stack than `State::pass` uses.
const STACK_TO_WIPE: usize = 48 << 10;

/// Signs with primes of `N` limbs.
pub struct Signer<const N: usize>(Box<State<N>>);

struct State<const N: usize> {
    work: Work<N>,
    blinding: Blinding<N>,
}

/// What is built for each pass and wiped after it.
struct Work<const N: usize> {
    modulus: Modulus<N>,
    powers: Powers<N>,
}

impl<const N: usize> Signer<N> {
    /// Signs one or two blocks, and wipes everything but the blinding values.
    pub fn sign(
        &mut self,
        _: Cpu,
        batch: &mut [Operation<'_>],
        random: Random,
    ) -> Result<(), Error> {
        // SAFETY: the `Cpu` proves AVX2 and FMA.
        let result = unsafe { self.0.pass(batch, random) };
        // SAFETY: the `Cpu` proves AVX, and `Work` holds only numbers.
        unsafe {
            _mm256_zeroall();
            wipe(&mut self.0.work);
        }
        zeroize_stack::<STACK_TO_WIPE>();
        result
    }
}

impl<const N: usize> Default for Signer<N> {
    fn default() -> Self {
        // SAFETY: `State` holds only numbers, so all zeros is a valid value.
        Self(unsafe { Box::new_zeroed().assume_init() })
    }
}

impl<const N: usize> Drop for Signer<N> {
    fn drop(&mut self) {
        // SAFETY: `State` holds only numbers.
        unsafe { wipe(&mut *self.0) };
    }
}

impl<const N: usize> State<N> {
    #[target_feature(enable = "avx2,fma")]
    #[inline(never)]
    fn pass(&mut self, batch: &mut [Operation<'_>], random: Random) -> Result<(), Error> {
        let (Work { modulus, powers }, blinding) = (&mut self.work, &mut self.blinding);
        // A lone operation fills both pairs of lanes.
        let pair = [&batch[0], &batch[batch.len() - 1]];
        let keys = pair.map(|operation| operation.key);
        let primes: [&Prime; LANES] = from_fn(|lane| &keys[lane / 2].primes[lane % 2]);

        modulus.load(primes.map(|prime| &prime.digits[..]));
        let radix_squared = limbs::from_digits(primes.map(|prime| &prime.radix_squared[..]));
        let mut one = limbs::splat(&digits::single_bit(0));
        modulus.multiply(&mut one, &radix_squared);
        blinding.advance(modulus, keys, &one, random)?;

        // `u` is not in Montgomery form, so the last product leaves that form too.
        let mut u = residues(
            modulus,
            pair.map(|operation| &*operation.block),
            &radix_squared,
        );
        modulus.multiply(&mut u, &blinding.cofactor);
        let mut x = u;
        modulus.multiply(&mut x, &blinding.factor);
        modulus.multiply(&mut x, &radix_squared);
        powers.raise(
            modulus,
            &mut x,
            &one,
            primes.map(|prime| &prime.exponent[..]),
        );
        modulus.multiply(&mut x, &u);

        recombine(modulus, &x, keys, &radix_squared, batch);
        Ok(())
    }
}

/// Each block modulo its two primes. A block is twice as long as a prime, so it comes in halves.
#[target_feature(enable = "avx2,fma")]
fn residues<const N: usize>(
    modulus: &mut Modulus<N>,
    blocks: [&[u8]; BATCH],
    radix_squared: &Number<N>,
) -> Number<N> {
    let length = prime_bits(N) / 8;
    let half = |start: usize| -> Number<N> {
        let halves: [Digits<N>; BATCH] =
            blocks.map(|x| digits::from_be_bytes(&x[start..][..length]));
        limbs::from_digits(from_fn(|lane| &halves[lane / 2][..]))
    };
    let mut high = limbs::splat(&digits::single_bit(prime_bits(N)));
    modulus.multiply(&mut high, radix_squared);
    modulus.multiply(&mut high, &half(0));
    let low = half(length);
    normalize(|i| high[i] + low[i])
}

/// Garner's formula: `s = s_q + q * h`, where `h = (s_p - s_q) / q mod p`.
#[target_feature(enable = "avx2,fma")]
fn recombine<const N: usize>(
    modulus: &mut Modulus<N>,
    residues: &Number<N>,
    keys: [&Key; BATCH],
    radix_squared: &Number<N>,
    batch: &mut [Operation<'_>],
) {
    let prime =
        |lane: usize| -> Digits<N> { from_fn(|i| keys[lane / 2].primes[lane % 2].digits[i]) };
    let reduced = |x: &Number<N>, lane: usize| canonical(&limbs::to_digits(x, lane), &prime(lane));

    let s_q: [Digits<N>; BATCH] = from_fn(|k| reduced(residues, 2 * k + 1));
    let subtrahend: Number<N> = limbs::from_digits(from_fn(|lane| &s_q[lane / 2][..]));
    let mut h = normalize(|i| residues[i] - subtrahend[i]);
    let q_inverse = limbs::from_digits(from_fn(|lane| &keys[lane / 2].q_inverse[..]));
    modulus.multiply(&mut h, &q_inverse);
    modulus.multiply(&mut h, radix_squared);
    for (k, operation) in batch.iter_mut().enumerate() {
        let terms = [&prime(2 * k + 1), &reduced(&h, 2 * k), &s_q[k]];
        digits::mul_add_to_be_bytes(terms, operation.block);
    }
}

/// # Safety
///
/// All zeros must be a valid `T`.
unsafe fn wipe<T>(value: &mut T) {
    // SAFETY: a reference is valid for writes, and the caller vouches for the result.
    unsafe { std::ptr::from_mut(value).write_bytes(0, 1) };
    optimization_barrier(value);
}
