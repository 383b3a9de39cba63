//! What each provider has done for one worker.

use crate::{Algorithm, ProviderId};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const PROVIDERS: usize = ProviderId::ALL.len();

/// Written for one worker and read by anyone. Aligned so that workers share no cache line.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Counters {
    signatures: [[AtomicU64; Algorithm::ALL.len()]; PROVIDERS],
    batches: [[AtomicU64; Algorithm::ALL.len()]; PROVIDERS],
    queue_micros: [AtomicU64; PROVIDERS],
    faults: [AtomicU64; PROVIDERS],
}

impl Counters {
    /// Signatures made.
    pub fn signatures(&self, provider: ProviderId, algorithm: Algorithm) -> u64 {
        self.signatures[provider as usize][algorithm as usize].load(Relaxed)
    }

    /// The batches that they were made in.
    pub fn batches(&self, provider: ProviderId, algorithm: Algorithm) -> u64 {
        self.batches[provider as usize][algorithm as usize].load(Relaxed)
    }

    /// The time that jobs waited before the provider started on them, added up.
    pub fn queue_time(&self, provider: ProviderId) -> Duration {
        Duration::from_micros(self.queue_micros[provider as usize].load(Relaxed))
    }

    /// Batches that failed or came out wrong.
    pub fn faults(&self, provider: ProviderId) -> u64 {
        self.faults[provider as usize].load(Relaxed)
    }

    pub(crate) fn add_batch(&self, provider: ProviderId, algorithm: Algorithm, size: usize) {
        self.add_to_batch(provider, algorithm, size);
        self.batches[provider as usize][algorithm as usize].fetch_add(1, Relaxed);
    }

    /// For signatures in a batch that is counted elsewhere, as a GPU's may be by another worker.
    pub(crate) fn add_to_batch(&self, provider: ProviderId, algorithm: Algorithm, size: usize) {
        self.signatures[provider as usize][algorithm as usize].fetch_add(size as u64, Relaxed);
    }

    pub(crate) fn add_queue_time(&self, provider: ProviderId, time: Duration) {
        self.queue_micros[provider as usize].fetch_add(time.as_micros() as u64, Relaxed);
    }

    pub(crate) fn add_fault(&self, provider: ProviderId) {
        self.faults[provider as usize].fetch_add(1, Relaxed);
    }
}
