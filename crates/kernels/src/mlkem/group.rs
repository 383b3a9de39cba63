//! Takes a batch through hashing and encryption, a group of clients at a time.

use super::hashes::{self, Hashed};
use super::lanes::Cpu;
use super::{CIPHERTEXT_LEN, Encapsulated, InvalidKey, Request, encrypt};
use crate::wipe;
use std::cell::RefCell;

/// The most clients whose hashing is scheduled together.
const GROUP: usize = 4;

/// More stack than a batch uses.
const STACK_TO_WIPE: usize = 16 << 10;

thread_local! {
    /// It keeps 24 KiB off the stack, and holds no secret between calls.
    static SCRATCH: RefCell<Vec<Hashed>> = RefCell::new(blank_scratch());
}

/// A `Cpu`, whatever its width.
pub trait Encapsulate: Sync {
    fn encapsulate(
        &self,
        requests: &[Request<'_>],
        results: &mut [Result<Encapsulated, InvalidKey>],
    );
}

impl<C: Cpu + Sync> Encapsulate for C {
    fn encapsulate(
        &self,
        requests: &[Request<'_>],
        results: &mut [Result<Encapsulated, InvalidKey>],
    ) {
        SCRATCH.with_borrow_mut(|scratch| {
            wipe::after::<STACK_TO_WIPE, _>(|| {
                for (requests, results) in requests.chunks(GROUP).zip(results.chunks_mut(GROUP)) {
                    encapsulate_group(*self, requests, scratch, results);
                }
            });
        });
    }
}

fn encapsulate_group<C: Cpu>(
    cpu: C,
    requests: &[Request<'_>],
    scratch: &mut [Hashed],
    results: &mut [Result<Encapsulated, InvalidKey>],
) {
    cpu.enabled(
        #[inline(always)]
        || hashes::run(cpu, requests, scratch),
    );
    for ((request, result), hashed) in requests.iter().zip(results).zip(scratch) {
        *result = Err(InvalidKey);
        if cpu.enabled_for_public(
            #[inline(always)]
            || encrypt::is_valid(cpu, request.key),
        ) {
            *result = Ok(Encapsulated {
                ciphertext: [0; CIPHERTEXT_LEN],
                secret: hashed.seeds[0],
            });
        }
        if let Ok(out) = result {
            cpu.enabled(
                #[inline(always)]
                || encrypt::encrypt(cpu, *request, hashed, &mut out.ciphertext),
            );
        }
        wipe::bytes(hashed.noise.as_flattened_mut());
        wipe::bytes(hashed.seeds.as_flattened_mut());
    }
}

/// Copied from a static, so that no `Hashed` is built on the stack.
#[cold]
fn blank_scratch() -> Vec<Hashed> {
    static BLANK: [Hashed; 1] = [Hashed::BLANK];
    BLANK.repeat(GROUP)
}
