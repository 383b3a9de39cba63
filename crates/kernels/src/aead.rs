//! What AES-GCM and ChaCha20-Poly1305 have in common.

use std::fmt;

/// A plaintext that lies apart from the buffer into which it is sealed.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// As many as the buffer has, or as it has before its last block, which is then its own.
    pub bytes: &'a [u8],
    /// So many at the start are the buffer's own, such as a frame's header, and those of `bytes` do
    /// not count. Up to 16 cost nothing.
    pub kept: usize,
    /// Memory that the caller will need soon. Some of it is fetched into the cache meanwhile: for a
    /// full packet about as much as there is text, and never half as much again. Any address will do,
    /// since it is never read.
    pub later: *const u8,
}

impl<'a> Source<'a> {
    /// The most kept bytes that a kernel takes.
    pub(crate) const MOST_KEPT: usize = 16;

    /// For a plaintext that is `start`, and then the rest of `text`. What a kernel cannot take from
    /// `start` is copied, and if that is all of it, there is no source.
    #[inline]
    pub(crate) fn of_start(start: &'a [u8], text: &mut [u8]) -> Option<Self> {
        let apart = last_block_at(text.len());
        let (bytes, rest) = start.split_at_checked(apart).unwrap_or((&[], start));
        text[bytes.len()..start.len()].copy_from_slice(rest);
        (!bytes.is_empty()).then_some(Self {
            bytes,
            kept: 0,
            later: start.as_ptr_range().end,
        })
    }

    /// Panics unless it has a length that suits `text`.
    #[inline(always)]
    pub(crate) fn check_len(self, text: &[u8]) {
        let len = self.bytes.len();
        let spares_last_block = len > 0 && len == last_block_at(text.len());
        assert!(
            len == text.len() || spares_last_block,
            "a source as long as the text"
        );
    }

    /// Makes `text` the whole plaintext.
    #[inline]
    pub(crate) fn copy_to(self, text: &mut [u8]) {
        self.check_len(text);
        text[self.kept..self.bytes.len()].copy_from_slice(&self.bytes[self.kept..]);
    }
}

/// Where the last 1 to 16 bytes of a text start.
#[inline(always)]
pub(crate) fn last_block_at(len: usize) -> usize {
    len.saturating_sub(1) / 16 * 16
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
