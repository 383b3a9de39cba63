//! The server's side of QUIC version 1 (RFC 9000, 9001 and 9002), as a state machine.
//!
//! It does no I/O, reads no clock and holds no cipher. A [`Connection`] is given datagrams and the
//! time, and fills a buffer with a whole batch of packets in one call. [`stateless`] answers the
//! datagrams that belong to no connection.

#![forbid(unsafe_code)]

mod ack_tracker;
mod assembler;
mod cid;
mod connection;
pub mod crypto;
mod error;
mod frame;
mod key_update;
mod local_cids;
mod packet;
mod paths;
mod range_set;
mod recovery;
mod remote_cids;
mod scheduler;
mod send_buffer;
pub mod stateless;
mod stream_id;
mod streams;
mod transport_parameters;
pub mod wire;

pub use cid::{CID_LEN, CidGenerator, ConnectionId, MAX_CIDS, ResetToken, TOKEN_LEN};
pub use connection::{CloseReason, Connection, ConnectionConfig, DatagramInfo, Transmit};
pub use error::TransportError;
pub use recovery::CongestionControl;
pub use scheduler::{Rank, Scheduler};
pub use send_buffer::Chunk;
pub use stream_id::{Dir, StreamId};
pub use streams::{StreamEvent, StreamRead, Streams};
pub use transport_parameters::StreamLimits;

/// Every path must carry a datagram of this size (RFC 9000, section 14).
pub const MIN_MTU: usize = 1200;
/// The largest datagram that we take or send: a jumbo frame, less the IPv4 and UDP headers.
pub const MAX_MTU: usize = 9000 - 28;

/// In one batch: enough of the smallest for 256 KiB.
pub const MAX_DATAGRAMS: usize = 224;
