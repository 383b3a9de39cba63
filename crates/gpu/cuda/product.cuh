// The schoolbook product, one word of the multiplier at a time.

#pragma once

#include "number.cuh"

// One thread's share of a running sum: `even + stray + 2^32 * odd`.
//
// A wide multiply-add needs an aligned pair of registers, so the products of the even words and
// of the odd words are summed apart, and the two sums swap roles at each shift. Carries out of a
// thread's L words stay with it until `settle`. A row adds less than 2 * 2^(32 (L + 1)) and a
// shift divides by 2^32 and adds less than 2^(32 L), so a share stays below 4 * 2^(32 L) between
// rows and no top word overflows.
GROUP struct Sum {
    u32 even[L + 1], odd[L + 1], stray;

    // Adds x * factor. Afterwards `even[0]` is the lowest word of this share.
    INLINE void add_first_row(const Number<T, L> &x, u32 factor) {
        add_cc(even[0], stray);
        madc_cc(odd[0], odd[1], x.word[1], factor);
        finish_chain(odd, x.word + 1, factor);
        mad_cc(even[0], even[1], x.word[0], factor);
        finish_chain(even, x.word, factor);
    }

    // Adds x * factor, after `add_first_row`.
    INLINE void add_second_row(const Number<T, L> &x, u32 factor) {
        mad_cc(even[0], even[1], x.word[0], factor);
        finish_chain(even, x.word, factor);
        mad_cc(odd[0], odd[1], x.word[1], factor);
        finish_chain(odd, x.word + 1, factor);
    }

    // The lowest word of the next thread. The last thread gets that of the whole sum.
    INLINE u32 word_above() const { return from_rank<T>(even[0], rank<T>() + 1); }

    // Drops the lowest word, and puts `incoming` on top.
    INLINE void shift(u32 incoming) {
        const Sum old = *this;
        stray = old.even[1];
        UNROLLED for (int i = 0; i <= L; i++) {
            even[i] = old.odd[i];
            odd[i] = i + 2 <= L ? old.even[i + 2] : 0;
        }
        add_cc(odd[L - 2], incoming);
        addc(odd[L - 1], 0);
    }

    // After a shift: writes the sum modulo R to `x`, and returns the sum divided by R.
    INLINE u32 settle(Number<T, L> &x) {
        add_cc(even[0], stray);
        UNROLLED for (int i = 1; i < L; i++) addc_cc(even[i], odd[i - 1]);
        addc(even[L], odd[L - 1]);
        UNROLLED for (int i = 0; i < L; i++) x.word[i] = even[i];

        const u32 from_below = from_rank<T>(even[L], rank<T>() + T - 1);
        const u32 from_last = from_rank<T>(even[L], T - 1);
        return from_last + add(x, {{rank<T>() == 0 ? 0 : from_below}});
    }

  private:
    static INLINE void finish_chain(u32 (&sum)[L + 1], const u32 *words, u32 factor) {
        UNROLLED for (int i = 2; i < L; i += 2) madc_cc(sum[i], sum[i + 1], words[i], factor);
        addc(sum[L], 0);
    }
};

GROUP struct Wide {
    Number<T, L> low, high;
};

// x * y + z.
GROUP INLINE Wide<T, L> multiply_add(const Number<T, L> &x, const Number<T, L> &y,
                                     const Number<T, L> &z) {
    Wide<T, L> result = {};
    Sum<T, L> sum = {};
    UNROLLED for (int i = 0; i < L; i++) sum.even[i] = z.word[i];
    ROLLED for (u32 owner = 0; owner < T; owner++) {
        UNROLLED for (int i = 0; i < L; i++) {
            sum.add_first_row(x, from_rank<T>(y.word[i], owner));
            const u32 finished = from_rank<T>(sum.even[0], 0), above = sum.word_above();
            result.low.word[i] = rank<T>() == owner ? finished : result.low.word[i];
            sum.shift(rank<T>() == T - 1 ? 0 : above);
        }
    }
    sum.settle(result.high);
    return result;
}
