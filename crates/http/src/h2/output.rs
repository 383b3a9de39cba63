//! Chooses whose data goes next on a connection (RFC 9218, section 10).
//!
//! The `h2` crate would share the connection among all streams alike. So each stream's next piece
//! waits here, and `h2` is given only what it can write at once, the most urgent first. Within an
//! urgency the streams stand in line, and an incremental one goes to the back after each turn.

use super::{MOST_STREAMS, send_part};
use crate::Piece;
use crate::priority::Priority;
use bytes::Bytes;
use h2::{Reason, SendStream};
use std::task::{Context, Waker};

/// What an incremental stream sends in one turn, if another is waiting.
const TURN_LEN: usize = 16 << 10;
/// To `h2` a stream that is reset is over, but its handler or its last piece may still be here.
const MOST_SLOTS: usize = 2 * MOST_STREAMS as usize;

#[derive(Default)]
pub(super) struct Output {
    slots: Vec<Option<Slot>>,
    /// Updates for streams that have not been opened yet.
    early: Vec<(u32, Priority)>,
    newest_stream: u32,
    places: u64,
    /// The bytes of all streams.
    pub(super) sent: u64,
}

pub(super) struct Slot {
    id: u32,
    by_client: Priority,
    pub(super) by_server: Priority,
    place: u64,
    /// There from the response's head until its end.
    pub(super) stream: Option<SendStream<Bytes>>,
    pub(super) piece: Option<Piece>,
    /// Woken when `piece` has gone.
    pub(super) waker: Option<Waker>,
    pub(super) has_failed: bool,
    /// The handler has returned, and the slot stays only until its last piece has gone.
    is_released: bool,
}

/// What a round of [`Output::send`] did.
#[derive(Default)]
pub(super) struct Round {
    pub(super) frames: u32,
    pub(super) bytes: usize,
    /// Data waits that no window holds back.
    pub(super) has_more: bool,
    /// Data waits for a window.
    pub(super) is_stalled: bool,
}

impl Output {
    /// Whether another stream may be opened.
    pub(super) fn make_room(&mut self) -> bool {
        if self.slots.len() < MOST_SLOTS || self.slots.iter().any(Option::is_none) {
            return true;
        }
        // While the client reads nothing, no round comes to find these.
        let cx = &mut Context::from_waker(Waker::noop());
        let mut is_reset = |stream: &mut SendStream<Bytes>| stream.poll_reset(cx).is_ready();
        for slot in &mut self.slots {
            slot.take_if(|slot| slot.is_released && slot.stream.as_mut().is_none_or(&mut is_reset));
        }
        self.slots.iter().any(Option::is_none)
    }

    /// Each stream that a slow client holds up keeps a piece, so many streams get small ones.
    pub(super) fn appetite(&self) -> usize {
        if self.slots.iter().flatten().nth(8).is_none() {
            112 << 10
        } else {
            32 << 10
        }
    }

    /// Returns the key of a slot for stream `id`.
    pub(super) fn open(&mut self, id: u32, priority: Priority) -> usize {
        let updated = self.early.iter().rev().find(|(stream, _)| *stream == id);
        let slot = Slot {
            id,
            by_client: updated.map_or(priority, |(_, priority)| *priority),
            by_server: Priority::default(),
            place: self.next_place(),
            stream: None,
            piece: None,
            waker: None,
            has_failed: false,
            is_released: false,
        };
        self.early.retain(|(stream, _)| *stream > id);
        self.newest_stream = id;
        let key = self
            .slots
            .iter()
            .position(Option::is_none)
            .unwrap_or(self.slots.len());
        if key == self.slots.len() {
            self.slots.push(None);
        }
        self.slots[key] = Some(slot);
        key
    }

    pub(super) fn slot(&mut self, key: usize) -> &mut Slot {
        self.slots[key]
            .as_mut()
            .expect("a slot stays until its key is released")
    }

    /// The handler has returned. A response that it left unfinished is reset.
    pub(super) fn release(&mut self, key: usize) {
        let slot = self.slot(key);
        if slot.piece.as_ref().is_some_and(|piece| piece.end.is_some()) {
            slot.is_released = true;
        } else if let Some(mut stream) = self.slots[key].take().and_then(|slot| slot.stream) {
            stream.send_reset(Reason::INTERNAL_ERROR);
        }
    }

    /// A PRIORITY_UPDATE has come.
    pub(super) fn update(&mut self, id: u32, priority: Priority) {
        if let Some(slot) = self.slots.iter_mut().flatten().find(|slot| slot.id == id) {
            slot.by_client = priority;
        } else if id > self.newest_stream && self.early.len() < MOST_STREAMS as usize {
            self.early.push((id, priority));
        }
    }

    /// Gives `h2` up to `room` bytes.
    pub(super) fn send(&mut self, cx: &mut Context<'_>, mut room: usize) -> Round {
        let waiting = self.slots.iter().enumerate().filter_map(|(key, slot)| {
            let slot = slot.as_ref().filter(|slot| slot.piece.is_some())?;
            Some((slot.priority().urgency(), slot.place, key))
        });
        let mut line: Vec<_> = waiting.collect();
        line.sort_unstable();

        let mut round = Round::default();
        for equals in line.chunk_by(|a, b| a.0 == b.0) {
            for &(.., key) in equals {
                if room == 0 {
                    round.has_more = true;
                    return round;
                }
                let back = self.next_place();
                let slot = self.slot(key);
                let is_sharing = slot.priority().is_incremental() && equals.len() > 1;
                let (sent, is_stalled) =
                    slot.send(cx, if is_sharing { room.min(TURN_LEN) } else { room });
                if is_sharing && sent > 0 {
                    slot.place = back;
                }
                let wants_more = slot.stream.is_some() && !is_stalled;
                self.slots[key].take_if(|slot| slot.is_released && slot.piece.is_none());
                room -= sent;
                self.sent += sent as u64;
                round.frames += sent.div_ceil(TURN_LEN) as u32;
                round.bytes += sent;
                round.is_stalled |= is_stalled;
                round.has_more |= wants_more;
                // Before anyone who ranks lower, a stream gets the chance to bring its next piece.
                if wants_more && !is_sharing {
                    return round;
                }
            }
            if round.has_more {
                break;
            }
        }
        round
    }

    fn next_place(&mut self) -> u64 {
        self.places += 1;
        self.places
    }
}

impl Slot {
    fn priority(&self) -> Priority {
        self.by_server.over(self.by_client)
    }

    /// Returns the bytes sent, and whether a window held back more.
    fn send(&mut self, cx: &mut Context<'_>, limit: usize) -> (usize, bool) {
        let (Some(stream), Some(piece)) = (&mut self.stream, &mut self.piece) else {
            return (0, false);
        };
        let wanted = piece.data.len().min(limit);
        stream.reserve_capacity(wanted);
        let len = stream.capacity().min(wanted);
        let mut result = send_part(stream, piece, len).map_err(drop);
        if len < wanted {
            // A reservation would take the connection's next window ahead of more urgent streams.
            stream.reserve_capacity(0);
            if stream.poll_reset(cx).is_ready() {
                result = Err(());
            }
        }
        if result == Ok(false) {
            return (len, len < wanted);
        }
        self.has_failed = result.is_err();
        if self.has_failed {
            stream.send_reset(Reason::INTERNAL_ERROR);
        }
        if self.piece.take().is_some_and(|piece| piece.end.is_some()) || self.has_failed {
            self.stream = None;
        }
        self.waker.take().into_iter().for_each(Waker::wake);
        (len, false)
    }
}
