//! Decides which datagrams to send, and lays a batch of them out in one buffer.

use super::build_packet::BuiltPacket;
use super::{CloseReason, Connection};
use crate::crypto::{Level, TAG_LEN};
use crate::error::APPLICATION_ERROR;
use crate::frame::{self, MAX_LEN_FIELD, SMALL_FRAME};
use crate::packet::MAX_HEADER_LEN;
use crate::paths::PathProbe;
use crate::recovery::MAX_RUN;
use crate::wire::{put_varint, put_varints, put_vector};
use crate::{CidGenerator, MAX_DATAGRAMS, MAX_MTU, MIN_MTU};
use bytes::BufMut;
use std::net::SocketAddr;
use std::time::Instant;

const MAX_REASON_LEN: usize = 200;
/// A connection that ends after one short response would only pay for a probe of the MTU.
const PACKETS_BEFORE_PROBING: u64 = 4;

/// Datagrams for one address, at the start of a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Transmit {
    /// Where they go.
    pub destination: SocketAddr,
    /// Of all together.
    pub len: usize,
    /// Of each but the last, which may be shorter.
    pub datagram_len: usize,
    /// Whether they are to have the ECN mark ECT(0).
    pub is_marked: bool,
}

/// How many packets to send before a number is left out. It grows, so that few are.
pub(super) fn skip_distance(issuer: &dyn CidGenerator, sent: u64) -> u64 {
    let scale = sent.clamp(64, 4096);
    scale / 2 + u64::from_be_bytes(issuer.random()) % scale
}

impl Connection {
    /// Writes up to `most` datagrams, and [`MAX_DATAGRAMS`], into `buffer`. That must hold one of
    /// [`MAX_MTU`].
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        buffer: &mut [u8],
        most: usize,
    ) -> Option<Transmit> {
        assert!(buffer.len() >= MAX_MTU);
        self.renew_keys();
        if self.is_closed() {
            return std::mem::take(&mut self.needs_close).then(|| self.put_close(buffer, now))?;
        }
        if self.spaces[Level::Data].keys.is_some()
            && let Some(probe) = self.paths.poll_probe(now, &*self.local_cids.issuer)
        {
            return Some(self.put_path_probe(&probe, buffer, now));
        }
        if !self.has_frames() && !self.spaces.iter().any(|it| it.received.is_due) {
            return None;
        }
        self.recovery.refill(now);
        let transmit = self.put_mtu_probe(buffer, now);
        transmit.or_else(|| self.put_batch(buffer, most.min(MAX_DATAGRAMS), now))
    }

    /// The length of a full datagram in the next batch.
    pub fn datagram_len(&self) -> usize {
        // A probe must get through even if the path has shrunk.
        match self.spaces.iter().any(|space| space.probes > 0) {
            true => MIN_MTU,
            false => self.recovery.mtu.current,
        }
    }

    fn renew_keys(&mut self) {
        let space = &mut self.spaces[Level::Data];
        let numbers = space.numbers();
        if let Some(keys) = &mut space.keys
            && let Err(error) = self.key_update.renew(keys, &mut *self.session, numbers)
        {
            self.end(CloseReason::Error(error));
        }
    }

    fn put_batch(&mut self, buffer: &mut [u8], most: usize, now: Instant) -> Option<Transmit> {
        let sent_packets = &mut self.spaces[Level::Data].sent;
        if sent_packets.next_number >= self.next_skip {
            sent_packets.skip_number();
            self.next_skip = sent_packets.next_number
                + skip_distance(&*self.local_cids.issuer, sent_packets.next_number);
        }
        let datagram_len = self.datagram_len();
        let (end, mut len) = (most.min(buffer.len() / datagram_len) * datagram_len, 0);
        loop {
            let in_run = self.put_run(&mut buffer[len..end], datagram_len, now);
            len += in_run;
            if len == end {
                break;
            }
            if in_run == MAX_RUN * datagram_len {
                continue;
            }
            let allowed = self.paths.current.allowed(datagram_len);
            let written = self.put_datagram(&mut buffer[len..][..allowed], now);
            self.paths.current.spend(written);
            len += written;
            if self.streams.take_refill_wish() || written < datagram_len {
                break;
            }
        }
        self.recovery.on_batch_sent(now, self.has_frames());
        (len > 0).then(|| self.transmit(len, datagram_len))
    }

    /// Fills `datagram` with a packet of each level that has something (RFC 9000, section 12.2).
    #[inline]
    fn put_datagram(&mut self, datagram: &mut [u8], now: Instant) -> usize {
        if self.is_established() {
            let has_window = self.has_window(Level::Data, datagram.len());
            let packet = self.fill(Level::Data, datagram, 0, has_window, now);
            return packet.map_or(0, |packet| self.finish_last(packet, datagram, false, now));
        }
        let (mut last, mut must_be_full) = (None::<BuiltPacket>, false);
        for level in Level::ALL {
            let start = last.as_ref().map_or(0, |packet| packet.builder.end());
            let has_window = self.has_window(level, datagram.len());
            if let Some(packet) = self.fill(level, datagram, start, has_window, now) {
                // RFC 9000, section 14.1.
                must_be_full |= level == Level::Initial && packet.is_eliciting;
                if let Some(earlier) = last.replace(packet) {
                    self.finish(&earlier, datagram, now);
                }
            }
        }
        last.map_or(0, |packet| {
            self.finish_last(packet, datagram, must_be_full, now)
        })
    }

    /// A level of the handshake is measured without the later ones. The client cannot acknowledge
    /// those until it has this one, so they might never make room.
    fn has_window(&self, level: Level, len: usize) -> bool {
        if level == Level::Data {
            return self.recovery.room() >= len;
        }
        let levels = Level::ALL.into_iter().filter(|&it| it <= level);
        let in_flight: usize = levels
            .map(|it| self.spaces[it].sent.bytes_in_flight())
            .sum();
        in_flight + len <= self.recovery.window()
    }

    /// A datagram that is nearly full is padded too, since a batch ends at a short one.
    #[inline]
    fn finish_last(
        &mut self,
        mut packet: BuiltPacket,
        datagram: &mut [u8],
        must_be_full: bool,
        now: Instant,
    ) -> usize {
        if must_be_full
            || (packet.is_eliciting && datagram.len() - packet.builder.end() < SMALL_FRAME)
        {
            packet.builder.pad(datagram);
        }
        self.finish(&packet, datagram, now);
        packet.builder.end()
    }

    /// Whether data may flow as usual: to a validated address, and with no timeout to recover from.
    pub(super) fn is_steady(&self) -> bool {
        let space = &self.spaces[Level::Data];
        self.is_established()
            && self.is_validated()
            && space.probes == 0
            && space.sent.has_room(self.streams.send_buffer())
    }

    /// Only ahead of data, which would gain by it and shows soon whether it was lost.
    fn put_mtu_probe(&mut self, buffer: &mut [u8], now: Instant) -> Option<Transmit> {
        let has_lasted = self.spaces[Level::Data].sent.next_number >= PACKETS_BEFORE_PROBING;
        let len = self.recovery.mtu.next_probe(now).filter(|_| has_lasted)?;
        let has_window = self.recovery.window() >= (4 * len).max(self.recovery.in_flight + len);
        if !(self.is_steady() && has_window && self.streams.has_new_data()) {
            return None;
        }
        let datagram = &mut buffer[..len];
        let mut builder = self.builder(Level::Data, &self.paths.current.id.id, datagram, 0);
        builder.write(datagram, |out| put_varint(frame::PING, out));
        builder.pad(datagram);
        self.recovery.mtu.start_probe();
        let packet = BuiltPacket {
            builder,
            is_eliciting: true,
            is_mtu_probe: true,
        };
        self.finish(&packet, datagram, now);
        Some(self.transmit(len, len))
    }

    /// It has its own timer, and is no part of the window (RFC 9000, section 9.4).
    fn put_path_probe(&mut self, probe: &PathProbe, buffer: &mut [u8], now: Instant) -> Transmit {
        let datagram = &mut buffer[..probe.len];
        let mut builder = self.builder(Level::Data, &probe.id, datagram, 0);
        for (kind, bytes) in [
            (frame::PATH_RESPONSE, probe.response),
            (frame::PATH_CHALLENGE, probe.challenge),
        ] {
            if let Some(bytes) = bytes {
                builder.write(datagram, |out| {
                    put_varint(kind, out);
                    out.put_slice(&bytes);
                });
            }
        }
        builder.pad(datagram);
        self.finish(&BuiltPacket::untracked(builder), datagram, now);
        Transmit {
            destination: probe.address,
            is_marked: false,
            ..self.transmit(probe.len, probe.len)
        }
    }

    /// At every level that the client may be reading (RFC 9000, section 10.2.3).
    fn put_close(&mut self, buffer: &mut [u8], now: Instant) -> Option<Transmit> {
        let allowed = self.paths.current.allowed(MIN_MTU);
        let (datagram, mut len) = (&mut buffer[..allowed], 0);
        for level in self.spaces.levels() {
            if self.spaces[level].keys.is_none()
                || allowed - len < MAX_HEADER_LEN + SMALL_FRAME + TAG_LEN
            {
                continue;
            }
            let mut builder = self.builder(level, &self.paths.current.id.id, datagram, len);
            builder.write(datagram, |out| match &self.close_reason {
                Some(CloseReason::Error(error)) => {
                    put_varints([frame::CONNECTION_CLOSE, error.code, 0], out);
                    // What the client says under later keys is not for onlookers.
                    let is_hidden =
                        level == Level::Initial && self.spaces[Level::Handshake].keys.is_some();
                    let most = if is_hidden {
                        0
                    } else {
                        MAX_REASON_LEN.min(out.len() - MAX_LEN_FIELD)
                    };
                    put_vector(
                        &error.reason.as_bytes()[..error.reason.floor_char_boundary(most)],
                        out,
                    );
                }
                Some(CloseReason::Application(code)) if level == Level::Data => {
                    put_varints([frame::APPLICATION_CLOSE, (*code).into(), 0], out);
                }
                _ => put_varints([frame::CONNECTION_CLOSE, APPLICATION_ERROR, 0, 0], out),
            });
            len = builder.end();
            self.finish(&BuiltPacket::untracked(builder), datagram, now);
        }
        (len > 0).then(|| self.transmit(len, len))
    }

    fn transmit(&self, len: usize, datagram_len: usize) -> Transmit {
        Transmit {
            destination: self.paths.current.address,
            len,
            datagram_len,
            is_marked: self.marks_ecn(),
        }
    }
}
