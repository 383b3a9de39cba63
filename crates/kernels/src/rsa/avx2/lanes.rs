//! Four doubles in one AVX register.
//!
//! The type is private to the kernel, which computes with it only on a CPU that has AVX2 and FMA.

use std::arch::x86_64::*;
use std::mem::transmute;
use std::ops::{Add, Mul, Sub};

pub const LANES: usize = 4;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Lanes(__m256d);

impl Lanes {
    pub const ZERO: Self = Self::splat(0.0);

    pub const fn new(values: [f64; LANES]) -> Self {
        // SAFETY: the types have one size, and every bit pattern is valid in both.
        Self(unsafe { transmute::<[f64; LANES], __m256d>(values) })
    }

    pub const fn splat(value: f64) -> Self {
        Self::new([value; LANES])
    }

    /// The integer in one lane. An `as` cast would compare the value in order to saturate.
    #[inline(always)]
    pub fn lane(self, index: usize) -> i64 {
        // SAFETY: as in `new`, and every x86-64 CPU has SSE2.
        unsafe { _mm_cvttsd_si64(_mm_set_sd(transmute::<Self, [f64; LANES]>(self)[index])) }
    }

    /// The nearest integer.
    #[inline(always)]
    pub fn round(self) -> Self {
        const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
        // SAFETY: the CPU has AVX2 and FMA.
        Self(unsafe { _mm256_round_pd::<NEAREST>(self.0) })
    }

    /// The wrapping sum of the bit patterns.
    #[inline(always)]
    pub fn add_bits(self, other: Self) -> Self {
        self.sub_bits(Self::ZERO.sub_bits(other))
    }

    /// The wrapping difference of the bit patterns.
    #[inline(always)]
    pub fn sub_bits(self, other: Self) -> Self {
        // SAFETY: the CPU has AVX2 and FMA.
        Self(unsafe {
            let [a, b] = [_mm256_castpd_si256(self.0), _mm256_castpd_si256(other.0)];
            _mm256_castsi256_pd(_mm256_sub_epi64(a, b))
        })
    }

    /// `self * factor + addend`, rounded once.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: the CPU has AVX2 and FMA.
        Self(unsafe { _mm256_fmadd_pd(self.0, factor.0, addend.0) })
    }

    /// 1.0 in the lanes that equal `value`, 0.0 in the others.
    #[inline(always)]
    pub fn indicator(self, value: Self) -> Self {
        let (value, one) = (value.0, Self::splat(1.0).0);
        // SAFETY: the CPU has AVX2 and FMA.
        Self(unsafe { _mm256_and_pd(_mm256_cmp_pd::<_CMP_EQ_OQ>(self.0, value), one) })
    }
}

impl Add for Lanes {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: the CPU has AVX2 and FMA.
        Self(unsafe { _mm256_add_pd(self.0, other.0) })
    }
}

impl Sub for Lanes {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        // SAFETY: the CPU has AVX2 and FMA.
        Self(unsafe { _mm256_sub_pd(self.0, other.0) })
    }
}

impl Mul for Lanes {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        // SAFETY: the CPU has AVX2 and FMA.
        Self(unsafe { _mm256_mul_pd(self.0, other.0) })
    }
}
