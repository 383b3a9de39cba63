//! A TCP connection, from its accept to the service that its listener and its hello lead to.

mod early_data;

use super::{Serving, relay};
use crate::acme;
use crate::listeners::Role;
use crate::load::Service;
use crate::worker::Worker;
use early_data::UnfinishedHandshake;
use manyshake_http::{Ending, Limits, h1, h2};
use manyshake_net::handshake::{self, HandshakeFailure, HandshakeProgress, Selected};
use manyshake_net::proxy_protocol::Addresses;
use manyshake_net::{
    Admission, BufferedSocket, CloseMode, ConnectionGuard, Owner, RelayLogEntry, Stage, TlsSocket,
    TlsStream,
};
use manyshake_os::stream::Stream;
use manyshake_tls::quic::HasSites;
use manyshake_tls::record::Alert;
use manyshake_tls::{ClientHello, HelloError, Transport};
use manyshake_web::{HttpConnection, HttpsRedirect, SiteRef};
use std::io::IoSlice;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::pin::{Pin, pin};
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until, timeout};

/// What TCP may hold unsent on an HTTP/2 connection, where an urgent response waits behind it.
const H2_UNSENT_BYTES: u32 = 64 << 10;

/// For a client of a listener without TLS, at `limits.connections`.
pub const UNAVAILABLE: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// A connection that has just been accepted.
pub struct Incoming {
    pub stream: Stream,
    pub peer: SocketAddr,
    pub admission: Admission,
    /// Those of its listener.
    pub role: Role,
    pub port: u16,
    /// What is left of `timeouts.handshake`.
    pub handshake_time: Duration,
}

/// `descriptors` is held until the connection has closed.
pub fn spawn(
    worker: ConnectionGuard<Worker>,
    incoming: Incoming,
    descriptors: OwnedSemaphorePermit,
) {
    // Boxed, so that the task has no room in it for this once it is open.
    let incoming = Box::new(incoming);
    spawn_local(async move {
        worker.register_task().await;
        let serving = worker.run(begin(&worker, incoming)).await;
        if let Some(Some(serving)) = serving {
            worker.coalescer.step_back().await;
            worker.run(serving).await;
        }
        drop(descriptors);
    });
}

#[expect(clippy::boxed_local, reason = "it frees the box")]
fn begin(
    worker: &Worker,
    incoming: Box<Incoming>,
) -> Pin<Box<dyn Future<Output = Option<Serving<'_>>> + '_>> {
    let incoming = *incoming;
    match incoming.role {
        Role::Redirect { https_port } => Box::pin(async move {
            redirect(worker, incoming, https_port).await;
            None
        }),
        _ => Box::pin(open(worker, incoming)),
    }
}

async fn open(worker: &Worker, incoming: Incoming) -> Option<Serving<'_>> {
    let Incoming { stream, peer, .. } = incoming;
    let (began, is_proxy) = (
        worker.now_if_observed(),
        worker.snapshot().is_proxy(peer.ip()),
    );
    let deadline = Instant::now() + incoming.handshake_time;
    let permit = worker.begin_handshake(Owner::client(peer.ip()));
    let result = match &permit {
        Some(permit) => {
            let select = |hello: &mut _, forwarded: Option<Addresses>| {
                let source = forwarded.map_or(peer, |addresses| addresses.source);
                select(
                    worker,
                    hello,
                    incoming.admission,
                    Owner::client(source.ip()),
                )
            };
            let steps = handshake::accept(worker, &worker.queue, permit, &stream, is_proxy, select);
            handshake::within_limits(permit, sleep_until(deadline), pin!(steps)).await
        }
        None => Err(HandshakeFailure::TooManyHandshakes),
    };
    let accepted = match result {
        Ok(accepted) => accepted,
        Err(failure) => {
            drop(permit);
            Box::pin(refuse(worker, stream, peer, failure)).await;
            return None;
        }
    };
    let ((site, service), forwarded) = (accepted.site, accepted.forwarded);
    let source = forwarded.map_or(peer, |addresses| addresses.source);
    let describe = |negotiated| {
        let (own, tls) = (|| local(&stream, forwarded), (&accepted.hello, negotiated));
        let mut info = super::info(worker, Transport::Tcp, began, source, own, Some(tls));
        info.port = incoming.port;
        // A balancer's datagrams would most likely come from it too, and be refused.
        info.alt_svc_port = NonZeroU16::new(incoming.port).filter(|_| !is_proxy);
        info
    };
    let (established, unsent) = match accepted.progress {
        HandshakeProgress::Complete {
            established,
            unsent,
        } => (established, unsent),
        HandshakeProgress::EarlyData(handshake) => {
            let http = HttpConnection::new(&worker.http, site, describe(handshake.negotiated()?));
            let unfinished = UnfinishedHandshake {
                permit: permit?,
                deadline,
                began,
                peer,
            };
            let limits = begin_http(worker, &http);
            return Some(early_data::serve(
                http, stream, handshake, unfinished, limits,
            ));
        }
    };
    drop(permit);
    (worker.metrics).count_handshake(Transport::Tcp, &established.negotiated, began);
    let info = describe(established.negotiated);
    let mut client = TlsSocket::new(stream, established.session, established.unread);
    if let Some(last_flight) = unsent {
        client.socket.hold(last_flight);
    }

    let Service::Relay {
        upstream,
        access,
        timeouts,
    } = service
    else {
        let http = HttpConnection::new(&worker.http, site, info);
        let limits = begin_http(worker, &http);
        return Some(serve_http(http, client, limits));
    };
    let mut header = Vec::new();
    if let Some(version) = upstream.send_proxy() {
        let destination = local(&client.socket.stream, forwarded)?;
        header = info.proxy_header(version, Some(destination))?;
    }
    let admitted = access.map_or(Ok(()), |access| access.admit_connection(source.ip()));
    let header = admitted.map(|()| header);
    Box::pin(relay::open(
        worker,
        site.generation,
        client,
        info,
        (&upstream, &timeouts),
        header,
    ))
    .await
}

/// Opens ECH, and chooses the site.
fn select(
    worker: &Worker,
    hello: &mut ClientHello,
    admission: Admission,
    client: Owner,
) -> Result<Selected<(SiteRef, Service)>, HandshakeFailure> {
    let snapshot = worker.snapshot();
    if snapshot.answers_challenges && hello.is_challenge() {
        let handshake = Box::new(acme::answer(hello, snapshot.sites.ciphers())?);
        return Ok(Selected {
            site: None,
            is_http: false,
            handshake,
        });
    }
    let ech = snapshot.sites.open_ech(hello)?;
    ech.as_ref()
        .inspect(|ech| worker.sites().note_ech(ech.is_accepted()));
    // Before the key exchange, which would take the time that the queue needs.
    if worker.queue.is_full() && snapshot.sites.needs_the_queue(hello) {
        return Err(HandshakeFailure::SigningQueueFull);
    }
    let (site, handshake) = snapshot.sites.accept(hello)?;
    if !worker.confirm_connection(admission, client.at_site(site)) {
        return Err(HandshakeFailure::TooManyConnections);
    }
    let service = snapshot.services[site].clone();
    Ok(Selected {
        is_http: matches!(service, Service::Web(_)),
        site: Some((
            SiteRef {
                generation: snapshot.generation,
                site,
            },
            service,
        )),
        handshake: Box::new(handshake.with_ech(ech)),
    })
}

/// Starts the wait for a first request, and returns the limits to serve with.
fn begin_http(worker: &Worker, http: &HttpConnection<'_>) -> Limits {
    worker.set_stage(Stage::Unused);
    let mut limits = worker.snapshot().limits;
    if !http.info.is_h2() {
        // Only the socket can hold HTTP/1 up, and that knows better whether its client takes data.
        limits.send_time = limits.idle_time;
    }
    limits
}

fn serve_http(http: HttpConnection<'_>, client: TlsSocket, limits: Limits) -> Serving<'_> {
    if http.info.is_h2() {
        client.socket.stream.limit_unsent(H2_UNSENT_BYTES);
    }
    let mut stream = TlsStream::new(http.context(), client);
    Box::pin(async move {
        let ending = match http.info.is_h2() {
            // Boxed, so that an HTTP/1 connection has no room in it for this.
            true => Box::pin(h2::serve(&mut stream, &http, &limits)).await,
            false => h1::serve(&mut stream, &http, &limits).await,
        };
        let alert = (ending == Ending::Broken).then_some(Alert::InternalError);
        Box::pin(stream.close(alert)).await;
    })
}

async fn refuse(worker: &Worker, stream: Stream, peer: SocketAddr, failure: HandshakeFailure) {
    failure.report(worker, Transport::Tcp, peer);
    if matches!(failure, HandshakeFailure::Hello(HelloError::PlainHttp)) {
        let info = super::info(
            worker,
            Transport::Tcp,
            None,
            peer,
            || local(&stream, None),
            None,
        );
        drop(RelayLogEntry::new(worker, info.log, 400));
    }
    let (is_overload, reply) = (failure.is_overload(), failure.into_reply());
    if reply.is_empty() {
        return;
    }
    // While it lingers it is a stalled handshake still, and can be made to give way.
    match (!is_overload)
        .then(|| worker.begin_handshake(Owner::client(peer.ip())))
        .flatten()
    {
        Some(permit) => {
            let close =
                pin!(BufferedSocket::new(stream, reply).close(worker, CloseMode::Lingering));
            permit.hold(close).await;
        }
        None => drop(stream.try_write(&[IoSlice::new(&reply)])),
    }
}

/// Serves a connection to a listener without TLS. It counts as a handshake, so that silent clients
/// on this port cannot take all connections either.
async fn redirect(worker: &Worker, incoming: Incoming, https_port: u16) {
    let Some(permit) = worker.begin_handshake(Owner::client(incoming.peer.ip())) else {
        return HandshakeFailure::TooManyHandshakes.count(worker);
    };
    let serving = pin!(serve_plain(worker, incoming, https_port));
    if permit.hold(serving).await.is_none() {
        HandshakeFailure::Evicted.count(worker);
    }
}

async fn serve_plain(worker: &Worker, incoming: Incoming, https_port: u16) {
    let Incoming {
        mut stream, peer, ..
    } = incoming;
    let (accepted, mut early, mut forwarded) = (worker.now_if_observed(), Vec::new(), None);
    if worker.snapshot().is_proxy(peer.ip()) {
        let header = handshake::read_proxy_header(worker, &stream, &mut early);
        let Ok(Ok(addresses)) = timeout(worker.settings().handshake_time, header).await else {
            return;
        };
        forwarded = addresses;
    }
    let source = forwarded.map_or(peer, |addresses| addresses.source);
    if !worker.confirm_connection(incoming.admission, Owner::client(source.ip())) {
        HandshakeFailure::TooManyConnections.count(worker);
        return drop(stream.try_write(&[IoSlice::new(UNAVAILABLE)]));
    }
    let info = super::info(
        worker,
        Transport::Tcp,
        accepted,
        source,
        || local(&stream, forwarded),
        None,
    );
    let handler = HttpsRedirect {
        server: &worker.http,
        info,
        port: https_port,
        challenge: |host, target| acme::KEEPER.answers().text(host, target),
    };
    // A redirected client has no reason to stay.
    let limits = worker.snapshot().limits;
    let limits = Limits {
        idle_time: limits.head_time,
        ..limits
    };
    let (reader, writer) = tokio::io::split(&mut stream);
    let mut joined = tokio::io::join(early.as_slice().chain(reader), writer);
    h1::serve(&mut joined, &handler, &limits).await;
    drop(joined);
    let socket = BufferedSocket::new(stream, Vec::new());
    socket.close(worker, CloseMode::Lingering).await;
}

/// The address that the client connected to.
fn local(stream: &Stream, forwarded: Option<Addresses>) -> Option<SocketAddr> {
    let told = forwarded.map(|addresses| addresses.destination);
    told.or_else(|| stream.local_address().ok())
}
