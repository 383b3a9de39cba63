//! Gets a request onto an HTTP connection to a backend, pooled or new.

use crate::backend::Backend;
use crate::connection::{ActiveRequest, BackendConnection};
use crate::group::Upstream;
use crate::pool::{InFlight, Pool, Pools};
use crate::private::{Login, PrivateConnections};
use crate::settings::ConnectOptions;
use crate::url::Scheme;
use manyshake_http::{Error, Origin, Request};
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tokio::time::timeout;

/// What a request asks of its connection.
pub struct Requirements<'a> {
    /// Otherwise it gets a new one.
    pub may_reuse: bool,
    /// A backend has refused it on HTTP/2.
    pub http1: bool,
    logins: &'a PrivateConnections,
    is_proxy: bool,
    login: Option<Box<Login>>,
}

impl<'a> Requirements<'a> {
    /// `logins` are those of the client, which `is_proxy` if it may carry many users.
    pub fn new(request: &Request, logins: &'a PrivateConnections, is_proxy: bool) -> Self {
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
    /// The one that was chosen.
    pub backend: &'a Arc<Backend>,
    pool: Rc<Pool>,
    active: ActiveRequest,
    generation: usize,
    is_reused: bool,
    /// The connection has carried a login, and so is its client's alone.
    is_private: bool,
    _in_flight: InFlight,
}

impl Upstream {
    /// Gives the head of `request` to the backend at which its client has signed in, or else to the
    /// one whose turn it is, or the next that can be reached. The error is the status for the client.
    pub async fn lease<'a>(
        &'a self,
        pools: &Pools,
        request: &mut Request,
        wanted: &mut Requirements<'_>,
    ) -> Result<Lease<'a>, u16> {
        if let Some(login) = &mut wanted.login {
            Box::pin((wanted.logins).await_turn(&pools.private, login, request.version)).await;
        }
        let wanted = &*wanted;
        let fit = |backend: &Backend, connection: &BackendConnection| {
            let is_h2 = matches!(connection, BackendConnection::H2(_));
            wanted.may_reuse && (!is_h2 || backend.may_use_h2(request, wanted.http1))
        };
        let own = (wanted.logins).take(
            &self.backends,
            wanted.login.as_deref(),
            wanted.is_proxy,
            fit,
        );
        let (first, mut own) = own
            .map(|(it, connection)| ((it, pools.of(it)), connection))
            .unzip();
        let mut status = 502;
        for (backend, pool) in first.into_iter().chain(self.candidates(pools)) {
            let (in_flight, generation) = (pool.occupy(), backend.generation.load(Relaxed));
            pool.catch_up(generation);
            let is_private = own.is_some() || !wanted.may_share();
            let pooled = (own.take()).or_else(|| backend.pooled(&pool, request, wanted));
            let is_reused = pooled.is_some();
            let connection = match pooled {
                Some(connection) => Ok(connection),
                // Boxed, since connecting is rare and its state is large.
                None => {
                    Box::pin(backend.add_connection(
                        &self.connect,
                        &pool,
                        request,
                        wanted,
                        generation,
                    ))
                    .await
                }
            };
            let Ok(connection) = connection.inspect_err(|error| {
                let is_slow = error.kind() == ErrorKind::TimedOut;
                status = if is_slow { 504 } else { 502 };
                backend.report_unreachable(error);
            }) else {
                continue;
            };
            if request.host.is_empty() {
                request.host = backend.url.authority().into();
            }
            match connection.start(request) {
                Ok(active) => {
                    return Ok(Lease {
                        backend,
                        pool,
                        active,
                        generation,
                        is_reused,
                        is_private,
                        _in_flight: in_flight,
                    });
                }
                // It is valid HTTP/1.1 that HTTP/2 cannot express.
                Err(Error::Malformed(_)) => return Err(400),
                Err(Error::TooLarge) => return Err(431),
                Err(error) => backend.report_failure(error),
            }
        }
        Err(status)
    }
}

impl Lease<'_> {
    /// The backend's side of the request.
    pub fn origin(&mut self) -> &mut dyn Origin {
        self.active.origin()
    }

    /// Whether `error`, met before any response, may only mean that the backend closed a pooled
    /// connection just as we used it.
    pub fn is_stale(&self, error: &Error) -> bool {
        let is_silent =
            !matches!(&self.active, ActiveRequest::H1(connection) if connection.has_heard());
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

    /// Whether the request is a stream of an HTTP/2 connection.
    pub fn is_http2(&self) -> bool {
        matches!(self.active, ActiveRequest::H2(..))
    }

    fn is_unsent(&self) -> bool {
        match &self.active {
            // Under TLS, a write that fails may have sent a part.
            ActiveRequest::H1(connection) => self.backend.tls.is_none() && connection.is_unsent(),
            ActiveRequest::H2(stream, connection) => connection.is_unsent(stream),
        }
    }

    /// Logs `error`, and holds it against the backend unless it concerns just this request.
    pub fn report(&self, error: &Error) {
        if is_rejection(error) {
            self.backend.log_failure(error);
        } else {
            self.backend.report_failure(error);
        }
    }

    /// Gives the connection no further request. Those under way on it go on.
    pub fn retire(&self) {
        if let ActiveRequest::H2(_, connection) = &self.active {
            self.pool.remove_shared(connection);
        }
    }

    /// Keeps the connection for another request, if it is fit for one. If it `is_challenged`, that
    /// is the next leg of a login.
    pub fn release(self, pools: &Pools, wanted: Requirements<'_>, is_challenged: bool) {
        match self.active.finish() {
            mut connection
                if self.is_private
                    || (is_challenged && matches!(connection, BackendConnection::H1(_))) =>
            {
                let challenged = wanted.login.filter(|_| is_challenged).map(|login| *login);
                if (challenged.is_some() || !wanted.is_proxy) && connection.is_reusable() {
                    let origin = (self.backend, self.generation);
                    wanted
                        .logins
                        .put(&pools.private, origin, connection, challenged);
                }
            }
            BackendConnection::H1(connection) => self.pool.put_idle(connection, self.generation),
            BackendConnection::H2(_) => {}
        }
    }
}

/// Whether an HTTP/2 backend has looked at a request and reset its stream. Like an error status,
/// that is something that a client can bring about.
fn is_rejection(error: &Error) -> bool {
    matches!(error, Error::H2(error) if error.is_reset() && error.is_remote())
        && !error.is_refusal()
}

impl Backend {
    fn pooled(
        &self,
        pool: &Pool,
        request: &Request,
        wanted: &Requirements<'_>,
    ) -> Option<BackendConnection> {
        if !wanted.may_reuse {
            return None;
        }
        if self.may_use_h2(request, wanted.http1) {
            let shared = wanted.may_share().then(|| pool.find_shared()).flatten();
            // An idle connection may be left from a request that needed HTTP/1.1, and gRPC fails on it.
            if shared.is_some() || pool.prefers_h2.get() {
                return shared.map(BackendConnection::H2);
            }
        }
        pool.take_idle().map(BackendConnection::H1)
    }

    async fn add_connection(
        &self,
        options: &ConnectOptions,
        pool: &Pool,
        request: &Request,
        wanted: &Requirements<'_>,
        generation: usize,
    ) -> io::Result<BackendConnection> {
        let mut _turn = None;
        if self.url.scheme == Scheme::H2c && wanted.may_reuse && wanted.may_share() {
            _turn = Some(timeout(options.timeout, pool.connecting.lock()).await?);
            if let Some(connection) = pool.find_shared() {
                return Ok(BackendConnection::H2(connection));
            }
        }
        let offers_h2 = self.may_use_h2(request, wanted.http1);
        let connection = self.open(options, pool.next_turn(), offers_h2).await?;
        if offers_h2 {
            pool.prefers_h2
                .set(matches!(connection, BackendConnection::H2(_)));
        }
        if let BackendConnection::H2(connection) = &connection
            && wanted.may_share()
        {
            pool.put_shared(connection.clone(), generation);
        }
        Ok(connection)
    }
}
