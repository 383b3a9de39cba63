//! What every connection stands on: the worker's context, buffered sockets, the handshake, the TLS
//! stream, the relay and the PROXY protocol.

#![forbid(unsafe_code)]

mod connection_info;
mod context;
mod early_data;
pub mod handshake;
mod log_writer;
mod plain_stream;
pub mod postgres;
pub mod proxy_protocol;
mod relay;
mod socket;
mod tls_socket;
mod tls_stream;

pub use connection_info::{ConnectionInfo, ListenerId, LogFields, TlsInfo};
pub use context::{
    Admission, BUFFER_LEN, Coalescer, ConnectionGuard, ConnectionLimits, Context, HandshakePermit,
    Heap, Phase, ReloadWatch, RequestPermit, Settings, Stage, Timers,
};
pub use early_data::EarlyDataStream;
pub use log_writer::{AccessLog, LogWriter};
pub use manyshake_budget::Owner;
pub use plain_stream::PlainStream;
pub use relay::{Relay, RelayClient, RelayLogEntry};
pub use socket::{BufferedSocket, CloseMode};
pub use tls_socket::TlsSocket;
pub use tls_stream::TlsStream;
