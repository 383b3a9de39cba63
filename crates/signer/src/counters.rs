//! What each provider has done for one worker.

use crate::{Algorithm, ProviderId};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const PROVIDERS: usize = ProviderId::ALL.len();
const BUCKETS: usize = Counters::BATCH_SIZES.len() + 1;

/// Written for one worker and read by anyone. Aligned so that workers share no cache line.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Counters {
    signatures: [[AtomicU64; Algorithm::ALL.len()]; PROVIDERS],
    batches: [[AtomicU64; Algorithm::ALL.len()]; PROVIDERS],
    batch_sizes: [[AtomicU64; BUCKETS]; PROVIDERS],
    queue_micros: [AtomicU64; PROVIDERS],
    faults: [AtomicU64; PROVIDERS],
}

impl Counters {
    /// The largest batch in each bucket of [`Self::batch_sizes`].
    pub const BATCH_SIZES: [usize; 9] = [1, 2, 4, 8, 16, 64, 256, 1024, 4096];

    /// Signatures made.
    pub fn signatures(&self, provider: ProviderId, algorithm: Algorithm) -> u64 {
        self.signatures[provider as usize][algorithm as usize].load(Relaxed)
    }

    /// The batches that they were made in.
    pub fn batches(&self, provider: ProviderId, algorithm: Algorithm) -> u64 {
        self.batches[provider as usize][algorithm as usize].load(Relaxed)
    }

    /// The batches in each bucket, and last those that are larger still.
    pub fn batch_sizes(&self, provider: ProviderId) -> [u64; BUCKETS] {
        let buckets = self.batch_sizes[provider as usize].each_ref();
        buckets.map(|bucket| bucket.load(Relaxed))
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
        self.add_signatures(provider, algorithm, size);
        self.count_batch(provider, algorithm, size);
    }

    /// Counts a batch but not its signatures, since those of a GPU's may be other workers'.
    pub(crate) fn count_batch(&self, provider: ProviderId, algorithm: Algorithm, size: usize) {
        let bucket = Self::BATCH_SIZES.partition_point(|&largest| largest < size);
        self.batch_sizes[provider as usize][bucket].fetch_add(1, Relaxed);
        self.batches[provider as usize][algorithm as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn add_signatures(&self, provider: ProviderId, algorithm: Algorithm, count: usize) {
        self.signatures[provider as usize][algorithm as usize].fetch_add(count as u64, Relaxed);
    }

    pub(crate) fn add_queue_time(&self, provider: ProviderId, time: Duration) {
        self.queue_micros[provider as usize].fetch_add(time.as_micros() as u64, Relaxed);
    }

    pub(crate) fn add_fault(&self, provider: ProviderId) {
        self.faults[provider as usize].fetch_add(1, Relaxed);
    }
}
