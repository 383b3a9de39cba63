//! What a connection knows of each of its responses: how far it has come, and its priority.
//!
//! QUIC holds the bytes, and fills its packets by the ranks that it is given here (RFC 9218,
//! section 10). So a late and urgent response passes all that has not yet left.

use super::{Code, STREAM_LIMITS};
use crate::appetite;
use crate::priority::Priority;
use manyshake_quic_proto::{Connection, StreamId, Streams};
use std::task::{Context, Waker};

/// To QUIC a stream that is reset is over, but its handler may still be here.
const MOST_SLOTS: usize = 200;
/// No change of priority is worth making for the last bytes of a response.
const TAIL_LEN: u64 = 4 << 10;

#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<Option<Slot>>,
    /// The keys of the empty ones.
    free: Vec<usize>,
    /// Updates for streams that have not been opened yet.
    early: Vec<(StreamId, Priority)>,
    /// The streams that have been opened.
    pub(super) opened: u64,
}

pub(super) struct Slot {
    pub(super) id: StreamId,
    pub(super) by_header: Priority,
    by_update: Option<Priority>,
    pub(super) by_server: Priority,
    pub(super) stage: Stage,
    waker: Option<Waker>,
    /// The handler has returned, and the slot stays only for updates of its priority.
    is_released: bool,
}

/// How far a response has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Open,
    /// QUIC has all of it.
    Ended,
    Failed,
}

impl Slots {
    /// Returns the key of a slot for stream `id`, if it `is_wanted` and there is room.
    pub(super) fn open(&mut self, id: StreamId, is_wanted: bool) -> Option<usize> {
        self.opened = id.index() + 1;
        let updated = self.early.iter().rev().find(|(stream, _)| *stream == id);
        let by_update = updated.map(|(_, priority)| *priority);
        self.early.retain(|(stream, _)| *stream > id);
        if !is_wanted {
            return None;
        }
        let key = self.free.pop().or_else(|| {
            (self.slots.len() < MOST_SLOTS).then(|| self.slots.push(None))?;
            Some(self.slots.len() - 1)
        })?;
        self.slots[key] = Some(Slot {
            id,
            by_header: Priority::default(),
            by_update,
            by_server: Priority::default(),
            stage: Stage::Open,
            waker: None,
            is_released: false,
        });
        Some(key)
    }

    pub(super) fn get(&mut self, key: usize) -> &mut Slot {
        self.slots[key]
            .as_mut()
            .expect("a slot stays until its key is released")
    }

    /// The size of piece that response `id` is best given.
    pub(super) fn appetite(&self, id: StreamId, connection: &mut Connection) -> usize {
        appetite::of(self.responses(connection), || connection.burst(id))
    }

    /// It brings its next piece once no more than this is unsent. The larger figures keep its
    /// packets leaving in large batches.
    pub(super) fn low_water(&self, id: StreamId, connection: &mut Connection) -> u64 {
        match self.responses(connection) {
            ..=appetite::FEW => (self.appetite(id, connection) as u64 / 2).max(64 << 10),
            _ => TAIL_LEN,
        }
    }

    /// The handler has returned. A response that it left unfinished is reset.
    pub(super) fn release(&mut self, key: usize, streams: &mut Streams) {
        let slot = self.get(key);
        slot.is_released = true;
        if slot.stage == Stage::Open {
            slot.fail(streams, Code::InternalError);
        }
        self.free_if_spent(key, streams);
    }

    pub(super) fn wake(&mut self, id: StreamId) {
        if let Some(key) = self.find(id) {
            self.get(key).wake();
        }
    }

    pub(super) fn note_drained(&mut self, id: StreamId, streams: &mut Streams) {
        if let Some(key) = self.find(id) {
            self.get(key).wake();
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
        let has_room = self.early.len() < STREAM_LIMITS.two_way_streams as usize;
        if let Some(key) = self.find(id) {
            self.get(key).by_update = Some(priority);
            self.get(key).apply_priority(streams);
        } else if id.index() >= self.opened && has_room {
            self.early.push((id, priority));
        }
    }

    /// One whose slot is free counts too, since its last unacknowledged byte keeps a whole piece.
    fn responses(&self, connection: &mut Connection) -> usize {
        (self.slots.len() - self.free.len()).max(connection.streams().two_way_count())
    }

    fn find(&self, id: StreamId) -> Option<usize> {
        let is_it = |slot: &Option<Slot>| slot.as_ref().is_some_and(|slot| slot.id == id);
        self.slots.iter().position(is_it)
    }

    fn free_if_spent(&mut self, key: usize, streams: &mut Streams) {
        let Slot {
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

impl Slot {
    /// Resets the stream.
    pub(super) fn fail(&mut self, streams: &mut Streams, code: Code) {
        streams.reset(self.id, code.into());
        self.stage = Stage::Failed;
        self.wake();
    }

    /// Has the handler woken when the stream is readable, is drained or has failed.
    pub(super) fn watch(&mut self, cx: &Context<'_>) {
        match &mut self.waker {
            Some(waker) => waker.clone_from(cx.waker()),
            None => self.waker = Some(cx.waker().clone()),
        }
    }

    /// Within an urgency, incremental streams are equal, and come after the others, which go in
    /// order. Rank 0 is left to the control stream.
    pub(super) fn apply_priority(&self, streams: &mut Streams) {
        const ORDER_BITS: u32 = 28;
        const LAST: u64 = (1 << ORDER_BITS) - 1;
        let priority = self
            .by_server
            .over(self.by_update.unwrap_or(self.by_header));
        let order = match priority.is_incremental() {
            true => LAST,
            false => self.id.index() % LAST,
        };
        streams.set_rank(
            self.id,
            (u32::from(priority.urgency()) + 1) << ORDER_BITS | order as u32,
        );
    }

    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}
