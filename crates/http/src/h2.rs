//! HTTP/2 (RFC 9113). Clients are served by our own framing, and backends by the `h2` crate.
//!
//! In each turn of a client's connection, `input` reads frames into the `session`, the handlers
//! work on their streams through a `client`, `output` chooses whose data goes next, and the
//! `wire` writes all of it at once.

mod body;
mod client;
mod control;
mod convert;
mod flood;
mod frame;
mod hpack;
mod input;
mod lifecycle;
mod origin;
mod origin_io;
mod origin_window;
mod output;
mod server;
mod session;
mod window;
mod wire;

pub use origin::{Connection, Stream};
pub use server::serve;

/// How much of a body a peer may send ahead on one stream, at first.
const STREAM_WINDOW: u32 = 256 << 10;
/// How much a client may send ahead on all its streams together, at first.
const CONNECTION_WINDOW: u32 = 4 * STREAM_WINDOW;
