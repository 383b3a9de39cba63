//! AES-128-GCM and AES-256-GCM (NIST SP 800-38D), one call for a whole record or packet.
//!
//! No branch or address depends on a key or a text, and no read or write leaves the buffers
//! passed in.

#[cfg_attr(target_arch = "x86_64", path = "x86/mod.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "absent.rs")]
mod arch;

use std::fmt;

pub use crate::aead::{BadTag, Source};

/// The longest text, in bytes, before the 32-bit counter would repeat (SP 800-38D 5.2.1.1).
///
/// The limit on the AAD, 2^61 - 1 bytes, is more than any address space holds.
pub const MAX_TEXT_LEN: u64 = (1 << 36) - 32;

const BLOCK_LEN: usize = 16;

type Block = [u8; BLOCK_LEN];

/// A set of instructions that this CPU has. Only detection makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path(arch::Path);

impl Path {
    /// Every path this CPU has, best first.
    pub fn detect() -> Vec<Path> {
        arch::Path::detect().into_iter().map(Path).collect()
    }

    /// The logic of `avx512`, slowly, on any CPU that has `aesni`. It is for tests.
    pub fn model() -> Option<Path> {
        arch::Path::model().map(Path)
    }

    /// `"avx512"`, `"vaes"`, `"aesni"` or `"model"`.
    pub fn name(self) -> &'static str {
        self.0.name()
    }
}

/// An AES-GCM key, expanded for one path. It is wiped on drop.
pub struct Key(arch::Key);

impl Key {
    /// Expands `key`, or returns `None` unless it has 16 or 32 bytes.
    pub fn new(path: Path, key: &[u8]) -> Option<Key> {
        arch::Key::new(path.0, key).map(Key)
    }

    /// Encrypts `text` in place and returns the tag. A nonce must never be used twice.
    ///
    /// # Panics
    ///
    /// If `text` is longer than [`MAX_TEXT_LEN`].
    #[inline]
    #[must_use]
    pub fn seal(&self, nonce: &[u8; 12], aad: &[u8], text: &mut [u8]) -> [u8; 16] {
        enforce_limit(text.len() as u64);
        self.0.seal(nonce, aad, text)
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
        match Source::of_start(start, text) {
            Some(source) => self.0.seal_from(nonce, aad, source, text),
            None => self.0.seal(nonce, aad, text),
        }
    }

    /// Seals a QUIC packet, and returns its tag and its header-protection mask (RFC 9001 5.4).
    ///
    /// The sample is the 16 bytes at `sample_at` in the ciphertext followed by the tag, so
    /// `sample_at` is 4 less the length of the packet number. If it is greater than `text.len()`
    /// the packet is too short to sample: the result is `None`, and `text` is untouched.
    ///
    /// # Panics
    ///
    /// If `text` is longer than [`MAX_TEXT_LEN`].
    #[inline]
    #[must_use]
    pub fn seal_with_mask(
        &self,
        nonce: &[u8; 12],
        aad: &[u8],
        text: &mut [u8],
        header_key: &HeaderKey,
        sample_at: usize,
    ) -> Option<([u8; 16], [u8; 5])> {
        enforce_limit(text.len() as u64);
        if text.len().checked_sub(sample_at)? >= BLOCK_LEN {
            let (tag, block) =
                self.0
                    .seal_and_sample(nonce, aad, None, text, &header_key.0, sample_at);
            return Some((tag, mask_from(block)));
        }
        let tag = self.0.seal(nonce, aad, text);
        Some((
            tag,
            header_key.mask(&sample_across(&text[sample_at..], &tag)),
        ))
    }

    /// Like [`Self::seal_with_mask`] after a copy from `source` into `text`, and faster.
    ///
    /// # Panics
    ///
    /// If `source` has another length than `text`, or if `text` is shorter than `source.kept` or
    /// `sample_at`, or longer than [`MAX_TEXT_LEN`]. Then no byte has changed.
    #[inline]
    #[must_use]
    pub fn seal_from(
        &self,
        nonce: &[u8; 12],
        aad: &[u8],
        source: Source<'_>,
        text: &mut [u8],
        header_key: &HeaderKey,
        sample_at: usize,
    ) -> ([u8; 16], [u8; 5]) {
        const TOO_SHORT: &str = "a text that is long enough to sample";
        enforce_limit(text.len() as u64);
        if source.kept > Source::MOST_KEPT || text.len().saturating_sub(sample_at) <= BLOCK_LEN {
            assert!(sample_at <= text.len(), "{TOO_SHORT}");
            source.copy_to(text);
            let sealed = self.seal_with_mask(nonce, aad, text, header_key, sample_at);
            return sealed.expect(TOO_SHORT);
        }
        let (tag, block) =
            (self.0).seal_and_sample(nonce, aad, Some(source), text, &header_key.0, sample_at);
        (tag, mask_from(block))
    }

    /// Decrypts `text` in place. If `tag` is wrong, `text` is filled with zeros instead.
    ///
    /// # Panics
    ///
    /// If `text` is longer than [`MAX_TEXT_LEN`].
    #[inline]
    pub fn open(
        &self,
        nonce: &[u8; 12],
        aad: &[u8],
        text: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BadTag> {
        enforce_limit(text.len() as u64);
        BadTag::unless(self.0.open(nonce, aad, text, tag), text)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").finish_non_exhaustive()
    }
}

/// A QUIC header-protection key for the AES suites (RFC 9001 5.4.3). It is wiped on drop.
///
/// It stands apart from [`Key`] because it outlives key updates.
pub struct HeaderKey(arch::HeaderKey);

impl HeaderKey {
    /// Expands `key`, or returns `None` unless it has 16 or 32 bytes.
    pub fn new(path: Path, key: &[u8]) -> Option<HeaderKey> {
        arch::HeaderKey::new(path.0, key).map(HeaderKey)
    }

    /// The mask for the first byte and the packet number of the packet with this sample.
    #[inline]
    #[must_use]
    pub fn mask(&self, sample: &[u8; 16]) -> [u8; 5] {
        mask_from(self.0.encrypt(sample))
    }
}

impl fmt::Debug for HeaderKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeaderKey").finish_non_exhaustive()
    }
}

#[inline]
fn enforce_limit(text_len: u64) {
    assert!(text_len <= MAX_TEXT_LEN, "text too long for AES-GCM");
}

#[inline]
fn mask_from([a, b, c, d, e, ..]: Block) -> [u8; 5] {
    [a, b, c, d, e]
}

/// The sample that begins with the last bytes of a ciphertext and goes on into its tag.
///
/// # Panics
///
/// If `end_of_text` is longer than a sample.
pub fn sample_across(end_of_text: &[u8], tag: &[u8; 16]) -> [u8; 16] {
    let mut sample = [0; BLOCK_LEN];
    let (from_text, from_tag) = sample.split_at_mut(end_of_text.len());
    from_text.copy_from_slice(end_of_text);
    from_tag.copy_from_slice(&tag[..from_tag.len()]);
    sample
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "too long")]
    fn a_text_that_would_wrap_the_counter_is_refused() {
        // The first block of text has counter 2, so this is one byte into counter 2^32.
        enforce_limit(((1 << 32) - 2) * 16 + 1);
    }
}
