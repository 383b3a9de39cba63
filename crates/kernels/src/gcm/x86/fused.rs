//! Counter mode and GHASH in one pass, so that the AES and multiplier ports work together.
//!
//! A text is cut up from its end, so that everything irregular is known at the start:
//!
//! ```text
//! | odd block | leftover vectors | batch | batch | ... | last block |
//!    0 or 1          0 to 7        8 vectors each       1 to 16 bytes
//! ```
//!
//! The *edges* come first, in one run of AES rounds: the odd block, the leftover vectors, the last
//! block and the tag's mask. The AAD, condensed to one block, shares a vector with the odd block,
//! and with the leftover vectors makes the first group of the hash.
//!
//! Each *batch* then interleaves its AES rounds with a batch of hashing. Opening hashes the batch
//! that it is decrypting. Sealing has no ciphertext until the rounds end, so it hashes the batch
//! before, and is left with one to hash at the end, beside which QUIC's header block runs.
//!
//! The last block and the lengths close the hash. This file has no `unsafe`: every access is
//! through a slice.

use super::aes::{RoundKeys, SHARED_ROUNDS};
use super::counter::{Counter, FIRST_COUNT, TAG_COUNT};
use super::ghash::{self, Powers, Sum, reverse};
use super::partial;
use super::vector::{Cpu, Vector};
use super::xmm::Xmm;
use crate::gcm::{BLOCK_LEN, Block};

/// The vectors in a batch: enough to hide the latency of a round on two AES ports.
const WIDTH: usize = 8;

/// All that is derived from a key.
pub struct Tables {
    round_keys: RoundKeys,
    powers: Powers,
}

impl Tables {
    pub const BLANK: Tables = Tables {
        round_keys: RoundKeys::BLANK,
        powers: Powers::BLANK,
    };

    /// Fills the tables in place, or fails unless `key` has 16 or 32 bytes.
    #[inline(always)]
    pub fn expand<C: Cpu>(&mut self, cpu: C, key: &[u8]) -> Option<()> {
        self.round_keys.expand(cpu.narrow(), key)?;
        let hash_key = self.round_keys.encrypt_block(cpu.narrow(), &[0; BLOCK_LEN]);
        self.powers.expand(cpu, hash_key);
        Some(())
    }
}

/// Encrypts `text`, and returns the tag and the encryption of the sample, or zeros for none.
///
/// A sample is a header key and the offset of a block that lies within `text`.
#[inline(always)]
pub fn seal<C: Cpu>(
    cpu: C,
    tables: &Tables,
    nonce: &[u8; 12],
    aad: &[u8],
    text: &mut [u8],
    sample: Option<(&RoundKeys, usize)>,
) -> (Block, Block) {
    let mut pass = Pass::new(cpu, tables, nonce);
    let (closing, range) = pass.edges::<true>(aad, text);
    let blocks = text[range.clone()].as_chunks_mut().0;
    let mut batches = blocks.chunks_exact_mut(Pass::<C>::BATCH);
    if let Some(mut previous) = batches.next() {
        pass.crypt_batch(previous);
        for batch in batches {
            let state = pass.rounds_while_hashing(previous);
            pass.apply(state, batch);
            previous = batch;
        }
    }
    let mut encrypted_sample = [0; BLOCK_LEN];
    if let Some((header_key, at)) = sample {
        let block = text[at..]
            .first_chunk()
            .expect("the sample lies within the text");
        encrypted_sample = header_key.encrypt_block(cpu.narrow(), block).to_block();
    }
    if let Some(batch) = text[range]
        .as_chunks()
        .0
        .rchunks_exact(Pass::<C>::BATCH)
        .next()
    {
        pass.hash_batch(batch);
    }
    (pass.tag(closing).to_block(), encrypted_sample)
}

/// Decrypts `text` whatever the tag, and says whether the tag was right.
#[inline(always)]
pub fn open<C: Cpu>(
    cpu: C,
    tables: &Tables,
    nonce: &[u8; 12],
    aad: &[u8],
    text: &mut [u8],
    tag: &Block,
) -> bool {
    let mut pass = Pass::new(cpu, tables, nonce);
    let (closing, range) = pass.edges::<false>(aad, text);
    for batch in text[range]
        .as_chunks_mut()
        .0
        .chunks_exact_mut(Pass::<C>::BATCH)
    {
        let state = pass.rounds_while_hashing(batch);
        pass.apply(state, batch);
    }
    (pass.tag(closing) ^ cpu.narrow().splat(tag)).is_zero()
}

/// The state of one seal or open.
struct Pass<'a, C: Cpu> {
    cpu: C,
    tables: &'a Tables,
    counter: Counter<C>,
    /// The count of the next block to encrypt.
    count: u32,
    /// The latest group of the hash.
    sum: Sum<C>,
}

/// What the edges leave for the tag.
struct Closing {
    last: Xmm,
    lengths: Xmm,
    tag_mask: Xmm,
}

impl<'a, C: Cpu> Pass<'a, C> {
    /// The blocks in a batch.
    const BATCH: usize = WIDTH * C::LANES;

    #[inline(always)]
    fn new(cpu: C, tables: &'a Tables, nonce: &[u8; 12]) -> Self {
        let counter = Counter::new(cpu, nonce, tables.round_keys.first());
        Pass {
            cpu,
            tables,
            counter,
            count: FIRST_COUNT,
            sum: Sum::zero(cpu),
        }
    }

    /// Does all but the batches, and returns where in `text` they lie.
    #[inline(always)]
    fn edges<const SEAL: bool>(
        &mut self,
        aad: &[u8],
        text: &mut [u8],
    ) -> (Closing, std::ops::Range<usize>) {
        let narrow = self.cpu.narrow();
        let zero = narrow.halves(0, 0);
        let lengths = ghash::lengths(narrow, aad.len(), text.len());
        let mut aad = self.tables.powers.condense(narrow, aad);
        let last_at = partial::last_block_at(text.len());
        let (whole, last) = text.split_at_mut(last_at);
        let whole = whole.as_chunks_mut().0;
        let last_count = FIRST_COUNT + whole.len() as u32;
        let head_len = whole.len() % Self::BATCH;
        let (odd, leftover) = whole[..head_len].split_at_mut(head_len % C::LANES);

        // With no text, the AAD takes the place of the last block.
        let mut last_hash = zero;
        if last.is_empty() {
            last_hash = aad;
            aad = zero;
        }
        let mut singles = [
            self.counter.block(TAG_COUNT),
            self.counter.block(last_count),
            self.counter.block(FIRST_COUNT),
        ];
        let singles_used = &mut singles[..1 + C::LANES];
        self.count += odd.len() as u32;
        match leftover.len() / C::LANES {
            0 => self.leftover::<SEAL, 0>(leftover, singles_used),
            1 => self.leftover::<SEAL, 1>(leftover, singles_used),
            2 => self.leftover::<SEAL, 2>(leftover, singles_used),
            3 => self.leftover::<SEAL, 3>(leftover, singles_used),
            4 => self.leftover::<SEAL, 4>(leftover, singles_used),
            5 => self.leftover::<SEAL, 5>(leftover, singles_used),
            6 => self.leftover::<SEAL, 6>(leftover, singles_used),
            _ => self.leftover::<SEAL, 7>(leftover, singles_used),
        }
        let [tag_mask, last_stream, odd_stream] = singles;
        let mut first = self.cpu.join(zero, aad);
        if let [block] = odd {
            let input = narrow.splat(block);
            let output = input ^ odd_stream;
            *block = output.to_block();
            first = self
                .cpu
                .join(aad, reverse(narrow, if SEAL { output } else { input }));
        }
        self.sum.add_one(
            &self.tables.powers,
            Sum::<C>::VECTORS - 1 - head_len / C::LANES,
            first,
        );

        let input = partial::load(narrow, last);
        let output = input ^ last_stream;
        partial::store(output, last);
        let cipher = if SEAL {
            partial::truncate(narrow, output, last.len())
        } else {
            input
        };
        let last = last_hash ^ reverse(narrow, cipher);
        (
            Closing {
                last,
                lengths,
                tag_mask,
            },
            head_len * BLOCK_LEN..last_at,
        )
    }

    #[inline(always)]
    fn leftover<const SEAL: bool, const N: usize>(
        &mut self,
        blocks: &mut [Block],
        singles: &mut [Xmm],
    ) {
        let (cpu, Tables { round_keys, powers }) = (self.cpu, self.tables);
        let blocks = &mut blocks[..N * C::LANES];
        let mut state = self.next_counters::<N>();
        round_keys.full_rounds(cpu, &mut state, singles);
        let last_key = cpu.splat(round_keys.last());
        for single in singles {
            *single = single.aes_last_round(last_key.first_lane());
        }
        for (index, state) in state.iter_mut().enumerate() {
            let input = cpu.load(blocks, index);
            let output = state.aes_last_round(last_key ^ input);
            output.store(blocks, index);
            *state = reverse(cpu, if SEAL { output } else { input });
        }
        let place = Sum::<C>::VECTORS - N;
        if N % 2 == 1 {
            self.sum.add_one(powers, place, state[0]);
        }
        for pair in 0..N / 2 {
            let index = N % 2 + 2 * pair;
            self.sum
                .add_pair(powers, place + index, state[index], state[index + 1]);
        }
    }

    #[inline(always)]
    fn crypt_batch(&mut self, batch: &mut [Block]) {
        let mut state = self.next_counters();
        self.tables
            .round_keys
            .full_rounds(self.cpu, &mut state, &mut []);
        self.apply(state, batch);
    }

    #[inline(always)]
    fn hash_batch(&mut self, batch: &[Block]) {
        let carry = self.start_group();
        for pair in 0..WIDTH / 2 {
            self.hash_pair(batch, pair, carry);
        }
    }

    /// Runs the full rounds of the next batch of counters, and hashes `batch` between them.
    #[inline(always)]
    fn rounds_while_hashing(&mut self, batch: &[Block]) -> [C::Vector; WIDTH] {
        let (cpu, round_keys) = (self.cpu, &self.tables.round_keys);
        let mut state = self.next_counters();
        let carry = self.start_group();
        round_keys.round(cpu, 1, &mut state, &mut []);
        const { assert!(SHARED_ROUNDS == 1 + WIDTH) };
        macro_rules! step { ($($pair:literal)*) => {$(
            round_keys.round(cpu, 2 + 2 * $pair, &mut state, &mut []);
            self.hash_pair(batch, $pair, carry);
            round_keys.round(cpu, 3 + 2 * $pair, &mut state, &mut []);
        )*}}
        step!(0 1 2 3);
        round_keys.extra_rounds(cpu, &mut state, &mut []);
        state
    }

    /// Runs the last round, whose final XOR also brings in the text.
    #[inline(always)]
    fn apply(&self, state: [C::Vector; WIDTH], batch: &mut [Block]) {
        let last_key = self.cpu.splat(self.tables.round_keys.last());
        for (index, state) in state.iter().enumerate() {
            state
                .aes_last_round(last_key ^ self.cpu.load(batch, index))
                .store(batch, index);
        }
    }

    #[inline(always)]
    fn next_counters<const N: usize>(&mut self) -> [C::Vector; N] {
        let vectors = self.counter.vectors(self.count);
        self.count += (N * C::LANES) as u32;
        vectors
    }

    /// Ends the latest group, and returns what it carries into the next.
    #[inline(always)]
    fn start_group(&mut self) -> C::Vector {
        let carry = std::mem::replace(&mut self.sum, Sum::zero(self.cpu)).reduce();
        self.cpu.widen(carry)
    }

    #[inline(always)]
    fn hash_pair(&mut self, batch: &[Block], pair: usize, carry: C::Vector) {
        let cpu = self.cpu;
        let index = 2 * pair;
        let mut vectors = [
            reverse(cpu, cpu.load(batch, index)),
            reverse(cpu, cpu.load(batch, index + 1)),
        ];
        if pair == Sum::<C>::CARRY_VECTOR / 2 {
            let vector = &mut vectors[Sum::<C>::CARRY_VECTOR % 2];
            *vector = *vector ^ carry;
        }
        let place = Sum::<C>::VECTORS - WIDTH + index;
        self.sum
            .add_pair(&self.tables.powers, place, vectors[0], vectors[1]);
    }

    #[inline(always)]
    fn tag(self, closing: Closing) -> Xmm {
        self.sum
            .close(&self.tables.powers, closing.last, closing.lengths)
            ^ closing.tag_mask
    }
}
