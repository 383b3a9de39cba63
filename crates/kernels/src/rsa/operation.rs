//! What a caller hands to the kernel, and why that may be refused.

use super::Key;
use std::fmt;

/// No path signs more blocks at once.
pub const LARGEST_BATCH: usize = 4;

/// The key of each pair of lanes.
pub type Keys<'a> = [&'a Key; LARGEST_BATCH];

/// A request to raise `block` to the private exponent of `key`.
#[derive(Debug)]
pub struct Operation<'a> {
    /// The key to sign with.
    pub key: &'a Key,
    /// The encoded message on entry and the signature on return: big-endian, as long as the
    /// modulus and less than it.
    pub block: &'a mut [u8],
}

/// Fills a buffer from a cryptographically secure generator.
pub type Random = fn(&mut [u8]) -> Result<(), Error>;

/// Why an [`Engine`] refused a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The random generator failed.
    NoRandomness,
    /// A block is not as long as its key's modulus.
    WrongLength,
    /// A block is not less than its key's modulus.
    OutOfRange,
    /// The keys of one request differ in size.
    MixedSizes,
    /// On `avx2`, the thread does not round to nearest, or traps floating-point exceptions.
    FloatingPointMode,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoRandomness => "the random generator failed, so RSA cannot be blinded",
            Self::WrongLength => "the block to sign is not as long as the RSA modulus",
            Self::OutOfRange => "the block to sign is not less than the RSA modulus",
            Self::MixedSizes => "the RSA keys of one batch differ in size",
            Self::FloatingPointMode => "the thread's floating-point mode is not the default",
        })
    }
}

impl std::error::Error for Error {}
