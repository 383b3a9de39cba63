//! PostgreSQL's cancel requests, and its rule for direct TLS.
//!
//! A cancel request comes on a connection of its own, and only the server that runs the query knows
//! its key. So every backend that might be that server is sent it, and the others ignore it.

use super::Newcomer;
use crate::connection::relay::{self, Start};
use crate::load::Service;
use crate::worker::Worker;
use manyshake_http::Cause;
use manyshake_net::handshake::{HandshakeFailure, Preface, within_limits};
use manyshake_net::postgres::{self, Opening};
use manyshake_net::{CloseMode, ConnectionInfo, HandshakePermit, TlsSocket};
use manyshake_os::turn::yield_now;
use manyshake_tls::record::Alert;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

/// For one without TLS, as clients before version 17 send it. It has no name, so it is for every
/// site of the listener. The client takes our close for the end of the work.
pub async fn cancel(
    worker: &Worker,
    client: Newcomer,
    permit: HandshakePermit,
    preface: Preface,
    len: usize,
) {
    if !client.confirm(worker, &preface, None) {
        return;
    }
    let snapshot = worker.snapshot().clone();
    let sites = &snapshot.listeners.get(client.arrival.listener).sites;
    let services: Vec<_> = sites
        .iter()
        .map(|&site| snapshot.services[site].clone())
        .collect();
    let only_site = sites.first().copied().filter(|_| sites.len() == 1);
    drop(snapshot);
    let info = client.describe(worker, preface.forwarded, only_site, None);
    let destination = super::local(&client.stream, preface.forwarded);
    let sending = broadcast(worker, &services, info, destination, &preface.unread[..len]);
    // It gives way to handshakes, or a backend that hangs would let such requests shut them out.
    permit.hold(pin!(sending)).await;
}

/// Returns the client of a complete handshake, unless it is refused or only came to cancel.
pub async fn admit(
    worker: &Worker,
    mut client: TlsSocket,
    mut start: Start,
    opening: Opening,
    (permit, deadline): (HandshakePermit, Instant),
) -> Option<(TlsSocket, Start)> {
    // Without it, a client of another protocol could be led here (the ALPACA attack).
    if opening == Opening::DirectTls && start.info.negotiated()?.alpn.is_none() {
        drop(permit);
        let log_entry = relay::log_entry(worker, &mut start.info, None);
        log_entry.refuse(
            (400, Cause::BadRequest),
            start.info.source,
            Default::default(),
        );
        relay::refuse(worker, client, Alert::NoApplicationProtocol).await;
        return None;
    }
    if !matches!(&start.service, Service::Relay { upstream, .. } if upstream.may_divert()) {
        return Some((client, start));
    }
    let read = async {
        loop {
            let is_open = client.read_into(worker, &mut start.data).await;
            match postgres::parse(&start.data) {
                Ok(Some(Opening::CancelRequest(len))) => return Ok(Some(len)),
                _ if !is_open => return Err(HandshakeFailure::Io(ErrorKind::UnexpectedEof.into())),
                // A client may send records without data for ever.
                Ok(None) => yield_now().await,
                _ => return Ok(None),
            }
        }
    };
    let cancel = within_limits(&permit, sleep_until(deadline), pin!(read)).await;
    let Some(len) = cancel.ok()? else {
        return Some((client, start));
    };
    let destination = super::local(&client.socket.stream, start.forwarded);
    let (services, request) = ([start.service], &start.data[..len]);
    let sending = broadcast(worker, &services, start.info, destination, request);
    permit.hold(pin!(sending)).await?;
    drop(permit);
    client.end_output(None);
    client.socket.close(worker, CloseMode::Lingering).await;
    None
}

/// Sends `request` to the backends of each of `services` that lets its client in.
async fn broadcast(
    worker: &Worker,
    services: &[Service],
    mut info: ConnectionInfo,
    destination: Option<SocketAddr>,
    request: &[u8],
) {
    let log_entry = relay::log_entry(worker, &mut info, None);
    log_entry.count_received(request.len());
    let (mut tasks, mut refusal) = (JoinSet::new(), None);
    for service in services {
        let Service::Relay {
            upstream, access, ..
        } = service
        else {
            continue;
        };
        if let Some(Err(denial)) = access.as_ref().map(|it| it.admit_connection(info.source)) {
            refusal = Some(denial);
            continue;
        }
        let header = upstream.send_proxy();
        let header = header.map(|version| info.proxy_header(version, destination, None));
        let message = [&header.unwrap_or_default(), request].concat();
        upstream.broadcast(&message.into(), &mut tasks);
    }
    let failure = match refusal.filter(|_| tasks.is_empty()) {
        Some((event, cause)) => {
            worker.metrics.count(event);
            (403, cause)
        }
        None if tasks.join_all().await.contains(&true) => return,
        None => (502, Cause::BackendUnreachable),
    };
    log_entry.refuse(failure, info.source, Default::default());
}
