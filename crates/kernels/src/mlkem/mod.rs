//! ML-KEM-768 encapsulation (FIPS 203), for one client or several at once.
//!
//! `hashes` does all of a group's Keccak, and `encrypt` then does each client's arithmetic. Both are
//! written once, over the traits of `lanes`. No branch or address depends on the randomness or on
//! anything derived from it. `docs/internals/kernels.md` describes the methods and the checks.

#![allow(
    clippy::needless_range_loop,
    reason = "indices name registers, and one index selects from several arrays"
)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod encrypt;
mod field;
mod group;
mod hashes;
mod keccak;
mod lanes;
mod model;
mod ntt;
#[cfg(test)]
mod tests;

use crate::wipe;
use group::{Encapsulate, Kernel};
use std::fmt;

/// The bytes in an encapsulation key.
pub const KEY_LEN: usize = 1184;

/// The bytes in a ciphertext.
pub const CIPHERTEXT_LEN: usize = 1088;

/// One client's encapsulation.
#[derive(Clone, Copy)]
pub struct EncapsulationInput<'a> {
    /// The client's key, not yet checked.
    pub key: &'a [u8; KEY_LEN],
    /// Fresh secret bytes from an approved generator: the standard's m.
    pub randomness: &'a [u8; 32],
}

/// What an encapsulation yields. The secret is wiped on drop.
pub struct Encapsulated {
    /// For the client.
    pub ciphertext: [u8; CIPHERTEXT_LEN],
    /// The shared secret.
    pub secret: [u8; 32],
}

/// The key has a coefficient that is not below q (FIPS 203, section 7.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InvalidKey;

/// A set of instructions that this CPU has.
///
/// A call needs 16 KiB of stack, and only a thread's first allocates.
#[derive(Clone, Copy)]
pub struct Path {
    name: &'static str,
    kernel: &'static dyn Encapsulate,
}

impl Path {
    /// Every path that this CPU has, fastest first.
    pub fn detected() -> impl Iterator<Item = Self> {
        Self::candidates().into_iter().flatten()
    }

    /// The code of `avx512` on a portable model of its vectors. It is for tests, being many times
    /// slower than any library.
    // Inlined, it would be compiled with the caller, whose tests are not optimised.
    #[inline(never)]
    pub fn model() -> Self {
        Self {
            name: "model",
            kernel: &Kernel::<_, { 32 << 10 }>(model::Model),
        }
    }

    /// `"avx512"`, `"avx2"` or `"model"`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The clients whose hashing fills its vectors. One keeps four sponges busy.
    pub fn clients(self) -> usize {
        self.kernel.sponges() / 4
    }

    /// Writes a result for each request. An invalid key does not affect the others. Moving a result
    /// copies its secret, so use it where it lies.
    ///
    /// # Panics
    ///
    /// If the lengths differ.
    pub fn encapsulate_batch(
        self,
        requests: &[EncapsulationInput<'_>],
        results: &mut [Result<Encapsulated, InvalidKey>],
    ) {
        assert_eq!(requests.len(), results.len());
        self.kernel.encapsulate(requests, results);
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(never)]
    fn candidates() -> [Option<Self>; 2] {
        [
            avx512::Avx512::detect().map(|kernel| Self {
                name: "avx512",
                kernel,
            }),
            avx2::Avx2::detect().map(|kernel| Self {
                name: "avx2",
                kernel,
            }),
        ]
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn candidates() -> [Option<Self>; 0] {
        []
    }
}

identified_by_name!(Path);

impl fmt::Debug for Encapsulated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encapsulated").finish_non_exhaustive()
    }
}

impl Drop for Encapsulated {
    fn drop(&mut self) {
        wipe::bytes(&mut self.secret);
    }
}

impl fmt::Display for InvalidKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the ML-KEM key has a coefficient out of range")
    }
}

impl std::error::Error for InvalidKey {}
