//! The server's side of TLS, free of I/O: buffers in, buffers out.
//!
//! A connection passes through three states. A [`ClientHelloReader`] collects the hello, so that
//! [`Sites`] can choose by it. A [`Handshake`] lets rustls do the rest of the handshake. Then the
//! keys move into our own [`RecordLayer`], and rustls's state is dropped.

#![forbid(unsafe_code)]

mod cause;
mod certificates;
mod challenge;
pub mod cipher;
mod client_auth;
mod compression;
pub mod ech;
mod handshake;
mod handshake_aead;
mod hello;
mod key_exchange;
mod names;
mod parameters;
mod policy;
pub mod quic;
pub mod record;
mod rustls_internals;
mod sha256;
mod sites;
mod suites;
mod tickets;

pub use cause::HandshakeCause;
pub use certificates::{Certificate, SignatureSchemes, Staple};
pub use client_auth::{ClientChain, ClientVerifier, ClientVerifierError, PinnedClient};
pub use handshake::{Established, Handshake, HandshakeError};
pub use hello::{ClientHello, ClientHelloReader, HelloError};
pub use names::Pattern;
pub use parameters::{Group, Negotiated, Suite, Transport, Version};
pub use policy::Policy;
pub use record::RecordLayer;
pub use sites::{OpenConnection, SiteChoice, Sites, TlsOptions, TlsSite};
pub use tickets::TicketKey;

#[cfg(any(test, feature = "testing"))]
pub mod testing;
