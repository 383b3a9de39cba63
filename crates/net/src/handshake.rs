//! Carries a handshake over a socket, from the first byte to the client's Finished.

mod failure;
mod preface;
mod report;

pub use failure::HandshakeFailure;
pub use preface::Preface;

use crate::context::{Context, HandshakePermit};
use crate::proxy_protocol::{self, Addresses};
use manyshake_batch::Queue;
use manyshake_os::fiber;
use manyshake_os::stream::Stream;
use manyshake_tls::{
    ClientHello, ClientHelloReader, Established, Handshake, HandshakeError, Version,
};
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSliceMut};
use std::pin::{Pin, pin};
use std::task::{Poll, ready};

/// Bounds what a connection holds of the data that comes with its handshake.
const READ_LEN: usize = 32 << 10;

/// What a hello has been given.
pub struct Selected<S> {
    /// `None` for an ACME challenge, which ends with the handshake.
    pub site: Option<S>,
    /// Whether the site speaks HTTP, and so will soon write.
    pub is_http: bool,
    /// It has yet to be advanced.
    pub handshake: Box<Handshake>,
}

/// A handshake after which data can be read.
pub struct Accepted<S> {
    /// What the hello was given.
    pub site: S,
    /// The inner one, with ECH.
    pub hello: ClientHello,
    /// The connection as a proxy in front of us saw it.
    pub forwarded: Option<Addresses>,
    /// How far it has come.
    pub progress: HandshakeProgress,
}

/// How far a handshake has come when data can be read.
#[allow(missing_docs)]
pub enum HandshakeProgress {
    Complete {
        established: Established,
        /// Our last flight, perhaps an empty one, if it is left to travel with the first response.
        unsent: Option<Vec<u8>>,
    },
    /// It has accepted early data, and an [`crate::EarlyDataStream`] takes it from here.
    EarlyData(Box<Handshake>),
}

/// Runs the `steps` of a handshake on TCP or QUIC, unless it loses its permit or its time is up.
pub async fn within_limits<T>(
    permit: &HandshakePermit,
    deadline: impl Future<Output = ()>,
    steps: Pin<&mut impl Future<Output = Result<T, HandshakeFailure>>>,
) -> Result<T, HandshakeFailure> {
    tokio::select! {
        biased;
        result = permit.hold(steps) => result.unwrap_or(Err(HandshakeFailure::Evicted)),
        () = deadline => Err(HandshakeFailure::TimedOut),
    }
}

/// Has `select` choose the site for the hello that follows `preface`, and shakes hands. If
/// that fails or is given up, the hello is left in `seen`.
pub async fn accept<S>(
    context: &Context,
    queue: &Queue,
    permit: &HandshakePermit,
    client: &Stream,
    preface: Preface,
    seen: &mut Option<ClientHello>,
    select: impl Fn(&mut ClientHello) -> Result<Selected<S>, HandshakeFailure>,
) -> Result<Accepted<S>, HandshakeFailure> {
    let forwarded = preface.forwarded;
    let mut reader = ClientHelloReader::for_any_version();
    let mut gather = |mut bytes: &[u8]| -> Result<_, HandshakeFailure> {
        if proxy_protocol::starts(bytes) && reader.is_empty() {
            return Err(HandshakeFailure::UnlistedProxy);
        }
        let Some(hello) = reader.push(&mut bytes)? else {
            return Ok(None);
        };
        let hello = seen.insert(hello);
        hello.check_version()?;
        let mut selected = permit.with_fair_share(queue, || select(hello))?;
        selected.handshake.receive(bytes);
        Ok(Some(selected))
    };
    let mut started = gather(&{ preface.unread })?;
    let Selected {
        site,
        is_http,
        mut handshake,
    } = loop {
        match started {
            Some(started) => break started,
            None => started = read(context, client, &mut gather).await??,
        }
    };

    permit.wait(context.coalescer.gather_hellos()).await;
    let mut is_prompt = false;
    loop {
        context.note_flight();
        let result;
        (handshake, result) = permit
            .sign(queue, advance(queue, client, handshake))
            .await?;
        let output = handshake.take_output();
        if !output.is_empty() {
            permit.note_progress();
        }
        match result {
            Err(error) => {
                let alert = output;
                return Err(HandshakeFailure::Tls { error, alert }.unless_refused_by(queue));
            }
            Ok(_) if handshake.has_early_data() => {
                send(client, output).await?;
                return Ok(Accepted {
                    site: site.ok_or(HandshakeFailure::Challenge)?,
                    hello: seen.take().unwrap_or_default(),
                    forwarded,
                    progress: HandshakeProgress::EarlyData(handshake),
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
                let Some(site) = site else {
                    let _ = send(client, output).await;
                    return Err(HandshakeFailure::Challenge);
                };
                let established = handshake.finish()?;
                let unsent = match is_http {
                    _ if output.is_empty() && is_prompt => None,
                    true if may_wait_for_response(&output, &established) => Some(output),
                    _ => {
                        send_last(client, output).await;
                        None
                    }
                };
                return Ok(Accepted {
                    site,
                    hello: seen.take().unwrap_or_default(),
                    forwarded,
                    progress: HandshakeProgress::Complete {
                        established,
                        unsent,
                    },
                });
            }
        }
        read(context, client, |bytes| handshake.receive(bytes)).await?;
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

/// Runs one step. If that waits long for a signature and the client leaves, the job is withdrawn.
async fn advance(
    queue: &Queue,
    client: &Stream,
    mut handshake: Box<Handshake>,
) -> io::Result<(Box<Handshake>, Result<bool, HandshakeError>)> {
    let may_wait_long = handshake.may_wait_long();
    let may_share_batch = handshake.may_suspend() && queue.is_batching();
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
    context: &Context,
    client: &Stream,
    mut take: impl FnMut(&[u8]) -> T,
) -> io::Result<T> {
    poll_fn(|cx| poll_read(cx, context, client, &mut take)).await
}

pub(crate) fn poll_read<T>(
    cx: &mut std::task::Context<'_>,
    context: &Context,
    client: &Stream,
    take: impl FnOnce(&[u8]) -> T,
) -> Poll<io::Result<T>> {
    ready!(client.poll_readable(cx));
    let buffer = &mut context.buffer()[..READ_LEN];
    Poll::Ready(
        match ready!(client.poll_read(cx, &mut [IoSliceMut::new(buffer)]))? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            count => Ok(take(&buffer[..count])),
        },
    )
}
