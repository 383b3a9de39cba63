//! HMAC (RFC 2104) and HKDF (RFC 5869), straight on SHA-256's compression function.
//!
//! A handshake makes some twenty short HMACs. The libraries' layers above that function cost more
//! than it does, mostly by wiping their buffers a byte at a time.

use super::OUTPUT_LEN;
use rustls::crypto::hmac::Tag;
use rustls::crypto::tls13::{Hkdf, HkdfExpander, OkmBlock, OutputLengthError};
use sha2::Digest;
use sha2::block_api::compress256;
use std::sync::LazyLock;
use zeroize::{Zeroizing, optimization_barrier};

const BLOCK_LEN: usize = 64;
/// FIPS 180-4, section 5.3.3.
const INITIAL_STATE: State = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

type State = [u32; 8];
type Block = [u8; BLOCK_LEN];

pub(crate) struct Hkdf256;

impl Hkdf for Hkdf256 {
    fn extract_from_zero_ikm(&self, salt: Option<&[u8]>) -> Box<dyn HkdfExpander> {
        /// The early secret of a full handshake.
        static WITHOUT_PSK: LazyLock<Hmac> =
            LazyLock::new(|| Hmac::new(&[]).extract(&[0; OUTPUT_LEN]));
        match salt {
            None => Box::new(WITHOUT_PSK.clone()),
            Some(_) => self.extract_from_secret(salt, &[0; OUTPUT_LEN]),
        }
    }

    fn extract_from_secret(&self, salt: Option<&[u8]>, secret: &[u8]) -> Box<dyn HkdfExpander> {
        Box::new(Hmac::new(salt.unwrap_or_default()).extract(secret))
    }

    fn expander_for_okm(&self, okm: &OkmBlock) -> Box<dyn HkdfExpander> {
        Box::new(Hmac::new(okm.as_ref()))
    }

    fn hmac_sign(&self, key: &OkmBlock, message: &[u8]) -> Tag {
        Hmac::new(key.as_ref()).with_tag(&[], &[], message, |tag| Tag::new(tag))
    }
}

impl HkdfExpander for Hmac {
    fn expand_slice(&self, info: &[&[u8]], output: &mut [u8]) -> Result<(), OutputLengthError> {
        if output.len() > usize::from(u8::MAX) * OUTPUT_LEN {
            return Err(OutputLengthError);
        }
        let mut previous: &[u8] = &[];
        for (number, term) in (1..=u8::MAX).zip(output.chunks_mut(OUTPUT_LEN)) {
            self.with_tag(previous, info, &[number], |tag| {
                term.copy_from_slice(&tag[..term.len()])
            });
            previous = term;
        }
        Ok(())
    }

    fn expand_block(&self, info: &[&[u8]]) -> OkmBlock {
        self.with_tag(&[], info, &[1], |tag| OkmBlock::new(tag))
    }

    fn hash_len(&self) -> usize {
        OUTPUT_LEN
    }
}

/// The states after the inner and the outer pad. They are wiped when dropped.
#[derive(Clone)]
struct Hmac([State; 2]);

impl Hmac {
    #[inline]
    fn new(key: &[u8]) -> Self {
        if key.len() > BLOCK_LEN {
            return Self::for_long_key(key);
        }
        let (mut hmac, mut pads) = (
            Self([INITIAL_STATE; 2]),
            [[0x36; BLOCK_LEN], [0x5c; BLOCK_LEN]],
        );
        for (state, pad) in hmac.0.iter_mut().zip(&mut pads) {
            pad.iter_mut().zip(key).for_each(|(byte, key)| *byte ^= key);
            compress256(state, std::slice::from_ref(pad));
        }
        wipe(&mut pads);
        hmac
    }

    #[cold]
    fn for_long_key(key: &[u8]) -> Self {
        Self::new(&*Zeroizing::new(<[u8; OUTPUT_LEN]>::from(
            sha2::Sha256::digest(key),
        )))
    }

    fn extract(&self, secret: &[u8]) -> Self {
        self.with_tag(&[], &[], secret, |key| Self::new(key))
    }

    /// Shows `take` the tag of a message that comes in parts.
    #[inline]
    fn with_tag<T>(
        &self,
        first: &[u8],
        middle: &[&[u8]],
        last: &[u8],
        take: impl FnOnce(&[u8; OUTPUT_LEN]) -> T,
    ) -> T {
        let mut tag = [[0; OUTPUT_LEN]];
        self.sign(first, middle, last, &mut tag[0]);
        let result = take(&tag[0]);
        wipe(&mut tag);
        result
    }

    fn sign(&self, first: &[u8], middle: &[&[u8]], last: &[u8], tag: &mut [u8; OUTPUT_LEN]) {
        // Two for the end of the inner message and its padding, and one for the outer message.
        let (mut states, mut blocks) = (self.clone(), [[0; BLOCK_LEN]; 3]);
        let [inner, outer] = &mut states.0;
        let (mut held, mut total) = (0, BLOCK_LEN);
        for &(mut part) in [first].iter().chain(middle).chain(&[last]) {
            total += part.len();
            while let Some((now, later)) = part.split_at_checked(BLOCK_LEN - held) {
                blocks[0][held..].copy_from_slice(now);
                compress256(inner, &blocks[..1]);
                (blocks[0], held, part) = ([0; BLOCK_LEN], 0, later);
            }
            // Most parts are too short to be worth a call.
            for &byte in part {
                blocks[0][held % BLOCK_LEN] = byte;
                held += 1;
            }
        }
        let end = usize::from(held >= BLOCK_LEN - 8);
        pad(&mut blocks[..=end], held, total);
        compress256(inner, &blocks[..=end]);
        write(inner, &mut blocks[2]);
        pad(&mut blocks[2..], OUTPUT_LEN, BLOCK_LEN + OUTPUT_LEN);
        compress256(outer, &blocks[2..]);
        write(outer, tag);
        wipe(&mut blocks);
    }
}

impl Drop for Hmac {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}

/// FIPS 180-4, section 5.1.1, for a message of `total` bytes whose last `held` start `blocks`.
#[inline]
fn pad(blocks: &mut [Block], held: usize, total: usize) {
    let bytes = blocks.as_flattened_mut();
    let length_at = bytes.len() - 8;
    bytes[held] = 0x80;
    bytes[length_at..].copy_from_slice(&(8 * total as u64).to_be_bytes());
}

#[inline]
fn write(state: &State, out: &mut [u8]) {
    for (bytes, word) in out.as_chunks_mut().0.iter_mut().zip(state) {
        *bytes = word.to_be_bytes();
    }
}

/// With wide stores, which the compiler may not drop.
#[inline]
fn wipe<T: Copy + Default, const LEN: usize, const ROWS: usize>(rows: &mut [[T; LEN]; ROWS]) {
    *rows = [[T::default(); LEN]; ROWS];
    optimization_barrier(rows);
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256 as SUITE;

    #[test]
    fn it_agrees_with_aws_lc_at_every_length() {
        let library = SUITE.tls13().unwrap().hkdf_provider;
        let bytes: Vec<u8> = (0..=255).collect();
        for len in 0..bytes.len() {
            let (front, back) = bytes.split_at(len);
            let results = |hkdf: &dyn Hkdf| {
                let key = OkmBlock::new(&back[..back.len().min(64)]);
                let expanders = [
                    hkdf.extract_from_secret(Some(front), back),
                    hkdf.extract_from_secret(None, front),
                    hkdf.extract_from_zero_ikm(Some(front)),
                    hkdf.extract_from_zero_ikm(None),
                    hkdf.expander_for_okm(&OkmBlock::new(&[len as u8; 32])),
                ];
                let mut all = hkdf.hmac_sign(&key, front).as_ref().to_vec();
                for expander in expanders {
                    let mut output = vec![0; len];
                    expander
                        .expand_slice(&[b"x", back, b"", &front[len / 2..]], &mut output)
                        .unwrap();
                    all.extend(output);
                    all.extend(expander.expand_block(&[front]).as_ref());
                }
                all
            };
            assert_eq!(results(&Hkdf256), results(library), "{len}");
        }
    }

    #[test]
    fn the_longest_output_has_255_terms() {
        let expand = |hkdf: &dyn Hkdf, len| {
            let mut output = vec![0; len];
            let result = hkdf
                .extract_from_zero_ikm(None)
                .expand_slice(&[], &mut output);
            result.ok().map(|()| output)
        };
        let library = SUITE.tls13().unwrap().hkdf_provider;
        assert_eq!(expand(&Hkdf256, 8160), Some(expand(library, 8160).unwrap()));
        assert_eq!(expand(&Hkdf256, 8161), None);
    }
}
