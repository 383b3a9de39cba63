// Arithmetic modulo a prime p with R/2 < p < R. A residue is any number below R, and only
// `canonical` brings it below p. "Montgomery form" means times R, modulo p.

#pragma once

#include "product.cuh"

GROUP struct Modulus {
    Number<T, L> p;
    // -1/p mod 2^32.
    u32 negated_inverse;
};

// Reduces `x + overflow * R`, which is below R + p, to below R.
GROUP INLINE Number<T, L> fold(Number<T, L> x, u32 overflow, const Modulus<T, L> &modulus) {
    add(x, select(mask_of(overflow), negate_odd(modulus.p), {}));
    return x;
}

// x * y / R. Each row adds the multiple of p that clears the lowest word, and drops that word.
// The result is below (R * R + R * p) / R.
//
// Nearly all the time is spent here. One copy for each kernel fits the instruction cache. A loop
// over the owners would cost 5 to 25 % more on an H100.
GROUP __device__ __noinline__ Number<T, L> multiply(Number<T, L> x, Number<T, L> y,
                                                    Modulus<T, L> modulus) {
    Sum<T, L> sum = {};
    UNROLLED for (u32 owner = 0; owner < T; owner++) {
        UNROLLED for (int i = 0; i < L; i++) {
            sum.add_first_row(x, from_rank<T>(y.word[i], owner));
            sum.add_second_row(modulus.p, from_rank<T>(sum.even[0] * modulus.negated_inverse, 0));
            // The last thread receives the word that was cleared.
            sum.shift(sum.word_above());
        }
    }
    const u32 overflow = sum.settle(x);
    return fold(x, overflow, modulus);
}

// The same residue, below p.
GROUP INLINE Number<T, L> canonical(const Number<T, L> &x, const Modulus<T, L> &modulus) {
    Number<T, L> difference = x;
    const u32 fits = add(difference, negate_odd(modulus.p));
    return select(mask_of(fits), difference, x);
}

GROUP INLINE Number<T, L> add_residues(Number<T, L> x, const Number<T, L> &y,
                                       const Modulus<T, L> &modulus) {
    const u32 overflow = add(x, canonical(y, modulus));
    return fold(x, overflow, modulus);
}

GROUP INLINE Number<T, L> subtract_residues(Number<T, L> x, const Number<T, L> &y,
                                            const Modulus<T, L> &modulus) {
    const u32 borrow = subtract(x, canonical(y, modulus));
    add(x, select(mask_of(borrow), modulus.p, {}));
    return x;
}
