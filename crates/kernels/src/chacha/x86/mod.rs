//! The `avx512` path and its model, which start at `fused`, and the `avx2` path.

// Indices name registers, and the same index selects from several arrays.
#![allow(clippy::needless_range_loop)]

mod avx2;
mod fused;
mod poly1305;
mod stream;

use crate::aead::Source;
use crate::wide::{self, Block, Text, on_path, tags_match};
use avx2::Avx2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Wide(wide::Path),
    Avx2(Avx2),
}

impl Path {
    pub fn detect() -> Vec<Path> {
        let paths = [
            wide::Path::avx512().map(Path::Wide),
            Avx2::detect().map(Path::Avx2),
        ];
        paths.into_iter().flatten().collect()
    }

    pub fn model() -> Option<Path> {
        wide::Path::model().map(Path::Wide)
    }

    pub fn name(self) -> &'static str {
        match self {
            Path::Wide(path) => path.name(),
            Path::Avx2(_) => "avx2",
        }
    }
}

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
    let path = match path {
        Path::Wide(path) => path,
        Path::Avx2(cpu) => {
            source.inspect(|source| source.copy_to(text));
            return cpu.crypt::<true>(key, nonce, aad, text);
        }
    };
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
    let expected = match path {
        Path::Wide(path) => decrypt(path, key, nonce, aad, text),
        Path::Avx2(cpu) => cpu.crypt::<false>(key, nonce, aad, text),
    };
    tags_match(&expected, tag)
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
