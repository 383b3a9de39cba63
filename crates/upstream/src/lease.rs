//! A request under way at a backend, and what its outcome says of that backend.

use crate::affinity::cookie;
use crate::balancer::Criteria;
use crate::connection::{ActiveRequest, BackendConnection};
use crate::fastcgi::FastCgiPool;
use crate::group::Upstream;
use crate::private::{Login, PrivateConnections};
use crate::record::{Tries, failure_cause};
use crate::select::Selection;
use crate::worker_pools::Pools;
use manyshake_http::{Cause, Channel, Error, Origin, Piece, Request, Response, SpliceEnd};
use manyshake_metrics::SiteCounters;
use std::fmt::Display;
use std::net::IpAddr;
use std::task::{Context, Poll, ready};
use std::time::Duration;

/// Who sent a request.
pub struct Requester<'a> {
    /// Behind any trusted proxy.
    pub address: IpAddr,
    /// Its connection may carry the requests of many users.
    pub is_proxy: bool,
    /// It came by HTTPS.
    pub is_secure: bool,
    /// Those of its connection.
    pub private: &'a PrivateConnections,
}

/// What a request asks of its connection, over all its tries.
pub struct Requirements<'a> {
    /// Otherwise it gets a new one.
    pub may_reuse: bool,
    /// A backend has refused it on HTTP/2.
    pub http1: bool,
    /// In place of the server's.
    pub connect_timeout: Option<Duration>,
    /// What a new connection starts with. Such a one is its client's alone.
    pub proxy_header: Vec<u8>,
    /// `None` if nobody wants to know of them.
    pub tries: Option<Tries>,
    /// Where its time in a queue is counted.
    pub site: Option<&'a SiteCounters>,
    pub(crate) requester: Requester<'a>,
    pub(crate) login: Option<Box<Login>>,
    pub(crate) criteria: Criteria,
    /// It may go elsewhere while a backend could still be working on it. Only once, since it may be
    /// the very request that keeps a backend busy.
    pub(crate) may_overlap: bool,
    /// It may go elsewhere, once, if its connection breaks.
    may_repeat: bool,
}

impl<'a> Requirements<'a> {
    /// For `request` to `upstream`.
    pub fn new(upstream: &Upstream, request: &Request, requester: Requester<'a>) -> Self {
        Self {
            may_reuse: true,
            http1: false,
            connect_timeout: None,
            proxy_header: Vec::new(),
            tries: None,
            site: None,
            login: Login::of(request).map(Box::new),
            criteria: upstream.criteria(requester.address, Some(request)),
            requester,
            // RFC 9110, sections 9.2.1 and 9.2.2.
            may_overlap: request.method.is_safe() && !request.has_body(),
            may_repeat: request.is_repeatable(),
        }
    }

    /// It goes to the backend at `position` in its group, or to none.
    pub fn restrict_to(&mut self, position: usize) {
        self.criteria.member = Some(position);
    }

    /// Whether it may go on a connection that other clients use too.
    pub(crate) fn may_share(&self) -> bool {
        self.login.is_none() && self.proxy_header.is_empty()
    }
}

/// A backend that is working on one request.
pub struct Lease {
    active: ActiveRequest,
    selection: Selection,
    history: ConnectionHistory,
    may_overlap: bool,
    /// It was given up, since its address has stopped answering.
    is_abandoned: bool,
    set_cookie: Option<String>,
}

/// Where a request's connection came from.
#[derive(Clone, Copy)]
pub(crate) struct ConnectionHistory {
    pub(crate) is_reused: bool,
    /// It has carried a login, and so is its client's alone.
    pub(crate) has_login: bool,
}

impl Lease {
    pub(crate) fn new(
        (active, history): (ActiveRequest, ConnectionHistory),
        selection: Selection,
        upstream: &Upstream,
        request: &Request,
        wanted: &Requirements<'_>,
    ) -> Self {
        let sticky =
            (upstream.settings.sticky_cookie.as_ref()).zip(selection.peer().cookie.as_ref());
        let news = sticky.filter(|(it, value)| cookie(request, &it.name) != Some(value.as_bytes()));
        Self {
            set_cookie: news.map(|(it, value)| it.header(value, wanted.requester.is_secure)),
            active,
            selection,
            history,
            may_overlap: wanted.may_overlap,
            is_abandoned: false,
        }
    }

    /// Whether `error`, met before any response, may only mean that the backend closed a pooled
    /// connection just as we used it.
    pub fn is_stale(&self, error: &Error) -> bool {
        let has_heard = self.active.has_heard();
        self.history.is_reused && !has_heard && !is_answer(error) && !self.is_abandoned
    }

    /// Whether `error` proves that the backend has not processed the request.
    pub fn is_unprocessed(&self, error: &Error) -> bool {
        !self.is_abandoned && (error.is_refusal() || self.is_unsent())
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
        let is_plain = || self.selection.endpoint().service.connector.tls.is_none();
        match &self.active {
            // Under TLS, a write that fails may have sent a part.
            ActiveRequest::H1(connection) => connection.http.is_unsent() && is_plain(),
            ActiveRequest::H2(stream, connection) => connection.is_unsent(stream),
            ActiveRequest::FastCgi(connection) => connection.cgi.is_unsent(),
        }
    }

    /// Whether `error` asks for HTTP/1.1, and the backend can be spoken to so. It then is from now on.
    pub fn falls_back(&self, error: &Error) -> bool {
        let service = &self.selection.endpoint().service;
        service.connector.falls_back(error, &service.url)
    }

    /// Whether a request that has had no response is to be sent to another address, after `error`
    /// or else a timeout. `wanted` then leads there.
    pub fn fails_over(&self, error: Option<&Error>, wanted: &mut Requirements<'_>) -> bool {
        let allowance = match error.filter(|_| !self.is_abandoned) {
            Some(error) if is_answer(error) => return false,
            Some(_) => &mut wanted.may_repeat,
            None => &mut wanted.may_overlap,
        };
        let has_alternative = || self.selection.healthy_alternatives().next().is_some();
        let fails_over = std::mem::take(allowance) && (self.is_abandoned || has_alternative());
        if fails_over {
            (wanted.criteria.avoided).push(self.selection.endpoint().number);
        }
        fails_over
    }

    /// Brings `tries` up to date, after each poll of this one.
    pub fn note_progress(&self, tries: &mut Tries, is_over: bool) {
        tries.note_progress(&self.selection.in_flight, is_over);
    }

    /// Logs `error`, and holds it against the backend unless it concerns just this request.
    pub fn report(&self, error: &Error) {
        match is_rejection(error) || self.is_abandoned {
            true => self.log_failure(error),
            false => self
                .selection
                .endpoint()
                .report_failure(failure_cause(error), error),
        }
    }

    /// No response, or no more of it, has come in time.
    pub fn report_timeout(&self) {
        // Its peer may have vanished, which TCP takes many minutes to notice.
        self.retire();
        self.selection
            .endpoint()
            .report_failure(Cause::BackendTimeout, "timed out");
    }

    /// Logs a failure that says nothing of the backend's health.
    pub fn log_failure(&self, cause: impl Display) {
        self.selection.endpoint().log_failure(cause);
    }

    /// Gives the connection no further request. Those under way on it go on.
    pub fn retire(&self) {
        if let ActiveRequest::H2(_, connection) = &self.active {
            self.selection.in_flight.pool.remove_shared(connection);
        }
    }

    /// After a whole, valid answer, keeps the connection for another request if it is fit for one.
    /// If it `is_challenged`, that is the next leg of a login.
    pub fn release(self, pools: &Pools, wanted: &mut Requirements<'_>, is_challenged: bool) {
        let login = wanted.login.take();
        let pool = &self.selection.in_flight.pool;
        pool.endpoint.succeed();
        let mut connection = self.active.finish();
        if let BackendConnection::FastCgi(connection) = connection {
            return FastCgiPool::put(pool, connection, wanted.proxy_header.is_empty());
        }
        let is_h1 = matches!(connection, BackendConnection::H1(_));
        let has_login = self.history.has_login || (is_challenged && is_h1);
        if !has_login && wanted.proxy_header.is_empty() {
            if let BackendConnection::H1(connection) = connection {
                pool.put_idle(connection);
            }
            return;
        }
        if let (BackendConnection::H1(connection), false) = (&connection, has_login) {
            connection.skip_time_wait();
        }
        let challenged = login.filter(|_| is_challenged).map(|login| *login);
        let Requester {
            is_proxy, private, ..
        } = wanted.requester;
        if (challenged.is_some() || !(has_login && is_proxy)) && connection.is_reusable() {
            private.put(
                &pools.private,
                &pool.endpoint,
                (connection, std::mem::take(&mut wanted.proxy_header)),
                has_login,
                challenged,
            );
        }
    }

    fn note_final(&mut self, response: &mut Response) {
        if let ActiveRequest::FastCgi(connection) = &mut self.active {
            connection.waiting = None;
        }
        if let Some(cookie) = self.set_cookie.take() {
            response.fields.push("Set-Cookie", cookie);
        }
        self.selection.in_flight.status = Some(response.status);
        let endpoint = self.selection.endpoint();
        let others = || self.selection.healthy_alternatives();
        if endpoint.health.respond(response.status)
            && others().any(|other| !other.health().has_gateway_errors())
        {
            endpoint.set_aside(response.status);
        }
    }
}

impl Origin for Lease {
    fn poll_response(
        &mut self,
        cx: &mut Context<'_>,
        size: usize,
    ) -> Poll<Result<Response, Error>> {
        match self.active.origin().poll_response(cx, size) {
            Poll::Pending if self.may_overlap => self.selection.poll_stalled(cx).map(|error| {
                self.is_abandoned = true;
                Err(error.into())
            }),
            Poll::Ready(Ok(mut response)) => {
                self.selection.hear();
                if !response.is_interim() {
                    self.note_final(&mut response);
                }
                Poll::Ready(Ok(response))
            }
            other => other,
        }
    }
}

impl Channel for Lease {
    fn poll_receive(&mut self, cx: &mut Context<'_>, size: usize) -> Poll<Result<Piece, Error>> {
        let piece = ready!(self.active.origin().poll_receive(cx, size))?;
        (self.selection.in_flight.pool.traffic()).add_received(piece.data.len() as u64);
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, piece: Piece) {
        if !piece.data.is_empty() {
            (self.selection.in_flight.pool.traffic()).add_sent(piece.data.len() as u64);
        }
        self.active.origin().send(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.active.origin().poll_flush(cx)
    }

    fn read_size_hint(&self) -> usize {
        match &self.active {
            ActiveRequest::H1(connection) => connection.http.read_size_hint(),
            ActiveRequest::H2(stream, _) => stream.read_size_hint(),
            ActiveRequest::FastCgi(connection) => connection.cgi.read_size_hint(),
        }
    }

    fn splice_source(&mut self) -> Option<(&SpliceEnd, u64)> {
        self.active.origin().splice_source()
    }

    fn note_spliced_from(&mut self, len: usize) {
        (self.selection.in_flight.pool.traffic()).add_received(len as u64);
        self.active.origin().note_spliced_from(len);
    }
}

/// Whether the backend has reacted to the request, however badly.
fn is_answer(error: &Error) -> bool {
    matches!(error, Error::Malformed(_) | Error::TooLarge) || is_rejection(error)
}

/// Whether an HTTP/2 backend has looked at a request and reset its stream. Like an error status,
/// that is something that a client can bring about.
pub(crate) fn is_rejection(error: &Error) -> bool {
    matches!(error, Error::H2(error) if error.is_reset() && error.is_remote())
        && !error.is_refusal()
}
