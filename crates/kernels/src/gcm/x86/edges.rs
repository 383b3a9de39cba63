//! All of a message that is not a whole batch.
//!
//! The odd block, the leftover vectors, the last block and the tag's mask go through one run of
//! AES rounds, side by side. On a packet, doing them one after another would cost as much as all
//! the batches.
//!
//! The AAD, condensed to one block, shares a vector with the odd block. That vector and the
//! leftover ones begin the hash, in the places just before the first batch.

use super::aes::RoundKeys;
use super::counter::{Counter, FIRST_COUNT, TAG_COUNT};
use super::ghash::{GROUP, Powers, Sum, reverse};
use super::input::Input;
use super::partial;
use super::vector::{Cpu, Vector, WIDTH};
use super::xmm::Xmm;
use crate::aead::last_block_at;
use crate::gcm::Block;

/// A text, cut up from its end.
pub struct TextParts<'a> {
    /// The odd block, if any, then the leftover vectors: less than a batch in all.
    pub head: &'a mut [Block],
    pub batches: &'a mut [Block],
    /// From 1 to 16 bytes, unless the whole text is empty.
    pub last: &'a mut [u8],
}

/// What the edges leave for the tag.
pub struct TagParts {
    /// The ciphertext of the last block, padded and reversed.
    pub last: Xmm,
    pub tag_mask: Xmm,
}

impl<'a> TextParts<'a> {
    #[inline(always)]
    pub fn of<C: Cpu>(text: &'a mut [u8]) -> Self {
        let (whole, last) = text.split_at_mut(last_block_at(text.len()));
        let whole = whole.as_chunks_mut().0;
        let (head, batches) = whole.split_at_mut(whole.len() % C::BATCH);
        TextParts {
            head,
            batches,
            last,
        }
    }

    /// Encrypts the edges if `SEAL`, or else decrypts them. The counter is left at the first batch.
    #[inline(always)]
    pub fn crypt_edges<C: Cpu, const SEAL: bool>(
        &mut self,
        cpu: C,
        keys: &RoundKeys,
        nonce: &[u8; 12],
        input: Input<'_>,
    ) -> (Counter<C>, TagParts) {
        let narrow = cpu.narrow();
        let whole = self.head.len() + self.batches.len();
        let last_count = u32::from(FIRST_COUNT) + whole as u32;
        let (odd, leftover) = self.head.split_at_mut(self.head.len() % C::LANES);
        let mut counter = Counter::new(cpu, nonce, FIRST_COUNT + odd.len() as u8);
        let mut singles = [
            counter.block(TAG_COUNT.into(), keys.first()),
            counter.block(last_count, keys.first()),
            counter.block(FIRST_COUNT.into(), keys.first()),
        ];
        // With one lane there is never an odd block.
        let wanted = &mut singles[..1 + C::LANES];
        let from = input.after(odd.len());
        match leftover.len() / C::LANES {
            0 => crypt::<C, 0>(cpu, keys, &mut counter, from, leftover, wanted),
            1 => crypt::<C, 1>(cpu, keys, &mut counter, from, leftover, wanted),
            2 => crypt::<C, 2>(cpu, keys, &mut counter, from, leftover, wanted),
            3 => crypt::<C, 3>(cpu, keys, &mut counter, from, leftover, wanted),
            4 => crypt::<C, 4>(cpu, keys, &mut counter, from, leftover, wanted),
            5 => crypt::<C, 5>(cpu, keys, &mut counter, from, leftover, wanted),
            6 => crypt::<C, 6>(cpu, keys, &mut counter, from, leftover, wanted),
            _ => crypt::<C, 7>(cpu, keys, &mut counter, from, leftover, wanted),
        }
        let [tag_mask, last_stream, odd_stream] = singles;
        if !odd.is_empty() {
            (input.load(narrow, odd, 0) ^ odd_stream).store(odd, 0);
        }
        let apart = input.after(whole).bytes().filter(|last| !last.is_empty());
        let input = partial::load(narrow, apart.unwrap_or(self.last));
        let output = input ^ last_stream;
        partial::store(output, self.last);
        let last = if SEAL {
            partial::truncate(narrow, output, self.last.len())
        } else {
            input
        };
        (
            counter,
            TagParts {
                last: reverse(narrow, last),
                tag_mask,
            },
        )
    }

    /// Begins the hash with the condensed AAD and the head, which must hold ciphertext.
    #[inline(always)]
    pub fn hash_head<C: Cpu>(&self, cpu: C, powers: &Powers, aad: Xmm) -> Sum<C> {
        let narrow = cpu.narrow();
        let (odd, leftover) = self.head.split_at(self.head.len() % C::LANES);
        let first = match odd {
            [block] => cpu.join(aad, reverse(narrow, narrow.splat(block))),
            _ => cpu.join(narrow.halves(0, 0), aad),
        };
        // With an odd number of batches the head shares a group with the first of them.
        let end = GROUP - self.batches.len() / C::BATCH % 2 * WIDTH;
        let vectors = leftover.len() / C::LANES;
        let mut sum = Sum::zero(cpu);
        if vectors % 2 == 1 {
            sum.add_pair(
                powers,
                end - vectors - 1,
                first,
                reverse(cpu, cpu.load(leftover, 0)),
            );
        } else {
            sum.add_one(powers, end - vectors - 1, first);
        }
        sum.add_pairs(powers, end, leftover);
        sum
    }
}

/// Makes the `N` vectors of `blocks` from `input` and the keystream, and beside them turns `singles`
/// from counters into keystream.
#[inline(always)]
pub fn crypt<C: Cpu, const N: usize>(
    cpu: C,
    keys: &RoundKeys,
    counter: &mut Counter<C>,
    input: Input<'_>,
    blocks: &mut [Block],
    singles: &mut [Xmm],
) {
    let blocks = &mut blocks[..N * C::LANES];
    let mut vectors = counter.early_vectors::<N>(keys.first());
    keys.full_rounds(cpu, &mut vectors, singles);
    let last_key = cpu.splat(keys.last());
    for single in singles {
        *single = single.aes_last_round(last_key.first_lane());
    }
    // The last round ends in an XOR with its key, which also brings in the text.
    for (index, vector) in vectors.iter().enumerate() {
        vector
            .aes_last_round(last_key ^ input.load(cpu, blocks, index))
            .store(blocks, index);
    }
}
