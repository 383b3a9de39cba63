//! The curve and ML-KEM kernels leave no secret on the stack, in a register or on the heap.
//!
//! A call runs twice with different secrets, and must leave exactly the same behind. Frames depend
//! on the optimiser, so `.ci/constant-time` runs these tests on a release build too.

#![cfg(target_arch = "x86_64")]
#![allow(
    unsafe_code,
    reason = "the tests read the stack, the registers and freed memory"
)]

mod heap;
mod probe;

use heap::{FREED_NONZERO, LAST_ALLOCATION, peek};
use manyshake_kernels::curves::{self, Engine, SigningKey};
use manyshake_kernels::mlkem::{self, EncapsulationInput, InvalidKey, KEY_LEN};
use probe::Probe;
use std::hint::black_box;

/// What the documentation says that a call needs.
const STACK: usize = 16 << 10;

/// A lone call, and one of more than a pass.
const BATCHES: [usize; 2] = [1, 37];

#[test]
fn x25519_leaves_nothing() {
    for (engine, size) in engines()
        .iter()
        .flat_map(|engine| BATCHES.map(|size| (engine, size)))
    {
        let (peers, mut outputs) = (vec![[9; 32]; size], vec![[0; 32]; size]);
        let secrets = |seed: u8| [[seed; 32]; 37];
        assert_leaves_nothing(engine.path().name(), secrets, |secrets| {
            engine
                .x25519_agree(&secrets[..size], &peers, &mut outputs)
                .unwrap();
        });
        assert_leaves_nothing(engine.path().name(), secrets, |secrets| {
            engine
                .x25519_public_keys(&secrets[..size], &mut outputs)
                .unwrap();
        });
    }
}

#[test]
fn signing_leaves_nothing() {
    for (engine, size) in engines()
        .iter()
        .flat_map(|engine| BATCHES.map(|size| (engine, size)))
    {
        let (key, mut signatures) = (SigningKey::new(&[7; 32]).unwrap(), vec![[0; 64]; size]);
        let requests = vec![(&key, [1; 32]); size];
        assert_leaves_nothing(
            engine.path().name(),
            |seed| [seed; 32],
            |random| {
                engine.sign(&requests, random, &mut signatures).unwrap();
            },
        );
    }
}

#[test]
fn encapsulation_leaves_nothing() {
    for (path, size) in mlkem_paths().flat_map(|path| BATCHES.map(|size| (path, size))) {
        let mut results: Vec<_> = (0..size).map(|_| Err(InvalidKey)).collect();
        let mut keys = vec![[9; KEY_LEN]; size];
        if let [_, .., last] = &mut keys[..] {
            *last = [0xff; KEY_LEN];
        }
        assert_leaves_nothing(
            path.name(),
            |seed| [seed; 32],
            |randomness| {
                let requests: [_; 37] = std::array::from_fn(|i| EncapsulationInput {
                    key: &keys[i % size],
                    randomness,
                });
                path.encapsulate_batch(&requests[..size], &mut results);
            },
        );
    }
}

#[test]
fn a_key_is_made_and_dropped_without_a_trace() {
    let mut probe = Probe::new();
    let mut scalar = [0; 32];
    let [_, first, second] = [1, 2, 3].map(|seed| {
        scalar = [seed; 32];
        FREED_NONZERO.set(Some(0));
        probe.run(&mut || drop(black_box(SigningKey::new(&scalar).unwrap())));
        assert_eq!(FREED_NONZERO.take(), Some(0));
        probe.words()
    });
    assert_eq!(differences(&first, &second), 0);
}

#[test]
fn debug_output_holds_no_secret() {
    let key = SigningKey::new(&[7; 32]).unwrap();
    assert_eq!(format!("{key:?}"), "SigningKey { .. }");
    let result = Ok::<_, InvalidKey>(mlkem::Encapsulated {
        ciphertext: [9; _],
        secret: [1; _],
    });
    assert_eq!(format!("{result:?}"), "Ok(Encapsulated { .. })");
}

#[test]
fn the_probe_sees_a_secret_left_on_the_stack_or_in_a_register() {
    let leaks: [fn(&u64); 2] = [
        |secret| {
            black_box(&[*secret; 64]);
        },
        // SAFETY: it writes only the register that it declares.
        |secret| unsafe { std::arch::asm!("movq xmm9, [{}]", in(reg) secret, out("xmm9") _) },
    ];
    let (mut probe, mut secret) = (Probe::new(), 0);
    for leak in leaks {
        let [first, second] = [1, 2].map(|seed| {
            secret = seed;
            probe.run(&mut || leak(&secret));
            probe.words()
        });
        assert_ne!(differences(&first, &second), 0);
    }
}

/// Also checks that the call stays within `STACK`, and that only a thread's first allocates.
fn assert_leaves_nothing<S>(
    path: &str,
    secret: impl Fn(u8) -> S + Send,
    mut call: impl FnMut(&S) + Send,
) {
    let check = move || {
        let (mut probe, mut place) = (Probe::new(), Box::new(secret(1)));
        call(&place);
        let (scratch, length) = LAST_ALLOCATION.get();
        assert!(length > 16 << 10, "the scratch space was not found");
        let mut runs = Vec::new();
        for seed in [2, 3] {
            *place = secret(seed);
            LAST_ALLOCATION.take();
            probe.run(&mut || call(&place));
            assert_eq!(LAST_ALLOCATION.get(), (0, 0), "{path} allocated");
            let heap = (scratch..scratch + length).step_by(8).map(peek);
            runs.push(Vec::from_iter(heap.chain(probe.words())));
        }
        assert_eq!(
            differences(&runs[0], &runs[1]),
            0,
            "{path} left words behind"
        );
        assert_stack_suffices(path, &probe);
    };
    std::thread::scope(|scope| scope.spawn(check).join().unwrap());
}

fn assert_stack_suffices(path: &str, probe: &Probe) {
    let depth = probe.depth();
    assert!(
        depth <= STACK || path == "model",
        "{path} needs {depth} bytes"
    );
}

fn differences(first: &[u64], second: &[u64]) -> usize {
    first.iter().zip(second).filter(|(x, y)| x != y).count()
}

fn engines() -> Vec<Engine> {
    let paths = curves::Path::detected().chain([curves::Path::model()]);
    paths.map(Engine::new).collect()
}

fn mlkem_paths() -> impl Iterator<Item = mlkem::Path> {
    mlkem::Path::detected().chain([mlkem::Path::model()])
}
