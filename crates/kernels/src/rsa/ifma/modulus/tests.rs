//! The arithmetic at its bounds, against num-bigint: on the model, and on the real instructions
//! where the CPU has them.

use super::*;
use crate::rsa::digits::{self, Digits};
use crate::rsa::ifma::Model;
use crate::rsa::ifma::lanes::DIGIT_MASK;
use fastrand::Rng;
use num_bigint::BigUint;

type Number<V, const BLOCKS: usize> = [Block<V>; BLOCKS];

macro_rules! everywhere {
    ($check:ident) => {{
        everywhere!($check, Model);
        #[cfg(target_arch = "x86_64")]
        if crate::rsa::ifma::avx512::detect().is_some() {
            everywhere!($check, crate::rsa::ifma::avx512::Zmm);
        }
    }};
    ($check:ident, $lanes:ty) => {
        $check::<$lanes, 2, 22>();
        $check::<$lanes, 3, 34>();
        $check::<$lanes, 4, 46>();
    };
}

#[test]
fn the_multiplications_ignore_upper_bits_of_factors_and_wrap_sums() {
    fn check<V: Lanes, const BLOCKS: usize, const N: usize>() {
        // (2^52 - 1)^2 = (2^52 - 2) * 2^52 + 1.
        let ones = V::splat(u64::MAX);
        assert_eq!(ones.add_low(ones, ones).to_array(), [0; LANES]);
        assert_eq!(
            ones.add_high(ones, ones).to_array(),
            [DIGIT_MASK - 2; LANES]
        );
    }
    everywhere!(check);
}

/// Montgomery's result is one exact number, not only a residue.
#[test]
fn extreme_operands_are_exact_under_extreme_moduli() {
    fn check<V: Lanes, const BLOCKS: usize, const N: usize>() {
        let mut rng = Rng::with_seed(1);
        let moduli = extreme_moduli(prime_bits(N), &mut rng);
        let mut modulus = load::<V, BLOCKS, N>(&moduli);
        let radix = bit(BLOCKS * BLOCK * DIGIT_BITS);
        let inverses = moduli
            .each_ref()
            .map(|p| &radix - p.modinv(&radix).unwrap());
        let each_lane = moduli.each_ref().map(|p| extreme_operands(p, &mut rng));
        let operands: Vec<Number<V, BLOCKS>> = (0..each_lane[0].len())
            .map(|i| number(each_lane.each_ref().map(|operands| &operands[i])))
            .collect();
        let check = |result: &Number<V, BLOCKS>, x, y| {
            for (lane, (p, inverse)) in moduli.iter().zip(&inverses).enumerate() {
                let product = value(x, lane) * value(y, lane);
                let expected = (&product * inverse % &radix * p + product) / &radix;
                assert_eq!(value(result, lane), expected);
                assert!(expected < p * 2u8);
            }
        };
        for x in &operands {
            let mut square = *x;
            Arithmetic::<N>::square(&mut *modulus, &mut square);
            check(&square, x, x);
            for y in &operands {
                let mut product = *x;
                Arithmetic::<N>::multiply(&mut *modulus, &mut product, y);
                check(&product, x, y);
            }
        }
    }
    everywhere!(check);
}

#[test]
fn sums_carry_and_digits_regroup_without_loss() {
    fn check<V: Lanes, const BLOCKS: usize, const N: usize>() {
        let mut rng = Rng::with_seed(2);
        let values = extreme_moduli(prime_bits(N), &mut rng);
        let (modulus, digits) = (
            load::<V, BLOCKS, N>(&values),
            values.each_ref().map(narrow::<N>),
        );
        let x = Arithmetic::<N>::number(&*modulus, |lane| &digits[lane]);
        for y in [x, Arithmetic::<N>::single_bit(&*modulus, 0)] {
            let sum = Arithmetic::<N>::sum(&*modulus, &x, &y);
            for (lane, expected) in values.iter().enumerate() {
                let expected = expected + value(&y, lane);
                assert_eq!(value(&sum, lane), expected);
                assert_eq!(modulus.digits(&sum, lane), narrow::<N>(&expected));
            }
        }
    }
    everywhere!(check);
}

#[test]
fn each_lane_selects_its_own_entry() {
    fn check<V: Lanes, const BLOCKS: usize, const N: usize>() {
        let mut rng = Rng::with_seed(3);
        let mut digit = |_| V::new(from_fn(|_| rng.u64(..=DIGIT_MASK)));
        let table: [Number<V, BLOCKS>; 1 << WINDOW] = from_fn(|_| from_fn(|_| from_fn(&mut digit)));
        for first in 0..table.len() {
            let indices: [usize; LANES] = from_fn(|lane| (first + 3 * lane) % table.len());
            let mut chosen = table[0];
            select(&mut chosen, &table, &V::new(indices.map(|i| i as u64)));
            for (lane, index) in indices.into_iter().enumerate() {
                assert_eq!(value(&chosen, lane), value(&table[index], lane));
            }
        }
    }
    everywhere!(check);
}

/// The least, the greatest, two whose lower halves make -1/p all ones or 1, and some with runs.
fn extreme_moduli(bits: usize, rng: &mut Rng) -> [BigUint; LANES] {
    let top = bit(bits - 1);
    let fixed = [
        BigUint::ZERO,
        &top - 1u8,
        &top - bit(bits / 2),
        bit(bits / 2) - 1u8,
    ];
    from_fn(|lane| {
        let rest = fixed
            .get(lane)
            .cloned()
            .unwrap_or_else(|| runs(bits - 1, rng));
        rest | &top | bit(0)
    })
}

/// Up to the limit of 256p. Under the least modulus 1 times 1 makes nearly all bits of the
/// multipliers ones, and multiples of p make carries run the whole length.
fn extreme_operands(p: &BigUint, rng: &mut Rng) -> Vec<BigUint> {
    let bits = p.bits() as usize + 7;
    let mut operands = vec![BigUint::ZERO, bit(0), p - 1u8, p.clone(), p + 1u8];
    operands.extend([(p << 8) - 1u8, bit(bits) - 1u8, bit(bits - 1)]);
    operands.extend((0..8).map(|_| runs(bits, rng)));
    operands
}

/// A number whose digits are mostly those at which a carry starts, runs on or stops.
fn runs(bits: usize, rng: &mut Rng) -> BigUint {
    let number = (0..bits.div_ceil(DIGIT_BITS)).fold(BigUint::ZERO, |number, _| {
        let random = rng.u64(..=DIGIT_MASK);
        let digits = [
            0,
            1,
            DIGIT_MASK / 2 + 1,
            DIGIT_MASK - 1,
            DIGIT_MASK,
            DIGIT_MASK,
            random,
        ];
        (number << DIGIT_BITS) + rng.choice(digits).unwrap()
    });
    number % bit(bits)
}

fn load<V: Lanes, const BLOCKS: usize, const N: usize>(
    moduli: &[BigUint; LANES],
) -> Box<Modulus<V, BLOCKS>> {
    // SAFETY: all zeros is a valid `Modulus`, and `everywhere` has checked the CPU.
    let mut modulus = unsafe { Box::<Modulus<V, BLOCKS>>::new_zeroed().assume_init() };
    let digits = moduli.each_ref().map(narrow::<N>);
    Arithmetic::<N>::load(&mut *modulus, |lane| &digits[lane]).unwrap();
    modulus
}

fn bit(exponent: usize) -> BigUint {
    BigUint::from(1u8) << exponent
}

fn narrow<const N: usize>(x: &BigUint) -> Digits<N> {
    digits::from_be_bytes(&x.to_bytes_be())
}

fn number<V: Lanes, const BLOCKS: usize>(lanes: [&BigUint; LANES]) -> Number<V, BLOCKS> {
    let digit = |x: &BigUint, i| u64::try_from((x >> (i * DIGIT_BITS)) % bit(DIGIT_BITS)).unwrap();
    from_fn(|k| from_fn(|i| V::new(lanes.map(|x| digit(x, k * BLOCK + i)))))
}

/// Fails if a digit is too large, since a multiplication would not see its upper bits.
fn value<V: Lanes, const BLOCKS: usize>(x: &Number<V, BLOCKS>, lane: usize) -> BigUint {
    let digits = x.as_flattened().iter().map(|digit| digit.to_array()[lane]);
    digits.rfold(BigUint::ZERO, |sum, digit| {
        assert!(digit <= DIGIT_MASK);
        (sum << DIGIT_BITS) + digit
    })
}
