//! ChaCha20-Poly1305 (RFC 8439), one call for a whole record or packet.
//!
//! No branch or address depends on a key or a text, and no read or write leaves the buffers
//! passed in.

#[cfg_attr(target_arch = "x86_64", path = "x86/mod.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "absent.rs")]
mod arch;
mod mask;

use std::fmt;

pub use crate::aead::{BadTag, Source};
pub use mask::HeaderKey;

/// The longest text, in bytes, before the 32-bit counter would repeat (RFC 8439 2.8).
pub const MAX_TEXT_LEN: u64 = (1 << 38) - 64;

/// The first row of a block's state.
const CONSTANT: &[u8; 16] = b"expand 32-byte k";

/// A set of instructions that this CPU has. Only detection makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path(arch::Path);

impl Path {
    /// Every path this CPU has, best first.
    pub fn detect() -> Vec<Path> {
        arch::Path::detect().into_iter().map(Path).collect()
    }

    /// The logic of `avx512`, slowly, on any CPU with AES-NI. It is for tests.
    pub fn model() -> Option<Path> {
        arch::Path::model().map(Path)
    }

    /// `"avx512"`, `"avx2"` or `"model"`.
    pub fn name(self) -> &'static str {
        self.0.name()
    }
}

struct Secret([u8; 32]);

impl Secret {
    fn new(key: &[u8]) -> Option<Secret> {
        key.try_into().ok().map(Secret)
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        crate::wipe::bytes(&mut self.0);
    }
}

/// A ChaCha20-Poly1305 key for one path. It is wiped on drop.
///
/// Each call panics, before any byte changes, if its text is longer than [`MAX_TEXT_LEN`].
pub struct Key {
    secret: Secret,
    path: arch::Path,
}

impl Key {
    /// Copies `key`, or returns `None` unless it has 32 bytes.
    pub fn new(Path(path): Path, key: &[u8]) -> Option<Key> {
        Secret::new(key).map(|secret| Key { secret, path })
    }

    /// Encrypts `text` in place and returns the tag. A nonce must never be used twice.
    #[inline]
    #[must_use]
    pub fn seal(&self, nonce: &[u8; 12], aad: &[u8], text: &mut [u8]) -> [u8; 16] {
        enforce_limit(text.len() as u64);
        arch::seal(self.path, &self.secret.0, nonce, aad, None, text)
    }

    /// Like [`Self::seal`] after a copy of `start` to the start of `text`. There is no copy if all
    /// the rest lies in the last block of 16 bytes, as the content type of a TLS record does.
    ///
    /// # Panics
    ///
    /// If `start` is longer than `text`.
    #[inline]
    #[must_use]
    pub fn seal_copy(
        &self,
        nonce: &[u8; 12],
        aad: &[u8],
        start: &[u8],
        text: &mut [u8],
    ) -> [u8; 16] {
        enforce_limit(text.len() as u64);
        let source = Source::of_start(start, text);
        arch::seal(self.path, &self.secret.0, nonce, aad, source, text)
    }

    /// Like [`Self::seal`] after a copy from `source` into `text`, and faster.
    ///
    /// # Panics
    ///
    /// If `source` has another length than `text`, or if `text` is shorter than `source.kept`.
    #[inline]
    #[must_use]
    pub fn seal_from(
        &self,
        nonce: &[u8; 12],
        aad: &[u8],
        source: Source<'_>,
        text: &mut [u8],
    ) -> [u8; 16] {
        enforce_limit(text.len() as u64);
        if source.kept > Source::MOST_KEPT {
            source.copy_to(text);
            return self.seal(nonce, aad, text);
        }
        arch::seal(self.path, &self.secret.0, nonce, aad, Some(source), text)
    }

    /// Decrypts `text` in place. If `tag` is wrong, `text` is filled with zeros instead.
    #[inline]
    pub fn open(
        &self,
        nonce: &[u8; 12],
        aad: &[u8],
        text: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BadTag> {
        enforce_limit(text.len() as u64);
        let is_right = arch::open(self.path, &self.secret.0, nonce, aad, text, tag);
        BadTag::unless(is_right, text)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").finish_non_exhaustive()
    }
}

#[inline]
fn enforce_limit(text_len: u64) {
    assert!(text_len <= MAX_TEXT_LEN, "text too long for ChaCha20");
}

#[test]
#[should_panic(expected = "too long")]
fn a_text_that_would_wrap_the_counter_is_refused() {
    // The first block of text has counter 1, so this is one byte into counter 2^32.
    enforce_limit(((1 << 32) - 1) * 64 + 1);
}
