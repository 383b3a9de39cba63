//! Sends the streams' data in the scheduler's order, within the client's windows (RFC 9113,
//! section 6.9).
//!
//! Each stream's next piece waits here, and the wire is given only what it can write at once.

use super::frame::{Code, DEFAULT_WINDOW, MAX_NUMBER, MAX_PAYLOAD_LEN};
use super::session::H2Session;
use crate::priority::StreamPriority;
use crate::{Piece, read_size};
use manyshake_quic_proto::{Rank, Scheduler};

/// The sending side of a connection.
pub(super) struct SendConnection {
    window: i64,
    /// What each stream's window starts at. A change counts for open streams too.
    stream_window: i64,
    pub(super) scheduler: Scheduler,
    /// The bytes of all streams.
    pub(super) sent: u64,
}

/// The sending side of a stream.
#[derive(Default)]
pub(super) struct SendStream {
    pub(super) priority: StreamPriority,
    /// Its increments, less what it has sent.
    balance: i64,
    pub(super) piece: Option<Piece>,
    is_scheduled: bool,
    pub(super) has_ended: bool,
}

impl Default for SendConnection {
    fn default() -> Self {
        Self {
            window: DEFAULT_WINDOW.into(),
            stream_window: DEFAULT_WINDOW.into(),
            scheduler: Scheduler::default(),
            sent: 0,
        }
    }
}

impl SendConnection {
    pub(super) fn increase_window(&mut self, increment: u32) -> Result<(), Code> {
        self.window += i64::from(increment);
        check_window(self.window)
    }

    pub(super) fn increase_stream_window(
        &mut self,
        id: u32,
        out: &mut SendStream,
        increment: u32,
    ) -> Result<(), Code> {
        out.balance += i64::from(increment);
        self.schedule(id, out);
        check_window(self.stream_window + out.balance)
    }

    /// Gives the scheduler a stream that has data, and a window of its own for some.
    pub(super) fn schedule(&mut self, id: u32, out: &mut SendStream) {
        if !out.is_scheduled && self.may_send(out) {
            out.is_scheduled = true;
            self.scheduler.push(out.priority.rank(), id.into());
        }
    }

    pub(super) fn unschedule(&mut self, id: u32, out: &mut SendStream) {
        if std::mem::take(&mut out.is_scheduled) {
            self.scheduler.remove(id.into());
        }
    }

    /// Its rank has changed.
    pub(super) fn reschedule(&mut self, id: u32, out: &mut SendStream) {
        self.unschedule(id, out);
        self.schedule(id, out);
    }

    fn may_send(&self, out: &SendStream) -> bool {
        out.piece.is_some() && self.stream_window + out.balance > 0
    }

    fn window_of(&self, balance: i64) -> usize {
        self.window.min(self.stream_window + balance).max(0) as usize
    }
}

impl SendStream {
    pub(super) fn holds_last_piece(&self) -> bool {
        self.piece.as_ref().is_some_and(|piece| piece.end.is_some())
    }
}

impl H2Session {
    pub(super) fn read_size_hint(&self) -> usize {
        let balance = self.streams.front().map_or(0, |stream| stream.out.balance);
        // A larger piece would no longer be in the cache when it is sealed, and gains nothing.
        let burst = (self.output.window_of(balance)).min(read_size::LARGE);
        read_size::hint(self.streams.len(), || burst.min(self.wire.streak))
    }

    /// RFC 9113, section 6.9.2.
    pub(super) fn set_stream_windows(&mut self, size: u32) -> Result<(), Code> {
        self.output.stream_window = size.into();
        self.streams
            .iter_mut()
            .try_for_each(|it| self.output.increase_stream_window(it.id, &mut it.out, 0))
    }

    /// An end with no data needs no window, and so no turn. Nor does a short last piece that no other
    /// data waits before, while the write is short too.
    pub(super) fn queue(&mut self, id: u32, piece: Piece) {
        let Some(index) = self
            .position(id)
            .filter(|&it| !self.streams[it].out.has_ended)
        else {
            return;
        };
        let (out, len) = (&mut self.streams[index].out, piece.data.len());
        self.priorities.on_data(&mut out.priority, len);
        let goes_at_once = len == 0
            || piece.end.is_some()
                && len <= self.output.window_of(out.balance)
                && self.wire.takes_out_of_turn(len)
                && self.output.scheduler.peek().is_none();
        out.piece = Some(piece);
        match goes_at_once {
            true => _ = self.send_data(index, len),
            false => self.output.schedule(id, out),
        }
    }

    /// Gives the wire what it has room for. Returns whether more may wait that no window holds back.
    pub(super) fn send_round(&mut self) -> bool {
        // That of a stream which has run dry. Until its handler has had the chance to go on, only
        // those that take turns with it may follow.
        let mut dry: Option<Rank> = None;
        while let Some((rank, id)) = self
            .output
            .scheduler
            .peek()
            .filter(|_| self.output.window > 0)
        {
            let limit = self.wire.room().min(self.output.scheduler.turn_left());
            if limit == 0 || dry.is_some_and(|it| it != rank || !it.is_incremental) {
                return true;
            }
            let index = self
                .position(id as u32)
                .expect("a stream leaves the scheduler as it closes");
            let len = self.send_data(index, limit);
            let stream = &mut self.streams[index];
            stream.out.is_scheduled = self.output.may_send(&stream.out);
            self.output.scheduler.advance(len, stream.out.is_scheduled);
            if stream.is_retired() {
                self.retire(id as u32);
            } else if stream.out.piece.is_none() && !stream.out.has_ended {
                stream.waker.wake();
                dry = Some(rank);
            }
        }
        dry.is_some()
    }

    /// Sends up to `limit` bytes of a stream's piece, and its end once they are the last. Returns
    /// how many.
    fn send_data(&mut self, index: usize, limit: usize) -> usize {
        let (id, out) = (self.streams[index].id, &mut self.streams[index].out);
        let Some(Piece { data, end }) = &mut out.piece else {
            return 0;
        };
        let len = (data.len().min(limit)).min(self.output.window_of(out.balance));
        let end = end.as_ref().filter(|_| len == data.len());
        let ends_with_data = end.is_some_and(|trailers| trailers.is_empty());
        if len > 0 || ends_with_data {
            self.wire.put_data(id, data, len, ends_with_data);
        }
        if let Some(trailers) = end.filter(|_| !ends_with_data) {
            self.wire.put_trailers(id, trailers);
        }
        out.has_ended = end.is_some();
        out.piece.take_if(|piece| piece.data.is_empty());
        out.balance -= len as i64;
        self.output.window -= len as i64;
        self.output.sent += len as u64;
        self.flood_guard
            .note_sent(len.div_ceil(MAX_PAYLOAD_LEN), len);
        len
    }
}

fn check_window(window: i64) -> Result<(), Code> {
    let is_right = window <= MAX_NUMBER.into();
    is_right.then_some(()).ok_or(Code::FlowControlError)
}
