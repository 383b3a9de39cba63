//! AES-GCM and ChaCha20-Poly1305 against aws-lc-rs, on every path this CPU has and on the model.

mod case;
mod guarded;

use std::hint::black_box;
use std::mem::MaybeUninit;

use aws_lc_rs::aead::quic;
use manyshake_kernels::chacha;
use manyshake_kernels::gcm::{HeaderKey, Key, Path, Source};

use case::{Case, Sealed, cases, chacha_cases, chacha_paths, gcm_cases, gcm_paths};
use guarded::Guarded;

/// Lengths with no text, each width of partial block, an odd block, leftovers and batches.
const SHAPES: [usize; 13] = [0, 1, 3, 5, 13, 16, 17, 47, 64, 257, 500, 1379, 1400];

#[test]
fn every_length_matches() {
    for mut case in cases() {
        for len in (0..=4700).chain(16384 - 300..=16384 + 300) {
            let aad_len = case.rng.usize(..=64);
            case.check_lengths(aad_len, len);
        }
    }
}

#[test]
fn every_aad_length_matches() {
    for mut case in cases() {
        for aad_len in (0..=300).chain([1000, 8192, 70_001]) {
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
    for case in cases() {
        for seed in 0..500 {
            Case::new(case.kind, seed).check_lengths(13, 600);
        }
    }
}

#[test]
fn buffers_may_touch_guard_pages() {
    let (mut texts, mut aads) = (Guarded::new(), Guarded::new());
    for mut case in cases() {
        case.rng.fill(texts.bytes());
        case.rng.fill(aads.bytes());
        let header_key = case.header_key(&[5; 16]);
        for len in (0..=3100).chain(16380..=16390) {
            let aad_len = len % 67;
            let (texts, aads) = (texts.bytes(), aads.bytes());
            for (at, aad_at) in [(0, 0), (Guarded::LEN - len, Guarded::LEN - aad_len)] {
                let (aad, text) = (&aads[aad_at..][..aad_len], &mut texts[at..][..len]);
                case.check(aad, text);
                let Some(header_key) = header_key.as_ref().filter(|_| len <= 1100) else {
                    continue;
                };
                for sample_at in [0, len.saturating_sub(16), len.saturating_sub(15), len] {
                    let sealed = case
                        .gcm()
                        .seal_with_mask(&[0; 12], aad, text, header_key, sample_at);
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
            Case::new(case.kind, 99).assert_refused(case.sealed(aad_len, len));
        }
    }
}

#[test]
fn header_masks_match() {
    for mut case in gcm_cases() {
        for algorithm in [&quic::AES_128, &quic::AES_256] {
            let secret = case.bytes(algorithm.key_len());
            let ours = case.header_key(&secret).unwrap();
            let theirs = quic::HeaderProtectionKey::new(algorithm, &secret).unwrap();
            for len in (0..=600).chain([1200, 1440]) {
                for sample_at in (0..=3).chain([case.rng.usize(..=len)]) {
                    let (nonce, aad, plain) = (case.nonce(), case.bytes(11), case.bytes(len));
                    let mut text = plain.clone();
                    let sealed = case
                        .gcm()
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
fn sealing_from_a_source_matches_and_stays_within_both_buffers() {
    let (mut texts, mut sources) = (Guarded::new(), Guarded::new());
    let guard_page = texts.bytes().as_ptr_range().end;
    let with = |algorithm| gcm_cases().map(move |case| (case, algorithm));
    let chachas = chacha_cases().map(|case| (case, &quic::CHACHA20));
    for (mut case, algorithm) in with(&quic::AES_128)
        .chain(with(&quic::AES_256))
        .chain(chachas)
    {
        let secret = case.bytes(algorithm.key_len());
        let ours = case.header_key(&secret);
        let theirs = quic::HeaderProtectionKey::new(algorithm, &secret).unwrap();
        let shapes = SHAPES.into_iter().chain([32, 272, 273]);
        let any_kept = shapes.flat_map(|len| (0..=20).map(move |kept| (len, kept)));
        let any_len = (0..=4700).chain(8900..=8960).map(|len| (len, len % 17));
        for (len, kept) in any_kept.chain(any_len) {
            let (kept, sample_at) = (kept.min(len), case.rng.usize(..=len.min(3)));
            let [at, source_at] = [(); 2].map(|()| [0, Guarded::LEN - len][case.rng.usize(..2)]);
            let text = &mut texts.bytes()[at..][..len];
            let bytes = &mut sources.bytes()[source_at..][..len];
            case.rng.fill(text);
            case.rng.fill(bytes);
            let (nonce, aad) = (case.nonce(), case.bytes(len % 26));
            let packet = case.expected(nonce, &aad, &[&text[..kept], &bytes[kept..]].concat());
            let later = [std::ptr::null(), guard_page][case.rng.usize(..2)];
            let source = Source { bytes, kept, later };
            let sample = packet[sample_at..].first_chunk().unwrap();
            let (tag, mask) = match &case.key {
                case::Key::Gcm(key) => key.seal_from(
                    &nonce,
                    &aad,
                    source,
                    text,
                    ours.as_ref().unwrap(),
                    sample_at,
                ),
                case::Key::ChaCha(key) => (
                    key.seal_from(&nonce, &aad, source, text),
                    chacha::HeaderKey::new(&secret).unwrap().mask(sample),
                ),
            };
            let context = format!("{}: {len} bytes, {kept} kept", case.name);
            assert!([&text[..], &tag].concat() == packet, "{context}");
            let expected = theirs.new_mask(sample).unwrap();
            assert_eq!(mask, expected, "{context}");
        }
    }
}

#[test]
fn sealing_a_copy_matches_and_stays_within_both_buffers() {
    let (mut texts, mut sources) = (Guarded::new(), Guarded::new());
    for mut case in cases() {
        let any_rest = SHAPES
            .into_iter()
            .flat_map(|len| (0..=20).map(move |rest| (len, rest)));
        let any_len = (0..=3300).chain(8900..=8960).map(|len| (len, len % 3));
        for (len, rest) in any_rest
            .chain(any_len)
            .chain([(700, 700), (16_378, 10), (16_385, 1)])
        {
            let start_len = len.saturating_sub(rest);
            let [at, start_at] =
                [len, start_len].map(|len| [0, Guarded::LEN - len][case.rng.usize(..2)]);
            let text = &mut texts.bytes()[at..][..len];
            let start = &mut sources.bytes()[start_at..][..start_len];
            case.rng.fill(text);
            case.rng.fill(start);
            let (nonce, aad) = (case.nonce(), case.bytes(len % 26));
            let record = case.expected(nonce, &aad, &[start, &text[start_len..]].concat());
            let tag = match &case.key {
                case::Key::Gcm(key) => key.seal_copy(&nonce, &aad, start, text),
                case::Key::ChaCha(key) => key.seal_copy(&nonce, &aad, start, text),
            };
            let is_same = [&text[..], &tag].concat() == record;
            assert!(is_same, "{}: {start_len} of {len} bytes", case.name);
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[should_panic(expected = "as long as")]
fn a_source_of_another_length_is_refused() {
    let case = cases().next().unwrap();
    let header_key = case.header_key(&[0; 16]).unwrap();
    let source = Source {
        bytes: &[0; 1199],
        kept: 7,
        later: std::ptr::null(),
    };
    let _ = case
        .gcm()
        .seal_from(&[0; 12], &[], source, &mut [0; 1200], &header_key, 2);
}

#[test]
fn only_aes_128_and_aes_256_keys_are_taken() {
    for path in gcm_paths() {
        for len in 0..=64 {
            let (secret, valid) = (vec![7; len], len == 16 || len == 32);
            assert_eq!(Key::new(path, &secret).is_some(), valid);
            assert_eq!(HeaderKey::new(path, &secret).is_some(), valid);
        }
    }
}

#[test]
fn only_chacha20_keys_of_32_bytes_are_taken() {
    for (path, len) in chacha_paths().flat_map(|path| (0..=64).map(move |len| (path, len))) {
        assert_eq!(chacha::Key::new(path, &vec![7; len]).is_some(), len == 32);
        assert_eq!(chacha::HeaderKey::new(&vec![7; len]).is_some(), len == 32);
    }
}

#[test]
fn keys_are_small_shareable_and_print_nothing() {
    fn printed(key: Option<impl Send + Sync + std::fmt::Debug>) -> String {
        format!("{:?}", key.unwrap())
    }
    assert!(size_of::<Key>() <= 1120);
    for path in gcm_paths() {
        assert_eq!(printed(Key::new(path, &[7; 16])), "Key { .. }");
        assert_eq!(printed(HeaderKey::new(path, &[7; 16])), "HeaderKey { .. }");
    }
    for path in chacha_paths() {
        assert_eq!(printed(chacha::Key::new(path, &[7; 32])), "Key { .. }");
    }
    assert_eq!(
        printed(chacha::HeaderKey::new(&[7; 32])),
        "HeaderKey { .. }"
    );
}

#[test]
#[allow(unsafe_code)]
fn keys_are_wiped_on_drop() {
    /// The blocks of a key's memory that have no zero byte, before and after its drop.
    fn dense_blocks<T>(key: T) -> [Vec<[u8; 16]>; 2] {
        let mut slot = MaybeUninit::new(key);
        let read = |slot: &mut MaybeUninit<T>| {
            let start = black_box(slot.as_mut_ptr()).cast::<[u8; 16]>();
            // SAFETY: within the slot, and a key has no padding.
            let block = |index| unsafe { start.add(index).read_volatile() };
            let blocks = (0..size_of::<T>() / 16).map(block);
            blocks.filter(|block| !block.contains(&0)).collect()
        };
        let before = read(&mut slot);
        // SAFETY: the slot holds a key, which is not used again.
        unsafe { slot.assume_init_drop() };
        [before, read(&mut slot)]
    }
    for path in gcm_paths() {
        let key = dense_blocks(Key::new(path, &[7; 32]).unwrap());
        let header_key = dense_blocks(HeaderKey::new(path, &[9; 32]).unwrap());
        for ([before, after], secret) in [(key, [7; 16]), (header_key, [9; 16])] {
            assert!(before.len() > 10 && before.contains(&secret));
            assert!(after.is_empty(), "{} left", after.len());
        }
    }
    let keys = chacha_paths().map(|path| dense_blocks(chacha::Key::new(path, &[7; 32]).unwrap()));
    for [before, after] in keys.chain([dense_blocks(chacha::HeaderKey::new(&[7; 32]).unwrap())]) {
        assert!(before.contains(&[7; 16]) && after.is_empty());
    }
}

/// Without this, a fault in detection would leave the other tests with nothing to check.
#[test]
#[cfg(target_arch = "x86_64")]
fn detection_finds_every_path_best_first() {
    use std::arch::is_x86_feature_detected as has;
    let aesni = has!("aes") && has!("pclmulqdq") && has!("avx");
    let vaes = aesni && has!("vaes") && has!("vpclmulqdq") && has!("avx2");
    let vectors = has!("avx512f") && has!("avx512bw") && has!("avx512vl") && has!("avx512dq");
    let avx512 = vaes && vectors && has!("avx512ifma") && has!("avx512vbmi2") && has!("bmi2");
    let avx512 = avx512.then_some("avx512");
    let chachas = chacha::Path::detect().into_iter().map(chacha::Path::name);
    let avx2 = (has!("avx2") && has!("bmi2")).then_some("avx2");
    assert!(chachas.eq(avx512.into_iter().chain(avx2)));
    assert!(!aesni || (Path::model().is_some() && chacha::Path::model().is_some()));
    let expected = [avx512, vaes.then_some("vaes"), aesni.then_some("aesni")];
    let found = Path::detect().into_iter().map(Path::name);
    assert!(found.eq(expected.into_iter().flatten()));
}
