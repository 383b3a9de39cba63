//! The masks that protect a packet's header (RFC 9001, section 5.4).

use crate::cipher::{Cipher, CipherKey, Ciphers, NONCE_LEN, TAG_LEN};
use aws_lc_rs::aead::quic::HeaderProtectionKey;
use manyshake_kernels::{chacha, gcm};
use manyshake_quic_proto::crypto::Mask;

#[allow(clippy::large_enum_variant, reason = "the large one is the common one")]
pub(super) enum MaskKey {
    Aes(gcm::HeaderKey),
    ChaCha(chacha::HeaderKey),
    Library(HeaderProtectionKey),
}

impl MaskKey {
    pub(super) fn new(ciphers: Ciphers, cipher: Cipher, bytes: &[u8]) -> Option<Self> {
        match ciphers.gcm {
            _ if !ciphers.is_ours(cipher) => HeaderProtectionKey::new(cipher.masking(), bytes)
                .ok()
                .map(Self::Library),
            Some(path) if cipher != Cipher::ChaCha20Poly1305 => {
                gcm::HeaderKey::new(path, bytes).map(Self::Aes)
            }
            _ => chacha::HeaderKey::new(bytes).map(Self::ChaCha),
        }
    }

    pub(super) fn mask(&self, sample: &[u8; 16]) -> Option<Mask> {
        match self {
            Self::Aes(key) => Some(key.mask(sample)),
            Self::ChaCha(key) => Some(key.mask(sample)),
            Self::Library(key) => key.new_mask(sample).ok(),
        }
    }

    /// The mask for the sample at `sample_at` in `text` followed by `tag`.
    pub(super) fn mask_of(
        &self,
        text: &[u8],
        tag: &[u8; TAG_LEN],
        sample_at: usize,
    ) -> Option<Mask> {
        let rest = text.get(sample_at..)?;
        match rest.first_chunk() {
            Some(sample) => self.mask(sample),
            None => self.mask(&gcm::sample_across(rest, tag)),
        }
    }
}

/// Encrypts `text` in place. Returns its tag, and the mask for the sample at `sample_at` in the
/// ciphertext followed by the tag.
#[inline]
pub(super) fn seal_with_mask(
    key: &CipherKey,
    mask_key: &MaskKey,
    nonce: &[u8; NONCE_LEN],
    header: &[u8],
    text: &mut [u8],
    sample_at: usize,
) -> Option<([u8; TAG_LEN], Mask)> {
    if let (CipherKey::Gcm(key), MaskKey::Aes(mask_key)) = (key, mask_key) {
        return key.seal_with_mask(nonce, header, text, mask_key, sample_at);
    }
    let tag = key.seal(nonce, header, text)?;
    Some((tag, mask_key.mask_of(text, &tag, sample_at)?))
}
