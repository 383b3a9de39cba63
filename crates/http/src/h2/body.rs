//! The body of a request, between its frames and its handler.

use super::frame::{Code, require};
use super::window::StreamWindow;
use crate::field_section::FieldError;
use crate::length::RemainingLength;
use crate::{Error, Fields, Piece};
use bytes::BytesMut;
use std::mem::take;

pub(super) struct RecvBody {
    /// The frames are joined, so that small ones cost no more than their bytes.
    data: BytesMut,
    remaining: RemainingLength,
    end: Option<BodyEnd>,
    pub(super) flow: StreamWindow,
}

enum BodyEnd {
    Trailers(Fields),
    TooLarge,
}

/// Each error is one of the stream.
impl RecvBody {
    pub(super) fn new(length: Option<u64>) -> Self {
        Self {
            data: BytesMut::new(),
            remaining: RemainingLength(length),
            end: None,
            flow: StreamWindow::new(),
        }
    }

    /// Whether the client has ended the stream.
    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// `frame_len` includes any padding.
    pub(super) fn add(&mut self, data: &[u8], frame_len: usize) -> Result<(), Code> {
        self.check_is_open()?;
        self.flow.window.take(frame_len)?;
        require(self.remaining.take(data.len(), false))?;
        self.data.extend_from_slice(data);
        Ok(())
    }

    /// RFC 9113, section 8.1.1.
    pub(super) fn end(&mut self, trailers: Result<Fields, FieldError>) -> Result<(), Code> {
        self.check_is_open()?;
        require(self.remaining.take(0, true))?;
        self.end = Some(match trailers {
            Ok(trailers) => BodyEnd::Trailers(trailers),
            Err(FieldError::TooLarge) => BodyEnd::TooLarge,
            Err(FieldError::Malformed) => return Err(Code::ProtocolError),
        });
        Ok(())
    }

    /// All that has come, up to `max_len` bytes.
    pub(super) fn piece(&mut self, max_len: usize) -> Result<Option<Piece>, Error> {
        let at_hand = match self.end {
            Some(BodyEnd::TooLarge) => return Err(Error::TooLarge),
            None if self.remaining.is_reached() => self.data.len().saturating_sub(1),
            _ => self.data.len(),
        };
        let data = match at_hand.min(max_len.max(1)) {
            0 if self.end.is_none() => return Ok(None),
            len if len == self.data.len() => take(&mut self.data),
            len => self.data.split_to(len),
        };
        if self.data.len() == 1 {
            // Or it would keep the whole buffer, for which the window is granted again.
            self.data = BytesMut::from(&self.data[..]);
        }
        let end = match &mut self.end {
            Some(BodyEnd::Trailers(trailers)) if self.data.is_empty() => Some(take(trailers)),
            _ => None,
        };
        let data = data.freeze();
        Ok(Some(Piece { data, end }))
    }

    /// Drops what has not been read, and returns its length.
    pub(super) fn discard(&mut self) -> usize {
        take(&mut self.data).len()
    }

    /// Section 5.1.
    fn check_is_open(&self) -> Result<(), Code> {
        self.end.is_none().then_some(()).ok_or(Code::StreamClosed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_byte_that_waits_does_not_keep_the_buffer_of_the_others() {
        let mut body = RecvBody::new(Some(1000));
        body.add(&[0; 1000], 1000).unwrap();
        let piece = body.piece(2000).unwrap().unwrap();
        assert!(piece.data.len() == 999 && piece.data.is_unique());
    }
}
