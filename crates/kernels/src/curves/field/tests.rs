//! Each field against num-bigint, with limbs at the ends of the ranges that its comment states.

use super::{Field, Field25519, Sum, ifma};
use crate::curves::lanes::model::Model;
use crate::curves::lanes::{Ifma, Lanes};
use crate::curves::scalar::Words;
use fastrand::Rng;
use num_bigint::BigInt;
use std::ops::RangeInclusive;

const ROUNDS: usize = 5_000;

type Ranges = Vec<RangeInclusive<i64>>;

/// What the tests know of a field. Limbs are given in their own units.
struct Form {
    factor: Ranges,
    term: Ranges,
    /// The most terms in a sum.
    terms: usize,
    montgomery_bits: u32,
    /// For limbs in doubles, what the first one's unit is below 1, in bits.
    float_scale: Option<i32>,
}

impl Form {
    fn unit<F: Field>(&self, i: usize) -> Option<f64> {
        self.float_scale
            .map(|scale| 2f64.powi(F::POSITIONS[i] as i32 - scale))
    }

    fn encode<F: Field>(&self, limbs: &[i64]) -> F {
        let bits = |i: usize| {
            self.unit::<F>(i)
                .map_or(limbs[i] as u64, |unit| (limbs[i] as f64 * unit).to_bits())
        };
        F::from_limbs(|i| F::Lanes::splat(bits(i)))
    }

    fn decode<F: Field>(&self, x: &F, is_factor: bool) -> Vec<i64> {
        let limb = |i| match (x.limb(i).to_array()[F::Lanes::LANES - 1], self.unit::<F>(i)) {
            (bits, Some(unit)) => (f64::from_bits(bits) / unit) as i64,
            (bits, None) if is_factor => bits as i64 & ((1 << 52) - 1),
            (bits, None) => bits as i64,
        };
        (0..F::LIMBS).map(limb).collect()
    }

    /// The element is in range, and is `expected` over 2^`shift`.
    fn check<F: Field>(&self, x: &F, is_factor: bool, expected: &BigInt, shift: u32) {
        let (limbs, ranges) = (
            self.decode(x, is_factor),
            if is_factor { &self.factor } else { &self.term },
        );
        assert!(
            limbs
                .iter()
                .zip(ranges)
                .all(|(limb, range)| range.contains(limb)),
            "{limbs:x?}"
        );
        assert_eq!(
            ((value::<F>(&limbs) << shift) - expected) % number(F::MODULUS.words),
            BigInt::ZERO
        );
    }

    fn check_field<F: Field>(&self) {
        let (p, shift) = (number(F::MODULUS.words), self.montgomery_bits);
        let rng = &mut Rng::with_seed(1);
        for _ in 0..ROUNDS {
            let (a, b) = (extreme(rng, &self.factor), extreme(rng, &self.factor));
            let (x, y) = (self.encode::<F>(&a), self.encode::<F>(&b));
            let (a, b) = (value::<F>(&a), value::<F>(&b));
            self.check(&x.times(y).0, false, &(&a * &b), shift);
            self.check(&x.square().0, false, &(&a * &a), shift);
            self.check(&x.term().0, false, &a, 0);
            let exported = number(x.export().words(0));
            assert!(exported < p && ((exported << shift) - &a) % &p == BigInt::ZERO);

            let limbs = extreme(rng, &self.term);
            let (mut sum, mut expected) = (Sum(self.encode::<F>(&limbs)), value::<F>(&limbs));
            let (limbs, is_added) = (extreme(rng, &self.term), rng.bool());
            for _ in 1..self.terms {
                let (term, value) = (Sum(self.encode(&limbs)), value::<F>(&limbs));
                (sum, expected) = if is_added {
                    (sum + term, expected + value)
                } else {
                    (sum - term, expected - value)
                };
            }
            self.check(&sum.factor(), true, &expected, 0);
        }
    }

    fn check_25519<F: Field25519>(&self) {
        self.check_field::<F>();
        let rng = &mut Rng::with_seed(1);
        for _ in 0..ROUNDS {
            let (a, b, small) = (
                extreme(rng, &self.factor),
                extreme(rng, &self.term),
                (1 << 17) - 1,
            );
            let sum = self
                .encode::<F>(&a)
                .times_small_plus(small, Sum(self.encode(&b)));
            self.check(
                &sum.factor(),
                true,
                &(value::<F>(&a) * small + value::<F>(&b)),
                0,
            );
        }
    }
}

/// Most limbs are at an end of their range, or just inside it.
fn extreme(rng: &mut Rng, ranges: &Ranges) -> Vec<i64> {
    let limb = |range: &RangeInclusive<i64>| match rng.u8(..8) {
        0 => *range.start(),
        1 | 2 => *range.end(),
        3 => range.start() + rng.i64(0..0x1000),
        4 | 5 => range.end() - rng.i64(0..0x1000),
        _ => rng.i64(range.clone()),
    };
    ranges.iter().map(limb).collect()
}

fn value<F: Field>(limbs: &[i64]) -> BigInt {
    limbs
        .iter()
        .zip(F::POSITIONS)
        .map(|(&limb, &position)| BigInt::from(limb) << position)
        .sum()
}

pub fn number(words: Words) -> BigInt {
    words
        .iter()
        .rev()
        .fold(BigInt::ZERO, |number, &word| (number << 64) + word)
}

pub fn words(number: &BigInt) -> Words {
    std::array::from_fn(|i| number.iter_u64_digits().nth(i).unwrap_or(0))
}

/// About uniform, from 0 to `bound` - 1.
pub fn below(rng: &mut Rng, bound: &BigInt) -> BigInt {
    ((number([(); 4].map(|()| rng.u64(..))) << 64) + rng.u64(..)) % bound
}

fn check_ifma<V: Ifma>() {
    let unsigned = |lower: i64, top: i64| {
        [lower, lower, lower, lower, top]
            .map(|end| 0..=end - 1)
            .to_vec()
    };
    Form {
        factor: unsigned(1 << 52, (1 << 47) + (1 << 7)),
        term: unsigned(1 << 56, 1 << 56),
        terms: 2,
        montgomery_bits: 0,
        float_scale: None,
    }
    .check_25519::<ifma::p25519::Element<V>>();
    Form {
        factor: unsigned(1 << 52, (1 << 49) + (1 << 21)),
        term: unsigned(1 << 56, (1 << 49) + (1 << 21)),
        terms: 5,
        montgomery_bits: 260,
        float_scale: None,
    }
    .check_field::<ifma::p256::Element<V>>();
}

#[cfg(target_arch = "x86_64")]
fn check_fma<V: crate::curves::lanes::Fma>() {
    use super::fma;
    let signed = |ends: [i64; 6]| ends.map(|end| -end..=end).to_vec();
    let term = [42, 41, 42, 41, 42, 41].map(|bits| (1 << bits) + (1 << 22));
    Form {
        factor: signed(term.map(|end| 2 * end)),
        term: signed(term),
        terms: 2,
        montgomery_bits: 0,
        float_scale: Some(0),
    }
    .check_25519::<fma::p25519::Element<V>>();
    let even = |lower: i64, top: i64| signed([lower, lower, lower, lower, lower, top]);
    Form {
        factor: even((1 << 47) + (1 << 6), 1 << 20),
        term: even(11 << 47, 1 << 17),
        terms: 5,
        montgomery_bits: 288,
        float_scale: Some(288),
    }
    .check_field::<fma::p256::Element<V>>();
}

#[test]
fn ifma_fields_hold_at_their_bounds() {
    check_ifma::<Model>();
    #[cfg(target_arch = "x86_64")]
    if crate::cpu::has_avx512_ifma() {
        check_ifma::<crate::curves::lanes::avx512::Zmm>();
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn fma_fields_hold_at_their_bounds() {
    assert!(crate::cpu::has_avx2_fma(), "this test needs AVX2 and FMA");
    check_fma::<crate::curves::lanes::avx2::Ymm>();
}

#[test]
fn single_numbers_add_multiply_and_invert() {
    let rng = &mut Rng::with_seed(2);
    for modulus in [super::P25519, super::P256, crate::curves::ecdsa::ORDER] {
        let m = number(modulus.words);
        let powers = (0..255).map(|bit| BigInt::from(1) << bit);
        let edges = powers.flat_map(|power| [&m - &power, &power + 1, power]);
        let others = (0..ROUNDS / 5).map(|_| below(rng, &m));
        for x in edges.chain(others) {
            assert_eq!(Some(number(modulus.invert(&words(&x)))), x.modinv(&m));
            for y in [&m - 1, &m - &x, x.clone()] {
                assert_eq!(number(modulus.add(&words(&x), &words(&y))), (&x + &y) % &m);
                for x in [words(&x), [!0; 4]] {
                    let product = number(modulus.multiply(&x, &words(&y)));
                    assert!(product < m && (product << 256) % &m == number(x) * &y % &m);
                }
            }
        }
        assert_eq!(modulus.invert(&[0; 4]), [0; 4]);
    }
}
