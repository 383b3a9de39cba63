//! A TCP connection, from its accept to the service that its listener and its hello lead to.

mod early_data;
mod passthrough;
mod plain;
mod postgres;

use super::{Arrival, Serving, relay};
use crate::acme;
use crate::listeners::Role;
use crate::load::Service;
use crate::worker::Worker;
use early_data::UnfinishedHandshake;
use manyshake_config::listeners::ListenerKind;
use manyshake_http::{Ending, Limits, h1, h2};
use manyshake_net::handshake::{self, HandshakeFailure, HandshakeProgress, Preface, Selected};
use manyshake_net::postgres::{Opening, Refusal};
use manyshake_net::proxy_protocol::Addresses;
use manyshake_net::{
    Admission, BufferedSocket, CloseMode, ConnectionGuard, ConnectionInfo, HandshakePermit,
    ListenerId, Owner, RelayLogEntry, Stage, TlsSocket, TlsStream,
};
use manyshake_os::stream::Stream;
use manyshake_tls::quic::HasSites;
use manyshake_tls::record::Alert;
use manyshake_tls::{ClientHello, HandshakeError, HelloError, Negotiated, Transport};
use manyshake_web::{HttpConnection, SiteRef};
use std::io::IoSlice;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until};

/// What TCP may hold unsent on an HTTP/2 connection, where an urgent response waits behind it.
const H2_UNSENT_BYTES: u32 = 64 << 10;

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

/// Says why a client is refused for overload, as far as its protocol can, without waiting for it.
pub fn turn_away(client: &Stream, role: Role) {
    const UNAVAILABLE: &[u8] =
        b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
    let write = |reply: &[u8]| drop(client.try_write(&[IoSlice::new(reply)]));
    match role {
        Role::Redirect(_) | Role::Tcp(ListenerKind::PlainHttp, _) => write(UNAVAILABLE),
        Role::Tcp(ListenerKind::PlainTcp, _) => client.reset_on_drop(),
        Role::Tcp(ListenerKind::Postgres, _) => write(&Refusal::TooManyConnections.to_message()),
        _ => write(&Alert::InternalError.to_plain_record()),
    }
}

/// A connection until it has its service.
struct Newcomer {
    stream: Stream,
    arrival: Arrival,
    admission: Admission,
    role: Role,
}

impl Newcomer {
    /// `forwarded` is what its PROXY header has said.
    fn describe(
        &self,
        worker: &Worker,
        forwarded: Option<Addresses>,
        site: Option<usize>,
        tls: Option<(&ClientHello, Negotiated)>,
    ) -> ConnectionInfo {
        let source = forwarded.map_or(self.arrival.peer, |addresses| addresses.source);
        let local = || local(&self.stream, forwarded);
        self.arrival.describe(worker, source, local, site, tls)
    }

    /// Counts it as a handshake in flight.
    fn begin_handshake(&self, worker: &Worker) -> Option<HandshakePermit> {
        worker.begin_handshake(Owner::client(self.arrival.peer.ip()))
    }

    async fn read_preface(
        &self,
        worker: &Worker,
        permit: &HandshakePermit,
    ) -> Result<Preface, HandshakeFailure> {
        let is_proxy = worker.snapshot().is_proxy(self.arrival.peer.ip());
        Preface::read(worker, permit, &self.stream, is_proxy).await
    }

    /// Whether `limits.connections` lets it stay, now that its client and any site are known. If
    /// not, it is counted and told.
    fn confirm(&self, worker: &Worker, preface: &Preface, site: Option<usize>) -> bool {
        let client = Owner::client(preface.source(self.arrival.peer).ip());
        let owner = site.map_or(client, |site| client.at_site(site));
        let is_confirmed = worker.confirm_connection(self.admission, owner);
        if !is_confirmed {
            HandshakeFailure::TooManyConnections.count(worker);
            turn_away(&self.stream, self.role);
        }
        is_confirmed
    }
}

#[expect(clippy::boxed_local, reason = "it frees the box")]
fn begin(
    worker: &Worker,
    incoming: Box<Incoming>,
) -> Pin<Box<dyn Future<Output = Option<Serving<'_>>> + '_>> {
    let Incoming {
        role,
        handshake_time,
        ..
    } = *incoming;
    let (Role::Tcp(_, listener) | Role::Redirect(listener)) = role else {
        return Box::pin(async { None });
    };
    let client = Newcomer {
        stream: incoming.stream,
        arrival: Arrival {
            transport: Transport::Tcp,
            peer: incoming.peer,
            listener,
            port: incoming.port,
            accepted: worker.now_if_observed(),
        },
        admission: incoming.admission,
        role,
    };
    match role {
        Role::Tcp(ListenerKind::PlainHttp, _) => Box::pin(plain::open_http(worker, client)),
        Role::Tcp(ListenerKind::PlainTcp, _) => Box::pin(plain::open_tcp(worker, client)),
        Role::Redirect(_) => Box::pin(plain::redirect(worker, client)),
        _ => Box::pin(open(worker, client, Instant::now() + handshake_time)),
    }
}

/// Where a client's first bytes have led.
#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Opened {
    /// With how a PostgreSQL client has asked for it.
    Tls(handshake::Accepted<(SiteRef, Service)>, Option<Opening>),
    /// To the site at this position, by this name.
    Passthrough(Preface, usize, Option<Box<str>>),
    /// A PostgreSQL cancel request of this length.
    Cancel(Preface, usize),
}

/// What a client has shown of itself, in case its handshake fails.
struct Seen {
    source: SocketAddr,
    hello: Option<ClientHello>,
}

async fn shake_hands(
    worker: &Worker,
    client: &Newcomer,
    permit: &HandshakePermit,
    seen: &mut Seen,
) -> Result<Opened, HandshakeFailure> {
    let (stream, Arrival { peer, listener, .. }) = (&client.stream, client.arrival);
    let (mut preface, mut opening) = (client.read_preface(worker, permit).await?, None);
    seen.source = preface.source(peer);
    if matches!(client.role, Role::Tcp(ListenerKind::Postgres, _)) {
        opening = Some(Box::pin(preface.open_postgres(worker, stream)).await?);
        if let Some(Opening::CancelRequest(len)) = opening {
            return Ok(Opened::Cancel(preface, len));
        }
    } else if worker.snapshot().listeners.get(listener).passes_tls {
        let hello = Box::pin(preface.peek_hello(worker, stream)).await?;
        if let Some(site) = passthrough::site_for(worker, listener, &hello) {
            let name = hello.server_name().map(Into::into);
            return Ok(Opened::Passthrough(preface, site, name));
        }
    }
    let (owner, hello) = (Owner::client(seen.source.ip()), &mut seen.hello);
    let select = |hello: &mut _| select(worker, hello, listener, client.admission, owner);
    let accepted = handshake::accept(
        worker,
        &worker.queue,
        permit,
        stream,
        preface,
        hello,
        select,
    );
    Ok(Opened::Tls(accepted.await?, opening))
}

async fn open(worker: &Worker, client: Newcomer, deadline: Instant) -> Option<Serving<'_>> {
    let permit = client.begin_handshake(worker);
    let mut seen = Seen {
        source: client.arrival.peer,
        hello: None,
    };
    let result = match &permit {
        Some(permit) => {
            let steps = pin!(shake_hands(worker, &client, permit, &mut seen));
            let steps = pin!(handshake::within_limits(
                permit,
                sleep_until(deadline),
                steps
            ));
            worker.behind_requests(steps).await
        }
        None => Err(HandshakeFailure::TooManyHandshakes),
    };
    let (accepted, opening) = match result {
        Ok(Opened::Tls(accepted, opening)) => (accepted, opening),
        Ok(Opened::Passthrough(preface, site, name)) => {
            drop(permit);
            return Box::pin(passthrough::open(worker, client, preface, site, name)).await;
        }
        Ok(Opened::Cancel(preface, len)) => {
            Box::pin(postgres::cancel(worker, client, permit?, preface, len)).await;
            return None;
        }
        Err(failure) => {
            drop(permit);
            failure.report(
                worker,
                Transport::Tcp,
                seen.source,
                seen.hello.take().as_ref(),
            );
            Box::pin(refuse(worker, client, failure)).await;
            return None;
        }
    };
    let ((site, service), forwarded) = (accepted.site, accepted.forwarded);
    let Arrival {
        peer,
        accepted: began,
        ..
    } = client.arrival;
    let describe = |negotiated| {
        let tls = Some((&accepted.hello, negotiated));
        client.describe(worker, forwarded, None, tls)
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
            let limits = begin_http(worker, http.info.is_h2());
            return Some(early_data::serve(
                http,
                client.stream,
                handshake,
                unfinished,
                limits,
            ));
        }
    };
    (worker.metrics).count_handshake(Transport::Tcp, &established.negotiated, began);
    let info = describe(established.negotiated);
    let mut client = TlsSocket::new(client.stream, established.session, established.unread);
    if let Some(last_flight) = unsent {
        client.socket.hold(last_flight);
    }
    if let Service::Web(_) = service {
        drop(permit);
        let http = HttpConnection::new(&worker.http, site, info);
        let limits = begin_http(worker, http.info.is_h2());
        return Some(serve_http(http, client, limits));
    }
    let mut start = relay::Start::new(site.generation, service, info, forwarded);
    match opening {
        Some(opening) => {
            let limits = (permit?, deadline);
            (client, start) =
                Box::pin(postgres::admit(worker, client, start, opening, limits)).await?;
        }
        None => drop(permit),
    }
    Box::pin(relay::open(worker, client, start, ())).await
}

/// Opens ECH, and chooses the site.
fn select(
    worker: &Worker,
    hello: &mut ClientHello,
    listener: ListenerId,
    admission: Admission,
    client: Owner,
) -> Result<Selected<(SiteRef, Service)>, HandshakeFailure> {
    let snapshot = worker.snapshot();
    let sites = snapshot.sites_of(listener);
    if snapshot.answers_challenges && hello.is_challenge() {
        let handshake = Box::new(acme::answer(hello, sites.ciphers())?);
        return Ok(Selected {
            site: None,
            is_http: false,
            handshake,
        });
    }
    let ech = sites.open_ech(hello)?;
    ech.as_ref()
        .inspect(|ech| worker.sites(listener).note_ech(ech.is_accepted()));
    // An encrypted hello cannot be passed on as its backend could read it.
    if passthrough::is_asked_for(&snapshot, listener, hello) {
        return Err(HandshakeError::NoSite.into());
    }
    // Before the key exchange, which would take the time that the queue needs.
    if worker.queue.is_full() && sites.needs_the_queue(hello) {
        return Err(HandshakeFailure::SigningQueueFull);
    }
    let (site, handshake) = sites.accept(hello)?;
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
fn begin_http(worker: &Worker, is_h2: bool) -> Limits {
    worker.set_stage(Stage::Unused);
    let mut limits = worker.snapshot().limits;
    if !is_h2 {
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

async fn refuse(worker: &Worker, client: Newcomer, failure: HandshakeFailure) {
    if matches!(failure, HandshakeFailure::Hello(HelloError::PlainHttp)) {
        RelayLogEntry::write_plain_http(worker, client.describe(worker, None, None, None).log);
    }
    if matches!(failure, HandshakeFailure::TooManyHandshakes) {
        return turn_away(&client.stream, client.role);
    }
    let (is_overload, reply) = (failure.is_overload(), failure.into_reply());
    if reply.is_empty() {
        return;
    }
    // While it lingers it is a stalled handshake still, and can be made to give way.
    match (!is_overload)
        .then(|| client.begin_handshake(worker))
        .flatten()
    {
        Some(permit) => {
            let socket = BufferedSocket::new(client.stream, reply);
            permit
                .hold(pin!(socket.close(worker, CloseMode::Lingering)))
                .await;
        }
        None => drop(client.stream.try_write(&[IoSlice::new(&reply)])),
    }
}

/// The address that the client connected to.
pub(super) fn local(stream: &Stream, forwarded: Option<Addresses>) -> Option<SocketAddr> {
    let told = forwarded.map(|addresses| addresses.destination);
    told.or_else(|| stream.local_address().ok())
}
