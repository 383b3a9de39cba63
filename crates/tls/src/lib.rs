//! The server's side of TLS, free of I/O: buffers in, buffers out.
//!
//! A connection passes through three states. A [`Gatherer`] collects the ClientHello, so that
//! [`Sites`] can choose by it. A [`Handshake`] lets rustls do the rest of the handshake. Then the
//! keys move into a [`Session`], our own record layer, and rustls's state is dropped.

#![forbid(unsafe_code)]

mod certificates;
mod challenge;
pub mod cipher;
mod clients;
pub mod ech;
mod exchange;
mod flights;
mod handshake;
mod hello;
mod names;
mod policy;
pub mod quic;
mod random;
pub mod record;
mod sha256;
mod sites;
mod suites;
mod tickets;

pub use certificates::{Certificate, SignatureSchemes, Staple};
pub use clients::{ClientChain, Clients, ClientsError, ListedClient};
pub use handshake::{Established, Handshake, HandshakeError, Negotiated, Version};
pub use hello::{ClientHello, Gatherer, HelloError};
pub use names::Pattern;
pub use policy::{Group, Policy, Suite};
pub use record::Session;
pub use sites::{Choice, Options, Reuse, Site, Sites, Transport};
pub use tickets::TicketKey;

#[cfg(test)]
mod testing;
