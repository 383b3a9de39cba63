//! Gets a request onto an HTTP connection to a backend, pooled or new.

use super::pool::{Busy, Pool};
use super::{Endpoint, Upstream};
use crate::config::target::Scheme;
use crate::server::Server;
use crate::worker::Worker;
use manyshake_http::{Error, Origin, Request, Transport, h1, h2};
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use tokio::time::timeout;

/// A backend that is working on one request.
pub struct Lease<'a> {
    pub endpoint: &'a Endpoint,
    pool: Rc<Pool>,
    exchange: Exchange,
    generation: usize,
    is_reused: bool,
    _busy: Busy,
}

impl Upstream {
    /// Gives the head of `request` to the backend whose turn it is, or else to the next that can
    /// be reached. The error is the status for the client.
    pub async fn lease<'a>(
        &'a self,
        worker: &'a Worker,
        request: &mut Request,
        may_reuse: bool,
    ) -> Result<Lease<'a>, u16> {
        let mut status = 502;
        for (endpoint, pool) in self.candidates(worker) {
            let (busy, generation) = (pool.occupy(), endpoint.generation.load(Relaxed));
            pool.catch_up(generation);
            let pooled = may_reuse.then(|| endpoint.pooled(&pool, request)).flatten();
            let is_reused = pooled.is_some();
            let link = match pooled {
                Some(link) => Ok(link),
                // Boxed, since connecting is rare and its state is large.
                None => {
                    Box::pin(endpoint.add_link(worker, &pool, request, may_reuse, generation)).await
                }
            };
            let Ok(link) = link.inspect_err(|error| {
                let is_slow = error.kind() == ErrorKind::TimedOut;
                status = if is_slow { 504 } else { 502 };
                endpoint.report_unreachable(error);
            }) else {
                continue;
            };
            if request.host.is_empty() {
                request.host = endpoint.target.authority().into();
            }
            match link.start(request) {
                Ok(exchange) => {
                    return Ok(Lease {
                        endpoint,
                        pool,
                        exchange,
                        generation,
                        is_reused,
                        _busy: busy,
                    });
                }
                // It is valid HTTP/1.1 that HTTP/2 cannot express.
                Err(Error::Malformed(_)) => return Err(400),
                Err(error) => endpoint.report_failure(error),
            }
        }
        Err(status)
    }
}

impl Lease<'_> {
    pub fn origin(&mut self) -> &mut dyn Origin {
        self.exchange.origin()
    }

    /// Whether `error`, met before any response, may only mean that the backend closed a pooled
    /// connection just as we used it.
    pub fn is_stale(&self, error: &Error) -> bool {
        let is_silent =
            !matches!(&self.exchange, Exchange::H1(connection) if connection.has_heard());
        let is_answer =
            matches!(error, Error::Malformed(_) | Error::TooLarge) || is_rejection(error);
        self.is_reused && is_silent && !is_answer
    }

    /// Logs `error`, and holds it against the backend unless it concerns just this request.
    pub fn report(&self, error: &Error) {
        if is_rejection(error) {
            self.endpoint.log_failure(error);
        } else {
            self.endpoint.report_failure(error);
        }
    }

    /// Gives the connection no further request. Those under way on it go on.
    pub fn retire(&self) {
        if let Exchange::H2(_, connection) = &self.exchange {
            self.pool.remove_shared(connection);
        }
    }

    /// Keeps the connection for another request, if it is fit for one.
    pub fn release(self) {
        if let Exchange::H1(connection) = self.exchange {
            self.pool.put_idle(connection, self.generation);
        }
    }
}

/// Whether an HTTP/2 backend has looked at a request and reset its stream. Like an error status,
/// that is something that a client can bring about.
fn is_rejection(error: &Error) -> bool {
    /// The request was not looked at (RFC 9113, section 8.7).
    const REFUSED_STREAM: u32 = 7;
    matches!(error, Error::H2(error) if error.is_reset() && error.is_remote() && error.reason().map(u32::from) != Some(REFUSED_STREAM))
}

/// A connection that can take a request.
pub(super) enum Link {
    H1(Box<h1::Connection>),
    H2(Rc<h2::Connection>),
}

impl Link {
    pub(super) fn start(self, request: &Request) -> Result<Exchange, Error> {
        match self {
            Self::H1(mut connection) => {
                connection.start(request);
                Ok(Exchange::H1(connection))
            }
            Self::H2(connection) => {
                let stream = Box::new(connection.start(request)?);
                Ok(Exchange::H2(stream, connection))
            }
        }
    }
}

pub(super) enum Exchange {
    H1(Box<h1::Connection>),
    H2(Box<h2::Stream>, Rc<h2::Connection>),
}

impl Exchange {
    pub(super) fn origin(&mut self) -> &mut dyn Origin {
        match self {
            Self::H1(connection) => &mut **connection,
            Self::H2(stream, _) => &mut **stream,
        }
    }
}

impl Endpoint {
    fn pooled(&self, pool: &Pool, request: &Request) -> Option<Link> {
        let shared = self
            .may_use_h2(request)
            .then(|| pool.find_shared())
            .flatten();
        shared
            .map(Link::H2)
            .or_else(|| pool.take_idle().map(Link::H1))
    }

    /// Only HTTP/1.1 can switch protocols.
    fn may_use_h2(&self, request: &Request) -> bool {
        self.target.scheme == Scheme::H2c
            || (self.target.scheme == Scheme::Https && request.upgrade.is_none())
    }

    async fn add_link(
        &self,
        worker: &Worker,
        pool: &Pool,
        request: &Request,
        may_reuse: bool,
        generation: usize,
    ) -> io::Result<Link> {
        let (server, mut _turn) = (worker.server().clone(), None);
        if self.target.scheme == Scheme::H2c && may_reuse {
            _turn = Some(timeout(server.timeouts.connect.0, pool.connecting.lock()).await?);
            if let Some(connection) = pool.find_shared() {
                return Ok(Link::H2(connection));
            }
        }
        let link = self.link(&server, pool.next_turn(), request).await?;
        if let Link::H2(connection) = &link {
            pool.put_shared(connection.clone(), generation);
        }
        Ok(link)
    }

    /// A new connection that can carry `request`.
    pub(super) async fn link(
        &self,
        server: &Server,
        turn: usize,
        request: &Request,
    ) -> io::Result<Link> {
        let stream = self.connect(&server.timeouts, turn, true).await?;
        let (io, is_h2, scheme): (Box<dyn Transport>, _, _) = match &self.tls {
            Some(tls) => {
                let handshake = tls.connect(stream, self.may_use_h2(request));
                let (stream, is_h2) = timeout(server.timeouts.connect.0, handshake).await??;
                (Box::new(stream), is_h2, "https")
            }
            None => (Box::new(stream), self.target.scheme == Scheme::H2c, "http"),
        };
        let head_limit = server.limits.head_bytes;
        if is_h2 {
            let connection = h2::Connection::new(io, scheme, head_limit).await;
            return Ok(Link::H2(Rc::new(connection.map_err(io::Error::other)?)));
        }
        Ok(Link::H1(Box::new(h1::Connection::new(io, head_limit))))
    }
}
