//! What AES-GCM and ChaCha20-Poly1305 have in common.

use std::fmt;

/// A plaintext that lies apart from the buffer into which it is sealed.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// As many as the buffer has.
    pub bytes: &'a [u8],
    /// So many at the start are the buffer's own, such as a frame's header, and those of `bytes` do
    /// not count. Up to 16 cost nothing.
    pub kept: usize,
    /// Memory that the caller will need soon. Some of it is fetched into the cache meanwhile: for a
    /// full packet about as much as there is text, and never half as much again. Any address will do,
    /// since it is never read.
    pub later: *const u8,
}

impl Source<'_> {
    /// The most kept bytes that a kernel takes.
    pub(crate) const MOST_KEPT: usize = 16;

    /// Makes `text` the whole plaintext.
    #[inline]
    pub(crate) fn copy_to(self, text: &mut [u8]) {
        text[self.kept..].copy_from_slice(&self.bytes[self.kept..]);
    }
}

/// The tag does not match the key, nonce, AAD and ciphertext.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadTag;

impl BadTag {
    /// Zeroes `text` unless its tag was right.
    #[inline]
    pub(crate) fn unless(is_right: bool, text: &mut [u8]) -> Result<(), BadTag> {
        if is_right {
            return Ok(());
        }
        crate::wipe::bytes(text);
        Err(BadTag)
    }
}

impl fmt::Display for BadTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the tag does not match")
    }
}

impl std::error::Error for BadTag {}
