//! The two sides of an exchange, as every protocol presents them.

use crate::{Cause, Fields, InvalidRequest, Request, RequestRecord, Response};
use bytes::Bytes;
use h2::Reason;
use manyshake_os::stream::SpliceEnd;
use std::io;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncWrite};

/// A connection that carries HTTP.
pub trait Transport: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Transport for T {}

/// Bounds on what a client may do.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size of a head, and of trailers.
    pub head_bytes: usize,
    /// From the first byte of a head to its last.
    pub head_time: Duration,
    /// With no request under way.
    pub idle_time: Duration,
    /// For the client to take more of a response.
    pub send_time: Duration,
    /// The requests that it may have under way on one HTTP/2 or 3 connection.
    pub streams: u32,
}

impl Limits {
    /// When the server winds down, a connection is closed once it has been idle for this long. A
    /// busy client's next request may be on its way, and its response can announce the close.
    pub(crate) fn closing_grace(&self) -> Duration {
        self.idle_time.min(Duration::from_secs(1))
    }
}

/// How a server has finished with its connection. Closing it is the caller's job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// All that was sent is whole.
    Clean,
    /// A response was cut short, and the close must not look orderly.
    Broken,
}

/// Why a channel has failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the connection closed too early")]
    Closed,
    #[error("malformed {0}")]
    Malformed(&'static str),
    #[error("the headers are too large")]
    TooLarge,
    #[error("unknown transfer coding")]
    UnknownCoding,
    #[error("the body is too large")]
    BodyTooLarge,
    #[error(transparent)]
    H2(#[from] h2::Error),
}

impl Error {
    /// The status with which to refuse a client that caused this, if it can still be told.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Malformed(_) => Some(400),
            Self::TooLarge => Some(431),
            Self::UnknownCoding => Some(501),
            Self::BodyTooLarge => Some(413),
            Self::Io(_) | Self::Closed | Self::H2(_) => None,
        }
    }

    /// Whether an HTTP/2 backend has said that it did not process the request: by REFUSED_STREAM,
    /// or by a GOAWAY, which fails only the streams above its last (RFC 9113, section 8.7).
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::H2(error) if error.is_remote()
            && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM)))
    }

    /// Whether an HTTP/2 backend wants the request on HTTP/1.1 (RFC 9113, section 7).
    pub fn requires_http1(&self) -> bool {
        matches!(self, Self::H2(error) if error.is_remote()
            && error.reason() == Some(Reason::HTTP_1_1_REQUIRED))
    }
}

/// A part of a body.
#[derive(Debug, Default)]
pub struct Piece {
    /// May be empty.
    pub data: Bytes,
    /// The trailers, usually none, if this piece is the last.
    pub end: Option<Fields>,
}

impl Piece {
    /// A piece that more follow.
    pub fn more(data: impl Into<Bytes>) -> Self {
        Self {
            data: data.into(),
            end: None,
        }
    }

    /// The last piece of a body with no trailers.
    pub fn last(data: impl Into<Bytes>) -> Self {
        Self {
            data: data.into(),
            end: Some(Fields::default()),
        }
    }

    /// Whether it is the last, and has neither data nor trailers.
    pub fn is_nothing(&self) -> bool {
        self.data.is_empty() && self.end.as_ref().is_some_and(Fields::is_empty)
    }
}

/// One peer in an exchange: the body that it sends, and the body that we send it. After a 101,
/// both start again as the two directions of the tunnel.
pub trait Channel {
    /// The next piece of the peer's body, of about `max_len` bytes at most. A body that is cut
    /// short gives an error and no last piece.
    fn poll_receive(&mut self, cx: &mut Context<'_>, max_len: usize) -> Poll<Result<Piece, Error>>;

    /// Queues a piece for the peer. The one before it must have been flushed.
    fn send(&mut self, piece: Piece);

    /// Ready once all that is queued, heads too, is on its way.
    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>>;

    /// Like [`Self::poll_flush`], for a sender that will flush before it waits for its next piece.
    /// Until the last piece, a compressor may then keep some of the body back.
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.poll_flush(cx)
    }

    /// The size of piece that it is best sent.
    fn read_size_hint(&self) -> usize;

    /// If the next bytes of the peer's body lie in its socket just as they are, and nobody needs to
    /// see them: that socket, and how many there are.
    fn splice_source(&mut self) -> Option<(&SpliceEnd, u64)> {
        None
    }

    /// So many have been taken from there.
    fn note_spliced_from(&mut self, _len: usize) {}

    /// Likewise for the body that the peer is sent. It must have been flushed.
    fn splice_target(&mut self) -> Option<(&SpliceEnd, u64)> {
        None
    }

    /// So many have been put there.
    fn note_spliced_to(&mut self, _len: usize) {}
}

/// Whether a client still waits for its response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientStatus {
    /// As far as can be told, it does.
    Waiting,
    /// It has closed its side. Until something is sent, that looks just like having left.
    HalfClosed,
    /// It has left.
    Gone,
}

/// The client that sent a request. If the handler returns before it has flushed the last piece
/// of a response, the client sees that response fail.
pub trait Client: Channel {
    /// Queues a head: any number of interim ones, and then a final one, whose body follows by
    /// [`Channel::send`]. Where no body is allowed, as for HEAD, its data is dropped.
    fn respond(&mut self, response: Response);

    /// Wakes the task if the answer changes.
    fn presence(&mut self, cx: &mut Context<'_>) -> ClientStatus;

    /// When the first bytes of the request came, if its head is known to have come in parts.
    fn head_began(&self) -> Option<Instant> {
        None
    }

    /// Tells whoever keeps a record of the exchange which user has given a right password.
    fn note_user(&mut self, _name: &[u8]) {}

    /// What the access log and the metrics will be told, if either is on.
    fn record(&mut self) -> Option<&mut RequestRecord> {
        None
    }

    /// Says why the response is cut short, or is an error with no [`Response::cause`].
    fn note_cause(&mut self, cause: Cause) {
        if let Some(record) = self.record() {
            record.cause.get_or_insert(cause);
        }
    }
}

impl dyn Client + '_ {
    /// Sends `piece`, and waits until it is on its way.
    pub async fn write(&mut self, piece: Piece) -> Result<(), Error> {
        self.send(piece);
        std::future::poll_fn(|cx| self.poll_flush(cx)).await
    }

    /// Sends a whole response.
    pub fn reply(&mut self, (response, body): (Response, Bytes)) -> impl Future<Output = ()> {
        // Queued at once, so that no caller's future has room in it for a response.
        self.respond(response);
        self.send(Piece::last(body));
        // If the client has gone, there is nobody to tell.
        std::future::poll_fn(|cx| self.poll_flush(cx).map(drop))
    }
}

/// A backend that has been given the head of a request.
pub trait Origin: Channel {
    /// The next head: interim ones first. `max_len` bounds how much of the body is read with it.
    fn poll_response(
        &mut self,
        cx: &mut Context<'_>,
        max_len: usize,
    ) -> Poll<Result<Response, Error>>;
}

/// Answers requests.
pub trait Handler {
    /// Answers one request. Flushes to `client` have a time limit; other waits need the handler's.
    fn handle(&self, request: Box<Request>, client: &mut dyn Client) -> impl Future<Output = ()>;

    /// Answers a request that is not fit for [`Self::handle`].
    fn refuse(&self, refused: InvalidRequest, client: &mut dyn Client) -> impl Future<Output = ()> {
        client.reply(refused.response())
    }

    /// Whether the connection is to close once the requests under way are answered. Whoever
    /// changes the answer must wake the connection's task.
    fn is_closing(&self) -> bool {
        false
    }
}
