//! Reads a request's body before a backend is taken, so that a slow client holds none.

use super::retry_buffer::RetryBuffer;
use crate::filters::{BodyBuffers, FilteredClient, buffers};
use crate::spool::{Spool, SpoolSettings};
use manyshake_http::{Cause, Channel, Client, Length, Piece, Request, Response};
use manyshake_upstream::is_grpc;
use std::future::poll_fn;
use std::io::ErrorKind;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::time::timeout;

/// The largest body that is gathered by default.
const SMALL_BODY: u64 = 64 << 10;

/// The status to tell the client, if it is still there.
type Failure = Option<u16>;

/// A route's `buffer = true`.
pub struct Buffering {
    /// Where large bodies go.
    pub spool: Arc<SpoolSettings>,
    /// Its backends may speak gRPC, whose streams have no end to wait for.
    pub passes_grpc: bool,
    /// They speak FastCGI, which has no trailers and must be given a length.
    pub needs_length: bool,
}

impl Buffering {
    /// Spools the body of `request`, and has the response spooled. `None` if the client has been
    /// refused, or has left.
    pub(crate) async fn begin(
        &self,
        request: &mut Request,
        client: &mut FilteredClient<'_>,
        pause: Duration,
    ) -> Option<()> {
        if self.passes_grpc && is_grpc(request) {
            return Some(());
        }
        let mut buffers = BodyBuffers::new(self.spool.clone());
        if request.has_body() {
            match self.read(request, client, pause).await {
                Ok(body) => buffers.request = Some(body),
                Err(status) => {
                    let whole = match status? {
                        status @ 500.. => Response::error(status, Cause::BufferFailed),
                        status => Response::plain(status, None),
                    };
                    client.reply(whole).await;
                    return None;
                }
            }
        }
        client.buffers = Some(buffers);
        Some(())
    }

    /// Sends the 100 that `request` may expect, in its backend's place. `None` if the client has left.
    pub(crate) async fn ask_for_body(request: &mut Request, client: &mut dyn Client) -> Option<()> {
        if request.has_body() && expects_continue(request) {
            request.fields.remove("expect");
            client.respond(Response::new(100));
            poll_fn(|cx| client.poll_flush(cx)).await.ok()?;
        }
        Some(())
    }

    async fn read(
        &self,
        request: &mut Request,
        client: &mut dyn Client,
        pause: Duration,
    ) -> Result<Spool, Failure> {
        let max_len = self.spool.max_disk_bytes;
        if matches!(request.length, Length::Known(len) if len > max_len) {
            return Err(Some(413));
        }
        Self::ask_for_body(request, client).await.ok_or(None)?;
        let (mut body, mut len) = (Spool::default(), 0);
        loop {
            let piece = receive(client, pause).await?;
            len += piece.data.len() as u64;
            if len > max_len {
                return Err(Some(413));
            }
            let has_trailers = piece.end.as_ref().map(|trailers| !trailers.is_empty());
            body.push(piece);
            if let Some(has_trailers) = has_trailers {
                // Many backends need a length, but only chunks can carry trailers.
                if request.length == Length::Unknown && (self.needs_length || !has_trailers) {
                    request.length = if len > 0 {
                        Length::Known(len)
                    } else {
                        Length::Absent
                    };
                }
                return Ok(body);
            }
            let room = poll_fn(|cx| body.poll_room(cx, &self.spool, max_len));
            room.await.map_err(|error| {
                buffers::report(&self.spool, "keep a request", &error);
                Some(match error.kind() {
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                        507
                    }
                    _ => 503,
                })
            })?;
        }
    }
}

/// Whether its body is gathered by default. A client that expects a 100 leaves it to the backend
/// whether to send one, and an upgrade may be answered before its body is in.
pub fn is_small(request: &Request) -> bool {
    matches!(request.length, Length::Known(1..=SMALL_BODY))
        && request.upgrade.is_none()
        && !expects_continue(request)
}

/// Reads all of such a body into `retry`.
pub async fn gather(
    retry: &mut RetryBuffer,
    client: &mut dyn Client,
    pause: Duration,
) -> Result<(), Failure> {
    while receive(&mut retry.of(client), pause).await?.end.is_none() {}
    retry.rewind();
    Ok(())
}

pub fn expects_continue(request: &Request) -> bool {
    (request.fields.get("expect")).is_some_and(|what| what.eq_ignore_ascii_case(b"100-continue"))
}

/// The next piece, for which no timer is set if it is at hand.
async fn receive(client: &mut dyn Channel, pause: Duration) -> Result<Piece, Failure> {
    let mut poll = |cx: &mut std::task::Context<'_>| client.poll_receive(cx, SMALL_BODY as usize);
    let piece = match poll_fn(|cx| Poll::Ready(poll(cx))).await {
        Poll::Ready(piece) => piece,
        Poll::Pending => (Box::pin(timeout(pause, poll_fn(poll))).await).map_err(|_| Some(408))?,
    };
    // A client that sends tiny pieces without a pause does not keep the worker.
    tokio::task::consume_budget().await;
    piece.map_err(|error| error.status())
}
