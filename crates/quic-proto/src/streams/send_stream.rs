//! The half of a stream on which we send (RFC 9000, section 3.1).

use crate::frame::{HAS_FIN, HAS_LEN, HAS_OFFSET, MAX_LEN_FIELD, STREAM};
use crate::recovery::{SentFrame, StreamRange};
use crate::send_buffer::SendBuffer;
use crate::wire::{put_varint, put_varints, varint_len};
use crate::{Chunk, StreamId};
use std::ops::Range;

pub(super) struct SendStream {
    pub(super) buffer: SendBuffer,
    /// The client's, on offsets.
    pub(super) limit: u64,
    end: SendState,
    pub(super) rank: crate::Rank,
    pub(super) watched_level: Option<u64>,
    pub(super) is_stopped: bool,
    /// Whether the client has been told that `limit` holds it back.
    pub(super) is_blocked: bool,
    pub(super) is_scheduled: bool,
    pub(super) is_retransmitting: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum SendState {
    Open,
    /// It is to be sent, for the first time or again.
    Due,
    Sent,
    Acknowledged,
    Reset {
        code: u32,
        final_size: u64,
    },
}

impl SendStream {
    pub(super) fn new(limit: u64) -> Self {
        Self {
            buffer: SendBuffer::default(),
            limit,
            end: SendState::Open,
            rank: crate::Rank::default(),
            watched_level: None,
            is_stopped: false,
            is_blocked: false,
            is_scheduled: false,
            is_retransmitting: false,
        }
    }

    pub(super) fn write(&mut self, chunk: Chunk) {
        if self.is_open() {
            self.buffer.push(chunk);
        }
    }

    pub(super) fn finish(&mut self) {
        if self.is_open() {
            self.end = SendState::Due;
        }
    }

    /// Returns whether the client is to be told.
    pub(super) fn reset(&mut self, code: u32) -> bool {
        let is_first = self.reset_frame().is_none();
        if is_first {
            let final_size = std::mem::take(&mut self.buffer).sent;
            (self.end, self.is_scheduled) = (SendState::Reset { code, final_size }, false);
        }
        is_first
    }

    /// The code and the final size, if it is reset.
    pub(super) fn reset_frame(&self) -> Option<[u64; 2]> {
        match self.end {
            SendState::Reset { code, final_size } => Some([code.into(), final_size]),
            _ => None,
        }
    }

    pub(super) fn acknowledge_reset(&mut self) {
        self.end = SendState::Acknowledged;
    }

    pub(super) fn is_open(&self) -> bool {
        self.end == SendState::Open
    }

    pub(super) fn is_done(&self) -> bool {
        self.end == SendState::Acknowledged && self.buffer.held() == 0
    }

    pub(super) fn raise_limit(&mut self, limit: u64) {
        if limit > self.limit {
            (self.limit, self.is_blocked) = (limit, false);
        }
    }

    /// Whether its own window has just begun to hold it back.
    #[inline]
    pub(super) fn take_blocked(&mut self) -> bool {
        let is_held = self.buffer.sent == self.limit && self.buffer.unsent() > 0;
        is_held && !std::mem::replace(&mut self.is_blocked, true)
    }

    /// The new bytes that its own window allows.
    pub(super) fn sendable(&self) -> u64 {
        self.buffer.unsent().min(self.limit - self.buffer.sent)
    }

    /// What can be sent with no window. It is empty for an end by itself.
    pub(super) fn next_retransmit(&self) -> Option<Range<u64>> {
        let is_end_due = self.end == SendState::Due && self.buffer.unsent() == 0;
        let end = self.buffer.end;
        self.buffer.first_lost().or(is_end_due.then_some(end..end))
    }

    /// Appends a STREAM frame with as much of `range` as fits. `out` has room for a small frame.
    #[inline]
    pub(super) fn put_frame(
        &mut self,
        id: StreamId,
        range: Range<u64>,
        out: &mut &mut [u8],
    ) -> SentFrame {
        let (offset, wanted) = (range.start, (range.end - range.start) as usize);
        let offset_len = if offset > 0 { varint_len(offset) } else { 0 };
        let room = out.len() - 1 - varint_len(id.0) - offset_len;
        let fills_packet = wanted >= room;
        let len = match fills_packet {
            true => room,
            false => wanted.min(room - MAX_LEN_FIELD),
        };
        let is_last = !self.is_open() && offset + len as u64 == self.buffer.end;
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let flags =
            flag(HAS_OFFSET, offset > 0) | flag(HAS_LEN, !fills_packet) | flag(HAS_FIN, is_last);
        put_varints([STREAM | flags, id.0], out);
        if offset > 0 {
            put_varint(offset, out);
        }
        if !fills_packet {
            put_varint(len as u64, out);
        }
        self.buffer.send(offset, len, out);
        if is_last && self.end == SendState::Due {
            self.end = SendState::Sent;
        }
        SentFrame::Stream(StreamRange::new(id, offset, len, is_last))
    }

    #[inline]
    pub(super) fn acknowledge(&mut self, sent: StreamRange) {
        if self.reset_frame().is_none() {
            self.buffer.acknowledge(sent.range());
            if sent.is_last {
                self.end = SendState::Acknowledged;
            }
        }
    }

    pub(super) fn lose(&mut self, sent: StreamRange) {
        if self.reset_frame().is_none() {
            self.buffer.lose(sent.range());
            if sent.is_last && self.end == SendState::Sent {
                self.end = SendState::Due;
            }
        }
    }
}
