//! Backends: their pools, balancing and health.
//!
//! [`Upstreams`] turns [`UpstreamSettings`] into an [`Upstream`], a group of [`Backend`]s that all
//! workers share. Each worker has its own [`Pools`], from which a request takes a [`Lease`].

#![forbid(unsafe_code)]

mod backend;
mod balance;
mod connection;
mod group;
mod health;
mod lease;
mod monitor;
mod pool;
mod private;
mod registry;
pub mod roots;
mod settings;
mod stream;
mod tls;
mod url;

pub use backend::Backend;
pub use group::Upstream;
pub use lease::{Lease, Requirements};
pub use monitor::monitor;
pub use pool::{InFlight, Pools};
pub use private::{Leg, PrivateConnections, is_challenge, is_credentials};
pub use registry::Upstreams;
pub use settings::{BackendSettings, Balance, ConnectOptions, HealthCheck, UpstreamSettings};
pub use url::{BackendAddr, BackendUrl, Scheme};
