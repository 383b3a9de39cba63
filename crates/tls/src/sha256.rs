//! SHA-256 for TLS 1.3's transcript and key schedule, from the RustCrypto crate.
//!
//! aws-lc builds and wipes a large context for each hash, which costs more than a short message
//! does on a CPU with SHA instructions.

mod hkdf;

pub(crate) use hkdf::Hkdf256;

use rustls::crypto::hash::{Context, Hash, HashAlgorithm, Output};
use sha2::Digest;

const OUTPUT_LEN: usize = 32;

/// Whether this is faster than aws-lc's.
pub(crate) fn is_faster() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("sha");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

pub(crate) struct Sha256;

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

#[cfg(test)]
mod tests {
    use super::*;
    use aws_lc_rs::digest;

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
        }
    }
}
