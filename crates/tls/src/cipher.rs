//! The AEADs behind the record layer, and the choice between our kernels and the library.

mod race;
mod self_test;

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use manyshake_kernels::{chacha, gcm};
use rustls::CipherSuite;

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

    pub(crate) fn key_len(self) -> usize {
        if self == Self::Aes128Gcm { 16 } else { 32 }
    }

    /// The library's header protection for QUIC.
    pub(crate) fn masking(self) -> &'static aead::quic::Algorithm {
        match self {
            Self::Aes128Gcm => &aead::quic::AES_128,
            Self::Aes256Gcm => &aead::quic::AES_256,
            Self::ChaCha20Poly1305 => &aead::quic::CHACHA20,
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

/// Whose code does each cipher. `None` is the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ciphers {
    pub(crate) gcm: Option<gcm::Path>,
    chacha: Option<chacha::Path>,
}

impl Ciphers {
    /// aws-lc-rs for everything.
    pub const LIBRARY: Self = Self {
        gcm: None,
        chacha: None,
    };
    /// Every name that [`Self::name`] can give on some CPU.
    pub const NAMES: [&str; 4] = ["avx512", "vaes", "aesni", "library"];

    /// What this CPU can run: our paths, the widest first, and then the library. The narrower
    /// paths have ChaCha20-Poly1305 on AVX2, or else leave it to the library.
    pub fn available() -> Vec<Self> {
        let chachas = chacha::Path::detect();
        let ours = gcm::Path::detect().into_iter().map(|path| Self {
            gcm: Some(path),
            chacha: (chachas.iter().copied()).find(|it| [path.name(), "avx2"].contains(&it.name())),
        });
        ours.chain([Self::LIBRARY]).collect()
    }

    /// For AES-GCM and for ChaCha20-Poly1305, the fastest path that passes the self-test and that the
    /// library beats at nothing.
    pub fn fastest() -> Self {
        let mut sound = Self::available();
        sound.retain(|ciphers| {
            let (passes, name) = (ciphers.passes_self_test(), ciphers.name());
            if !passes {
                tracing::error!("cipher path {name} failed its self-test, and is not used");
            }
            passes
        });
        Self {
            gcm: race::winner(&sound, &[Cipher::Aes128Gcm, Cipher::Aes256Gcm]).gcm,
            chacha: race::winner(&sound, &[Cipher::ChaCha20Poly1305]).chacha,
        }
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

    /// The path of AES-GCM: one of [`Self::NAMES`].
    pub fn name(self) -> &'static str {
        self.gcm.map_or("library", gcm::Path::name)
    }

    /// The path of ChaCha20-Poly1305: `avx512`, `avx2` or `library`.
    pub fn chacha_name(self) -> &'static str {
        self.chacha.map_or("library", chacha::Path::name)
    }

    /// Whether `cipher` runs on our kernel.
    pub fn is_ours(self, cipher: Cipher) -> bool {
        match cipher {
            Cipher::Aes128Gcm | Cipher::Aes256Gcm => self.gcm.is_some(),
            Cipher::ChaCha20Poly1305 => self.chacha.is_some(),
        }
    }

    fn sample_key(self, cipher: Cipher) -> CipherKey {
        let bytes: Vec<u8> = (0..cipher.key_len() as u8).collect();
        CipherKey::new(self, cipher, &bytes).expect("the key has the cipher's own length")
    }
}

/// A key for one AEAD. It is wiped when dropped.
#[allow(clippy::large_enum_variant, reason = "the large one is the common one")]
pub(crate) enum CipherKey {
    Gcm(gcm::Key),
    ChaCha(chacha::Key),
    Library(LessSafeKey),
}

impl CipherKey {
    pub(crate) fn new(ciphers: Ciphers, cipher: Cipher, bytes: &[u8]) -> Option<Self> {
        match (cipher, ciphers.gcm, ciphers.chacha) {
            (Cipher::Aes128Gcm | Cipher::Aes256Gcm, Some(path), _) => {
                gcm::Key::new(path, bytes).map(Self::Gcm)
            }
            (Cipher::ChaCha20Poly1305, _, Some(path)) => {
                chacha::Key::new(path, bytes).map(Self::ChaCha)
            }
            _ => UnboundKey::new(cipher.library(), bytes)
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
            Self::Gcm(key) => Some(key.seal(nonce, aad, text)),
            Self::ChaCha(key) => Some(key.seal(nonce, aad, text)),
            Self::Library(key) => {
                let tag = key.seal_in_place_separate_tag(Nonce::from(nonce), Aad::from(aad), text);
                tag.ok()?.as_ref().try_into().ok()
            }
        }
    }

    /// Like [`Self::seal`] after a copy of `start` to the start of `text`, and faster.
    pub(crate) fn seal_copy(
        &self,
        nonce: &[u8; NONCE_LEN],
        aad: &[u8],
        start: &[u8],
        text: &mut [u8],
    ) -> Option<[u8; TAG_LEN]> {
        match self {
            _ if start.is_empty() => self.seal(nonce, aad, text),
            Self::Gcm(key) => Some(key.seal_copy(nonce, aad, start, text)),
            Self::ChaCha(key) => Some(key.seal_copy(nonce, aad, start, text)),
            Self::Library(_) => {
                text[..start.len()].copy_from_slice(start);
                self.seal(nonce, aad, text)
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
            Self::Gcm(key) => key.open(nonce, aad, text, tag).is_ok(),
            Self::ChaCha(key) => key.open(nonce, aad, text, tag).is_ok(),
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
            let is_ours = ciphers.is_ours(Cipher::ChaCha20Poly1305);
            assert_eq!(
                is_ours,
                ciphers != Ciphers::LIBRARY && !chacha::Path::detect().is_empty()
            );
        }
    }
}
