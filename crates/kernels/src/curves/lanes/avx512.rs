//! Eight lanes on AVX-512 IFMA.

use super::{Choices, Ifma, Lanes};
use crate::cpu;
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Zmm(__m512i);

impl Zmm {
    /// `vpermt2q`: one shuffle of two registers serves all the lanes.
    #[inline(always)]
    fn among_16(self, values: &[u64]) -> Self {
        let (lower, upper) = (Self::load(values), Self::load(&values[8..]));
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_permutex2var_epi64(lower.0, self.0, upper.0) })
    }
}

impl Lanes for Zmm {
    const LANES: usize = 8;

    #[inline(always)]
    fn enabled<T>(work: impl FnOnce() -> T) -> T {
        // SAFETY: the CPU has the instructions.
        unsafe { cpu::with_avx512_ifma(work) }
    }

    #[inline(always)]
    fn load(values: &[u64]) -> Self {
        // SAFETY: the CPU has the instruction, and the slice is as long as a vector.
        Self(unsafe { _mm512_loadu_si512(values[..8].as_ptr().cast()) })
    }

    #[inline(always)]
    fn store(self, values: &mut [u64]) {
        // SAFETY: as in `load`.
        unsafe { _mm512_storeu_si512(values[..8].as_mut_ptr().cast(), self.0) }
    }

    #[inline(always)]
    fn splat(value: u64) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_set1_epi64(value as i64) })
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_add_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_sub_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_and_si512(self.0, other.0) })
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_xor_si512(self.0, other.0) })
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_sllv_epi64(self.0, Self::splat(bits.into()).0) })
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_srlv_epi64(self.0, Self::splat(bits.into()).0) })
    }

    #[inline(always)]
    fn mask_of_bit(self, bit: u32) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { cpu::hide_mask(self.shift_left(63 - bit).shift_right_signed(63).0) })
    }

    #[inline(always)]
    fn select(self, if_ones: Self, if_zeros: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_ternarylogic_epi64::<0xca>(self.0, if_ones.0, if_zeros.0) })
    }

    #[inline(always)]
    fn lookup(self, choices: &Choices) -> Self {
        let (lower, upper) = choices.0.split_at(16);
        self.mask_of_bit(4)
            .select(self.among_16(upper), self.among_16(lower))
    }
}

impl Ifma for Zmm {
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

    #[inline(always)]
    fn shift_right_signed(self, bits: u32) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm512_srav_epi64(self.0, Self::splat(bits.into()).0) })
    }
}
