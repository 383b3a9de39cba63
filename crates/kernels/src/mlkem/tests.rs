//! The arithmetic against the definitions of FIPS 203, at the ends of the ranges that its comments
//! state. A lane that overflowed would be wrong modulo q.

use super::hashes::Hashed;
use super::lanes::{Cpu, N, Q};
use super::model::Model;
use super::ntt::{self, Poly};
use super::{CIPHERTEXT_LEN, EncapsulationInput, KEY_LEN, encrypt, field};
use fastrand::Rng;
use std::array::from_fn;
use std::sync::LazyLock;

const MODULUS: i64 = Q as i64;

type Exact = [i64; N];

/// Calls a generic function with each `Cpu`.
macro_rules! on_each_path {
    ($check:ident) => {
        $check(Model);
        #[cfg(target_arch = "x86_64")]
        {
            super::avx512::Avx512::detect().map(|kernel| $check(kernel.0));
            super::avx2::Avx2::detect().map(|kernel| $check(kernel.0));
        }
    };
}

#[test]
fn every_input_compresses_exactly_and_reduces_within_its_bound() {
    fn check<C: Cpu>(cpu: C) {
        let inputs: Vec<_> = (i16::MIN..=i16::MAX).collect();
        // The factors that are largest in size, once they are times R.
        let largest = (0..i32::from(Q)).filter(|&value| field::factor(value).0.abs() == Q / 2);
        for (value, (a, b)) in largest.map(|value| (i64::from(value), field::factor(value))) {
            for inputs in inputs.chunks(C::WIDTH) {
                let x = cpu.load(inputs, 0);
                let results = lanes::<C>(&[
                    field::compress::<C, 4>(cpu, x),
                    field::compress::<C, 10>(cpu, x),
                    field::reduce(cpu, x),
                    field::multiply(cpu, x, (cpu.splat(a), cpu.splat(b))),
                ]);
                for (lane, x) in inputs.iter().map(|&x| i64::from(x)).enumerate() {
                    let [four, ten, reduced, product] = from_fn(|i| results[i * C::WIDTH + lane]);
                    assert_eq!([four, ten], [compress(x, 4), compress(x, 10)], "{x}");
                    assert_within(&[reduced], &[x], 1665 + x.abs() / 62);
                    assert_within(&[product], &[x * value], 1665 + x.abs() / 39);
                }
            }
        }
    }
    on_each_path!(check);
}

#[test]
fn the_transforms_hold_at_their_bounds() {
    fn check<C: Cpu>(cpu: C) {
        let rng = &mut Rng::with_seed(1);
        for pattern in 0..400 {
            let signs = signs(rng, pattern);
            let input = signs.map(|sign| 2 * sign);
            let mut poly = load(cpu, &input);
            cpu.enabled(
                #[inline(always)]
                || ntt::forward(cpu, &mut poly),
            );
            assert_within(&lanes::<C>(&poly)[..N], &forward(&input), 12_699);

            let input = signs.map(|sign| 2_300 * sign);
            let mut poly = load(cpu, &input);
            cpu.enabled(
                #[inline(always)]
                || ntt::backward(cpu, &mut poly),
            );
            assert_within(
                &lanes::<C>(&poly)[..N],
                &backward(&input).map(|x| 128 * x),
                4_399,
            );
        }
    }
    on_each_path!(check);
}

/// No seed gives such a matrix or such noise, so they are put in after the hashing.
#[test]
fn an_extreme_matrix_key_and_noise_encrypt_exactly() {
    fn check<C: Cpu>(cpu: C) {
        let rng = &mut Rng::with_seed(2);
        for round in 0..40 {
            let mut some_signs = || {
                let pattern = if round < 4 {
                    round / 2 * 128
                } else {
                    rng.usize(..300)
                };
                signs(rng, pattern)
            };
            let noise: [Exact; 7] = from_fn(|_| some_signs().map(|sign| 2 * sign));
            // The three rows of the matrix, and then the key.
            let largest = |sign: i64| {
                if round % 2 == 0 || sign > 0 {
                    MODULUS - 1
                } else {
                    0
                }
            };
            let rows: [Exact; 12] = from_fn(|_| some_signs().map(largest));
            let randomness = &from_fn(|_| rng.u8(..));

            let (mut hashed, mut key) = (Hashed::BLANK, [0; KEY_LEN]);
            for (sampled, entry) in hashed.matrix.iter_mut().zip(&rows) {
                sampled.0[..N].copy_from_slice(&entry.map(|x| x as i16));
            }
            for (bytes, poly) in hashed.noise.iter_mut().zip(&noise) {
                bytes.copy_from_slice(&pack(&poly.map(|x| if x > 0 { 0b0011 } else { 0b1100 }), 4));
            }
            key[..KEY_LEN - 32].copy_from_slice(&pack(rows[9..].as_flattened(), 12));
            let mut ciphertext = [0; CIPHERTEXT_LEN];
            encrypt::encrypt(
                cpu,
                EncapsulationInput {
                    key: &key,
                    randomness,
                },
                &hashed,
                &mut ciphertext,
            );
            assert_eq!(ciphertext[..], by_definition(&rows, &noise, randomness));
        }
    }
    on_each_path!(check);
}

/// Algorithm 14, from line 18.
fn by_definition(rows: &[Exact; 12], noise: &[Exact; 7], message: &[u8; 32]) -> Vec<u8> {
    let y: [Exact; 3] = from_fn(|column| forward(&noise[column]));
    let encrypt_row = |row: usize| {
        let term = |column: usize, i: usize| {
            let (a, y) = (&rows[3 * row + column][i & !1..], &y[column][i & !1..]);
            [
                a[0] * y[0] + a[1] * y[1] * POWERS[i / 2][1],
                a[0] * y[1] + a[1] * y[0],
            ][i % 2]
        };
        let sum = backward(&from_fn(|i| (0..3).map(|column| term(column, i)).sum()));
        let (bits, weight) = if row < 3 { (10, 0) } else { (4, 1665) };
        let bit = |i: usize| i64::from(message[i / 8] >> (i % 8) & 1);
        let compressed: Exact =
            from_fn(|i| compress(sum[i] + noise[3 + row][i] + weight * bit(i), bits));
        pack(&compressed, bits)
    };
    (0..4).flat_map(encrypt_row).collect()
}

/// The powers of each pair's root. The 128th is -1.
static POWERS: LazyLock<Vec<Exact>> = LazyLock::new(|| {
    let powers = |pair: u8| {
        let root = (0..=pair.reverse_bits()).fold(1, |x, _| x * 17 % MODULUS);
        let mut next = 1;
        from_fn(|_| {
            let power = next;
            next = power * root % MODULUS;
            power
        })
    };
    (0..128).map(powers).collect()
});

/// Equation 4.12: the remainders modulo each X^2 - root.
fn forward(f: &Exact) -> Exact {
    let term = |i: usize, j: usize| f[2 * j + i % 2] * POWERS[i / 2][j];
    from_fn(|i| (0..128).map(|j| term(i, j)).sum::<i64>() % MODULUS)
}

fn backward(f: &Exact) -> Exact {
    const OVER_128: i64 = 3303;
    let term = |i: usize, j: usize| f[2 * j + i % 2] % MODULUS * POWERS[j][(N - i / 2) % N];
    from_fn(|i| (0..128).map(|j| term(i, j)).sum::<i64>() * OVER_128 % MODULUS)
}

fn compress(x: i64, bits: usize) -> i64 {
    ((x.rem_euclid(MODULUS) << bits) + MODULUS / 2) / MODULUS % (1 << bits)
}

fn pack(values: &[i64], bits: usize) -> Vec<u8> {
    let bit = |at: usize| (values[at / bits] >> (at % bits) & 1) as u8;
    let byte = |i: usize| (0..8).map(|j| bit(8 * i + j) << j).sum();
    (0..values.len() * bits / 8).map(byte).collect()
}

/// The first 256 patterns are the Walsh functions of a pair's index, with both signs. Between them
/// they make each sum and difference of the first layers as large as it can be. The rest are random.
fn signs(rng: &mut Rng, pattern: usize) -> Exact {
    let is_negative = |i: usize| ((i / 2 + 128) & pattern).count_ones() % 2 == 1;
    from_fn(|i| {
        1 - 2 * i64::from(if pattern < 256 {
            is_negative(i)
        } else {
            rng.bool()
        })
    })
}

fn assert_within(results: &[i64], expected: &[i64], bound: i64) {
    for (result, expected) in results.iter().zip(expected) {
        assert_eq!((result - expected) % MODULUS, 0);
        assert!(result.abs() <= bound, "{result} is beyond {bound}");
    }
}

fn load<C: Cpu>(cpu: C, values: &Exact) -> Poly<C> {
    let values = values.map(|x| x as i16);
    from_fn(|i| cpu.load(&values, i % C::VECTORS))
}

fn lanes<C: Cpu>(vectors: &[C::Shorts]) -> Vec<i64> {
    // SAFETY: each kind of vector is just its 16-bit lanes, in order.
    let lanes: &[i16] =
        unsafe { std::slice::from_raw_parts(vectors.as_ptr().cast(), size_of_val(vectors) / 2) };
    lanes.iter().map(|&x| x.into()).collect()
}
