//! The AES key schedule and rounds (FIPS 197).

use super::vector::{Cpu, Vector};
use super::xmm::{Aesni, Xmm};
use crate::gcm::Block;
use crate::wipe;

/// The rounds of AES-128. All but the last are *full*: they have `MixColumns`.
pub const SHORT_ROUNDS: usize = 10;

/// The rounds of AES-256.
pub const LONG_ROUNDS: usize = 14;

const ROUND_CONSTANTS: [u8; 10] = [1, 2, 4, 8, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36];

/// Shuffles that copy the last word into every column, with and without `RotWord`.
const LAST_WORD_ROTATED: Block = [
    13, 14, 15, 12, 13, 14, 15, 12, 13, 14, 15, 12, 13, 14, 15, 12,
];
const LAST_WORD: Block = [
    12, 13, 14, 15, 12, 13, 14, 15, 12, 13, 14, 15, 12, 13, 14, 15,
];

/// An expanded key. The last round key has the same place for both key sizes.
#[repr(C, align(16))]
pub struct RoundKeys {
    keys: [Block; LONG_ROUNDS + 1],
    long: bool,
    /// Spelt out, since true padding would keep whatever secret lay there before.
    _padding: [u8; 15],
}

impl RoundKeys {
    pub const BLANK: RoundKeys = RoundKeys {
        keys: [[0; 16]; LONG_ROUNDS + 1],
        long: false,
        _padding: [0; 15],
    };

    /// Fills the schedule in place, or fails unless `key` has 16 or 32 bytes.
    #[inline(always)]
    pub fn expand(&mut self, cpu: Aesni, key: &[u8]) -> Option<()> {
        match key.as_chunks() {
            ([key], []) => self.expand_128(cpu, cpu.splat(key)),
            ([first, second], []) => self.expand_256(cpu, cpu.splat(first), cpu.splat(second)),
            _ => return None,
        }
        Some(())
    }

    #[inline(always)]
    pub fn encrypt_block(&self, cpu: Aesni, block: &Block) -> Xmm {
        self.start(cpu, block).finish()
    }

    /// Starts to encrypt `block` in steps.
    #[inline(always)]
    pub fn start(&self, cpu: Aesni, block: &Block) -> Steps<'_> {
        Steps {
            cpu,
            keys: self,
            state: [cpu.splat(block) ^ cpu.splat(self.first())],
            round: 1,
        }
    }

    /// Whether this is an AES-256 key.
    #[inline(always)]
    pub fn is_long(&self) -> bool {
        self.long
    }

    #[inline(always)]
    pub fn all(&self) -> &[Block; LONG_ROUNDS + 1] {
        &self.keys
    }

    /// The key that is XORed in before any round.
    #[inline(always)]
    pub fn first(&self) -> &Block {
        &self.keys[0]
    }

    /// The key of the last round.
    #[inline(always)]
    pub fn last(&self) -> &Block {
        &self.keys[LONG_ROUNDS]
    }

    /// Runs every full round on some vectors and some single blocks, side by side.
    #[inline(always)]
    pub fn full_rounds<C: Cpu>(&self, cpu: C, vectors: &mut [C::Vector], singles: &mut [Xmm]) {
        for round in 1..SHORT_ROUNDS {
            self.round(cpu, round, vectors, singles);
        }
        if self.long {
            for round in SHORT_ROUNDS..LONG_ROUNDS {
                self.round(cpu, round, vectors, singles);
            }
        }
    }

    /// Runs one full round, loading its key once.
    #[inline(always)]
    fn round<C: Cpu>(&self, cpu: C, round: usize, vectors: &mut [C::Vector], singles: &mut [Xmm]) {
        let key = cpu.splat(&self.keys[round]);
        for state in vectors {
            *state = state.aes_round(key).pin();
        }
        for state in singles {
            *state = state.aes_round(key.first_lane()).pin();
        }
    }

    #[inline(always)]
    fn expand_128(&mut self, cpu: Aesni, mut key: Xmm) {
        for (round, constant) in ROUND_CONSTANTS.into_iter().enumerate() {
            key.store(&mut self.keys, round);
            key = running_xor(key) ^ substitute(cpu, key, &LAST_WORD_ROTATED, constant);
        }
        key.store(&mut self.keys, LONG_ROUNDS);
        self.long = false;
    }

    #[inline(always)]
    fn expand_256(&mut self, cpu: Aesni, mut even: Xmm, mut odd: Xmm) {
        let pairs = self.keys.as_chunks_mut::<2>().0;
        for (pair, constant) in pairs.iter_mut().zip(ROUND_CONSTANTS) {
            even.store(pair, 0);
            odd.store(pair, 1);
            even = running_xor(even) ^ substitute(cpu, odd, &LAST_WORD_ROTATED, constant);
            odd = running_xor(odd) ^ substitute(cpu, even, &LAST_WORD, 0);
        }
        even.store(&mut self.keys, LONG_ROUNDS);
        self.long = true;
    }
}

/// One block on its way through the rounds.
///
/// Each round waits for the last, and the CPU looks only so far past them for other work. So a
/// caller that has such work puts it between the steps.
pub struct Steps<'a> {
    cpu: Aesni,
    keys: &'a RoundKeys,
    state: [Xmm; 1],
    /// The next.
    round: usize,
}

impl Steps<'_> {
    /// Runs `count` rounds, or what is left of the full ones that both sizes of key have.
    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        let end = SHORT_ROUNDS.min(self.round + count);
        for round in std::mem::replace(&mut self.round, end)..end {
            self.keys.round(self.cpu, round, &mut self.state, &mut []);
        }
    }

    #[inline(always)]
    pub fn finish(mut self) -> Xmm {
        self.advance(SHORT_ROUNDS);
        if self.keys.long {
            for round in SHORT_ROUNDS..LONG_ROUNDS {
                self.keys.round(self.cpu, round, &mut self.state, &mut []);
            }
        }
        self.state[0].aes_last_round(self.cpu.splat(self.keys.last()))
    }
}

impl Drop for RoundKeys {
    fn drop(&mut self) {
        wipe::bytes(self.keys.as_flattened_mut());
    }
}

/// `SubWord` of the word that `order` selects, XOR `constant`, in every column.
///
/// When the four columns are equal `ShiftRows` does nothing, so a last round is just the S-box.
#[inline(always)]
fn substitute(cpu: Aesni, key: Xmm, order: &Block, constant: u8) -> Xmm {
    let two_words = u64::from(constant) << 32 | u64::from(constant);
    key.shuffle(cpu.splat(order))
        .aes_last_round(cpu.halves(two_words, two_words))
}

/// Replaces each word by the XOR of itself and those before it.
#[inline(always)]
fn running_xor(key: Xmm) -> Xmm {
    let pairs = key ^ key.shift_up::<4>();
    pairs ^ pairs.shift_up::<8>()
}
