//! The kernel and its oracle under one key, with seeded input.

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use fastrand::Rng;
use manyshake_kernels::gcm::BadTag;
use manyshake_kernels::{chacha, gcm};

pub fn gcm_paths() -> impl Iterator<Item = gcm::Path> {
    with_model(gcm::Path::detect(), gcm::Path::model())
}

pub fn chacha_paths() -> impl Iterator<Item = chacha::Path> {
    with_model(chacha::Path::detect(), chacha::Path::model())
}

fn with_model<P>(detected: Vec<P>, model: Option<P>) -> impl Iterator<Item = P> {
    if model.is_none() {
        manyshake_testkit::skip("even the model needs AES-NI");
    }
    detected.into_iter().chain(model)
}

/// Every path of AES-GCM with both key sizes.
pub fn gcm_cases() -> impl Iterator<Item = Case> {
    gcm_paths().flat_map(|path| {
        [
            Case::new(Kind::Gcm(path, 16), 1),
            Case::new(Kind::Gcm(path, 32), 2),
        ]
    })
}

pub fn chacha_cases() -> impl Iterator<Item = Case> {
    chacha_paths().map(|path| Case::new(Kind::ChaCha(path), 3))
}

pub fn cases() -> impl Iterator<Item = Case> {
    gcm_cases().chain(chacha_cases())
}

/// A cipher on a path. AES-GCM has its key's length too.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Gcm(gcm::Path, usize),
    ChaCha(chacha::Path),
}

pub enum Key {
    Gcm(Box<gcm::Key>),
    ChaCha(chacha::Key),
}

impl Key {
    fn seal(&self, nonce: &[u8; 12], aad: &[u8], text: &mut [u8]) -> [u8; 16] {
        match self {
            Key::Gcm(key) => key.seal(nonce, aad, text),
            Key::ChaCha(key) => key.seal(nonce, aad, text),
        }
    }

    fn open(
        &self,
        nonce: &[u8; 12],
        aad: &[u8],
        text: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BadTag> {
        match self {
            Key::Gcm(key) => key.open(nonce, aad, text, tag),
            Key::ChaCha(key) => key.open(nonce, aad, text, tag),
        }
    }
}

/// The nonce, AAD, ciphertext and tag.
pub type Sealed = [Vec<u8>; 4];

/// One key, held by the kernel and by the library.
pub struct Case {
    pub name: String,
    pub kind: Kind,
    pub key: Key,
    oracle: LessSafeKey,
    pub rng: Rng,
}

impl Case {
    pub fn new(kind: Kind, seed: u64) -> Case {
        let algorithm = match kind {
            Kind::Gcm(_, 16) => &aead::AES_128_GCM,
            Kind::Gcm(..) => &aead::AES_256_GCM,
            Kind::ChaCha(_) => &aead::CHACHA20_POLY1305,
        };
        let mut rng = Rng::with_seed(seed);
        let mut secret = vec![0; algorithm.key_len()];
        rng.fill(&mut secret);
        Case {
            name: format!("{kind:?}, seed {seed}"),
            kind,
            key: match kind {
                Kind::Gcm(path, _) => Key::Gcm(gcm::Key::new(path, &secret).unwrap().into()),
                Kind::ChaCha(path) => Key::ChaCha(chacha::Key::new(path, &secret).unwrap()),
            },
            oracle: LessSafeKey::new(UnboundKey::new(algorithm, &secret).unwrap()),
            rng,
        }
    }

    /// The key of an AES-GCM case.
    pub fn gcm(&self) -> &gcm::Key {
        let Key::Gcm(key) = &self.key else {
            panic!("{} is not AES-GCM", self.name);
        };
        key
    }

    /// An AES header key on this case's path.
    pub fn header_key(&self, secret: &[u8]) -> Option<gcm::HeaderKey> {
        match self.kind {
            Kind::Gcm(path, _) => gcm::HeaderKey::new(path, secret),
            Kind::ChaCha(_) => None,
        }
    }

    pub fn check_lengths(&mut self, aad_len: usize, len: usize) {
        let (aad, mut text) = (self.bytes(aad_len), self.bytes(len));
        self.check(&aad, &mut text);
    }

    /// Seals `text` where it lies, compares with the library, and opens it again.
    pub fn check(&mut self, aad: &[u8], text: &mut [u8]) {
        let context = format!(
            "{}: {} of AAD, {} of text",
            self.name,
            aad.len(),
            text.len()
        );
        let (nonce, plain) = (self.nonce(), text.to_vec());
        let tag = self.key.seal(&nonce, aad, text);
        let expected = self.expected(nonce, aad, &plain);
        assert!(*text == expected[..text.len()], "ciphertext: {context}");
        assert_eq!(tag, expected[text.len()..], "tag: {context}");
        assert_eq!(self.key.open(&nonce, aad, text, &tag), Ok(()), "{context}");
        assert!(*text == plain, "plaintext: {context}");
    }

    /// The library's ciphertext, followed by its tag.
    pub fn expected(&self, nonce: [u8; 12], aad: &[u8], plain: &[u8]) -> Vec<u8> {
        let (nonce, mut sealed) = (Nonce::assume_unique_for_key(nonce), plain.to_vec());
        self.oracle
            .seal_in_place_append_tag(nonce, Aad::from(aad), &mut sealed)
            .unwrap();
        sealed
    }

    pub fn sealed(&mut self, aad_len: usize, len: usize) -> Sealed {
        let (nonce, aad, plain) = (self.nonce(), self.bytes(aad_len), self.bytes(len));
        let mut text = self.expected(nonce, &aad, &plain);
        let tag = text.split_off(len);
        [nonce.to_vec(), aad, text, tag]
    }

    pub fn assert_refused(&self, [nonce, aad, mut text, tag]: Sealed) {
        let (nonce, tag) = (nonce.try_into().unwrap(), tag.try_into().unwrap());
        let opened = self.key.open(&nonce, &aad, &mut text, &tag);
        assert_eq!(opened, Err(BadTag), "{}: {} bytes", self.name, text.len());
        assert!(
            text.iter().all(|&byte| byte == 0),
            "{}: not wiped",
            self.name
        );
    }

    pub fn nonce(&mut self) -> [u8; 12] {
        std::array::from_fn(|_| self.rng.u8(..))
    }

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.rng.fill(&mut bytes);
        bytes
    }
}
