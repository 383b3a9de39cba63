//! Bad keys, bad requests and bad conditions give errors, and leave the engine usable.

use crate::keys::{self, F4, Parts, SIZES};
use crate::{avx2, paths, primes, seeded_random, sign, some_parts};
use manyshake_kernels::rsa::{Engine, Error, Key, Size};
use num_bigint::BigUint;
use std::arch::asm;
use std::cell::Cell;

#[test]
fn keys_of_other_shapes_are_not_served() {
    let changes: [fn(&mut Parts); 13] = [
        |parts| parts.n.clear(),
        |parts| parts.n.push(1),
        |parts| parts.e.clear(),
        |parts| parts.e = vec![1],
        |parts| parts.e = vec![1, 0, 0],
        |parts| parts.e = vec![1; 9],
        |parts| parts.p.clear(),
        |parts| parts.p[0] = 0x7f,
        |parts| parts.q.insert(0, 1),
        |parts| *parts.q.last_mut().unwrap() ^= 1,
        |parts| *parts.dp.last_mut().unwrap() ^= 1,
        |parts| parts.dq = parts.n.clone(),
        |parts| parts.q_inverse = parts.n.clone(),
    ];
    for size in SIZES {
        assert_eq!(some_parts(size).key().size(), size);
        for (index, change) in changes.iter().enumerate() {
            let mut parts = some_parts(size);
            change(&mut parts);
            assert!(Key::new(&parts.components()).is_none(), "change {index}");
        }
    }
}

#[test]
fn a_bad_request_changes_no_block() {
    let parts = some_parts(Size::Rsa2048);
    let (key, larger_key) = (parts.key(), some_parts(Size::Rsa3072).key());
    let mut engine = Engine::new(avx2(), seeded_random);
    for (bad, error) in [
        ((&key, vec![]), Error::WrongLength),
        ((&key, vec![1; 255]), Error::WrongLength),
        ((&key, vec![1; 257]), Error::WrongLength),
        ((&key, parts.n.clone()), Error::OutOfRange),
        ((&key, vec![0xff; 256]), Error::OutOfRange),
        ((&larger_key, vec![1; 384]), Error::MixedSizes),
    ] {
        let mut jobs = [(&key, vec![1; 256]), (&key, vec![1; 256]), bad.clone()];
        assert_eq!(sign(&mut engine, &mut jobs), Err(error));
        assert_eq!(jobs.map(|job| job.1), [vec![1; 256], vec![1; 256], bad.1]);
    }
    assert_eq!(sign_and_verify(&mut engine, &parts, &key), Ok(()));
}

#[test]
fn blinding_is_drawn_for_new_keys_and_every_32_passes_or_nothing_is_signed() {
    thread_local!(static WORKS: Cell<bool> = const { Cell::new(false) });
    let random = |bytes: &mut [u8]| match WORKS.replace(false) {
        true => seeded_random(bytes),
        false => Err(Error::NoRandomness),
    };
    let parts: Vec<_> = keys::pairs(&primes(Size::Rsa2048)[..2], F4).collect();
    let keys = [parts[0].key(), parts[1].key()];
    for path in paths() {
        let mut engine = Engine::new(path, random);
        let mut pass = |i: usize| sign_and_verify(&mut engine, &parts[i], &keys[i]);
        for _ in 0..2 {
            assert_eq!(pass(0), Err(Error::NoRandomness));
            WORKS.set(true);
            for _ in 0..32 {
                assert_eq!(pass(0), Ok(()));
                assert_eq!(pass(1), Err(Error::NoRandomness));
            }
        }
    }
}

#[test]
fn other_floating_point_modes_are_refused() {
    const DEFAULT: u32 = 0x1f80;
    const TRAP_INEXACT: u32 = DEFAULT & !0x1000;
    let set_mode = |mode: u32| {
        // SAFETY: no floating-point arithmetic runs on this thread until the default is back.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode) }
    };
    let parts = some_parts(Size::Rsa2048);
    let (key, mut engine) = (parts.key(), Engine::new(avx2(), seeded_random));
    for mode in [
        DEFAULT | 0x2000,
        DEFAULT | 0x4000,
        DEFAULT | 0x6000,
        TRAP_INEXACT,
    ] {
        set_mode(mode);
        let result = sign(&mut engine, &mut [(&key, vec![1; 256])]);
        set_mode(DEFAULT);
        assert_eq!(result, Err(Error::FloatingPointMode));
    }
    assert_eq!(sign_and_verify(&mut engine, &parts, &key), Ok(()));
}

fn sign_and_verify(engine: &mut Engine, parts: &Parts, key: &Key) -> Result<(), Error> {
    let block = keys::encode(b"message", key.size());
    let mut jobs = [(key, block.clone())];
    sign(engine, &mut jobs)?;
    let [n, e, signature] = [&parts.n, &parts.e, &jobs[0].1].map(|x| BigUint::from_bytes_be(x));
    assert_eq!(signature.modpow(&e, &n), BigUint::from_bytes_be(&block));
    Ok(())
}
