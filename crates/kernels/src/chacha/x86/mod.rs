//! The `avx512` path and its model. Start at `fused`.

// Indices name registers, and the same index selects from several arrays.
#![allow(clippy::needless_range_loop)]

mod fused;
mod poly1305;
mod stream;

use crate::aead::Source;
pub use crate::wide::Path;
use crate::wide::{Block, Text, on_path, tags_match};

/// Encrypts `source`, or else `text` itself, into `text`, and returns the tag.
#[inline]
pub fn seal(
    path: Path,
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    source: Option<Source<'_>>,
    text: &mut [u8],
) -> Block {
    let text = match source {
        Some(source) => Text::apart(source, text),
        None => Text::in_place(text),
    };
    encrypt(path, key, nonce, aad, text)
}

/// Decrypts `text` whatever the tag, and says whether the tag was right.
#[inline]
pub fn open(
    path: Path,
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    text: &mut [u8],
    tag: &Block,
) -> bool {
    tags_match(&decrypt(path, key, nonce, aad, text), tag)
}

on_path! {
    fn encrypt(cpu, key: &[u8; 32], nonce: &[u8; 12], aad: &[u8], text: Text<'_>) -> Block {
        fused::crypt::<_, true>(cpu, key, nonce, aad, text)
    }
}

on_path! {
    fn decrypt(cpu, key: &[u8; 32], nonce: &[u8; 12], aad: &[u8], text: &mut [u8]) -> Block {
        fused::crypt::<_, false>(cpu, key, nonce, aad, Text::in_place(text))
    }
}
