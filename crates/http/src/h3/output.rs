//! Chooses whose data goes next on a connection (RFC 9218, section 10).
//!
//! QUIC is given little more than it can send in a round trip, the most urgent first, and the rest
//! waits here. It is also told each stream's rank, by which it fills its packets. So a late and
//! urgent response passes both what waits here and what waits there.

use super::slot::{ORDER_BITS, Slot, Stage};
use super::{Code, MOST_STREAMS};
use crate::priority::Priority;
use quinn_proto::{Connection, StreamId};

/// What an incremental stream is given in one turn, if another is waiting.
const TURN_LEN: usize = 16 << 10;
/// To QUIC a stream that is reset is over, but its handler may still be here.
const MOST_SLOTS: usize = 200;
/// What QUIC may hold, sent or not, until it is acknowledged. Linux allows TCP as much.
const MOST_UNACKNOWLEDGED: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Output {
    slots: Vec<Option<Slot>>,
    /// Updates for streams that have not been opened yet.
    early: Vec<(StreamId, Priority)>,
    /// The streams that have been opened.
    pub(super) opened: u64,
    places: u64,
    /// The rank, place and key of each stream that has something to send.
    line: Vec<(i32, u64, usize)>,
    /// For each urgency, the largest window that it has had.
    widest: [u64; 8],
    /// The bytes of all streams.
    pub(super) sent: u64,
}

impl Output {
    /// Returns the key of a slot for stream `id`, if it `is_wanted` and there is room.
    pub(super) fn open(&mut self, id: StreamId, is_wanted: bool) -> Option<usize> {
        self.opened = id.index() + 1;
        let updated = self.early.iter().rev().find(|(stream, _)| *stream == id);
        let by_update = updated.map(|(_, priority)| *priority);
        self.early.retain(|(stream, _)| *stream > id);
        if !is_wanted {
            return None;
        }
        let key = self.slots.iter().position(Option::is_none).or_else(|| {
            (self.slots.len() < MOST_SLOTS).then(|| self.slots.push(None))?;
            Some(self.slots.len() - 1)
        })?;
        self.slots[key] = Some(Slot::new(id, by_update));
        Some(key)
    }

    pub(super) fn slot(&mut self, key: usize) -> &mut Slot {
        self.slots[key]
            .as_mut()
            .expect("a slot stays until its key is released")
    }

    pub(super) fn find(&mut self, id: StreamId) -> Option<&mut Slot> {
        self.slots.iter_mut().flatten().find(|slot| slot.id == id)
    }

    /// Each stream that a slow client holds up keeps a piece, so many streams get small ones.
    pub(super) fn appetite(&self) -> usize {
        match self.slots.iter().flatten().nth(8) {
            None => 112 << 10,
            Some(_) => 32 << 10,
        }
    }

    /// The handler has returned. A response that it left unfinished is reset.
    pub(super) fn release(&mut self, key: usize, connection: &mut Connection) {
        let slot = self.slot(key);
        slot.is_released = true;
        if slot.stage == Stage::Open {
            slot.fail(connection, Code::InternalError);
        }
        self.slots[key].take_if(|slot| slot.is_spent());
    }

    /// The client wants no more of stream `id`.
    pub(super) fn cancel(&mut self, id: StreamId, connection: &mut Connection) {
        // Even with no slot left, QUIC may hold the end of the response.
        let _ = connection
            .send_stream(id)
            .reset(Code::RequestCancelled.into());
        for place in &mut self.slots {
            if let Some(slot) = place.as_mut().filter(|slot| slot.id == id) {
                slot.fail(connection, Code::RequestCancelled);
                place.take_if(|slot| slot.is_spent());
            }
        }
    }

    /// A PRIORITY_UPDATE has come.
    pub(super) fn update(&mut self, id: StreamId, priority: Priority) {
        if let Some(slot) = self.find(id) {
            slot.by_update = Some(priority);
        } else if id.index() >= self.opened && self.early.len() < MOST_STREAMS as usize {
            self.early.push((id, priority));
        }
    }

    /// Gives QUIC up to about `room` bytes. Returns whether another round may give it more, once
    /// the handlers have run.
    pub(super) fn send(&mut self, connection: &mut Connection, room: usize) -> bool {
        let mut line = std::mem::take(&mut self.line);
        line.clear();
        line.extend(self.slots.iter().enumerate().filter_map(|(key, slot)| {
            let slot = slot
                .as_ref()
                .filter(|slot| slot.queued > 0 || slot.stage == Stage::Ending)?;
            Some((slot.rank(), slot.place, key))
        }));
        line.sort_unstable();
        let has_more = !line.is_empty() && self.serve_line(&line, connection, room);
        self.line = line;
        has_more
    }

    fn serve_line(
        &mut self,
        line: &[(i32, u64, usize)],
        connection: &mut Connection,
        room: usize,
    ) -> bool {
        // Twice the congestion window lets it grow, and lets a loss be repaired without a pause.
        let enough = 2
            * (connection
                .congestion_state()
                .window()
                .min(MOST_UNACKNOWLEDGED)
                + TURN_LEN as u64);
        // Room comes back only when a whole chunk is acknowledged.
        let chunk_len = (enough as usize / 4).max(TURN_LEN);
        let (limit, mut has_more) = (self.sent + room as u64, false);
        for equals in line.chunk_by(|a, b| a.0 == b.0) {
            connection.set_send_window(self.window(equals[0].0, enough));
            for &(.., key) in equals {
                if self.sent >= limit {
                    return true;
                }
                self.places += 1;
                let (back, slot) = (self.places, self.slot(key));
                let share = if equals.len() > 1 {
                    TURN_LEN
                } else {
                    usize::MAX
                };
                let (sent, wants_more) = slot.send(connection, share, chunk_len);
                if sent > 0 {
                    slot.place = back;
                }
                self.slots[key].take_if(|slot| slot.is_spent());
                self.sent += sent as u64;
                has_more |= wants_more;
            }
            // Before anyone who ranks lower, a stream gets the chance to bring its next piece.
            if has_more {
                break;
            }
        }
        has_more
    }

    /// How much QUIC may hold after it has taken data of this `rank`. That is `enough` on top of
    /// all that less urgent streams may have left there.
    fn window(&mut self, rank: i32, enough: u64) -> u64 {
        let urgency = (rank >> ORDER_BITS) as usize;
        let lesser = self.widest[urgency + 1..].iter().max().unwrap_or(&0);
        let window = (lesser + enough).min(MOST_UNACKNOWLEDGED);
        self.widest[urgency] = self.widest[urgency].max(window);
        window
    }
}
