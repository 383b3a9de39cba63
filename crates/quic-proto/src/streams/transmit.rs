//! Chooses the streams' frames for a packet, and learns their fate (RFC 9000, section 13.3).

use super::send_stream::SendStream;
use super::{Dir, StreamEvent, StreamId, Streams, find_recv, find_send};
use crate::frame::{self, SMALL_FRAME};
use crate::recovery::{ControlFrame, SentFrame, SentPackets, StreamRange};
use crate::wire::{put_varints, varint_len};

/// Frames that follow each other in a stream, and each fill a packet. Their headers are of one length.
pub(crate) struct FrameRun<'a> {
    pub(crate) first: StreamRange,
    pub(crate) count: usize,
    /// As many bytes as a header has, which do not count, and then at least their data.
    pub(crate) source: &'a [u8],
}

impl Streams {
    /// False only if [`Self::put_frames`] has nothing.
    #[inline]
    pub(crate) fn has_frames(&self) -> bool {
        self.has_new_data() || !self.retransmits.is_empty() || !self.controls.is_empty()
    }

    pub(crate) fn has_new_data(&self) -> bool {
        self.scheduler.peek().is_some() && self.credit() > 0
    }

    #[inline]
    pub(crate) fn put_frames(&mut self, out: &mut &mut [u8], history: &mut SentPackets) {
        // In a packet that leaves anyway, it may spare one of its own.
        if self.counts[Dir::Bi as usize].is_half_due() {
            self.queue_control(ControlFrame::MaxStreams(Dir::Bi));
        }
        while out.len() >= SMALL_FRAME {
            if let Some(control) = self.controls.pop_front() {
                if self.put_control(control, out).is_some() {
                    history.push_frame(SentFrame::Control(control));
                }
            } else if let Some(&id) = self.retransmits.front() {
                self.put_retransmit(id, out, history);
            } else if !self.put_new_data(out, history) {
                return;
            }
        }
    }

    /// Sends up to `count` frames of `frame_len` bytes from one chunk of the next stream, for as
    /// long as it has more than that and nothing else is waiting.
    pub(crate) fn take_run(&mut self, frame_len: usize, count: usize) -> Option<FrameRun<'_>> {
        let is_alone = self.controls.is_empty() && self.retransmits.is_empty();
        let id = StreamId(self.scheduler.peek().filter(|_| is_alone)?.1);
        let (credit, turn) = (self.credit(), self.scheduler.turn_left() as u64);
        let send = find_send(&mut self.open, id)?;
        let start = send.buffer.sent;
        // The last bytes take the usual way, which knows of ends and turns.
        let most = send.sendable().min(credit).min(turn).checked_sub(1)?;
        let header_len = 1 + varint_len(id.0) + varint_len(start);
        let in_chunk = send.buffer.view(start, header_len)?.len() - header_len;
        let each = frame_len - header_len;
        let count = count.min(most.min(in_chunk as u64) as usize / each);
        let len = (count * each) as u64;
        if count == 0 || varint_len(start) != varint_len(start + len) {
            return None;
        }
        send.buffer.sent += len;
        self.note_sent(id, len, true);
        let source = find_send(&mut self.open, id).and_then(|it| it.buffer.view(start, header_len));
        Some(FrameRun {
            first: StreamRange::new(id, start, each, false),
            count,
            source: source.expect("sending frees nothing"),
        })
    }

    fn note_sent(&mut self, id: StreamId, len: u64, has_more: bool) {
        (self.sent, self.held) = (self.sent + len, self.held + len);
        self.scheduler.advance(len as usize, has_more);
        if let Some(it) = find_send(&mut self.open, id)
            && let unsent = it.buffer.unsent()
            && it.watched_level.take_if(|level| unsent <= *level).is_some()
        {
            self.events.push_back(StreamEvent::Drained(id));
        }
    }

    /// None if it is no longer needed.
    fn put_control(&mut self, control: ControlFrame, out: &mut &mut [u8]) -> Option<()> {
        match control {
            ControlFrame::MaxData => put_varints([frame::MAX_DATA, self.window.announce()], out),
            ControlFrame::MaxStreams(direction) => {
                let kind = [frame::MAX_STREAMS_BIDI, frame::MAX_STREAMS_UNI][direction as usize];
                put_varints([kind, self.counts[direction as usize].announce()], out);
            }
            ControlFrame::MaxStreamData(id) => {
                let recv = find_recv(&mut self.open, id).filter(|it| it.is_growing())?;
                put_varints([frame::MAX_STREAM_DATA, id.0, recv.window.announce()], out);
            }
            ControlFrame::StopSending(id) => {
                let code = find_recv(&mut self.open, id)?.stop_code()?;
                put_varints([frame::STOP_SENDING, id.0, code.into()], out);
            }
            ControlFrame::ResetStream(id) => {
                let [code, final_size] = find_send(&mut self.open, id)?.reset_frame()?;
                put_varints([frame::RESET_STREAM, id.0, code, final_size], out);
            }
            ControlFrame::DataBlocked if self.is_data_blocked => {
                put_varints([frame::DATA_BLOCKED, self.peer.max_data], out);
            }
            ControlFrame::StreamsBlocked if self.is_streams_blocked => {
                put_varints([frame::STREAMS_BLOCKED_UNI, self.peer.uni_streams], out);
            }
            ControlFrame::DataBlocked | ControlFrame::StreamsBlocked => return None,
            ControlFrame::StreamDataBlocked(id) => {
                let send = find_send(&mut self.open, id)?;
                let is_blocked = send.is_blocked && send.reset_frame().is_none();
                put_varints(
                    [
                        frame::STREAM_DATA_BLOCKED,
                        id.0,
                        is_blocked.then_some(send.limit)?,
                    ],
                    out,
                );
            }
        }
        Some(())
    }

    fn put_retransmit(&mut self, id: StreamId, out: &mut &mut [u8], history: &mut SentPackets) {
        if let Some(send) = find_send(&mut self.open, id) {
            if let Some(range) = send.next_retransmit() {
                history.push_frame(send.put_frame(id, range, out));
            }
            send.is_retransmitting = send.next_retransmit().is_some();
            if send.is_retransmitting {
                return;
            }
        }
        self.retransmits.pop_front();
    }

    /// Serves the next stream. Returns whether to go on.
    #[inline]
    fn put_new_data(&mut self, out: &mut &mut [u8], history: &mut SentPackets) -> bool {
        let credit = self.credit();
        let Some((_, id)) = self.scheduler.peek().filter(|_| credit > 0) else {
            return false;
        };
        let id = StreamId(id);
        let Some(send) = find_send(&mut self.open, id) else {
            self.scheduler.advance(0, false);
            return true;
        };
        let (start, len) = (send.buffer.sent, send.sendable().min(credit));
        if len > 0 {
            history.push_frame(send.put_frame(id, start..start + len, out));
        }
        let sent = send.buffer.sent - start;
        let is_dry = sent > 0 && send.buffer.unsent() == 0 && send.is_open();
        let has_more = send.sendable() > 0;
        send.is_scheduled = has_more;
        if send.take_blocked() {
            self.queue_control(ControlFrame::StreamDataBlocked(id));
        }
        self.note_sent(id, sent, has_more);
        self.check_data_blocked();
        self.wants_refill = is_dry && self.events.contains(&StreamEvent::Drained(id));
        !self.wants_refill
    }

    /// Whether the batch is to end, since a [watched](Self::watch) stream has just run dry.
    pub(crate) fn take_refill_wish(&mut self) -> bool {
        std::mem::take(&mut self.wants_refill)
    }

    /// The most that may have been sent and still be held.
    pub(crate) fn send_buffer(&self) -> u64 {
        self.tuner.send_buffer.into()
    }

    /// The path has been seen to hold `bdp` bytes.
    pub(crate) fn tune_send_buffer(&mut self, bdp: u64) {
        self.tuner.tune_send_buffer(bdp);
    }

    /// Gives back what it has grown by, if it is empty.
    pub(crate) fn release_send_buffer(&mut self) {
        if self.held == 0 {
            self.tuner.release_send_buffer();
        }
    }

    /// The new bytes that the client's window and our memory allow.
    fn credit(&self) -> u64 {
        (self.peer.max_data - self.sent).min(self.send_buffer() - self.held)
    }

    #[inline]
    pub(crate) fn acknowledge(&mut self, sent: StreamRange) {
        let held_before = self.held;
        self.change_send(sent.id, |send| send.acknowledge(sent));
        self.acknowledged += held_before - self.held;
    }

    pub(crate) fn lose(&mut self, sent: StreamRange) {
        self.change_send(sent.id, |send| send.lose(sent));
    }

    pub(crate) fn acknowledge_control(&mut self, control: ControlFrame) {
        if let ControlFrame::ResetStream(id) = control {
            self.change_send(id, SendStream::acknowledge_reset);
        }
    }

    pub(crate) fn lose_control(&mut self, control: ControlFrame) {
        let is_moot = match control {
            ControlFrame::MaxData | ControlFrame::MaxStreams(_) => false,
            ControlFrame::DataBlocked => !self.is_data_blocked,
            ControlFrame::StreamsBlocked => !self.is_streams_blocked,
            ControlFrame::MaxStreamData(id) | ControlFrame::StopSending(id) => {
                find_recv(&mut self.open, id).is_none()
            }
            ControlFrame::ResetStream(id) | ControlFrame::StreamDataBlocked(id) => {
                find_send(&mut self.open, id).is_none()
            }
        };
        if !is_moot {
            self.queue_control(control);
        }
    }
}
