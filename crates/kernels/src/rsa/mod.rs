//! The RSA private-key operation, two at a time, on the AVX2 floating-point units.
//!
//! The four lanes of a vector carry the `p` and `q` halves of two signatures, whose keys may
//! differ. Padding is the caller's job, and so is **verifying every result with the public key
//! before it is released**: one faulty CRT signature reveals the key.
//!
//! `docs/rsa-kernel.md` describes the method and the side-channel measures.

// Without a kernel, nothing reads the parts of a key.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

#[cfg(target_arch = "x86_64")]
mod avx2;
mod digits;
mod engine;
mod key;
#[cfg(not(target_arch = "x86_64"))]
mod unsupported;
mod words;

#[cfg(target_arch = "x86_64")]
use avx2 as backend;
#[cfg(not(target_arch = "x86_64"))]
use unsupported as backend;

pub use backend::Cpu;
pub use engine::{BATCH, Engine, Error, Operation, Random};
pub use key::{Components, Key, Size};
