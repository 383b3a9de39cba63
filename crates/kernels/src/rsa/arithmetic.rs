//! What a path must supply for `pass` to sign with it.

use super::Error;
use super::digits::{self, Digits};

/// Montgomery arithmetic under one odd modulus for each lane, with its working space. No branch or
/// address depends on a number, a modulus or an index.
///
/// Numbers enter and leave as `N` digits, whatever their form in between. An operand may be a
/// number of at most `prime_bits(N) + 1` bits, a result, or the sum of two of those.
///
/// # Safety
///
/// All zeros must be a valid `Self` and a valid `Number`. The methods may take the existence of
/// `self` as proof that the CPU has their instructions.
pub unsafe trait Arithmetic<const N: usize>: Send + Sync + 'static {
    /// One integer for each lane.
    type Number: Copy + Send + Sync;

    const LANES: usize;
    /// R is 2 to this power.
    const RADIX_BITS: usize;
    /// The exponent bits that one multiplication serves, up to `power::MAX_WINDOW`.
    const WINDOW: usize;

    /// Takes a modulus of `prime_bits(N)` bits for each lane. Fails if this thread is in no state
    /// to compute.
    fn load<'a>(&mut self, modulus: impl Fn(usize) -> &'a [i64]) -> Result<(), Error>;

    /// The number that has the given `Digits` in each lane.
    fn number<'a>(&self, digits: impl Fn(usize) -> &'a [i64]) -> Self::Number;

    /// One lane of a result, for `digits::canonical`: below 16p in magnitude, and perhaps signed.
    fn digits(&self, x: &Self::Number, lane: usize) -> [i64; N];

    fn sum(&self, x: &Self::Number, y: &Self::Number) -> Self::Number;

    /// `x = x * y / R`.
    fn multiply(&mut self, x: &mut Self::Number, y: &Self::Number);

    /// `x = x * x / R`.
    fn square(&mut self, x: &mut Self::Number);

    /// Gives each lane the entry at its own index, by reading them all.
    fn select(
        &self,
        chosen: &mut Self::Number,
        table: &[Self::Number],
        index: impl Fn(usize) -> u8,
    );

    /// Wipes more stack than a pass uses, below the caller's frame.
    fn wipe_stack();

    /// 2^`exponent` in every lane.
    fn single_bit(&self, exponent: usize) -> Self::Number {
        let digits: Digits<N> = digits::single_bit(exponent);
        self.number(|_| &digits)
    }
}
