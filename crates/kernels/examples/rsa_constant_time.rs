//! Runs the RSA kernel with its secrets marked undefined, so that valgrind's memcheck reports any
//! branch or address that depends on one. `.ci/constant-time` drives it.
//!
//! It runs the `avx2` path and the model of `avx512ifma`, since valgrind has no AVX-512.
//!
//! | Argument | Effect |
//! |---|---|
//! | `primes` | Prints the primes that the others read from standard input. |
//! | `check` | Sets up keys of every size, signs and exports them, with all secrets marked. |
//! | `reach` | Marks one secret at a time, and fails unless the mark reaches the signature. |
//! | `leak-branch`, `leak-address` | Misuses a marked value, which memcheck must report. |

#[path = "../tests/rsa/keys.rs"]
mod keys;
mod memcheck;

use keys::{F4, Parts, SIZES};
use manyshake_kernels::rsa::{Engine, Error, Key, Operation, Path, Random, Size};
use num_bigint::BigUint;
use std::hint::black_box;

const PRIMES_PER_SIZE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Secret {
    P,
    Q,
    Dp,
    Dq,
    QInverse,
    Randomness,
}

const SECRETS: [Secret; 6] = {
    use Secret::*;
    [P, Q, Dp, Dq, QInverse, Randomness]
};

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("primes") => print_primes(),
        Some("check") => {
            // Mixed keys and a part of a batch, with fresh blinding values and with squared ones.
            // The model is slow, so for large keys it leaves the latter to `avx2`.
            let for_model: [&[usize]; 3] = [&[0, 1, 0, 0, 0, 1, 0], &[0, 1, 0], &[0, 1, 0]];
            for (parts, order) in read_keys().iter().zip(for_model) {
                check(avx2(), parts, &[0, 0, 0, 0, 0, 1, 1]);
                check(Path::model(), parts, order);
            }
        }
        Some("reach") => {
            let parts = &read_keys()[0][0];
            reach(avx2(), parts);
            reach(Path::model(), parts);
        }
        Some("leak-branch") => {
            if tainted_byte(&read_keys()[0][0]) & 1 == 1 {
                println!("odd");
            }
        }
        Some("leak-address") => {
            let index = usize::from(tainted_byte(&read_keys()[0][0]));
            black_box(black_box(&[0u8; 256])[index]);
        }
        _ => panic!("run this through .ci/constant-time"),
    }
}

fn avx2() -> Path {
    let found = Path::detect()
        .into_iter()
        .find(|path| path.name() == "avx2");
    found.expect("AVX2 and FMA")
}

/// Signs with the two keys in the given order, and exports one.
fn check(path: Path, parts: &[Parts; 2], order: &[usize]) {
    let keys = parts.each_ref().map(|parts| marked_key(parts, &SECRETS));
    let batch: Vec<_> = order.iter().map(|&index| &keys[index]).collect();
    for (&index, signature) in order.iter().zip(sign(&mut engine(path, &SECRETS), &batch)) {
        assert!(memcheck::is_undefined(&signature), "the marks were lost");
        verify(&parts[index], signature);
    }
    black_box(keys[0].to_words());
}

fn reach(path: Path, parts: &Parts) {
    let signature = sign_marking(path, parts, &[]);
    assert!(!memcheck::is_undefined(&signature), "marked without cause");
    for secret in SECRETS {
        let signature = sign_marking(path, parts, &[secret]);
        assert!(memcheck::is_undefined(&signature), "{secret:?} was lost");
        verify(parts, signature);
    }
}

/// A byte that owes its mark to the private exponent, by way of the whole kernel.
fn tainted_byte(parts: &Parts) -> u8 {
    sign_marking(avx2(), parts, &[Secret::Dp])[100]
}

fn sign_marking(path: Path, parts: &Parts, secrets: &[Secret]) -> Vec<u8> {
    sign(&mut engine(path, secrets), &[&marked_key(parts, secrets)]).remove(0)
}

/// Every bit is marked but those that are set in any key served: the lowest of a prime and of an
/// exponent, and the highest of a prime.
fn marked_key(parts: &Parts, secrets: &[Secret]) -> Key {
    let mut parts = parts.clone();
    for (secret, bytes, first_mask, last_mask) in [
        (Secret::P, &mut parts.p, 0x7f, 0xfe),
        (Secret::Q, &mut parts.q, 0x7f, 0xfe),
        (Secret::Dp, &mut parts.dp, 0xff, 0xfe),
        (Secret::Dq, &mut parts.dq, 0xff, 0xfe),
        (Secret::QInverse, &mut parts.q_inverse, 0xff, 0xff),
    ] {
        if secrets.contains(&secret) {
            let mask = [
                vec![first_mask],
                vec![0xff; bytes.len() - 2],
                vec![last_mask],
            ];
            memcheck::set_undefined_bits(bytes, &mask.concat());
        }
    }
    parts.key()
}

fn engine(path: Path, secrets: &[Secret]) -> Engine {
    fn plain(bytes: &mut [u8]) -> Result<(), Error> {
        fastrand::Rng::with_seed(1).fill(bytes);
        Ok(())
    }
    fn marked(bytes: &mut [u8]) -> Result<(), Error> {
        plain(bytes)?;
        memcheck::set_undefined_bits(bytes, &vec![0xff; bytes.len()]);
        Ok(())
    }
    let random: Random = if secrets.contains(&Secret::Randomness) {
        marked
    } else {
        plain
    };
    Engine::new(path, random)
}

fn block(size: Size) -> Vec<u8> {
    let mut block = vec![0; size.bytes()];
    fastrand::Rng::with_seed(2).fill(&mut block[1..]);
    block
}

fn sign(engine: &mut Engine, keys: &[&Key]) -> Vec<Vec<u8>> {
    let mut blocks: Vec<_> = keys.iter().map(|key| block(key.size())).collect();
    let operations = keys
        .iter()
        .zip(&mut blocks)
        .map(|(key, block)| Operation { key, block });
    engine
        .private_operation(&mut operations.collect::<Vec<_>>())
        .unwrap();
    blocks
}

/// A right signature shows that valgrind's emulation computed what the hardware does.
fn verify(parts: &Parts, mut signature: Vec<u8>) {
    memcheck::set_undefined_bits(&mut signature, &vec![0; parts.n.len()]);
    let size = SIZES
        .into_iter()
        .find(|size| size.bytes() == parts.n.len())
        .unwrap();
    let [n, e, signature, block] =
        [&parts.n, &parts.e, &signature, &block(size)].map(|x| BigUint::from_bytes_be(x));
    assert_eq!(signature.modpow(&e, &n), block, "a wrong signature");
}

/// Finding primes under valgrind would take minutes.
fn print_primes() {
    for size in SIZES {
        for prime in keys::primes(size, PRIMES_PER_SIZE, &mut fastrand::Rng::with_seed(1)) {
            println!("{prime}");
        }
    }
}

/// Two keys of each size.
fn read_keys() -> Vec<[Parts; 2]> {
    let lines = std::io::stdin().lines();
    let primes: Vec<BigUint> = lines.map(|line| line.unwrap().parse().unwrap()).collect();
    assert_eq!(primes.len(), SIZES.len() * PRIMES_PER_SIZE);
    let two_keys = |x: &[BigUint]| [Parts::new(&x[0], &x[1], F4), Parts::new(&x[2], &x[0], 3)];
    primes.chunks(PRIMES_PER_SIZE).map(two_keys).collect()
}
