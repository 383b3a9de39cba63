//! Counter blocks: the nonce, then a big-endian 32-bit count.
//!
//! Until the count carries out of its low byte, blocks differ in that byte alone, so each vector
//! costs one XOR of a base with a static table. Only the batch in which it does carry is counted
//! the long way, in little-endian words that are then swapped. Counts depend only on the length of
//! the text.

use super::vector::{Cpu, Vector, WIDTH};
use super::xmm::Xmm;
use crate::gcm::{BLOCK_LEN, Block};

/// The count whose keystream masks the tag (SP 800-38D 7.1).
pub const TAG_COUNT: u8 = 1;

/// The count of the first block of text.
pub const FIRST_COUNT: u8 = 2;

const BYTE_VALUES: usize = 256;

const WIDEST_BATCH: usize = 2 * WIDTH;

#[repr(align(64))]
struct Aligned<T>(T);

/// Entry `i` has `i` in its last byte, where a big-endian count ends.
static LOW_BYTES: Aligned<[Block; BYTE_VALUES]> = Aligned(counting_in_byte(BLOCK_LEN - 1));

/// Entry `i` has `i` in its last word, little-endian.
static STEPS: Aligned<[Block; WIDEST_BATCH]> = Aligned(counting_in_byte(BLOCK_LEN - 4));

const SWAP_LAST_WORD: Block = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 15, 14, 13, 12];

/// The counter blocks of one message.
pub struct Counter<C: Cpu> {
    cpu: C,
    /// The block with count zero.
    nonce: Xmm,
    /// The count of the next block.
    count: u32,
}

impl<C: Cpu> Counter<C> {
    /// A counter whose vectors start at `count`.
    #[inline(always)]
    pub fn new(cpu: C, nonce: &[u8; 12], count: u8) -> Self {
        let [a, b, c, d, e, f, g, h, high @ ..] = *nonce;
        let low = u64::from_le_bytes([a, b, c, d, e, f, g, h]);
        let nonce = cpu.narrow().halves(low, u32::from_le_bytes(high).into());
        Counter {
            cpu,
            nonce,
            count: count.into(),
        }
    }

    /// The block for any count, XOR the first round key.
    #[inline(always)]
    pub fn block(&self, count: u32, first_key: &Block) -> Xmm {
        self.nonce ^ self.cpu.narrow().splat(first_key) ^ self.in_last_word(count.swap_bytes())
    }

    /// The next `N` vectors, XOR the first round key. The count must not yet have passed a byte.
    #[inline(always)]
    pub fn early_vectors<const N: usize>(&mut self, first_key: &Block) -> [C::Vector; N] {
        let cpu = self.cpu;
        let offsets = &LOW_BYTES.0[self.count as usize..][..N * C::LANES];
        self.count += offsets.len() as u32;
        let mut vectors = [cpu.spread(self.nonce) ^ cpu.splat(first_key); N];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = *vector ^ cpu.load(offsets, index);
        }
        vectors
    }

    /// The next batches: as many as share a base, from one to `batches`.
    #[inline(always)]
    pub fn run<'a>(&mut self, batches: usize, scratch: &'a mut Scratch) -> CounterBlocks<'a> {
        let low_byte = self.count as usize % BYTE_VALUES;
        let before_carry = (BYTE_VALUES - low_byte) / C::BATCH;
        let run = if before_carry > 0 {
            let high_bytes = self.count - low_byte as u32;
            CounterBlocks {
                base: self.nonce ^ self.in_last_word(high_bytes.swap_bytes()),
                offsets: &LOW_BYTES.0[low_byte..][..batches.min(before_carry) * C::BATCH],
            }
        } else {
            CounterBlocks {
                base: self.nonce,
                offsets: self.whole_counts(scratch),
            }
        };
        self.count += run.offsets.len() as u32;
        run
    }

    /// Writes out the counts of the next batch, in blocks that are otherwise zero.
    #[inline(always)]
    fn whole_counts<'a>(&self, scratch: &'a mut Scratch) -> &'a [Block] {
        let cpu = self.cpu;
        let blocks = &mut scratch.insert([[0; BLOCK_LEN]; WIDEST_BATCH])[..C::BATCH];
        let start = cpu.spread(self.in_last_word(self.count));
        for index in 0..WIDTH {
            let counts = start.add_words(cpu.load(&STEPS.0, index));
            counts
                .shuffle(cpu.splat(&SWAP_LAST_WORD))
                .store(blocks, index);
        }
        blocks
    }

    #[inline(always)]
    fn in_last_word(&self, word: u32) -> Xmm {
        self.cpu.narrow().halves(0, u64::from(word) << 32)
    }
}

/// The counter blocks of some whole batches: `base` XOR each of `offsets`.
pub struct CounterBlocks<'a> {
    pub base: Xmm,
    pub offsets: &'a [Block],
}

/// Room for the offsets of the batch in which the count carries.
pub type Scratch = Option<[Block; WIDEST_BATCH]>;

const fn counting_in_byte<const N: usize>(byte: usize) -> [Block; N] {
    let mut blocks = [[0; BLOCK_LEN]; N];
    let mut index = 0;
    while index < N {
        blocks[index][byte] = index as u8;
        index += 1;
    }
    blocks
}
