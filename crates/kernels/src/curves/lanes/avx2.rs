//! Four lanes on AVX2 and FMA.

use super::{Choices, Fma, Lanes};
use crate::cpu;
use std::arch::asm;
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Ymm(__m256i);

impl Ymm {
    #[inline(always)]
    fn of(doubles: __m256d) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm256_castpd_si256(doubles) })
    }

    #[inline(always)]
    fn doubles(self) -> __m256d {
        // SAFETY: the CPU has the instructions.
        unsafe { _mm256_castsi256_pd(self.0) }
    }

    /// `vpermilpd`. Shuffles that cross the halves of a register are slow on Zen 3.
    #[inline(always)]
    fn among_2(self, values: &[u64]) -> Self {
        let both = Self::load(&[values[0], values[1], values[0], values[1]]);
        // SAFETY: the CPU has the instructions.
        Self::of(unsafe { _mm256_permutevar_pd(both.doubles(), self.shift_left(1).0) })
    }

    #[inline(always)]
    fn among_4(self, values: &[u64]) -> Self {
        let (lower, upper) = values.split_at(2);
        self.shift_left(62)
            .select(self.among_2(upper), self.among_2(lower))
    }

    #[inline(always)]
    fn among_8(self, values: &[u64]) -> Self {
        let (lower, upper) = values.split_at(4);
        self.shift_left(61)
            .select(self.among_4(upper), self.among_4(lower))
    }

    #[inline(always)]
    fn among_16(self, values: &[u64]) -> Self {
        let (lower, upper) = values.split_at(8);
        self.shift_left(60)
            .select(self.among_8(upper), self.among_8(lower))
    }
}

impl Lanes for Ymm {
    const LANES: usize = 4;

    #[inline(always)]
    fn enabled<T>(work: impl FnOnce() -> T) -> T {
        // SAFETY: the CPU has the instructions.
        unsafe { cpu::with_avx2_fma(work) }
    }

    #[inline(always)]
    fn in_required_mode<T>(work: impl FnOnce() -> T) -> T {
        cpu::in_default_floating_point_mode(work)
    }

    #[inline(always)]
    fn load(values: &[u64]) -> Self {
        // SAFETY: the CPU has the instruction, and the slice is as long as a vector.
        Self(unsafe { _mm256_loadu_si256(values[..4].as_ptr().cast()) })
    }

    #[inline(always)]
    fn store(self, values: &mut [u64]) {
        // SAFETY: as in `load`.
        unsafe { _mm256_storeu_si256(values[..4].as_mut_ptr().cast(), self.0) }
    }

    #[inline(always)]
    fn splat(value: u64) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm256_set1_epi64x(value as i64) })
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm256_add_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm256_sub_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm256_and_si256(self.0, other.0) })
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm256_xor_si256(self.0, other.0) })
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm256_sllv_epi64(self.0, Self::splat(bits.into()).0) })
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        // SAFETY: the CPU has the instructions.
        Self(unsafe { _mm256_srlv_epi64(self.0, Self::splat(bits.into()).0) })
    }

    /// `vblendvpd`, which reads only the top bit.
    #[inline(always)]
    fn select(self, if_ones: Self, if_zeros: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self::of(unsafe { _mm256_blendv_pd(if_zeros.doubles(), if_ones.doubles(), self.doubles()) })
    }

    /// Unpinned, the compiler starts on every limb of an entry at once, and spills them.
    #[inline(always)]
    fn lookup(self, choices: &Choices) -> Self {
        let (lower, upper) = choices.0.split_at(16);
        self.shift_left(59)
            .select(self.among_16(upper), self.among_16(lower))
            .pinned()
    }
}

impl Fma for Ymm {
    #[inline(always)]
    fn pinned(self) -> Self {
        #[target_feature(enable = "avx")]
        #[inline]
        fn pin(mut value: __m256i) -> __m256i {
            // SAFETY: there is no instruction.
            unsafe {
                asm!("/* {} */", inout(ymm_reg) value, options(nomem, nostack, preserves_flags))
            };
            value
        }
        // SAFETY: the CPU has the instructions.
        Self(unsafe { pin(self.0) })
    }

    #[inline(always)]
    fn float_add(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self::of(unsafe { _mm256_add_pd(self.doubles(), other.doubles()) })
    }

    #[inline(always)]
    fn float_sub(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self::of(unsafe { _mm256_sub_pd(self.doubles(), other.doubles()) })
    }

    #[inline(always)]
    fn float_mul(self, other: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self::of(unsafe { _mm256_mul_pd(self.doubles(), other.doubles()) })
    }

    #[inline(always)]
    fn add_product(self, x: Self, y: Self) -> Self {
        // SAFETY: the CPU has the instructions.
        Self::of(unsafe { _mm256_fmadd_pd(x.doubles(), y.doubles(), self.doubles()) })
    }
}
