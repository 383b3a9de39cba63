//! Reads a request from its stream (RFC 9114, section 4.1).

use super::frame::{Frame, FrameReader, HEADERS};
use super::head::{self, MALFORMED, RequestError};
use super::server::H3Session;
use super::{Code, qpack};
use crate::length::RemainingLength;
use crate::{Fields, Length, Piece, Request, target};
use bytes::Bytes;
use manyshake_quic_proto::{StreamId, StreamRead};

const CUT_SHORT: RequestError = RequestError::Stream(Code::RequestIncomplete);
/// Taken from the stream at once. What is taken no longer counts against the client's window.
const READ_LEN: usize = 16 << 10;
/// Enough of a head for the fields that may come before `:path`.
const HEAD_START_LEN: usize = 512;

pub(super) struct RequestReader {
    id: StreamId,
    /// Taken from the stream, and not yet given to `reader`.
    rest: Bytes,
    reader: FrameReader,
    /// The start of a head that is over the limit.
    too_long: Option<Vec<u8>>,
    remaining: RemainingLength,
    /// See [`RemainingLength::is_reached`].
    last_byte: Option<u8>,
    trailers: Option<Fields>,
    pub(super) has_ended: bool,
}

impl RequestReader {
    pub(super) fn new(id: StreamId, head_bytes: usize) -> Self {
        Self {
            id,
            rest: Bytes::new(),
            reader: FrameReader::new(head_bytes),
            too_long: None,
            remaining: RemainingLength::default(),
            last_byte: None,
            trailers: None,
            has_ended: false,
        }
    }

    /// The head, if it has come.
    pub(super) fn head(
        &mut self,
        state: &mut H3Session<'_>,
    ) -> Result<Option<Box<Request>>, RequestError> {
        if self.too_long.is_some() {
            return self.refuse_head(state).map(|()| None);
        }
        let request = match self.frame(state)? {
            StreamRead::Item(Frame::Known(HEADERS, section)) => {
                head::request(&section, state.limits.head_bytes)?
            }
            StreamRead::Item(Frame::TooLong(HEADERS)) => {
                return self.refuse_head(state).map(|()| None);
            }
            StreamRead::Item(_) => return Err(RequestError::Connection(Code::FrameUnexpected)),
            StreamRead::Blocked => return Ok(None),
            StreamRead::End | StreamRead::Reset => return Err(CUT_SHORT),
        };
        if let Length::Known(len) = request.length {
            self.remaining.0 = Some(len);
        }
        Ok(Some(request))
    }

    /// Fails once enough of a head that is too long has come to show whether its target is to blame.
    fn refuse_head(&mut self, state: &mut H3Session<'_>) -> Result<(), RequestError> {
        let (start, limit) = (
            self.too_long.get_or_insert_default(),
            state.limits.head_bytes,
        );
        let (mut chunk, enough) = (std::mem::take(&mut self.rest), HEAD_START_LEN.min(limit));
        loop {
            start.extend(chunk.iter().take(enough - start.len()));
            let len = qpack::path_len(start);
            if len.is_some() || start.len() == enough {
                let is_to_blame = target::is_to_blame(len.unwrap_or(0), limit);
                return Err(RequestError::Status(if is_to_blame { 414 } else { 431 }));
            }
            match state.streams().read(self.id, READ_LEN) {
                StreamRead::Item(next) => chunk = next,
                StreamRead::End => return Err(RequestError::Connection(Code::FrameError)),
                StreamRead::Blocked => return Ok(()),
                StreamRead::Reset => return Err(CUT_SHORT),
            }
        }
    }

    /// All of the body that has come, up to about `max_len` bytes.
    pub(super) fn piece(
        &mut self,
        state: &mut H3Session<'_>,
        max_len: usize,
    ) -> Result<Option<Piece>, RequestError> {
        // A body that came in one packet is not copied.
        let mut first = Bytes::from_iter(self.last_byte.take());
        let (mut joined, mut end) = (Vec::new(), None);
        while end.is_none()
            && (first.len().max(joined.len()) < max_len.max(1) || self.remaining.is_reached())
        {
            match self.body_part(state)? {
                StreamRead::Item(data) if first.is_empty() => first = data,
                StreamRead::Item(data) => {
                    if joined.is_empty() {
                        joined.extend_from_slice(&first);
                    }
                    joined.extend_from_slice(&data);
                }
                StreamRead::Blocked => break,
                StreamRead::End => end = Some(self.trailers.take().unwrap_or_default()),
                StreamRead::Reset => return Err(CUT_SHORT),
            }
        }
        let mut data = if joined.is_empty() {
            first
        } else {
            joined.into()
        };
        if end.is_none() && self.remaining.is_reached() {
            self.last_byte = data.last().copied();
            data.truncate(data.len().saturating_sub(1));
        }
        Ok((end.is_some() || !data.is_empty()).then_some(Piece { data, end }))
    }

    fn body_part(&mut self, state: &mut H3Session<'_>) -> Result<StreamRead<Bytes>, RequestError> {
        loop {
            match self.frame(state)? {
                StreamRead::Item(Frame::Data(data)) if self.trailers.is_none() => {
                    if !self.remaining.take(data.len(), false) {
                        return Err(MALFORMED);
                    }
                    if data.is_empty() {
                        state.spend(1).map_err(RequestError::Connection)?;
                    }
                    return Ok(StreamRead::Item(data));
                }
                StreamRead::Item(Frame::Known(HEADERS, section)) if self.trailers.is_none() => {
                    self.trailers = Some(head::trailers(&section, state.limits.head_bytes)?);
                }
                StreamRead::Item(Frame::TooLong(HEADERS)) => return Err(RequestError::Status(431)),
                StreamRead::Item(_) => return Err(RequestError::Connection(Code::FrameUnexpected)),
                StreamRead::End if !self.remaining.take(0, true) => return Err(MALFORMED),
                StreamRead::End => return Ok(StreamRead::End),
                StreamRead::Blocked => return Ok(StreamRead::Blocked),
                StreamRead::Reset => return Ok(StreamRead::Reset),
            }
        }
    }

    /// The next frame that has a meaning.
    fn frame(&mut self, state: &mut H3Session<'_>) -> Result<StreamRead<Frame>, RequestError> {
        while !self.has_ended {
            match self.reader.read(&mut self.rest) {
                Some(Frame::Unknown(len)) => state
                    .spend_on_bytes(len)
                    .map_err(RequestError::Connection)?,
                Some(frame) => return Ok(StreamRead::Item(frame)),
                None => match state.streams().read(self.id, READ_LEN) {
                    StreamRead::Item(chunk) => self.rest = chunk,
                    StreamRead::End if self.reader.is_between_frames() => self.has_ended = true,
                    StreamRead::End => return Err(RequestError::Connection(Code::FrameError)),
                    StreamRead::Blocked => {
                        // Even when it is empty, it keeps its buffer alive.
                        self.rest = Bytes::new();
                        return Ok(StreamRead::Blocked);
                    }
                    StreamRead::Reset => return Ok(StreamRead::Reset),
                },
            }
        }
        self.rest = Bytes::new();
        Ok(StreamRead::End)
    }
}
