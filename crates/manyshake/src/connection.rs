//! The life of one connection: handshake, backend, relay.

use crate::handshake::{self, Accepted, Failure};
use crate::proxy_protocol::{self, Addresses};
use crate::relay::{self, Relay};
use crate::worker::Worker;
use manyshake_os::stream::Stream;
use manyshake_tls::Established;
use manyshake_tls::record::{Alert, MIN_SEAL_BUFFER};
use std::net::SocketAddr;
use tokio::time::timeout;

pub async fn serve(worker: &Worker, client: Stream, peer: SocketAddr) {
    // Boxed, so that an open connection's task has no room in it for a handshake.
    if let Some(relay) = Box::pin(open(worker, client, peer)).await {
        relay.run(worker).await;
    }
}

async fn open(worker: &Worker, client: Stream, peer: SocketAddr) -> Option<Box<Relay>> {
    let limit = worker.server.timeouts.handshake.0;
    let result = timeout(limit, handshake::accept(worker, &client, peer)).await;
    let Accepted {
        site,
        hello,
        forwarded,
        established,
    } = match result.unwrap_or(Err(Failure::TimedOut)) {
        Ok(accepted) => accepted,
        Err(failure) => {
            worker.metrics.count(failure.event());
            tracing::debug!("handshake with {peer} failed: {failure}");
            relay::refuse(worker, client, &failure.into_reply()).await;
            return None;
        }
    };
    let Established {
        mut session,
        negotiated,
        unread,
    } = established;
    worker.metrics.count_handshake(&negotiated);

    let backend = &worker.server.backends[site];
    let mut header = Vec::new();
    if let Some(version) = backend.send_proxy {
        let destination = client.local_address().ok()?;
        let addresses = forwarded.unwrap_or(Addresses {
            source: peer,
            destination,
        });
        header = proxy_protocol::header(version, addresses, hello.server_name(), &negotiated);
    }
    let Some(backend) = backend
        .connect(worker, !header.is_empty() || !unread.is_empty())
        .await
    else {
        let mut alert = [0; MIN_SEAL_BUFFER];
        relay::refuse(
            worker,
            client,
            session.close(Some(Alert::InternalError), &mut alert),
        )
        .await;
        return None;
    };
    Some(Relay::new(worker, client, backend, session, header, unread))
}
