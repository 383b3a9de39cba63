//! Opens a datagram's packets, and hands each frame to the part that it is for.

use super::{CloseReason, Connection};
use crate::MIN_MTU;
use crate::ack_tracker::AckUrgency;
use crate::crypto::Level;
use crate::error::{AEAD_LIMIT_REACHED, Result, fail, violation};
use crate::frame::Frame;
use crate::key_update::KeyAge;
use crate::packet::{PacketHeader, PacketType};
use crate::wire::WireReader;
use std::net::SocketAddr;
use std::time::Instant;

/// How a datagram came.
#[derive(Clone, Copy, Debug)]
pub struct DatagramInfo {
    /// When.
    pub time: Instant,
    /// Where from.
    pub peer: SocketAddr,
    /// The two ECN bits of its IP header.
    pub ecn: u8,
}

impl Connection {
    /// Takes a datagram, which it decrypts in place. During the handshake this calls TLS, which
    /// may ask for a signature.
    pub fn receive(&mut self, info: DatagramInfo, datagram: &mut [u8]) {
        if !self.is_established() {
            // RFC 9000, sections 8.1 and 9.
            if info.peer != self.paths.current.address {
                return;
            }
            self.paths.on_received(info.peer, datagram.len());
        }
        // RFC 9000, section 10.3.1. One comparison of 128 bits has no branch to show how near it came.
        let is_reset = self.peer_reset_token().is_some_and(|(peer, token)| {
            let end = datagram.last_chunk().map(|end| u128::from_ne_bytes(*end));
            peer == info.peer && end.is_some_and(|end| end == u128::from_ne_bytes(token))
        });
        if is_reset {
            self.end(CloseReason::Reset);
        } else if let Err(error) = self.on_datagram(info, datagram) {
            self.end(CloseReason::Error(error));
        }
    }

    /// RFC 9000, sections 12.2 and 14.1.
    fn on_datagram(&mut self, info: DatagramInfo, mut rest: &mut [u8]) -> Result<()> {
        let (is_full, mut destination) = (rest.len() >= MIN_MTU, None);
        while let Some(header) = PacketHeader::parse(rest).filter(|_| !self.is_closed()) {
            let packet;
            (packet, rest) = rest.split_at_mut(header.len);
            let is_ours = *destination.get_or_insert(header.destination) == header.destination;
            let is_wanted = self.spaces.has(header.kind.level())
                && (is_full || header.kind != PacketType::Initial);
            if is_ours && is_wanted {
                self.on_packet(info, &header, packet)?;
            }
        }
        Ok(())
    }

    fn on_packet(
        &mut self,
        info: DatagramInfo,
        header: &PacketHeader,
        packet: &mut [u8],
    ) -> Result<()> {
        let (level, is_established) = (header.kind.level(), self.is_established());
        if let Some(handshake) = &mut self.handshake {
            // RFC 9000, section 7.2.
            if header.kind != PacketType::OneRtt && header.source != handshake.source {
                return Ok(());
            }
            if handshake.awaits(header.kind) {
                handshake.keep(info.ecn, packet);
                return Ok(());
            }
        }
        let Some((number, frames)) = self.open(header, packet, info.time)? else {
            return Ok(());
        };
        (self.last_active, self.has_sent_since_received) = (info.time, false);
        if is_established {
            self.paths.on_received(info.peer, header.len);
        } else if level == Level::Handshake || header.destination == self.local_cids.first {
            // RFC 9000, section 8.1: it has read a packet of ours.
            self.paths.current.credit = None;
        }
        if level == Level::Handshake {
            self.discard(Level::Initial);
        }
        self.on_frames(info, header.kind, number, frames)?;
        if self.is_closed() {
            return Ok(());
        }
        for (ecn, mut packet) in self.run_tls(level)? {
            self.on_datagram(DatagramInfo { ecn, ..info }, &mut packet)?;
        }
        Ok(())
    }

    /// The number and the frames of `packet`, if it is authentic and new.
    fn open<'a>(
        &mut self,
        header: &PacketHeader,
        packet: &'a mut [u8],
        now: Instant,
    ) -> Result<Option<(u64, &'a [u8])>> {
        let space = &self.spaces[header.kind.level()];
        let key = match header.kind {
            PacketType::ZeroRtt => self
                .handshake
                .as_ref()
                .and_then(|it| it.early_key.as_deref()),
            _ => space.keys.as_ref().map(|keys| &*keys.peer),
        };
        let Some(mut key) = key else {
            return Ok(None);
        };
        let Some(packet) = header.unmask(packet, key, space.received.expected()) else {
            return Ok(None);
        };
        let (number, has_reserved_bits, mut age) =
            (packet.number, packet.has_reserved_bits(), None);
        if let (PacketType::OneRtt, Some(keys)) = (header.kind, &space.keys) {
            let chosen = self.key_update.choose(keys, packet.key_phase(), number);
            (age, key) = (Some(chosen.0), chosen.1);
        }
        let Some(frames) = packet.open(key) else {
            self.auth_failures += 1;
            if self.auth_failures >= key.integrity_limit() {
                return fail(AEAD_LIMIT_REACHED, "too many packets did not open");
            }
            return Ok(None);
        };
        if space.received.is_duplicate(number) {
            return Ok(None);
        }
        if has_reserved_bits || frames.is_empty() {
            return violation("a packet with reserved bits, or with no frame");
        }
        if let Some(age) = age {
            self.follow_key_phase(age, number, now)?;
        }
        Ok(Some((number, frames)))
    }

    /// RFC 9001, section 6.2.
    fn follow_key_phase(&mut self, age: KeyAge, number: u64, now: Instant) -> Result<()> {
        let space = &mut self.spaces[Level::Data];
        let numbers = space.numbers();
        if let (KeyAge::Next, Some(keys)) = (age, &mut space.keys) {
            self.key_update.update(keys, &mut *self.session, numbers);
        }
        let (rtt, delay) = (&self.recovery.rtt, self.max_ack_delay);
        self.key_update
            .note(age, number, || now + 3 * (rtt.timeout() + delay))
    }

    fn on_frames(
        &mut self,
        info: DatagramInfo,
        kind: PacketType,
        number: u64,
        frames: &[u8],
    ) -> Result<()> {
        let (mut reader, mut is_eliciting, mut is_probing) = (WireReader(frames), false, true);
        let mut is_kept = true;
        while !reader.0.is_empty() && !self.is_closed() {
            let frame = Frame::read(&mut reader, kind)?;
            is_eliciting |= frame.is_eliciting();
            is_probing &= frame.is_probing();
            is_kept &= self.on_frame(info, kind.level(), frame)?;
        }
        // To the client it is lost, and comes again when there are fewer gaps (section 21.7).
        if !is_kept {
            return Ok(());
        }
        if kind == PacketType::Initial && is_eliciting {
            self.on_repeated_hello(info.time);
        }
        let urgency = match (is_eliciting, kind.level()) {
            (false, _) => AckUrgency::None,
            (true, Level::Data) => AckUrgency::Usual,
            (true, _) => AckUrgency::AtOnce,
        };
        let received = &mut self.spaces[kind.level()].received;
        let is_newest = number >= received.expected();
        received.note(number, info.ecn, urgency, info.time);
        // RFC 9000, section 9.3.
        if info.peer != self.paths.current.address && is_newest && !is_probing {
            self.paths
                .move_to(info.peer, info.time, self.probe_timeout());
        }
        Ok(())
    }

    /// Returns false if it has data that is not kept.
    fn on_frame(&mut self, info: DatagramInfo, level: Level, frame: Frame<'_>) -> Result<bool> {
        match frame {
            Frame::Padding | Frame::Ping | Frame::Blocked | Frame::OnlyForServers => {}
            Frame::Ack(ack) => self.on_ack(level, &ack, info.time)?,
            Frame::Crypto { offset, data } => return self.on_crypto(level, offset, data),
            Frame::Stream {
                id,
                offset,
                data,
                is_last,
            } => {
                let clock = (info.time, self.recovery.rtt.smoothed);
                return self.streams.on_data(id, offset, data, is_last, clock);
            }
            Frame::ResetStream { id, final_size } => self.streams.on_reset(id, final_size)?,
            Frame::StopSending(id) => self.streams.on_stop_sending(id)?,
            Frame::MaxData(limit) => self.streams.on_max_data(limit),
            Frame::MaxStreamData(id, limit) => self.streams.on_max_stream_data(id, limit)?,
            Frame::MaxStreams(direction, count) => self.streams.on_max_streams(direction, count),
            Frame::StreamBlocked(id) => self.streams.admit_recv(id)?,
            Frame::NewCid(new) => self.paths.on_new_cid(&new)?,
            Frame::RetireCid(sequence) => self.local_cids.retire(sequence)?,
            Frame::PathChallenge(challenge) => self.paths.on_challenge(info.peer, challenge),
            Frame::PathResponse(response) => {
                if self.paths.on_response(response) {
                    self.start_over(info.time);
                }
            }
            Frame::Close {
                is_by_application,
                code,
            } => {
                let alert = crate::error::alert_of(code).filter(|_| !is_by_application);
                self.end(alert.map_or(CloseReason::ByPeer, CloseReason::PeerAlert));
            }
        }
        Ok(true)
    }
}
