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
    jobs: [[AtomicU64; Algorithm::ALL.len()]; PROVIDERS],
    batches: [[AtomicU64; Algorithm::ALL.len()]; PROVIDERS],
    batch_sizes: [[AtomicU64; BUCKETS]; PROVIDERS],
    queue_micros: [AtomicU64; PROVIDERS],
    faults: [AtomicU64; PROVIDERS],
}

impl Counters {
    /// The largest batch in each bucket of [`Self::batch_sizes`].
    pub const BATCH_SIZES: [usize; 9] = [1, 2, 4, 8, 16, 64, 256, 1024, 4096];

    /// Signatures or shared secrets made.
    pub fn jobs(&self, provider: ProviderId, algorithm: Algorithm) -> u64 {
        self.jobs[provider as usize][algorithm as usize].load(Relaxed)
    }

    /// The batches that they were made in.
    pub fn batches(&self, provider: ProviderId, algorithm: Algorithm) -> u64 {
        self.batches[provider as usize][algorithm as usize].load(Relaxed)
    }

    /// The batches of signatures in each bucket, and last those that are larger still.
    pub fn batch_sizes(&self, provider: ProviderId) -> [u64; BUCKETS] {
        let buckets = self.batch_sizes[provider as usize].each_ref();
        buckets.map(|bucket| bucket.load(Relaxed))
    }

    /// The time that signatures waited before the provider started on them, added up.
    pub fn queue_time(&self, provider: ProviderId) -> Duration {
        Duration::from_micros(self.queue_micros[provider as usize].load(Relaxed))
    }

    /// Batches that failed or came out wrong.
    pub fn faults(&self, provider: ProviderId) -> u64 {
        self.faults[provider as usize].load(Relaxed)
    }

    /// Counts a batch but not its jobs, since those of a GPU's may be other workers'.
    pub(crate) fn add_batch(&self, provider: ProviderId, algorithm: Algorithm, size: usize) {
        self.batches[provider as usize][algorithm as usize].fetch_add(1, Relaxed);
        if algorithm.signs() {
            let bucket = Self::BATCH_SIZES.partition_point(|&largest| largest < size);
            self.batch_sizes[provider as usize][bucket].fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn add_jobs(
        &self,
        provider: ProviderId,
        algorithm: Algorithm,
        count: usize,
        waited: Duration,
    ) {
        self.jobs[provider as usize][algorithm as usize].fetch_add(count as u64, Relaxed);
        if algorithm.signs() {
            self.queue_micros[provider as usize].fetch_add(waited.as_micros() as u64, Relaxed);
        }
    }

    pub(crate) fn add_fault(&self, provider: ProviderId) {
        self.faults[provider as usize].fetch_add(1, Relaxed);
    }
}
