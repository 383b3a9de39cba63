//! Montgomery multiplication, `x * y / R mod p` with R = B^N, by table reduction.
//!
//! # Method
//!
//! **Products.** A column sum is two doubles. `high` starts where doubles are 1/B apart, so
//! `new = fma(x, y, high)` adds the upper digit of `x * y`, and `fma(x, y, high - new)` is exactly
//! the lower digit, which goes to `low`.
//!
//! **Reduction.** Each of the N-1 lowest limbs of the product is a *multiplier* `t[i]`. It is
//! replaced by `t[i]` times row i of a table, B^i / B^(N-1) mod p, added from column N-1 (the
//! *pivot*) upwards. Row N-1 is p itself, and its multiplier is chosen to clear the pivot: one
//! ordinary Montgomery step, which removes the last factor B.
//!
//! **Pairs.** Two rows cost one product (Winograd). With `m0` and `m1` their limbs in one column,
//!
//! ```text
//! (t0 + m1 + X)(t1 + m0 + X) = t0*m0 + t1*m1 + (t0 + X)(t1 + X) + (m0 + X)(m1 + X) - X^2
//! ```
//!
//! The sum of the third terms, the *excess*, is the same in every column. That of the last two is
//! fixed by the key, and is cancelled by the column's *correction*. The *offset* X keeps every such
//! product between two powers of two where doubles are 1/B apart. So a plain multiplication
//! rounds it to its upper digit, and its bit pattern can be added to that of `high` as an integer.
//! `high` wraps meanwhile, but excess and correction take out all that does not belong, exponent
//! bits included.
//!
//! **Carries.** A column's `low`, times B, has the weight of the `high` of the column before, and a
//! limb is made from their sum. `high` starts at a *bias* b and `low` at -b/B, so the two cancel
//! there. For the same reason a correction needs no `low`, nor the excess: each gives its quotient
//! by B to its own `high`, and its remainder to the `high` before. Only the pivot takes them whole.
//!
//! # Bounds
//!
//! Rounding is to nearest. Operands are below 64p in magnitude, and their digits at most B/2 +
//! `SLACK`. Call the largest product of two limbs, 1/4, a *unit*, and the largest digit a *half*.
//! `SLACK` and the roundings move no count below by even 0.001. `BOUNDS` checks the inequalities.
//!
//! 1. The bias is 23/16 of the power of two above which doubles are 1/B apart. So `high` keeps its
//!    spacing while its sum is below **56 units** at B = 2^47, and **112** at 2^46. Then
//!    `high - new` is exact, and what a product loses is at most one half.
//! 2. Any sum of digits is exact up to 2^53: **128 halves** at 2^47, **256** at 2^46. Beside its
//!    bias, that leaves `low` **36 halves** and **72**.
//! 3. A column of the product has at most N terms, counting a doubled one twice: N units, N halves.
//! 4. Each factor of a pair is within 1 of X, and exact. (X - 1)^2 and (X + 1)^2 lie between 2^52 / B
//!    and 2^53 / B, so a pair, too, loses at most one half.
//! 5. When it is next read as a double, `high` holds the true terms, N of the product and N of the
//!    table, and remainders of 2 units from a correction and 4 from the excess: **2N + 6 units**,
//!    which is 50 < 56, 74 < 112 and 98 < 112.
//! 6. `low` takes N halves from the product and N/2 from the pairs: **1.5N halves**, which is
//!    33 < 36, 51 < 72 and 69 < 72. The pivot's then loses its bias, and takes N/2 each from its
//!    correction and the excess. With what the column before carries in, no limb is made from more
//!    than **3.5N halves**, which is 77 < 128, 119 < 256 and 161 < 256.
//! 7. A new digit is a remainder of at most B/2 plus a quotient of at most 2^53 / B <= `SLACK`.
//!    The last multiplier is the remainder of a limb times -1/p mod B, which is below 2^51.
//! 8. Rows below N-1 are at most p/2 + 1 or so, being a row plus at most B/2 times p, over B. So a
//!    result is at most |x*y| / R + (N + 1) p/4. R exceeds 2^10 p, so that is below 4p + 12p =
//!    **16p**. The sum of two results is an operand again, and 64p leaves the top digit below B/2.

#[cfg(test)]
mod tests;

use super::lanes::{LANES, Lanes};
use super::limbs::{self, Carry, Column, Number, ROUNDER, SLACK, base};
use crate::rsa::digits::{self, EXCESS_BITS, digit_bits, prime_bits};
use std::arch::global_asm;
use std::ffi::c_void;
use std::mem::offset_of;

/// Operands are below this multiple of p in magnitude.
pub const OPERAND_LIMIT: usize = 64;
/// Results are below this multiple of p in magnitude.
pub const RESULT_LIMIT: usize = 16;

/// Four odd moduli, one per lane, and the working space to multiply under them. All zeros is
/// valid, and computes nonsense until `build_table`. The assembly relies on the order of the fields.
#[repr(C)]
pub struct Modulus<const N: usize> {
    constants: Constants,
    multipliers: Number<N>,
    /// The `high` of each column's, from the pivot upwards, as a wrapping integer.
    corrections: [Lanes; N],
    /// The limbs of the rows plus X, in the order in which they are read: see `pair_index`.
    table: [[Lanes; N]; N],
    /// The `low` of each correction, while the table is built.
    correction_lows: [Lanes; N],
}

#[repr(C)]
struct Constants {
    bias: Lanes,
    /// That of `high` plus that of `low`.
    both_biases: Lanes,
    base: Lanes,
    /// 1/B.
    unit: Lanes,
    /// X.
    offset: Lanes,
    rounder: Lanes,
    two: Lanes,
    /// -1/p mod B, as a digit.
    negated_inverse: Lanes,
    /// The `low` of the pivot's correction, less the bias of `low`.
    pivot_correction: Lanes,
    /// Working space: its `high` and its `low`.
    excess: [Lanes; 2],
}

/// The assembly adds the table to the pivot and the next column singly, and to the rest in blocks.
const SINGLES: usize = 2;
const BLOCK: usize = 4;

global_asm!(
    include_str!("product.s"),
    include_str!("montgomery.s"),
    bias = const offset_of!(Constants, bias),
    both_biases = const offset_of!(Constants, both_biases),
    base = const offset_of!(Constants, base),
    unit = const offset_of!(Constants, unit),
    offset = const offset_of!(Constants, offset),
    rounder = const offset_of!(Constants, rounder),
    two = const offset_of!(Constants, two),
    negated_inverse = const offset_of!(Constants, negated_inverse),
    pivot_correction = const offset_of!(Constants, pivot_correction),
    excess = const offset_of!(Constants, excess),
    multipliers = const size_of::<Constants>(),
);

#[allow(improper_ctypes, reason = "only pointers to vectors are passed")]
unsafe extern "sysv64" {
    #[link_name = "manyshake_rsa_multiply"]
    pub fn multiply(x: *mut Lanes, y: *const Lanes, modulus: *mut c_void, bytes: usize);
    #[link_name = "manyshake_rsa_square"]
    pub fn square(x: *mut Lanes, y: *const Lanes, modulus: *mut c_void, bytes: usize);
}

impl<const N: usize> Modulus<N> {
    const OFFSET: f64 = if digit_bits(N) == 47 { 6.75 } else { 10.0 };
    /// Where `high` starts in the assembly.
    const BIAS: f64 = (23 << (48 - digit_bits(N))) as f64;

    const BOUNDS: () = {
        let (units, halves) = (1 << (53 - digit_bits(N)), 1 << (54 - digit_bits(N)));
        assert!(2 * N + 6 < units * 7 / 8 && 3 * N / 2 < halves * 9 / 32);
        assert!(7 * N / 2 < halves && halves / 2 <= SLACK as usize);
        let (least, most) = (Self::OFFSET - 1.001, Self::OFFSET + 1.001);
        assert!(least * least > (units / 2) as f64 && most * most < units as f64);
        let spare = 1u128 << (N * digit_bits(N) - prime_bits(N));
        let from_product = ((OPERAND_LIMIT * OPERAND_LIMIT) as u128).div_ceil(spare) as usize;
        assert!(from_product + (N + 2).div_ceil(4) <= RESULT_LIMIT);
        assert!(2 * OPERAND_LIMIT as u128 <= spare);
        assert!(2 * RESULT_LIMIT <= OPERAND_LIMIT && RESULT_LIMIT + 2 <= 1 << EXCESS_BITS);
        assert!(N > SINGLES + BLOCK && (N - SINGLES).is_multiple_of(BLOCK));
    };

    /// Builds the table for four odd moduli of `prime_bits(N)` bits, given as digits.
    #[target_feature(enable = "avx2,fma")]
    pub fn build_table(&mut self, moduli: [&[i64]; LANES]) {
        let inverses =
            moduli.map(|p| digits::negated_inverse(p[0] as u64, digit_bits(N)) as i64 as f64);
        self.constants = Constants {
            bias: Lanes::splat(Self::BIAS),
            both_biases: Lanes::splat(Self::BIAS - Self::BIAS / base(N)),
            base: Lanes::splat(base(N)),
            unit: Lanes::splat(1.0 / base(N)),
            offset: Lanes::splat(Self::OFFSET),
            rounder: Lanes::splat(ROUNDER),
            two: Lanes::splat(2.0),
            negated_inverse: Lanes::new(inverses),
            pivot_correction: Lanes::ZERO,
            excess: [Lanes::ZERO; 2],
        };
        [self.corrections, self.correction_lows] = [[Lanes::ZERO; N]; 2];

        // Each row is the next one divided by B, with 1 in place of the last.
        let p: Number<N> = limbs::from_digits(moduli);
        let (mut odd, mut even) = (
            p,
            limbs::from_digits([&digits::single_bit::<N>(0)[..]; LANES]),
        );
        for pair in (0..N / 2).rev() {
            self.divide_by_base(&mut even, &p);
            self.set_pair(pair, [&even, &odd]);
            self.divide_by_base(&mut even, &p);
            odd = even;
        }
        self.carry_corrections();
    }

    /// For the assembly, which stays within its arguments for any `N` that `BOUNDS` accepts.
    pub fn as_ptr(&mut self) -> *mut c_void {
        let () = Self::BOUNDS;
        (&raw mut *self).cast()
    }

    /// One Montgomery step: adds the multiple of `p` that clears the lowest limb, and drops it.
    #[target_feature(enable = "avx2,fma")]
    fn divide_by_base(&self, x: &mut Number<N>, p: &Number<N>) {
        let Constants {
            negated_inverse,
            rounder,
            ..
        } = self.constants;
        let whole = x[0].mul_add(negated_inverse, rounder) - rounder;
        let multiplier = x[0].mul_add(negated_inverse, Lanes::ZERO - whole);
        let mut carry = Carry::<N>::ZERO;
        for j in 0..N {
            let mut column = Column::from_limb(x[j]);
            column.add_product(multiplier, p[j]);
            x[j.saturating_sub(1)] = carry.next_limb(column);
        }
        x[N - 1] = carry.total();
    }

    /// Stores rows `2 * pair` and `2 * pair + 1`, and adds their share to the corrections.
    #[target_feature(enable = "avx2,fma")]
    fn set_pair(&mut self, pair: usize, [even, odd]: [&Number<N>; 2]) {
        let offset = self.constants.offset;
        let table = self.table.as_flattened_mut().as_chunks_mut().0;
        let corrections = self.corrections.iter_mut().zip(&mut self.correction_lows);
        for (j, (high, low)) in corrections.enumerate() {
            let entry = &mut table[Self::pair_index(pair, j)];
            if j == 0 && pair == N / 2 - 1 {
                // The pivot takes these two singly.
                *entry = [even[j], odd[j]];
                continue;
            }
            let [m0, m1] = [even[j] + offset, odd[j] + offset];
            *entry = [m0, m1];
            let rounded = m0 * m1;
            *high = high.sub_bits(rounded.sub_bits(offset * offset));
            *low = *low - m0.mul_add(m1, Lanes::ZERO - rounded);
        }
    }

    /// Moves the `low` of each correction to the `high`s, once every pair is set.
    #[target_feature(enable = "avx2,fma")]
    fn carry_corrections(&mut self) {
        let Constants {
            bias, base, unit, ..
        } = self.constants;
        self.constants.pivot_correction = bias.mul_add(unit, self.correction_lows[0]);
        // Near the bias, adding a value adds this to the bit pattern.
        let bits = |value: Lanes| (bias + value).sub_bits(bias);
        for j in 1..N {
            let low = self.correction_lows[j] * base;
            let quotient = low.round();
            let [before, own] = [self.corrections[j - 1], self.corrections[j]];
            self.corrections[j - 1] = before.add_bits(bits(low - quotient));
            // The excess, which is subtracted, holds the bias twice.
            self.corrections[j] = own
                .add_bits(bits(quotient * unit))
                .add_bits(bias)
                .add_bits(bias);
        }
    }

    /// Where a pair of rows has its limbs of one column: by block, then pair, then column.
    fn pair_index(pair: usize, column: usize) -> usize {
        let (first, width) = match column.checked_sub(SINGLES) {
            None => (column, 1),
            Some(beyond) => (column - beyond % BLOCK, BLOCK),
        };
        first * N / 2 + pair * width + column - first
    }
}
