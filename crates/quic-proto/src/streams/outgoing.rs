//! The half of a stream on which we send (RFC 9000, section 3.1).

use crate::frame::{HAS_FIN, HAS_LEN, HAS_OFFSET, LONGEST_LEN_FIELD, STREAM};
use crate::outbox::Outbox;
use crate::recovery::Carried;
use crate::wire::{number_len, put_number, put_numbers};
use crate::{Chunk, StreamId};
use std::ops::Range;

pub(super) struct Outgoing {
    pub(super) outbox: Outbox,
    /// The client's, on offsets.
    pub(super) limit: u64,
    end: End,
    pub(super) rank: u32,
    pub(super) watched_level: Option<u64>,
    pub(super) is_stopped: bool,
    pub(super) is_in_line: bool,
    pub(super) is_in_repair: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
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

impl Outgoing {
    pub(super) fn new(limit: u64) -> Self {
        Self {
            outbox: Outbox::default(),
            limit,
            end: End::Open,
            rank: 0,
            watched_level: None,
            is_stopped: false,
            is_in_line: false,
            is_in_repair: false,
        }
    }

    pub(super) fn write(&mut self, chunk: Chunk) {
        if self.is_open() {
            self.outbox.push(chunk);
        }
    }

    pub(super) fn finish(&mut self) {
        if self.is_open() {
            self.end = End::Due;
        }
    }

    /// Returns whether the client is to be told.
    pub(super) fn reset(&mut self, code: u32) -> bool {
        let is_first = self.reset_frame().is_none();
        if is_first {
            let final_size = std::mem::take(&mut self.outbox).sent;
            (self.end, self.is_in_line) = (End::Reset { code, final_size }, false);
        }
        is_first
    }

    /// The code and the final size, if it is reset.
    pub(super) fn reset_frame(&self) -> Option<[u64; 2]> {
        match self.end {
            End::Reset { code, final_size } => Some([code.into(), final_size]),
            _ => None,
        }
    }

    pub(super) fn acknowledge_reset(&mut self) {
        self.end = End::Acknowledged;
    }

    pub(super) fn is_open(&self) -> bool {
        self.end == End::Open
    }

    pub(super) fn is_done(&self) -> bool {
        self.end == End::Acknowledged && self.outbox.held() == 0
    }

    /// The new bytes that its own window allows.
    pub(super) fn sendable(&self) -> u64 {
        self.outbox.unsent().min(self.limit - self.outbox.sent)
    }

    /// What can be sent with no window. It is empty for an end by itself.
    pub(super) fn next_repair(&self) -> Option<Range<u64>> {
        let is_end_due = self.end == End::Due && self.outbox.unsent() == 0;
        let end = self.outbox.end;
        self.outbox.first_lost().or(is_end_due.then_some(end..end))
    }

    /// Appends a STREAM frame with as much of `range` as fits. `out` has room for a small frame.
    #[inline]
    pub(super) fn put_frame(
        &mut self,
        id: StreamId,
        range: Range<u64>,
        out: &mut &mut [u8],
    ) -> Carried {
        let (offset, wanted) = (range.start, (range.end - range.start) as usize);
        let offset_len = if offset > 0 { number_len(offset) } else { 0 };
        let room = out.len() - 1 - number_len(id.0) - offset_len;
        let fills_packet = wanted >= room;
        let len = match fills_packet {
            true => room,
            false => wanted.min(room - LONGEST_LEN_FIELD),
        };
        let is_last = !self.is_open() && offset + len as u64 == self.outbox.end;
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let flags =
            flag(HAS_OFFSET, offset > 0) | flag(HAS_LEN, !fills_packet) | flag(HAS_FIN, is_last);
        put_numbers([STREAM | flags, id.0], out);
        if offset > 0 {
            put_number(offset, out);
        }
        if !fills_packet {
            put_number(len as u64, out);
        }
        self.outbox.send(offset, len, out);
        if is_last && self.end == End::Due {
            self.end = End::Sent;
        }
        Carried::Stream {
            id,
            offset,
            len: len as u32,
            is_last,
        }
    }

    #[inline]
    pub(super) fn acknowledge(&mut self, range: Range<u64>, is_last: bool) {
        if self.reset_frame().is_none() {
            self.outbox.acknowledge(range);
            if is_last {
                self.end = End::Acknowledged;
            }
        }
    }

    pub(super) fn lose(&mut self, range: Range<u64>, is_last: bool) {
        if self.reset_frame().is_none() {
            self.outbox.lose(range);
            if is_last && self.end == End::Sent {
                self.end = End::Due;
            }
        }
    }
}
