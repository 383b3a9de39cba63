//! Eight sponges or 32 coefficients in a 512-bit vector.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::group::Kernel;
use super::keccak::State;
use super::lanes::{BINOMIAL, Cpu, N, Q, Sampled, Shorts, Words};
use super::ntt::Twiddles;

/// Proof that the CPU has the features that [`Avx512::detect`] lists.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

#[derive(Clone, Copy)]
pub struct Zmm(__m512i);

impl Avx512 {
    pub fn detect() -> Option<&'static Kernel<Avx512, { 13 << 10 }>> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("popcnt");
        present.then_some(&Kernel(Avx512(())))
    }
}

/// A vector of `$len` lanes, each a formula of its index.
macro_rules! lanes {
    ([$type:ty; $len:expr], |$i:ident| $value:expr) => {
        const {
            let (mut lanes, mut $i) = ([0; $len], 0);
            while $i < $len {
                lanes[$i] = $value as $type;
                $i += 1;
            }
            transmute::<[$type; $len], __m512i>(lanes)
        }
    };
}

/// Transposes the four words in each half of four vectors.
#[inline]
#[target_feature(enable = "avx512f")]
fn transpose_halves([a, b, c, d]: [__m512i; 4]) -> [__m512i; 4] {
    let low = _mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13);
    let high = _mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15);
    let (even_ab, odd_ab) = (_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b));
    let (even_cd, odd_cd) = (_mm512_unpacklo_epi64(c, d), _mm512_unpackhi_epi64(c, d));
    [
        _mm512_permutex2var_epi64(even_ab, low, even_cd),
        _mm512_permutex2var_epi64(odd_ab, low, odd_cd),
        _mm512_permutex2var_epi64(even_ab, high, even_cd),
        _mm512_permutex2var_epi64(odd_ab, high, odd_cd),
    ]
}

/// With the intrinsic, the compiler widens every constant factor, narrows it again and spills it.
#[inline]
#[target_feature(enable = "avx512bw")]
fn vpmulhw(x: __m512i, y: __m512i) -> __m512i {
    let product;
    // SAFETY: it uses only registers, and only the feature enabled here.
    unsafe {
        asm!(
            "vpmulhw {}, {}, {}",
            lateout(zmm_reg) product,
            in(zmm_reg) x,
            in(zmm_reg) y,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    product
}

impl Cpu for Avx512 {
    const SPONGES: usize = 8;
    const TWIDDLES: &'static Twiddles = &Twiddles::new(32);
    type Words = Zmm;
    type Shorts = Zmm;

    #[inline(never)]
    fn enabled<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves the features.
        unsafe { run(work) }
    }

    #[inline(never)]
    fn enabled_for_public<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi,avx512vbmi2,popcnt")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves the features.
        unsafe { run(work) }
    }

    intrinsics! {
        fn splat_word(self, word: u64) -> Zmm { Zmm(_mm512_set1_epi64(word as i64)) }

        fn gather(self, states: &[State; 8]) -> [Zmm; 25] {
            let mut words = [self.splat(0); 25];
            unroll!(AT in [0, 4, 8, 12, 16, 20, 24] {
                let mut rows = [words[0].0; 4];
                for i in 0..4 {
                    let low = _mm256_loadu_si256(states[i].0[8 * AT..][..32].as_ptr().cast());
                    let high = _mm256_loadu_si256(states[i + 4].0[8 * AT..][..32].as_ptr().cast());
                    rows[i] = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high);
                }
                let columns = transpose_halves(rows);
                for i in AT..25.min(AT + 4) {
                    words[i] = Zmm(columns[i - AT]);
                }
            });
            words
        }

        fn scatter(self, words: &[Zmm; 25], states: &mut [State; 8]) {
            unroll!(AT in [0, 8, 16, 24] {
                let mut columns = [[words[24].0; 4]; 2];
                for i in AT..25.min(AT + 8) {
                    columns[i / 4 % 2][i % 4] = words[i].0;
                }
                let (first, second) = (transpose_halves(columns[0]), transpose_halves(columns[1]));
                for i in 0..4 {
                    let low = _mm512_shuffle_i64x2::<0x44>(first[i], second[i]);
                    let high = _mm512_shuffle_i64x2::<0xee>(first[i], second[i]);
                    _mm512_storeu_si512(states[i].0[8 * AT..][..64].as_mut_ptr().cast(), low);
                    _mm512_storeu_si512(states[i + 4].0[8 * AT..][..64].as_mut_ptr().cast(), high);
                }
            });
        }

        fn splat(self, value: i16) -> Zmm { Zmm(_mm512_set1_epi16(value)) }

        fn load(self, values: &[i16], index: usize) -> Zmm {
            Zmm(_mm512_loadu_si512(values[32 * index..][..32].as_ptr().cast()))
        }

        fn unpack_12(self, bytes: &[u8]) -> Zmm {
            let bytes = _mm512_loadu_si512(bytes[..64].as_ptr().cast());
            let spread = _mm512_permutexvar_epi8(lanes!([u8; 64], |i| i / 2 * 3 / 2 + i % 2), bytes);
            Zmm(_mm512_srlv_epi16(spread, _mm512_set1_epi32(4 << 16))).and(self.splat(0xfff))
        }

        fn binomial(self, bytes: &[u8]) -> Zmm {
            let bytes = _mm512_cvtepu8_epi32(_mm_loadu_si128(bytes[..16].as_ptr().cast()));
            let fields = _mm512_or_si512(bytes, _mm512_slli_epi32::<12>(bytes));
            // The lookup reads five bits, so the table repeats.
            Zmm(_mm512_permutexvar_epi16(fields, lanes!([i16; 32], |i| BINOMIAL[i % 16] as i8 - 2)))
        }

        fn select(self, bytes: &[u8], value: i16) -> Zmm {
            let bits = _mm512_set1_epi32(i32::from_le_bytes(*bytes.first_chunk().expect("32 bits")));
            let halves = _mm512_permutexvar_epi16(lanes!([u16; 32], |i| i / 16), bits);
            let at_top = _mm512_sllv_epi16(halves, lanes!([u16; 32], |i| 15 - i % 16));
            Zmm(at_top).sign().and(self.splat(value))
        }

        fn sample(self, state: &State, poly: &mut Sampled, count: usize) -> usize {
            let mut count = count.min(N);
            for (i, present) in [!0, !0, !0, 0xffff].into_iter().enumerate() {
                let values = self.unpack_12(&state.0[48 * i..]).0;
                let kept = _mm512_mask_cmplt_epi16_mask(present, values, self.splat(Q).0);
                let packed = _mm512_maskz_compress_epi16(kept, values);
                _mm512_storeu_si512(poly.0[count..][..32].as_mut_ptr().cast(), packed);
                count = N.min(count + kept.count_ones() as usize);
            }
            count
        }
    }
}

impl Words for Zmm {
    intrinsics! {
        fn xor(self, other: Zmm) -> Zmm { Zmm(_mm512_xor_si512(self.0, other.0)) }
        fn xor3(self, b: Zmm, c: Zmm) -> Zmm {
            Zmm(_mm512_ternarylogic_epi64::<0x96>(self.0, b.0, c.0))
        }
        fn chi(self, b: Zmm, c: Zmm) -> Zmm {
            Zmm(_mm512_ternarylogic_epi64::<0xd2>(self.0, b.0, c.0))
        }
        fn rotate<const LEFT: i32, const RIGHT: i32>(self) -> Zmm {
            Zmm(_mm512_rol_epi64::<LEFT>(self.0))
        }
    }
}

impl Shorts for Zmm {
    intrinsics! {
        fn add(self, other: Zmm) -> Zmm { Zmm(_mm512_add_epi16(self.0, other.0)) }
        fn sub(self, other: Zmm) -> Zmm { Zmm(_mm512_sub_epi16(self.0, other.0)) }
        fn and(self, other: Zmm) -> Zmm { Zmm(_mm512_and_si512(self.0, other.0)) }
        fn max(self, other: Zmm) -> Zmm { Zmm(_mm512_max_epi16(self.0, other.0)) }
        fn mul_low(self, other: Zmm) -> Zmm { Zmm(_mm512_mullo_epi16(self.0, other.0)) }
        fn mul_high(self, other: Zmm) -> Zmm { Zmm(vpmulhw(self.0, other.0)) }
        fn mul_round(self, other: Zmm) -> Zmm { Zmm(_mm512_mulhrs_epi16(self.0, other.0)) }
        fn sign(self) -> Zmm { Zmm(crate::cpu::hide_mask(_mm512_srai_epi16::<15>(self.0))) }
        fn any_above(self, other: Zmm) -> bool { _mm512_cmpgt_epi16_mask(self.0, other.0) != 0 }
        fn dot(self, other: Zmm) -> Zmm { Zmm(_mm512_madd_epi16(self.0, other.0)) }
        fn add_32(self, other: Zmm) -> Zmm { Zmm(_mm512_add_epi32(self.0, other.0)) }
        fn swap_pairs(self) -> Zmm { Zmm(_mm512_rol_epi32::<16>(self.0)) }

        fn halves(self, other: Zmm) -> (Zmm, Zmm) {
            let low = _mm512_mask_blend_epi16(0xaaaa_aaaa, self.0, _mm512_slli_epi32::<16>(other.0));
            let high = _mm512_mask_blend_epi16(0xaaaa_aaaa, _mm512_srli_epi32::<16>(self.0), other.0);
            (Zmm(low), Zmm(high))
        }

        fn zip(self, other: Zmm) -> (Zmm, Zmm) {
            let first = lanes!([u32; 16], |i| i / 2 + i % 2 * 16);
            let second = lanes!([u32; 16], |i| i / 2 + i % 2 * 16 + 8);
            (
                Zmm(_mm512_permutex2var_epi32(self.0, first, other.0)),
                Zmm(_mm512_permutex2var_epi32(self.0, second, other.0)),
            )
        }

        fn unzip(self, other: Zmm) -> (Zmm, Zmm) {
            (
                Zmm(_mm512_permutex2var_epi32(self.0, lanes!([u32; 16], |i| 2 * i), other.0)),
                Zmm(_mm512_permutex2var_epi32(self.0, lanes!([u32; 16], |i| 2 * i + 1), other.0)),
            )
        }

        fn pack_10(self, bytes: &mut [u8]) {
            // Twenty bits to a 32-bit lane, then the two of each word side by side from bit 0.
            let twenties = _mm512_madd_epi16(self.0, _mm512_set1_epi32(1 << 26 | 1));
            let meeting = _mm512_sllv_epi32(twenties, _mm512_set1_epi64(12));
            let forties = _mm512_srli_epi64::<12>(meeting);
            let packed = _mm512_permutexvar_epi8(lanes!([u8; 64], |i| i / 5 * 8 + i % 5), forties);
            _mm512_mask_storeu_epi8(bytes[..40].as_mut_ptr().cast(), (1 << 40) - 1, packed);
        }

        fn pack_4(self, bytes: &mut [u8]) {
            let eights = _mm512_madd_epi16(self.0, _mm512_set1_epi32(1 << 20 | 1));
            _mm_storeu_si128(bytes[..16].as_mut_ptr().cast(), _mm512_cvtepi32_epi8(eights));
        }
    }
}
