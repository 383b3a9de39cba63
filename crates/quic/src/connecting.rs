//! Runs a connection's handshake, with each step on a fiber in case it asks for a signature.

use crate::dispatcher::Registration;
use crate::driver::ConnectionDriver;
use crate::recv_queue::Datagram;
use manyshake_os::fiber;
use manyshake_quic_proto::{CloseReason, Connection, ConnectionConfig};
use manyshake_tls::quic::{FailedHandshake, HandshakeData, HasSites, session};
use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

/// Why a handshake failed.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The first packet only looked like QUIC.
    #[error("its first packet does not open")]
    Junk,
    /// The client closed the connection, or fell silent.
    #[error("the client ended the handshake")]
    Abandoned(Box<FailedHandshake>),
    /// It closed it with this TLS alert.
    #[error("it sent alert {0}")]
    Alert(u8, Box<FailedHandshake>),
    /// We closed it.
    #[error("{0}")]
    Refused(String, Box<FailedHandshake>),
    /// There was no fiber for it.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// An accepted attempt.
pub struct Connecting {
    pub(crate) start: ConnectionConfig,
    pub(crate) sites: Arc<dyn HasSites>,
    pub(crate) first: Datagram,
    pub(crate) local_ip: Option<IpAddr>,
    pub(crate) entry: Registration,
}

impl Connecting {
    /// Opens the first packet. Like [`ConnectionDriver::advance`], it waits for nothing but a signature.
    pub async fn start(self: Box<Self>) -> Result<Box<ConnectionDriver>, ConnectError> {
        let mut driver = fiber::run(move || self.accept()).await?;
        let connection = driver.connection();
        match connection.has_received() || connection.is_closed() {
            true => Ok(driver),
            false => Err(ConnectError::Junk),
        }
    }

    fn accept(self) -> Box<ConnectionDriver> {
        let start_tls = |own| session(self.sites, own);
        let connection = Connection::new(self.start, Instant::now(), start_tls);
        let mut driver = ConnectionDriver::new(connection, self.entry, self.local_ip);
        driver.take(self.first);
        driver
    }
}

impl ConnectionDriver {
    /// Takes the handshake as far as the datagrams at hand allow. There is an [`HandshakeData`] once
    /// requests can be read: when it is complete, or before that if early data is accepted.
    pub async fn advance(
        mut self: Box<Self>,
    ) -> Result<(Box<Self>, Option<HandshakeData>), ConnectError> {
        let step = move || {
            self.feed();
            self
        };
        let mut driver = fiber::run(step).await?;
        let Some(reason) = driver.connection().close_reason().cloned() else {
            let agreed = HandshakeData::take_from(driver.connection().session());
            return Ok((driver, agreed));
        };
        let known = FailedHandshake::take_from(driver.connection().session());
        let failure = match reason {
            CloseReason::Error(error) => ConnectError::Refused(error.to_string(), known),
            CloseReason::PeerAlert(alert) => ConnectError::Alert(alert, known),
            _ => ConnectError::Abandoned(known),
        };
        driver.linger();
        Err(failure)
    }

    /// Sends what there is, and waits until [`Self::advance`] has something to do.
    pub async fn exchange(&mut self) {
        poll_fn(|cx| {
            self.transmit(cx);
            self.poll_input(cx)
        })
        .await;
    }
}
