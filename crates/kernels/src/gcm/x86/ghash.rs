//! GHASH: for blocks X1 to Xn, the sum X1·H^n + ... + Xn·H in GF(2^128).
//!
//! **Representation.** Reversing a block's bytes turns GHASH's field into the one modulo
//! P = x^128 + x^127 + x^126 + x^121 + 1, with the product a·b·x^-128, provided that H is first
//! multiplied by x (RFC 8452, appendix A). The division by x^128 is a Montgomery reduction:
//! P is 1 modulo x^64, so adding P times the low 64 bits clears them, and two such steps leave
//! 128 bits.
//!
//! **Products.** By Karatsuba, a·b needs three carry-less multiplications: of the low halves, of
//! the high halves, and of the folds, where a fold is the XOR of a value's two halves. Two vectors
//! are folded into one at a time, and the folds of the powers of H are stored in the same form.
//! Products are summed as they are, and a whole sum is reduced once.
//!
//! **Groups.** Every message closes with two blocks, its last text and its lengths, which take H^2
//! and H. The blocks before them are hashed in groups of two batches, of which the first group may
//! be shorter. Every group ends on H^3, so that one table serves all of them and the closing blocks
//! join the last group's sum. A reduced group is thus already multiplied by H^2. To pass over a
//! next group of n blocks it needs H^n more, which is the power of that group's third block: so it
//! is carried by adding it to that block.

use super::partial;
use super::vector::{Cpu, Vector, WIDTH};
use super::xmm::{Aesni, Xmm};
use crate::aead::last_block_at;
use crate::gcm::{BLOCK_LEN, Block};
use crate::wipe;

/// The vectors in a full group. A vector's *place* in it selects its powers.
pub const GROUP: usize = 2 * WIDTH;

/// The blocks in a full group of the widest vectors.
const GROUP_BLOCKS: usize = 2 * GROUP;

/// The blocks that close a message.
const CLOSING: usize = 2;

/// The terms of P from x^64 to x^127, divided by x^64.
pub const P_MIDDLE: u64 = 0xc2 << 56;

/// P without its leading term.
pub const P: u128 = (P_MIDDLE as u128) << 64 | 1;

/// The shuffle that reverses a block.
pub const REVERSE: Block = [15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0];

/// The memory of [`Powers`], which the `avx512` path lays out in its own way.
pub type PowersStorage = [Block; size_of::<Powers>() / BLOCK_LEN];

/// The powers of one hash key.
#[repr(C, align(32))]
pub struct Powers {
    /// A group's powers, then H^2 and H. The one-lane path uses only the start of each table.
    descending: [Block; GROUP_BLOCKS + CLOSING],
    /// The folds of a group's powers: one vector for each two.
    folds: [Block; GROUP_BLOCKS / 2],
}

impl Powers {
    pub const BLANK: Powers = Powers {
        descending: [[0; BLOCK_LEN]; GROUP_BLOCKS + CLOSING],
        folds: [[0; BLOCK_LEN]; GROUP_BLOCKS / 2],
    };

    #[inline(always)]
    pub fn room(&self) -> &PowersStorage {
        // SAFETY: `Powers` is as many blocks, with no padding.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    #[inline(always)]
    pub fn room_mut(&mut self) -> &mut PowersStorage {
        // SAFETY: as in `room`, and any bytes are valid.
        unsafe { &mut *std::ptr::from_mut(self).cast() }
    }

    /// Fills the tables in place, given the encryption of the zero block.
    #[inline(always)]
    pub fn expand<C: Cpu>(&mut self, cpu: C, hash_key: Xmm) {
        let narrow = cpu.narrow();
        let count = GROUP * C::LANES + CLOSING;
        times_x(narrow, reverse(narrow, hash_key)).store(&mut self.descending, count - 1);
        for exponent in 2..count + 1 {
            let half = narrow.load(&self.descending, count - exponent / 2);
            let rest = narrow.load(&self.descending, count - exponent.div_ceil(2));
            multiply(narrow, half, rest).store(&mut self.descending, count - exponent);
        }
        for pair in 0..GROUP / 2 {
            let first = cpu.load(&self.descending, 2 * pair);
            let second = cpu.load(&self.descending, 2 * pair + 1);
            fold(first, second).store(&mut self.folds, pair);
        }
    }

    /// The powers of a full group, and their folds.
    #[inline(always)]
    pub fn of_group<C: Cpu>(&self) -> (&[Block], &[Block]) {
        let len = GROUP * C::LANES;
        (&self.descending[..len], &self.folds[..len / 2])
    }

    /// Hashes `aad` up to, but without, the multiplication of its last block.
    ///
    /// The result stands for the whole AAD as the first block of the message.
    #[inline(always)]
    pub fn condense<C: Cpu>(&self, cpu: C, aad: &[u8]) -> Xmm {
        let cpu = cpu.narrow();
        let (whole, last) = aad.split_at(last_block_at(aad.len()));
        let mut hash = cpu.halves(0, 0);
        for block in whole.as_chunks().0 {
            let h = cpu.load(&self.descending, GROUP * C::LANES + CLOSING - 1);
            hash = multiply(cpu, hash ^ reverse(cpu, cpu.splat(block)), h);
        }
        hash ^ reverse(cpu, partial::load(cpu, last))
    }
}

impl Drop for Powers {
    fn drop(&mut self) {
        wipe::bytes(self.descending.as_flattened_mut());
        wipe::bytes(self.folds.as_flattened_mut());
    }
}

/// A sum of unreduced products. All its inputs have their bytes reversed.
#[derive(Clone, Copy)]
pub struct Sum<C: Cpu> {
    cpu: C,
    pub low: C::Vector,
    pub folds: C::Vector,
    pub high: C::Vector,
}

impl<C: Cpu> Sum<C> {
    #[inline(always)]
    pub fn zero(cpu: C) -> Self {
        let zero = cpu.splat(&[0; BLOCK_LEN]);
        Sum {
            cpu,
            low: zero,
            folds: zero,
            high: zero,
        }
    }

    /// Adds the vector at `place` in a full group. A shorter group starts at a later place.
    #[inline(always)]
    pub fn add_one(&mut self, powers: &Powers, place: usize, vector: C::Vector) {
        self.add_product(vector, self.cpu.load(&powers.descending, place));
    }

    /// Adds the vectors at the even `place` and the next.
    #[inline(always)]
    pub fn add_pair(&mut self, powers: &Powers, place: usize, first: C::Vector, second: C::Vector) {
        let cpu = self.cpu;
        for (vector, place) in [(first, place), (second, place + 1)] {
            let power = cpu.load(&powers.descending, place);
            let (low, high) = vector.multiply_both(power);
            self.low = (self.low ^ low).pin();
            self.high = (self.high ^ high).pin();
        }
        let (of_first, of_second) =
            fold(first, second).multiply_both(cpu.load(&powers.folds, place / 2));
        self.folds = (self.folds ^ of_first ^ of_second).pin();
    }

    /// Adds the whole pairs of vectors that end `text`, in the places before the even `end`.
    #[inline(always)]
    pub fn add_pairs(&mut self, powers: &Powers, end: usize, text: &[Block]) {
        let (cpu, pair_len) = (self.cpu, 2 * C::LANES);
        let mut place = end - text.len() / pair_len * 2;
        for pair in text[text.len() % pair_len..].chunks_exact(pair_len) {
            let (first, second) = (cpu.load(pair, 0), cpu.load(pair, 1));
            self.add_pair(powers, place, reverse(cpu, first), reverse(cpu, second));
            place += 2;
        }
    }

    /// Adds the closing blocks to the last group, and returns the hash in the byte order of a tag.
    #[inline(always)]
    pub fn close(mut self, powers: &Powers, last: Xmm, lengths: Xmm) -> Xmm {
        let cpu = self.cpu;
        if C::LANES == 1 {
            self.add_one(powers, GROUP, cpu.widen(last));
        }
        self.add_one(
            powers,
            GROUP + CLOSING / C::LANES - 1,
            cpu.join(last, lengths),
        );
        reverse(cpu.narrow(), self.reduce())
    }

    /// Divides by x^128 modulo P, and adds up the lanes.
    #[inline(always)]
    fn reduce(self) -> Xmm {
        let p = self
            .cpu
            .spread(self.cpu.narrow().halves(P_MIDDLE, P_MIDDLE));
        let middle = self.folds ^ self.low ^ self.high;
        let middle = middle ^ divide_by_x64(self.low, p);
        (self.high ^ divide_by_x64(middle, p)).sum_lanes()
    }

    #[inline(always)]
    fn add_product(&mut self, a: C::Vector, b: C::Vector) {
        let (low, high) = a.multiply_both(b);
        self.low = self.low ^ low;
        self.high = self.high ^ high;
        self.folds = self.folds ^ (a ^ a.swap_halves()).multiply_low(b ^ b.swap_halves());
    }
}

/// Reverses the bytes of each block.
#[inline(always)]
pub fn reverse<C: Cpu>(cpu: C, blocks: C::Vector) -> C::Vector {
    blocks.shuffle(cpu.splat(&REVERSE)).pin()
}

/// The block of bit lengths, already reversed.
#[inline(always)]
pub fn lengths(cpu: Aesni, aad_len: usize, text_len: usize) -> Xmm {
    cpu.halves(text_len as u64 * 8, aad_len as u64 * 8)
}

/// The fold of `first` in the low halves, and the fold of `second` in the high halves.
#[inline(always)]
fn fold<V: Vector>(first: V, second: V) -> V {
    first.low_halves(second) ^ first.high_halves(second)
}

/// One Montgomery step: adds P times the low half, and drops that half, which is now zero.
#[inline(always)]
fn divide_by_x64<V: Vector>(value: V, p_middle: V) -> V {
    value.swap_halves() ^ value.multiply_low(p_middle)
}

#[inline(always)]
fn multiply(cpu: Aesni, a: Xmm, b: Xmm) -> Xmm {
    let mut sum = Sum::zero(cpu);
    sum.add_product(a, b);
    sum.reduce()
}

/// Multiplies by x, as the product with x^129, so that no bit of the key can become a branch.
#[inline(always)]
fn times_x(cpu: Aesni, value: Xmm) -> Xmm {
    // x^128 is P's lower terms. Doubling them overflows into x^128 once more.
    const X_129: u128 = P << 1 ^ P;
    multiply(cpu, value, cpu.splat(&X_129.to_le_bytes()))
}
