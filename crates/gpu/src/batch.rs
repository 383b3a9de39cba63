//! A batch as it lies in memory, which is the same on the host and on the device.
//!
//! | Part | Holds | Travels |
//! |---|---|---|
//! | Signatures | A block for each job, and room for a whole last warp | from the device |
//! | Jobs | The number of a key, and a block | to it |
//! | Random | A block of fresh blinding values for each job | to it |
//! | Keys | Each key of the batch, once | to it |

use crate::{Error, GpuKey, Variant};
use manyshake_kernels::rsa::Size;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use zeroize::Zeroizing;

const WORD: usize = size_of::<u32>();

/// A request to raise `block` to the private exponent of `key`.
#[derive(Clone)]
pub struct RsaJob {
    /// The key to sign with.
    pub key: Arc<GpuKey>,
    /// The encoded message at first and the unchecked signature afterwards: big-endian, as long
    /// as the modulus and less than it.
    pub block: Zeroizing<Vec<u8>>,
}

/// The shape of one batch. Its parts are named by their offsets, and signatures come first.
#[derive(Clone, Copy)]
pub(crate) struct BatchLayout {
    pub(crate) size: Size,
    pub(crate) count: usize,
    pub(crate) blocks: usize,
    pub(crate) public_exponent_bits: u32,
    pub(crate) jobs: usize,
    pub(crate) random: usize,
    pub(crate) keys: usize,
    pub(crate) end: usize,
}

impl BatchLayout {
    /// The most that a batch of up to `capacity` jobs takes, if that fills whole warps.
    pub(crate) const fn largest(capacity: usize) -> usize {
        capacity * (3 * Size::Rsa4096.bytes() + WORD + GpuKey::bytes(Size::Rsa4096))
    }

    /// Lays `operations` out in `buffer`, which has room for as many. An error writes no secret.
    pub(crate) fn write(
        operations: &[RsaJob],
        variant: Variant,
        buffer: &mut [u8],
    ) -> Result<Self, Error> {
        let mut layout = Self::without_keys(operations, variant)?;
        let random = &mut buffer[layout.random..layout.keys];
        aws_lc_rs::rand::fill(random).map_err(|_| Error::NoRandomness)?;

        let mut key_numbers = HashMap::new();
        let job_len = WORD + layout.size.bytes();
        for (RsaJob { key, block }, i) in operations.iter().zip(0..) {
            let next_number = key_numbers.len() as u32;
            let number = key_numbers.entry(Arc::as_ptr(key)).or_insert_with(|| {
                layout.add_key(key, buffer);
                next_number
            });
            let job = &mut buffer[layout.jobs + i * job_len..][..job_len];
            job[..WORD].copy_from_slice(&number.to_le_bytes());
            job[WORD..].copy_from_slice(block);
        }
        Ok(layout)
    }

    /// Replaces each operation's block by its signature.
    pub(crate) fn read(&self, buffer: &[u8], operations: &mut [RsaJob]) {
        let signatures = buffer.chunks_exact(self.size.bytes());
        for (operation, signature) in operations.iter_mut().zip(signatures) {
            operation.block.copy_from_slice(signature);
        }
    }

    fn without_keys(operations: &[RsaJob], variant: Variant) -> Result<Self, Error> {
        let first = operations.first().ok_or(Error::Misuse("it is empty"))?;
        let (size, count) = (first.key.size(), operations.len());
        if !operations.iter().all(|operation| operation.is_of(size)) {
            return Err(Error::Misuse("its keys and blocks differ in size"));
        }
        let blocks = count.div_ceil(variant.signatures_in_a_block(size));
        let jobs = blocks * variant.signatures_in_a_block(size) * size.bytes();
        let random = jobs + count * (WORD + size.bytes());
        let keys = random + count * size.bytes();
        Ok(Self {
            size,
            count,
            blocks,
            public_exponent_bits: 0,
            jobs,
            random,
            keys,
            end: keys,
        })
    }

    fn add_key(&mut self, key: &GpuKey, buffer: &mut [u8]) {
        let (room, _) = buffer[self.end..][..GpuKey::bytes(self.size)].as_chunks_mut();
        for (bytes, word) in room.iter_mut().zip(key.words.iter()) {
            *bytes = word.to_le_bytes();
        }
        self.end += GpuKey::bytes(self.size);
        self.public_exponent_bits = self.public_exponent_bits.max(key.public_exponent_bits);
    }
}

impl RsaJob {
    pub(crate) fn is_of(&self, size: Size) -> bool {
        self.key.size() == size && self.block.len() == size.bytes()
    }
}

impl fmt::Debug for RsaJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut operation = f.debug_struct("RsaJob");
        operation.field("key", &self.key).finish_non_exhaustive()
    }
}
