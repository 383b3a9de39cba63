//! Jobs of one algorithm in a provider's hands.

use crate::operation::{Operation, OperationOutput};
use crate::{Algorithm, Counters, ProviderId};
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::oneshot;

/// An operation, and the handshake that waits for it.
pub(crate) struct Job {
    pub(crate) operation: Operation,
    /// Dropping it tells the handshake that there will be no result.
    reply: oneshot::Sender<OperationOutput>,
    pub(crate) since: Instant,
}

impl Job {
    /// Dropping the receiver withdraws the job.
    pub(crate) fn new(
        operation: Operation,
        since: Instant,
    ) -> (Self, oneshot::Receiver<OperationOutput>) {
        let (reply, answer) = oneshot::channel();
        let job = Self {
            operation,
            reply,
            since,
        };
        (job, answer)
    }

    pub(crate) fn is_wanted(&self) -> bool {
        !self.reply.is_closed()
    }
}

/// It is never empty. It may go to another thread, and counts for the worker that it came from.
pub(crate) struct Batch {
    provider: ProviderId,
    counters: Arc<Counters>,
    operations: Vec<Operation>,
    waiters: Vec<(oneshot::Sender<OperationOutput>, Instant)>,
}

impl Batch {
    pub(crate) fn new(
        provider: ProviderId,
        counters: Arc<Counters>,
        jobs: impl IntoIterator<Item = Job>,
    ) -> Self {
        let split = |job: Job| (job.operation, (job.reply, job.since));
        let (operations, waiters) = jobs.into_iter().map(split).unzip();
        Self {
            provider,
            counters,
            operations,
            waiters,
        }
    }

    pub(crate) fn algorithm(&self) -> Algorithm {
        self.operations[0].algorithm()
    }

    pub(crate) fn operations(&self) -> &[Operation] {
        &self.operations
    }

    /// Whether any of its handshakes still waits.
    pub(crate) fn is_wanted(&self) -> bool {
        self.waiters.iter().any(|(reply, _)| !reply.is_closed())
    }

    /// When its oldest job came.
    pub(crate) fn since(&self) -> Instant {
        self.waiters[0].1
    }

    /// Wakes each handshake with its output. The provider `started` on them then.
    pub(crate) fn deliver(self, outputs: Vec<OperationOutput>, started: Instant) {
        let size = Some(outputs.len());
        self.deliver_as_part(outputs, started, size);
    }

    /// For a device that joins batches into one of its own. Just one of them gives its `size`.
    pub(crate) fn deliver_as_part(
        self,
        outputs: Vec<OperationOutput>,
        started: Instant,
        size: Option<usize>,
    ) {
        let waited = self.waiters.iter().map(|&(_, since)| started - since).sum();
        (self.counters).add_jobs(self.provider, self.algorithm(), outputs.len(), waited);
        if let Some(size) = size {
            (self.counters).add_batch(self.provider, self.algorithm(), size);
        }
        for ((reply, _), output) in self.waiters.into_iter().zip(outputs) {
            let _ = reply.send(output);
        }
    }

    pub(crate) fn count_fault(&self) {
        self.counters.add_fault(self.provider);
    }

    pub(crate) fn into_jobs(self) -> impl Iterator<Item = Job> {
        let join = |(operation, (reply, since))| Job {
            operation,
            reply,
            since,
        };
        self.operations.into_iter().zip(self.waiters).map(join)
    }
}
