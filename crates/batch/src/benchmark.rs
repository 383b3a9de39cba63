//! Tests and times a provider doing what it does for the server, padding and checks included.

use crate::Fault;
use crate::operation::{Operation, OperationOutput};
use crate::workload::{ReferencePeer, Workload};
use manyshake_os::process::thread_cpu_time;
use std::time::Duration;

/// A provider, with a full batch to do again and again.
pub struct Benchmark {
    run: Box<TimedRun>,
    batch: Vec<Operation>,
    peers: Vec<ReferencePeer>,
}

type TimedRun = dyn FnMut(&[Operation]) -> Result<(Duration, Vec<OperationOutput>), Fault>;

impl Benchmark {
    /// For a provider that works on this thread.
    pub(crate) fn on_cpu(
        workload: &Workload,
        count: usize,
        mut compute: impl FnMut(&[Operation]) -> Result<Vec<OperationOutput>, Fault> + 'static,
    ) -> Result<Self, Fault> {
        let run = move |batch: &[Operation]| {
            let (start, outputs) = (thread_cpu_time(), compute(batch)?);
            Ok((thread_cpu_time() - start, outputs))
        };
        Self::with(workload, count, Box::new(run))
    }

    pub(crate) fn with(
        workload: &Workload,
        count: usize,
        run: Box<TimedRun>,
    ) -> Result<Self, Fault> {
        let operations: Option<_> = (0..count)
            .map(|number| workload.operation(number))
            .collect();
        let (batch, peers) = operations.ok_or(Fault::Failed)?;
        Ok(Self { run, batch, peers })
    }

    /// The operations that [`Self::time_batch`] does.
    pub fn batch_len(&self) -> usize {
        self.batch.len()
    }

    /// Does one full batch. Returns the CPU time that it took, or for a GPU, which does its part
    /// elsewhere, the time on the clock.
    pub fn time_batch(&mut self) -> Result<Duration, Fault> {
        (self.run)(&self.batch).map(|(time, _)| time)
    }

    /// Like [`Self::time_batch`], and then has the library check each result as a client would.
    pub fn time_and_test(&mut self) -> Result<Duration, Fault> {
        let (time, outputs) = (self.run)(&self.batch)?;
        let mut pairs = self.peers.iter().zip(&outputs);
        let is_right =
            outputs.len() == self.peers.len() && pairs.all(|(peer, output)| peer.accepts(output));
        is_right.then_some(time).ok_or(Fault::WrongResult)
    }
}
