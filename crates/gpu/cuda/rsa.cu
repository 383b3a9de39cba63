// The RSA private-key operation, by the Chinese remainder theorem (RFC 8017, section 5.1.2).
// After a change here or in a header, run `.ci/ptx --write`.
//
// A block is one warp. Two neighbouring groups of T threads make one signature: the first works
// modulo p and the second modulo q. No branch and no address depends on a secret, and the threads
// of a warp never part ways.
//
// Each half is blinded with a random r of its own, used once. With u = m * r^(e-1) and
// x = u * r = m * r^e, and since r^(ed) = r,
//
//     x^(d-1) * u = m^d
//
// so the secret exponent meets only x, and nothing needs inverting.

#include "power.cuh"

// The layouts that `src/key.rs` and `src/batch.rs` write. A prime has W words, and numbers have
// their least significant word first unless they are called big-endian.
template <int W> struct Prime {
    u32 modulus[W];
    u32 radix_squared[W];
    u32 exponent_less_one[W];
    u32 negated_inverse;
};

template <int W> struct Key {
    Prime<W> primes[2];
    u32 q_inverse[W];
    u32 public_exponent_less_one[2];
};

// Big-endian: the upper half, then the lower.
template <int W> using Block = u32[2][W];

template <int W> struct Job {
    u32 key_index;
    Block<W> message;
};

enum Half : u32 { P = 0, Q = 1 };

template <int T> INLINE u32 own_half() { return threadIdx.x / T % 2; }

// The `x` of one of this signature's two groups.
GROUP INLINE Number<T, L> from_half(Half half, Number<T, L> x) {
    UNROLLED for (int i = 0; i < L; i++) {
        x.word[i] = from_rank<2 * T>(x.word[i], half * T + rank<T>());
    }
    return x;
}

INLINE u32 swap_bytes(u32 word) { return __byte_perm(word, 0, 0x0123); }

GROUP INLINE Number<T, L> load_big_endian(const u32 *words) {
    Number<T, L> x;
    const u32 *own = words + (T - 1 - rank<T>()) * L;
    UNROLLED for (int i = 0; i < L; i++) x.word[i] = swap_bytes(own[L - 1 - i]);
    return x;
}

GROUP INLINE void store_big_endian(u32 *words, const Number<T, L> &x) {
    u32 *own = words + (T - 1 - rank<T>()) * L;
    UNROLLED for (int i = 0; i < L; i++) own[L - 1 - i] = swap_bytes(x.word[i]);
}

// The message modulo this group's prime.
GROUP INLINE Number<T, L> residue(const Block<T * L> &message, const Number<T, L> &radix_squared,
                                  const Modulus<T, L> &modulus) {
    const Number<T, L> upper = multiply(load_big_endian<T, L>(message[0]), radix_squared, modulus);
    return add_residues(upper, load_big_endian<T, L>(message[1]), modulus);
}

// Random words are as random when read in Montgomery form. Zero would make the signature zero,
// so the number is made odd. That leaves p itself, which is never guessed.
GROUP INLINE Number<T, L> blinding_factor(const u32 *random) {
    Number<T, L> r = load<T, L>(random);
    r.word[0] |= rank<T>() == 0;
    return r;
}

// Garner's formula: s = s_q + q * h, where h = (s_p - s_q) / q mod p. Both groups get all of s.
GROUP INLINE Wide<T, L> recombine(const Number<T, L> &own_result, const Number<T, L> &q_inverse,
                                  const Number<T, L> &radix_squared, const Modulus<T, L> &modulus) {
    const Number<T, L> s_q = from_half(Q, canonical(own_result, modulus));
    Number<T, L> h = subtract_residues(own_result, s_q, modulus);
    h = multiply(multiply(h, q_inverse, modulus), radix_squared, modulus);
    return multiply_add(from_half(Q, modulus.p), from_half(P, canonical(h, modulus)), s_q);
}

// `signatures` has room for whole warps: groups beyond `count` repeat the last job.
GROUP INLINE void sign(const Key<T * L> *keys, const Job<T * L> *jobs, const Block<T * L> *random,
                       Block<T * L> *signatures, u32 count, int public_exponent_bits) {
    const u32 slot = (blockIdx.x * WARP + threadIdx.x) / (2 * T), index = min(slot, count - 1);
    const u32 half = own_half<T>();
    const Key<T * L> &key = keys[jobs[index].key_index];
    const Prime<T * L> &prime = key.primes[half];
    const Modulus<T, L> modulus = {load<T, L>(prime.modulus), prime.negated_inverse};
    const Number<T, L> radix_squared = load<T, L>(prime.radix_squared);
    const Number<T, L> one = multiply(small_number<T, L>(1), radix_squared, modulus);

    const u32 *e = key.public_exponent_less_one;
    const Number<T, L> r = blinding_factor<T, L>(random[index][half]);
    const Number<T, L> cofactor =
        public_power(r, u64(e[1]) << WORD_BITS | e[0], public_exponent_bits, one, modulus);

    // `u` is not in Montgomery form, so the last product leaves that form too.
    const Number<T, L> m = residue(jobs[index].message, radix_squared, modulus);
    const Number<T, L> u = multiply(m, cofactor, modulus);
    Number<T, L> x = multiply(multiply(u, r, modulus), radix_squared, modulus);
    x = multiply(secret_power(x, prime.exponent_less_one, one, modulus), u, modulus);

    const Wide<T, L> s = recombine(x, load<T, L>(key.q_inverse), radix_squared, modulus);
    store_big_endian(signatures[slot][half], select(mask_of(half), s.low, s.high));
}

#define KERNEL(name, T, L)                                                                         \
    extern "C" __global__ __launch_bounds__(WARP) void name(                                       \
        const Key<T * L> *keys, const Job<T * L> *jobs, const Block<T * L> *random,                \
        Block<T * L> *signatures, u32 count, int public_exponent_bits) {                           \
        sign<T, L>(keys, jobs, random, signatures, count, public_exponent_bits);                   \
    }

// Many threads finish one signature soonest. Few spend the least on shuffles and carries.
// `src/variant.rs` repeats the names and the thread counts.
KERNEL(rsa2048_latency, 8, 4)
KERNEL(rsa3072_latency, 8, 6)
KERNEL(rsa4096_latency, 16, 4)
KERNEL(rsa2048_throughput, 4, 8)
KERNEL(rsa3072_throughput, 4, 12)
KERNEL(rsa4096_throughput, 8, 8)
