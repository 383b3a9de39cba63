//! Constant-time scalar arithmetic for the edges of a signature: key set-up, bytes in, full
//! reduction, recombination and bytes out.
//!
//! A number has `N` digits in base B = 2^`digit_bits(N)`. Those are the digits of `avx2`, and `ifma`
//! regroups them.

use std::array::from_fn;
use std::hint::black_box;

/// One integer as digits in [0, B), least significant first.
pub type Digits<const N: usize> = [i64; N];

/// The widest digit that the bounds in `avx2::modulus` allow for numbers of this many digits.
pub const fn digit_bits(digits: usize) -> usize {
    if digits <= 22 { 47 } else { 46 }
}

/// The length of the primes that are held in this many digits.
pub const fn prime_bits(digits: usize) -> usize {
    digits * digit_bits(digits) / 512 * 512
}

/// `canonical` takes values below 2^`EXCESS_BITS` * p in magnitude.
pub const EXCESS_BITS: usize = 5;

/// Reads a big-endian number below B^N.
pub fn from_be_bytes<const N: usize>(bytes: &[u8]) -> Digits<N> {
    let word = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(0, |word, &byte| word << 8 | u64::from(byte))
    };
    let mut next = regroup(bytes.rchunks(8).map(word), 64, digit_bits(N));
    from_fn(|_| next() as i64)
}

/// Reads a number in `digits` of `from` bits. Each call of the result gives its next `to` bits,
/// least significant first.
#[inline]
pub fn regroup(
    mut digits: impl Iterator<Item = u64>,
    from: usize,
    to: usize,
) -> impl FnMut() -> u64 {
    let (mut pending, mut pending_bits) = (0, 0);
    move || {
        while pending_bits < to {
            pending |= u128::from(digits.next().unwrap_or(0)) << pending_bits;
            pending_bits += from;
        }
        let digit = pending as u64 & ((1 << to) - 1);
        (pending, pending_bits) = (pending >> to, pending_bits - to);
        digit
    }
}

/// 2^`exponent`, which must be below B^N.
pub fn single_bit<const N: usize>(exponent: usize) -> Digits<N> {
    let mut digits = [0; N];
    digits[exponent / digit_bits(N)] = 1 << (exponent % digit_bits(N));
    digits
}

/// 2^`exponent` mod `p`, for an exponent of at least `prime_bits(N)`.
pub fn power_of_two<const N: usize>(exponent: usize, p: &Digits<N>) -> Digits<N> {
    let start = prime_bits(N) - 1;
    (start..exponent).fold(single_bit(start), |value, _| {
        subtract_if_possible(&propagate(|i| value[i] << 1).0, |i| p[i])
    })
}

/// Reduces a value with signed, oversized digits to [0, p): adds 32p, then tries to subtract
/// 32p, 16p, ..., p.
pub fn canonical<const N: usize>(x: &[i64; N], p: &Digits<N>) -> Digits<N> {
    let (positive, _) = propagate(|i| x[i] + (p[i] << EXCESS_BITS));
    (0..=EXCESS_BITS).rev().fold(positive, |value, shift| {
        subtract_if_possible(&value, |i| p[i] << shift)
    })
}

/// -1/`odd` mod 2^`bits`, for fewer than 64 bits.
pub fn negated_inverse(odd: u64, bits: usize) -> u64 {
    // An odd number is its own inverse mod 8, and each Newton step doubles the correct bits.
    let step = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(x)));
    (0..5).fold(odd, step).wrapping_neg() & ((1 << bits) - 1)
}

/// Writes `a * b + c`, big-endian, to `out`.
pub fn mul_add_to_be_bytes<const N: usize>([a, b, c]: [&Digits<N>; 3], out: &mut [u8]) {
    let wide = |digit: i64| u128::from(digit as u64);
    let column = |k: usize| {
        let terms = k.saturating_sub(N - 1)..N.min(k + 1);
        let products: u128 = terms.map(|i| wide(a[i]) * wide(b[k - i])).sum();
        products + c.get(k).copied().map_or(0, wide)
    };
    // Column k has weight B^k: it joins the sum at the byte that holds that bit.
    let (mut sum, mut k) = (0, 0);
    for (index, byte) in out.iter_mut().rev().enumerate() {
        if k * digit_bits(N) / 8 == index {
            sum += column(k) << (k * digit_bits(N) % 8);
            k += 1;
        }
        (*byte, sum) = (sum as u8, sum >> 8);
    }
}

/// The difference, or `value` if that would be negative.
fn subtract_if_possible<const N: usize>(
    value: &Digits<N>,
    subtrahend: impl Fn(usize) -> i64,
) -> Digits<N> {
    let (difference, negative) = propagate::<N>(|i| value[i] - subtrahend(i));
    // Were the compiler to see that this is a mask, it could turn it into a branch.
    let keep = black_box(negative);
    from_fn(|i| (value[i] & keep) | (difference[i] & !keep))
}

/// Propagates carries. The second result is -1 if the value is negative, and 0 otherwise.
fn propagate<const N: usize>(digit: impl Fn(usize) -> i64) -> (Digits<N>, i64) {
    let mut carry = 0;
    let digits = from_fn(|i| {
        let sum = digit(i) + carry;
        carry = sum >> digit_bits(N);
        sum & ((1 << digit_bits(N)) - 1)
    });
    (digits, carry)
}
