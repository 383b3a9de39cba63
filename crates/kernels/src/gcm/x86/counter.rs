//! Counter blocks: the nonce, then a big-endian 32-bit count, with the first round key XORed in.
//!
//! A run of counts seldom carries out of its low byte. All its blocks then differ in that byte
//! alone, and each vector costs one XOR with a static table. A run that does carry is counted in
//! little-endian words and byte-swapped. Counts depend only on the length of the text.

use super::vector::{Cpu, Vector};
use super::xmm::Xmm;
use crate::gcm::{BLOCK_LEN, Block};

/// The count whose keystream masks the tag (SP 800-38D 7.1).
pub const TAG_COUNT: u32 = 1;

/// The count of the first block of text.
pub const FIRST_COUNT: u32 = 2;

const BYTE_VALUES: usize = 256;

#[repr(align(64))]
struct Aligned<T>(T);

/// Entry `i` has `i` in its last byte, where a big-endian count ends.
static LOW_BYTES: Aligned<[Block; BYTE_VALUES]> = Aligned(counting_in_byte(BLOCK_LEN - 1));

/// Entry `i` has `i` in its last word, little-endian.
static STEPS: Aligned<[Block; 16]> = Aligned(counting_in_byte(BLOCK_LEN - 4));

const SWAP_LAST_WORD: Block = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 15, 14, 13, 12];

/// The counter blocks of one message.
#[derive(Clone, Copy)]
pub struct Counter<C: Cpu> {
    cpu: C,
    /// The block with count zero.
    origin: Xmm,
}

impl<C: Cpu> Counter<C> {
    #[inline(always)]
    pub fn new(cpu: C, nonce: &[u8; 12], first_key: &Block) -> Self {
        let [a, b, c, d, e, f, g, h, high @ ..] = *nonce;
        let low = u64::from_le_bytes([a, b, c, d, e, f, g, h]);
        let nonce = cpu.narrow().halves(low, u32::from_le_bytes(high).into());
        Counter {
            cpu,
            origin: nonce ^ cpu.narrow().splat(first_key),
        }
    }

    #[inline(always)]
    pub fn block(self, count: u32) -> Xmm {
        self.origin ^ self.in_last_word(count.swap_bytes())
    }

    /// `N` vectors that count up from `count`.
    #[inline(always)]
    pub fn vectors<const N: usize>(self, count: u32) -> [C::Vector; N] {
        let cpu = self.cpu;
        let low_byte = count as usize % BYTE_VALUES;
        let mut vectors = [cpu.spread(self.block(count - low_byte as u32)); N];
        if let Some(low_bytes) = LOW_BYTES.0.get(low_byte..low_byte + N * C::LANES) {
            for (index, vector) in vectors.iter_mut().enumerate() {
                *vector = *vector ^ cpu.load(low_bytes, index);
            }
        } else {
            let start = cpu.spread(self.in_last_word(count));
            for (index, vector) in vectors.iter_mut().enumerate() {
                let counts = start.add_words(cpu.load(&STEPS.0, index));
                *vector = cpu.spread(self.origin) ^ counts.shuffle(cpu.splat(&SWAP_LAST_WORD));
            }
        }
        vectors
    }

    #[inline(always)]
    fn in_last_word(self, word: u32) -> Xmm {
        self.cpu.narrow().halves(0, u64::from(word) << 32)
    }
}

const fn counting_in_byte<const N: usize>(byte: usize) -> [Block; N] {
    let mut blocks = [[0; BLOCK_LEN]; N];
    let mut index = 0;
    while index < N {
        blocks[index][byte] = index as u8;
        index += 1;
    }
    blocks
}
