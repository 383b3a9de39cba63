//! What a client's frames do to its streams (RFC 9000, sections 19.4 to 19.13).

use super::recv_stream::{RecvStream, TOO_MUCH};
use super::send_stream::SendStream;
use super::{Dir, StreamEvent, StreamId, Streams, find_recv};
use crate::TransportError;
use crate::error::{Result, STREAM_LIMIT_ERROR, STREAM_STATE_ERROR, fail};
use std::time::{Duration, Instant};

const NO_SUCH_HALF: TransportError = TransportError::new(
    STREAM_STATE_ERROR,
    "a frame for a stream that cannot have it",
);

impl Streams {
    /// Returns false if `data` is not kept, and must come again.
    pub(crate) fn on_data(
        &mut self,
        id: StreamId,
        offset: u64,
        data: &[u8],
        is_last: bool,
        (now, rtt): (Instant, Duration),
    ) -> Result<bool> {
        self.reach(id, offset + data.len() as u64, is_last)?;
        self.tuner.advance(&mut self.window, now, rtt);
        let round = self.tuner.round;
        self.tuner.meter.add(round, data.len(), 0);
        let is_kept = self.change_recv(id, |recv| recv.receive(offset, data, round));
        Ok(is_kept != Some(false))
    }

    pub(crate) fn on_reset(&mut self, id: StreamId, final_size: u64) -> Result<()> {
        self.reach(id, final_size, true)?;
        self.change_recv(id, RecvStream::on_reset);
        Ok(())
    }

    pub(crate) fn on_stop_sending(&mut self, id: StreamId) -> Result<()> {
        self.admit_send(id)?;
        let stop = |send: &mut SendStream| std::mem::replace(&mut send.is_stopped, true);
        if self.change_send(id, stop) == Some(false) {
            self.events.push_back(StreamEvent::Stopped(id));
        }
        Ok(())
    }

    pub(crate) fn on_max_data(&mut self, limit: u64) {
        if limit > self.peer.max_data {
            (self.peer.max_data, self.is_data_blocked) = (limit, false);
        }
    }

    pub(crate) fn on_max_stream_data(&mut self, id: StreamId, limit: u64) -> Result<()> {
        self.admit_send(id)?;
        self.change_send(id, |send| send.raise_limit(limit));
        Ok(())
    }

    pub(crate) fn on_max_streams(&mut self, direction: Dir, count: u64) {
        if direction == Dir::Uni && count > self.peer.uni_streams {
            (self.peer.uni_streams, self.is_streams_blocked) = (count, false);
        }
    }

    /// Checks that the client may send on `id`, and opens it with all of its kind before it.
    pub(crate) fn admit_recv(&mut self, id: StreamId) -> Result<()> {
        if id.is_ours() {
            return Err(NO_SUCH_HALF);
        }
        let direction = id.direction();
        let count = &mut self.counts[direction as usize];
        let opened = count.used;
        if !count.use_up_to(id.index() + 1) {
            return fail(STREAM_LIMIT_ERROR, "too many streams");
        }
        for index in opened..=id.index() {
            let recv = RecvStream::new(self.tuner.stream_window);
            let send = (direction == Dir::Bi).then(|| SendStream::new(self.peer.bidi_window));
            self.insert(StreamId::of_client(direction, index), Some(recv), send);
        }
        Ok(())
    }

    /// Checks that we may send on `id`.
    fn admit_send(&mut self, id: StreamId) -> Result<()> {
        match (id.is_ours(), id.direction()) {
            (false, Dir::Bi) => self.admit_recv(id),
            (true, Dir::Uni) if id.index() < self.local_uni_streams => Ok(()),
            _ => Err(NO_SUCH_HALF),
        }
    }

    /// Charges both windows, before anything is stored.
    fn reach(&mut self, id: StreamId, end: u64, is_last: bool) -> Result<()> {
        self.admit_recv(id)?;
        let Some(recv) = find_recv(&mut self.open, id) else {
            return Ok(());
        };
        let total = self.window.used + recv.reach(end, is_last)?;
        self.window.use_up_to(total).then_some(()).ok_or(TOO_MUCH)
    }
}
