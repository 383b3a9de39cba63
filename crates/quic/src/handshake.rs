//! Runs a connection's handshake, with each step on a fiber in case it asks for a signature.

use crate::inbox::Datagram;
use crate::link::Link;
use crate::router::Slot;
use manyshake_os::fiber;
use manyshake_quic_proto::{Closure, Connection, Start};
use manyshake_tls::quic::{Agreed, HasSites, session};
use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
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
    pub(crate) start: Start,
    pub(crate) sites: Arc<dyn HasSites>,
    pub(crate) first: Datagram,
    pub(crate) local_ip: Option<IpAddr>,
    pub(crate) slot: Slot,
}

impl Handshake {
    /// Opens the first packet. Like [`Link::advance`], it waits for nothing but a signature.
    pub async fn start(self: Box<Self>) -> Result<Box<Link>, Failure> {
        let mut link = fiber::run(move || self.accept()).await?;
        let connection = link.connection();
        match connection.has_heard() || connection.is_closed() {
            true => Ok(link),
            false => Err(Failure::Junk),
        }
    }

    fn accept(self: Box<Self>) -> Box<Link> {
        let Self {
            start,
            sites,
            first,
            local_ip,
            slot,
        } = *self;
        let connection = Connection::new(start, Instant::now(), |own| session(sites, own));
        let mut link = Link::new(connection, slot, local_ip);
        link.take(first);
        link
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
        let failure = match link.connection().closure() {
            None => {
                let agreed = Agreed::take_from(link.connection().session());
                return Ok((link, agreed));
            }
            Some(Closure::Fault(fault)) => Failure::Refused(fault.to_string()),
            Some(_) => Failure::Abandoned,
        };
        link.linger();
        Err(failure)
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
