//! Writes one packet: chooses its frames, seals it, and records it as sent.

use super::Connection;
use super::space::PacketSpace;
use crate::ack_tracker::MIN_ACK_ROOM;
use crate::crypto::{Level, TAG_LEN};
use crate::frame::{self, MAX_LEN_FIELD, SMALL_FRAME};
use crate::packet::{HeaderFields, MAX_HEADER_LEN, PacketBuilder};
use crate::recovery::{SentFrame, SentPacket};
use crate::wire::{put_varint, put_varints, put_vector};
use crate::{ConnectionId, MIN_MTU, TOKEN_LEN};
use bytes::BufMut;
use std::time::Instant;

/// No packet is started in less.
const MIN_ROOM: usize = MAX_HEADER_LEN + MIN_ACK_ROOM + SMALL_FRAME + TAG_LEN;

/// A packet with its frames. It may still be padded.
pub(super) struct BuiltPacket {
    pub(super) builder: PacketBuilder,
    /// Whether we wait for its acknowledgement.
    pub(super) is_eliciting: bool,
    pub(super) is_mtu_probe: bool,
}

impl BuiltPacket {
    pub(super) fn untracked(builder: PacketBuilder) -> Self {
        Self {
            builder,
            is_eliciting: false,
            is_mtu_probe: false,
        }
    }
}

impl Connection {
    /// False only if there is nothing to send but acknowledgements.
    pub(super) fn has_frames(&self) -> bool {
        (self.spaces.levels()).any(|level| self.has_frames_at(level))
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
        let has_any = self.needs_handshake_done
            || self.needs_ping
            || self.needs_token
            || self.local_cids.has_frames()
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
    ) -> Option<BuiltPacket> {
        let space = &self.spaces[level];
        let is_allowed =
            space.probes > 0 || (has_window && space.sent.has_room(self.streams.send_buffer()));
        let sends_frames =
            is_allowed && self.has_frames_at(level) && !self.saves_credit(datagram.len());
        let has_reason = sends_frames || (space.received.is_due && space.keys.is_some());
        if !has_reason || datagram.len() - start < MIN_ROOM {
            return None;
        }
        let mut builder = self.builder(level, &self.paths.current.id.id, datagram, start);
        let is_eliciting = builder.write(datagram, |out| {
            let received = &mut self.spaces[level].received;
            let acknowledged = received
                .has_new
                .then(|| received.put_ack(now, out))
                .flatten();
            let is_eliciting = sends_frames && self.put_frames(level, out);
            if let Some(largest) = acknowledged.filter(|_| is_eliciting) {
                self.spaces[level].sent.push_frame(SentFrame::Ack(largest));
            }
            is_eliciting
        });
        (!builder.is_empty()).then_some(BuiltPacket {
            builder,
            is_eliciting,
            is_mtu_probe: false,
        })
    }

    /// Whether an address that is not validated is to be sent only acknowledgements.
    fn saves_credit(&self, datagram_len: usize) -> bool {
        // An Initial needs a full datagram, and nothing that follows is of use without it.
        let is_too_small = || {
            let initial = &self.spaces[Level::Initial];
            datagram_len < MIN_MTU && (initial.has_tls_to_send() || initial.probes > 0)
        };
        !self.is_validated() && (self.is_established() || is_too_small())
    }

    /// Returns whether it has put any.
    #[inline]
    fn put_frames(&mut self, level: Level, out: &mut &mut [u8]) -> bool {
        let is_data = level == Level::Data;
        let (has_own_frames, space) = (is_data && self.has_own_frames(), &mut self.spaces[level]);
        let mut must_elicit = space.probes > 0;
        if has_own_frames && out.len() >= SMALL_FRAME {
            if std::mem::take(&mut self.needs_handshake_done) {
                put_varint(frame::HANDSHAKE_DONE, out);
                space.sent.push_frame(SentFrame::HandshakeDone);
            }
            must_elicit |= std::mem::take(&mut self.needs_ping);
            self.local_cids.put_frames(out, &mut space.sent);
            self.paths.ids.put_frames(out, &mut space.sent);
            if self.needs_token && out.len() >= SMALL_FRAME + TOKEN_LEN {
                put_varint(frame::NEW_TOKEN, out);
                let ip = self.paths.current.address.ip();
                put_vector(&self.local_cids.issuer.address_token(ip), out);
                space.sent.push_frame(SentFrame::NewToken);
                self.needs_token = false;
            }
        }
        while space.has_tls_to_send() && out.len() >= SMALL_FRAME {
            match (self.handshake.as_ref()).and_then(|handshake| handshake.padded_flight.as_ref()) {
                Some(flight) if level == Level::Handshake => put_padded_tls(space, flight, out),
                _ => put_tls(space, out),
            }
        }
        if is_data {
            self.streams.put_frames(out, &mut space.sent);
        }
        let needs_ping = must_elicit && !space.sent.has_open_frames() && !out.is_empty();
        if needs_ping {
            put_varint(frame::PING, out);
        }
        needs_ping || space.sent.has_open_frames()
    }

    #[inline(always)]
    pub(super) fn builder(
        &self,
        level: Level,
        destination: &ConnectionId,
        datagram: &mut [u8],
        start: usize,
    ) -> PacketBuilder {
        let sent_packets = &self.spaces[level].sent;
        let fields = HeaderFields {
            level,
            destination,
            source: &self.local_cids.first,
            key_phase: self.key_update.bit,
            number: sent_packets.next_number,
            unacknowledged: sent_packets.unacknowledged(),
        };
        PacketBuilder::new(&fields, datagram, start)
    }

    #[inline(always)]
    pub(super) fn finish(&mut self, packet: &BuiltPacket, datagram: &mut [u8], now: Instant) {
        let builder = &packet.builder;
        self.spaces[builder.level].seal(builder, datagram);
        if packet.is_eliciting {
            self.record(builder, 1, builder.len(), packet.is_mtu_probe, now);
        }
    }

    /// Notes `count` packets of `len` bytes each, from `first` on, as in flight.
    #[inline(always)]
    pub(super) fn record(
        &mut self,
        first: &PacketBuilder,
        count: usize,
        len: usize,
        is_mtu_probe: bool,
        now: Instant,
    ) {
        let sent = SentPacket {
            number: first.number,
            count: count as u8,
            time: now,
            len: len as u16,
            is_marked: self.marks_ecn(),
            is_mtu_probe,
            delivery: self.recovery.on_sent(count * len, now),
        };
        let space = &mut self.spaces[first.level];
        space.sent.record(sent);
        space.probes = space.probes.saturating_sub(1);
        if !std::mem::replace(&mut self.has_sent_since_received, true) {
            self.last_active = now;
        }
    }

    /// Not in the handshake, which a path that drops marked packets would hold up for seconds.
    pub(super) fn marks_ecn(&self) -> bool {
        self.is_established() && self.recovery.ecn.is_on()
    }
}

/// Appends a CRYPTO frame. `out` has room for a small frame.
fn put_tls(space: &mut PacketSpace, out: &mut &mut [u8]) {
    let output = &mut space.tls_out;
    let range = output.first_lost().unwrap_or(output.sent..output.end);
    put_varints([frame::CRYPTO, range.start], out);
    let len = (out.len() - MAX_LEN_FIELD).min((range.end - range.start) as usize);
    put_varint(len as u64, out);
    output.send(range.start, len, out);
    space
        .sent
        .push_frame(SentFrame::Crypto(range.start, len as u16));
}

/// Likewise, with PADDING frames behind it. The flight is spread evenly over the buffered zeros, so
/// its length shows in no packet, nor in one that is sent again, nor in when the client can answer.
fn put_padded_tls(space: &mut PacketSpace, flight: &[u8], out: &mut &mut [u8]) {
    const HEADER_ROOM: usize = 1 + 4 + MAX_LEN_FIELD;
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
        put_varint(frame::PING, &mut frames);
    } else {
        put_varints([frame::CRYPTO, start, end - start], &mut frames);
        frames.put_slice(&flight[start as usize..end as usize]);
    }
    space
        .sent
        .push_frame(SentFrame::Crypto(range.start, len as u16));
}
