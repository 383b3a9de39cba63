//! Private keys, the providers that sign with them, and the scheduler that batches their work.
//!
//! [`Plan`] is made once and says which provider signs what. Each worker then starts a
//! [`Queue`], and [`sign`] hands that queue a [`Request`].

#![forbid(unsafe_code)]

mod algorithm;
mod counters;
pub mod gpu;
mod key;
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
pub use plan::{Plan, PlanError};
pub use provider::{Device, Fault, ProviderId, Request};
pub use queue::{Queue, sign};
pub use speed::Stopwatch;
pub use switches::Switches;
