//! The server's side of TLS, free of I/O: buffers in, buffers out.
//!
//! A connection passes through three states. A [`Gatherer`] collects the ClientHello, so that
//! [`Sites`] can choose by it. A [`Handshake`] lets rustls do the rest of the handshake. Then the
//! keys move into a [`Session`], our own record layer, and rustls's state is dropped.

#![forbid(unsafe_code)]

mod certificates;
pub mod cipher;
mod handshake;
mod hello;
mod names;
pub mod record;
mod sha256;
mod sites;

pub use certificates::Certificate;
pub use handshake::{Established, Handshake, HandshakeError, Negotiated, Version};
pub use hello::{ClientHello, Gatherer, HelloError};
pub use names::Pattern;
pub use record::Session;
pub use sites::{Site, Sites};

#[cfg(test)]
mod testing;
