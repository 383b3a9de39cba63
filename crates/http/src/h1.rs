//! HTTP/1.0 and 1.1 (RFC 9112).

mod decode;
mod head;
mod header_buffer;
mod origin;
mod server;
mod wire;

pub use head::parse_request;
pub use origin::Connection;
pub use server::{serve, serve_socket};

pub(crate) use decode::HeadScanner;
pub(crate) use head::refusal;
pub(crate) use header_buffer::{USUAL_FIELDS, with_header_buffer};

/// How much a peer's framing is forgiven.
#[derive(Clone, Copy, PartialEq)]
enum Strictness {
    /// For clients: where two servers could disagree on where a message ends, it is refused.
    Strict,
    /// For backends: what old servers send is taken, where it has only one meaning.
    Lenient,
}

/// How the end of a body is told.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}
