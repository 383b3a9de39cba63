//! Private keys, the providers that sign with them, and the scheduler that batches their work.
//!
//! [`Plan`] is made once and says which provider signs what. Each worker then starts a
//! [`Queue`], and [`sign`] hands that queue a [`Request`].

#![forbid(unsafe_code)]

mod algorithm;
mod counters;
mod key;
mod padding;
mod plan;
mod provider;
mod queue;
mod scalar;
mod scheduler;
mod simd;
mod speed;

pub use algorithm::{Algorithm, Hash, Scheme};
pub use counters::Counters;
pub use key::{BadKey, PrivateKey};
pub use plan::{Plan, PlanError};
pub use provider::{Fault, ProviderId, Request};
pub use queue::{Queue, sign};
pub use speed::Stopwatch;
