//! Runs a connection's handshake, with each step on a fiber in case it asks for a signature.

use crate::link::Link;
use crate::router::Slot;
use manyshake_os::fiber;
use manyshake_tls::quic::Agreed;
use quinn_proto::{ConnectionError, Endpoint, Event, Incoming, ServerConfig};
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::time::Instant;

/// Why a handshake failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The first packet only looked like QUIC.
    #[error("its first packet does not open")]
    Junk,
    /// The client closed the connection, or fell silent.
    #[error("the client ended the handshake")]
    Abandoned,
    /// We closed it.
    #[error("{0}")]
    Refused(String),
    /// There was no fiber for it.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// An accepted attempt.
pub struct Handshake {
    pub(crate) endpoint: Box<Endpoint>,
    pub(crate) incoming: Incoming,
    /// The length of the first datagram.
    pub(crate) received: usize,
    pub(crate) config: Arc<ServerConfig>,
    pub(crate) slot: Slot,
}

impl Handshake {
    /// Opens the first packet. Like [`Link::advance`], it waits for nothing but a signature.
    pub async fn start(self: Box<Self>) -> Result<Box<Link>, Failure> {
        fiber::run(move || self.accept()).await?
    }

    fn accept(mut self: Box<Self>) -> Result<Box<Link>, Failure> {
        let is_validated = self.incoming.remote_address_validated();
        let (mut response, config) = (Vec::new(), Some(self.config));
        match self
            .endpoint
            .accept(self.incoming, Instant::now(), &mut response, config)
        {
            Ok(accepted) => {
                // It is not to start another connection.
                self.endpoint.set_server_config(None);
                let unproved = (!is_validated).then_some(self.received);
                Ok(Link::new(self.endpoint, accepted, self.slot, unproved))
            }
            Err(error) => {
                let transmit = error.response.ok_or(Failure::Junk)?;
                self.slot.port.send(transmit, &response);
                Err(error.cause.into())
            }
        }
    }
}

impl Link {
    /// Takes the handshake as far as the datagrams at hand allow. There is an [`Agreed`] once
    /// requests can be read: when it is complete, or before that if early data is accepted.
    pub async fn advance(mut self: Box<Self>) -> Result<(Box<Self>, Option<Agreed>), Failure> {
        let step = move || {
            self.feed();
            self
        };
        let mut link = fiber::run(step).await?;
        let connection = link.connection();
        if connection.is_closed() {
            link.flush();
            let failure = why_closed(&mut link);
            link.linger();
            return Err(failure);
        }
        let is_ready = !connection.is_handshaking() || connection.has_0rtt();
        let agreed = is_ready.then(|| Agreed::take_from(connection.crypto_session()));
        Ok((link, agreed.flatten()))
    }

    /// Sends what there is, and waits until [`Self::advance`] has something to do.
    pub async fn exchange(&mut self) {
        poll_fn(|cx| {
            self.transmit(cx);
            self.poll_news(cx)
        })
        .await;
    }
}

fn why_closed(link: &mut Link) -> Failure {
    let reason = std::iter::from_fn(|| link.connection().poll()).find_map(|event| match event {
        Event::ConnectionLost { reason } => Some(reason),
        _ => None,
    });
    reason.map_or(Failure::Abandoned, Failure::from)
}

impl From<ConnectionError> for Failure {
    fn from(error: ConnectionError) -> Self {
        match error {
            ConnectionError::TransportError(error) => Self::Refused(error.to_string()),
            // The rest may quote the peer.
            _ => Self::Abandoned,
        }
    }
}
