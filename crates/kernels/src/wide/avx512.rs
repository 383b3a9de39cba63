//! The vector as one AVX-512 register.
//!
//! Whole loads and stores are plain copies. In a debug build the intrinsics for them check their
//! pointers, and are so slow that the tests' servers would choose the library.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;
use std::ops::BitXor;

use super::{Block, Cpu, Vector};

/// Proof that the CPU has the features that [`crate::cpu::has_avx512_ciphers`] lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx512(());

#[derive(Clone, Copy)]
pub struct Zmm(__m512i);

impl Avx512 {
    pub fn detect() -> Option<Avx512> {
        crate::cpu::has_avx512_ciphers().then_some(Avx512(()))
    }
}

/// A bit for each byte of vector `index` that lies within `len` bytes.
#[inline]
#[target_feature(enable = "bmi2")]
fn present(len: usize, index: usize) -> u64 {
    _bzhi_u64(!0, len.saturating_sub(64 * index).min(64) as u32)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn pin(mut value: __m512i) -> __m512i {
    // SAFETY: the template is a comment.
    unsafe { asm!("/* {} */", inout(zmm_reg) value, options(nomem, nostack, preserves_flags)) };
    value
}

impl Cpu for Avx512 {
    type Vector = Zmm;

    intrinsics! {
        fn load(self, bytes: &[u8], index: usize) -> Zmm {
            Zmm(transmute::<[u8; 64], __m512i>(*bytes[64 * index..].first_chunk().unwrap()))
        }

        fn load_partial(self, bytes: &[u8], index: usize) -> Zmm {
            // The mask keeps the access within `bytes`.
            let at = bytes.as_ptr().wrapping_add(64 * index);
            Zmm(_mm512_maskz_loadu_epi8(present(bytes.len(), index), at.cast()))
        }

        fn words(self, words: [u64; 8]) -> Zmm { Zmm(transmute::<[u64; 8], __m512i>(words)) }
        fn splat_block(self, block: &Block) -> Zmm {
            Zmm(_mm512_broadcast_i32x4(transmute::<Block, __m128i>(*block)))
        }
        fn splat_32(self, value: u32) -> Zmm { Zmm(_mm512_set1_epi32(value as i32)) }
        fn splat_64(self, value: u64) -> Zmm { Zmm(_mm512_set1_epi64(value as i64)) }
    }
}

impl BitXor for Zmm {
    type Output = Zmm;

    intrinsics! {
        fn bitxor(self, other: Zmm) -> Zmm { Zmm(_mm512_xor_si512(self.0, other.0)) }
    }
}

impl Vector for Zmm {
    intrinsics! {
        fn store(self, bytes: &mut [u8], index: usize) {
            *bytes[64 * index..].first_chunk_mut().unwrap() = transmute::<__m512i, [u8; 64]>(self.0)
        }

        fn store_partial(self, bytes: &mut [u8], index: usize) {
            // The mask keeps the access within `bytes`.
            let at = bytes.as_mut_ptr().wrapping_add(64 * index);
            _mm512_mask_storeu_epi8(at.cast(), present(bytes.len(), index), self.0)
        }

        fn truncate(self, len: usize, index: usize) -> Zmm {
            Zmm(_mm512_maskz_mov_epi8(present(len, index), self.0))
        }
        fn first_block(self) -> Block {
            transmute::<__m128i, Block>(_mm512_castsi512_si128(self.0))
        }

        fn pin(self) -> Zmm { Zmm(pin(self.0)) }

        fn and(self, other: Zmm) -> Zmm { Zmm(_mm512_and_si512(self.0, other.0)) }
        fn xor3(self, b: Zmm, c: Zmm) -> Zmm {
            Zmm(_mm512_ternarylogic_epi64::<0x96>(self.0, b.0, c.0))
        }
        fn add_32(self, other: Zmm) -> Zmm { Zmm(_mm512_add_epi32(self.0, other.0)) }
        fn add_64(self, other: Zmm) -> Zmm { Zmm(_mm512_add_epi64(self.0, other.0)) }
        fn rotate_32<const LEFT: i32>(self) -> Zmm { Zmm(_mm512_rol_epi32::<LEFT>(self.0)) }
        fn shift_right<const BITS: u32>(self) -> Zmm { Zmm(_mm512_srli_epi64::<BITS>(self.0)) }
        fn shift_right_with<const BITS: i32>(self, high: Zmm) -> Zmm {
            Zmm(_mm512_shrdi_epi64::<BITS>(self.0, high.0))
        }

        fn shuffle_8(self, order: Zmm) -> Zmm { Zmm(_mm512_shuffle_epi8(self.0, order.0)) }
        fn shuffle_32<const ORDER: i32>(self) -> Zmm { Zmm(_mm512_shuffle_epi32::<ORDER>(self.0)) }

        fn zip_32(self, other: Zmm) -> (Zmm, Zmm) {
            (Zmm(_mm512_unpacklo_epi32(self.0, other.0)), Zmm(_mm512_unpackhi_epi32(self.0, other.0)))
        }

        fn zip_64(self, other: Zmm) -> (Zmm, Zmm) {
            (Zmm(_mm512_unpacklo_epi64(self.0, other.0)), Zmm(_mm512_unpackhi_epi64(self.0, other.0)))
        }

        fn shuffle_blocks<const ORDER: i32>(self, other: Zmm) -> Zmm {
            Zmm(_mm512_shuffle_i64x2::<ORDER>(self.0, other.0))
        }
        fn pick(self, other: Zmm, order: Zmm) -> Zmm {
            Zmm(_mm512_permutex2var_epi64(self.0, order.0, other.0))
        }
        fn blend(self, other: Zmm, mask: u8) -> Zmm {
            Zmm(_mm512_mask_blend_epi64(mask, self.0, other.0))
        }

        fn xor_blocks(self) -> Zmm {
            let (first, second) = (_mm512_castsi512_si128(self.0), _mm512_extracti32x4_epi32::<1>(self.0));
            let (third, fourth) = (_mm512_extracti32x4_epi32::<2>(self.0), _mm512_extracti32x4_epi32::<3>(self.0));
            Zmm(_mm512_zextsi128_si512(_mm_ternarylogic_epi64::<0x96>(_mm_xor_si128(first, second), third, fourth)))
        }

        fn aes_round(self, key: Zmm) -> Zmm { Zmm(_mm512_aesenc_epi128(self.0, key.0)) }
        fn aes_last(self, key: Zmm) -> Zmm { Zmm(_mm512_aesenclast_epi128(self.0, key.0)) }
        fn carryless<const WORDS: i32>(self, other: Zmm) -> Zmm {
            Zmm(_mm512_clmulepi64_epi128::<WORDS>(self.0, other.0))
        }
        fn add_low_product(self, a: Zmm, b: Zmm) -> Zmm {
            Zmm(_mm512_madd52lo_epu64(self.0, a.0, b.0))
        }
        fn add_high_product(self, a: Zmm, b: Zmm) -> Zmm {
            Zmm(_mm512_madd52hi_epu64(self.0, a.0, b.0))
        }
    }
}
