//! `Lanes` on the real instructions.

use super::lanes::{LANES, Lanes};
use crate::cpu;
use crate::rsa::Path;
use std::arch::x86_64::*;
use std::mem::transmute;

/// The path, if this CPU has it and the operating system saves its registers.
pub fn detect() -> Option<Path> {
    cpu::has_avx512_ifma().then_some(super::path::<Zmm>("avx512ifma"))
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Zmm(__m512i);

// SAFETY: it holds only integers.
unsafe impl Lanes for Zmm {
    #[inline(always)]
    fn enabled(work: impl FnOnce()) {
        // SAFETY: the CPU has the instructions.
        unsafe { cpu::with_avx512_ifma(work) }
    }

    #[inline(always)]
    fn new(values: [u64; LANES]) -> Self {
        // SAFETY: the types have one size, and every bit pattern is valid in both.
        unsafe { transmute::<[u64; LANES], Self>(values) }
    }

    #[inline(always)]
    fn to_array(self) -> [u64; LANES] {
        // SAFETY: as in `new`.
        unsafe { transmute::<Self, [u64; LANES]>(self) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_add_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_and_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_xor_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn shift_right<const BITS: u32>(self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_srli_epi64::<BITS>(self.0) })
    }

    #[inline(always)]
    fn add_low(self, x: Self, y: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_madd52lo_epu64(self.0, x.0, y.0) })
    }

    #[inline(always)]
    fn add_high(self, x: Self, y: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_madd52hi_epu64(self.0, x.0, y.0) })
    }
}
