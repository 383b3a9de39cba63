// Additions that pass the carry flag from one to the next (PTX ISA, "Extended-Precision Integer
// Arithmetic Instructions"). `volatile` keeps them in order. A name that ends in `_cc` sets the
// flag, and `addc` and `madc` read it.

#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

#define INLINE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

constexpr int WORD_BITS = 32;

INLINE void add_cc(u32 &sum, u32 x) {
    asm volatile("add.cc.u32 %0, %0, %1;" : "+r"(sum) : "r"(x));
}

INLINE void addc_cc(u32 &sum, u32 x) {
    asm volatile("addc.cc.u32 %0, %0, %1;" : "+r"(sum) : "r"(x));
}

INLINE void addc(u32 &sum, u32 x) {
    asm volatile("addc.u32 %0, %0, %1;" : "+r"(sum) : "r"(x));
}

// Adds x * y to two words. The assembler makes one wide multiply-add of the pair.
INLINE void mad_cc(u32 &low, u32 &high, u32 x, u32 y) {
    asm volatile("mad.lo.cc.u32 %0, %1, %2, %0;" : "+r"(low) : "r"(x), "r"(y));
    asm volatile("madc.hi.cc.u32 %0, %1, %2, %0;" : "+r"(high) : "r"(x), "r"(y));
}

INLINE void madc_cc(u32 &low, u32 &high, u32 x, u32 y) {
    asm volatile("madc.lo.cc.u32 %0, %1, %2, %0;" : "+r"(low) : "r"(x), "r"(y));
    asm volatile("madc.hi.cc.u32 %0, %1, %2, %0;" : "+r"(high) : "r"(x), "r"(y));
}
