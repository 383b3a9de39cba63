//! HMAC (RFC 2104) and HKDF (RFC 5869) straight on SHA-256's compression function.
//!
//! Nearly every message in the key schedule fits one block, so to copy and wipe a hasher for each
//! would cost as much as the hashing. Nothing here branches on the bytes of a key or a message.

use super::OUTPUT_LEN;
use rustls::crypto::hmac::Tag;
use rustls::crypto::tls13::{self, HkdfExpander, OkmBlock, OutputLengthError};
use sha2::block_api::compress256;
use std::slice;
use zeroize::Zeroizing;

const BLOCK_LEN: usize = 64;
/// A message's length in bits takes the end of its last block (FIPS 180-4, section 5.1.1).
const LENGTH_AT: usize = BLOCK_LEN - 8;
/// FIPS 180-4, section 5.3.3.
const INITIAL_STATE: State = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

type State = [u32; 8];
type Digest = Zeroizing<[u8; OUTPUT_LEN]>;

pub(super) struct Hkdf;

impl tls13::Hkdf for Hkdf {
    fn extract_from_zero_ikm(&self, salt: Option<&[u8]>) -> Box<dyn HkdfExpander> {
        self.extract_from_secret(salt, &[0; OUTPUT_LEN])
    }

    /// No salt stands for zeros, and so does an empty key, which HMAC pads with them.
    fn extract_from_secret(&self, salt: Option<&[u8]>, secret: &[u8]) -> Box<dyn HkdfExpander> {
        let key = Key::new(salt.unwrap_or_default()).sign([secret]);
        Box::new(Key::new(&key[..]))
    }

    fn expander_for_okm(&self, okm: &OkmBlock) -> Box<dyn HkdfExpander> {
        Box::new(Key::new(okm.as_ref()))
    }

    fn hmac_sign(&self, key: &OkmBlock, message: &[u8]) -> Tag {
        Tag::new(&Key::new(key.as_ref()).sign([message])[..])
    }
}

/// An HMAC key: the states after its two padded blocks.
struct Key {
    inner: Zeroizing<State>,
    outer: Zeroizing<State>,
}

impl Key {
    fn new(key: &[u8]) -> Self {
        if key.len() > BLOCK_LEN {
            return Self::new(&finish(&INITIAL_STATE, 0, [key])[..]);
        }
        let mut block = Zeroizing::new([0; BLOCK_LEN]);
        block[..key.len()].copy_from_slice(key);
        let mut absorb = |mask: u8| {
            block.iter_mut().for_each(|byte| *byte ^= mask);
            let mut state = Zeroizing::new(INITIAL_STATE);
            compress256(&mut state, slice::from_ref(&block));
            state
        };
        Self {
            inner: absorb(0x36),
            outer: absorb(0x36 ^ 0x5c),
        }
    }

    fn sign<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> Digest {
        let inner = finish(&self.inner, BLOCK_LEN, parts);
        finish(&self.outer, BLOCK_LEN, [&inner[..]])
    }
}

impl HkdfExpander for Key {
    fn expand_slice(&self, info: &[&[u8]], output: &mut [u8]) -> Result<(), OutputLengthError> {
        let mut previous: &[u8] = &[];
        for (chunk, number) in output.chunks_mut(OUTPUT_LEN).zip(1..) {
            let number = [u8::try_from(number).map_err(|_| OutputLengthError)?];
            let parts = [previous].into_iter().chain(info.iter().copied());
            chunk.copy_from_slice(&self.sign(parts.chain([&number[..]]))[..chunk.len()]);
            previous = chunk;
        }
        Ok(())
    }

    fn expand_block(&self, info: &[&[u8]]) -> OkmBlock {
        OkmBlock::new(&self.sign(info.iter().copied().chain([&[1][..]]))[..])
    }

    fn hash_len(&self) -> usize {
        OUTPUT_LEN
    }
}

/// The hash of a message whose first `len` bytes, in whole blocks, have led to `state`.
fn finish<'a>(state: &State, mut len: usize, rest: impl IntoIterator<Item = &'a [u8]>) -> Digest {
    let (mut state, mut block) = (Zeroizing::new(*state), Zeroizing::new([0; BLOCK_LEN]));
    let mut compress = |block: &mut [u8; BLOCK_LEN]| {
        compress256(&mut state, slice::from_ref(block));
        block.fill(0);
    };
    rest.into_iter().for_each(|mut part| {
        while !part.is_empty() {
            let room = &mut block[len % BLOCK_LEN..];
            let (now, later) = part.split_at(part.len().min(room.len()));
            room[..now.len()].copy_from_slice(now);
            (part, len) = (later, len + now.len());
            if len.is_multiple_of(BLOCK_LEN) {
                compress(&mut block);
            }
        }
    });
    block[len % BLOCK_LEN] = 0x80;
    if len % BLOCK_LEN >= LENGTH_AT {
        compress(&mut block);
    }
    block[LENGTH_AT..].copy_from_slice(&(8 * len as u64).to_be_bytes());
    compress(&mut block);

    let mut digest = Digest::default();
    for (bytes, word) in digest.as_chunks_mut().0.iter_mut().zip(state.iter()) {
        *bytes = word.to_be_bytes();
    }
    digest
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;

    #[test]
    fn it_agrees_with_aws_lc_at_every_length() {
        let library = TLS13_AES_128_GCM_SHA256.tls13().unwrap().hkdf_provider;
        let (mut rng, mut bytes) = (fastrand::Rng::with_seed(1), [0; 300]);
        for len in 0..bytes.len() {
            rng.fill(&mut bytes);
            let (front, back) = bytes.split_at(len);
            let (salt, okm) = (
                (len > 0).then_some(front),
                OkmBlock::new(&bytes[..OUTPUT_LEN]),
            );
            let (first, second) = front.split_at(rng.usize(..=len));
            let outputs = |hkdf: &dyn tls13::Hkdf| {
                let mut outputs = vec![hkdf.hmac_sign(&okm, front).as_ref().to_vec()];
                for expander in [
                    hkdf.extract_from_secret(salt, back),
                    hkdf.extract_from_zero_ikm(salt),
                    hkdf.expander_for_okm(&okm),
                ] {
                    let (info, mut output) = ([first, &[], second], vec![0; back.len()]);
                    expander.expand_slice(&info, &mut output).unwrap();
                    outputs.extend([output, expander.expand_block(&info).as_ref().to_vec()]);
                }
                outputs
            };
            assert_eq!(outputs(&Hkdf), outputs(library), "{len}");
        }
    }

    #[test]
    fn it_expands_to_255_blocks_and_no_more() {
        let expand = |len| Key::new(b"key").expand_slice(&[], &mut vec![0; len]);
        assert!(expand(255 * OUTPUT_LEN).is_ok() && expand(255 * OUTPUT_LEN + 1).is_err());
    }
}
