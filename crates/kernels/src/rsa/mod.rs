//! The RSA private-key operation, several at a time, on vector lanes.
//!
//! Each pair of lanes carries the `p` and `q` halves of one signature, and the keys may differ.
//! Padding is the caller's job, and so is **verifying every result with the public key before it
//! is released**: one faulty CRT signature reveals the key.
//!
//! `pass` makes signatures out of any `Arithmetic`, and `avx2` and `ifma` each supply one.
//! `docs/rsa-kernel.md` describes the methods and the side-channel measures.

mod arithmetic;
#[cfg(target_arch = "x86_64")]
mod avx2;
mod blinding;
mod digits;
mod engine;
mod ifma;
mod key;
mod pass;
mod path;
mod power;
mod words;

pub use engine::{Engine, Error, Operation, Random};
pub use key::{Components, Key, Size};
pub use path::{LARGEST_BATCH, Path};
