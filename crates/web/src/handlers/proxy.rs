//! Passes a request to a backend and its response to the client, both at once.

mod buffering;
mod early_data;
mod exchange;
mod grpc;
mod retry_buffer;

pub use buffering::Buffering;
pub use grpc::parse_grpc_timeout;
pub use retry_buffer::RetryBuffer;

use crate::context::{RouteTimeouts, WebContext};
use crate::explain;
use crate::filters::FilteredClient;
use crate::headers::{self, Downstream};
use exchange::{Abort, HALF_CLOSED_TIMEOUT, ProxyExchange};
use manyshake_http::{Cause, Client, ClientStatus, Request, Response};
use manyshake_net::ConnectionInfo;
use manyshake_upstream::{Requester, Requirements, Tries, Upstream, failure_cause, is_grpc};
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;
use tokio::time::sleep;

/// Of a request that backends did not process. All but the first are on a new connection, where it
/// is the first stream and so below any GOAWAY that is not meant for it.
const MOST_RESENDS: u8 = 3;

/// Returns the status that says why, if the response was cut short and its client had not left.
pub async fn serve(
    upstream: &Upstream,
    context: &WebContext,
    timeouts: &RouteTimeouts,
    (info, downstream): (&ConnectionInfo, &Downstream),
    request: &mut Request,
    client: &mut FilteredClient<'_>,
) -> Option<u16> {
    if let Some(reply) = request.count_hop() {
        client.reply(reply).await;
        return None;
    }
    let mut address = info.source;
    if downstream.is_trusted.get() && upstream.uses_client_address() {
        let trusted = &context.settings.borrow().trusted_proxies;
        address = headers::client_address(address, &request.fields, trusted).unwrap_or(address);
    }
    headers::prepare_request(request, client, downstream);
    if explain::is_dry_run() {
        explain::note_backend(upstream, request);
        return None;
    }
    let mut retry = RetryBuffer::default();
    if RetryBuffer::may_lack_body(request) {
        let body_timeout = context.timeouts(timeouts).request_body;
        if let Err(status) = retry.await_end(request, client, body_timeout).await {
            client.reply(Response::plain(status?, None)).await;
            return None;
        }
    }
    if buffering::is_small(request) {
        let pause = context.timeouts(timeouts).request_body;
        if let Err(status) = buffering::gather(&mut retry, client, pause).await {
            client.reply(Response::plain(status?, None)).await;
            return None;
        }
    }
    let requester = Requester {
        address,
        is_proxy: downstream.is_proxy(),
        is_secure: info.tls.is_some(),
        private: &downstream.private_connections,
    };
    let mut requirements = Requirements::new(upstream, request, requester);
    if let Some(version) = upstream.send_proxy() {
        requirements.proxy_header =
            info.proxy_header_for_site(version, client.site.asks_for_certificate);
    }
    if let Some(position) = client.state.as_ref().and_then(|it| it.backend) {
        requirements.restrict_to(position);
    }
    requirements.site = client.metrics;
    let sent = (request, &mut retry);
    forward(upstream, context, timeouts, &mut requirements, sent, client).await
}

/// Whoever gets a backend's response.
pub trait Recipient: Client {
    /// A connection to a backend is at hand.
    fn note_connected(&mut self) {}
}

impl Recipient for FilteredClient<'_> {
    fn note_connected(&mut self) {
        if let Some(timing) = &mut self.server_timing {
            timing.connected = Some(Instant::now());
        }
    }
}

/// Sends `request` as it stands, to as many backends as it takes. `retry` has what was read of its
/// body. Returns as [`serve`] does.
pub async fn forward(
    upstream: &Upstream,
    context: &WebContext,
    timeouts: &RouteTimeouts,
    requirements: &mut Requirements<'_>,
    (request, retry): (&mut Request, &mut RetryBuffer),
    client: &mut dyn Recipient,
) -> Option<u16> {
    let is_repeatable = request.is_repeatable();
    requirements.connect_timeout = timeouts.connect;
    requirements.tries = context.net.settings().is_observed.then(Tries::begin);
    let mut resends = 0;
    early_data::mark(request);
    let (status, cause) = loop {
        let lease = match upstream.has_queue() {
            true => {
                let lease = upstream.lease(&context.pools, request, requirements);
                Box::pin(unless_client_leaves(lease, client)).await?
            }
            false => upstream.lease(&context.pools, request, requirements).await,
        };
        let mut lease = match lease {
            Ok(lease) => lease,
            Err(failure) => {
                note_tries(client, requirements.tries.as_ref());
                break failure;
            }
        };
        client.note_connected();
        retry.keeps_first_only = !lease.is_http2();
        let mut exchange = ProxyExchange::new(request, retry);
        if lease.is_http2() && is_grpc(request) {
            exchange.time_as_grpc(request);
        }
        let mut timer = context.net.timers.take();
        let result = poll_fn(|cx| {
            let timeouts = || context.timeouts(timeouts);
            let result = exchange.poll(cx, client, &mut lease, timer.as_mut(), timeouts);
            if !lease.may_be_refused() {
                exchange.retry.forget();
            }
            if let Some(tries) = &mut requirements.tries {
                lease.note_progress(tries, result.is_ready());
                note_tries(client, Some(tries));
            }
            result
        })
        .await;
        context.net.timers.put(timer);
        if let (Err(Abort::Backend(error)), None) = (&result, exchange.status) {
            let falls_back = lease.falls_back(error);
            if falls_back || lease.is_unprocessed(error) {
                // Or a backend that refuses everything would be left with a connection for each try.
                if !requirements.may_reuse {
                    lease.retire();
                }
                if resends < MOST_RESENDS && exchange.retry.rewind() {
                    (requirements.may_reuse, resends) = (resends == 0, resends + 1);
                    requirements.http1 |= falls_back;
                    continue;
                }
            }
        }
        let failure = match result {
            Ok(()) => {
                lease.release(&context.pools, requirements, exchange.is_challenged);
                return None;
            }
            Err(Abort::Backend(error)) if exchange.heads == 0 && lease.is_stale(&error) => {
                if is_repeatable {
                    requirements.may_reuse = false;
                    *retry = RetryBuffer::empty_body();
                    continue;
                }
                // A backend may close an idle connection at any time, and be none the worse.
                lease.log_failure(&error);
                Some((502, failure_cause(&error)))
            }
            Err(Abort::TooEarly) => {
                drop(lease);
                *retry = RetryBuffer::empty_body();
                match Box::pin(early_data::await_handshake(request)).await {
                    true => continue,
                    false => return None,
                }
            }
            Err(Abort::Backend(error)) => {
                lease.report(&error);
                if exchange.heads == 0 && lease.fails_over(Some(&error), requirements) {
                    *retry = RetryBuffer::empty_body();
                    continue;
                }
                Some((502, failure_cause(&error)))
            }
            Err(Abort::BackendTimeout) => {
                lease.report_timeout();
                if exchange.heads == 0 && lease.fails_over(None, requirements) {
                    *retry = RetryBuffer::empty_body();
                    continue;
                }
                Some((504, Cause::BackendTimeout))
            }
            Err(Abort::GrpcDeadline) if exchange.status.is_none() => {
                drop(lease);
                client.note_cause(Cause::GrpcDeadline);
                <dyn Client>::reply(client, grpc::deadline_exceeded()).await;
                return None;
            }
            Err(Abort::GrpcDeadline) => Some((504, Cause::GrpcDeadline)),
            Err(Abort::Idle) if exchange.status.is_none() => {
                // A quiet call is no failure, but its peer may have vanished.
                lease.retire();
                Some((504, Cause::IdleTimeout))
            }
            Err(Abort::Idle) => {
                client.note_cause(Cause::IdleTimeout);
                return Some(408);
            }
            Err(Abort::Client(status)) => status.zip(status.and_then(Cause::of_status)),
        };
        // Once a response has begun, to return without its end is all that can be done.
        let (status, cause) = failure?;
        if exchange.status.is_none() {
            break (status, cause);
        }
        exchange.download?;
        client.note_cause(cause);
        return Some(status);
    };
    <dyn Client>::reply(client, Response::error(status, cause)).await;
    None
}

/// As they go, since a request may be dropped at any wait.
fn note_tries(client: &mut dyn Client, tries: Option<&Tries>) {
    if let Some((tries, record)) = tries.zip(client.record()) {
        record.backend.clone_from(&tries.record);
    }
}

/// A client that leaves gives up its place in a backend's queue.
async fn unless_client_leaves<T>(
    lease: impl Future<Output = T>,
    client: &mut dyn Client,
) -> Option<T> {
    let (mut lease, mut half_closed) = (pin!(lease), None);
    poll_fn(|cx| {
        if let Poll::Ready(lease) = lease.as_mut().poll(cx) {
            return Poll::Ready(Some(lease));
        }
        match client.presence(cx) {
            ClientStatus::Waiting => Poll::Pending,
            ClientStatus::HalfClosed => {
                let timer = half_closed.get_or_insert_with(|| Box::pin(sleep(HALF_CLOSED_TIMEOUT)));
                timer.as_mut().poll(cx).map(|()| None)
            }
            ClientStatus::Gone => Poll::Ready(None),
        }
    })
    .await
}
