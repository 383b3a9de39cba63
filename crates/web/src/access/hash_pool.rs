//! Runs password hashes on other threads, a few at a time.

use crate::blocking;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use tokio::sync::{OnceCell, Semaphore};

/// A permit for each password that waits for its hash.
static QUEUE: Semaphore = Semaphore::const_new(128);
/// Guessing can take half of the cores at most.
static THREADS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new(cores.div_ceil(2)).into()
});

/// `None` at once if too many wait already.
pub async fn run(work: impl FnOnce() -> bool + Send + 'static) -> Option<bool> {
    let _permit = QUEUE.try_acquire().ok()?;
    blocking::spawn(&THREADS, work).await.ok()
}

/// Whether a password is right, once its hash has run.
type HashOutcome = OnceCell<bool>;

/// The passwords that requests are waiting for, by their keyed digests.
#[derive(Default)]
pub struct PendingHashes(Mutex<Vec<([u8; 32], Weak<HashOutcome>)>>);

impl PendingHashes {
    /// The outcome that all requests with this password share, whichever workers they are on.
    pub fn join(&self, proof: [u8; 32]) -> Arc<HashOutcome> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(_, outcome)| outcome.strong_count() > 0);
        let same = all.iter().find(|(other, _)| *other == proof);
        same.and_then(|(_, it)| it.upgrade()).unwrap_or_else(|| {
            let outcome = Arc::default();
            all.push((proof, Arc::downgrade(&outcome)));
            outcome
        })
    }
}
