//! SHA-256 and its HMAC for TLS 1.3's transcript and key schedule, from the RustCrypto crates.
//!
//! A handshake makes some twenty short HMACs. aws-lc builds and wipes a large context for each,
//! which costs more than the hashing itself on a CPU with SHA instructions.

use hmac::{KeyInit, Mac};
use rustls::crypto::hash::{Context, Hash, HashAlgorithm, Output};
use rustls::crypto::hmac::{Hmac, Key, Tag};
use rustls::crypto::tls13::HkdfUsingHmac;
use rustls::crypto::{CipherSuiteCommon, aws_lc_rs};
use rustls::{SupportedCipherSuite, Tls13CipherSuite};
use sha2::Digest;
use std::sync::LazyLock;

const OUTPUT_LEN: usize = 32;

/// rustls's cipher suites, with this SHA-256 where it is the faster, and with our keys for QUIC.
pub(crate) fn suites() -> Vec<SupportedCipherSuite> {
    static REPLACED: LazyLock<Vec<Tls13CipherSuite>> = LazyLock::new(|| {
        let replace = |suite: &Tls13CipherSuite| {
            let mut ours = Tls13CipherSuite {
                common: CipherSuiteCommon { ..suite.common },
                quic: crate::quic::courier(suite.common.suite),
                ..*suite
            };
            let is_sha256 = suite.common.hash_provider.algorithm() == HashAlgorithm::SHA256;
            if is_sha256 && has_sha_instructions() {
                ours.common.hash_provider = &Sha256;
                ours.hkdf_provider = &HkdfUsingHmac(&Sha256);
            }
            ours
        };
        let suites = aws_lc_rs::DEFAULT_CIPHER_SUITES.iter();
        suites
            .filter_map(|suite| suite.tls13())
            .map(replace)
            .collect()
    });
    let choose = |&usual: &SupportedCipherSuite| {
        let replaced = REPLACED
            .iter()
            .find(|suite| suite.common.suite == usual.suite());
        replaced.map_or(usual, SupportedCipherSuite::Tls13)
    };
    aws_lc_rs::DEFAULT_CIPHER_SUITES
        .iter()
        .map(choose)
        .collect()
}

fn has_sha_instructions() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("sha");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

struct Sha256;

impl Hash for Sha256 {
    fn start(&self) -> Box<dyn Context> {
        Box::new(Transcript(sha2::Sha256::new()))
    }

    fn hash(&self, data: &[u8]) -> Output {
        Output::new(&sha2::Sha256::digest(data))
    }

    fn output_len(&self) -> usize {
        OUTPUT_LEN
    }

    fn algorithm(&self) -> HashAlgorithm {
        HashAlgorithm::SHA256
    }
}

struct Transcript(sha2::Sha256);

impl Context for Transcript {
    fn fork_finish(&self) -> Output {
        Output::new(&self.0.clone().finalize())
    }

    fn fork(&self) -> Box<dyn Context> {
        Box::new(Self(self.0.clone()))
    }

    fn finish(self: Box<Self>) -> Output {
        self.fork_finish()
    }

    fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }
}

impl Hmac for Sha256 {
    fn with_key(&self, key: &[u8]) -> Box<dyn Key> {
        Box::new(Keyed(
            KeyInit::new_from_slice(key).expect("HMAC takes a key of any length"),
        ))
    }

    fn hash_output_len(&self) -> usize {
        OUTPUT_LEN
    }
}

/// It is wiped when dropped.
struct Keyed(hmac::Hmac<sha2::Sha256>);

impl Key for Keyed {
    fn sign_concat(&self, first: &[u8], middle: &[&[u8]], last: &[u8]) -> Tag {
        let mut mac = self.0.clone();
        for part in [first].iter().chain(middle).chain(&[last]) {
            mac.update(part);
        }
        Tag::new(mac.finalize().as_bytes())
    }

    fn tag_len(&self) -> usize {
        OUTPUT_LEN
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ::aws_lc_rs::{digest, hmac as library};

    #[test]
    fn it_agrees_with_aws_lc() {
        let bytes: Vec<u8> = (0..=255).collect();
        for len in 0..bytes.len() {
            let (front, back) = bytes.split_at(len);
            let mut transcript = Sha256.start();
            transcript.update(front);
            assert_eq!(
                transcript.fork_finish().as_ref(),
                digest::digest(&digest::SHA256, front).as_ref()
            );
            let mut fork = transcript.fork();
            fork.update(back);
            assert_eq!(fork.finish().as_ref(), Sha256.hash(&bytes).as_ref());

            let expected = library::sign(
                &library::Key::new(library::HMAC_SHA256, front),
                &[back, front, b"x"].concat(),
            );
            assert_eq!(
                Sha256
                    .with_key(front)
                    .sign_concat(back, &[front], b"x")
                    .as_ref(),
                expected.as_ref()
            );
        }
    }
}
