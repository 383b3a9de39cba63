//! Each call wipes all the stack that it uses, and not much more, since every handshake pays for it.

#[path = "../../tests/residue/probe.rs"]
#[expect(dead_code, reason = "only the depth matters here")]
mod probe;

use crate::curves::{self, Engine, SigningKey};
use crate::mlkem::{self, EncapsulationInput, InvalidKey, KEY_LEN};
use probe::Probe;
use std::cell::Cell;

thread_local! {
    /// Stops `after` from wiping.
    pub static IS_OFF: Cell<bool> = const { Cell::new(false) };
}

#[test]
fn calls_wipe_the_stack_that_they_use_and_less_than_twice_that() {
    let key = SigningKey::new(&[7; 32]).unwrap();
    let (inputs, mut outputs, mut signatures) = ([[9; 32]; 11], [[0; 32]; 11], [[0; 64]; 11]);
    let requests = [(&key, [1; 32]); 11];
    for engine in curves::Path::detected()
        .chain([curves::Path::model()])
        .map(Engine::new)
    {
        let path = engine.path().name();
        check("agree", path, || {
            engine.x25519_agree(&inputs, &inputs, &mut outputs).unwrap()
        });
        check("public keys", path, || {
            engine.x25519_public_keys(&inputs, &mut outputs).unwrap()
        });
        check("sign", path, || {
            engine.sign(&requests, &[2; 32], &mut signatures).unwrap()
        });
    }
    let (key, randomness) = (&[9; KEY_LEN], &[1; 32]);
    let mut results = [const { Err(InvalidKey) }; 5];
    for path in mlkem::Path::detected().chain([mlkem::Path::model()]) {
        check("encapsulate", path.name(), || {
            path.encapsulate_batch(&[EncapsulationInput { key, randomness }; 5], &mut results);
        });
    }
}

fn check(operation: &str, path: &str, mut call: impl FnMut()) {
    // A thread's first call also goes through the allocator.
    call();
    let mut probe = Probe::new();
    let [used, wiped] = [true, false].map(|is_off| {
        IS_OFF.set(is_off);
        probe.run(&mut call);
        probe.depth()
    });
    println!("{operation} on {path}: {used} bytes used, {wiped} wiped");
    assert!(used + 1024 < wiped, "too little is wiped for safety");
    // A release build uses less, but is given the same figures.
    let is_sized_for = cfg!(debug_assertions) && path != "model";
    assert!(wiped < 2 * used || !is_sized_for, "too much is wiped");
}
