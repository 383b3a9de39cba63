//! Gets a request onto an HTTP connection to a backend, pooled or new.

use super::logins::{Login, Logins};
use super::pool::{Busy, Pool};
use super::stream::BackendStream;
use super::{Endpoint, Upstream};
use crate::config::target::Scheme;
use crate::server::Server;
use crate::worker::Worker;
use manyshake_http::{Error, Origin, Request, Transport, h1, h2};
use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tokio::time::timeout;

/// What a request asks of its connection.
pub struct Needs<'a> {
    pub may_reuse: bool,
    /// A backend has refused it on HTTP/2.
    pub http1: bool,
    /// Those of its client's connection.
    logins: &'a Logins,
    /// That connection may carry the requests of many users.
    is_proxy: bool,
    login: Option<Box<Login>>,
}

impl<'a> Needs<'a> {
    pub fn new(request: &Request, logins: &'a Logins, is_proxy: bool) -> Self {
        Self {
            may_reuse: true,
            http1: false,
            logins,
            is_proxy,
            login: Login::of(request).map(Box::new),
        }
    }

    /// Whether it may go on an HTTP/2 connection that other clients use too.
    fn may_share(&self) -> bool {
        self.login.is_none()
    }
}

/// A backend that is working on one request.
pub struct Lease<'a> {
    pub endpoint: &'a Arc<Endpoint>,
    pool: Rc<Pool>,
    exchange: Exchange,
    generation: usize,
    is_reused: bool,
    /// The connection has carried a login, and so is its client's alone.
    is_private: bool,
    _busy: Busy,
}

impl Upstream {
    /// Gives the head of `request` to the backend at which its client has signed in, or else to the
    /// one whose turn it is, or the next that can be reached. The error is the status for the client.
    pub async fn lease<'a>(
        &'a self,
        worker: &'a Worker,
        request: &mut Request,
        needs: &mut Needs<'_>,
    ) -> Result<Lease<'a>, u16> {
        if let Some(login) = &mut needs.login {
            Box::pin((needs.logins).await_turn(&worker.pools, login, request.version)).await;
        }
        let needs = &*needs;
        let fit = |endpoint: &Endpoint, link: &Link| {
            let is_h2 = matches!(link, Link::H2(_));
            needs.may_reuse && (!is_h2 || endpoint.may_use_h2(request, needs.http1))
        };
        let own = (needs.logins).take(&self.endpoints, needs.login.as_deref(), needs.is_proxy, fit);
        let (first, mut own) = own
            .map(|(it, link)| ((it, worker.pools.of(it)), link))
            .unzip();
        let mut status = 502;
        for (endpoint, pool) in first.into_iter().chain(self.candidates(worker)) {
            let (busy, generation) = (pool.occupy(), endpoint.generation.load(Relaxed));
            pool.catch_up(generation);
            let is_private = own.is_some() || !needs.may_share();
            let pooled = (own.take()).or_else(|| endpoint.pooled(&pool, request, needs));
            let is_reused = pooled.is_some();
            let link = match pooled {
                Some(link) => Ok(link),
                // Boxed, since connecting is rare and its state is large.
                None => {
                    Box::pin(endpoint.add_link(worker, &pool, request, needs, generation)).await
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
                        is_private,
                        _busy: busy,
                    });
                }
                // It is valid HTTP/1.1 that HTTP/2 cannot express.
                Err(Error::Malformed(_)) => return Err(400),
                Err(Error::TooLarge) => return Err(431),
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

    /// Whether `error` proves that the backend has not processed the request.
    pub fn is_unprocessed(&self, error: &Error) -> bool {
        error.is_refusal() || self.is_unsent()
    }

    /// Whether the request may yet turn out [unprocessed](Self::is_unprocessed).
    pub fn may_be_refused(&self) -> bool {
        self.is_http2() || self.is_unsent()
    }

    pub fn is_http2(&self) -> bool {
        matches!(self.exchange, Exchange::H2(..))
    }

    fn is_unsent(&self) -> bool {
        match &self.exchange {
            // Under TLS, a write that fails may have sent a part.
            Exchange::H1(connection) => self.endpoint.tls.is_none() && connection.is_unsent(),
            Exchange::H2(stream, connection) => connection.is_unsent(stream),
        }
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

    /// Keeps the connection for another request, if it is fit for one. If it `is_challenged`, that
    /// is the next leg of a login.
    pub fn release(self, worker: &Worker, needs: Needs<'_>, is_challenged: bool) {
        match self.exchange.finish() {
            mut link if self.is_private || (is_challenged && matches!(link, Link::H1(_))) => {
                let challenged = needs.login.filter(|_| is_challenged).map(|login| *login);
                if (challenged.is_some() || !needs.is_proxy) && link.is_reusable() {
                    let origin = (self.endpoint, self.generation);
                    needs.logins.put(&worker.pools, origin, link, challenged);
                }
            }
            Link::H1(connection) => self.pool.put_idle(connection, self.generation),
            Link::H2(_) => {}
        }
    }
}

/// Whether an HTTP/2 backend has looked at a request and reset its stream. Like an error status,
/// that is something that a client can bring about.
fn is_rejection(error: &Error) -> bool {
    matches!(error, Error::H2(error) if error.is_reset() && error.is_remote())
        && !error.is_refusal()
}

/// A connection that can take a request.
pub(super) enum Link {
    H1(Box<h1::Connection>),
    H2(Rc<h2::Connection>),
}

impl Link {
    pub(super) fn is_reusable(&mut self) -> bool {
        match self {
            Self::H1(connection) => connection.is_reusable(),
            Self::H2(connection) => connection.is_open(),
        }
    }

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
    fn finish(self) -> Link {
        match self {
            Self::H1(connection) => Link::H1(connection),
            Self::H2(_, connection) => Link::H2(connection),
        }
    }

    pub(super) fn origin(&mut self) -> &mut dyn Origin {
        match self {
            Self::H1(connection) => &mut **connection,
            Self::H2(stream, _) => &mut **stream,
        }
    }
}

impl Endpoint {
    fn pooled(&self, pool: &Pool, request: &Request, needs: &Needs<'_>) -> Option<Link> {
        if !needs.may_reuse {
            return None;
        }
        if self.may_use_h2(request, needs.http1) {
            let shared = needs.may_share().then(|| pool.find_shared()).flatten();
            // An idle connection may be left from a request that needed HTTP/1.1, and gRPC fails on it.
            if shared.is_some() || pool.prefers_h2.get() {
                return shared.map(Link::H2);
            }
        }
        pool.take_idle().map(Link::H1)
    }

    /// Only HTTP/1.1 can switch protocols, and only HTTP/2 can carry gRPC.
    pub(super) fn may_use_h2(&self, request: &Request, needs_http1: bool) -> bool {
        let is_grpc = || {
            let kind = request.fields.get("content-type");
            let rest = kind.and_then(|kind| kind.strip_prefix(b"application/grpc"));
            rest.is_some_and(|rest| !rest.starts_with(b"-web"))
        };
        match self.target.scheme {
            Scheme::Https if needs_http1 || request.upgrade.is_some() => false,
            Scheme::Https => !self.requires_http1.load(Relaxed) || is_grpc(),
            scheme => scheme == Scheme::H2c,
        }
    }

    /// Whether `error` asks for HTTP/1.1, and the backend can be spoken to so. It then is from now on.
    pub fn falls_back(&self, error: &Error) -> bool {
        let falls_back = self.target.scheme == Scheme::Https && error.requires_http1();
        if falls_back && !self.requires_http1.swap(true, Relaxed) {
            tracing::info!("the backend {} asks for HTTP/1.1", self.target);
        }
        falls_back
    }

    async fn add_link(
        &self,
        worker: &Worker,
        pool: &Pool,
        request: &Request,
        needs: &Needs<'_>,
        generation: usize,
    ) -> io::Result<Link> {
        let (server, mut _turn) = (worker.server().clone(), None);
        if self.target.scheme == Scheme::H2c && needs.may_reuse && needs.may_share() {
            _turn = Some(timeout(server.timeouts.connect.0, pool.connecting.lock()).await?);
            if let Some(connection) = pool.find_shared() {
                return Ok(Link::H2(connection));
            }
        }
        let offers_h2 = self.may_use_h2(request, needs.http1);
        let link = self.link(&server, pool.next_turn(), offers_h2).await?;
        if offers_h2 {
            pool.prefers_h2.set(matches!(link, Link::H2(_)));
        }
        if let Link::H2(connection) = &link
            && needs.may_share()
        {
            pool.put_shared(connection.clone(), generation);
        }
        Ok(link)
    }

    /// A new connection.
    pub(super) async fn link(
        &self,
        server: &Server,
        turn: usize,
        offers_h2: bool,
    ) -> io::Result<Link> {
        let stream = self.connect(&server.timeouts, turn, true).await?;
        let is_in_tunnel = Rc::<Cell<bool>>::default();
        let (io, is_h2, scheme): (Box<dyn Transport>, _, _) = match &self.tls {
            Some(tls) => {
                let handshake = tls.connect(stream, offers_h2);
                let (stream, is_h2) = timeout(server.timeouts.connect.0, handshake).await??;
                (Box::new(stream), is_h2, "https")
            }
            None => {
                let stream = BackendStream::new(stream, is_in_tunnel.clone());
                (Box::new(stream), self.target.scheme == Scheme::H2c, "http")
            }
        };
        let head_limit = server.limits.head_bytes;
        if is_h2 {
            let connection = h2::Connection::new(io, scheme, head_limit).await;
            return Ok(Link::H2(Rc::new(connection.map_err(io::Error::other)?)));
        }
        let connection = h1::Connection::new(io, head_limit).with_tunnel_flag(is_in_tunnel);
        Ok(Link::H1(Box::new(connection)))
    }
}
