//! The `avx2` path: ChaCha20 on eight lanes, with Poly1305 between its rounds.
//!
//! A state has one word of eight blocks in each of 16 vectors. That is four chains of instructions,
//! too few to keep a CPU busy, so two states take turns. The first pass has no key to hash with.
//! After it, opening hashes the chunk whose keystream is being made, and sealing the chunk before.

mod poly1305;

use crate::chacha::CONSTANT;
use poly1305::Poly1305;
use std::arch::x86_64::*;
use std::hint::black_box;

const BLOCK: usize = 64;
/// The keystream from one state.
const STATE_BYTES: usize = 8 * BLOCK;
const CHUNK: usize = 2 * STATE_BYTES;
/// Twenty of these are nearly a chunk.
const HASHED_IN_A_ROUND: usize = 48;

type State = [__m256i; 16];
type Keystream = [[u8; STATE_BYTES]; 2];

/// Proves that the CPU has AVX2 and BMI2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2")).then_some(Self(()))
    }

    /// Encrypts or decrypts `text`, and returns its tag.
    #[inline]
    pub fn crypt<const SEAL: bool>(
        self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        text: &mut [u8],
    ) -> [u8; 16] {
        // SAFETY: `self` proves these features.
        unsafe { crypt::<SEAL>(key, nonce, aad, text) }
    }
}

#[target_feature(enable = "avx2,bmi2")]
fn crypt<const SEAL: bool>(
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    text: &mut [u8],
) -> [u8; 16] {
    let (mut state, mut stream, len) = (first_state(key, nonce), [[0; STATE_BYTES]; 2], text.len());
    pass(
        &mut state,
        BLOCK + len,
        &mut stream,
        &mut Poly1305::new(0),
        &[],
    );
    let [r, s] = [0, 1].map(|half| u128::from_le_bytes(stream[0].as_chunks().0[half]));
    let mut hash = Poly1305::new(r);
    hash.absorb(aad);

    let (mut chunk, mut rest) = text.split_at_mut(len.min(CHUNK - BLOCK));
    if !SEAL {
        hash.absorb(chunk);
    }
    xor(chunk, &stream.as_flattened()[BLOCK..]);
    while !rest.is_empty() {
        let next;
        (next, rest) = rest.split_at_mut(rest.len().min(CHUNK));
        pass(
            &mut state,
            next.len(),
            &mut stream,
            &mut hash,
            if SEAL { chunk } else { next },
        );
        xor(next, stream.as_flattened());
        chunk = next;
    }
    if SEAL {
        hash.absorb(chunk);
    }
    hash.finish(aad.len(), len, s)
}

#[inline]
#[target_feature(enable = "avx2")]
fn first_state(key: &[u8; 32], nonce: &[u8; 12]) -> State {
    let mut state = [_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7); 16];
    for (first, bytes) in [(0, &CONSTANT[..]), (4, key), (13, nonce)] {
        for (i, word) in bytes.as_chunks().0.iter().enumerate() {
            state[first + i] = _mm256_set1_epi32(i32::from_le_bytes(*word));
        }
    }
    state
}

/// Fills `stream`, or only its first half if that has the `wanted` bytes, and hashes `ciphertext`.
#[target_feature(enable = "avx2,bmi2")]
fn pass(
    state: &mut State,
    wanted: usize,
    stream: &mut Keystream,
    hash: &mut Poly1305,
    ciphertext: &[u8],
) {
    *hash = match wanted {
        ..=STATE_BYTES => pass_of::<1>(state, stream, *hash, ciphertext),
        _ => pass_of::<2>(state, stream, *hash, ciphertext),
    };
}

#[inline]
#[target_feature(enable = "avx2,bmi2")]
fn pass_of<const STATES: usize>(
    state: &mut State,
    stream: &mut Keystream,
    mut hash: Poly1305,
    mut ciphertext: &[u8],
) -> Poly1305 {
    let eight = _mm256_set1_epi32(8);
    let mut all = [*state; STATES];
    for i in 1..STATES {
        all[i][12] = _mm256_add_epi32(all[i - 1][12], eight);
    }
    // The byte orders that rotate each word by 16 bits and by 8. They are hidden, so that the
    // compiler keeps each as one shuffle.
    let rotations = black_box(
        [
            0x0d0c0f0e_09080b0a_05040706_01000302_u128,
            0x0e0d0c0f_0a09080b_06050407_02010003,
        ]
        .map(|order| {
            _mm256_setr_epi64x(
                order as i64,
                (order >> 64) as i64,
                order as i64,
                (order >> 64) as i64,
            )
        }),
    );
    for _ in 0..10 {
        unroll!(SLANT in [0, 1] {
            for words in &mut all {
                round::<SLANT>(words, &rotations);
            }
            if let Some((blocks, rest)) = ciphertext.split_first_chunk::<HASHED_IN_A_ROUND>() {
                hash.absorb(blocks);
                ciphertext = rest;
            }
        });
    }
    hash.absorb(ciphertext);
    for (words, stream) in all.iter_mut().zip(stream) {
        for i in 0..16 {
            words[i] = _mm256_add_epi32(words[i], state[i]);
        }
        state[12] = _mm256_add_epi32(state[12], eight);
        for half in 0..2 {
            let halves = transpose(words.as_chunks().0[half]);
            for block in 0..8 {
                store(
                    &mut stream.as_chunks_mut().0[2 * block + half],
                    halves[block],
                );
            }
        }
    }
    hash
}

/// The columns, or with a `SLANT` of 1 the diagonals.
#[inline]
#[target_feature(enable = "avx2")]
fn round<const SLANT: usize>(words: &mut State, [by_16, by_8]: &[__m256i; 2]) {
    for i in 0..4 {
        let at = [0, 1, 2, 3].map(|row| 4 * row + (i + row * SLANT) % 4);
        let [mut a, mut b, mut c, mut d] = at.map(|at| words[at]);
        a = _mm256_add_epi32(a, b);
        d = _mm256_shuffle_epi8(_mm256_xor_si256(d, a), *by_16);
        c = _mm256_add_epi32(c, d);
        b = rotate::<12, 20>(_mm256_xor_si256(b, c));
        a = _mm256_add_epi32(a, b);
        d = _mm256_shuffle_epi8(_mm256_xor_si256(d, a), *by_8);
        c = _mm256_add_epi32(c, d);
        b = rotate::<7, 25>(_mm256_xor_si256(b, c));
        (words[at[0]], words[at[1]], words[at[2]], words[at[3]]) = (a, b, c, d);
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn rotate<const LEFT: i32, const RIGHT: i32>(words: __m256i) -> __m256i {
    _mm256_or_si256(
        _mm256_slli_epi32::<LEFT>(words),
        _mm256_srli_epi32::<RIGHT>(words),
    )
}

/// Eight words of eight blocks, from a vector for each word to one for each block.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose(words: [__m256i; 8]) -> [__m256i; 8] {
    let (mut pairs, mut fours, mut eights) = (words, words, words);
    for i in [0, 2, 4, 6] {
        pairs[i] = _mm256_unpacklo_epi32(words[i], words[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_epi32(words[i], words[i + 1]);
    }
    for (from, to) in [(0, 0), (1, 2), (4, 4), (5, 6)] {
        fours[to] = _mm256_unpacklo_epi64(pairs[from], pairs[from + 2]);
        fours[to + 1] = _mm256_unpackhi_epi64(pairs[from], pairs[from + 2]);
    }
    for i in 0..4 {
        eights[i] = _mm256_permute2x128_si256::<0x20>(fours[i], fours[i + 4]);
        eights[i + 4] = _mm256_permute2x128_si256::<0x31>(fours[i], fours[i + 4]);
    }
    eights
}

#[inline]
#[target_feature(enable = "avx2")]
fn xor(text: &mut [u8], stream: &[u8]) {
    for (byte, mask) in text.iter_mut().zip(stream) {
        *byte ^= mask;
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn store(bytes: &mut [u8; 32], vector: __m256i) {
    // SAFETY: `bytes` is as long as a vector, and needs no alignment.
    unsafe { _mm256_storeu_si256(bytes.as_mut_ptr().cast(), vector) }
}
