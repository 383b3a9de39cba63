//! The masks that protect a packet's header (RFC 9001, section 5.4).

use crate::cipher::{Cipher, Ciphers, Key, NONCE_LEN, TAG_LEN};
use aws_lc_rs::aead::quic::{AES_128, AES_256, CHACHA20, HeaderProtectionKey};
use manyshake_kernels::gcm;
use manyshake_transport::crypto::Mask;

#[allow(clippy::large_enum_variant, reason = "the large one is the common one")]
pub(super) enum MaskKey {
    Ours(gcm::HeaderKey),
    Library(HeaderProtectionKey),
}

impl MaskKey {
    pub(super) fn new(ciphers: Ciphers, cipher: Cipher, bytes: &[u8]) -> Option<Self> {
        let algorithm = match cipher {
            Cipher::Aes128Gcm => &AES_128,
            Cipher::Aes256Gcm => &AES_256,
            Cipher::ChaCha20Poly1305 => &CHACHA20,
        };
        match ciphers.path_for(cipher) {
            Some(path) => gcm::HeaderKey::new(path, bytes).map(Self::Ours),
            None => HeaderProtectionKey::new(algorithm, bytes)
                .ok()
                .map(Self::Library),
        }
    }

    pub(super) fn mask(&self, sample: &[u8; 16]) -> Option<Mask> {
        match self {
            Self::Ours(key) => Some(key.mask(sample)),
            Self::Library(key) => key.new_mask(sample).ok(),
        }
    }
}

/// Encrypts `text` in place. Returns its tag, and the mask for the sample at `sample_at` in the
/// ciphertext followed by the tag.
#[inline]
pub(super) fn seal_with_mask(
    key: &Key,
    mask_key: &MaskKey,
    nonce: &[u8; NONCE_LEN],
    header: &[u8],
    text: &mut [u8],
    sample_at: usize,
) -> Option<([u8; TAG_LEN], Mask)> {
    if let (Key::Ours(key), MaskKey::Ours(mask_key)) = (key, mask_key) {
        return key.seal_with_mask(nonce, header, text, mask_key, sample_at);
    }
    let tag = key.seal(nonce, header, text)?;
    let mut sample = [0; 16];
    let sealed = text.get(sample_at..)?.iter().chain(&tag);
    sample
        .iter_mut()
        .zip(sealed)
        .for_each(|(to, from)| *to = *from);
    Some((tag, mask_key.mask(&sample)?))
}
