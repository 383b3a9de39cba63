//! Key shares whose private keys are trivial, so that the client needs no arithmetic. Anyone who
//! listens has the secret too. The server's work is the same as for any other share.
//!
//! The X25519 share is the base point, as if the private key were 1. The shared secret is then the
//! server's own share. The ML-KEM key has `t = 0`, so the second part of the ciphertext is the
//! message itself, plus noise that its compression removes (FIPS 203, algorithm 14).

use aws_lc_rs::digest::{Digest, SHA3_256, SHA3_512, digest};
use fastrand::Rng;

const X25519_LEN: usize = 32;
const BASE_POINT: u8 = 9;
/// Of ML-KEM-768: the key's vector `t`, the ciphertext's two parts, and its seeds and secrets.
const T_LEN: usize = 1152;
const U_LEN: usize = 960;
const V_LEN: usize = 128;
const SEED_LEN: usize = 32;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Group {
    X25519,
    X25519mlkem768,
}

pub struct Share {
    pub group: Group,
    pub bytes: Vec<u8>,
    /// `H(ek)`, if there is an ML-KEM key.
    key_hash: Option<Digest>,
}

impl Group {
    pub fn id(self) -> [u8; 2] {
        match self {
            Self::X25519 => [0, 0x1d],
            Self::X25519mlkem768 => [0x11, 0xec],
        }
    }
}

impl Share {
    pub fn new(group: Group, rng: &mut Rng) -> Self {
        let mut bytes = Vec::new();
        let key_hash = matches!(group, Group::X25519mlkem768).then(|| {
            bytes.resize(T_LEN + SEED_LEN, 0);
            rng.fill(&mut bytes[T_LEN..]);
            digest(&SHA3_256, &bytes)
        });
        bytes.push(BASE_POINT);
        bytes.extend([0; X25519_LEN - 1]);
        Self {
            group,
            bytes,
            key_hash,
        }
    }

    /// The shared secret, unless the server's share has the wrong length.
    pub fn secret(&self, theirs: &[u8]) -> Option<Vec<u8>> {
        let (ciphertext, point) = theirs.split_last_chunk::<X25519_LEN>()?;
        let Some(key_hash) = &self.key_hash else {
            return ciphertext.is_empty().then(|| point.to_vec());
        };
        let v: &[u8; V_LEN] = ciphertext.get(U_LEN..)?.try_into().ok()?;
        // Each coefficient has four bits, of which the highest is a bit of the message.
        let bit = |i: usize| (v[i / 2] >> (4 * (i % 2) + 3)) & 1;
        let message: [u8; SEED_LEN] =
            std::array::from_fn(|byte| (0..8).map(|i| bit(8 * byte + i) << i).sum());
        // FIPS 203, algorithm 17: the secret is the first half of G(m || H(ek)).
        let hash = digest(&SHA3_512, &[&message, key_hash.as_ref()].concat());
        Some([&hash.as_ref()[..SEED_LEN], point].concat())
    }
}
