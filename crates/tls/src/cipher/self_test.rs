//! Checks our paths against the library before they are used.

use super::{Cipher, CipherKey, Ciphers, NONCE_LEN};
use aws_lc_rs::aead::quic::HeaderProtectionKey;
use manyshake_kernels::{chacha, gcm};

/// They reach every part of each kernel.
const LENGTHS: [usize; 17] = [
    0, 1, 15, 16, 17, 33, 100, 255, 256, 257, 500, 700, 1400, 2100, 2900, 4113, 16385,
];

impl Ciphers {
    /// Seals and opens beside the library.
    pub(super) fn passes_self_test(self) -> bool {
        let bytes: Vec<u8> = (0..=250).collect();
        let plain = bytes.repeat(LENGTHS[LENGTHS.len() - 1].div_ceil(bytes.len()));
        let mut ours = Cipher::ALL.into_iter().filter(|&it| self.is_ours(it));
        ours.all(|cipher| {
            LENGTHS
                .iter()
                .all(|&len| self.agrees(cipher, &plain[..len]))
        })
    }

    fn agrees(self, cipher: Cipher, plain: &[u8]) -> bool {
        let (ours, library) = (self.sample_key(cipher), Self::LIBRARY.sample_key(cipher));
        let nonce = std::array::from_fn(|i| (plain.len() + i) as u8);
        let aad = &[0xa5; 21][..[5, 13, 21][plain.len() % 3]];
        let (mut text, mut expected) = (plain.to_vec(), plain.to_vec());
        let tags = (
            ours.seal(&nonce, aad, &mut text),
            library.seal(&nonce, aad, &mut expected),
        );
        let (Some(tag), Some(expected_tag)) = tags else {
            return false;
        };
        // As a record is sealed: only its last byte is in place.
        let start = &plain[..plain.len().saturating_sub(1)];
        let mut copy = [&vec![0; start.len()], &plain[start.len()..]].concat();
        (&text, tag) == (&expected, expected_tag)
            && ours.seal_copy(&nonce, aad, start, &mut copy) == Some(tag)
            && copy == expected
            && self.seals_apart(cipher, &nonce, aad, plain, &[&expected[..], &tag].concat())
            && ours.open(&nonce, aad, &mut text, &tag)
            && text == plain
            && !ours.open(&nonce, &aad[1..], &mut expected, &tag)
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
        let secret = vec![9; cipher.masking().key_len()];
        let sample = sealed.first_chunk().expect("a tag is as long as a sample");
        let library = HeaderProtectionKey::new(cipher.masking(), &secret);
        let expected_mask = library.and_then(|key| key.new_mask(sample));
        let (mut text, mut bytes, kept) = (plain.to_vec(), plain.to_vec(), plain.len().min(7));
        text[kept..].fill(0xff);
        bytes[..kept].fill(0xff);
        let source = gcm::Source {
            bytes: &bytes,
            kept,
            later: plain.as_ptr(),
        };
        let result = match (self.sample_key(cipher), self.gcm) {
            (CipherKey::Gcm(key), Some(path)) => gcm::HeaderKey::new(path, &secret)
                .map(|header_key| key.seal_from(nonce, aad, source, &mut text, &header_key, 0)),
            (CipherKey::ChaCha(key), _) => chacha::HeaderKey::new(&secret).map(|header_key| {
                (
                    key.seal_from(nonce, aad, source, &mut text),
                    header_key.mask(sample),
                )
            }),
            _ => None,
        };
        result.is_some_and(|(tag, mask)| {
            [&text[..], &tag].concat() == sealed && Ok(mask) == expected_mask
        })
    }
}
