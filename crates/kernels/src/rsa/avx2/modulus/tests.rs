//! The arithmetic at its bounds, against num-bigint.

use super::*;
use crate::rsa::arithmetic::Arithmetic;
use crate::rsa::avx2::detect;
use crate::rsa::digits::Digits;
use fastrand::Rng;
use num_bigint::{BigInt, Sign};
use std::array::from_fn;

/// Runs a check, compiled for AVX2 and FMA, at every size.
macro_rules! at_every_size {
    ($check:ident) => {{
        assert!(detect().is_some(), "this test needs AVX2 and FMA");
        // SAFETY: the CPU was checked above.
        unsafe {
            $check::<22>();
            $check::<34>();
            $check::<46>();
        }
    }};
}

#[test]
fn extreme_operands_are_exact_under_extreme_moduli() {
    at_every_size!(check_extreme_operands);
}

#[test]
fn columns_are_exact_with_operands_multipliers_and_table_all_extreme() {
    at_every_size!(check_full_columns);
}

#[test]
fn the_ends_of_the_result_range_reduce_fully() {
    at_every_size!(check_canonical);
}

#[target_feature(enable = "avx2,fma")]
fn check_extreme_operands<const N: usize>() {
    let mut rng = Rng::with_seed(1);
    let moduli = extreme_moduli::<N>(&mut rng);
    let mut modulus = load::<N>(&moduli);
    let top = |p: &BigInt| i64::try_from((p * OPERAND_LIMIT) >> ((N - 1) * digit_bits(N)));
    // Odd digits lose the most in rounding, and the limit itself is even.
    let operands = signs::<N>(20, &mut rng)
        .into_iter()
        .enumerate()
        .map(|(index, signs)| {
            number::<N>(moduli.each_ref().map(|p| {
                let (top, rest) = (top(p).unwrap() - 1, largest::<N>() - index as i64 % 2);
                from_fn(|i| signs[i] * if i == N - 1 { top } else { rest })
            }))
        });
    let operands: Vec<_> = operands.collect();
    let check = |result: &Number<N>, x: &Number<N>, y: &Number<N>| {
        for (lane, p) in moduli.iter().enumerate() {
            let [result, x, y] = [result, x, y].map(|x| limbs::to_digits(x, lane));
            assert!(result.iter().all(|digit| digit.abs() <= largest::<N>()));
            assert!(value(&result).magnitude() < (p * RESULT_LIMIT).magnitude());
            let difference = (value(&result) << (N * digit_bits(N))) - value(&x) * value(&y);
            assert_eq!(difference % p, BigInt::ZERO);
        }
    };
    for x in &operands {
        let mut square = *x;
        modulus.square(&mut square);
        check(&square, x, x);
        for y in &operands {
            let mut product = *x;
            modulus.multiply(&mut product, y);
            check(&product, x, y);
        }
    }
}

/// No real modulus has a table of extreme limbs, so one is put in. The result must then be the
/// upper part of the product plus the multipliers times those rows, over B.
#[target_feature(enable = "avx2,fma")]
fn check_full_columns<const N: usize>() {
    let mut rng = Rng::with_seed(2);
    let moduli = extreme_moduli::<N>(&mut rng);
    let (mut modulus, patterns) = (load::<N>(&moduli), signs::<N>(2, &mut rng));
    for row_signs in &patterns {
        let rows: [[i64; N]; N] =
            from_fn(|i| from_fn(|_| row_signs[i] * (largest::<N>() - rng.i64(0..1 << 30))));
        let mut lanes = rows.map(|row| number([row; LANES]));
        lanes[N - 1] = number(moduli.each_ref().map(balanced));
        [modulus.corrections, modulus.correction_lows] = [[Lanes::ZERO; N]; 2];
        for (pair, [even, odd]) in lanes.as_chunks().0.iter().enumerate() {
            modulus.set_pair(pair, [even, odd]);
        }
        modulus.carry_corrections();
        for (multiplier_signs, sign) in patterns.iter().flat_map(|x| [(x, 1), (x, -1)]) {
            let (x, y, multipliers) = operands_with_multipliers::<N>(sign, multiplier_signs);
            let lower = value(&from_fn::<_, N, _>(|i| {
                multipliers.get(i).copied().unwrap_or(0)
            }));
            let upper = (value(&x) * value(&y) - lower) >> ((N - 1) * digit_bits(N));
            let added: BigInt = multipliers
                .iter()
                .zip(&rows)
                .map(|(t, row)| value(row) * t)
                .sum();

            let mut result = number([x; LANES]);
            modulus.multiply(&mut result, &number([y; LANES]));
            for (lane, p) in moduli.iter().enumerate() {
                let result = value(&limbs::to_digits(&result, lane)) << digit_bits(N);
                assert_eq!((result - &upper - &added) % p, BigInt::ZERO);
            }
        }
    }
}

/// Operands whose digits are within 0.1 % of the limit, as are the N-1 lowest of their product,
/// which are returned too. All terms of the product have the given sign.
fn operands_with_multipliers<const N: usize>(
    sign: i64,
    multiplier_signs: &[i64; N],
) -> ([i64; N], [i64; N], Vec<i64>) {
    // Taking 2 from y[i] adds 2 * SHORTFALL to digit i of the product, modulo B.
    const SHORTFALL: i64 = 4097;
    let half = 1i64 << (digit_bits(N) - 1);
    let (x, mut y) = ([half - SHORTFALL; N], [half - 1; N]);
    let product_digit = |y: &[i64; N], i: usize| balanced::<N>(&(value(&x) * value(y)))[i];
    for i in 0..N - 1 {
        let wanted = sign * multiplier_signs[i] * (half - (1 << 20));
        y[i] -= (wanted - product_digit(&y, i)).rem_euclid(2 * half) / (2 * SHORTFALL) * 2;
    }
    let multipliers: Vec<_> = (0..N - 1).map(|i| sign * product_digit(&y, i)).collect();
    assert!(
        multipliers
            .iter()
            .chain(&y)
            .all(|digit| digit.abs() > half - half / 1000)
    );
    (x, y.map(|digit| sign * digit), multipliers)
}

#[target_feature(enable = "avx2,fma")]
fn check_canonical<const N: usize>() {
    let limit = RESULT_LIMIT as i64;
    for p in extreme_moduli::<N>(&mut Rng::with_seed(3)) {
        for (multiple, extra) in (-limit..=limit).flat_map(|k| [(k, -1), (k, 0), (k, 1)]) {
            let x = balanced(&(&p * multiple + extra));
            let reduced = digits::canonical(&x, &unsigned::<N>(&p));
            assert_eq!(reduced, unsigned(&((&p + extra) % &p)));
        }
    }
}

/// The least, the greatest, one with every digit near B/2, and a random one.
fn extreme_moduli<const N: usize>(rng: &mut Rng) -> [BigInt; LANES] {
    let top_bit = BigInt::from(1) << (prime_bits(N) - 1);
    let halves = value(&[(1 << (digit_bits(N) - 1)) - 1; N]);
    let random = value::<N>(&from_fn(|_| rng.i64(0..)));
    [BigInt::ZERO, &top_bit - 1, halves, random]
        .map(|p| (p % &top_bit + &top_bit) | BigInt::from(1))
}

/// All plus, all minus, alternating, and some at random.
fn signs<const N: usize>(random: usize, rng: &mut Rng) -> Vec<[i64; N]> {
    let mut patterns = vec![[1; N], [-1; N], from_fn(|i| [1, -1][i % 2])];
    patterns.extend((0..random).map(|_| from_fn(|_| if rng.bool() { 1 } else { -1 })));
    patterns
}

#[target_feature(enable = "avx2,fma")]
fn load<const N: usize>(moduli: &[BigInt; LANES]) -> Box<Modulus<N>> {
    // SAFETY: all zeros is a valid `Modulus`.
    let mut modulus = unsafe { Box::<Modulus<N>>::new_zeroed().assume_init() };
    modulus.build_table(
        moduli
            .each_ref()
            .map(unsigned::<N>)
            .each_ref()
            .map(|p| &p[..]),
    );
    modulus
}

fn largest<const N: usize>() -> i64 {
    (1 << (digit_bits(N) - 1)) + SLACK as i64
}

/// Exactly these digits, with no carrying.
fn number<const N: usize>(lanes: [[i64; N]; LANES]) -> Number<N> {
    from_fn(|i| Lanes::new(lanes.map(|digits| digits[i] as f64 / base(N))))
}

fn value<const N: usize>(digits: &[i64; N]) -> BigInt {
    digits
        .iter()
        .rfold(BigInt::ZERO, |sum, digit| (sum << digit_bits(N)) + digit)
}

fn unsigned<const N: usize>(x: &BigInt) -> Digits<N> {
    assert_ne!(x.sign(), Sign::Minus);
    digits::from_be_bytes(&x.to_bytes_be().1)
}

/// The N lowest digits of `x`, each in [-B/2, B/2).
fn balanced<const N: usize>(x: &BigInt) -> [i64; N] {
    let half = 1i64 << (digit_bits(N) - 1);
    let (shifted, mask) = (x + value(&[half; N]), BigInt::from(2 * half - 1));
    from_fn(|i| i64::try_from((&shifted >> (i * digit_bits(N))) & &mask).unwrap() - half)
}
