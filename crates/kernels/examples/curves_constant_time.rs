//! Runs the curve and ML-KEM kernels with their secrets marked undefined, so that valgrind's
//! memcheck reports any branch or address that depends on one. `.ci/constant-time` drives it.
//!
//! It runs the `avx2` paths and the models of the others, since valgrind has no AVX-512.
//!
//! | Argument | Effect |
//! |---|---|
//! | `check` | Runs X25519 and ML-KEM, and fails on any report but one for each X25519 verdict. |
//! | `sign` | Makes a key and signs, and fails unless each branches just once: on its verdict. |
//! | `reach` | Marks one secret at a time, and fails unless the mark reaches the output. |
//! | `leak-branch`, `leak-address` | Misuses each marked output, which memcheck must report. |

mod memcheck;

use aws_lc_rs::agreement::{self, ECDH_P256, PrivateKey, X25519};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use manyshake_kernels::curves::{self, Engine, SigningKey};
use manyshake_kernels::mlkem::{self, EncapsulationInput, InvalidKey, KEY_LEN};
use std::hint::black_box;

/// A lone call, and several vectors or groups of which the last is part full.
const BATCHES: [usize; 2] = [1, 11];

fn main() {
    let mode = std::env::args().nth(1).unwrap_or_default();
    let avx2 = curves::Path::detected().find(|path| path.name() == "avx2");
    let engines = [avx2.expect("AVX2 and FMA"), curves::Path::model()].map(Engine::new);
    let avx2 = mlkem::Path::detected().find(|path| path.name() == "avx2");
    for (engine, path) in engines
        .iter()
        .zip([avx2.expect("AVX2"), mlkem::Path::model()])
    {
        let unsigned = |size, marked| {
            [
                x25519(engine, size, marked),
                encapsulate(path, size, marked),
            ]
            .concat()
        };
        match mode.as_str() {
            "check" => BATCHES
                .iter()
                .for_each(|&size| assert_marked(&unsigned(size, true), true)),
            "sign" => BATCHES
                .iter()
                .for_each(|&size| assert_marked(&sign(engine, size, true, true), true)),
            "reach" => {
                for marked in [false, true] {
                    assert_marked(&unsigned(2, marked), marked);
                    assert_marked(&sign(engine, 2, marked, false), marked);
                    assert_marked(&sign(engine, 2, false, marked), marked);
                }
            }
            "leak-branch" | "leak-address" => {
                for output in [unsigned(1, true), sign(engine, 1, true, false)].concat() {
                    expect_errors(1, || leak(output[0], mode == "leak-branch"));
                }
            }
            _ => panic!("run this through .ci/constant-time"),
        }
    }
    println!("{mode}: each report was expected");
}

/// Public keys and shared secrets. One peer has a point of low order.
fn x25519(engine: &Engine, size: usize, marked: bool) -> Vec<Vec<u8>> {
    let compute = |marked| {
        let secrets: Vec<_> = (0..size).map(|i| secret(i, marked)).collect();
        let mut peers: Vec<_> = (0..size).map(|i| secret(100 + i, false)).collect();
        if size > 2 {
            peers[2] = [0; 32];
        }
        let (mut publics, mut shared) = (peers.clone(), peers.clone());
        expect_errors(usize::from(marked), || {
            engine.x25519_public_keys(&secrets, &mut publics).unwrap()
        });
        expect_errors(usize::from(marked), || {
            engine.x25519_agree(&secrets, &peers, &mut shared).unwrap()
        });
        (publics, shared)
    };
    let (publics, shared) = compute(marked);
    let private = PrivateKey::from_private_key(&X25519, &secret(0, false)).unwrap();
    assert_eq!(
        unmarked(&publics[0]),
        private.compute_public_key().unwrap().as_ref()
    );
    let peer = agreement::UnparsedPublicKey::new(&X25519, secret(100, false));
    let expected = agreement::agree(&private, peer, (), |bytes| Ok(bytes.to_vec()));
    assert_eq!(Ok(unmarked(&shared[0])), expected);
    vec![publics[0].to_vec(), shared[0].to_vec()]
}

/// A secret and a ciphertext.
fn encapsulate(path: mlkem::Path, size: usize, marked: bool) -> Vec<Vec<u8>> {
    let (key, randomness) = (&[9; KEY_LEN], &secret(1, marked));
    let mut results: Vec<_> = (0..size).map(|_| Err(InvalidKey)).collect();
    let requests = vec![EncapsulationInput { key, randomness }; size];
    expect_errors(0, || path.encapsulate_batch(&requests, &mut results));
    let result = results.remove(size - 1).unwrap();
    let library = ml_kem::EncapsulationKey::<ml_kem::MlKem768>::new(key.into()).unwrap();
    let (ciphertext, shared) = library.encapsulate_deterministic(&secret(1, false).into());
    assert_eq!(unmarked(&result.ciphertext), ciphertext[..]);
    assert_eq!(unmarked(&result.secret), shared[..]);
    vec![result.secret.to_vec(), result.ciphertext.to_vec()]
}

/// A signature's `r` and `s`.
fn sign(engine: &Engine, size: usize, mark_key: bool, mark_random: bool) -> Vec<Vec<u8>> {
    let (scalar, random) = (secret(1, mark_key), secret(2, mark_random));
    let key = expect_errors(mark_key.into(), || SigningKey::new(&scalar).unwrap());
    let hash = digest(&SHA256, b"message").as_ref().try_into().unwrap();
    let (requests, mut signatures) = (vec![(&key, hash); size], vec![[0; 64]; size]);
    expect_errors((mark_key || mark_random).into(), || {
        engine.sign(&requests, &random, &mut signatures).unwrap()
    });
    let private = PrivateKey::from_private_key(&ECDH_P256, &secret(1, false)).unwrap();
    let public = UnparsedPublicKey::new(
        &ECDSA_P256_SHA256_FIXED,
        private.compute_public_key().unwrap(),
    );
    public
        .verify(b"message", &unmarked(&signatures[size - 1]))
        .unwrap();
    signatures[size - 1].chunks(32).map(Vec::from).collect()
}

#[inline(never)]
fn leak(byte: u8, by_branch: bool) {
    if !by_branch {
        black_box(black_box(&[0u8; 256])[usize::from(byte)]);
    } else if byte & 1 == 1 {
        println!("odd");
    }
}

fn secret(seed: usize, marked: bool) -> [u8; 32] {
    let mut bytes = [0; 32];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    memcheck::set_undefined_bits(&mut bytes, &[if marked { 0xff } else { 0 }; 32]);
    bytes
}

/// For comparing with a library, which shows that valgrind's emulation computed what the hardware does.
fn unmarked(bytes: &[u8]) -> Vec<u8> {
    let mut copy = bytes.to_vec();
    memcheck::set_undefined_bits(&mut copy, &vec![0; bytes.len()]);
    copy
}

fn assert_marked(outputs: &[Vec<u8>], marked: bool) {
    for output in outputs {
        assert_eq!(memcheck::is_undefined(output), marked);
    }
}

fn expect_errors<T>(count: usize, work: impl FnOnce() -> T) -> T {
    let before = memcheck::errors();
    let result = black_box(work());
    assert_eq!(memcheck::errors() - before, count, "unexpected reports");
    result
}
