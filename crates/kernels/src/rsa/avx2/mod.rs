//! The path for x86-64 with AVX2 and FMA: four lanes of doubles.

mod lanes;
mod limbs;
pub mod modulus;
mod select;

use super::arithmetic::Arithmetic;
use super::digits::digit_bits;
use super::pass::{Sign, Signer};
use super::power::MAX_WINDOW;
use super::{Error, Path, Size};
use crate::cpu;
use lanes::{LANES, Lanes};
use limbs::Number;
use modulus::Modulus;
use std::array::from_fn;
use zeroize::zeroize_stack;

/// The path, if this CPU has it.
pub fn detect() -> Option<Path> {
    let path = Path {
        name: "avx2",
        batch: LANES / 2,
        signer,
        verifier: None,
    };
    cpu::has_avx2_fma().then_some(path)
}

/// # Safety
///
/// The CPU must have AVX2 and FMA.
unsafe fn signer(size: Size) -> Box<dyn Sign> {
    use Size::{Rsa2048, Rsa3072, Rsa4096};
    type Avx2Signer<const N: usize> = Signer<Modulus<N>, N>;
    // SAFETY: the caller vouches for the CPU.
    unsafe {
        match size {
            Rsa2048 => Avx2Signer::<{ Rsa2048.digits() }>::new(),
            Rsa3072 => Avx2Signer::<{ Rsa3072.digits() }>::new(),
            Rsa4096 => Avx2Signer::<{ Rsa4096.digits() }>::new(),
        }
    }
}

// SAFETY: both types hold only doubles.
unsafe impl<const N: usize> Arithmetic<N> for Modulus<N> {
    type Number = Number<N>;

    const LANES: usize = LANES;
    const RADIX_BITS: usize = N * digit_bits(N);
    /// For RSA-2048, four bits keep the powers and the reduction table together in a 32 KiB cache.
    const WINDOW: usize = if N <= 22 { 4 } else { MAX_WINDOW };

    fn load<'a>(&mut self, modulus: impl Fn(usize) -> &'a [i64]) -> Result<(), Error> {
        if !cpu::floating_point_mode_is_default() {
            return Err(Error::FloatingPointMode);
        }
        // SAFETY: `self` proves AVX2 and FMA.
        unsafe { self.build_table(from_fn(modulus)) };
        Ok(())
    }

    fn number<'a>(&self, digits: impl Fn(usize) -> &'a [i64]) -> Number<N> {
        // SAFETY: `self` proves AVX2 and FMA.
        unsafe { limbs::from_digits(from_fn(digits)) }
    }

    fn digits(&self, x: &Number<N>, lane: usize) -> [i64; N] {
        // SAFETY: `self` proves AVX2 and FMA.
        unsafe { limbs::to_digits(x, lane) }
    }

    fn sum(&self, x: &Number<N>, y: &Number<N>) -> Number<N> {
        // SAFETY: `self` proves AVX2 and FMA.
        unsafe { limbs::sum(x, y) }
    }

    fn multiply(&mut self, x: &mut Number<N>, y: &Number<N>) {
        let (bytes, modulus) = (size_of_val(x), self.as_ptr());
        // SAFETY: `self` proves AVX2 and FMA, and the assembly stays within its arguments.
        unsafe { modulus::multiply(x.as_mut_ptr(), y.as_ptr(), modulus, bytes) }
    }

    fn square(&mut self, x: &mut Number<N>) {
        let (bytes, modulus, x) = (size_of_val(x), self.as_ptr(), x.as_mut_ptr());
        // SAFETY: as in `multiply`.
        unsafe { modulus::square(x, x, modulus, bytes) }
    }

    #[inline(never)]
    fn select(&self, chosen: &mut Number<N>, table: &[Number<N>], index: impl Fn(usize) -> u8) {
        let wanted = Lanes::new(from_fn(|lane| index(lane).into()));
        // SAFETY: `self` proves AVX2 and FMA.
        unsafe { select::select(chosen, table, wanted) }
    }

    #[inline(always)]
    fn wipe_stack() {
        match N {
            ..=22 => zeroize_stack::<{ 24 << 10 }>(),
            _ => zeroize_stack::<{ 48 << 10 }>(),
        }
    }
}
