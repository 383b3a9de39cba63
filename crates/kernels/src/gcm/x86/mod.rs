//! The x86-64 kernels: one generic body in `fused`, compiled here for `vaes` and for `aesni`, and
//! another in `wide`.
//!
//! Everything that an entry point calls is inlined into it, and so takes on its target features.

mod aes;
mod counter;
mod edges;
mod fused;
mod ghash;
mod input;
mod partial;
mod stitch;
mod tables;
mod vector;
mod wide;
mod xmm;
mod ymm;

use super::{Block, Source};
use crate::wide::{self as lanes, Text, tags_match};
use aes::RoundKeys;
use input::Input;
use tables::Tables;
use vector::Cpu;
use xmm::Aesni;
use ymm::Vaes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Wide(lanes::Path, Aesni),
    Vaes(Vaes),
    Aesni(Aesni),
}

impl Path {
    pub fn detect() -> Vec<Path> {
        let paths = [
            lanes::Path::avx512().and_then(Path::wide),
            Vaes::detect().map(Path::Vaes),
            Aesni::detect().map(Path::Aesni),
        ];
        paths.into_iter().flatten().collect()
    }

    pub fn model() -> Option<Path> {
        lanes::Path::model().and_then(Path::wide)
    }

    fn wide(path: lanes::Path) -> Option<Path> {
        Some(Path::Wide(path, Aesni::detect()?))
    }

    pub fn name(self) -> &'static str {
        match self {
            Path::Wide(path, _) => path.name(),
            Path::Vaes(_) => "vaes",
            Path::Aesni(_) => "aesni",
        }
    }

    fn narrow(self) -> Aesni {
        match self {
            Path::Vaes(cpu) => cpu.narrow(),
            Path::Aesni(cpu) | Path::Wide(_, cpu) => cpu,
        }
    }
}

/// Calls the entry point `$name` of the module that `$path` selects.
macro_rules! dispatch {
    ($path:expr, $name:ident($($argument:expr),*)) => {
        match $path {
            Path::Wide(path, cpu) => avx512::$name((path, cpu), $($argument),*),
            // SAFETY: the token proves every feature that the module enables.
            Path::Vaes(cpu) => unsafe { vaes::$name(cpu, $($argument),*) },
            // SAFETY: the token proves every feature that the module enables.
            Path::Aesni(cpu) => unsafe { aesni::$name(cpu, $($argument),*) },
        }
    };
}

pub struct Key {
    path: Path,
    tables: Tables,
    /// Spelt out, since true padding would keep whatever secret lay there before.
    _padding: [u8; KEY_PADDING],
}

const KEY_PADDING: usize = align_of::<Tables>() - size_of::<Path>();

const _: () = assert!(size_of::<Tables>() == size_of::<RoundKeys>() + size_of::<ghash::Powers>());

impl Key {
    pub fn new(path: Path, key: &[u8]) -> Option<Key> {
        let mut new = Key {
            path,
            tables: Tables::BLANK,
            _padding: [0; KEY_PADDING],
        };
        dispatch!(path, expand(&mut new.tables, key))?;
        Some(new)
    }

    #[inline]
    pub fn seal(&self, nonce: &[u8; 12], aad: &[u8], text: &mut [u8]) -> Block {
        dispatch!(self.path, seal(&self.tables, nonce, aad, text, None)).0
    }

    /// `source` must suit [`Input::apart`].
    #[inline]
    pub fn seal_from(
        &self,
        nonce: &[u8; 12],
        aad: &[u8],
        source: Source<'_>,
        text: &mut [u8],
    ) -> Block {
        dispatch!(
            self.path,
            seal_apart(&self.tables, nonce, aad, source, text, None)
        )
        .0
    }

    /// Also encrypts, under `header_key`, the block at `sample_at`, which lies within `text`.
    ///
    /// A source must suit [`Input::apart`].
    #[inline]
    pub fn seal_and_sample(
        &self,
        nonce: &[u8; 12],
        aad: &[u8],
        source: Option<Source<'_>>,
        text: &mut [u8],
        header_key: &HeaderKey,
        sample_at: usize,
    ) -> (Block, Block) {
        let (tables, sample) = (&self.tables, (&header_key.round_keys, sample_at));
        match source {
            Some(from) => dispatch!(
                self.path,
                seal_apart(tables, nonce, aad, from, text, Some(sample))
            ),
            None => dispatch!(self.path, seal(tables, nonce, aad, text, Some(sample))),
        }
    }

    /// Decrypts `text` whatever the tag, and says whether the tag was right.
    #[inline]
    pub fn open(&self, nonce: &[u8; 12], aad: &[u8], text: &mut [u8], tag: &Block) -> bool {
        dispatch!(self.path, open(&self.tables, nonce, aad, text, tag))
    }
}

pub struct HeaderKey {
    cpu: Aesni,
    round_keys: RoundKeys,
}

impl HeaderKey {
    pub fn new(path: Path, key: &[u8]) -> Option<HeaderKey> {
        let mut new = HeaderKey {
            cpu: path.narrow(),
            round_keys: RoundKeys::BLANK,
        };
        // SAFETY: `cpu` proves AES-NI and AVX.
        unsafe { expand_round_keys(new.cpu, &mut new.round_keys, key) }?;
        Some(new)
    }

    #[inline]
    pub fn encrypt(&self, block: &Block) -> Block {
        // SAFETY: `cpu` proves AES-NI and AVX.
        unsafe { encrypt_block(self.cpu, &self.round_keys, block) }
    }
}

#[target_feature(enable = "aes,avx")]
fn expand_round_keys(cpu: Aesni, keys: &mut RoundKeys, key: &[u8]) -> Option<()> {
    keys.expand(cpu, key)
}

#[target_feature(enable = "aes,avx")]
fn encrypt_block(cpu: Aesni, keys: &RoundKeys, block: &Block) -> Block {
    keys.encrypt_block(cpu, block).to_block()
}

/// Defines a module with the entry points of one path.
macro_rules! entry_points {
    ($module:ident, $cpu:ty, $features:literal) => {
        mod $module {
            use super::*;

            #[target_feature(enable = $features)]
            pub fn expand(cpu: $cpu, tables: &mut Tables, key: &[u8]) -> Option<()> {
                tables.expand(cpu, key)
            }

            #[target_feature(enable = $features)]
            pub fn seal(
                cpu: $cpu,
                tables: &Tables,
                nonce: &[u8; 12],
                aad: &[u8],
                text: &mut [u8],
                sample: Option<(&RoundKeys, usize)>,
            ) -> (Block, Block) {
                fused::seal(cpu, tables, nonce, aad, Input::InPlace, text, sample)
            }

            #[target_feature(enable = $features)]
            pub fn seal_apart(
                cpu: $cpu,
                tables: &Tables,
                nonce: &[u8; 12],
                aad: &[u8],
                source: Source<'_>,
                text: &mut [u8],
                sample: Option<(&RoundKeys, usize)>,
            ) -> (Block, Block) {
                let input = Input::apart(cpu.narrow(), source, text);
                fused::seal(cpu, tables, nonce, aad, input, text, sample)
            }

            #[target_feature(enable = $features)]
            pub fn open(
                cpu: $cpu,
                tables: &Tables,
                nonce: &[u8; 12],
                aad: &[u8],
                text: &mut [u8],
                tag: &Block,
            ) -> bool {
                fused::open(cpu, tables, nonce, aad, text, tag)
            }
        }
    };
}

entry_points!(vaes, Vaes, "aes,pclmulqdq,avx2,vaes,vpclmulqdq");
entry_points!(aesni, Aesni, "aes,pclmulqdq,avx");

/// The same entry points for `avx512` and its model.
mod avx512 {
    use super::*;

    type Tokens = (lanes::Path, Aesni);

    pub fn expand((path, cpu): Tokens, tables: &mut Tables, key: &[u8]) -> Option<()> {
        // SAFETY: `cpu` proves AES-NI and AVX.
        unsafe { expand_round_keys(cpu, &mut tables.round_keys, key) }?;
        wide::expand_powers(path, tables);
        Some(())
    }

    #[inline]
    pub fn seal(
        (path, cpu): Tokens,
        tables: &Tables,
        nonce: &[u8; 12],
        aad: &[u8],
        text: &mut [u8],
        sample: Option<(&RoundKeys, usize)>,
    ) -> (Block, Block) {
        let tag = wide::seal(path, tables, nonce, aad, Text::in_place(text));
        (tag, mask(cpu, text, sample))
    }

    #[inline]
    pub fn seal_apart(
        (path, cpu): Tokens,
        tables: &Tables,
        nonce: &[u8; 12],
        aad: &[u8],
        source: Source<'_>,
        text: &mut [u8],
        sample: Option<(&RoundKeys, usize)>,
    ) -> (Block, Block) {
        let tag = wide::seal(path, tables, nonce, aad, Text::apart(source, text));
        (tag, mask(cpu, text, sample))
    }

    #[inline]
    pub fn open(
        (path, _): Tokens,
        tables: &Tables,
        nonce: &[u8; 12],
        aad: &[u8],
        text: &mut [u8],
        tag: &Block,
    ) -> bool {
        tags_match(&wide::open(path, tables, nonce, aad, text), tag)
    }

    /// The sample does not wait for the tag, so the CPU runs its rounds beside the end of the hash.
    #[inline]
    fn mask(cpu: Aesni, text: &[u8], sample: Option<(&RoundKeys, usize)>) -> Block {
        let Some((keys, at)) = sample else {
            return [0; 16];
        };
        let block = text[at..].first_chunk().expect("a sample within the text");
        // SAFETY: `cpu` proves AES-NI and AVX.
        unsafe { encrypt_block(cpu, keys, block) }
    }
}
