//! The `avx512` path and its model: four blocks to a vector. Start at `fused`.
//!
//! The round keys and the room for the hash key's powers are those of the narrower paths.

// Indices name registers, and the same index selects from several arrays.
#![allow(clippy::needless_range_loop)]

mod aes;
mod fused;
mod ghash;

use super::aes::{LONG_ROUNDS, SHORT_ROUNDS};
use super::tables::Tables;
use crate::gcm::Block;
use crate::wide::{Cpu, Text, Vector, on_path};

on_path! {
    /// Fills the powers, given the round keys.
    pub fn expand_powers(cpu, tables: &mut Tables) {
        let keys = aes::Rounds(&tables.round_keys);
        let zero = cpu.splat_block(keys.0.first());
        let hash_key = match keys.0.is_long() {
            false => keys.encrypt(cpu, SHORT_ROUNDS, zero),
            true => keys.encrypt(cpu, LONG_ROUNDS, zero),
        };
        ghash::expand(cpu, tables.powers.room_mut(), hash_key);
    }
}

on_path! {
    /// Encrypts `text`, and returns its tag.
    pub fn seal(cpu, tables: &Tables, nonce: &[u8; 12], aad: &[u8], text: Text<'_>) -> Block {
        crypt::<_, true>(cpu, tables, nonce, aad, text)
    }
}

on_path! {
    /// Decrypts `text`, and returns the tag that it should have come with.
    pub fn open(cpu, tables: &Tables, nonce: &[u8; 12], aad: &[u8], text: &mut [u8]) -> Block {
        crypt::<_, false>(cpu, tables, nonce, aad, Text::in_place(text))
    }
}

#[inline(always)]
fn crypt<C: Cpu, const SEAL: bool>(
    cpu: C,
    tables: &Tables,
    nonce: &[u8; 12],
    aad: &[u8],
    text: Text<'_>,
) -> Block {
    let tag = match tables.round_keys.is_long() {
        false => fused::crypt::<C, SHORT_ROUNDS, SEAL>(cpu, tables, nonce, aad, text),
        true => fused::crypt::<C, LONG_ROUNDS, SEAL>(cpu, tables, nonce, aad, text),
    };
    tag.first_block()
}
