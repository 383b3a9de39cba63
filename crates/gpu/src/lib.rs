//! The RSA private-key operation on NVIDIA GPUs.
//!
//! The driver is loaded at run time, so nothing here is needed to build or to start. Padding is
//! the caller's job, and so is **verifying every result with the public key before it is
//! released**: one faulty CRT signature reveals the key.
//!
//! | Layer | Job |
//! |---|---|
//! | [`Offload`] | On a worker: chooses between the CPU and a GPU |
//! | [`GpuService`] | One GPU's thread: gathers jobs from all workers, and recovers from faults |
//! | [`GpuEngine`] | Runs batches on the streams of one [`Device`] |
//!
//! `docs/internals/kernels.md` describes the method and its limits.

#![allow(unsafe_code)]

mod batch;
mod cost_curve;
mod device;
mod driver;
mod engine;
mod error;
mod key;
mod numa;
mod offload;
mod round_trip;
mod scheduler;
mod self_test;
mod service;
#[cfg(test)]
mod simulation;
mod variant;

pub use batch::RsaJob;
pub use device::Device;
pub use engine::{GpuEngine, STREAMS};
pub use error::Error;
pub use key::GpuKey;
pub use numa::{current_node, nearest};
pub use offload::{Estimate, Offload};
pub use round_trip::RoundTrip;
pub use self_test::TestVector;
pub use service::{BatchInfo, GpuService, MAX_SUBMISSION, SignedJobs};
pub use variant::Variant;
