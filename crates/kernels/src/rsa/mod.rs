//! The RSA private-key operation, several at a time, on vector lanes.
//!
//! Each pair of lanes carries the `p` and `q` halves of one signature, and the keys may differ.
//! Padding is the caller's job, and so is **verifying every result with the public key before it
//! is released**: one faulty CRT signature reveals the key.
//!
//! `pass` makes signatures out of any `Arithmetic`, and `avx2` and `ifma` each supply one.
//! `docs/internals/kernels.md` describes the methods and the side-channel measures.

mod arithmetic;
#[cfg(target_arch = "x86_64")]
mod avx2;
mod blinding;
mod digits;
mod engine;
mod ifma;
mod key;
mod operation;
mod pass;
mod path;
mod power;
mod verify;
mod words;

pub use engine::Engine;
pub use key::{Components, Key, Size};
pub use operation::{Error, LARGEST_BATCH, Operation, Random};
pub use path::Path;
pub use verify::{PublicKey, Verification, Verifier};

impl Path {
    /// The code of `avx512ifma` on a portable model of its instructions. It is for tests, being
    /// many times slower than any library.
    // Inlined, it would be compiled with the caller, whose tests are not optimised.
    #[inline(never)]
    pub fn model() -> Self {
        ifma::path::<ifma::Model>("model")
    }

    /// Every path that this CPU has, widest first. Only timing them tells which is fastest.
    pub fn detect() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let paths = [ifma::avx512::detect(), avx2::detect()];
        #[cfg(not(target_arch = "x86_64"))]
        let paths: [Option<Self>; 0] = [];
        paths.into_iter().flatten().collect()
    }
}
