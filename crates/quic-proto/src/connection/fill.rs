//! Writes one packet: chooses its frames, seals it, and enters it in the ledger.

use super::Connection;
use super::space::Space;
use crate::crypto::{Level, TAG_LEN};
use crate::frame::{self, LONGEST_LEN_FIELD, SMALL_FRAME};
use crate::packet::{Draft, LONGEST_HEADER, Label};
use crate::received::SHORTEST_ACK_ROOM;
use crate::recovery::{Carried, Sent};
use crate::wire::{put_number, put_numbers};
use crate::{Id, SMALLEST_MTU};
use bytes::BufMut;
use std::time::Instant;

/// No packet is started in less.
const LEAST_ROOM: usize = LONGEST_HEADER + SHORTEST_ACK_ROOM + SMALL_FRAME + TAG_LEN;

/// A packet with its frames. It may still be padded.
pub(super) struct Filled {
    pub(super) draft: Draft,
    /// Whether we wait for its acknowledgement.
    pub(super) is_eliciting: bool,
    pub(super) is_mtu_probe: bool,
}

impl Filled {
    pub(super) fn untracked(draft: Draft) -> Self {
        Self {
            draft,
            is_eliciting: false,
            is_mtu_probe: false,
        }
    }
}

impl Connection {
    /// False only if there is nothing to send but acknowledgements.
    pub(super) fn has_frames(&self) -> bool {
        Level::ALL
            .into_iter()
            .any(|level| self.has_frames_at(level))
    }

    #[inline]
    fn has_frames_at(&self, level: Level) -> bool {
        let space = &self.spaces[level];
        let has_data = || self.streams.has_frames() || self.has_own_frames();
        space.keys.is_some()
            && ((level == Level::Data && has_data()) || space.probes > 0 || space.has_tls_to_send())
    }

    /// Those that are the connection's and no stream's. They wait for the end of the handshake.
    #[inline]
    pub(super) fn has_own_frames(&self) -> bool {
        let has_any = self.owes_handshake_done
            || self.owes_ping
            || self.own_ids.has_frames()
            || self.paths.ids.has_frames();
        has_any && self.is_established()
    }

    /// Writes a packet at `start`, if there is a reason and the room.
    #[inline]
    pub(super) fn fill(
        &mut self,
        level: Level,
        datagram: &mut [u8],
        start: usize,
        has_window: bool,
        now: Instant,
    ) -> Option<Filled> {
        let space = &self.spaces[level];
        let is_allowed = space.probes > 0 || (has_window && space.ledger.has_room());
        let sends_frames =
            is_allowed && self.has_frames_at(level) && !self.saves_credit(datagram.len());
        let has_reason = sends_frames || (space.received.is_due && space.keys.is_some());
        if !has_reason || datagram.len() - start < LEAST_ROOM {
            return None;
        }
        let mut draft = self.draft(level, &self.paths.current.id.id, datagram, start);
        let is_eliciting = draft.write(datagram, |out| {
            let received = &mut self.spaces[level].received;
            let acknowledged = received
                .has_news
                .then(|| received.put_ack(now, out))
                .flatten();
            let is_eliciting = sends_frames && self.put_frames(level, out);
            if let Some(largest) = acknowledged.filter(|_| is_eliciting) {
                self.spaces[level].ledger.carry(Carried::Ack(largest));
            }
            is_eliciting
        });
        (!draft.is_empty()).then_some(Filled {
            draft,
            is_eliciting,
            is_mtu_probe: false,
        })
    }

    /// Whether an address that is not proved is to be sent only acknowledgements.
    fn saves_credit(&self, datagram_len: usize) -> bool {
        let initial = &self.spaces[Level::Initial];
        // An Initial needs a full datagram, and nothing that follows is of use without it.
        let is_too_small =
            || datagram_len < SMALLEST_MTU && (initial.has_tls_to_send() || initial.probes > 0);
        !self.is_proved() && (self.is_established() || is_too_small())
    }

    /// Returns whether it has put any.
    #[inline]
    fn put_frames(&mut self, level: Level, out: &mut &mut [u8]) -> bool {
        let is_data = level == Level::Data;
        let (has_own_frames, space) = (is_data && self.has_own_frames(), &mut self.spaces[level]);
        let mut must_elicit = space.probes > 0;
        if has_own_frames && out.len() >= SMALL_FRAME {
            if std::mem::take(&mut self.owes_handshake_done) {
                put_number(frame::HANDSHAKE_DONE, out);
                space.ledger.carry(Carried::HandshakeDone);
            }
            must_elicit |= std::mem::take(&mut self.owes_ping);
            self.own_ids.put_frames(out, &mut space.ledger);
            self.paths.ids.put_frames(out, &mut space.ledger);
        }
        while space.has_tls_to_send() && out.len() >= SMALL_FRAME {
            match (self.opening.as_ref()).and_then(|opening| opening.padded_flight.as_ref()) {
                Some(flight) if level == Level::Handshake => put_padded_tls(space, flight, out),
                _ => put_tls(space, out),
            }
        }
        if is_data {
            self.streams.put_frames(out, &mut space.ledger);
        }
        let needs_ping = must_elicit && !space.ledger.is_carrying() && !out.is_empty();
        if needs_ping {
            put_number(frame::PING, out);
        }
        needs_ping || space.ledger.is_carrying()
    }

    #[inline(always)]
    pub(super) fn draft(
        &self,
        level: Level,
        destination: &Id,
        datagram: &mut [u8],
        start: usize,
    ) -> Draft {
        let ledger = &self.spaces[level].ledger;
        let label = Label {
            level,
            destination,
            source: &self.own_ids.first,
            key_phase: self.phases.bit,
            number: ledger.next_number,
            unacknowledged: ledger.unacknowledged(),
        };
        Draft::new(&label, datagram, start)
    }

    #[inline(always)]
    pub(super) fn finish(&mut self, packet: &Filled, datagram: &mut [u8], now: Instant) {
        let draft = &packet.draft;
        self.spaces[draft.level].seal(draft, datagram);
        if packet.is_eliciting {
            let sent = Sent {
                number: draft.number,
                count: 1,
                time: now,
                len: draft.len() as u16,
                is_marked: self.recovery.ecn.is_on(),
                is_mtu_probe: packet.is_mtu_probe,
            };
            self.record(draft.level, sent);
        }
    }

    #[inline(always)]
    pub(super) fn record(&mut self, level: Level, sent: Sent) {
        let space = &mut self.spaces[level];
        space.ledger.record(sent);
        space.probes = space.probes.saturating_sub(1);
        self.recovery.spend(sent.bytes());
        if !std::mem::replace(&mut self.has_sent_since_heard, true) {
            self.last_active = sent.time;
        }
    }
}

/// Appends a CRYPTO frame. `out` has room for a small frame.
fn put_tls(space: &mut Space, out: &mut &mut [u8]) {
    let output = &mut space.tls_out;
    let range = output.first_lost().unwrap_or(output.sent..output.end);
    put_numbers([frame::CRYPTO, range.start], out);
    let len = (out.len() - LONGEST_LEN_FIELD).min((range.end - range.start) as usize);
    put_number(len as u64, out);
    output.send(range.start, len, out);
    space.ledger.carry(Carried::Crypto {
        offset: range.start,
        len: len as u16,
    });
}

/// Likewise, with PADDING frames behind it. The flight is spread evenly over the outbox's zeros, so
/// its length shows in no packet, nor in one that is sent again, nor in when the client can answer.
fn put_padded_tls(space: &mut Space, flight: &[u8], out: &mut &mut [u8]) {
    const HEADER_ROOM: usize = 1 + 4 + LONGEST_LEN_FIELD;
    let zeros = &mut space.tls_out;
    let range = zeros.first_lost().unwrap_or(zeros.sent..zeros.end);
    let len = (out.len() - HEADER_ROOM).min((range.end - range.start) as usize);
    let (mut frames, rest) = std::mem::take(out).split_at_mut(HEADER_ROOM + len);
    *out = rest;
    frames[..HEADER_ROOM].fill(0);
    zeros.send(range.start, len, &mut &mut frames[HEADER_ROOM..]);
    let [start, end] =
        [range.start, range.start + len as u64].map(|at| at * flight.len() as u64 / zeros.end);
    if start == end {
        put_number(frame::PING, &mut frames);
    } else {
        put_numbers([frame::CRYPTO, start, end - start], &mut frames);
        frames.put_slice(&flight[start as usize..end as usize]);
    }
    space.ledger.carry(Carried::Crypto {
        offset: range.start,
        len: len as u16,
    });
}
