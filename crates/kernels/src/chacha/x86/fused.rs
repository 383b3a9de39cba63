//! ChaCha20 and Poly1305 in one walk over the text.
//!
//! A pass takes about the same time however few blocks it makes, so the aim is few passes. One makes
//! up to 24 blocks, so a text of up to 1,472 bytes and its one-time key take a single pass.
//!
//! The first pass has no key to hash with. After it, opening hashes the chunk whose keystream is
//! being made, and sealing hashes the chunk before. Every chunk but the last is whole steps.

use super::poly1305::{Hash, Powers, STEP};
use super::stream::{Beside, MOST, Stream};
use crate::wide::{Block, Cpu, Text, Vector};

/// The text in the first pass, when more passes follow.
const FIRST: usize = CHUNK - STEP;

/// The text in a pass that is neither first nor last.
const CHUNK: usize = 64 * MOST;

/// Encrypts or decrypts `text`, and returns its tag.
#[inline(always)]
pub fn crypt<C: Cpu, const SEAL: bool>(
    cpu: C,
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    mut text: Text<'_>,
) -> Block {
    let lengths = (aad.len(), text.len());
    let mut stream = Stream {
        key,
        nonce,
        count: 0,
    };
    let mut blocks = [cpu.splat_32(0); MOST];
    let alone = text.len() <= CHUNK - 64;
    let mut chunk = text.take(if alone { text.len() } else { FIRST });
    pass_for(cpu, &stream, 64 + chunk.len(), None, &mut blocks);
    let powers = &Powers::new(cpu, blocks[0]);
    let mut hash = Hash::new(cpu, powers, aad);
    if alone {
        return last::<C, SEAL>(cpu, powers, hash, &blocks[1..], chunk, 0, lengths);
    }
    if !SEAL {
        hash.steps(cpu, powers, chunk.input().as_chunks().0);
    }
    apply(cpu, &blocks[1..], &mut chunk);
    stream.count = 1 + FIRST as u32 / 64;

    while text.len() > CHUNK {
        let next = text.take(CHUNK);
        let steps = if SEAL { chunk.output() } else { next.input() }
            .as_chunks()
            .0;
        stream.pass::<C, 2, true>(
            cpu,
            Some(Beside {
                hash: &mut hash,
                powers,
                steps,
            }),
            &mut blocks,
        );
        stream.count += CHUNK as u32 / 64;
        chunk = next;
        apply(cpu, &blocks, &mut chunk);
    }

    let len = text.len();
    let text = text.take(len);
    let steps = if SEAL { chunk.output() } else { text.input() }
        .as_chunks()
        .0;
    let hashed = if SEAL { 0 } else { steps.len() * STEP };
    pass_for(
        cpu,
        &stream,
        len,
        Some(Beside {
            hash: &mut hash,
            powers,
            steps,
        }),
        &mut blocks,
    );
    last::<C, SEAL>(cpu, powers, hash, &blocks, text, hashed, lengths)
}

/// The smallest pass that makes `len` bytes.
#[inline(always)]
fn pass_for<C: Cpu>(
    cpu: C,
    stream: &Stream<'_>,
    len: usize,
    beside: Option<Beside<'_, C>>,
    blocks: &mut [C::Vector; MOST],
) {
    match len {
        0..=512 => stream.pass::<C, 2, false>(cpu, beside, blocks),
        513..=1280 => stream.pass::<C, 1, true>(cpu, beside, blocks),
        _ => stream.pass::<C, 2, true>(cpu, beside, blocks),
    }
}

/// Applies the last keystream and closes the hash, which already has `hashed` bytes of `chunk`.
#[inline(always)]
fn last<C: Cpu, const SEAL: bool>(
    cpu: C,
    powers: &Powers<C>,
    hash: Hash<C>,
    blocks: &[C::Vector],
    mut chunk: Text<'_>,
    hashed: usize,
    lengths: (usize, usize),
) -> Block {
    if SEAL {
        apply(cpu, blocks, &mut chunk);
        return hash.finish(cpu, powers, chunk.output(), lengths);
    }
    let tag = hash.finish(cpu, powers, &chunk.input()[hashed..], lengths);
    apply(cpu, blocks, &mut chunk);
    tag
}

#[inline(always)]
fn apply<C: Cpu>(cpu: C, blocks: &[C::Vector], chunk: &mut Text<'_>) {
    let whole = chunk.len() / 64;
    chunk.prefetch();
    // The first vector stands apart, since it may have kept bytes.
    if whole > 0 {
        (blocks[0] ^ chunk.load(cpu, 0)).store(chunk.output(), 0);
    }
    for i in 1..whole {
        (blocks[i] ^ cpu.load(chunk.input(), i)).store(chunk.output(), i);
    }
    if !chunk.len().is_multiple_of(64) {
        (blocks[whole] ^ chunk.load_partial(cpu, whole)).store_partial(chunk.output(), whole);
    }
}
