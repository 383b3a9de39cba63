//! Faults that tests ask for through the environment. No release has this code.

use crate::operation::Operation;
use manyshake_kernels::mlkem::{Encapsulated, InvalidKey};
use std::env::{var, var_os};

/// Has `simd` go wrong once it has done `MANYSHAKE_FAULT_AFTER` operations of the algorithm that
/// `MANYSHAKE_FAULT_IN` names, or else of RSA-2048.
pub(crate) struct FaultInjector {
    algorithm: String,
    left: Option<usize>,
}

impl Default for FaultInjector {
    fn default() -> Self {
        Self {
            algorithm: var("MANYSHAKE_FAULT_IN").unwrap_or("rsa2048".into()),
            left: var("MANYSHAKE_FAULT_AFTER")
                .ok()
                .and_then(|count| count.parse().ok()),
        }
    }
}

impl FaultInjector {
    /// Whether `batch` is to go wrong. It counts the batch, so ask once for each.
    pub(crate) fn strikes(&mut self, batch: &[Operation]) -> bool {
        let is_target = |first: &Operation| first.algorithm().name() == self.algorithm;
        let Some(left) = self.left.filter(|_| batch.first().is_some_and(is_target)) else {
            return false;
        };
        self.left = Some(left.saturating_sub(batch.len()));
        left < batch.len()
    }

    /// If it strikes `batch`, the next call of a curve kernel computes wrong points.
    pub(crate) fn corrupt_curves(&mut self, batch: &[Operation]) {
        if self.strikes(batch) {
            manyshake_kernels::curves::injection::corrupt_next_pass();
        }
    }

    /// If it strikes `batch`, the last of `results` gets a wrong ciphertext.
    pub(crate) fn corrupt_encapsulations(
        &mut self,
        batch: &[Operation],
        mut results: Vec<Result<Encapsulated, InvalidKey>>,
    ) -> Vec<Result<Encapsulated, InvalidKey>> {
        if let (true, Some(Ok(last))) = (self.strikes(batch), results.last_mut()) {
            last.ciphertext[100] ^= 1;
        }
        results
    }
}

/// For tests of what a panic takes with it. Only RSA keys set it off.
pub(crate) fn panic_if_asked(place: &str, operation: &Operation) {
    let is_asked = || var_os("MANYSHAKE_PANIC_IN").is_some_and(|asked| asked == place);
    assert!(
        !(operation.algorithm().is_rsa() && is_asked()),
        "on purpose"
    );
}
