//! Carries a handshake over a socket, from the first byte to the client's Finished.

use crate::acme;
use crate::metrics::Event;
use crate::proxy_protocol::{self, Addresses, BadHeader};
use crate::server::{Seat, Service};
use crate::worker::{Place, Worker};
use manyshake_os::fiber;
use manyshake_os::stream::Stream;
use manyshake_tls::record::Alert;
use manyshake_tls::{
    ClientHello, Established, Gatherer, Handshake, HandshakeError, HelloError, Transport, Version,
};
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSliceMut};
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Poll, ready};
use tokio::time::timeout;

/// Bounds what a connection holds of the data that comes with its handshake.
const READ_LEN: usize = 32 << 10;

pub struct Accepted {
    pub seat: Seat,
    pub service: Service,
    pub hello: ClientHello,
    /// The connection as a proxy in front of us saw it.
    pub forwarded: Option<Addresses>,
    pub established: Established,
    /// Our last flight, perhaps an empty one, if it is left to travel with the first response.
    pub unsent: Option<Vec<u8>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it took too long")]
    TimedOut,
    #[error("it had waited longest when there were too many handshakes")]
    Evicted,
    #[error("there are too many handshakes")]
    TooManyHandshakes,
    #[error("the signing queue is full")]
    SigningQueueFull,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    ProxyHeader(#[from] BadHeader),
    #[error("it sent a PROXY header, and is not in accept_proxy_from")]
    UnlistedProxy,
    #[error("it is in accept_proxy_from, and QUIC has no PROXY header")]
    ProxiedQuic,
    #[error("it was an ACME challenge, which is now answered")]
    Challenge,
    #[error(transparent)]
    Hello(#[from] HelloError),
    #[error(transparent)]
    Quic(manyshake_quic::Failure),
    #[error("{error}")]
    Tls {
        error: HandshakeError,
        alert: Vec<u8>,
    },
}

impl From<HandshakeError> for Failure {
    fn from(error: HandshakeError) -> Self {
        let record = error.alert().map(|alert| alert.to_plain_record().into());
        Self::Tls {
            error,
            alert: record.unwrap_or_default(),
        }
    }
}

impl Failure {
    /// Counts it, and logs it if that is asked for.
    pub fn report(&self, worker: &Worker, transport: Transport, peer: SocketAddr) {
        self.count(worker);
        if crate::log::tells_of_bad_clients() {
            match transport {
                Transport::Tcp => tracing::debug!("handshake with {peer} failed: {self}"),
                Transport::Quic => tracing::debug!("QUIC handshake with {peer} failed: {self}"),
            }
        }
    }

    pub fn count(&self, worker: &Worker) {
        match (self, self.event()) {
            (Self::Evicted | Self::TooManyHandshakes, event) => {
                worker.report_overload(event, "handshakes")
            }
            (Self::SigningQueueFull, event) => worker.report_overload(event, "signatures"),
            (_, event) => worker.metrics.count(event),
        }
    }

    /// Whether to spend nothing more on the client.
    pub fn is_overload(&self) -> bool {
        matches!(
            self,
            Self::Evicted | Self::TooManyHandshakes | Self::SigningQueueFull
        )
    }

    fn event(&self) -> Event {
        match self {
            Self::Evicted => Event::HandshakeEvicted,
            Self::TooManyHandshakes => Event::TooManyHandshakes,
            Self::SigningQueueFull => Event::SigningQueueFull,
            Self::Quic(manyshake_quic::Failure::Junk) => Event::NotTls,
            Self::Quic(manyshake_quic::Failure::Refused(_)) => Event::HandshakeRefused,
            Self::Quic(_) => Event::HandshakeAbandoned,
            Self::TimedOut => Event::HandshakeTimedOut,
            Self::Challenge => Event::TlsChallenge,
            Self::Io(_) => Event::HandshakeAbandoned,
            Self::ProxyHeader(_) | Self::UnlistedProxy | Self::ProxiedQuic => Event::BadProxyHeader,
            Self::Hello(HelloError::PlainHttp | HelloError::NotTls) => Event::NotTls,
            Self::Hello(_) | Self::Tls { .. } => Event::HandshakeRefused,
        }
    }

    /// What to tell the client.
    pub fn into_reply(self) -> Vec<u8> {
        const USE_HTTPS: &str = "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\n\
            Content-Length: 56\r\nConnection: close\r\n\r\n\
            This port speaks TLS. Use https:// in place of http://.\n";
        match self {
            Self::Hello(HelloError::PlainHttp) => USE_HTTPS.into(),
            Self::Hello(HelloError::Malformed(alert)) => alert.to_plain_record().into(),
            Self::TooManyHandshakes | Self::SigningQueueFull => {
                Alert::InternalError.to_plain_record().into()
            }
            Self::Tls { alert, .. } => alert,
            _ => Vec::new(),
        }
    }
}

pub async fn accept(
    worker: &Worker,
    client: &Stream,
    peer: SocketAddr,
) -> Result<Accepted, Failure> {
    let place = worker.begin_handshake().ok_or(Failure::TooManyHandshakes)?;
    let patience = worker.handshake_time();
    let steps = pin!(shake_hands(worker, client, peer, &place));
    match timeout(patience, place.hold(steps)).await {
        Ok(Some(result)) => result,
        Ok(None) => Err(Failure::Evicted),
        Err(_) => Err(Failure::TimedOut),
    }
}

async fn shake_hands(
    worker: &Worker,
    client: &Stream,
    peer: SocketAddr,
    place: &Place,
) -> Result<Accepted, Failure> {
    let mut early = Vec::new();
    let forwarded = read_proxy_header(worker, client, peer, &mut early).await?;

    let mut gatherer = Gatherer::default();
    let mut gather = |mut bytes: &[u8]| -> Result<_, Failure> {
        if proxy_protocol::starts(bytes) && gatherer.is_empty() {
            return Err(Failure::UnlistedProxy);
        }
        let Some(mut hello) = gatherer.push(&mut bytes)? else {
            return Ok(None);
        };
        let server = worker.server();
        if server.answers_challenges && hello.is_challenge() {
            let handshake = Box::new(acme::answer(&hello, bytes, server.sites.ciphers())?);
            return Ok(Some((None, hello, handshake)));
        }
        let ech = server.sites.open_ech(&mut hello)?;
        if let Some(ech) = &ech {
            worker.metrics.count_ech(ech.is_accepted());
        }
        // Before the key exchange, which would take the time that the queue needs.
        if worker.queue.is_full() && server.sites.needs_the_queue(&hello) {
            return Err(Failure::SigningQueueFull);
        }
        let (site, handshake) = server.sites.accept(&hello)?;
        let site = (Seat::new(&server, site), server.services[site].clone());
        let mut handshake = Box::new(handshake.with_ech(ech));
        handshake.receive(bytes);
        Ok(Some((Some(site), hello, handshake)))
    };
    let mut started = gather(&std::mem::take(&mut early))?;
    let (site, hello, mut handshake) = loop {
        match started {
            Some(started) => break started,
            None => started = read(worker, client, &mut gather).await??,
        }
    };

    place.sign(worker.pace.gather_hellos()).await;
    let mut is_prompt = false;
    loop {
        worker.note_flight();
        let result;
        (handshake, result) = place.sign(advance(worker, client, handshake)).await?;
        let output = handshake.take_output();
        if !output.is_empty() {
            place.note_progress();
        }
        match result {
            Err(_) if worker.queue.has_refused() => return Err(Failure::SigningQueueFull),
            Err(error) => {
                return Err(Failure::Tls {
                    error,
                    alert: output,
                });
            }
            Ok(false) => {
                send(client, output).await?;
                // Better than to do it later: the client need not wait until we have read Finished.
                is_prompt = handshake.ends_in_silence();
                if is_prompt {
                    client.acknowledge_promptly();
                }
            }
            Ok(true) => {
                let Some((seat, service)) = site else {
                    let _ = send(client, output).await;
                    return Err(Failure::Challenge);
                };
                let established = handshake.finish()?;
                let unsent = match matches!(service, Service::Web(_)) {
                    _ if output.is_empty() && is_prompt => None,
                    true if may_wait_for_response(&output, &established) => Some(output),
                    _ => {
                        send_last(client, output).await;
                        None
                    }
                };
                return Ok(Accepted {
                    seat,
                    service,
                    hello,
                    forwarded,
                    established,
                    unsent,
                });
            }
        }
        read(worker, client, |bytes| handshake.receive(bytes)).await?;
    }
}

/// Whether the client does not wait for `last_flight`, and an HTTP site will soon write: HTTP/2 its
/// settings, and HTTP/1 the response to a request that is here already.
fn may_wait_for_response(last_flight: &[u8], established: &Established) -> bool {
    let Established {
        negotiated, unread, ..
    } = established;
    let is_only_tickets = negotiated.version == Version::Tls13 || last_flight.is_empty();
    is_only_tickets && (negotiated.alpn.as_deref() == Some(b"h2") || !unread.is_empty())
}

async fn send_last(client: &Stream, flight: Vec<u8>) {
    if flight.is_empty() {
        return client.acknowledge_promptly();
    }
    // A client may send its data and close without waiting for our tickets. That data is still to
    // be delivered, so it is the relay that notices the failure.
    let _ = client.write_all(&flight).await;
}

/// Reads a PROXY header, if `peer` is one that sends them. Leaves what follows it in `bytes`.
pub async fn read_proxy_header(
    worker: &Worker,
    client: &Stream,
    peer: SocketAddr,
    bytes: &mut Vec<u8>,
) -> Result<Option<Addresses>, Failure> {
    if !worker.server().is_proxy(peer.ip()) {
        return Ok(None);
    }
    loop {
        read(worker, client, |more| bytes.extend_from_slice(more)).await?;
        if let Some((addresses, len)) = proxy_protocol::parse(bytes)? {
            bytes.drain(..len);
            return Ok(addresses);
        }
    }
}

/// Runs one step. If that waits long for a signature and the client leaves, the job is withdrawn.
async fn advance(
    worker: &Worker,
    client: &Stream,
    mut handshake: Box<Handshake>,
) -> io::Result<(Box<Handshake>, Result<bool, HandshakeError>)> {
    let may_wait_long = handshake.may_wait_long();
    let may_share_batch = handshake.may_suspend() && worker.queue.is_batching();
    let step = move || {
        let result = handshake.advance();
        (handshake, result)
    };
    if !may_wait_long {
        return match may_share_batch {
            true => fiber::run(step).await,
            false => Ok(step()),
        };
    }
    let mut step = pin!(fiber::run(step));
    poll_fn(|cx| match step.as_mut().poll(cx) {
        Poll::Pending => client
            .poll_gone(cx)
            .map(|()| Err(ErrorKind::UnexpectedEof.into())),
        done => done,
    })
    .await
}

async fn send(client: &Stream, output: Vec<u8>) -> io::Result<()> {
    if output.is_empty() {
        Ok(())
    } else {
        client.write_all(&output).await
    }
}

/// Shows `take` the next bytes from `client`.
async fn read<T>(
    worker: &Worker,
    client: &Stream,
    mut take: impl FnMut(&[u8]) -> T,
) -> io::Result<T> {
    poll_fn(|cx| {
        ready!(client.poll_readable(cx));
        let buffer = &mut worker.buffer()[..READ_LEN];
        Poll::Ready(
            match ready!(client.poll_read(cx, &mut [IoSliceMut::new(buffer)]))? {
                0 => Err(ErrorKind::UnexpectedEof.into()),
                count => Ok(take(&buffer[..count])),
            },
        )
    })
    .await
}
