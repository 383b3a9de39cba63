//! Packet protection (RFC 9001, section 5), with the header's mask made in the call that seals.
//!
//! rustls derives the keys, but its traits keep a packet key apart from its header key, and hide
//! both. So every suite has [`Courier`] as its QUIC algorithm. What that makes protects nothing:
//! it only carries the derived bytes to this module.

use super::mask::{MaskKey, seal_with_mask};
use crate::cipher::{Cipher, Ciphers, Key, NONCE_LEN, TAG_LEN};
use bytes::BytesMut;
use quinn_proto::crypto::{self, CryptoError, KeyPair};
use rustls::crypto::cipher::{AeadKey, Iv, Nonce};
use rustls::quic::{self, DirectionalKeys, PacketKeySet};
use rustls::{CipherSuite, Error};
use std::sync::Arc;
use zeroize::Zeroizing;

const SAMPLE_LEN: usize = 16;
/// The sample starts this far behind the start of the packet number.
const SAMPLE_OFFSET: usize = 4;

/// Makes the keys of one connection.
#[derive(Clone, Copy)]
pub(super) struct Maker(pub Ciphers, pub Cipher);

/// The header keys of one encryption level. They outlive key updates.
pub(super) struct Masks(KeyPair<Arc<MaskKey>>);

impl Maker {
    pub(super) fn both(self, keys: quic::Keys) -> (crypto::Keys, Masks) {
        let masks = Masks(KeyPair {
            local: self.mask(&*keys.local.header),
            remote: self.mask(&*keys.remote.header),
        });
        let header = |mask: &Arc<MaskKey>| Box::new(HeaderKey(mask.clone())) as _;
        let packet = PacketKeySet {
            local: keys.local.packet,
            remote: keys.remote.packet,
        };
        let keys = crypto::Keys {
            header: KeyPair {
                local: header(&masks.0.local),
                remote: header(&masks.0.remote),
            },
            packet: self.next(packet, &masks),
        };
        (keys, masks)
    }

    pub(super) fn next(
        self,
        keys: PacketKeySet,
        masks: &Masks,
    ) -> KeyPair<Box<dyn crypto::PacketKey>> {
        KeyPair {
            local: self.packet(&*keys.local, masks.0.local.clone()),
            remote: self.packet(&*keys.remote, masks.0.remote.clone()),
        }
    }

    pub(super) fn one(
        self,
        keys: DirectionalKeys,
    ) -> (Box<dyn crypto::HeaderKey>, Box<dyn crypto::PacketKey>) {
        let mask = self.mask(&*keys.header);
        let packet = self.packet(&*keys.packet, mask.clone());
        (Box::new(HeaderKey(mask)), packet)
    }

    fn mask(self, parcel: &dyn quic::HeaderProtectionKey) -> Arc<MaskKey> {
        let mut bytes = Zeroizing::new([0; 32]);
        let key = &mut bytes[..key_len(self.1)];
        parcel.encrypt_in_place(&[], &mut 0, key).expect(BY_COURIER);
        Arc::new(MaskKey::new(self.0, self.1, key).expect(BY_COURIER))
    }

    fn packet(self, parcel: &dyn quic::PacketKey, mask: Arc<MaskKey>) -> Box<PacketKey> {
        let mut bytes = Zeroizing::new([0; 32]);
        let key = &mut bytes[..key_len(self.1)];
        assert_eq!(parcel.tag_len(), 0, "{BY_COURIER}");
        let tag = parcel.encrypt_in_place(0, &[], key).expect(BY_COURIER);
        Box::new(PacketKey {
            key: Key::new(self.0, self.1, key).expect(BY_COURIER),
            iv: Zeroizing::new(*tag.as_ref().first_chunk().expect(BY_COURIER)),
            mask,
            cipher: self.1,
        })
    }
}

struct PacketKey {
    key: Key,
    iv: Zeroizing<[u8; NONCE_LEN]>,
    mask: Arc<MaskKey>,
    cipher: Cipher,
}

impl PacketKey {
    fn nonce(&self, number: u64) -> [u8; NONCE_LEN] {
        let mut nonce = *self.iv;
        if let Some(low) = nonce.last_chunk_mut() {
            *low = (u64::from_be_bytes(*low) ^ number).to_be_bytes();
        }
        nonce
    }
}

impl crypto::PacketKey for PacketKey {
    /// Protects the header too.
    fn encrypt(&self, number: u64, packet: &mut [u8], header_len: usize) {
        const PADDED: &str = "quinn-proto leaves room for the tag and the sample";
        let (header, rest) = packet.split_at_mut(header_len);
        let (text, tag) = rest.split_last_chunk_mut().expect(PADDED);
        let number_len = number_len(header[0]);
        let (nonce, sample_at) = (self.nonce(number), SAMPLE_OFFSET - number_len);
        let sealed = seal_with_mask(&self.key, &self.mask, &nonce, header, text, sample_at);
        let mask;
        (*tag, mask) = sealed.expect(PADDED);
        header[0] ^= mask[0] & protected_bits(header[0]);
        let number = header[header_len - number_len..].iter_mut();
        number.zip(&mask[1..]).for_each(|(a, b)| *a ^= b);
    }

    fn decrypt(
        &self,
        number: u64,
        header: &[u8],
        payload: &mut BytesMut,
    ) -> Result<(), CryptoError> {
        let (text, tag) = payload.split_last_chunk_mut().ok_or(CryptoError)?;
        if !self.key.open(&self.nonce(number), header, text, tag) {
            return Err(CryptoError);
        }
        payload.truncate(payload.len() - TAG_LEN);
        Ok(())
    }

    fn tag_len(&self) -> usize {
        TAG_LEN
    }

    /// RFC 9001, section 6.6 and appendix B.1, for packets of up to 64 KiB. quinn-proto updates
    /// the keys before the limit.
    fn confidentiality_limit(&self) -> u64 {
        match self.cipher {
            Cipher::ChaCha20Poly1305 => u64::MAX,
            _ => 1 << 23,
        }
    }

    fn integrity_limit(&self) -> u64 {
        match self.cipher {
            Cipher::ChaCha20Poly1305 => 1 << 36,
            _ => 1 << 52,
        }
    }
}

struct HeaderKey(Arc<MaskKey>);

impl crypto::HeaderKey for HeaderKey {
    fn decrypt(&self, number_at: usize, packet: &mut [u8]) {
        // quinn-proto has dropped a packet that is too short to sample.
        let sample = packet.get(number_at + SAMPLE_OFFSET..);
        let Some(mask) = sample.and_then(|sample| self.0.mask(sample.first_chunk()?)) else {
            return;
        };
        packet[0] ^= mask[0] & protected_bits(packet[0]);
        let number_len = number_len(packet[0]);
        let number = packet[number_at..].iter_mut().take(number_len);
        number.zip(&mask[1..]).for_each(|(a, b)| *a ^= b);
    }

    /// [`PacketKey`] has done it.
    fn encrypt(&self, _: usize, _: &mut [u8]) {}

    fn sample_size(&self) -> usize {
        SAMPLE_LEN
    }
}

fn number_len(first_byte: u8) -> usize {
    usize::from(first_byte & 3) + 1
}

/// RFC 9001, section 5.4.1.
fn protected_bits(first_byte: u8) -> u8 {
    let is_long = first_byte & 0x80 != 0;
    if is_long { 0x0f } else { 0x1f }
}

fn key_len(cipher: Cipher) -> usize {
    if cipher == Cipher::Aes128Gcm { 16 } else { 32 }
}

pub(super) fn cipher_of(suite: CipherSuite) -> Option<Cipher> {
    match suite {
        CipherSuite::TLS13_AES_128_GCM_SHA256 => Some(Cipher::Aes128Gcm),
        CipherSuite::TLS13_AES_256_GCM_SHA384 => Some(Cipher::Aes256Gcm),
        CipherSuite::TLS13_CHACHA20_POLY1305_SHA256 => Some(Cipher::ChaCha20Poly1305),
        _ => None,
    }
}

/// The QUIC algorithm that `suite` must have.
pub(crate) fn courier(suite: CipherSuite) -> Option<&'static dyn quic::Algorithm> {
    Some(match key_len(cipher_of(suite)?) {
        16 => &Courier(16),
        _ => &Courier(32),
    })
}

const BY_COURIER: &str = "every suite has a courier";

/// For keys of this length.
struct Courier(usize);

impl quic::Algorithm for Courier {
    fn packet_key(&self, key: AeadKey, iv: Iv) -> Box<dyn quic::PacketKey> {
        Box::new(Parcel(key, Zeroizing::new(Nonce::new(&iv, 0).0)))
    }

    fn header_protection_key(&self, key: AeadKey) -> Box<dyn quic::HeaderProtectionKey> {
        Box::new(Parcel(key, Zeroizing::default()))
    }

    fn aead_key_len(&self) -> usize {
        self.0
    }
}

/// A key and its IV. "Encrypting" a buffer of the key's length, with no header or sample, fills it
/// with the key; the "tag" starts with the IV. No packet has that shape, and all else fails.
struct Parcel(AeadKey, Zeroizing<[u8; NONCE_LEN]>);

impl Parcel {
    fn unpack(&self, nothing: &[u8], key: &mut [u8]) -> Result<(), Error> {
        if !nothing.is_empty() || key.len() != self.0.as_ref().len() {
            return Err(Error::EncryptError);
        }
        key.copy_from_slice(self.0.as_ref());
        Ok(())
    }
}

impl quic::PacketKey for Parcel {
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

impl quic::HeaderProtectionKey for Parcel {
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

#[cfg(test)]
mod tests;
