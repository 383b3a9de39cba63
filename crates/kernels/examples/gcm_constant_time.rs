//! Runs AES-GCM's `aesni` path, and the model of both ciphers' `avx512` path, with the secrets marked
//! undefined, so that valgrind's memcheck reports any branch or address that depends on one.
//! `.ci/constant-time` drives it.
//!
//! | Argument | Effect |
//! |---|---|
//! | `seal` | Expands keys, seals in place and from a source, and makes header masks, with all secrets marked. |
//! | `open` | Opens with right and wrong tags, and fails unless each call causes one report. |
//! | `reach` | Marks one secret at a time, and fails unless the mark reaches the output. |
//! | `leak-branch`, `leak-address` | Misuses a marked value, which memcheck must report. |

mod memcheck;

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey, quic};
use manyshake_kernels::gcm::Source;
use manyshake_kernels::{chacha, gcm};
use std::hint::black_box;

const SAMPLE_AT: usize = 3;

/// A cipher on a path. AES-GCM has its key's length too.
#[derive(Clone, Copy)]
enum Kind {
    Gcm(gcm::Path, usize),
    ChaCha(chacha::Path),
}

/// Valgrind cannot run the other paths.
fn kinds() -> [Kind; 6] {
    let aesni = gcm::Path::detect()
        .into_iter()
        .find(|x| x.name() == "aesni");
    let aesni = aesni.expect("AES-NI, PCLMULQDQ and AVX");
    let avx2 = chacha::Path::detect().pop().expect("AVX2 and BMI2");
    let model = gcm::Path::model().unwrap();
    [
        Kind::Gcm(aesni, 16),
        Kind::Gcm(aesni, 32),
        Kind::Gcm(model, 16),
        Kind::Gcm(model, 32),
        Kind::ChaCha(avx2),
        Kind::ChaCha(chacha::Path::model().unwrap()),
    ]
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("seal") => messages().for_each(|message| seal(&message)),
        Some("open") => {
            messages().for_each(|message| open(&message));
            println!("each open branched once");
        }
        Some("reach") => kinds().into_iter().for_each(reach),
        Some("leak-branch") => {
            if tainted_byte() & 1 == 1 {
                println!("odd");
            }
        }
        Some("leak-address") => {
            black_box(black_box(&[0u8; 256])[usize::from(tainted_byte())]);
        }
        _ => panic!("run this through .ci/constant-time"),
    }
}

/// Every head, tail and size of pass, beside several batches, and texts whose counter carries.
fn messages() -> impl Iterator<Item = Message> {
    let lengths = (0..=512)
        .chain((513..3100).step_by(61))
        .chain([4200, 16384, 16385]);
    lengths.flat_map(|len| kinds().map(|kind| Message::new(kind, len % 149, len)))
}

fn seal(message: &Message) {
    let (key, plain) = (marked(&message.key), marked(&message.plain));
    let mut text = plain.clone();
    let tag = message.seal(&key, &mut text);
    assert_eq!(revealed(&[&text[..], &tag].concat()), message.sealed);
    if text.len() < SAMPLE_AT {
        return;
    }
    let (bytes, kept) = (&mut plain.clone(), text.len() % 18);
    bytes[..kept].iter_mut().for_each(|byte| *byte = !*byte);
    let later = bytes.as_ptr();
    for source in [None, Some(Source { bytes, kept, later })] {
        let mut text = plain.clone();
        let (tag, mask) = message.seal_packet(&key, &key, source, &mut text);
        assert_eq!(revealed(&[&text[..], &tag].concat()), message.sealed);
        assert_eq!(revealed(&mask), message.mask);
    }
}

/// The verdict depends on the key and decides whether the text is zeroed, so it is one report. A
/// second would be a leak, such as a comparison that stops at the first wrong byte.
fn open(message: &Message) {
    let key = marked(&message.key);
    for wrong_byte in [None, Some(0), Some(15)] {
        let mut sealed = marked(&message.sealed);
        let (text, tag) = sealed.split_last_chunk_mut().unwrap();
        if let Some(index) = wrong_byte {
            tag[index] ^= 1;
        }
        let before = memcheck::errors();
        let mut verdict = [message.open(&key, text, tag) as u8];
        memcheck::set_undefined_bits(&mut verdict, &[0]);
        assert_eq!(memcheck::errors() - before, 1, "{} bytes", text.len());
        assert_eq!(verdict == [1], wrong_byte.is_none());
        if wrong_byte.is_none() {
            assert_eq!(revealed(text), message.plain);
        }
    }
}

fn reach(kind: Kind) {
    let message = Message::new(kind, 13, 1200);
    // Whether the text, the tag and the mask are marked, given which secrets are.
    let outputs = |marks: [bool; 3]| {
        let input = |bytes: &[u8], index: usize| match marks[index] {
            true => marked(bytes),
            false => bytes.to_vec(),
        };
        let (key, mut text) = (input(&message.key, 0), input(&message.plain, 1));
        let (tag, mask) = message.seal_packet(&key, &input(&message.key, 2), None, &mut text);
        [&text[..], &tag, &mask].map(memcheck::is_undefined)
    };
    assert_eq!(outputs([false; 3]), [false; 3], "marked without cause");
    assert_eq!(outputs([true, false, false]), [true; 3], "the key");
    assert_eq!(outputs([false, true, false]), [true; 3], "the text");
    let only_last = [false, false, true];
    assert_eq!(outputs(only_last), only_last, "the header key");
}

/// A byte that owes its mark to the key, by way of the whole kernel.
fn tainted_byte() -> u8 {
    let message = Message::new(kinds()[0], 13, 1200);
    message.seal(&marked(&message.key), &mut message.plain.clone())[0]
}

fn marked(bytes: &[u8]) -> Vec<u8> {
    let mut copy = bytes.to_vec();
    memcheck::set_undefined_bits(&mut copy, &vec![0xff; bytes.len()]);
    copy
}

/// An unmarked copy of an output, all of which must have been marked.
fn revealed(bytes: &[u8]) -> Vec<u8> {
    assert!(memcheck::is_undefined(bytes), "the marks were lost");
    let mut copy = bytes.to_vec();
    memcheck::set_undefined_bits(&mut copy, &vec![0; bytes.len()]);
    copy
}

/// Seeded inputs, none of them marked.
struct Message {
    kind: Kind,
    key: Vec<u8>,
    nonce: [u8; 12],
    aad: Vec<u8>,
    plain: Vec<u8>,
    /// The library's ciphertext and tag. A match shows that valgrind's emulation is faithful.
    sealed: Vec<u8>,
    /// The library's header mask under the same key, unless the text is too short to sample.
    mask: Vec<u8>,
}

impl Message {
    fn new(kind: Kind, aad_len: usize, len: usize) -> Self {
        let (algorithm, masking) = match kind {
            Kind::Gcm(_, 16) => (&aead::AES_128_GCM, &quic::AES_128),
            Kind::Gcm(..) => (&aead::AES_256_GCM, &quic::AES_256),
            Kind::ChaCha(_) => (&aead::CHACHA20_POLY1305, &quic::CHACHA20),
        };
        let mut rng = fastrand::Rng::with_seed(len as u64);
        let nonce = std::array::from_fn(|_| rng.u8(..));
        let [key, aad, plain] = [algorithm.key_len(), aad_len, len]
            .map(|len| (0..len).map(|_| rng.u8(..)).collect::<Vec<_>>());
        let (once, mut sealed) = (Nonce::assume_unique_for_key(nonce), plain.clone());
        LessSafeKey::new(UnboundKey::new(algorithm, &key).unwrap())
            .seal_in_place_append_tag(once, Aad::from(&aad), &mut sealed)
            .unwrap();
        let header_key = quic::HeaderProtectionKey::new(masking, &key).unwrap();
        let sample = sealed[SAMPLE_AT..].first_chunk::<16>();
        let mask = sample.map_or(Vec::new(), |it| header_key.new_mask(it).unwrap().into());
        Self {
            kind,
            key,
            nonce,
            aad,
            plain,
            sealed,
            mask,
        }
    }

    fn seal(&self, key: &[u8], text: &mut [u8]) -> [u8; 16] {
        let Self { nonce, aad, .. } = self;
        match self.kind {
            Kind::Gcm(path, _) => gcm::Key::new(path, key).unwrap().seal(nonce, aad, text),
            Kind::ChaCha(path) => chacha::Key::new(path, key).unwrap().seal(nonce, aad, text),
        }
    }

    fn open(&self, key: &[u8], text: &mut [u8], tag: &[u8; 16]) -> bool {
        let Self { nonce, aad, .. } = self;
        let verdict = match self.kind {
            Kind::Gcm(path, _) => gcm::Key::new(path, key)
                .unwrap()
                .open(nonce, aad, text, tag),
            Kind::ChaCha(path) => chacha::Key::new(path, key)
                .unwrap()
                .open(nonce, aad, text, tag),
        };
        verdict.is_ok()
    }

    /// Returns the tag and the header mask.
    fn seal_packet(
        &self,
        key: &[u8],
        header_key: &[u8],
        source: Option<Source<'_>>,
        text: &mut [u8],
    ) -> ([u8; 16], [u8; 5]) {
        let Self { nonce, aad, .. } = self;
        match self.kind {
            Kind::Gcm(path, _) => {
                let key = gcm::Key::new(path, key).unwrap();
                let masking = &gcm::HeaderKey::new(path, header_key).unwrap();
                match source {
                    Some(source) => key.seal_from(nonce, aad, source, text, masking, SAMPLE_AT),
                    None => key
                        .seal_with_mask(nonce, aad, text, masking, SAMPLE_AT)
                        .unwrap(),
                }
            }
            Kind::ChaCha(path) => {
                let key = chacha::Key::new(path, key).unwrap();
                let tag = match source {
                    Some(source) => key.seal_from(nonce, aad, source, text),
                    None => key.seal(nonce, aad, text),
                };
                let sealed = [&text[SAMPLE_AT..], &tag].concat();
                let masking = chacha::HeaderKey::new(header_key).unwrap();
                (tag, masking.mask(sealed.first_chunk().unwrap()))
            }
        }
    }
}
