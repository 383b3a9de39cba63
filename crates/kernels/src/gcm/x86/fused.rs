//! Counter mode and GHASH in one pass, so that the AES and multiplier ports work together.
//!
//! A text is cut up from its end, so that everything irregular is known at the start:
//!
//! ```text
//! | odd block | leftover vectors | batch | batch | ... | last block |
//!    0 or 1          0 to 7        8 vectors each       1 to 16 bytes
//! ```
//!
//! The *edges*, which are all but the batches, come first. Each *batch* then stitches its AES rounds
//! with a batch of hashing. Opening hashes the batch that it is decrypting. Sealing has no
//! ciphertext until the rounds end, so it hashes the batch before: its first batch is encrypted
//! alone, and its last is hashed alone. The last block and the lengths close the hash.

use super::aes::{RoundKeys, Steps};
use super::counter::Counter;
use super::edges::{self, TagParts, TextParts};
use super::ghash::{self, GROUP, Powers, Sum};
use super::input::Input;
use super::stitch::Stitched;
use super::tables::Tables;
use super::vector::{Cpu, WIDTH, opaque};
use super::xmm::Xmm;
use crate::gcm::{BLOCK_LEN, Block};

/// Encrypts `input` into `text`, and returns the tag and the encryption of the sample, or zeros for
/// none.
///
/// A sample is a header key and the offset of a block that lies within `text`.
#[inline(always)]
pub fn seal<C: Stitched>(
    cpu: C,
    tables: &Tables,
    nonce: &[u8; 12],
    aad: &[u8],
    input: Input<'_>,
    text: &mut [u8],
    sample: Option<(&RoundKeys, usize)>,
) -> (Block, Block) {
    let Tables { round_keys, powers } = tables;
    let ends = NonTextBlocks::new(cpu, powers, aad, text.len());
    let mut parts = TextParts::of::<C>(text);
    let (mut counter, closing) = parts.crypt_edges::<C, true>(cpu, round_keys, nonce, input);
    let input = input.after(parts.head.len());
    if let Some(first) = parts.batches.get_mut(..C::BATCH) {
        edges::crypt::<C, WIDTH>(cpu, opaque(round_keys), &mut counter, input, first, &mut []);
    }
    // By now the head's rounds are over, so its hash does not wait for them.
    let mut sum = parts.hash_head(cpu, powers, ends.first);
    stitch_all::<C, WIDTH>(cpu, tables, counter, &mut sum, input, parts.batches);
    let last_batch = parts.batches.len().checked_sub(C::BATCH);
    let last_batch = last_batch.map(|at| parts.head.len() + at);
    let last_batch = last_batch.map(|at| &text.as_chunks().0[at..][..C::BATCH]);

    let Some((header_key, at)) = sample else {
        if let Some(batch) = last_batch {
            sum.add_pairs(powers, GROUP, batch);
        }
        return (ends.tag(powers, sum, closing).to_block(), [0; BLOCK_LEN]);
    };
    // The rest of the hash leaves the AES ports idle, so the sample's rounds are spread through it.
    let block = text[at..].first_chunk().expect("a sample within the text");
    let mut mask = header_key.start(cpu.narrow(), block);
    match last_batch {
        Some(batch) => {
            hash_pair_beside::<C, 2>(powers, &mut sum, batch, &mut mask);
            hash_pair_beside::<C, 4>(powers, &mut sum, batch, &mut mask);
            hash_pair_beside::<C, 6>(powers, &mut sum, batch, &mut mask);
            hash_pair_beside::<C, WIDTH>(powers, &mut sum, batch, &mut mask);
        }
        None => mask.advance(WIDTH),
    }
    mask.advance(1);
    let tag = ends.tag(powers, sum, closing).to_block();
    (tag, mask.finish().to_block())
}

/// Hashes the pair that ends at vector `END` of the last batch, beside two rounds of `mask`.
#[inline(always)]
fn hash_pair_beside<C: Cpu, const END: usize>(
    powers: &Powers,
    sum: &mut Sum<C>,
    batch: &[Block],
    mask: &mut Steps<'_>,
) {
    mask.advance(2);
    let pair = &batch[(END - 2) * C::LANES..END * C::LANES];
    sum.add_pairs(powers, GROUP - WIDTH + END, pair);
}

/// Decrypts `text` whatever the tag, and says whether the tag was right.
#[inline(always)]
pub fn open<C: Stitched>(
    cpu: C,
    tables: &Tables,
    nonce: &[u8; 12],
    aad: &[u8],
    text: &mut [u8],
    tag: &Block,
) -> bool {
    let Tables { round_keys, powers } = tables;
    let ends = NonTextBlocks::new(cpu, powers, aad, text.len());
    let mut parts = TextParts::of::<C>(text);
    let mut sum = parts.hash_head(cpu, powers, ends.first);
    let input = Input::InPlace;
    let (counter, closing) = parts.crypt_edges::<C, false>(cpu, round_keys, nonce, input);
    stitch_all::<C, 0>(cpu, tables, counter, &mut sum, input, parts.batches);
    (ends.tag(powers, sum, closing) ^ cpu.narrow().splat(tag)).is_zero()
}

/// The blocks of the hash that are not text.
struct NonTextBlocks {
    /// The condensed AAD, if a text follows it.
    first: Xmm,
    /// The condensed AAD if there is no text, since it is then the last block.
    last: Xmm,
    lengths: Xmm,
}

impl NonTextBlocks {
    #[inline(always)]
    fn new<C: Cpu>(cpu: C, powers: &Powers, aad: &[u8], text_len: usize) -> NonTextBlocks {
        let (condensed, zero) = (powers.condense(cpu, aad), cpu.narrow().halves(0, 0));
        let (first, last) = if text_len > 0 {
            (condensed, zero)
        } else {
            (zero, condensed)
        };
        NonTextBlocks {
            first,
            last,
            lengths: ghash::lengths(cpu.narrow(), aad.len(), text_len),
        }
    }

    #[inline(always)]
    fn tag<C: Cpu>(self, powers: &Powers, sum: Sum<C>, closing: TagParts) -> Xmm {
        sum.close(powers, self.last ^ closing.last, self.lengths) ^ closing.tag_mask
    }
}

/// Runs the main loop over `batches`, but for the first `LAG` vectors, which it only hashes, and
/// the last `LAG`, which it only encrypts.
#[inline(always)]
fn stitch_all<C: Stitched, const LAG: usize>(
    cpu: C,
    tables: &Tables,
    mut counter: Counter<C>,
    sum: &mut Sum<C>,
    mut input: Input<'_>,
    mut batches: &mut [Block],
) {
    let lag = LAG * C::LANES;
    while batches.len() >= lag + C::BATCH {
        let mut scratch = None;
        let run = counter.run((batches.len() - lag) / C::BATCH, &mut scratch);
        let len = run.offsets.len();
        // Groups are counted from the end of the text.
        let opens = (batches.len() / C::BATCH).is_multiple_of(2);
        cpu.stitch_any::<LAG>(tables, run, opens, sum, input, batches);
        (input, batches) = (input.after(len), &mut batches[len..]);
    }
}
