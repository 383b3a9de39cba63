//! No secret is printed, or left behind on the heap or the stack.

use crate::heap::{FREED_NONZERO, LAST_ALLOCATION, peek};
use crate::keys::SIZES;
use crate::{paths, seeded_random, some_parts};
use manyshake_kernels::rsa::{Engine, Key, Operation, Path, PublicKey, Size, Verification};
use std::hint::black_box;

#[test]
fn debug_output_holds_no_secret() {
    fn shareable<T: Send + Sync>(value: T) -> T {
        value
    }
    let key = shareable(some_parts(Size::Rsa2048).key());
    assert_eq!(format!("{key:?}"), "Key { size: Rsa2048, .. }");
    assert_eq!(
        format!("{:?}", shareable(Engine::new(Path::model(), seeded_random))),
        "Engine { .. }"
    );
}

#[test]
fn all_freed_memory_is_wiped_but_the_modulus() {
    for (path, size) in cases() {
        let parts = some_parts(size);
        let public_bytes = parts.n.iter().filter(|&&byte| byte != 0).count();
        FREED_NONZERO.set(Some(0));
        let key = parts.key();
        sign_once(&mut Engine::new(path, seeded_random), &key);
        drop((black_box(key.to_words()), key));
        assert_eq!(FREED_NONZERO.take(), Some(public_bytes));
    }
}

#[test]
fn an_idle_engine_holds_only_its_blinding_values() {
    for (path, size) in cases() {
        let (key, mut engine) = (some_parts(size).key(), Engine::new(path, seeded_random));
        sign_once(&mut engine, &key);
        let (address, length) = LAST_ALLOCATION.get();
        // Two numbers in each lane, at 64 bits for every 44 or more of a prime.
        let blinding_bytes = 2 * path.batch() * size.bytes() * 64 / 44;
        assert!(length > 10 * blinding_bytes);
        let words = (address..address + length).step_by(8).map(peek);
        assert!(8 * words.filter(|&word| word != 0).count() <= blinding_bytes + 48);
    }
}

#[test]
fn the_stack_is_wiped() {
    for (path, size) in cases() {
        let (parts, mut engine) = (some_parts(size), Engine::new(path, seeded_random));
        let key = parts.key();
        sign_once(&mut engine, &key);
        assert_wipes_stack(&mut || drop(parts.key()));
        assert_wipes_stack(&mut || drop(black_box(key.to_words())));
        assert_wipes_stack(&mut || sign_once(&mut engine, &key));
    }
}

#[test]
fn a_wrong_signature_is_wiped_from_the_stack() {
    let key = &PublicKey::new(&some_parts(Size::Rsa2048).key()).unwrap();
    let (signature, block) = (&[1; 256], &[2; 256]);
    let wrong = [Verification {
        key,
        signature,
        block,
    }];
    for verifier in paths().filter_map(Path::verifier) {
        assert_wipes_stack(&mut || assert!(!verifier.accepts(&wrong)));
    }
}

fn cases() -> Vec<(Path, Size)> {
    paths()
        .flat_map(|path| SIZES.map(|size| (path, size)))
        .collect()
}

/// Below the outermost frames, only the traces of the wiping itself may remain.
#[inline(never)]
fn assert_wipes_stack(action: &mut dyn FnMut()) {
    const DEPTH: usize = 256 << 10;
    const OUTER_FRAMES: usize = 2 << 10;
    const TRACES: usize = 8;
    const PAINT: u64 = 0xa5a5_a5a5_a5a5_a5a5;
    #[inline(never)]
    fn paint() {
        black_box(&mut [PAINT; DEPTH / 8 + 1024]);
    }
    let marker = 0u64;
    let top = &raw const marker as usize;
    paint();
    black_box(action)();
    let words = (top - DEPTH..top - OUTER_FRAMES).step_by(8).map(peek);
    let left = words.filter(|&word| word != 0 && word != PAINT).count();
    assert!(left <= TRACES, "{left} words were left on the stack");
}

/// Allocates nothing itself.
fn sign_once(engine: &mut Engine, key: &Key) {
    let block = &mut [1; Size::Rsa4096.bytes()][..key.size().bytes()];
    engine
        .private_operation(&mut [Operation { key, block }])
        .unwrap();
}
