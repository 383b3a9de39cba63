//! Packet protection (RFC 9001, section 5), with the header's mask made in the call that seals.
//!
//! rustls derives the keys, but its traits keep a packet key apart from its header key, and hide
//! both. So every suite has [`Courier`] as its QUIC algorithm. What that makes protects nothing:
//! it only carries the derived bytes to this module.

use super::mask::{MaskKey, seal_with_mask};
use crate::cipher::{Cipher, Ciphers, Key, NONCE_LEN, TAG_LEN};
use manyshake_kernels::gcm::Source;
use manyshake_os::cache;
use manyshake_quic_proto::crypto::{self, Mask, Run, Tag, Unsealed};
use rustls::crypto::cipher::{AeadKey, Iv, Nonce};
use rustls::quic::{self, DirectionalKeys, PacketKeySet};
use rustls::{CipherSuite, Error};
use std::rc::Rc;
use zeroize::Zeroizing;

/// Makes the keys of one connection.
#[derive(Clone, Copy)]
pub(super) struct Maker(pub Ciphers, pub Cipher);

/// The header keys of one encryption level. They outlive key updates.
pub(super) struct Masks {
    own: Rc<MaskKey>,
    peer: Rc<MaskKey>,
}

impl Maker {
    pub(super) fn both(self, keys: quic::Keys) -> (crypto::Keys, Masks) {
        let masks = Masks {
            own: self.mask(&*keys.local.header),
            peer: self.mask(&*keys.remote.header),
        };
        let packet = PacketKeySet {
            local: keys.local.packet,
            remote: keys.remote.packet,
        };
        (self.next(packet, &masks), masks)
    }

    pub(super) fn next(self, keys: PacketKeySet, masks: &Masks) -> crypto::Keys {
        crypto::Keys {
            own: self.packet(&*keys.local, masks.own.clone()),
            peer: self.packet(&*keys.remote, masks.peer.clone()),
        }
    }

    pub(super) fn one(self, keys: DirectionalKeys) -> Box<dyn crypto::PacketKey> {
        self.packet(&*keys.packet, self.mask(&*keys.header))
    }

    fn mask(self, parcel: &dyn quic::HeaderProtectionKey) -> Rc<MaskKey> {
        let mut bytes = Zeroizing::new([0; 32]);
        let key = &mut bytes[..key_len(self.1)];
        parcel.encrypt_in_place(&[], &mut 0, key).expect(BY_COURIER);
        Rc::new(MaskKey::new(self.0, self.1, key).expect(BY_COURIER))
    }

    fn packet(self, parcel: &dyn quic::PacketKey, mask: Rc<MaskKey>) -> Box<PacketKey> {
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
    mask: Rc<MaskKey>,
    cipher: Cipher,
}

impl PacketKey {
    fn nonce(&self, number: u64) -> [u8; NONCE_LEN] {
        // The kernels load it as 8 bytes and 4. Only stores of those widths are forwarded to the loads.
        let [a, b, c, d, e, f, g, h, low @ ..] = *self.iv;
        let high = u64::from_be_bytes([a, b, c, d, e, f, g, h]) ^ (number >> 32);
        let low = u32::from_be_bytes(low) ^ number as u32;
        let mut nonce = [0; NONCE_LEN];
        nonce[..8].copy_from_slice(&high.to_be_bytes());
        nonce[8..].copy_from_slice(&low.to_be_bytes());
        nonce
    }
}

impl crypto::PacketKey for PacketKey {
    fn seal(&self, number: u64, header: &[u8], text: &mut [u8], sample_at: usize) -> (Tag, Mask) {
        let nonce = self.nonce(number);
        let sealed = seal_with_mask(&self.key, &self.mask, &nonce, header, text, sample_at);
        sealed.expect(ENOUGH)
    }

    fn seal_run(&self, run: Run<'_>) {
        if let Key::Library(_) = self.key {
            return run.copy_and_seal(self);
        }
        run.seal_each(|packet| {
            let Unsealed {
                header,
                text,
                source: bytes,
                kept,
                sample_at,
                ..
            } = packet;
            let later = cache::take_cold(text.len()).unwrap_or(bytes.as_ptr());
            let (nonce, source) = (self.nonce(packet.number), Source { bytes, kept, later });
            match (&self.key, &*self.mask) {
                (Key::Gcm(key), MaskKey::Aes(mask_key)) => {
                    key.seal_from(&nonce, header, source, text, mask_key, sample_at)
                }
                (Key::ChaCha(key), mask_key) => {
                    let tag = key.seal_from(&nonce, header, source, text);
                    (tag, mask_key.mask_of(text, &tag, sample_at).expect(ENOUGH))
                }
                _ => unreachable!("one maker made both keys"),
            }
        });
    }

    fn mask(&self, sample: &[u8; 16]) -> Option<Mask> {
        self.mask.mask(sample)
    }

    fn open(&self, number: u64, header: &[u8], text: &mut [u8], tag: &Tag) -> bool {
        self.key.open(&self.nonce(number), header, text, tag)
    }

    /// RFC 9001, section 6.6 and appendix B.1, for packets of up to 64 KiB.
    fn most_sealed(&self) -> u64 {
        match self.cipher {
            Cipher::ChaCha20Poly1305 => u64::MAX,
            _ => 1 << 23,
        }
    }

    fn most_forged(&self) -> u64 {
        match self.cipher {
            Cipher::ChaCha20Poly1305 => 1 << 36,
            _ => 1 << 52,
        }
    }
}

fn key_len(cipher: Cipher) -> usize {
    if cipher == Cipher::Aes128Gcm { 16 } else { 32 }
}

/// The QUIC algorithm that `suite` must have.
pub(crate) fn courier(suite: CipherSuite) -> Option<&'static dyn quic::Algorithm> {
    Some(match key_len(Cipher::of(suite)?) {
        16 => &Courier(16),
        _ => &Courier(32),
    })
}

const ENOUGH: &str = "the transport leaves enough to sample";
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
