//! The vector as 64 bytes, with each operation spelled out. It is for tests, and is slow.
//!
//! No operation is inlined, which keeps the kernels on it small and quick to compile.

use std::arch::x86_64::*;
use std::array::from_fn;
use std::mem::transmute;
use std::ops::BitXor;

use super::{Block, Cpu, Vector};

/// Proof that the CPU has AES-NI and PCLMULQDQ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Model(());

#[derive(Clone, Copy)]
pub struct Bytes([u8; 64]);

impl Model {
    pub fn detect() -> Option<Model> {
        let present = is_x86_feature_detected!("aes") && is_x86_feature_detected!("pclmulqdq");
        present.then_some(Model(()))
    }
}

impl Bytes {
    fn lane(self, i: usize) -> u32 {
        u32::from_le_bytes(self.0.as_chunks().0[i])
    }

    fn word(self, i: usize) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[i])
    }

    fn block(self, i: usize) -> __m128i {
        // SAFETY: both types are 16 plain bytes.
        unsafe { transmute::<Block, __m128i>(self.0.as_chunks().0[i]) }
    }

    fn from_parts<const LEN: usize>(part: impl Fn(usize) -> [u8; LEN]) -> Bytes {
        let mut bytes = [0; 64];
        for (i, place) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
            *place = part(i);
        }
        Bytes(bytes)
    }

    fn product(self, other: Bytes, i: usize) -> u128 {
        (self.word(i) & LOW_52) as u128 * (other.word(i) & LOW_52) as u128
    }
}

const LOW_52: u64 = (1 << 52) - 1;

fn bytes(byte: impl Fn(usize) -> u8) -> Bytes {
    Bytes::from_parts(|i| [byte(i)])
}

fn lanes(lane: impl Fn(usize) -> u32) -> Bytes {
    Bytes::from_parts(|i| lane(i).to_le_bytes())
}

fn words(word: impl Fn(usize) -> u64) -> Bytes {
    Bytes::from_parts(|i| word(i).to_le_bytes())
}

fn blocks(block: impl Fn(usize) -> __m128i) -> Bytes {
    // SAFETY: both types are 16 plain bytes.
    Bytes::from_parts(|i| unsafe { transmute::<__m128i, Block>(block(i)) })
}

fn field(order: i32, i: usize) -> usize {
    (order as usize >> (2 * i)) % 4
}

#[rustfmt::skip]
impl Cpu for Model {
    type Vector = Bytes;

    #[inline(never)]
    fn load(self, from: &[u8], index: usize) -> Bytes { Bytes(from.as_chunks().0[index]) }
    #[inline(never)]
    fn load_partial(self, from: &[u8], index: usize) -> Bytes {
        bytes(|i| *from.get(64 * index + i).unwrap_or(&0))
    }
    #[inline(never)]
    fn words(self, from: [u64; 8]) -> Bytes { words(|i| from[i]) }
    #[inline(never)]
    fn splat_block(self, block: &Block) -> Bytes { Bytes::from_parts(|_| *block) }
    #[inline(never)]
    fn splat_32(self, value: u32) -> Bytes { lanes(|_| value) }
    #[inline(never)]
    fn splat_64(self, value: u64) -> Bytes { words(|_| value) }
}

impl BitXor for Bytes {
    type Output = Bytes;

    #[inline(never)]
    fn bitxor(self, other: Bytes) -> Bytes {
        words(|i| self.word(i) ^ other.word(i))
    }
}

#[rustfmt::skip]
impl Vector for Bytes {
    #[inline(never)]
    fn store(self, to: &mut [u8], index: usize) { to.as_chunks_mut().0[index] = self.0 }

    #[inline(never)]
    fn store_partial(self, to: &mut [u8], index: usize) {
        to.iter_mut().skip(64 * index).zip(self.0).for_each(|(place, byte)| *place = byte);
    }

    #[inline(never)]
    fn truncate(self, len: usize, index: usize) -> Bytes {
        bytes(|i| if 64 * index + i < len { self.0[i] } else { 0 })
    }
    #[inline(never)]
    fn first_block(self) -> Block { from_fn(|i| self.0[i]) }
    fn pin(self) -> Bytes { self }

    #[inline(never)]
    fn and(self, other: Bytes) -> Bytes { words(|i| self.word(i) & other.word(i)) }
    #[inline(never)]
    fn xor3(self, b: Bytes, c: Bytes) -> Bytes { self ^ b ^ c }
    #[inline(never)]
    fn add_32(self, other: Bytes) -> Bytes { lanes(|i| self.lane(i).wrapping_add(other.lane(i))) }
    #[inline(never)]
    fn add_64(self, other: Bytes) -> Bytes { words(|i| self.word(i).wrapping_add(other.word(i))) }
    #[inline(never)]
    fn rotate_32<const LEFT: i32>(self) -> Bytes {
        lanes(|i| self.lane(i).rotate_left(LEFT as u32))
    }
    #[inline(never)]
    fn shift_right<const BITS: u32>(self) -> Bytes { words(|i| self.word(i) >> BITS) }

    #[inline(never)]
    fn shift_right_with<const BITS: i32>(self, high: Bytes) -> Bytes {
        words(|i| self.word(i) >> BITS | high.word(i) << (64 - BITS))
    }

    #[inline(never)]
    fn shuffle_8(self, order: Bytes) -> Bytes {
        bytes(|i| self.0[i / 16 * 16 + order.0[i] as usize])
    }
    #[inline(never)]
    fn shuffle_32<const ORDER: i32>(self) -> Bytes {
        lanes(|i| self.lane(i / 4 * 4 + field(ORDER, i % 4)))
    }

    #[inline(never)]
    fn zip_32(self, other: Bytes) -> (Bytes, Bytes) {
        let from = |start| lanes(|i| [self, other][i % 2].lane(i / 4 * 4 + i / 2 % 2 + start));
        (from(0), from(2))
    }

    #[inline(never)]
    fn zip_64(self, other: Bytes) -> (Bytes, Bytes) {
        let from = |start| words(|i| [self, other][i % 2].word(i / 2 * 2 + start));
        (from(0), from(1))
    }

    #[inline(never)]
    fn shuffle_blocks<const ORDER: i32>(self, other: Bytes) -> Bytes {
        blocks(|i| [self, other][i / 2].block(field(ORDER, i)))
    }

    #[inline(never)]
    fn pick(self, other: Bytes, order: Bytes) -> Bytes {
        words(|i| [self, other][order.word(i) as usize / 8 % 2].word(order.word(i) as usize % 8))
    }

    #[inline(never)]
    fn blend(self, other: Bytes, mask: u8) -> Bytes {
        words(|i| [self, other][(mask as usize >> i) % 2].word(i))
    }
    #[inline(never)]
    fn xor_blocks(self) -> Bytes {
        words(|i| (0..4).fold(0, |sum, block| sum ^ self.word(2 * block + i % 2))).truncate(16, 0)
    }

    #[inline(never)]
    fn add_low_product(self, a: Bytes, b: Bytes) -> Bytes {
        self.add_64(words(|i| a.product(b, i) as u64 & LOW_52))
    }
    #[inline(never)]
    fn add_high_product(self, a: Bytes, b: Bytes) -> Bytes {
        self.add_64(words(|i| (a.product(b, i) >> 52) as u64))
    }

    #[inline(never)]
    fn aes_round(self, key: Bytes) -> Bytes {
        // SAFETY: only a `Model` makes a vector, and it proves AES-NI.
        blocks(|i| unsafe { _mm_aesenc_si128(self.block(i), key.block(i)) })
    }
    #[inline(never)]
    fn aes_last(self, key: Bytes) -> Bytes {
        // SAFETY: as above.
        blocks(|i| unsafe { _mm_aesenclast_si128(self.block(i), key.block(i)) })
    }
    #[inline(never)]
    fn carryless<const WORDS: i32>(self, other: Bytes) -> Bytes {
        // SAFETY: only a `Model` makes a vector, and it proves PCLMULQDQ.
        blocks(|i| unsafe { _mm_clmulepi64_si128::<WORDS>(self.block(i), other.block(i)) })
    }
}
