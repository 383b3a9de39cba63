//! Takes a batch through hashing and encryption, a group of clients at a time.

use super::hashes::{self, Hashed};
use super::lanes::Cpu;
use super::{CIPHERTEXT_LEN, Encapsulated, EncapsulationInput, InvalidKey, encrypt};
use crate::wipe;
use std::cell::RefCell;

/// The most clients whose hashing is scheduled together.
const GROUP: usize = 4;

thread_local! {
    /// It keeps 24 KiB off the stack, and holds no secret between calls.
    static SCRATCH: RefCell<Vec<Hashed>> = RefCell::new(blank_scratch());
}

/// A `Kernel`, whatever its path.
pub trait Encapsulate: Sync {
    fn sponges(&self) -> usize;

    fn encapsulate(
        &self,
        requests: &[EncapsulationInput<'_>],
        results: &mut [Result<Encapsulated, InvalidKey>],
    );
}

/// `STACK` is how many bytes of stack a batch wipes: more than it uses.
pub struct Kernel<C, const STACK: usize>(pub C);

impl<C: Cpu + Sync, const STACK: usize> Encapsulate for Kernel<C, STACK> {
    fn sponges(&self) -> usize {
        C::SPONGES
    }

    fn encapsulate(
        &self,
        requests: &[EncapsulationInput<'_>],
        results: &mut [Result<Encapsulated, InvalidKey>],
    ) {
        SCRATCH.with_borrow_mut(|scratch| {
            wipe::after::<STACK, _>(|| {
                for (requests, results) in requests.chunks(GROUP).zip(results.chunks_mut(GROUP)) {
                    encapsulate_group(self.0, requests, scratch, results);
                }
            });
        });
    }
}

fn encapsulate_group<C: Cpu>(
    cpu: C,
    requests: &[EncapsulationInput<'_>],
    scratch: &mut [Hashed],
    results: &mut [Result<Encapsulated, InvalidKey>],
) {
    cpu.enabled(
        #[inline(always)]
        || hashes::run(cpu, requests, scratch),
    );
    for ((request, result), hashed) in requests.iter().zip(results).zip(scratch) {
        *result = match encrypt::is_valid(cpu, request.key) {
            true => Ok(Encapsulated {
                ciphertext: [0; CIPHERTEXT_LEN],
                secret: hashed.seeds[0],
            }),
            false => Err(InvalidKey),
        };
        if let Ok(out) = result {
            encrypt::encrypt(cpu, *request, hashed, &mut out.ciphertext);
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
