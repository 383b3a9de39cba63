//! Chooses the streams' frames for a packet, and learns their fate (RFC 9000, section 13.3).

use super::outgoing::Outgoing;
use super::{Direction, Event, StreamId, Streams, incoming, outgoing};
use crate::frame::{self, SMALL_FRAME};
use crate::recovery::{Carried, Ledger, MOST_UNACKNOWLEDGED};
use crate::wire::{number_len, put_numbers};
use std::collections::VecDeque;
use std::ops::Range;

/// What a stream sends before an equal gets its turn.
const TURN_LEN: usize = 16 << 10;

/// A frame with no data. Its numbers are filled in when it is sent, so a repeat has the latest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Notice {
    Window,
    Count(Direction),
    StreamWindow(StreamId),
    Stop(StreamId),
    Reset(StreamId),
}

/// Frames that follow each other in a stream, and each fill a packet. Their headers are of one length.
pub(crate) struct FullFrames<'a> {
    pub(crate) id: StreamId,
    /// The offset of the first.
    pub(crate) start: u64,
    /// The bytes of data in one.
    pub(crate) each: usize,
    pub(crate) count: usize,
    /// As many bytes as a header has, which do not count, and then at least their data.
    pub(crate) source: &'a [u8],
}

impl FullFrames<'_> {
    /// It ends with the offset.
    pub(crate) fn put_first_header(&self, out: &mut &mut [u8]) {
        put_numbers(
            [frame::STREAM | frame::HAS_OFFSET, self.id.0, self.start],
            out,
        );
    }

    pub(crate) fn first(&self) -> Carried {
        Carried::Stream {
            id: self.id,
            offset: self.start,
            len: self.each as u32,
            is_last: false,
        }
    }
}

/// Puts `id` behind its equals.
pub(super) fn join(line: &mut VecDeque<(u32, StreamId)>, rank: u32, id: StreamId) {
    line.insert(line.partition_point(|&(it, _)| it <= rank), (rank, id));
}

impl Streams {
    /// False only if [`Self::put_frames`] has nothing.
    #[inline]
    pub(crate) fn has_frames(&self) -> bool {
        self.has_new_data() || !self.repairs.is_empty() || !self.notices.is_empty()
    }

    pub(crate) fn has_new_data(&self) -> bool {
        !self.line.is_empty() && self.credit() > 0
    }

    #[inline]
    pub(crate) fn put_frames(&mut self, out: &mut &mut [u8], ledger: &mut Ledger) {
        // In a packet that leaves anyway, it may spare one of its own.
        if self.counts[Direction::TwoWay as usize].is_half_due() {
            self.notify(Notice::Count(Direction::TwoWay));
        }
        while out.len() >= SMALL_FRAME {
            if let Some(notice) = self.notices.pop_front() {
                if self.put_notice(notice, out).is_some() {
                    ledger.carry(Carried::Notice(notice));
                }
            } else if let Some(&id) = self.repairs.front() {
                self.put_repair(id, out, ledger);
            } else if !self.put_new_data(out, ledger) {
                return;
            }
        }
    }

    /// Sends up to `count` frames of `frame_len` bytes from one chunk of the first in line, for as
    /// long as it has more than that and nothing else is waiting.
    pub(crate) fn take_run(&mut self, frame_len: usize, count: usize) -> Option<FullFrames<'_>> {
        let is_alone = self.notices.is_empty() && self.repairs.is_empty();
        let (&(rank, id), credit) = (self.line.front().filter(|_| is_alone)?, self.credit());
        let turn = match self.line.get(1) {
            Some(&(next, _)) if next == rank => TURN_LEN.saturating_sub(self.turn) as u64,
            _ => u64::MAX,
        };
        let sender = outgoing(&mut self.open, id)?;
        let start = sender.outbox.sent;
        // The last bytes take the usual way, which knows of ends and turns.
        let most = sender.sendable().min(credit).min(turn).checked_sub(1)?;
        let header_len = 1 + number_len(id.0) + number_len(start);
        let in_chunk = sender.outbox.view(start, header_len)?.len() - header_len;
        let each = frame_len - header_len;
        let count = count.min(most.min(in_chunk as u64) as usize / each);
        let len = (count * each) as u64;
        if count == 0 || number_len(start) != number_len(start + len) {
            return None;
        }
        sender.outbox.sent += len;
        self.note_sent(id, len);
        let source = outgoing(&mut self.open, id).and_then(|it| it.outbox.view(start, header_len));
        Some(FullFrames {
            id,
            start,
            each,
            count,
            source: source.expect("sending frees nothing"),
        })
    }

    fn note_sent(&mut self, id: StreamId, len: u64) {
        (self.sent, self.held) = (self.sent + len, self.held + len);
        self.turn += len as usize;
        if let Some(Outgoing {
            watched_level,
            outbox,
            ..
        }) = outgoing(&mut self.open, id)
            && watched_level
                .take_if(|level| outbox.unsent() <= *level)
                .is_some()
        {
            self.events.push_back(Event::Drained(id));
        }
    }

    /// None if it is no longer needed.
    fn put_notice(&mut self, notice: Notice, out: &mut &mut [u8]) -> Option<()> {
        match notice {
            Notice::Window => put_numbers([frame::MAX_DATA, self.window.announce()], out),
            Notice::Count(direction) => {
                let kind = [frame::MAX_STREAMS_BIDI, frame::MAX_STREAMS_UNI][direction as usize];
                put_numbers([kind, self.counts[direction as usize].announce()], out);
            }
            Notice::StreamWindow(id) => {
                let incoming = incoming(&mut self.open, id).filter(|it| it.is_growing())?;
                put_numbers(
                    [frame::MAX_STREAM_DATA, id.0, incoming.window.announce()],
                    out,
                );
            }
            Notice::Stop(id) => {
                let code = incoming(&mut self.open, id)?.stop_code()?;
                put_numbers([frame::STOP_SENDING, id.0, code.into()], out);
            }
            Notice::Reset(id) => {
                let [code, final_size] = outgoing(&mut self.open, id)?.reset_frame()?;
                put_numbers([frame::RESET_STREAM, id.0, code, final_size], out);
            }
        }
        Some(())
    }

    fn put_repair(&mut self, id: StreamId, out: &mut &mut [u8], ledger: &mut Ledger) {
        if let Some(outgoing) = outgoing(&mut self.open, id) {
            if let Some(range) = outgoing.next_repair() {
                ledger.carry(outgoing.put_frame(id, range, out));
            }
            outgoing.is_in_repair = outgoing.next_repair().is_some();
            if outgoing.is_in_repair {
                return;
            }
        }
        self.repairs.pop_front();
    }

    /// Serves the first in line. Returns whether to go on.
    #[inline]
    fn put_new_data(&mut self, out: &mut &mut [u8], ledger: &mut Ledger) -> bool {
        let credit = self.credit();
        let Some(&(rank, id)) = self.line.front().filter(|_| credit > 0) else {
            return false;
        };
        let Some(outgoing) = outgoing(&mut self.open, id) else {
            self.line.pop_front();
            return true;
        };
        let (start, len) = (outgoing.outbox.sent, outgoing.sendable().min(credit));
        if len > 0 {
            ledger.carry(outgoing.put_frame(id, start..start + len, out));
        }
        let sent = outgoing.outbox.sent - start;
        let is_dry = sent > 0 && outgoing.outbox.unsent() == 0 && outgoing.is_open();
        let has_more = outgoing.sendable() > 0;
        outgoing.is_in_line = has_more;
        self.note_sent(id, sent);
        if !has_more || self.turn >= TURN_LEN {
            self.line.pop_front();
            self.turn = 0;
            if has_more {
                join(&mut self.line, rank, id);
            }
        }
        self.wants_refill = is_dry && self.events.contains(&Event::Drained(id));
        !self.wants_refill
    }

    /// Whether the batch is to end, since a [watched](Self::watch) stream has just run dry.
    pub(crate) fn take_refill_wish(&mut self) -> bool {
        std::mem::take(&mut self.wants_refill)
    }

    /// The new bytes that the client's window and our memory allow.
    fn credit(&self) -> u64 {
        (self.peer.max_data - self.sent).min(MOST_UNACKNOWLEDGED as u64 - self.held)
    }

    #[inline]
    pub(crate) fn acknowledge(&mut self, id: StreamId, range: Range<u64>, is_last: bool) {
        let held_before = self.held;
        self.change_outgoing(id, |outgoing| outgoing.acknowledge(range, is_last));
        self.acknowledged += held_before - self.held;
    }

    pub(crate) fn lose(&mut self, id: StreamId, range: Range<u64>, is_last: bool) {
        self.change_outgoing(id, |outgoing| outgoing.lose(range, is_last));
    }

    pub(crate) fn acknowledge_notice(&mut self, notice: Notice) {
        if let Notice::Reset(id) = notice {
            self.change_outgoing(id, Outgoing::acknowledge_reset);
        }
    }

    pub(crate) fn lose_notice(&mut self, notice: Notice) {
        let is_moot = match notice {
            Notice::Window | Notice::Count(_) => false,
            Notice::StreamWindow(id) | Notice::Stop(id) => incoming(&mut self.open, id).is_none(),
            Notice::Reset(id) => outgoing(&mut self.open, id).is_none(),
        };
        if !is_moot {
            self.notify(notice);
        }
    }
}
