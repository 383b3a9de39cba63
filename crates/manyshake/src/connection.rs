//! The life of one connection: the handshake, and then a relay or HTTP.

use crate::access::{Caller, Passage};
use crate::handshake::{self, Failure};
use crate::metrics::Event;
use crate::proxy_protocol::{self, Addresses};
use crate::relay::{Admission, Relay};
use crate::secure::Secure;
use crate::server::Service;
use crate::side::{Ending, Side};
use crate::tls_side::TlsSide;
use crate::upstream::Upstream;
use crate::web::Visit;
use crate::web::redirect::{Plain, Redirect};
use crate::worker::Worker;
use manyshake_http::{Limits, h1};
use manyshake_os::stream::Stream;
use manyshake_tls::record::Alert;
use manyshake_tls::{Established, HelloError, Transport};
use std::io::IoSlice;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::pin::{Pin, pin};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

/// What TCP may hold unsent on an HTTP/2 connection, where an urgent response waits behind it.
const H2_UNSENT_BYTES: u32 = 64 << 10;

/// What is left to do for a connection once its handshake is over.
type Rest<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

/// `port` is that of the listener.
pub async fn serve(worker: &Worker, client: Stream, peer: SocketAddr, port: u16) {
    // Each part is boxed, so that an open connection takes only the room that its own kind needs.
    let rest = Box::pin(open(worker, client, peer, port)).await;
    if let Some(rest) = rest {
        worker.pace.step_back().await;
        rest.await;
    }
}

/// Serves a connection to a plain-HTTP listener. It counts as a handshake, so that silent clients
/// on this port cannot take all connections either.
pub async fn redirect(worker: &Worker, client: Stream, peer: SocketAddr, to: Redirect) {
    let Some(place) = worker.begin_handshake() else {
        return Failure::TooManyHandshakes.count(worker);
    };
    if place
        .hold(pin!(serve_plain(worker, client, peer, to)))
        .await
        .is_none()
    {
        Failure::Evicted.count(worker);
    }
}

async fn serve_plain(worker: &Worker, mut client: Stream, peer: SocketAddr, to: Redirect) {
    let (accepted, mut early) = (worker.now_if_observed(), Vec::new());
    let header = handshake::read_proxy_header(worker, &client, peer, &mut early);
    let patience = worker.server().timeouts.handshake.0;
    let Ok(Ok(forwarded)) = timeout(patience, header).await else {
        return;
    };
    let source = forwarded.map_or(peer, |addresses| addresses.source);
    let plain = Plain {
        worker,
        to,
        source: source.ip(),
        caller: Caller::new(worker, accepted, source, || local(&client, forwarded), None),
    };
    // A redirected client has no reason to stay.
    let limits = worker.server().limits;
    let limits = Limits {
        idle_time: limits.head_time,
        ..limits
    };
    let (reader, writer) = tokio::io::split(&mut client);
    h1::serve(
        &mut tokio::io::join(early.as_slice().chain(reader), writer),
        &plain,
        &limits,
    )
    .await;
    Side::new(client, Vec::new())
        .close(worker, Ending::Lingering)
        .await;
}

async fn open(worker: &Worker, client: Stream, peer: SocketAddr, port: u16) -> Option<Rest<'_>> {
    let began = worker.now_if_observed();
    let accepted = match handshake::accept(worker, &client, peer).await {
        Ok(accepted) => accepted,
        Err(failure) => {
            Box::pin(refuse(worker, client, peer, failure)).await;
            return None;
        }
    };
    let (hello, forwarded) = (accepted.hello, accepted.forwarded);
    let Established {
        session,
        negotiated,
        unread,
    } = accepted.established;
    worker.metrics.time_handshake(began);
    worker.metrics.count_handshake(Transport::Tcp, &negotiated);
    let source = forwarded.map_or(peer, |addresses| addresses.source);
    let (own, handshake) = (|| local(&client, forwarded), Some((&hello, &negotiated)));
    let caller = Caller::new(worker, began, source, own, handshake);
    let mut client = TlsSide::new(client, session, unread);
    if let Some(last_flight) = accepted.unsent {
        client.side.hold(last_flight);
    }

    let Service::Relay {
        upstream,
        send_proxy,
        guard,
    } = accepted.service
    else {
        let mut visit = Visit::new(worker, accepted.seat, &hello, source, negotiated);
        // Its datagrams would most likely come from the balancer too, and be refused.
        let offers_http3 = !worker.server().is_proxy(peer.ip());
        visit.tcp_port = NonZeroU16::new(port).filter(|_| offers_http3);
        visit.caller = caller;
        return Some(serve_http(visit, client));
    };
    let mut header = Vec::new();
    if let Some(version) = send_proxy {
        let addresses = Addresses {
            source,
            destination: local(&client.side.stream, forwarded)?,
        };
        header = proxy_protocol::header(version, addresses, hello.server_name(), &negotiated);
    }
    let admitted = guard.map_or(Ok(()), |guard| guard.admit_connection(source.ip()));
    let header = admitted.map(|()| header);
    let admission = Admission::new(
        worker,
        accepted.seat,
        hello.server_name(),
        source.ip(),
        negotiated,
    );
    Box::pin(open_relay(
        worker, client, caller, &upstream, header, admission,
    ))
    .await
}

fn serve_http(visit: Visit<'_>, client: TlsSide) -> Rest<'_> {
    let is_h2 = visit.tls.alpn.as_deref() == Some(b"h2");
    if is_h2 {
        client.side.stream.limit_unsent(H2_UNSENT_BYTES);
    }
    let mut secure = Secure::new(visit.worker, client);
    Box::pin(async move {
        let alert = visit.serve(&mut secure, is_h2).await;
        Box::pin(secure.close(alert)).await;
    })
}

/// `header` is what the backend gets first, or else why the client is refused.
async fn open_relay<'a>(
    worker: &'a Worker,
    mut client: TlsSide,
    caller: Option<Box<Caller>>,
    upstream: &Upstream,
    header: Result<Vec<u8>, Event>,
    admission: Admission<'a>,
) -> Option<Rest<'a>> {
    let Ok(header) = header.inspect_err(|&refusal| worker.metrics.count(refusal)) else {
        drop(Passage::new(worker, caller, 403));
        client.end_output(Some(Alert::AccessDenied));
        client.side.close(worker, Ending::Lingering).await;
        return None;
    };
    let mut passage = Passage::new(worker, caller, 502);
    let Some((backend, busy)) = upstream
        .connect(worker, !header.is_empty() || client.has_unopened())
        .await
    else {
        client.end_output(Some(Alert::InternalError));
        client.side.close(worker, Ending::Lingering).await;
        return None;
    };
    passage.status = 200;
    let relay = Relay::new(client, backend, header, passage, admission);
    Some(Box::pin(async move {
        relay.run(worker).await;
        drop(busy);
    }))
}

/// The address that the client connected to.
fn local(client: &Stream, forwarded: Option<Addresses>) -> Option<SocketAddr> {
    let told = forwarded.map(|addresses| addresses.destination);
    told.or_else(|| client.local_address().ok())
}

async fn refuse(worker: &Worker, client: Stream, peer: SocketAddr, failure: Failure) {
    failure.report(worker, Transport::Tcp, peer);
    if matches!(failure, Failure::Hello(HelloError::PlainHttp)) {
        let caller = Caller::new(worker, None, peer, || local(&client, None), None);
        drop(Passage::new(worker, caller, 400));
    }
    let (is_overload, reply) = (failure.is_overload(), failure.into_reply());
    if reply.is_empty() {
        return;
    }
    // While it lingers it is a stalled handshake still, and can be made to give way.
    match (!is_overload).then(|| worker.begin_handshake()).flatten() {
        Some(place) => {
            let close = pin!(Side::new(client, reply).close(worker, Ending::Lingering));
            place.hold(close).await;
        }
        None => drop(client.try_write(&[IoSlice::new(&reply)])),
    }
}
