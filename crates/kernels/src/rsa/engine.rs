//! The entry point: checks a request, then hands it to the kernel.

use super::pass::Sign;
use super::{Error, Operation, Path, Random};
use std::fmt;

/// One thread's working space and blinding values, allocated for each key size at first use.
///
/// The blinding values are wiped on drop, and all else before each call returns. An engine must
/// not be used on both sides of a `fork`, or both would blind alike.
pub struct Engine {
    path: Path,
    /// By `Size`.
    signers: [Option<Box<dyn Sign>>; 3],
    random: Random,
}

impl Engine {
    /// Makes an engine that draws its blinding values from `random`.
    pub fn new(path: Path, random: Random) -> Self {
        Self {
            path,
            signers: Default::default(),
            random,
        }
    }

    /// The instructions that it runs on.
    pub fn path(&self) -> Path {
        self.path
    }

    /// Replaces each block by its signature. There may be any number of operations and any mix
    /// of keys, all of one size. It needs 80 KiB of stack.
    ///
    /// # Errors
    ///
    /// If the random generator fails, some blocks may be signed already. After any other error
    /// all are unchanged. The engine stays usable.
    pub fn private_operation(&mut self, operations: &mut [Operation<'_>]) -> Result<(), Error> {
        for Operation { key, block } in operations.iter() {
            if key.size() != operations[0].key.size() {
                return Err(Error::MixedSizes);
            }
            if block.len() != key.size().bytes() {
                return Err(Error::WrongLength);
            }
            if **block >= *key.modulus {
                return Err(Error::OutOfRange);
            }
        }
        operations
            .chunks_mut(self.path.batch)
            .try_for_each(|batch| {
                let size = batch[0].key.size();
                // SAFETY: a `Path` proves that the CPU has its instructions.
                let new = || unsafe { (self.path.signer)(size) };
                let signer = self.signers[size as usize].get_or_insert_with(new);
                signer.sign(batch, self.random)
            })
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}
