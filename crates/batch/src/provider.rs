//! The interface between the queue and whatever does its jobs.

use crate::batch::{Batch, Job};
use crate::scheduler::Batching;
use crate::{Algorithm, ProviderId};
use std::pin::Pin;

/// One worker's handle on a way to do operations, on its own core or on a device.
pub(crate) trait Provider {
    fn id(&self) -> ProviderId;

    /// How it wants `job`, if it is to have it. `backlog` counts the long jobs that wait for the CPU.
    fn offer(&self, job: &Job, backlog: &dyn Fn() -> usize) -> Option<Batching>;

    /// Delivers only results that have passed its checks. It must not block on a device.
    fn run(&self, batch: Batch) -> BatchOutcome;

    /// Wipes what it has kept of the keys that it last signed with.
    fn forget_keys(&self) {}
}

/// What a provider has done with a batch.
pub(crate) enum BatchOutcome {
    /// It is delivered, or will be by a thread that nobody can stand in for.
    Taken,
    /// It is for the next provider: this one has failed, or is slower for so few.
    GivenBack(Batch),
    /// A device has it, and may yet give it back.
    Pending(Pin<Box<dyn Future<Output = Result<(), Batch>>>>),
}

/// A piece of hardware that a provider signs on.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct DeviceInfo {
    pub name: String,
    pub why_unusable: Option<String>,
    pub algorithms: Vec<Algorithm>,
}
