//! What a connection knows of each of its responses: how far it has come, and its priority.
//!
//! QUIC holds the bytes, and fills its packets by the ranks that it is given here (RFC 9218,
//! section 10). So a late and urgent response passes all that has not yet left.

use super::Code;
use crate::priority::{ConnectionPriorities, Priority, StreamPriority};
use crate::task::StreamWaker;
use crate::{Request, Response, read_size};
use manyshake_quic_proto::{Connection, Rank, StreamId, Streams};

/// No change of priority is worth making for the last bytes of a response.
const TAIL_LEN: u64 = 4 << 10;

#[derive(Default)]
pub(super) struct ResponseTable {
    max_streams: u32,
    slots: Vec<Option<ResponseState>>,
    /// The keys of the empty ones.
    free: Vec<usize>,
    priorities: ConnectionPriorities,
    /// The streams that have been opened.
    pub(super) opened: u64,
}

pub(super) struct ResponseState {
    pub(super) id: StreamId,
    priority: StreamPriority,
    /// What QUIC has been told.
    rank: Rank,
    pub(super) stage: SendStage,
    /// For when the stream is readable, is drained or has failed.
    pub(super) waker: StreamWaker,
    /// The handler has returned, and the slot stays only for updates of its priority.
    is_released: bool,
}

/// How far a response has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SendStage {
    Open,
    /// QUIC has all of it.
    Ended,
    Failed,
}

impl ResponseTable {
    pub(super) fn new(max_streams: u32) -> Self {
        Self {
            max_streams,
            ..Self::default()
        }
    }

    /// Returns the key of a slot for stream `id`, if it `is_wanted` and there is room.
    pub(super) fn open(&mut self, id: StreamId, is_wanted: bool) -> Option<usize> {
        self.opened = id.index() + 1;
        let priority = self.priorities.open(id.0);
        if !is_wanted {
            return None;
        }
        let key = self.free.pop().or_else(|| {
            // To QUIC a stream that is reset is over, but its handler may still be here.
            (self.slots.len() < 2 * self.max_streams as usize).then(|| self.slots.push(None))?;
            Some(self.slots.len() - 1)
        })?;
        self.slots[key] = Some(ResponseState {
            id,
            priority,
            rank: Rank::default(),
            stage: SendStage::Open,
            waker: StreamWaker::default(),
            is_released: false,
        });
        Some(key)
    }

    pub(super) fn get(&mut self, key: usize) -> &mut ResponseState {
        self.slots[key]
            .as_mut()
            .expect("a slot stays until its key is released")
    }

    /// The size of piece that response `id` is best given.
    pub(super) fn read_size_hint(&self, id: StreamId, connection: &mut Connection) -> usize {
        read_size::hint(self.responses(connection), || connection.burst(id))
    }

    /// It brings its next piece once no more than this is unsent. The larger figures keep its
    /// packets leaving in large batches.
    pub(super) fn low_water(&self, id: StreamId, connection: &mut Connection) -> u64 {
        match self.responses(connection) {
            ..=read_size::FEW => (self.read_size_hint(id, connection) as u64 / 2).max(64 << 10),
            _ => TAIL_LEN,
        }
    }

    /// The handler has returned. A response that it left unfinished is reset with `code`.
    pub(super) fn release(&mut self, key: usize, code: Code, streams: &mut Streams) {
        let slot = self.get(key);
        slot.is_released = true;
        if slot.stage == SendStage::Open {
            slot.fail(streams, code);
        }
        self.free_if_spent(key, streams);
    }

    pub(super) fn wake(&mut self, id: StreamId) {
        if let Some(key) = self.find(id) {
            self.get(key).waker.wake();
        }
    }

    pub(super) fn note_drained(&mut self, id: StreamId, streams: &mut Streams) {
        if let Some(key) = self.find(id) {
            self.get(key).waker.wake();
            self.free_if_spent(key, streams);
        }
    }

    /// The client wants no more of stream `id`.
    pub(super) fn cancel(&mut self, id: StreamId, streams: &mut Streams) {
        // Even with no slot left, QUIC may hold the end of the response.
        streams.reset(id, Code::RequestCancelled.into());
        if let Some(key) = self.find(id) {
            self.get(key).fail(streams, Code::RequestCancelled);
            self.free_if_spent(key, streams);
        }
    }

    /// A PRIORITY_UPDATE has come.
    pub(super) fn update(&mut self, id: StreamId, priority: Priority, streams: &mut Streams) {
        if let Some(key) = self.find(id) {
            self.reprioritize(key, streams, |all, stream| all.on_update(stream, priority));
        } else if id.index() >= self.opened {
            (self.priorities).on_early_update(id.0, priority, 2 * self.max_streams);
        }
    }

    /// The head of a request has come.
    pub(super) fn on_request(&mut self, key: usize, request: &Request, streams: &mut Streams) {
        self.reprioritize(key, streams, |all, stream| all.on_request(stream, request));
        if self.priorities.take_long_response() {
            for slot in self.slots.iter_mut().flatten() {
                if slot.priority.overtake() {
                    slot.rank = slot.priority.rank();
                    streams.set_rank(slot.id, slot.rank);
                }
            }
        }
    }

    pub(super) fn on_response(&mut self, key: usize, response: &Response, streams: &mut Streams) {
        self.reprioritize(key, streams, |all, stream| {
            all.on_response(stream, response)
        });
    }

    pub(super) fn on_data(&mut self, key: usize, len: usize, streams: &mut Streams) {
        self.reprioritize(key, streams, |all, stream| all.on_data(stream, len));
    }

    fn reprioritize(
        &mut self,
        key: usize,
        streams: &mut Streams,
        change: impl FnOnce(&mut ConnectionPriorities, &mut StreamPriority),
    ) {
        if let Some(slot) = &mut self.slots[key] {
            change(&mut self.priorities, &mut slot.priority);
            let rank = slot.priority.rank();
            if std::mem::replace(&mut slot.rank, rank) != rank {
                streams.set_rank(slot.id, rank);
            }
        }
    }

    /// One whose slot is free counts too, since its last unacknowledged byte keeps a whole piece.
    fn responses(&self, connection: &mut Connection) -> usize {
        (self.slots.len() - self.free.len()).max(connection.streams().bidi_count())
    }

    fn find(&self, id: StreamId) -> Option<usize> {
        let is_it = |slot: &Option<ResponseState>| slot.as_ref().is_some_and(|slot| slot.id == id);
        self.slots.iter().position(is_it)
    }

    fn free_if_spent(&mut self, key: usize, streams: &mut Streams) {
        let ResponseState {
            id, is_released, ..
        } = *self.get(key);
        if is_released && streams.unsent(id) > TAIL_LEN {
            streams.watch(id, 0);
        } else if is_released {
            self.slots[key] = None;
            self.free.push(key);
        }
    }
}

impl ResponseState {
    /// Resets the stream.
    pub(super) fn fail(&mut self, streams: &mut Streams, code: Code) {
        streams.reset(self.id, code.into());
        self.stage = SendStage::Failed;
        self.waker.wake();
    }
}
