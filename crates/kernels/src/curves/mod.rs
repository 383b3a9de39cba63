//! X25519 and ECDSA P-256 for many handshakes at once, one in each vector lane.
//!
//! From the bottom up: `lanes` has the instructions, `field` the arithmetic on them, and `x25519`
//! and `ecdsa` the curves, written once for every field. No secret picks a branch or an address.
//! `docs/internals/kernels.md` describes the methods and the checks.

mod comb;
mod ecdsa;
mod engine;
mod field;
#[cfg(any(test, feature = "fault-injection"))]
pub mod injection;
mod kernels;
mod lanes;
mod path;
mod scalar;
mod scratch;
mod x25519;

pub use ecdsa::SigningKey;
pub use engine::Engine;
pub use path::Path;
use std::fmt;

/// Why there is no key, or no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The private key is zero, or not below the order of the group.
    InvalidKey,
    /// A result failed a check. An ECDSA nonce that is merely unusable also gives this, but the
    /// chance of one is below 2^-250.
    Fault,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InvalidKey => "the P-256 private key is out of range",
            Self::Fault => "a result failed its fault check",
        })
    }
}

impl std::error::Error for Error {}

/// The only branch on a result of secrets. The caller learns its outcome anyway.
#[inline(never)]
fn require(valid: u64, error: Error) -> Result<(), Error> {
    if std::hint::black_box(valid) == !0 {
        Ok(())
    } else {
        Err(std::hint::black_box(error))
    }
}
