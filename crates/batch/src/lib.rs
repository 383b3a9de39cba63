//! Private keys, the providers that do a handshake's public-key work, and the scheduler that
//! batches it.
//!
//! [`Plan`] is made once and says which provider does what. Each worker then starts a [`Queue`],
//! to which [`sign`] and the functions of [`exchange`] hand their operations.

#![forbid(unsafe_code)]
#![cfg_attr(not(all(feature = "gpu", feature = "pkcs11")), allow(dead_code))]

mod algorithm;
mod batch;
mod benchmark;
mod counters;
pub mod exchange;
#[cfg(feature = "fault-injection")]
mod fault_injection;
#[cfg_attr(not(feature = "gpu"), path = "gpu/absent.rs")]
pub mod gpu;
mod key;
mod offload;
mod operation;
mod padding;
#[cfg_attr(not(feature = "pkcs11"), path = "pkcs11/absent.rs")]
pub mod pkcs11;
mod plan;
mod provider;
mod provider_id;
mod queue;
mod registry;
mod scalar;
mod scheduler;
mod settings;
mod simd;
mod workload;

pub use algorithm::{Algorithm, HashAlgorithm, SigningScheme};
pub use benchmark::Benchmark;
pub use counters::Counters;
pub use key::{BadKey, PrivateKey};
pub use operation::{Fault, SignRequest};
pub use plan::{Plan, PlanError};
pub use provider::DeviceInfo;
pub use provider_id::ProviderId;
pub use queue::{Queue, sign};
pub use settings::ProviderSettings;
pub use workload::Workload;
