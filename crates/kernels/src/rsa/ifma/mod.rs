//! The path for AVX-512 IFMA: eight lanes of 52-bit integers.
//!
//! It is written over the trait `Lanes`. `avx512` implements that with the real instructions and
//! `model` in portable code, so that the arithmetic is tested on any machine.

#[cfg(target_arch = "x86_64")]
pub mod avx512;
mod columns;
mod lanes;
mod model;
mod modulus;
mod montgomery;

pub use model::Model;
pub use modulus::Modulus;

use super::pass::{Sign, Signer};
use super::{Path, Size, Verifier};
use lanes::{LANES, Lanes};

/// The CPU must have the instructions of `V`.
pub(super) fn path<V: Lanes>(name: &'static str) -> Path {
    Path {
        name,
        batch: LANES / 2,
        signer: signer::<V>,
        // SAFETY: a path is handed out only on a CPU that has its instructions.
        verifier: Some(unsafe { Verifier::new::<Modulus<V, 4>>() }),
    }
}

/// # Safety
///
/// The CPU must have the instructions of `V`.
unsafe fn signer<V: Lanes>(size: Size) -> Box<dyn Sign> {
    use Size::{Rsa2048, Rsa3072, Rsa4096};
    // SAFETY: the caller vouches for the CPU.
    unsafe {
        match size {
            Rsa2048 => Signer::<Modulus<V, 2>, { Rsa2048.digits() }>::new(),
            Rsa3072 => Signer::<Modulus<V, 3>, { Rsa3072.digits() }>::new(),
            Rsa4096 => Signer::<Modulus<V, 4>, { Rsa4096.digits() }>::new(),
        }
    }
}
