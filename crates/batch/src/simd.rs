//! The `simd` provider: our kernels, which do several operations in the time of one.

mod kernels;
mod path;

pub(crate) use kernels::Kernels;
pub(crate) use path::{MOST_LANES, Path};

use crate::batch::{Batch, Job};
use crate::provider::{Outcome, Provider};
use crate::scheduler::Batching;
use crate::{Plan, ProviderId};
use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

pub(crate) struct Simd {
    plan: Arc<Plan>,
    kernels: RefCell<Kernels>,
}

impl Simd {
    pub(crate) fn new(plan: Arc<Plan>) -> Self {
        Self {
            plan,
            kernels: RefCell::default(),
        }
    }
}

impl Provider for Simd {
    fn id(&self) -> ProviderId {
        ProviderId::Simd
    }

    fn offer(&self, job: &Job, _: &dyn Fn() -> usize) -> Option<Batching> {
        if !self.plan.is_simd_in_service() {
            // Whichever worker saw the fault.
            self.forget_keys();
        }
        let algorithm = job.operation.algorithm();
        let path = self.plan.route(algorithm)?.fastest;
        let batching = Batching {
            lanes: path.lanes(),
            most: path.largest_batch(),
            is_long: algorithm.is_rsa(),
        };
        let key = job.operation.key();
        (key.is_none_or(|key| self.id().serves(key))).then_some(batching)
    }

    fn run(&self, batch: Batch) -> Outcome {
        // Asked again, since it may have gone out of service while the jobs waited.
        let route = self.plan.route(batch.algorithm());
        let Some(path) = route.and_then(|route| route.way(batch.operations().len())) else {
            return Outcome::GivenBack(batch);
        };
        let started = Instant::now();
        let outputs = self.kernels.borrow_mut().compute(path, batch.operations());
        match outputs {
            Ok(outputs) => {
                batch.deliver(outputs, started);
                Outcome::Taken
            }
            Err(fault) => {
                batch.count_fault();
                let (algorithm, path) = (batch.algorithm().name(), path.name());
                let why = format!("for {algorithm} on its {path} path, {fault}");
                self.plan.take_simd_out_of_service(why);
                self.forget_keys();
                Outcome::GivenBack(batch)
            }
        }
    }

    fn forget_keys(&self) {
        self.kernels.borrow_mut().forget_keys();
    }
}

#[cfg(test)]
mod tests;
