//! Which of a worker's jobs go to a GPU. They wait only for the worker's turn, since gathering is
//! the job of the GPU's thread, and are given back if anything goes wrong.

use super::nearest;
use crate::batch::{Batch, Job};
use crate::plan::Use;
use crate::provider::{Outcome, Provider};
use crate::scheduler::Batching;
use crate::{Plan, ProviderId};
use manyshake_gpu::{LARGEST_PARCEL, Offload};
use std::cell::RefCell;
use std::sync::Arc;

pub(crate) struct GpuProvider {
    plan: Arc<Plan>,
    offload: RefCell<Offload>,
}

impl GpuProvider {
    pub(crate) fn new(plan: Arc<Plan>) -> Self {
        Self {
            plan,
            offload: RefCell::default(),
        }
    }
}

impl Provider for GpuProvider {
    fn id(&self) -> ProviderId {
        ProviderId::Gpu
    }

    fn offer(&self, job: &Job, backlog: &dyn Fn() -> usize) -> Option<Batching> {
        let (gpus, key) = (&self.plan.gpus, job.operation.key()?);
        let is_sooner = match gpus.use_for(key)? {
            Use::Alone => true,
            Use::WhenSooner(cost) => {
                let (_, estimate) = nearest(&gpus.all, key)?;
                (self.offload.borrow_mut()).prefers_gpu(job.since, cost, backlog(), estimate)
            }
        };
        is_sooner.then_some(Batching {
            most: LARGEST_PARCEL,
            ..Batching::AT_ONCE
        })
    }

    fn run(&self, batch: Batch) -> Outcome {
        let key = batch.operations()[0].key();
        let Some((gpu, _)) = key.and_then(|key| nearest(&self.plan.gpus.all, key)) else {
            return Outcome::GivenBack(batch);
        };
        let (gpu, signing) = (gpu.clone(), gpu.sign(batch.operations()));
        Outcome::Pending(Box::pin(async move {
            let checked = signing
                .await
                .and_then(|(unchecked, share)| Ok((unchecked.release(batch.operations())?, share)));
            match checked {
                Ok((signatures, share)) => {
                    batch.deliver_as_part(signatures, share.started, share.batch_size);
                    Ok(())
                }
                Err(fault) => {
                    batch.count_fault();
                    gpu.report(fault);
                    Err(batch)
                }
            }
        }))
    }
}
