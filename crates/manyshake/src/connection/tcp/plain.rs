//! Connections to a listener without TLS.

use super::{H2_UNSENT_BYTES, Newcomer, begin_http, passthrough, turn_away};
use crate::connection::Serving;
use crate::worker::Worker;
use manyshake_http::{Ending, Limits, h1, h2};
use manyshake_net::handshake::{HandshakeFailure, Preface, within_limits};
use manyshake_net::{Owner, PlainStream};
use manyshake_tls::Transport;
use manyshake_web::{HttpConnection, SiteRef};
use std::pin::pin;
use tokio::time::sleep;

/// Each request finds its own site, by its host.
pub async fn open_http(worker: &Worker, client: Newcomer) -> Option<Serving<'_>> {
    let (http, stream) = prepare_http(worker, client).await?;
    let limits = begin_http(worker, false);
    Some(serve_http(worker, http, stream, limits))
}

/// The backend is connected to at once, since it may speak first.
pub async fn open_tcp(worker: &Worker, client: Newcomer) -> Option<Serving<'_>> {
    let preface = read_preface(worker, &client).await?;
    let site = (worker.snapshot().sites_of(client.arrival.listener)).answering(None)?;
    passthrough::open(worker, client, preface, site, None).await
}

/// Serves a listener that only redirects. A connection counts as a handshake for all its life, so
/// that silent clients on this port cannot take all connections either.
pub async fn redirect(worker: &Worker, client: Newcomer) -> Option<Serving<'_>> {
    let (http, stream) = prepare_http(worker, client).await?;
    let Some(permit) = worker.begin_handshake(Owner::client(http.info.source)) else {
        HandshakeFailure::TooManyHandshakes.count(worker);
        return None;
    };
    // A redirected client has no reason to stay.
    let mut limits = worker.snapshot().limits;
    limits.idle_time = limits.head_time;
    let serving = pin!(serve_http(worker, http, stream, limits));
    if permit.hold(serving).await.is_none() {
        HandshakeFailure::Evicted.count(worker);
    }
    None
}

async fn prepare_http(
    worker: &Worker,
    client: Newcomer,
) -> Option<(HttpConnection<'_>, PlainStream<'_>)> {
    let preface = read_preface(worker, &client).await?;
    if !client.confirm(worker, &preface, None) {
        return None;
    }
    let info = client.describe(worker, preface.forwarded, None, None);
    let generation = worker.settings().generation;
    let http = HttpConnection::new(
        &worker.http,
        SiteRef {
            generation,
            site: 0,
        },
        info,
    );
    Some((
        http,
        PlainStream::new(worker, client.stream, preface.unread),
    ))
}

fn serve_http<'a>(
    worker: &'a Worker,
    http: HttpConnection<'a>,
    mut stream: PlainStream<'a>,
    mut limits: Limits,
) -> Serving<'a> {
    Box::pin(async move {
        let socket = stream.stream().splice_end();
        let mut ending = h1::serve_socket(&mut stream, Some(&socket), &http, &limits).await;
        if stream.switch_to_h2() {
            stream.stream().limit_unsent(H2_UNSENT_BYTES);
            limits.send_time = worker.snapshot().limits.send_time;
            // Boxed, so that an HTTP/1 connection has no room in it for this.
            ending = Box::pin(h2::serve(&mut stream, &http, &limits)).await;
        }
        Box::pin(stream.close(ending == Ending::Broken)).await;
    })
}

/// A proxy's header is waited for within the limits of a handshake.
async fn read_preface(worker: &Worker, client: &Newcomer) -> Option<Preface> {
    let peer = client.arrival.peer;
    if !worker.snapshot().is_proxy(peer.ip()) {
        return Some(Preface::default());
    }
    let Some(permit) = client.begin_handshake(worker) else {
        HandshakeFailure::TooManyHandshakes.count(worker);
        turn_away(&client.stream, client.role);
        return None;
    };
    let deadline = sleep(worker.settings().handshake_time);
    let result = within_limits(
        &permit,
        deadline,
        pin!(client.read_preface(worker, &permit)),
    )
    .await;
    let report = |failure: &HandshakeFailure| failure.report(worker, Transport::Tcp, peer, None);
    result.inspect_err(report).ok()
}
