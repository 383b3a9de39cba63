//! What both ends of an HTTP/1 connection do alike: buffer input, and frame bodies in and out.

use super::decode::{BodyDecoder, HeadScanner};
use super::head::Head;
use super::{Framing, Strictness};
use crate::length::RemainingLength;
use crate::read_buffer::{AdaptiveReader, READ_LEN};
use crate::{Error, Piece, Transport};
use bytes::{Buf, Bytes, BytesMut};
use std::io::{ErrorKind, IoSlice, Write};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use tokio::io::AsyncReadExt;

/// Before one head.
const MAX_EMPTY_LINES: u8 = 16;

/// Between exchanges it holds no buffer.
pub(super) struct MessageStream<T> {
    io: T,
    reader: AdaptiveReader,
    pub(super) unread: BytesMut,
    pub(super) is_at_eof: bool,
    /// That end was a bare FIN under TLS, which ends no tunnel.
    is_cut_off: bool,
    strictness: Strictness,
    /// Those skipped before the head that is awaited.
    empty_lines: u8,
    search: HeadScanner,
    pub(super) decoder: BodyDecoder,
    /// Heads and framing go here, and are sent before `data`, which `after` follows.
    pub(super) before: Vec<u8>,
    data: Bytes,
    after: Bytes,
    written: usize,
    output: SendState,
}

#[derive(Clone, Copy, PartialEq)]
enum SendState {
    Body(Framing),
    /// The body has ended, and the connection is to be half-closed after it.
    Closing,
    Ended,
    /// The body did not have the length that its head gave.
    Wrong,
}

impl<T: Transport> MessageStream<T> {
    pub(super) fn new(io: T, strictness: Strictness, head_limit: usize) -> Self {
        Self {
            io,
            reader: AdaptiveReader::default(),
            unread: BytesMut::new(),
            is_at_eof: false,
            is_cut_off: false,
            strictness,
            empty_lines: 0,
            search: HeadScanner::default(),
            decoder: BodyDecoder::new(strictness, head_limit),
            before: Vec::new(),
            data: Bytes::new(),
            after: Bytes::new(),
            written: 0,
            output: SendState::Ended,
        }
    }

    /// Adds at most `limit` bytes to `unread`, or finds the end of the stream.
    pub(super) fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        limit: usize,
    ) -> Poll<Result<(), Error>> {
        self.shed_buffer();
        let read = ready!(self.reader.fill(&mut self.unread, limit, |room| {
            pin!(self.io.read_buf(room)).poll(cx)
        }));
        // A client that has sent one may still wait for its answer.
        self.is_cut_off = self.strictness == Strictness::Strict
            && matches!(&read, Err(error) if error.kind() == ErrorKind::UnexpectedEof);
        self.is_at_eof = self.is_cut_off || read? == 0;
        Poll::Ready(Ok(()))
    }

    fn shed_buffer(&mut self) {
        if self.unread.is_empty() {
            self.unread = BytesMut::new();
        }
    }

    /// Reads the next head with `parse`, and gets ready for its body.
    pub(super) fn poll_head<M>(
        &mut self,
        cx: &mut Context<'_>,
        max_len: usize,
        parse: impl Fn(&[u8]) -> Result<Option<Head<M>>, Error>,
    ) -> Poll<Result<Head<M>, Error>> {
        loop {
            self.skip_empty_lines()?;
            if let Some(text) = self
                .search
                .candidate(&self.unread, self.decoder.head_limit)?
            {
                if let Some(head) = parse(text)? {
                    self.unread.advance(head.len);
                    (self.search, self.empty_lines) = Default::default();
                    self.decoder.start(head.framing);
                    return Poll::Ready(Ok(head));
                }
                self.search
                    .fall_short::<()>(text, self.decoder.head_limit)?;
            }
            if self.is_at_eof {
                return Poll::Ready(Err(Error::Closed));
            }
            // Little has come with a head, however fast the last body was.
            ready!(self.poll_fill(cx, max_len.min(READ_LEN)))?;
        }
    }

    /// RFC 9112, section 2.2. httparse would skip them too, but anew after every read.
    fn skip_empty_lines(&mut self) -> Result<(), Error> {
        loop {
            let len = match self.unread[..] {
                [b'\r', b'\n', ..] => 2,
                [b'\n', ..] if self.strictness == Strictness::Lenient => 1,
                [b'\n', ..] => return Err(Error::Malformed("line end")),
                _ => return Ok(()),
            };
            if self.empty_lines == MAX_EMPTY_LINES {
                return Err(Error::Malformed("head"));
            }
            self.unread.advance(len);
            (self.search, self.empty_lines) = (HeadScanner::default(), self.empty_lines + 1);
        }
    }

    pub(super) fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        max_len: usize,
    ) -> Poll<Result<Piece, Error>> {
        loop {
            if let Some(piece) = self.decoder.decode(&mut self.unread)? {
                self.shed_buffer();
                return Poll::Ready(Ok(piece));
            }
            if self.is_cut_off {
                return Poll::Ready(Err(Error::Closed));
            } else if self.is_at_eof {
                return Poll::Ready(self.decoder.close());
            }
            ready!(self.poll_fill(cx, max_len))?;
        }
    }

    /// A head has been put in `before`, and a body follows it.
    pub(super) fn start_body(&mut self, framing: Framing) {
        self.output = SendState::Body(framing);
    }

    pub(super) fn send(&mut self, Piece { data, end }: Piece) {
        let SendState::Body(framing) = self.output else {
            return;
        };
        self.output = match (framing, &end) {
            (Framing::Length(left), _)
                if !RemainingLength(Some(left)).take(data.len(), end.is_some()) =>
            {
                return self.output = SendState::Wrong;
            }
            (Framing::Length(left), None) => {
                SendState::Body(Framing::Length(left - data.len() as u64))
            }
            (_, None) => self.output,
            (Framing::Length(_) | Framing::Chunked, Some(_)) => SendState::Ended,
            (Framing::UntilClose, Some(_)) => SendState::Closing,
        };
        if framing == Framing::Chunked {
            let chunk_end: &[u8] = if data.is_empty() { b"" } else { b"\r\n" };
            if !data.is_empty() {
                let _ = write!(self.before, "{:x}\r\n", data.len());
            }
            self.after = match end {
                Some(trailers) => [chunk_end, b"0\r\n", trailers.as_lines(), b"\r\n"]
                    .concat()
                    .into(),
                None => Bytes::from_static(chunk_end),
            };
        }
        self.data = data;
    }

    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.output == SendState::Wrong {
            return Poll::Ready(Err(Error::Malformed("length")));
        }
        let len = self.before.len() + self.data.len() + self.after.len();
        while self.written < len {
            let mut parts = [&self.before[..], &self.data, &self.after].map(IoSlice::new);
            let last = parts.iter().rposition(|part| !part.is_empty());
            let mut rest = &mut parts[..=last.unwrap_or(0)];
            IoSlice::advance_slices(&mut rest, self.written);
            match ready!(Pin::new(&mut self.io).poll_write_vectored(cx, rest))? {
                0 => return Poll::Ready(Err(Error::Io(ErrorKind::WriteZero.into()))),
                count => self.written += count,
            }
        }
        if len > 0 {
            (self.before, self.data, self.after, self.written) = Default::default();
        }
        ready!(Pin::new(&mut self.io).poll_flush(cx))?;
        if self.output == SendState::Closing {
            ready!(Pin::new(&mut self.io).poll_shutdown(cx))?;
            self.output = SendState::Ended;
        }
        Poll::Ready(Ok(()))
    }

    /// The bytes still to be sent of a body with a length, if nothing is queued ahead of them.
    pub(super) fn unsent_mut(&mut self) -> Option<&mut u64> {
        let is_flushed = self.before.is_empty() && self.data.is_empty();
        match &mut self.output {
            SendState::Body(Framing::Length(left)) if is_flushed => Some(left),
            _ => None,
        }
    }

    /// Whether part of what is queued has been written.
    pub(super) fn is_in_flush(&self) -> bool {
        self.written > 0
    }

    /// Whether the last piece of the outgoing body has been written.
    pub(super) fn has_sent_all(&self) -> bool {
        self.output == SendState::Ended
            && self.before.is_empty()
            && self.data.is_empty()
            && self.after.is_empty()
    }
}
