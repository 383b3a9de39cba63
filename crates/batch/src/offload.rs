//! Which keys may go to a GPU, and when.

use crate::{Algorithm, PrivateKey, ProviderId};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) enum OffloadPolicy {
    /// The CPU signs only when no GPU is in service.
    Always,
    /// A GPU gets what it would finish sooner than the CPU, which takes this long for each.
    WhenSooner(Duration),
}

/// By algorithm.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OffloadPolicies(pub(crate) [Option<OffloadPolicy>; Algorithm::ALL.len()]);

impl OffloadPolicies {
    pub(crate) fn of(&self, key: &PrivateKey) -> Option<OffloadPolicy> {
        self.0[key.algorithm() as usize].filter(|_| ProviderId::Gpu.serves(key))
    }
}
