//! Reads a request from its stream (RFC 9114, section 4.1).

use super::Code;
use super::frame::{Frame, HEADERS, Reader};
use super::head::{self, MALFORMED, Refusal};
use super::server::State;
use crate::{Fields, Length, Piece, Request};
use bytes::Bytes;
use manyshake_quic_proto::{Next, StreamId};

const CUT_SHORT: Refusal = Refusal::Stream(Code::RequestIncomplete);
/// Taken from the stream at once. What is taken no longer counts against the client's window.
const READ_LEN: usize = 16 << 10;

pub(super) struct Input {
    id: StreamId,
    /// Taken from the stream, and not yet given to `reader`.
    rest: Bytes,
    reader: Reader,
    /// What `content-length` still promises.
    left: Option<u64>,
    /// An HTTP/1 backend acts once it has the announced bytes, and the client may yet send too
    /// many, or cancel. So the last byte waits here for the end of the stream.
    last_byte: Option<u8>,
    trailers: Option<Fields>,
    pub(super) has_ended: bool,
}

impl Input {
    pub(super) fn new(id: StreamId, head_bytes: usize) -> Self {
        Self {
            id,
            rest: Bytes::new(),
            reader: Reader::new(head_bytes),
            left: None,
            last_byte: None,
            trailers: None,
            has_ended: false,
        }
    }

    /// The head, if it has come.
    pub(super) fn head(&mut self, state: &mut State<'_>) -> Result<Option<Request>, Refusal> {
        let request = match self.frame(state)? {
            Next::Item(Frame::Known(HEADERS, section)) => {
                head::request(&section, state.limits.head_bytes)?
            }
            Next::Item(_) => return Err(Refusal::Connection(Code::FrameUnexpected)),
            Next::Blocked => return Ok(None),
            Next::End | Next::Reset => return Err(CUT_SHORT),
        };
        if let Length::Known(len) = request.length {
            self.left = Some(len);
        }
        Ok(Some(request))
    }

    /// All of the body that has come, up to about `appetite` bytes.
    pub(super) fn piece(
        &mut self,
        state: &mut State<'_>,
        appetite: usize,
    ) -> Result<Option<Piece>, Refusal> {
        // A body that came in one packet is not copied.
        let mut first = Bytes::from_iter(self.last_byte.take());
        let (mut joined, mut end) = (Vec::new(), None);
        while end.is_none()
            && (first.len().max(joined.len()) < appetite.max(1) || self.left == Some(0))
        {
            match self.body_part(state)? {
                Next::Item(data) if first.is_empty() => first = data,
                Next::Item(data) => {
                    if joined.is_empty() {
                        joined.extend_from_slice(&first);
                    }
                    joined.extend_from_slice(&data);
                }
                Next::Blocked => break,
                Next::End => end = Some(self.trailers.take().unwrap_or_default()),
                Next::Reset => return Err(CUT_SHORT),
            }
        }
        let mut data = if joined.is_empty() {
            first
        } else {
            joined.into()
        };
        if end.is_none() && self.left == Some(0) {
            self.last_byte = data.last().copied();
            data.truncate(data.len().saturating_sub(1));
        }
        Ok((end.is_some() || !data.is_empty()).then_some(Piece { data, end }))
    }

    fn body_part(&mut self, state: &mut State<'_>) -> Result<Next<Bytes>, Refusal> {
        loop {
            match self.frame(state)? {
                Next::Item(Frame::Data(data)) if self.trailers.is_none() => {
                    if let Some(left) = &mut self.left {
                        *left = left.checked_sub(data.len() as u64).ok_or(MALFORMED)?;
                    }
                    if data.is_empty() {
                        state.spend(1).map_err(Refusal::Connection)?;
                    }
                    return Ok(Next::Item(data));
                }
                Next::Item(Frame::Known(HEADERS, section)) if self.trailers.is_none() => {
                    self.trailers = Some(head::trailers(&section, state.limits.head_bytes)?);
                }
                Next::Item(_) => return Err(Refusal::Connection(Code::FrameUnexpected)),
                Next::End if self.left > Some(0) => return Err(MALFORMED),
                Next::End => return Ok(Next::End),
                Next::Blocked => return Ok(Next::Blocked),
                Next::Reset => return Ok(Next::Reset),
            }
        }
    }

    /// The next frame that has a meaning.
    fn frame(&mut self, state: &mut State<'_>) -> Result<Next<Frame>, Refusal> {
        while !self.has_ended {
            match self.reader.read(&mut self.rest) {
                Some(Frame::Unknown(len)) => {
                    state.spend_on_bytes(len).map_err(Refusal::Connection)?
                }
                Some(Frame::TooLong(HEADERS)) => return Err(Refusal::Status(431)),
                Some(frame) => return Ok(Next::Item(frame)),
                None => match state.streams().read(self.id, READ_LEN) {
                    Next::Item(chunk) => self.rest = chunk,
                    Next::End if self.reader.is_between_frames() => self.has_ended = true,
                    Next::End => return Err(Refusal::Connection(Code::FrameError)),
                    Next::Blocked => {
                        // Even when it is empty, it keeps its buffer alive.
                        self.rest = Bytes::new();
                        return Ok(Next::Blocked);
                    }
                    Next::Reset => return Ok(Next::Reset),
                },
            }
        }
        self.rest = Bytes::new();
        Ok(Next::End)
    }
}
