//! Packet protection (RFC 9001, section 5), with the header's mask made in the call that seals.

use super::header_protection::{MaskKey, seal_with_mask};
use crate::cipher::{Cipher, CipherKey, Ciphers, NONCE_LEN};
use crate::rustls_internals::key_extractor;
use manyshake_kernels::gcm::Source;
use manyshake_os::cache;
use manyshake_quic_proto::crypto::{self, Mask, PacketRun, Tag, UnsealedPacket};
use rustls::quic::{self, DirectionalKeys, PacketKeySet};
use std::cell::OnceCell;
use zeroize::Zeroizing;

/// Makes the keys of one connection.
#[derive(Clone, Copy)]
pub(super) struct KeyFactory(pub Ciphers, pub Cipher);

/// The header keys of one encryption level. They outlive key updates.
pub(super) struct HeaderKeys {
    own: KeyBytes,
    peer: KeyBytes,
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

    fn mask(self, from: &dyn quic::HeaderProtectionKey) -> KeyBytes {
        let mut bytes = KeyBytes::default();
        key_extractor::header_key(from, &mut bytes[..self.1.key_len()]);
        bytes
    }

    fn packet(self, from: &dyn quic::PacketKey, mask: KeyBytes) -> Box<PacketKey> {
        let mut key = KeyBytes::default();
        let iv = key_extractor::packet_key(from, &mut key[..self.1.key_len()]);
        Box::new(PacketKey {
            expanded: OnceCell::new(),
            iv,
            key,
            mask,
            factory: self,
        })
    }
}

/// A shorter key is at its start.
type KeyBytes = Zeroizing<[u8; 32]>;

struct PacketKey {
    /// It is many times the size of the rest, so an idle connection does without it.
    expanded: OnceCell<Box<ExpandedKeys>>,
    iv: Zeroizing<[u8; NONCE_LEN]>,
    key: KeyBytes,
    mask: KeyBytes,
    factory: KeyFactory,
}

struct ExpandedKeys {
    key: CipherKey,
    mask: MaskKey,
}

impl PacketKey {
    #[inline]
    fn expanded(&self) -> &ExpandedKeys {
        self.expanded.get_or_init(|| {
            let (KeyFactory(ciphers, cipher), len) = (self.factory, self.factory.1.key_len());
            Box::new(ExpandedKeys {
                key: CipherKey::new(ciphers, cipher, &self.key[..len]).expect(RIGHT_LEN),
                mask: MaskKey::new(ciphers, cipher, &self.mask[..len]).expect(RIGHT_LEN),
            })
        })
    }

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
        let (nonce, keys) = (self.nonce(number), self.expanded());
        let sealed = seal_with_mask(&keys.key, &keys.mask, &nonce, header, text, sample_at);
        sealed.expect(ENOUGH)
    }

    fn seal_run(&self, run: PacketRun<'_>) {
        let keys = self.expanded();
        if let CipherKey::Library(_) = keys.key {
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
            match (&keys.key, &keys.mask) {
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
        self.expanded().mask.mask(sample)
    }

    fn open(&self, number: u64, header: &[u8], text: &mut [u8], tag: &Tag) -> bool {
        (self.expanded().key).open(&self.nonce(number), header, text, tag)
    }

    fn trim(&mut self) {
        self.expanded.take();
    }

    fn prepare(&self) {
        self.expanded();
    }

    /// RFC 9001, section 6.6 and appendix B.1, for packets of up to 64 KiB.
    fn confidentiality_limit(&self) -> u64 {
        match self.factory.1 {
            Cipher::ChaCha20Poly1305 => u64::MAX,
            _ => 1 << 23,
        }
    }

    fn integrity_limit(&self) -> u64 {
        match self.factory.1 {
            Cipher::ChaCha20Poly1305 => 1 << 36,
            _ => 1 << 52,
        }
    }
}

const RIGHT_LEN: &str = "the key has its cipher's length";
const ENOUGH: &str = "the transport leaves enough to sample";

#[cfg(test)]
mod tests;
