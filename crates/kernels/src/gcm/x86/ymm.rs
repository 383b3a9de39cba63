//! The VAES path: two blocks to a vector.

use std::arch::asm;
use std::arch::x86_64::*;
use std::ops::BitXor;

use super::vector::{Cpu, Vector};
use super::xmm::{Aesni, Xmm};
use crate::gcm::Block;

/// Proof that this CPU has VAES, VPCLMULQDQ and AVX2, as well as all that [`Aesni`] proves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vaes(Aesni);

impl Vaes {
    pub fn detect() -> Option<Vaes> {
        let present = is_x86_feature_detected!("vaes")
            && is_x86_feature_detected!("vpclmulqdq")
            && is_x86_feature_detected!("avx2");
        Aesni::detect().filter(|_| present).map(Vaes)
    }
}

impl Cpu for Vaes {
    type Vector = Ymm;

    const LANES: usize = 2;

    #[inline(always)]
    fn narrow(self) -> Aesni {
        self.0
    }

    #[inline(always)]
    fn load(self, blocks: &[Block], index: usize) -> Ymm {
        let lanes = &blocks.as_chunks::<2>().0[index];
        // SAFETY: `self` proves the features, and `lanes` is 32 readable bytes.
        Ymm(unsafe { _mm256_loadu_si256(lanes.as_ptr().cast()) }, self)
    }

    #[inline(always)]
    fn splat(self, block: &Block) -> Ymm {
        self.spread(self.0.splat(block))
    }

    #[inline(always)]
    fn spread(self, block: Xmm) -> Ymm {
        // SAFETY: `self` proves the features.
        Ymm(
            unsafe { _mm256_broadcastsi128_si256(block.register()) },
            self,
        )
    }

    #[inline(always)]
    fn widen(self, block: Xmm) -> Ymm {
        // SAFETY: `self` proves the features.
        Ymm(unsafe { _mm256_zextsi128_si256(block.register()) }, self)
    }

    #[inline(always)]
    fn join(self, first: Xmm, second: Xmm) -> Ymm {
        // SAFETY: `self` proves the features.
        Ymm(
            unsafe { _mm256_set_m128i(second.register(), first.register()) },
            self,
        )
    }
}

/// Two blocks in a register, with the proof that they can be worked on.
#[derive(Clone, Copy)]
pub struct Ymm(__m256i, Vaes);

impl Ymm {
    #[inline(always)]
    pub fn register_mut(&mut self) -> &mut __m256i {
        &mut self.0
    }
}

impl Vector for Ymm {
    #[inline(always)]
    fn store(self, blocks: &mut [Block], index: usize) {
        let lanes = &mut blocks.as_chunks_mut::<2>().0[index];
        // SAFETY: `self` proves the features, and `lanes` is 32 writable bytes.
        unsafe { _mm256_storeu_si256(lanes.as_mut_ptr().cast(), self.0) }
    }

    #[inline(always)]
    fn first_lane(self) -> Xmm {
        // SAFETY: `self` proves the features.
        self.1
            .narrow()
            .wrap(unsafe { _mm256_castsi256_si128(self.0) })
    }

    #[inline(always)]
    fn sum_lanes(self) -> Xmm {
        // SAFETY: `self` proves the features.
        let second = unsafe { _mm256_extracti128_si256::<1>(self.0) };
        self.first_lane() ^ self.1.narrow().wrap(second)
    }

    #[inline(always)]
    fn add_words(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        Ymm(unsafe { _mm256_add_epi32(self.0, other.0) }, self.1)
    }

    #[inline(always)]
    fn shuffle(self, order: Self) -> Self {
        // SAFETY: `self` proves the features.
        Ymm(unsafe { _mm256_shuffle_epi8(self.0, order.0) }, self.1)
    }

    #[inline(always)]
    fn swap_halves(self) -> Self {
        // SAFETY: `self` proves the features.
        Ymm(
            unsafe { _mm256_shuffle_epi32::<0b01_00_11_10>(self.0) },
            self.1,
        )
    }

    #[inline(always)]
    fn low_halves(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        Ymm(unsafe { _mm256_unpacklo_epi64(self.0, other.0) }, self.1)
    }

    #[inline(always)]
    fn high_halves(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        Ymm(unsafe { _mm256_unpackhi_epi64(self.0, other.0) }, self.1)
    }

    #[inline(always)]
    fn multiply_low(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        Ymm(
            unsafe { _mm256_clmulepi64_epi128::<0x00>(self.0, other.0) },
            self.1,
        )
    }

    #[inline(always)]
    fn multiply_both(self, other: Self) -> (Self, Self) {
        // SAFETY: `self` proves the features.
        let (low, high) = unsafe { multiply_both(self.0, other.0) };
        (Ymm(low, self.1), Ymm(high, self.1))
    }

    #[inline(always)]
    fn aes_round(self, key: Self) -> Self {
        // SAFETY: `self` proves the features.
        Ymm(unsafe { _mm256_aesenc_epi128(self.0, key.0) }, self.1)
    }

    #[inline(always)]
    fn aes_last_round(self, key: Self) -> Self {
        // SAFETY: `self` proves the features.
        Ymm(unsafe { _mm256_aesenclast_epi128(self.0, key.0) }, self.1)
    }

    #[inline(always)]
    fn pin(self) -> Self {
        // SAFETY: `self` proves the features.
        Ymm(unsafe { pin(self.0) }, self.1)
    }
}

impl BitXor for Ymm {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        Ymm(unsafe { _mm256_xor_si256(self.0, other.0) }, self.1)
    }
}

#[inline]
#[target_feature(enable = "avx")]
fn pin(mut value: __m256i) -> __m256i {
    // SAFETY: the assembly is only a comment.
    unsafe { asm!("/* {0} */", inout(ymm_reg) value, options(nomem, nostack, preserves_flags)) };
    value
}

#[inline]
#[target_feature(enable = "avx,vpclmulqdq")]
fn multiply_both(a: __m256i, b: __m256i) -> (__m256i, __m256i) {
    let (low, high);
    // SAFETY: it uses only registers, and only the features enabled here.
    unsafe {
        asm!(
            "vpclmulqdq {low}, {a}, {b}, 0x00",
            "vpclmulqdq {high}, {a}, {b}, 0x11",
            a = in(ymm_reg) a,
            b = in(ymm_reg) b,
            low = out(ymm_reg) low,
            high = lateout(ymm_reg) high,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    (low, high)
}
