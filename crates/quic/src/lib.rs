//! Drives QUIC connections on a worker's UDP sockets.
//!
//! Each worker has a [`Place`] at the process's [`Hub`], and a [`Router`] for its own connections.
//! A client's first packet is an [`Attempt`]. If that is accepted, the handshake makes a [`Link`],
//! which one task then owns.
//!
//! Nothing shared is borrowed while a handshake is suspended on a fiber, waiting for a signature.

#![forbid(unsafe_code)]

mod door;
mod handshake;
mod hub;
mod ids;
mod inbox;
mod linger;
mod link;
mod port;
mod router;
mod tokens;

pub use door::{Attempt, Settings};
pub use handshake::{Failure, Handshake};
pub use hub::{Hub, Place};
pub use link::Link;
pub use manyshake_quic_proto::Connection;
pub use router::{Listener, Router};
