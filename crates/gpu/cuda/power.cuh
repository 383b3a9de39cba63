// Exponentiation, in Montgomery form.

#pragma once

#include "montgomery.cuh"

// The exponent bits that one multiplication serves. Five would save 3 % of the multiplications,
// and halve the warps that fit in shared memory.
constexpr int WINDOW = 4;
constexpr u32 POWERS = 1 << WINDOW;

// The first powers of a base, in the shared memory of a block of one warp. A thread touches only
// its own column, which is one bank, so no barrier is needed. `volatile` keeps the compilers from
// skipping the reads that a mask discards, and the final wipe.
GROUP struct Table {
    volatile u32 words[POWERS][L][WARP];

    INLINE void store(u32 index, const Number<T, L> &x) {
        UNROLLED for (int i = 0; i < L; i++) words[index][i][threadIdx.x] = x.word[i];
    }

    // Reads every entry, and keeps one.
    INLINE Number<T, L> pick(u32 secret_index) const {
        Number<T, L> x = {};
        _Pragma("unroll 4") for (u32 index = 0; index < POWERS; index++) {
            const u32 mask = mask_of(index == secret_index);
            UNROLLED for (int i = 0; i < L; i++) x.word[i] |= words[index][i][threadIdx.x] & mask;
        }
        return x;
    }
};

// Raises `base` to an exponent of T * L words, with fixed windows: neither the sequence of
// operations nor any address depends on the exponent.
GROUP INLINE Number<T, L> secret_power(const Number<T, L> &base, const u32 *exponent,
                                       const Number<T, L> &one, const Modulus<T, L> &modulus) {
    __shared__ Table<T, L> table;
    Number<T, L> x = one;
    table.store(0, x);
    ROLLED for (u32 index = 1; index < POWERS; index++) {
        x = multiply(x, base, modulus);
        table.store(index, x);
    }

    x = one;
    ROLLED for (int bit = T * L * WORD_BITS - WINDOW; bit >= 0; bit -= WINDOW) {
        const u32 window = exponent[u32(bit) / WORD_BITS] >> (u32(bit) % WORD_BITS) & (POWERS - 1);
        ROLLED for (int i = 0; i < WINDOW; i++) x = multiply(x, x, modulus);
        x = multiply(x, table.pick(window), modulus);
    }

    // Shared memory is not cleared for the next kernel, which may be another program's.
    ROLLED for (u32 index = 0; index < POWERS; index++) table.store(index, {});
    return x;
}

// Raises `base` to an exponent below 2^`bits`, in time that depends on the warp's exponents.
GROUP INLINE Number<T, L> public_power(const Number<T, L> &base, u64 exponent, int bits,
                                       const Number<T, L> &one, const Modulus<T, L> &modulus) {
    Number<T, L> x = one;
    ROLLED for (int bit = bits - 1; bit >= 0; bit--) {
        const u32 is_set = exponent >> bit & 1;
        x = multiply(x, x, modulus);
        if (__any_sync(WHOLE_WARP, is_set)) {
            x = multiply(x, select(mask_of(is_set), base, one), modulus);
        }
    }
    return x;
}
