// Numbers that a group of T neighbouring threads holds together, L words in each thread. The
// thread of rank 0 has the least significant words, and R = 2^(32 T L).
//
// All 32 threads of a warp call every function together.

#pragma once

#include "carry.cuh"

constexpr int WARP = 32;
constexpr u32 WHOLE_WARP = 0xffffffff;

// One thread's share of a number below R.
template <int T, int L> struct Number {
    static_assert(2 * T <= WARP && WARP % T == 0, "a warp holds whole pairs of groups");
    static_assert(L % 2 == 0, "products are summed in aligned pairs of words");

    u32 word[L];
};

#define GROUP template <int T, int L>

// This thread's place in its group.
template <int T> INLINE u32 rank() { return threadIdx.x % T; }

// The `value` of the thread of rank `from` mod T.
template <int T> INLINE u32 from_rank(u32 value, u32 from) {
    return __shfl_sync(WHOLE_WARP, value, from, T);
}

// All ones if `bit` is 1, and zero if it is 0.
INLINE u32 mask_of(u32 bit) { return 0 - bit; }

GROUP INLINE Number<T, L> load(const u32 *words) {
    Number<T, L> x;
    UNROLLED for (int i = 0; i < L; i++) x.word[i] = words[rank<T>() * L + i];
    return x;
}

GROUP INLINE Number<T, L> small_number(u32 value) {
    return {{rank<T>() == 0 ? value : 0}};
}

// `x` where the mask is set, and `y` elsewhere.
GROUP INLINE Number<T, L> select(u32 mask, Number<T, L> x, const Number<T, L> &y) {
    UNROLLED for (int i = 0; i < L; i++) x.word[i] = (x.word[i] & mask) | (y.word[i] & ~mask);
    return x;
}

// R - 1 - x.
GROUP INLINE Number<T, L> complement(Number<T, L> x) {
    UNROLLED for (int i = 0; i < L; i++) x.word[i] = ~x.word[i];
    return x;
}

// R - x, for an odd x.
GROUP INLINE Number<T, L> negate_odd(Number<T, L> x) {
    x = complement(x);
    x.word[0] |= rank<T>() == 0;
    return x;
}

// One bit from each thread of the group, that of rank 0 lowest.
template <int T> INLINE u32 gather_bits(bool bit) {
    return __ballot_sync(WHOLE_WARP, bit) >> (threadIdx.x - rank<T>()) & ((1u << T) - 1);
}

// Adds `y` to `x` modulo R, and returns the carry.
//
// Each thread adds its own words. It then either makes a carry, or is all ones and would pass one
// on, or neither. Adding those two sets of bits as integers ripples all carries at once.
GROUP INLINE u32 add(Number<T, L> &x, const Number<T, L> &y) {
    u32 carry = 0, common_bits = ~0u;
    add_cc(x.word[0], y.word[0]);
    UNROLLED for (int i = 1; i < L; i++) addc_cc(x.word[i], y.word[i]);
    addc(carry, 0);
    UNROLLED for (int i = 0; i < L; i++) common_bits &= x.word[i];

    const u32 makes = gather_bits<T>(carry != 0), passes = gather_bits<T>(common_bits == ~0u);
    const u32 receives = ((makes << 1) + passes) ^ passes;
    add_cc(x.word[0], receives >> rank<T>() & 1);
    UNROLLED for (int i = 1; i < L; i++) addc_cc(x.word[i], 0);
    return receives >> T;
}

// Subtracts `y` from `x` modulo R, and returns the borrow.
GROUP INLINE u32 subtract(Number<T, L> &x, const Number<T, L> &y) {
    x = complement(x);
    const u32 borrow = add(x, y);
    x = complement(x);
    return borrow;
}
