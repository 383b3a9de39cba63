//! The kernel and its oracle under one key, with seeded input.

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use fastrand::Rng;
use manyshake_kernels::gcm::{BadTag, Key, Path};

/// Every path with both key sizes.
pub fn cases() -> impl Iterator<Item = Case> {
    let both_sizes = |path| [Case::new(path, 16, 1), Case::new(path, 32, 2)];
    Path::detect().into_iter().flat_map(both_sizes)
}

/// The nonce, AAD, ciphertext and tag.
pub type Sealed = [Vec<u8>; 4];

/// One key, held by the kernel and by the library.
pub struct Case {
    pub name: String,
    pub path: Path,
    pub key: Key,
    oracle: LessSafeKey,
    pub rng: Rng,
}

impl Case {
    pub fn new(path: Path, key_len: usize, seed: u64) -> Case {
        let mut rng = Rng::with_seed(seed);
        let mut secret = vec![0; key_len];
        rng.fill(&mut secret);
        let algorithm = if key_len == 16 {
            &aead::AES_128_GCM
        } else {
            &aead::AES_256_GCM
        };
        Case {
            name: format!("{}, AES-{}, seed {seed}", path.name(), 8 * key_len),
            path,
            key: Key::new(path, &secret).unwrap(),
            oracle: LessSafeKey::new(UnboundKey::new(algorithm, &secret).unwrap()),
            rng,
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
