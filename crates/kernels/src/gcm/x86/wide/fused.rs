//! Counter mode and GHASH in one pass, so that the AES and multiplier ports work together.
//!
//! ```text
//! | batch | batch | ... | tail |
//!   8 vectors each       1 to 512 bytes, as 2, 4, 6 or 8 masked vectors
//! ```
//!
//! Each batch stitches its AES rounds with a batch of hashing. Opening hashes the batch that it is
//! decrypting. Sealing has no ciphertext until the rounds end, so it hashes the batch before: its
//! first batch is encrypted alone, and the tail's rounds are stitched with the last batch's hash.
//!
//! A batch is 26 carry-less multiplications, and Zen 5 starts one every two cycles. That is the
//! limit for AES-128. For AES-256 it is the batch's 112 rounds, at two a cycle.

use super::Tables;
use super::aes::{Counter, Rounds};
use super::ghash::{Powers, Sum};
use crate::wide::{Cpu, Text, Vector};

const BATCH: usize = 512;

/// Encrypts or decrypts `text`, and returns its tag in the first block.
#[inline(always)]
pub fn crypt<C: Cpu, const ROUNDS: usize, const SEAL: bool>(
    cpu: C,
    tables: &Tables,
    nonce: &[u8; 12],
    aad: &[u8],
    mut text: Text<'_>,
) -> C::Vector {
    let lengths = (aad.len(), text.len());
    let (keys, powers) = (Rounds(&tables.round_keys), Powers(tables.powers.room()));
    let counter = Counter::new(cpu, keys.0, nonce);
    let tag_mask = keys.encrypt(cpu, ROUNDS, counter.of_tag(cpu));
    let hash = powers.hash_aad(cpu, aad);
    let mut pass = Pass::<C, ROUNDS> {
        cpu,
        keys,
        powers,
        counter,
        hash,
    };

    let mut unhashed = None;
    if SEAL && text.len() > BATCH {
        let mut before = text.take(BATCH);
        let blocks = pass.stitch(None);
        pass.finish(blocks, &mut before);
        while text.len() > BATCH {
            let blocks = pass.stitch(Some(before.output()));
            before = text.take(BATCH);
            pass.finish(blocks, &mut before);
        }
        unhashed = Some(before);
    }
    while !SEAL && text.len() > BATCH {
        let mut batch = text.take(BATCH);
        let blocks = pass.stitch(Some(batch.input()));
        pass.finish(blocks, &mut batch);
    }
    let unhashed = unhashed.as_mut().map(|batch| &*batch.output());
    let text = text.take(text.len());
    tag_mask
        ^ match text.len() {
            0..=128 => pass.tail::<2, SEAL>(unhashed, text, lengths),
            129..=256 => pass.tail::<4, SEAL>(unhashed, text, lengths),
            257..=384 => pass.tail::<6, SEAL>(unhashed, text, lengths),
            _ => pass.tail::<8, SEAL>(unhashed, text, lengths),
        }
}

struct Pass<'a, C: Cpu, const ROUNDS: usize> {
    cpu: C,
    keys: Rounds<'a>,
    powers: Powers<'a>,
    counter: Counter<C>,
    /// In the first block, with zeros after it.
    hash: C::Vector,
}

impl<C: Cpu, const ROUNDS: usize> Pass<'_, C, ROUNDS> {
    /// Takes the next counter blocks through all rounds but the last, and hashes `batch` meanwhile.
    #[inline(always)]
    fn stitch<const N: usize>(&mut self, batch: Option<&[u8]>) -> [C::Vector; N] {
        let (cpu, keys, powers) = (self.cpu, self.keys, self.powers);
        let mut blocks = self.counter.batch::<N>(cpu);
        let Some(batch) = batch else {
            keys.rounds(cpu, ROUNDS, &mut blocks);
            return blocks;
        };
        let mut sum = Sum::zero(cpu);
        // The first pair waits for the previous reduction, so it comes last.
        unroll!(I in [0, 1, 2, 3] {
            let pair = powers.pair(cpu, self.hash, batch, 3 - I);
            unroll!(PART in [0, 1, 2] {
                sum.add::<PART>(&pair);
                keys.share::<C, N, ROUNDS, { 3 * I + PART }>(cpu, &mut blocks);
            });
        });
        self.hash = sum.reduce(cpu).xor_blocks().pin();
        keys.share::<C, N, ROUNDS, 12>(cpu, &mut blocks);
        blocks
    }

    /// The last round. The input joins its key, so that the XOR does not wait for the rounds.
    #[inline(always)]
    fn finish(&self, mut blocks: [C::Vector; 8], batch: &mut Text<'_>) {
        let key = self.cpu.splat_block(self.keys.0.last());
        for i in 0..8 {
            blocks[i] = blocks[i].aes_last(key ^ batch.load(self.cpu, i));
        }
        for i in 0..8 {
            blocks[i].store(batch.output(), i);
        }
        batch.prefetch();
    }

    #[inline(always)]
    fn tail<const N: usize, const SEAL: bool>(
        mut self,
        unhashed: Option<&[u8]>,
        mut tail: Text<'_>,
        lengths: (usize, usize),
    ) -> C::Vector {
        let (cpu, len) = (self.cpu, tail.len());
        let mut output = self.stitch::<N>(unhashed);
        let key = cpu.splat_block(self.keys.0.last());
        let mut ciphertext = output;
        for i in 0..N {
            let whole = i + 2 < N;
            let input = if whole {
                tail.load(cpu, i)
            } else {
                tail.load_partial(cpu, i)
            };
            output[i] = output[i].aes_last(key ^ input);
            ciphertext[i] = match (SEAL, whole) {
                (false, _) => input,
                (true, true) => output[i],
                (true, false) => output[i].truncate(len, i),
            };
        }
        for i in 0..N {
            match i + 2 < N {
                true => output[i].store(tail.output(), i),
                false => output[i].store_partial(tail.output(), i),
            }
        }
        tail.prefetch();
        self.powers.close(cpu, self.hash, ciphertext, len, lengths)
    }
}
