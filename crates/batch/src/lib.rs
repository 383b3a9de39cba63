//! Private keys, the providers that do a handshake's public-key work, and the scheduler that
//! batches it.
//!
//! [`Plan`] is made once and says which provider does what. Each worker then starts a [`Queue`],
//! to which [`sign`] and the functions of [`exchange`] hand their operations.

#![forbid(unsafe_code)]

mod algorithm;
mod batch;
mod counters;
pub mod exchange;
#[cfg(feature = "fault-injection")]
mod faults;
pub mod gpu;
mod key;
mod operation;
mod padding;
pub mod pkcs11;
mod plan;
mod provider;
mod queue;
mod route;
mod scalar;
mod scheduler;
mod simd;
mod speed;
mod switches;

pub use algorithm::{Algorithm, Hash, Scheme};
pub use counters::Counters;
pub use key::{BadKey, PrivateKey};
pub use operation::{Fault, Request};
pub use plan::{Plan, PlanError};
pub use provider::{Device, ProviderId};
pub use queue::{Queue, sign};
pub use speed::{Sample, Stopwatch};
pub use switches::Switches;
