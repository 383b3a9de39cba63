//! The RSA kernel through its public interface, against aws-lc-rs and num-bigint: on every path
//! that this CPU has, and on the model of AVX-512 IFMA.

#![cfg(target_arch = "x86_64")]
#![allow(
    unsafe_code,
    reason = "some tests inspect freed memory or set the rounding mode"
)]

#[path = "../residue/heap.rs"]
mod heap;
mod keys;
mod refusals;
mod secrets;
mod signatures;
mod verify;

use fastrand::Rng;
use keys::{F4, Parts, SIZES};
use manyshake_kernels::rsa::{Engine, Error, Key, Operation, Path, Size};
use num_bigint::BigUint;
use std::cell::RefCell;
use std::sync::OnceLock;

/// Primes shared by all tests, since finding them takes most of the time.
fn primes(size: Size) -> &'static [BigUint] {
    const COUNTS: [usize; 3] = [8, 3, 3];
    static PRIMES: [OnceLock<Vec<BigUint>>; 3] = [const { OnceLock::new() }; 3];
    let index = SIZES.iter().position(|&other| other == size).unwrap();
    PRIMES[index].get_or_init(|| keys::primes(size, COUNTS[index], &mut Rng::with_seed(1)))
}

fn some_parts(size: Size) -> Parts {
    Parts::new(&primes(size)[0], &primes(size)[1], F4)
}

fn seeded_random(bytes: &mut [u8]) -> Result<(), Error> {
    thread_local!(static RNG: RefCell<Rng> = const { RefCell::new(Rng::with_seed(2)) });
    RNG.with_borrow_mut(|rng| rng.fill(bytes));
    Ok(())
}

fn paths() -> impl Iterator<Item = Path> {
    Path::detect().into_iter().chain([Path::model()])
}

fn avx2() -> Path {
    let found = Path::detect()
        .into_iter()
        .find(|path| path.name() == "avx2");
    found.expect("these tests need AVX2 and FMA")
}

/// An engine for each path.
fn engines() -> impl Iterator<Item = Engine> {
    paths().map(|path| Engine::new(path, seeded_random))
}

fn sign(engine: &mut Engine, jobs: &mut [(&Key, Vec<u8>)]) -> Result<(), Error> {
    let operations = jobs.iter_mut().map(|(key, block)| Operation { key, block });
    engine.private_operation(&mut operations.collect::<Vec<_>>())
}
