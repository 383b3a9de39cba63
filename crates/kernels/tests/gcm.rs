//! The AES-GCM kernel against aws-lc-rs, on every path this CPU has and with both key sizes.

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey, quic};
use fastrand::Rng;
use manyshake_kernels::gcm::{BadTag, HeaderKey, Key, Path};

/// Lengths with no text, each width of partial block, an odd block, leftovers and batches.
const SHAPES: [usize; 13] = [0, 1, 3, 5, 13, 16, 17, 47, 64, 257, 500, 1379, 1400];

#[test]
fn every_length_matches() {
    for mut case in cases() {
        for len in (0..=4200).chain(16384 - 300..=16384 + 300) {
            let aad_len = case.rng.usize(..=64);
            case.check_lengths(aad_len, len);
        }
    }
}

#[test]
fn every_aad_length_matches() {
    for mut case in cases() {
        for aad_len in (0..=64).chain([255, 256, 257, 1000, 8192, 70_001]) {
            for len in SHAPES {
                case.check_lengths(aad_len, len);
            }
        }
    }
}

#[test]
fn the_counter_carries_from_every_place_in_a_batch() {
    for mut case in cases() {
        for blocks in (65_530..65_570).chain([200_000]) {
            let partial = case.rng.usize(..16);
            case.check_lengths(5, 16 * blocks + partial);
        }
    }
}

#[test]
fn every_alignment_matches_and_spares_its_neighbours() {
    for mut case in cases() {
        for offset in 0..64 {
            for len in SHAPES.into_iter().chain([16385]) {
                let mut buffer = case.bytes(offset + len + 64);
                let aad = case.bytes(offset + 21);
                let before = buffer.clone();
                case.check(&aad[offset..], &mut buffer[offset..][..len]);
                assert!(
                    buffer == before,
                    "{}: offset {offset}, {len} bytes",
                    case.name
                );
            }
        }
    }
}

#[test]
fn many_keys_match() {
    for path in Path::detect() {
        for seed in 0..500 {
            Case::new(path, 16, seed).check_lengths(13, 600);
            Case::new(path, 32, seed).check_lengths(13, 600);
        }
    }
}

#[test]
fn buffers_may_touch_guard_pages() {
    let (mut texts, mut aads) = (Guarded::new(), Guarded::new());
    for mut case in cases() {
        case.rng.fill(texts.bytes());
        case.rng.fill(aads.bytes());
        let header_key = HeaderKey::new(case.path, &case.bytes(16)).unwrap();
        for len in (0..=1100).chain(16380..=16390) {
            let aad_len = len % 67;
            let (texts, aads) = (texts.bytes(), aads.bytes());
            for (at, aad_at) in [(0, 0), (Guarded::LEN - len, Guarded::LEN - aad_len)] {
                let (aad, text) = (&aads[aad_at..][..aad_len], &mut texts[at..][..len]);
                case.check(aad, text);
                for sample_at in [0, len.saturating_sub(16), len.saturating_sub(15), len] {
                    let sealed =
                        case.key
                            .seal_with_mask(&[0; 12], aad, text, &header_key, sample_at);
                    assert!(sealed.is_some());
                }
            }
        }
    }
}

#[test]
fn any_changed_bit_is_refused_and_the_text_wiped() {
    for mut case in cases() {
        for len in SHAPES {
            let sealed = case.sealed(21, len);
            for part in 0..sealed.len() {
                for bit in 0..8 * sealed[part].len() {
                    let mut forged = sealed.clone();
                    forged[part][bit / 8] ^= 1 << (bit % 8);
                    case.assert_refused(forged);
                }
            }
        }
    }
}

#[test]
fn changed_lengths_order_or_key_are_refused() {
    let changes: [fn(&mut Sealed); 7] = [
        |[_, _, text, _]| text.push(0),
        |[_, _, text, _]| text.truncate(text.len() - 1),
        |[_, _, text, _]| text.clear(),
        |[_, _, text, _]| text[..32].rotate_left(16),
        |[_, aad, _, _]| aad.push(0),
        |[_, aad, _, _]| aad.clear(),
        |[_, aad, text, _]| aad.extend(text.drain(..16)),
    ];
    for mut case in cases() {
        for (aad_len, len) in [(5, 47), (16, 64), (21, 1379)] {
            for change in changes {
                let mut forged = case.sealed(aad_len, len);
                change(&mut forged);
                case.assert_refused(forged);
            }
            Case::new(case.path, 16, 99).assert_refused(case.sealed(aad_len, len));
        }
    }
}

#[test]
fn header_masks_match() {
    for mut case in cases() {
        for algorithm in [&quic::AES_128, &quic::AES_256] {
            let secret = case.bytes(algorithm.key_len());
            let ours = HeaderKey::new(case.path, &secret).unwrap();
            let theirs = quic::HeaderProtectionKey::new(algorithm, &secret).unwrap();
            for len in (0..=600).chain([1200, 1440]) {
                for sample_at in (0..=3).chain([case.rng.usize(..=len)]) {
                    let (nonce, aad, plain) = (case.nonce(), case.bytes(11), case.bytes(len));
                    let mut text = plain.clone();
                    let sealed = case
                        .key
                        .seal_with_mask(&nonce, &aad, &mut text, &ours, sample_at);
                    let packet = case.expected(nonce, &aad, &plain);
                    let Some(sample) = packet[sample_at..].first_chunk::<16>() else {
                        assert_eq!((sealed, text), (None, plain));
                        continue;
                    };
                    let (tag, mask) = sealed.unwrap();
                    let context = format!("{}: {len} bytes, sample at {sample_at}", case.name);
                    assert!([&text[..], &tag].concat() == packet, "{context}");
                    assert_eq!(mask, theirs.new_mask(sample).unwrap(), "{context}");
                    assert_eq!(ours.mask(sample), mask, "{context}");
                }
            }
        }
    }
}

#[test]
fn only_aes_128_and_aes_256_keys_are_taken() {
    for path in Path::detect() {
        for len in 0..=64 {
            let (secret, valid) = (vec![7; len], len == 16 || len == 32);
            assert_eq!(Key::new(path, &secret).is_some(), valid);
            assert_eq!(HeaderKey::new(path, &secret).is_some(), valid);
        }
    }
}

#[test]
fn keys_are_small_shareable_and_print_nothing() {
    fn printed(key: Option<impl Send + Sync + std::fmt::Debug>) -> String {
        format!("{:?}", key.unwrap())
    }
    assert!(size_of::<Key>() <= 1120);
    for path in Path::detect() {
        assert_eq!(printed(Key::new(path, &[7; 16])), "Key { .. }");
        assert_eq!(printed(HeaderKey::new(path, &[7; 16])), "HeaderKey { .. }");
    }
}

/// Without this, a fault in detection would leave the other tests with nothing to check.
#[test]
#[cfg(target_arch = "x86_64")]
fn detection_finds_every_path_best_first() {
    use std::arch::is_x86_feature_detected as has;
    let aesni = has!("aes") && has!("pclmulqdq") && has!("avx");
    let vaes = aesni && has!("vaes") && has!("vpclmulqdq") && has!("avx2");
    let expected = [vaes.then_some("vaes"), aesni.then_some("aesni")];
    let found = Path::detect().into_iter().map(Path::name);
    assert!(found.eq(expected.into_iter().flatten()));
}

fn cases() -> impl Iterator<Item = Case> {
    let both_sizes = |path| [Case::new(path, 16, 1), Case::new(path, 32, 2)];
    Path::detect().into_iter().flat_map(both_sizes)
}

/// The nonce, AAD, ciphertext and tag.
type Sealed = [Vec<u8>; 4];

/// One key, held by the kernel and by the library.
struct Case {
    name: String,
    path: Path,
    key: Key,
    oracle: LessSafeKey,
    rng: Rng,
}

impl Case {
    fn new(path: Path, key_len: usize, seed: u64) -> Case {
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

    fn check_lengths(&mut self, aad_len: usize, len: usize) {
        let (aad, mut text) = (self.bytes(aad_len), self.bytes(len));
        self.check(&aad, &mut text);
    }

    /// Seals `text` where it lies, compares with the library, and opens it again.
    fn check(&mut self, aad: &[u8], text: &mut [u8]) {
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
    fn expected(&self, nonce: [u8; 12], aad: &[u8], plain: &[u8]) -> Vec<u8> {
        let (nonce, mut sealed) = (Nonce::assume_unique_for_key(nonce), plain.to_vec());
        self.oracle
            .seal_in_place_append_tag(nonce, Aad::from(aad), &mut sealed)
            .unwrap();
        sealed
    }

    fn sealed(&mut self, aad_len: usize, len: usize) -> Sealed {
        let (nonce, aad, plain) = (self.nonce(), self.bytes(aad_len), self.bytes(len));
        let mut text = self.expected(nonce, &aad, &plain);
        let tag = text.split_off(len);
        [nonce.to_vec(), aad, text, tag]
    }

    fn assert_refused(&self, [nonce, aad, mut text, tag]: Sealed) {
        let (nonce, tag) = (nonce.try_into().unwrap(), tag.try_into().unwrap());
        let opened = self.key.open(&nonce, &aad, &mut text, &tag);
        assert_eq!(opened, Err(BadTag), "{}: {} bytes", self.name, text.len());
        assert!(
            text.iter().all(|&byte| byte == 0),
            "{}: not wiped",
            self.name
        );
    }

    fn nonce(&mut self) -> [u8; 12] {
        std::array::from_fn(|_| self.rng.u8(..))
    }

    fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.rng.fill(&mut bytes);
        bytes
    }
}

/// Memory with inaccessible pages on both sides.
struct Guarded(*mut libc::c_void);

#[allow(unsafe_code)]
impl Guarded {
    /// The size of the memory and of each guard: a multiple of any page size.
    const LEN: usize = 1 << 16;

    fn new() -> Guarded {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping, of which only the middle third is opened.
        unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                3 * Self::LEN,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            );
            assert_ne!(start, libc::MAP_FAILED);
            let access = libc::PROT_READ | libc::PROT_WRITE;
            assert_eq!(libc::mprotect(start.add(Self::LEN), Self::LEN, access), 0);
            Guarded(start)
        }
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the middle third is readable, writable, and borrowed through `self`.
        unsafe { std::slice::from_raw_parts_mut(self.0.add(Self::LEN).cast(), Self::LEN) }
    }
}

#[allow(unsafe_code)]
impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        unsafe { libc::munmap(self.0, 3 * Self::LEN) };
    }
}
