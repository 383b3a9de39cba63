//! What is remembered of a frame until it is acknowledged or lost (RFC 9000, section 13.3).

use crate::{Dir, StreamId};
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub(crate) enum SentFrame {
    Stream(StreamRange),
    Control(ControlFrame),
    /// Its offset and its length.
    Crypto(u64, u16),
    /// With its largest number.
    Ack(u64),
    NewCid(u32),
    RetireCid(u64),
    HandshakeDone,
    NewToken,
}

/// A frame with no data. Its numbers are filled in when it is sent, so a repeat has the latest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ControlFrame {
    MaxData,
    MaxStreams(Dir),
    MaxStreamData(StreamId),
    StopSending(StreamId),
    ResetStream(StreamId),
    DataBlocked,
    StreamDataBlocked(StreamId),
    /// For unidirectional streams, since we open no others.
    StreamsBlocked,
}

/// The part of a stream that a STREAM frame holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StreamRange {
    pub(crate) id: StreamId,
    pub(crate) offset: u64,
    pub(crate) len: u32,
    pub(crate) is_last: bool,
}

impl StreamRange {
    pub(crate) fn new(id: StreamId, offset: u64, len: usize, is_last: bool) -> Self {
        Self {
            id,
            offset,
            len: len as u32,
            is_last,
        }
    }

    pub(crate) fn range(self) -> Range<u64> {
        self.offset..self.offset + u64::from(self.len)
    }
}

impl SentFrame {
    /// Grows by `next`, if both are parts of a stream and that one follows.
    #[inline(always)]
    pub(crate) fn absorb(&mut self, next: Self) -> bool {
        if let (Self::Stream(own), Self::Stream(next)) = (self, next)
            && (next.id, next.offset) == (own.id, own.range().end)
            && let Some(sum) = own.len.checked_add(next.len)
        {
            (own.len, own.is_last) = (sum, own.is_last || next.is_last);
            return true;
        }
        false
    }
}
