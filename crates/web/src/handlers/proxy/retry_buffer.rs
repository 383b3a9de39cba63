//! The body of a request, with a copy of its start, so that it can be sent again.

use bytes::Bytes;
use manyshake_http::{Channel, Error, Fields, Length, Piece, Request, Version};
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::timeout;

/// A backend that ignores a stream is sent no more than its first window, mostly 64 KiB.
const MOST_BYTES: usize = 256 << 10;
/// For the end of a stream that is a frame or a packet behind its head, where a body would be usual
/// and where it would be a surprise.
const END_TIMEOUTS: [Duration; 2] = [Duration::from_millis(250), Duration::from_millis(750)];

/// All that has been read of a body, until that is too much or of no more use.
#[derive(Default)]
pub struct RetryBuffer {
    /// Mostly the only piece, which is shared and not copied.
    first: Bytes,
    rest: Vec<u8>,
    end: Option<Fields>,
    /// The next read gets what is here.
    is_due: bool,
    is_dropped: bool,
    /// On HTTP/1 a second piece is read only once the first is written, and so beyond recall.
    pub keeps_first_only: bool,
}

impl RetryBuffer {
    /// For the next try of a request with no body.
    pub fn empty_body() -> Self {
        Self {
            end: Some(Fields::default()),
            is_due: true,
            ..Self::default()
        }
    }

    /// On HTTP/2 and 3 the end of a request may come after its head. So one with no body may look
    /// like one of unknown length, and many backends refuse chunks; one that announces a body in
    /// another way does not wait. And a length of 0 may yet prove wrong, so that waits for up to
    /// `body_timeout`. The error is the status to answer with, if the client is still there.
    pub async fn await_end(
        &mut self,
        request: &mut Request,
        client: &mut dyn Channel,
        body_timeout: Duration,
    ) -> Result<(), Option<u16>> {
        let has = |name| request.fields.get(name).is_some();
        let wait = match request.length {
            Length::Known(_) => Some(body_timeout),
            _ if !request.expects_body() && !has("expect") => Some(END_TIMEOUTS[1]),
            _ => (!has("content-type") && !has("expect")).then_some(END_TIMEOUTS[0]),
        };
        let mut upload = self.of(client);
        let mut poll = |cx: &mut Context<'_>| upload.poll_receive(cx, 16 << 10);
        let piece = match (poll_fn(|cx| Poll::Ready(poll(cx))).await, wait) {
            (Poll::Ready(piece), _) => Some(piece),
            (Poll::Pending, Some(time)) => Box::pin(timeout(time, poll_fn(poll))).await.ok(),
            (Poll::Pending, None) => None,
        };
        match (
            request.length,
            piece.transpose().map_err(|error| error.status())?,
        ) {
            (Length::Known(_), None) => return Err(Some(408)),
            (Length::Unknown, Some(piece)) if piece.is_nothing() => request.length = Length::Absent,
            _ => {}
        }
        self.rewind();
        Ok(())
    }

    /// Whether [`Self::await_end`] has anything to do.
    pub fn may_lack_body(request: &Request) -> bool {
        matches!(request.length, Length::Unknown | Length::Known(0))
            && matches!(request.version, Version::Http2 | Version::Http3)
    }

    /// `client`, whose body goes through this.
    pub fn of<'a>(&'a mut self, client: &'a mut dyn Channel) -> RecordedBody<'a> {
        RecordedBody {
            retry: self,
            client,
        }
    }

    /// Starts the body again, if that can be done.
    pub fn rewind(&mut self) -> bool {
        if !self.rest.is_empty() {
            self.first = [&self.first[..], &std::mem::take(&mut self.rest)]
                .concat()
                .into();
        }
        self.is_due = !self.first.is_empty() || self.end.is_some();
        !self.is_dropped
    }

    /// The request will not be sent again.
    pub fn forget(&mut self) {
        if !self.is_due && !self.is_dropped {
            *self = Self {
                is_dropped: true,
                ..Self::default()
            };
        }
    }

    fn keep(&mut self, piece: &Piece) {
        let is_beyond_recall = self.keeps_first_only && !self.first.is_empty();
        if is_beyond_recall || self.first.len() + self.rest.len() + piece.data.len() > MOST_BYTES {
            self.forget();
        }
        if self.is_dropped {
            return;
        }
        match self.first.is_empty() {
            true if !piece.data.is_empty() => self.first = piece.data.clone(),
            _ => self.rest.extend_from_slice(&piece.data),
        }
        self.end.clone_from(&piece.end);
    }
}

pub struct RecordedBody<'a> {
    retry: &'a mut RetryBuffer,
    client: &'a mut dyn Channel,
}

impl Channel for RecordedBody<'_> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        read_size_hint: usize,
    ) -> Poll<Result<Piece, Error>> {
        let retry = &mut *self.retry;
        if std::mem::take(&mut retry.is_due) {
            let (data, end) = (retry.first.clone(), retry.end.clone());
            return Poll::Ready(Ok(Piece { data, end }));
        }
        let piece = ready!(self.client.poll_receive(cx, read_size_hint))?;
        retry.keep(&piece);
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, piece: Piece) {
        self.client.send(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.client.poll_flush(cx)
    }

    fn read_size_hint(&self) -> usize {
        self.client.read_size_hint()
    }
}
