//! Four sponges or 16 coefficients in a 256-bit vector.

use std::arch::x86_64::*;

use super::group::Kernel;
use super::keccak::State;
use super::lanes::{BINOMIAL, Cpu, N, Q, Sampled, Shorts, Words};
use super::ntt::Twiddles;

/// Proof that the CPU has AVX2 and POPCNT.
#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

#[derive(Clone, Copy)]
pub struct Ymm(__m256i);

impl Avx2 {
    pub fn detect() -> Option<&'static Kernel<Avx2, { 11 << 10 }>> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt"))
            .then_some(&Kernel(Avx2(())))
    }
}

/// For each set of eight values, the shuffle that moves them to the front.
static COMPACT: [[u16; 8]; 256] = {
    let (mut table, mut i) = ([[0; 8]; 256], 0usize);
    while i < 256 * 8 {
        let (set, value) = (i / 8, i % 8);
        if set >> value & 1 == 1 {
            let before = (set & ((1 << value) - 1)).count_ones() as usize;
            table[set][before] = 0x100 + 0x202 * value as u16;
        }
        i += 1;
    }
    table
};

#[inline]
#[target_feature(enable = "avx2")]
fn transpose([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
    let (even_ab, odd_ab) = (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    let (even_cd, odd_cd) = (_mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d));
    [
        _mm256_permute2x128_si256::<0x20>(even_ab, even_cd),
        _mm256_permute2x128_si256::<0x20>(odd_ab, odd_cd),
        _mm256_permute2x128_si256::<0x31>(even_ab, even_cd),
        _mm256_permute2x128_si256::<0x31>(odd_ab, odd_cd),
    ]
}

impl Cpu for Avx2 {
    const SPONGES: usize = 4;
    const TWIDDLES: &'static Twiddles = &Twiddles::new(16);
    type Words = Ymm;
    type Shorts = Ymm;

    #[inline(never)]
    fn enabled<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,popcnt")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves the features.
        unsafe { run(work) }
    }

    intrinsics! {
        fn splat_word(self, word: u64) -> Ymm { Ymm(_mm256_set1_epi64x(word as i64)) }

        fn gather(self, states: &[State; 8]) -> [Ymm; 25] {
            let mut words = [self.splat(0); 25];
            unroll!(AT in [0, 4, 8, 12, 16, 20, 24] {
                let mut rows = [words[0].0; 4];
                for i in 0..4 {
                    rows[i] = _mm256_loadu_si256(states[i].0[8 * AT..][..32].as_ptr().cast());
                }
                let columns = transpose(rows);
                for i in AT..25.min(AT + 4) {
                    words[i] = Ymm(columns[i - AT]);
                }
            });
            words
        }

        fn scatter(self, words: &[Ymm; 25], states: &mut [State; 8]) {
            unroll!(AT in [0, 4, 8, 12, 16, 20, 24] {
                let mut columns = [words[24].0; 4];
                for i in AT..25.min(AT + 4) {
                    columns[i - AT] = words[i].0;
                }
                let rows = transpose(columns);
                for i in 0..4 {
                    _mm256_storeu_si256(states[i].0[8 * AT..][..32].as_mut_ptr().cast(), rows[i]);
                }
            });
        }

        fn splat(self, value: i16) -> Ymm { Ymm(_mm256_set1_epi16(value)) }

        fn load(self, values: &[i16], index: usize) -> Ymm {
            Ymm(_mm256_loadu_si256(values[16 * index..][..16].as_ptr().cast()))
        }

        fn unpack_12(self, bytes: &[u8]) -> Ymm {
            let bytes = _mm256_loadu2_m128i(bytes[12..28].as_ptr().cast(), bytes[..16].as_ptr().cast());
            let order = _mm_setr_epi8(0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11);
            let spread = _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order));
            let fields = _mm256_blend_epi16::<0xaa>(spread, _mm256_srli_epi16::<4>(spread));
            Ymm(fields).and(self.splat(0xfff))
        }

        fn binomial(self, bytes: &[u8]) -> Ymm {
            let bytes = _mm256_cvtepu8_epi32(_mm_loadl_epi64(bytes[..8].as_ptr().cast()));
            let fields = Ymm(_mm256_or_si256(bytes, _mm256_slli_epi32::<12>(bytes))).and(self.splat(15));
            let table = _mm256_broadcastsi128_si256(_mm_loadu_si128(BINOMIAL.as_ptr().cast()));
            // Each high byte looks up field 0, and so gets a 2 as well.
            Ymm(_mm256_shuffle_epi8(table, fields.0)).sub(self.splat(0x202))
        }

        fn select(self, bytes: &[u8], value: i16) -> Ymm {
            let bits = self.splat(i16::from_le_bytes([bytes[0], bytes[1]]));
            let to_top = _mm256_set_epi16(
                1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, i16::MIN,
            );
            bits.mul_low(Ymm(to_top)).sign().and(self.splat(value))
        }

        fn sample(self, state: &State, poly: &mut Sampled, count: usize) -> usize {
            let mut count = count.min(N);
            for i in 0..7 {
                let values = self.unpack_12(&state.0[24 * i..]).0;
                let below = _mm256_cmpgt_epi16(self.splat(Q).0, values);
                let kept = _mm256_movemask_epi8(_mm256_packs_epi16(below, below));
                let halves = [_mm256_castsi256_si128(values), _mm256_extracti128_si256::<1>(values)];
                for half in 0..2 {
                    let set = (kept >> (16 * half)) as u8;
                    let order = _mm_loadu_si128(COMPACT[set as usize].as_ptr().cast());
                    let packed = _mm_shuffle_epi8(halves[half], order);
                    _mm_storeu_si128(poly.0[count..][..8].as_mut_ptr().cast(), packed);
                    count += set.count_ones() as usize;
                }
                count = count.min(N);
            }
            count
        }
    }
}

impl Words for Ymm {
    intrinsics! {
        fn xor(self, other: Ymm) -> Ymm { Ymm(_mm256_xor_si256(self.0, other.0)) }
        fn xor3(self, b: Ymm, c: Ymm) -> Ymm { self.xor(Ymm(_mm256_xor_si256(b.0, c.0))) }
        fn chi(self, b: Ymm, c: Ymm) -> Ymm { self.xor(Ymm(_mm256_andnot_si256(b.0, c.0))) }

        fn rotate<const LEFT: i32, const RIGHT: i32>(self) -> Ymm {
            Ymm(_mm256_or_si256(_mm256_slli_epi64::<LEFT>(self.0), _mm256_srli_epi64::<RIGHT>(self.0)))
        }
    }
}

impl Shorts for Ymm {
    intrinsics! {
        fn add(self, other: Ymm) -> Ymm { Ymm(_mm256_add_epi16(self.0, other.0)) }
        fn sub(self, other: Ymm) -> Ymm { Ymm(_mm256_sub_epi16(self.0, other.0)) }
        fn and(self, other: Ymm) -> Ymm { Ymm(_mm256_and_si256(self.0, other.0)) }
        fn max(self, other: Ymm) -> Ymm { Ymm(_mm256_max_epi16(self.0, other.0)) }
        fn mul_low(self, other: Ymm) -> Ymm { Ymm(_mm256_mullo_epi16(self.0, other.0)) }
        fn mul_high(self, other: Ymm) -> Ymm { Ymm(_mm256_mulhi_epi16(self.0, other.0)) }
        fn mul_round(self, other: Ymm) -> Ymm { Ymm(_mm256_mulhrs_epi16(self.0, other.0)) }
        fn sign(self) -> Ymm { Ymm(_mm256_srai_epi16::<15>(self.0)) }
        fn any_above(self, other: Ymm) -> bool {
            _mm256_movemask_epi8(_mm256_cmpgt_epi16(self.0, other.0)) != 0
        }
        fn dot(self, other: Ymm) -> Ymm { Ymm(_mm256_madd_epi16(self.0, other.0)) }
        fn add_32(self, other: Ymm) -> Ymm { Ymm(_mm256_add_epi32(self.0, other.0)) }

        fn swap_pairs(self) -> Ymm {
            Ymm(_mm256_or_si256(_mm256_slli_epi32::<16>(self.0), _mm256_srli_epi32::<16>(self.0)))
        }

        fn halves(self, other: Ymm) -> (Ymm, Ymm) {
            let low = _mm256_blend_epi16::<0xaa>(self.0, _mm256_slli_epi32::<16>(other.0));
            let high = _mm256_blend_epi16::<0xaa>(_mm256_srli_epi32::<16>(self.0), other.0);
            (Ymm(low), Ymm(high))
        }

        fn zip(self, other: Ymm) -> (Ymm, Ymm) {
            let low = _mm256_unpacklo_epi32(self.0, other.0);
            let high = _mm256_unpackhi_epi32(self.0, other.0);
            (
                Ymm(_mm256_permute2x128_si256::<0x20>(low, high)),
                Ymm(_mm256_permute2x128_si256::<0x31>(low, high)),
            )
        }

        fn unzip(self, other: Ymm) -> (Ymm, Ymm) {
            let low = _mm256_castsi256_ps(_mm256_permute2x128_si256::<0x20>(self.0, other.0));
            let high = _mm256_castsi256_ps(_mm256_permute2x128_si256::<0x31>(self.0, other.0));
            (
                Ymm(_mm256_castps_si256(_mm256_shuffle_ps::<0x88>(low, high))),
                Ymm(_mm256_castps_si256(_mm256_shuffle_ps::<0xdd>(low, high))),
            )
        }

        fn pack_10(self, bytes: &mut [u8]) {
            // Twenty bits to a 32-bit lane, then the two of each word side by side from bit 0.
            let twenties = _mm256_madd_epi16(self.0, _mm256_set1_epi32(1 << 26 | 1));
            let meeting = _mm256_sllv_epi32(twenties, _mm256_set1_epi64x(12));
            let order = _mm256_setr_epi8(
                0, 1, 2, 3, 4, 8, 9, 10, 11, 12, -1, -1, -1, -1, -1, -1,
                9, 10, 11, 12, -1, -1, -1, -1, -1, -1, 0, 1, 2, 3, 4, 8,
            );
            let packed = _mm256_shuffle_epi8(_mm256_srli_epi64::<12>(meeting), order);
            let (low, high) = (_mm256_castsi256_si128(packed), _mm256_extracti128_si256::<1>(packed));
            _mm_storeu_si128(bytes[..16].as_mut_ptr().cast(), _mm_blend_epi16::<0xe0>(low, high));
            bytes[16..20].copy_from_slice(&_mm_cvtsi128_si32(high).to_le_bytes());
        }

        fn pack_4(self, bytes: &mut [u8]) {
            let eights = _mm256_madd_epi16(self.0, _mm256_set1_epi32(1 << 20 | 1));
            let packed = _mm256_shuffle_epi8(eights, _mm256_set1_epi32(0x0c08_0400));
            let (low, high) = (_mm256_castsi256_si128(packed), _mm256_extracti128_si256::<1>(packed));
            _mm_storel_epi64(bytes[..8].as_mut_ptr().cast(), _mm_unpacklo_epi32(low, high));
        }
    }
}
