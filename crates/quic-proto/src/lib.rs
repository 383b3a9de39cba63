//! The server's side of QUIC version 1 (RFC 9000, 9001 and 9002), as a state machine.
//!
//! It does no I/O, reads no clock and holds no cipher. A [`Connection`] is given datagrams and the
//! time, and fills a buffer with a whole batch of packets in one call. [`stranger`] answers the
//! datagrams that belong to no connection.

#![forbid(unsafe_code)]

mod assembler;
mod connection;
pub mod crypto;
mod fault;
mod frame;
mod id;
mod outbox;
mod own_ids;
mod packet;
mod parameters;
mod paths;
mod peer_ids;
mod phases;
mod ranges;
mod received;
mod recovery;
pub mod stranger;
mod streams;
pub mod wire;

pub use connection::{Arrival, Closure, Connection, Start, Transmit};
pub use fault::Fault;
pub use id::{ID_LEN, Id, Issuer, ResetToken};
pub use outbox::Chunk;
pub use parameters::Limits;
pub use streams::{Direction, Event, Next, StreamId, Streams};

/// Every path must carry a datagram of this size (RFC 9000, section 14).
pub const SMALLEST_MTU: usize = 1200;
/// The largest datagram that we take or send: a jumbo frame, less the IPv4 and UDP headers.
pub const LARGEST_MTU: usize = 9000 - 28;

/// In one batch: enough of the smallest for 256 KiB.
pub const MOST_DATAGRAMS: usize = 224;
