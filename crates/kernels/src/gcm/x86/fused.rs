//! Counter mode and GHASH in one pass, so that the AES and multiplier ports work together.
//!
//! A text is cut up from its end, so that everything irregular is known at the start:
//!
//! ```text
//! | odd block | leftover vectors | batch | batch | ... | last block |
//!    0 or 1          0 to 7        8 vectors each       1 to 16 bytes
//! ```
//!
//! The *edges*, which are all but the batches, come first. Each *batch* then weaves its AES rounds
//! through a batch of hashing. Opening hashes the batch that it is decrypting. Sealing has no
//! ciphertext until the rounds end, so it hashes the batch before: its first batch is encrypted
//! alone, and its last is hashed alone. The last block and the lengths close the hash.

use super::aes::RoundKeys;
use super::counter::Counter;
use super::edges::{self, Closing, Parts};
use super::ghash::{self, GROUP, Powers, Sum};
use super::tables::Tables;
use super::vector::{Cpu, WIDTH, opaque};
use super::weave::Weave;
use super::xmm::Xmm;
use crate::gcm::{BLOCK_LEN, Block};

/// Encrypts `text`, and returns the tag and the encryption of the sample, or zeros for none.
///
/// A sample is a header key and the offset of a block that lies within `text`.
#[inline(always)]
pub fn seal<C: Weave>(
    cpu: C,
    tables: &Tables,
    nonce: &[u8; 12],
    aad: &[u8],
    text: &mut [u8],
    sample: Option<(&RoundKeys, usize)>,
) -> (Block, Block) {
    let Tables { round_keys, powers } = tables;
    let ends = Ends::new(cpu, powers, aad, text.len());
    let mut parts = Parts::of::<C>(text);
    let (mut counter, closing) = parts.crypt_edges::<C, true>(cpu, round_keys, nonce);
    if let Some(first) = parts.batches.get_mut(..C::BATCH) {
        edges::crypt::<C, WIDTH>(cpu, opaque(round_keys), &mut counter, first, &mut []);
    }
    // By now the head's rounds are over, so its hash does not wait for them.
    let mut sum = parts.hash_head(cpu, powers, ends.first);
    weave_all::<C, WIDTH>(cpu, tables, counter, &mut sum, parts.batches);
    if let Some(at) = parts.batches.len().checked_sub(C::BATCH) {
        sum.add_pairs(powers, GROUP, &parts.batches[at..]);
    }
    let tag = ends.tag(powers, sum, closing).to_block();

    // These rounds run while the last reduction leaves the AES ports idle.
    let Some((header_key, at)) = sample else {
        return (tag, [0; BLOCK_LEN]);
    };
    let block = text[at..].first_chunk().expect("a sample within the text");
    (
        tag,
        header_key.encrypt_block(cpu.narrow(), block).to_block(),
    )
}

/// Decrypts `text` whatever the tag, and says whether the tag was right.
#[inline(always)]
pub fn open<C: Weave>(
    cpu: C,
    tables: &Tables,
    nonce: &[u8; 12],
    aad: &[u8],
    text: &mut [u8],
    tag: &Block,
) -> bool {
    let Tables { round_keys, powers } = tables;
    let ends = Ends::new(cpu, powers, aad, text.len());
    let mut parts = Parts::of::<C>(text);
    let mut sum = parts.hash_head(cpu, powers, ends.first);
    let (counter, closing) = parts.crypt_edges::<C, false>(cpu, round_keys, nonce);
    weave_all::<C, 0>(cpu, tables, counter, &mut sum, parts.batches);
    (ends.tag(powers, sum, closing) ^ cpu.narrow().splat(tag)).is_zero()
}

/// The blocks of the hash that are not text.
struct Ends {
    /// The condensed AAD, if a text follows it.
    first: Xmm,
    /// The condensed AAD if there is no text, since it is then the last block.
    last: Xmm,
    lengths: Xmm,
}

impl Ends {
    #[inline(always)]
    fn new<C: Cpu>(cpu: C, powers: &Powers, aad: &[u8], text_len: usize) -> Ends {
        let (condensed, zero) = (powers.condense(cpu, aad), cpu.narrow().halves(0, 0));
        let (first, last) = if text_len > 0 {
            (condensed, zero)
        } else {
            (zero, condensed)
        };
        Ends {
            first,
            last,
            lengths: ghash::lengths(cpu.narrow(), aad.len(), text_len),
        }
    }

    #[inline(always)]
    fn tag<C: Cpu>(self, powers: &Powers, sum: Sum<C>, closing: Closing) -> Xmm {
        sum.close(powers, self.last ^ closing.last, self.lengths) ^ closing.tag_mask
    }
}

/// Runs the main loop over `batches`, but for the first `LAG` vectors, which it only hashes, and
/// the last `LAG`, which it only encrypts.
#[inline(always)]
fn weave_all<C: Weave, const LAG: usize>(
    cpu: C,
    tables: &Tables,
    mut counter: Counter<C>,
    sum: &mut Sum<C>,
    mut batches: &mut [Block],
) {
    let lag = LAG * C::LANES;
    while batches.len() >= lag + C::BATCH {
        let mut scratch = None;
        let run = counter.run((batches.len() - lag) / C::BATCH, &mut scratch);
        let len = run.offsets.len();
        // Groups are counted from the end of the text.
        let opens = (batches.len() / C::BATCH).is_multiple_of(2);
        cpu.weave_any::<LAG>(tables, run, opens, sum, batches);
        batches = &mut batches[len..];
    }
}
