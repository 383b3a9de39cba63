//! Opens a datagram's packets, and hands each frame to the part that it is for.

use super::{Closure, Connection};
use crate::crypto::Level;
use crate::fault::AEAD_LIMIT_REACHED;
use crate::frame::Frame;
use crate::packet::{Header, Kind};
use crate::phases::Age;
use crate::received::Haste;
use crate::wire::Reader;
use crate::{Fault, SMALLEST_MTU};
use std::net::SocketAddr;
use std::time::Instant;

/// How a datagram came.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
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
    pub fn receive(&mut self, arrival: Arrival, datagram: &mut [u8]) {
        if !self.is_established() {
            // RFC 9000, sections 8.1 and 9.
            if arrival.peer != self.paths.current.address {
                return;
            }
            self.paths.hear(arrival.peer, datagram.len());
        }
        if let Err(fault) = self.take_datagram(arrival, datagram) {
            self.end(Closure::Fault(fault));
        }
    }

    /// RFC 9000, sections 12.2 and 14.1.
    fn take_datagram(&mut self, arrival: Arrival, mut rest: &mut [u8]) -> Result<(), Fault> {
        let (is_full, mut destination) = (rest.len() >= SMALLEST_MTU, None);
        while let Some(header) = Header::parse(rest).filter(|_| !self.is_closed()) {
            let packet;
            (packet, rest) = rest.split_at_mut(header.len);
            let is_ours = *destination.get_or_insert(header.destination) == header.destination;
            if is_ours && (is_full || header.kind != Kind::Initial) {
                self.take_packet(arrival, &header, packet)?;
            }
        }
        Ok(())
    }

    fn take_packet(
        &mut self,
        arrival: Arrival,
        header: &Header,
        packet: &mut [u8],
    ) -> Result<(), Fault> {
        let (level, is_established) = (header.kind.level(), self.is_established());
        if let Some(opening) = &mut self.opening {
            // RFC 9000, section 7.2.
            if header.kind != Kind::Short && header.source != opening.source {
                return Ok(());
            }
            if opening.awaits(header.kind) {
                opening.keep(arrival.ecn, packet);
                return Ok(());
            }
        }
        let Some((number, frames)) = self.open(header, packet, arrival.time)? else {
            return Ok(());
        };
        (self.last_active, self.has_sent_since_heard) = (arrival.time, false);
        if is_established {
            self.paths.hear(arrival.peer, header.len);
        } else if level == Level::Handshake || header.destination == self.own_ids.first {
            // RFC 9000, section 8.1: it has read a packet of ours.
            self.paths.current.credit = None;
        }
        if level == Level::Handshake {
            self.discard(Level::Initial);
        }
        self.take_frames(arrival, header.kind, number, frames)?;
        if self.is_closed() {
            return Ok(());
        }
        for (ecn, mut packet) in self.run_tls(level)? {
            self.take_datagram(Arrival { ecn, ..arrival }, &mut packet)?;
        }
        Ok(())
    }

    /// The number and the frames of `packet`, if it is authentic and new.
    fn open<'a>(
        &mut self,
        header: &Header,
        packet: &'a mut [u8],
        now: Instant,
    ) -> Result<Option<(u64, &'a [u8])>, Fault> {
        let space = &self.spaces[header.kind.level()];
        let key = match header.kind {
            Kind::Early => self.opening.as_ref().and_then(|it| it.early_key.as_deref()),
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
        if let (Kind::Short, Some(keys)) = (header.kind, &space.keys) {
            let chosen = self.phases.choose(keys, packet.key_phase(), number);
            (age, key) = (Some(chosen.0), chosen.1);
        }
        let Some(frames) = packet.open(key) else {
            self.forgeries += 1;
            if self.forgeries >= key.most_forged() {
                return Err(Fault::new(
                    AEAD_LIMIT_REACHED,
                    "too many packets did not open",
                ));
            }
            return Ok(None);
        };
        if space.received.is_duplicate(number) {
            return Ok(None);
        }
        if has_reserved_bits || frames.is_empty() {
            return Err(Fault::violation(
                "a packet with reserved bits, or with no frame",
            ));
        }
        if let Some(age) = age {
            self.follow_key_phase(age, number, now)?;
        }
        Ok(Some((number, frames)))
    }

    /// RFC 9001, section 6.2.
    fn follow_key_phase(&mut self, age: Age, number: u64, now: Instant) -> Result<(), Fault> {
        let space = &mut self.spaces[Level::Data];
        let numbers = space.numbers();
        if let (Age::Next, Some(keys)) = (age, &mut space.keys) {
            self.phases.update(keys, &mut *self.session, numbers);
        }
        let (rtt, delay) = (&self.recovery.rtt, self.max_ack_delay);
        self.phases
            .note(age, number, || now + 3 * (rtt.timeout() + delay))
    }

    fn take_frames(
        &mut self,
        arrival: Arrival,
        kind: Kind,
        number: u64,
        frames: &[u8],
    ) -> Result<(), Fault> {
        let (mut reader, mut is_eliciting, mut is_probing) = (Reader(frames), false, true);
        while !reader.0.is_empty() && !self.is_closed() {
            let frame = Frame::read(&mut reader, kind)?;
            is_eliciting |= frame.is_eliciting();
            is_probing &= frame.is_probing();
            self.take_frame(arrival, kind.level(), frame)?;
        }
        let haste = match (is_eliciting, kind.level()) {
            (false, _) => Haste::None,
            (true, Level::Data) => Haste::Usual,
            (true, _) => Haste::AtOnce,
        };
        let received = &mut self.spaces[kind.level()].received;
        let is_newest = number >= received.expected();
        received.note(number, arrival.ecn, haste, arrival.time);
        // RFC 9000, section 9.3.
        if arrival.peer != self.paths.current.address && is_newest && !is_probing {
            self.paths
                .move_to(arrival.peer, arrival.time, self.probe_timeout());
        }
        Ok(())
    }

    fn take_frame(
        &mut self,
        arrival: Arrival,
        level: Level,
        frame: Frame<'_>,
    ) -> Result<(), Fault> {
        match frame {
            Frame::Padding | Frame::Ping | Frame::Blocked | Frame::OnlyForServers => {}
            Frame::Ack(ack) => self.take_ack(level, &ack, arrival.time)?,
            Frame::Crypto { offset, data } => self.take_tls(level, offset, data)?,
            Frame::Stream {
                id,
                offset,
                data,
                is_last,
            } => self.streams.take_data(id, offset, data, is_last)?,
            Frame::ResetStream { id, final_size } => self.streams.take_reset(id, final_size)?,
            Frame::StopSending(id) => self.streams.take_stop(id)?,
            Frame::MaxData(limit) => self.streams.take_max_data(limit),
            Frame::MaxStreamData(id, limit) => self.streams.take_max_stream_data(id, limit)?,
            Frame::MaxStreams(direction, count) => self.streams.take_max_streams(direction, count),
            Frame::StreamBlocked(id) => self.streams.admit_incoming(id)?,
            Frame::NewId(new) => self.paths.take_id(&new)?,
            Frame::RetireId(sequence) => self.own_ids.retire(sequence)?,
            Frame::Challenge(challenge) => self.paths.take_challenge(arrival.peer, challenge),
            Frame::Response(response) => {
                if self.paths.take_response(response) {
                    self.start_over(arrival.time);
                }
            }
            Frame::Close { .. } => self.end(Closure::ByPeer),
        }
        Ok(())
    }
}
