//! The 512-bit vector of both AEADs: AVX-512, and a model that runs the same logic without it.
//!
//! A kernel is generic over [`Cpu`], and is inlined whole into one function for each. A closure or a
//! call that is not inlined would lose that function's features, so kernels use plain loops and
//! `#[inline(always)]`.

mod avx512;
mod model;
mod text;

use std::hint::black_box;
use std::ops::BitXor;

pub use avx512::Avx512;
pub use model::Model;
pub use text::Text;

/// A quarter of a vector.
pub type Block = [u8; 16];

/// A way to run the AEAD kernels. Only detection makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Avx512(Avx512),
    Model(Model),
}

impl Path {
    pub fn avx512() -> Option<Path> {
        Avx512::detect().map(Path::Avx512)
    }

    pub fn model() -> Option<Path> {
        Model::detect().map(Path::Model)
    }

    pub fn name(self) -> &'static str {
        match self {
            Path::Avx512(_) => "avx512",
            Path::Model(_) => "model",
        }
    }
}

/// Defines a function that takes a [`Path`] and runs its body there, with `$cpu` as the [`Cpu`].
///
/// `.ci/constant-time` finds the AVX-512 code by the name `run`.
macro_rules! on_path {
    (
        $(#[$doc:meta])*
        $visibility:vis fn $name:ident($cpu:ident, $($argument:ident: $type:ty),*) $(-> $result:ty)?
        $body:block
    ) => {
        $(#[$doc])*
        #[inline]
        $visibility fn $name(path: $crate::wide::Path, $($argument: $type),*) $(-> $result)? {
            #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512dq,avx512ifma,avx512vbmi2")]
            #[target_feature(enable = "vaes,vpclmulqdq,bmi2")]
            fn run($cpu: $crate::wide::Avx512, $($argument: $type),*) $(-> $result)? $body

            #[inline(never)]
            fn model($cpu: $crate::wide::Model, $($argument: $type),*) $(-> $result)? $body

            match path {
                // SAFETY: `cpu` proves these features.
                $crate::wide::Path::Avx512(cpu) => unsafe { run(cpu, $($argument),*) },
                $crate::wide::Path::Model(cpu) => model(cpu, $($argument),*),
            }
        }
    };
}
pub(crate) use on_path;

/// Compares in constant time. It is outside the vector code, so that valgrind runs it as it ships.
#[inline(never)]
pub fn tags_match(a: &Block, b: &Block) -> bool {
    let difference = u128::from_ne_bytes(*a) ^ u128::from_ne_bytes(*b);
    black_box(difference as u64 | (difference >> 64) as u64) == 0
}

/// Makes vectors. A value of this type or of its vector proves that the CPU has the instructions.
pub trait Cpu: Copy {
    type Vector: Vector;

    /// Vector `index` of `bytes`.
    fn load(self, bytes: &[u8], index: usize) -> Self::Vector;
    /// As much of vector `index` as `bytes` has, then zeros.
    fn load_partial(self, bytes: &[u8], index: usize) -> Self::Vector;
    fn words(self, words: [u64; 8]) -> Self::Vector;
    fn splat_block(self, block: &Block) -> Self::Vector;
    fn splat_32(self, value: u32) -> Self::Vector;
    fn splat_64(self, value: u64) -> Self::Vector;

    /// `nonce` and four zeros in every block. It is loaded as 8 bytes and 4, as callers store it.
    #[inline(always)]
    fn splat_nonce(self, nonce: &[u8; 12]) -> Self::Vector {
        let [first @ .., a, b, c, d] = *nonce;
        let last = self.splat_32(u32::from_le_bytes([a, b, c, d]));
        let first = self.splat_64(u64::from_le_bytes(first));
        first.pin().blend(last.pin().shift_right::<32>(), 0xaa)
    }
}

/// Four blocks, eight words or sixteen 32-bit lanes, all little-endian.
pub trait Vector: Copy + BitXor<Output = Self> {
    fn store(self, bytes: &mut [u8], index: usize);
    fn store_partial(self, bytes: &mut [u8], index: usize);
    /// Zeroes the bytes that `store_partial` would drop, given the length of its `bytes`.
    fn truncate(self, len: usize, index: usize) -> Self;
    fn first_block(self) -> Block;
    /// The same value, computed by this point and hidden from the optimiser. Pins keep their order,
    /// which is how a kernel fixes the order of its instructions.
    fn pin(self) -> Self;

    fn and(self, other: Self) -> Self;
    fn xor3(self, b: Self, c: Self) -> Self;
    fn add_32(self, other: Self) -> Self;
    fn add_64(self, other: Self) -> Self;
    fn rotate_32<const LEFT: i32>(self) -> Self;
    fn shift_right<const BITS: u32>(self) -> Self;
    /// The low word of each `high`:`self` shifted right.
    fn shift_right_with<const BITS: i32>(self, high: Self) -> Self;

    /// Within each block, picks bytes by `order`.
    fn shuffle_8(self, order: Self) -> Self;
    /// Within each block, picks 32-bit lanes by the 2-bit fields of `ORDER`.
    fn shuffle_32<const ORDER: i32>(self) -> Self;
    /// Within each block, the lanes of `self` and `other` by turns: the first four, and the rest.
    fn zip_32(self, other: Self) -> (Self, Self);
    /// Within each block, the two low words, and the two high words.
    fn zip_64(self, other: Self) -> (Self, Self);
    /// Two blocks of `self` and two of `other`, by the 2-bit fields of `ORDER`.
    fn shuffle_blocks<const ORDER: i32>(self, other: Self) -> Self;
    /// Picks from the words of `self` and then `other`, by the low four bits of `order`'s words.
    fn pick(self, other: Self, order: Self) -> Self;
    /// The words of `other` where `mask` has a bit, and of `self` elsewhere.
    fn blend(self, other: Self, mask: u8) -> Self;
    /// The XOR of the four blocks, then zeros.
    fn xor_blocks(self) -> Self;

    fn aes_round(self, key: Self) -> Self;
    fn aes_last(self, key: Self) -> Self;
    /// In each block, the carry-less product of the words that bits 0 and 4 of `WORDS` choose.
    fn carryless<const WORDS: i32>(self, other: Self) -> Self;
    /// Adds the low 52 bits of the product of the low 52 bits of `a` and `b`.
    fn add_low_product(self, a: Self, b: Self) -> Self;
    /// Adds the high 52 bits of that product.
    fn add_high_product(self, a: Self, b: Self) -> Self;
}
