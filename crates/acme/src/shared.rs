//! What the manager's thread shares with the rest of the server.

use crate::ChallengeResponses;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

#[derive(Default)]
pub(crate) struct ManagerState {
    pub answers: ChallengeResponses,
    pub orders: AtomicU64,
    pub failures: AtomicU64,
    /// By name, until that gets a certificate. A fault of the whole store has the empty name.
    failing: Mutex<BTreeMap<String, (String, SystemTime)>>,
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
    pub fn count_failure(&self, name: &str, cause: String) {
        self.failures.fetch_add(1, Relaxed);
        self.failing()
            .insert(name.into(), (cause, SystemTime::now()));
    }

    pub fn failing(&self) -> MutexGuard<'_, BTreeMap<String, (String, SystemTime)>> {
        self.failing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reload(&self) -> MutexGuard<'_, Reload> {
        self.reload.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
