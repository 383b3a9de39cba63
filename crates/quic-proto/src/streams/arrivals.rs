//! What a client's frames do to its streams (RFC 9000, sections 19.4 to 19.13).

use super::incoming::{Incoming, TOO_MUCH};
use super::outgoing::Outgoing;
use super::{Direction, Event, StreamId, Streams, incoming};
use crate::Fault;
use crate::fault::{STREAM_LIMIT_ERROR, STREAM_STATE_ERROR};

const NO_SUCH_HALF: Fault = Fault::new(
    STREAM_STATE_ERROR,
    "a frame for a stream that cannot have it",
);

impl Streams {
    pub(crate) fn take_data(
        &mut self,
        id: StreamId,
        offset: u64,
        data: &[u8],
        is_last: bool,
    ) -> Result<(), Fault> {
        self.reach(id, offset + data.len() as u64, is_last)?;
        let result = self.change_incoming(id, |incoming| incoming.receive(offset, data));
        result.unwrap_or(Ok(()))
    }

    pub(crate) fn take_reset(&mut self, id: StreamId, final_size: u64) -> Result<(), Fault> {
        self.reach(id, final_size, true)?;
        self.change_incoming(id, Incoming::take_reset);
        Ok(())
    }

    pub(crate) fn take_stop(&mut self, id: StreamId) -> Result<(), Fault> {
        self.admit_outgoing(id)?;
        let stop = |outgoing: &mut Outgoing| std::mem::replace(&mut outgoing.is_stopped, true);
        if self.change_outgoing(id, stop) == Some(false) {
            self.events.push_back(Event::Stopped(id));
        }
        Ok(())
    }

    pub(crate) fn take_max_data(&mut self, limit: u64) {
        self.peer.max_data = self.peer.max_data.max(limit);
    }

    pub(crate) fn take_max_stream_data(&mut self, id: StreamId, limit: u64) -> Result<(), Fault> {
        self.admit_outgoing(id)?;
        self.change_outgoing(id, |outgoing| outgoing.limit = outgoing.limit.max(limit));
        Ok(())
    }

    pub(crate) fn take_max_streams(&mut self, direction: Direction, count: u64) {
        if direction == Direction::OneWay {
            self.peer.one_way_streams = self.peer.one_way_streams.max(count);
        }
    }

    /// Checks that the client may send on `id`, and opens it with all of its kind before it.
    pub(crate) fn admit_incoming(&mut self, id: StreamId) -> Result<(), Fault> {
        if id.is_ours() {
            return Err(NO_SUCH_HALF);
        }
        let direction = id.direction();
        let count = &mut self.counts[direction as usize];
        let opened = count.used;
        if !count.use_up_to(id.index() + 1) {
            return Err(Fault::new(STREAM_LIMIT_ERROR, "too many streams"));
        }
        for index in opened..=id.index() {
            let incoming = Incoming::new(self.stream_window);
            let outgoing =
                (direction == Direction::TwoWay).then(|| Outgoing::new(self.peer.two_way_window));
            self.insert(
                StreamId::of_client(direction, index),
                Some(incoming),
                outgoing,
            );
        }
        Ok(())
    }

    /// Checks that we may send on `id`.
    fn admit_outgoing(&mut self, id: StreamId) -> Result<(), Fault> {
        match (id.is_ours(), id.direction()) {
            (false, Direction::TwoWay) => self.admit_incoming(id),
            (true, Direction::OneWay) if id.index() < self.own_one_way_streams => Ok(()),
            _ => Err(NO_SUCH_HALF),
        }
    }

    /// Charges both windows, before anything is stored.
    fn reach(&mut self, id: StreamId, end: u64, is_last: bool) -> Result<(), Fault> {
        self.admit_incoming(id)?;
        let Some(incoming) = incoming(&mut self.open, id) else {
            return Ok(());
        };
        let total = self.window.used + incoming.reach(end, is_last)?;
        self.window.use_up_to(total).then_some(()).ok_or(TOO_MUCH)
    }
}
