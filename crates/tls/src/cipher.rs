//! The AEADs behind the record layer, and the choice between our AES-GCM and the library's.

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey, quic};
use manyshake_kernels::gcm::{self, Path};
use manyshake_os::process::thread_cpu_time;
use rustls::CipherSuite;
use std::hint::black_box;
use std::time::Duration;

pub(crate) const TAG_LEN: usize = 16;
pub(crate) const NONCE_LEN: usize = 12;

/// An AEAD of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Cipher {
    Aes128Gcm,
    Aes256Gcm,
    ChaCha20Poly1305,
}

impl Cipher {
    /// Every cipher.
    pub const ALL: [Self; 3] = [Self::Aes128Gcm, Self::Aes256Gcm, Self::ChaCha20Poly1305];

    /// The name in commands.
    pub fn name(self) -> &'static str {
        match self {
            Self::Aes128Gcm => "aes128gcm",
            Self::Aes256Gcm => "aes256gcm",
            Self::ChaCha20Poly1305 => "chacha20poly1305",
        }
    }

    /// That of a suite of TLS 1.3.
    pub(crate) fn of(suite: CipherSuite) -> Option<Self> {
        match suite {
            CipherSuite::TLS13_AES_128_GCM_SHA256 => Some(Self::Aes128Gcm),
            CipherSuite::TLS13_AES_256_GCM_SHA384 => Some(Self::Aes256Gcm),
            CipherSuite::TLS13_CHACHA20_POLY1305_SHA256 => Some(Self::ChaCha20Poly1305),
            _ => None,
        }
    }

    fn library(self) -> &'static aead::Algorithm {
        match self {
            Self::Aes128Gcm => &aead::AES_128_GCM,
            Self::Aes256Gcm => &aead::AES_256_GCM,
            Self::ChaCha20Poly1305 => &aead::CHACHA20_POLY1305,
        }
    }
}

/// Whose code does AES-GCM. ChaCha20-Poly1305 is always the library's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ciphers(Option<Path>);

impl Ciphers {
    /// aws-lc-rs for everything.
    pub const LIBRARY: Self = Self(None);
    /// Every name that [`Self::name`] can give on some CPU.
    pub const NAMES: [&str; 3] = ["vaes", "aesni", "library"];

    /// What this CPU can run: our paths, the widest first, and then the library.
    pub fn available() -> Vec<Self> {
        Path::detect()
            .into_iter()
            .map(Some)
            .chain([None])
            .map(Self)
            .collect()
    }

    /// The fastest of those that pass the self-test.
    pub fn fastest() -> Self {
        const TRIALS: usize = 5;
        let mut runners = Vec::new();
        for ciphers in Self::available() {
            if ciphers.passes_self_test() {
                runners.push((Duration::MAX, ciphers));
            } else {
                tracing::error!(
                    "AES-GCM path {} failed its self-test, and is not used",
                    ciphers.name()
                );
            }
        }
        for _ in 0..TRIALS {
            for (best, ciphers) in &mut runners {
                // As many bytes in packet-sized records as in full ones.
                let times = [(1400, 96), (16384, 8)]
                    .map(|(len, count)| ciphers.time_sealing(Cipher::Aes128Gcm, len, count));
                *best = times.into_iter().sum::<Duration>().min(*best);
            }
        }
        runners
            .into_iter()
            .min_by_key(|(best, _)| *best)
            .map_or(Self::LIBRARY, |(_, ciphers)| ciphers)
    }

    /// The one called `name`. The error says why it cannot be used.
    pub fn named(name: &str) -> Result<Self, &'static str> {
        let ciphers = Self::available()
            .into_iter()
            .find(|ciphers| ciphers.name() == name);
        let ciphers = ciphers.ok_or("this CPU lacks its instructions")?;
        ciphers
            .passes_self_test()
            .then_some(ciphers)
            .ok_or("it failed its self-test")
    }

    /// `vaes`, `aesni` or `library`.
    pub fn name(self) -> &'static str {
        self.0.map_or("library", Path::name)
    }

    /// Whether `cipher` runs on our kernel.
    pub fn is_ours(self, cipher: Cipher) -> bool {
        self.path_for(cipher).is_some()
    }

    pub(crate) fn path_for(self, cipher: Cipher) -> Option<Path> {
        self.0.filter(|_| cipher != Cipher::ChaCha20Poly1305)
    }

    /// The CPU time that sealing `count` records of `len` bytes takes.
    pub fn time_sealing(self, cipher: Cipher, len: usize, count: usize) -> Duration {
        let (key, mut text) = (self.sample_key(cipher), vec![0; len]);
        let start = thread_cpu_time();
        for _ in 0..count {
            black_box(key.seal(black_box(&[0; NONCE_LEN]), &[23, 3, 3, 0, 0], &mut text));
        }
        thread_cpu_time() - start
    }

    /// Seals and opens beside the library, at lengths that reach every part of the kernel.
    fn passes_self_test(self) -> bool {
        const LENGTHS: [usize; 14] = [
            0, 1, 15, 16, 17, 33, 100, 255, 256, 257, 700, 1400, 4113, 16385,
        ];
        let agrees = |cipher, len: usize| {
            let (ours, library) = (self.sample_key(cipher), Self::LIBRARY.sample_key(cipher));
            let plain: Vec<u8> = (0..len).map(|i| (i * 7 + len) as u8).collect();
            let (nonce, aad) = ([len as u8; NONCE_LEN], &[0xa5; 21][..[5, 13, 21][len % 3]]);
            let (mut text, mut expected) = (plain.clone(), plain.clone());
            let tags = (
                ours.seal(&nonce, aad, &mut text),
                library.seal(&nonce, aad, &mut expected),
            );
            let (Some(tag), Some(expected_tag)) = tags else {
                return false;
            };
            (&text, tag) == (&expected, expected_tag)
                && self.seals_apart(cipher, &nonce, aad, &plain, &[&expected[..], &tag].concat())
                && ours.open(&nonce, aad, &mut text, &tag)
                && text == plain
                && !ours.open(&nonce, &aad[1..], &mut expected, &tag)
        };
        let ciphers = [Cipher::Aes128Gcm, Cipher::Aes256Gcm];
        ciphers
            .into_iter()
            .all(|cipher| LENGTHS.into_iter().all(|len| agrees(cipher, len)))
    }

    /// Whether the way that QUIC's downloads take gives `sealed`, and the library's header mask.
    fn seals_apart(
        self,
        cipher: Cipher,
        nonce: &[u8; NONCE_LEN],
        aad: &[u8],
        plain: &[u8],
        sealed: &[u8],
    ) -> bool {
        let (Key::Ours(key), Some(path)) = (self.sample_key(cipher), self.0) else {
            return true;
        };
        let masking = if cipher == Cipher::Aes128Gcm {
            &quic::AES_128
        } else {
            &quic::AES_256
        };
        let secret = vec![9; masking.key_len()];
        let library = quic::HeaderProtectionKey::new(masking, &secret);
        let expected_mask = library.and_then(|key| key.new_mask(&sealed[..masking.sample_len()]));
        let (mut text, mut bytes, kept) = (plain.to_vec(), plain.to_vec(), plain.len().min(7));
        text[kept..].fill(0xff);
        bytes[..kept].fill(0xff);
        let source = gcm::Source {
            bytes: &bytes,
            kept,
            later: plain.as_ptr(),
        };
        gcm::HeaderKey::new(path, &secret).is_some_and(|header_key| {
            let (tag, mask) = key.seal_from(nonce, aad, source, &mut text, &header_key, 0);
            [&text[..], &tag].concat() == sealed && Ok(mask) == expected_mask
        })
    }

    fn sample_key(self, cipher: Cipher) -> Key {
        let bytes: Vec<u8> = (0..cipher.library().key_len() as u8).collect();
        Key::new(self, cipher, &bytes).expect("the key has the cipher's own length")
    }
}

/// A key for one AEAD. It is wiped when dropped.
#[allow(clippy::large_enum_variant, reason = "the large one is the common one")]
pub(crate) enum Key {
    Ours(gcm::Key),
    Library(LessSafeKey),
}

impl Key {
    pub(crate) fn new(ciphers: Ciphers, cipher: Cipher, bytes: &[u8]) -> Option<Self> {
        match ciphers.path_for(cipher) {
            Some(path) => gcm::Key::new(path, bytes).map(Self::Ours),
            None => UnboundKey::new(cipher.library(), bytes)
                .ok()
                .map(LessSafeKey::new)
                .map(Self::Library),
        }
    }

    /// Encrypts `text` in place, and returns its tag.
    pub(crate) fn seal(
        &self,
        nonce: &[u8; NONCE_LEN],
        aad: &[u8],
        text: &mut [u8],
    ) -> Option<[u8; TAG_LEN]> {
        match self {
            Self::Ours(key) => Some(key.seal(nonce, aad, text)),
            Self::Library(key) => {
                let tag = key.seal_in_place_separate_tag(Nonce::from(nonce), Aad::from(aad), text);
                tag.ok()?.as_ref().try_into().ok()
            }
        }
    }

    /// Decrypts `text` in place if `tag` is right, and wipes it if not.
    #[must_use]
    pub(crate) fn open(
        &self,
        nonce: &[u8; NONCE_LEN],
        aad: &[u8],
        text: &mut [u8],
        tag: &[u8; TAG_LEN],
    ) -> bool {
        match self {
            Self::Ours(key) => key.open(nonce, aad, text, tag).is_ok(),
            Self::Library(key) => {
                let result =
                    key.open_in_place_separate_tag(Nonce::from(nonce), Aad::from(aad), tag, text);
                let is_right = result.is_ok();
                if !is_right {
                    text.fill(0);
                }
                is_right
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_of_this_cpu_can_be_forced() {
        for ciphers in Ciphers::available() {
            assert!(Ciphers::NAMES.contains(&ciphers.name()));
            assert_eq!(Ciphers::named(ciphers.name()), Ok(ciphers));
        }
    }
}
