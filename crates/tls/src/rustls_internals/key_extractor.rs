//! Takes QUIC's keys out of rustls, whose traits keep a packet key apart from its header key, and
//! hide both. Every suite has [`KeyExtractor`] as its QUIC algorithm. What that makes protects nothing,
//! so rustls must never use a QUIC key itself.

use crate::cipher::{Cipher, NONCE_LEN, TAG_LEN};
use rustls::crypto::cipher::{AeadKey, Iv, Nonce};
use rustls::{CipherSuite, Error, quic};
use zeroize::Zeroizing;

/// The QUIC algorithm that `suite` must have.
pub(crate) fn for_suite(suite: CipherSuite) -> Option<&'static dyn quic::Algorithm> {
    Some(match Cipher::of(suite)?.key_len() {
        16 => &KeyExtractor(16),
        _ => &KeyExtractor(32),
    })
}

/// Fills `key`, which has the cipher's length, and returns the IV.
pub(crate) fn packet_key(from: &dyn quic::PacketKey, key: &mut [u8]) -> Zeroizing<[u8; NONCE_LEN]> {
    assert_eq!(from.tag_len(), 0, "{IS_EXTRACTED}");
    let tag = from.encrypt_in_place(0, &[], key).expect(IS_EXTRACTED);
    Zeroizing::new(*tag.as_ref().first_chunk().expect(IS_EXTRACTED))
}

/// Fills `key`, which has the cipher's length.
pub(crate) fn header_key(from: &dyn quic::HeaderProtectionKey, key: &mut [u8]) {
    from.encrypt_in_place(&[], &mut 0, key).expect(IS_EXTRACTED);
}

const IS_EXTRACTED: &str = "every suite has a key extractor";

/// For keys of this length.
struct KeyExtractor(usize);

impl quic::Algorithm for KeyExtractor {
    fn packet_key(&self, key: AeadKey, iv: Iv) -> Box<dyn quic::PacketKey> {
        Box::new(ExtractedKey(key, Zeroizing::new(Nonce::new(&iv, 0).0)))
    }

    fn header_protection_key(&self, key: AeadKey) -> Box<dyn quic::HeaderProtectionKey> {
        Box::new(ExtractedKey(key, Zeroizing::default()))
    }

    fn aead_key_len(&self) -> usize {
        self.0
    }
}

/// A key and its IV. "Encrypting" a buffer of the key's length, with no header or sample, fills it
/// with the key; the "tag" starts with the IV. No packet has that shape, and all else fails.
struct ExtractedKey(AeadKey, Zeroizing<[u8; NONCE_LEN]>);

impl ExtractedKey {
    fn unpack(&self, nothing: &[u8], key: &mut [u8]) -> Result<(), Error> {
        if !nothing.is_empty() || key.len() != self.0.as_ref().len() {
            return Err(Error::EncryptError);
        }
        key.copy_from_slice(self.0.as_ref());
        Ok(())
    }
}

impl quic::PacketKey for ExtractedKey {
    fn encrypt_in_place(&self, _: u64, header: &[u8], key: &mut [u8]) -> Result<quic::Tag, Error> {
        self.unpack(header, key)?;
        let mut tag = [0; TAG_LEN];
        tag[..NONCE_LEN].copy_from_slice(&*self.1);
        Ok(tag[..].into())
    }

    fn decrypt_in_place<'a>(&self, _: u64, _: &[u8], _: &'a mut [u8]) -> Result<&'a [u8], Error> {
        Err(Error::DecryptError)
    }

    fn tag_len(&self) -> usize {
        0
    }

    fn confidentiality_limit(&self) -> u64 {
        0
    }

    fn integrity_limit(&self) -> u64 {
        0
    }
}

impl quic::HeaderProtectionKey for ExtractedKey {
    fn encrypt_in_place(&self, sample: &[u8], _: &mut u8, key: &mut [u8]) -> Result<(), Error> {
        self.unpack(sample, key)
    }

    fn decrypt_in_place(&self, _: &[u8], _: &mut u8, _: &mut [u8]) -> Result<(), Error> {
        Err(Error::DecryptError)
    }

    fn sample_len(&self) -> usize {
        0
    }
}
