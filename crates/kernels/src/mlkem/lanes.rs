//! What ML-KEM needs of a vector unit. A value of any of these types proves that the CPU has it.

use super::keccak::State;
use super::ntt::Twiddles;

/// The modulus.
pub const Q: i16 = 3329;

/// The coefficients in a polynomial.
pub const N: usize = 256;

/// A polynomial being sampled, with room for the widest store at its end.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Sampled(pub [i16; N + 32]);

/// An instruction set, which makes vectors and moves them to and from bytes.
pub trait Cpu: Copy {
    /// The 64-bit words in a vector, and so the sponges in a permutation.
    const SPONGES: usize;
    /// The coefficients in a vector.
    const WIDTH: usize = 4 * Self::SPONGES;
    /// The vectors in a polynomial.
    const VECTORS: usize = N / Self::WIDTH;
    /// The roots for the layers that lie within a vector.
    const TWIDDLES: &'static Twiddles;

    type Words: Words;
    type Shorts: Shorts;

    /// Runs `work` in a function of its own that may use the instructions. For them to be inlined
    /// there, `work` and all that it calls must be `#[inline(always)]`.
    fn enabled<T>(self, work: impl FnOnce() -> T) -> T;

    /// The same, for work on public values. `.ci/constant-time` lets only this code compare vectors.
    #[inline(always)]
    fn enabled_for_public<T>(self, work: impl FnOnce() -> T) -> T {
        self.enabled(work)
    }

    fn splat_word(self, word: u64) -> Self::Words;
    /// Vector `i` gets word `i` of each state.
    fn gather(self, states: &[State; 8]) -> [Self::Words; 25];
    fn scatter(self, words: &[Self::Words; 25], states: &mut [State; 8]);

    fn splat(self, value: i16) -> Self::Shorts;
    /// Vector `index` of `values`.
    fn load(self, values: &[i16], index: usize) -> Self::Shorts;
    /// The 12-bit fields that start `bytes`, which must be at least as long as a vector.
    fn unpack_12(self, bytes: &[u8]) -> Self::Shorts;
    /// For each 4-bit field that starts `bytes`, its low two bits' sum less its high two bits' sum.
    fn binomial(self, bytes: &[u8]) -> Self::Shorts;
    /// `value` for each set bit that starts `bytes`, and zero for each clear one.
    fn select(self, bytes: &[u8], value: i16) -> Self::Shorts;
    /// Appends the values below q among the 112 in SHAKE128's block, and returns the new count, at
    /// most `N`. The block is public: addresses depend on it.
    fn sample(self, state: &State, poly: &mut Sampled, count: usize) -> usize;
}

/// A vector of 64-bit words.
pub trait Words: Copy {
    fn xor(self, other: Self) -> Self;
    fn xor3(self, b: Self, c: Self) -> Self;
    /// `self ^ (!b & c)`.
    fn chi(self, b: Self, c: Self) -> Self;
    /// Rotates left by `LEFT`. `RIGHT` is 64 less that.
    fn rotate<const LEFT: i32, const RIGHT: i32>(self) -> Self;
}

/// A vector of signed 16-bit values. A *pair* is two neighbours, in one 32-bit lane.
pub trait Shorts: Copy {
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn mul_low(self, other: Self) -> Self;
    fn mul_high(self, other: Self) -> Self;
    /// The product over 2^15, rounded.
    fn mul_round(self, other: Self) -> Self;
    /// -1 where negative, and 0 elsewhere.
    fn sign(self) -> Self;
    fn any_above(self, other: Self) -> bool;

    /// The 32-bit dot product of each pair.
    fn dot(self, other: Self) -> Self;
    fn add_32(self, other: Self) -> Self;
    fn swap_pairs(self) -> Self;
    /// Pairs of the low halves of `self`'s and `other`'s 32-bit lanes, and pairs of the high halves.
    fn halves(self, other: Self) -> (Self, Self);
    /// The pairs of `self` and `other` by turns, across two vectors.
    fn zip(self, other: Self) -> (Self, Self);
    /// The inverse of `zip`.
    fn unzip(self, other: Self) -> (Self, Self);

    /// Packs 10-bit values at the start of `bytes`.
    fn pack_10(self, bytes: &mut [u8]);
    /// Packs 4-bit values at the start of `bytes`.
    fn pack_4(self, bytes: &mut [u8]);
}

/// [`Cpu::binomial`] of each 4-bit field, plus 2.
#[cfg(target_arch = "x86_64")]
pub const BINOMIAL: [u8; 16] = [2, 3, 3, 4, 1, 2, 2, 3, 1, 2, 2, 3, 0, 1, 1, 2];
