//! A request of our own to a backend, through the proxy's pools, balancing and retries.

use crate::context::{RouteTimeouts, WebContext};
use crate::explain;
use crate::handlers::proxy::{self, Recipient, RetryBuffer};
use crate::headers::Downstream;
use bytes::Bytes;
use manyshake_http::{Cause, Channel, Client, ClientStatus, Error, Piece, Request, Response};
use manyshake_metrics::log_limits::BACKEND_FAILURES;
use manyshake_net::ConnectionInfo;
use manyshake_upstream::{Requester, Requirements, Upstream};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// Of a response, which is held whole.
const MAX_BODY_BYTES: usize = 1 << 20;
const READ_SIZE: usize = 16 << 10;

pub struct Subrequest<'a> {
    pub upstream: &'a Upstream,
    pub request: Request,
    pub body: Bytes,
    /// For the connect, for the response's head, and for its body.
    pub timeout: Duration,
}

/// Why there is no whole response.
pub enum SubrequestError {
    ClientLeft,
    /// With the status that a proxied request would get.
    Backend(u16, Cause),
}

impl Subrequest<'_> {
    /// It is given up if `client`, on whose behalf it is sent, leaves.
    pub async fn send(
        &mut self,
        context: &WebContext,
        (info, downstream): (&ConnectionInfo, &Downstream),
        client: &mut dyn Client,
    ) -> Result<(Response, Bytes), SubrequestError> {
        if explain::is_dry_run() {
            let (upstream, target) = (self.upstream, &self.request.target);
            explain::note("script", || {
                format!("asks {upstream} for {target}, on which the rest depends")
            });
            return Err(SubrequestError::ClientLeft);
        }
        let requester = Requester {
            address: info.source,
            // So a connection on which one user has signed in serves no other.
            is_proxy: true,
            is_secure: info.tls.is_some(),
            private: &downstream.private_connections,
        };
        let (upstream, request) = (self.upstream, &mut self.request);
        // At that deadline the proxy answers 200 by itself, which would pass for the backend's word.
        request.fields.remove("grpc-timeout");
        let mut requirements = Requirements::new(upstream, request, requester);
        let timeouts = RouteTimeouts {
            connect: Some(self.timeout),
            request_body: Some(self.timeout),
            first_byte: Some(self.timeout),
            idle: Some(self.timeout),
        };
        let mut collector = Collector {
            client,
            upload: std::mem::take(&mut self.body),
            timeout: self.timeout,
            response: None,
            body: Vec::new(),
            body_began: None,
            is_whole: false,
            refusal: None,
        };
        let sent = (request, &mut RetryBuffer::default());
        let cut = proxy::forward(
            upstream,
            context,
            &timeouts,
            &mut requirements,
            sent,
            &mut collector,
        )
        .await;
        collector.finish(upstream, cut)
    }
}

/// Stands in for a client.
struct Collector<'a> {
    client: &'a mut dyn Client,
    upload: Bytes,
    timeout: Duration,
    response: Option<Response>,
    body: Vec<u8>,
    /// Noted only for a body that comes in pieces.
    body_began: Option<Instant>,
    is_whole: bool,
    /// The status for a body that is given up, and what is wrong with it.
    refusal: Option<(u16, &'static str)>,
}

impl Collector<'_> {
    fn finish(
        self,
        upstream: &Upstream,
        cut: Option<u16>,
    ) -> Result<(Response, Bytes), SubrequestError> {
        if let Some((_, why)) = self.refusal.filter(|_| BACKEND_FAILURES.allows()) {
            tracing::warn!("the answer of {upstream} to a subrequest is {why}");
        }
        let (status, cause) = match (self.refusal.map(|it| it.0).or(cut), self.response) {
            (Some(status), _) => (status, Cause::of_status(status)),
            (None, Some(error)) if error.cause.is_some() => (error.status, error.cause),
            (None, Some(response)) if self.is_whole => return Ok((response, self.body.into())),
            (None, _) => return Err(SubrequestError::ClientLeft),
        };
        Err(SubrequestError::Backend(
            status,
            cause.unwrap_or(Cause::Internal),
        ))
    }
}

impl Recipient for Collector<'_> {}

impl Client for Collector<'_> {
    fn respond(&mut self, response: Response) {
        if !response.is_interim() {
            self.response = Some(response);
        }
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> ClientStatus {
        self.client.presence(cx)
    }
}

impl Channel for Collector<'_> {
    fn poll_receive(&mut self, _: &mut Context<'_>, _: usize) -> Poll<Result<Piece, Error>> {
        Poll::Ready(Ok(Piece::last(self.upload.clone())))
    }

    fn send(&mut self, piece: Piece) {
        self.is_whole = piece.end.is_some();
        self.body.extend_from_slice(&piece.data);
        if self.body.len() > MAX_BODY_BYTES {
            self.refusal = Some((502, "over 1 MiB"));
        } else if !self.is_whole
            && self.body_began.get_or_insert_with(Instant::now).elapsed() > self.timeout
        {
            self.refusal = Some((504, "too slow"));
        }
    }

    fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(self.refusal.map_or(Ok(()), |_| Err(Error::BodyTooLarge)))
    }

    fn read_size_hint(&self) -> usize {
        READ_SIZE
    }
}
