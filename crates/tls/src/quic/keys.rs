//! Packet protection (RFC 9001, section 5), with the header's mask made in the call that seals.

use super::header_protection::{MaskKey, seal_with_mask};
use crate::cipher::{Cipher, CipherKey, Ciphers, NONCE_LEN};
use crate::rustls_internals::key_extractor;
use manyshake_kernels::gcm::Source;
use manyshake_os::cache;
use manyshake_quic_proto::crypto::{self, Mask, PacketRun, Tag, UnsealedPacket};
use rustls::quic::{self, DirectionalKeys, PacketKeySet};
use std::rc::Rc;
use zeroize::Zeroizing;

/// Makes the keys of one connection.
#[derive(Clone, Copy)]
pub(super) struct KeyFactory(pub Ciphers, pub Cipher);

/// The header keys of one encryption level. They outlive key updates.
pub(super) struct HeaderKeys {
    own: Rc<MaskKey>,
    peer: Rc<MaskKey>,
}

impl KeyFactory {
    pub(super) fn both(self, keys: quic::Keys) -> (crypto::KeyPair, HeaderKeys) {
        let masks = HeaderKeys {
            own: self.mask(&*keys.local.header),
            peer: self.mask(&*keys.remote.header),
        };
        let packet = PacketKeySet {
            local: keys.local.packet,
            remote: keys.remote.packet,
        };
        (self.next(packet, &masks), masks)
    }

    pub(super) fn next(self, keys: PacketKeySet, masks: &HeaderKeys) -> crypto::KeyPair {
        crypto::KeyPair {
            own: self.packet(&*keys.local, masks.own.clone()),
            peer: self.packet(&*keys.remote, masks.peer.clone()),
        }
    }

    pub(super) fn one(self, keys: DirectionalKeys) -> Box<dyn crypto::PacketKey> {
        self.packet(&*keys.packet, self.mask(&*keys.header))
    }

    fn mask(self, from: &dyn quic::HeaderProtectionKey) -> Rc<MaskKey> {
        let mut bytes = Zeroizing::new([0; 32]);
        let key = &mut bytes[..self.1.key_len()];
        key_extractor::header_key(from, key);
        Rc::new(MaskKey::new(self.0, self.1, key).expect(RIGHT_LEN))
    }

    fn packet(self, from: &dyn quic::PacketKey, mask: Rc<MaskKey>) -> Box<PacketKey> {
        let mut bytes = Zeroizing::new([0; 32]);
        let key = &mut bytes[..self.1.key_len()];
        let iv = key_extractor::packet_key(from, key);
        Box::new(PacketKey {
            key: CipherKey::new(self.0, self.1, key).expect(RIGHT_LEN),
            iv,
            mask,
            cipher: self.1,
        })
    }
}

struct PacketKey {
    key: CipherKey,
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

    fn seal_run(&self, run: PacketRun<'_>) {
        if let CipherKey::Library(_) = self.key {
            return run.copy_and_seal(self);
        }
        run.seal_each(|packet| {
            let UnsealedPacket {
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
                (CipherKey::Gcm(key), MaskKey::Aes(mask_key)) => {
                    key.seal_from(&nonce, header, source, text, mask_key, sample_at)
                }
                (CipherKey::ChaCha(key), mask_key) => {
                    let tag = key.seal_from(&nonce, header, source, text);
                    (tag, mask_key.mask_of(text, &tag, sample_at).expect(ENOUGH))
                }
                _ => unreachable!("one factory made both keys"),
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

const RIGHT_LEN: &str = "the key has its cipher's length";
const ENOUGH: &str = "the transport leaves enough to sample";

#[cfg(test)]
mod tests;
