//! What the manager's thread shares with the rest of the server.

use crate::ChallengeResponses;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub(crate) struct ManagerState {
    pub answers: ChallengeResponses,
    pub orders: AtomicU64,
    pub failures: AtomicU64,
    /// Locked while the settings are replaced or read, so that the two go together.
    reload: Mutex<Reload>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Reload {
    pub fingerprint: u64,
    /// There has been a start or a reload since the last run.
    pub is_new: bool,
}

impl ManagerState {
    pub fn reload(&self) -> MutexGuard<'_, Reload> {
        self.reload.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
