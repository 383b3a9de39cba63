//! The `simd` provider: our kernels, which do several operations in the time of one.

pub(crate) mod dispatch_table;
mod kernels;
mod path;

pub(crate) use dispatch_table::DispatchTable;
pub(crate) use kernels::KernelEngines;
pub(crate) use path::{KernelPath, MAX_LANES};

use crate::batch::{Batch, Job};
use crate::provider::{BatchOutcome, Provider};
use crate::scheduler::Batching;
use crate::{Algorithm, ProviderId};
use std::cell::RefCell;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// What all workers know of the provider.
#[derive(Debug, Default)]
pub(crate) struct SimdPlan {
    /// By algorithm. Those for signatures are set once there is a key to measure with.
    pub(crate) tables: [OnceLock<Option<DispatchTable>>; Algorithm::ALL.len()],
    has_failed: AtomicBool,
}

impl SimdPlan {
    pub(crate) fn provider(self: &Arc<Self>) -> Box<dyn Provider> {
        Box::new(SimdProvider {
            plan: self.clone(),
            kernels: RefCell::default(),
        })
    }

    /// `None` means that `scalar` does every batch.
    pub(crate) fn table(&self, algorithm: Algorithm) -> Option<&DispatchTable> {
        let table = self.tables[algorithm as usize].get()?.as_ref();
        table.filter(|_| !self.has_failed.load(Relaxed))
    }

    /// Keeps every worker from using it again.
    pub(crate) fn take_out_of_service(&self, fault: impl Display) {
        if !self.has_failed.swap(true, Relaxed) {
            tracing::error!("provider simd is out of service: {fault}; scalar works in its place");
        }
    }
}

struct SimdProvider {
    plan: Arc<SimdPlan>,
    kernels: RefCell<KernelEngines>,
}

impl Provider for SimdProvider {
    fn id(&self) -> ProviderId {
        ProviderId::Simd
    }

    fn offer(&self, job: &Job, _: &dyn Fn() -> usize) -> Option<Batching> {
        if self.plan.has_failed.load(Relaxed) {
            // Whichever worker saw the fault.
            self.forget_keys();
        }
        let algorithm = job.operation.algorithm();
        let path = self.plan.table(algorithm)?.fastest;
        let batching = Batching {
            lanes: path.lanes(),
            most: path.largest_batch(),
            is_long: algorithm.is_rsa(),
        };
        let key = job.operation.key();
        (key.is_none_or(|key| self.id().serves(key))).then_some(batching)
    }

    fn run(&self, batch: Batch) -> BatchOutcome {
        // Asked again, since it may have gone out of service while the jobs waited.
        let table = self.plan.table(batch.algorithm());
        let Some(path) = table.and_then(|table| table.way(batch.operations().len())) else {
            return BatchOutcome::GivenBack(batch);
        };
        let started = Instant::now();
        let outputs = self.kernels.borrow_mut().compute(path, batch.operations());
        match outputs {
            Ok(outputs) => {
                batch.deliver(outputs, started);
                BatchOutcome::Taken
            }
            Err(fault) => {
                batch.count_fault();
                let (algorithm, path) = (batch.algorithm().name(), path.name());
                let why = format!("for {algorithm} on its {path} path, {fault}");
                self.plan.take_out_of_service(why);
                self.forget_keys();
                BatchOutcome::GivenBack(batch)
            }
        }
    }

    fn forget_keys(&self) {
        self.kernels.borrow_mut().forget_keys();
    }
}

#[cfg(test)]
mod tests;
