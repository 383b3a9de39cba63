//! Backends: their pools, balancing and health.
//!
//! [`Upstreams`] turns [`UpstreamSettings`] into an [`Upstream`]: a group of backends, each with one
//! or more addresses. All workers share those, with their health and their queues. Each worker has
//! its own [`Pools`], from which a request takes a [`Lease`].

#![forbid(unsafe_code)]

mod affinity;
mod backend;
mod balance;
mod balancer;
mod broadcast;
mod check;
mod connection;
mod connector;
mod dispatch;
mod endpoint;
mod fastcgi;
mod group;
mod health;
mod lease;
mod limiter;
mod monitor;
mod pool;
mod private;
mod record;
mod recovery;
mod registry;
pub mod roots;
mod select;
mod settings;
mod stream;
mod tls;
mod url;
mod watchdog;
mod worker_pools;

pub use affinity::cookie;
pub use connector::is_grpc;
pub use group::Upstream;
pub use lease::{Lease, Requester, Requirements};
pub use monitor::monitor;
pub use pool::InFlight;
pub use private::{Leg, PrivateConnections, is_challenge, is_credentials};
pub use record::{Tries, failure_cause};
pub use registry::Upstreams;
pub use settings::{
    BackendSettings, BackendTls, Balance, CheckKind, ConcurrencyLimit, ConnectOptions, HashKey,
    HealthCheck, StickyCookie, UpstreamSettings,
};
pub use url::{BackendAddr, BackendUrl, Scheme};
pub use worker_pools::Pools;
