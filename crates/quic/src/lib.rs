//! Drives QUIC connections on a worker's UDP sockets.
//!
//! Each worker has a [`WorkerEndpoint`] of the process's [`Endpoint`], and a [`Dispatcher`] for its
//! own connections. A client's first packet is an [`Incoming`]. If that is accepted, the handshake
//! makes a [`ConnectionDriver`], which one task then owns.
//!
//! Nothing shared is borrowed while a handshake is suspended on a fiber, waiting for a signature.

#![forbid(unsafe_code)]

mod accept;
mod cids;
mod closing;
mod connecting;
mod dispatcher;
mod driver;
mod endpoint;
mod host_key;
mod listener;
mod recv_queue;
mod reset_routes;
mod socket;
mod tokens;

pub use accept::{AcceptConfig, Incoming};
pub use connecting::{ConnectError, Connecting};
pub use dispatcher::Dispatcher;
pub use driver::ConnectionDriver;
pub use endpoint::{Endpoint, WorkerEndpoint};
pub use host_key::HostKey;
pub use listener::UdpListener;
pub use manyshake_quic_proto::{CongestionControl, Connection};
