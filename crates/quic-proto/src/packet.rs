//! Packet headers, their numbers and their protection (RFC 9000, section 17; RFC 9001, section 5).

mod protection;
mod run;

pub use protection::{Mask, PacketKey, TAG_LEN, Tag};
pub use run::{PacketRun, UnsealedPacket};

use crate::wire::WireReader;
use crate::{CID_LEN, ConnectionId};
use bytes::BufMut;
use std::ops::Range;

pub(crate) const VERSION: u32 = 1;
pub(crate) const LONG: u8 = 0x80;
pub(crate) const FIXED: u8 = 0x40;
pub(crate) const KEY_PHASE: u8 = 0x04;
/// The sample starts this far behind the start of the packet number.
const SAMPLE_OFFSET: usize = 4;
/// Two IDs, and all that we put around them.
pub(crate) const MAX_HEADER_LEN: usize = 1 + 4 + 21 + (1 + CID_LEN) + 1 + 2 + 4;

/// A stage of the handshake, with its own keys and packet numbers. Early data counts as `Data`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Initial,
    Handshake,
    Data,
}

impl Level {
    pub(crate) const ALL: [Self; 3] = [Self::Initial, Self::Handshake, Self::Data];
}

/// The kinds of packet that a client sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PacketType {
    Initial,
    ZeroRtt,
    Handshake,
    OneRtt,
}

impl PacketType {
    pub(crate) fn level(self) -> Level {
        match self {
            Self::Initial => Level::Initial,
            Self::Handshake => Level::Handshake,
            Self::ZeroRtt | Self::OneRtt => Level::Data,
        }
    }
}

/// The part of a header that is not protected.
#[derive(Clone, Debug)]
pub(crate) struct PacketHeader {
    pub(crate) kind: PacketType,
    pub(crate) destination: ConnectionId,
    /// Empty in a short header.
    pub(crate) source: ConnectionId,
    /// Its place in the packet.
    pub(crate) token: Range<usize>,
    number_at: usize,
    /// Of the whole packet.
    pub(crate) len: usize,
}

impl PacketHeader {
    /// Of the first packet in `bytes`, if that is one of version 1.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut reader = WireReader(bytes);
        let position = |reader: &WireReader<'_>| bytes.len() - reader.0.len();
        let first = reader.byte().filter(|first| first & FIXED != 0)?;
        if first & LONG == 0 {
            return Some(Self {
                kind: PacketType::OneRtt,
                destination: reader.array::<CID_LEN>()?.into(),
                source: ConnectionId::default(),
                token: 0..0,
                number_at: position(&reader),
                len: bytes.len(),
            });
        }
        reader.array().filter(|it| *it == VERSION.to_be_bytes())?;
        let kind = *[
            PacketType::Initial,
            PacketType::ZeroRtt,
            PacketType::Handshake,
        ]
        .get(usize::from(first >> 4 & 3))?;
        let destination = ConnectionId::new(reader.short_vector()?)?;
        let source = ConnectionId::new(reader.short_vector()?)?;
        let token_len = match kind {
            PacketType::Initial => reader.vector()?.len(),
            _ => 0,
        };
        let token = position(&reader) - token_len..position(&reader);
        let protected_len = reader.vector()?.len();
        let len = position(&reader);
        Some(Self {
            kind,
            destination,
            source,
            token,
            number_at: len - protected_len,
            len,
        })
    }

    /// Takes the mask off the header of `packet`. `expected` follows the largest number so far.
    pub(crate) fn unmask<'a>(
        &self,
        packet: &'a mut [u8],
        key: &dyn PacketKey,
        expected: u64,
    ) -> Option<UnmaskedPacket<'a>> {
        let mask = key.mask(
            packet
                .get(self.number_at + SAMPLE_OFFSET..)?
                .first_chunk()?,
        )?;
        mask_first_byte(&mut packet[0], mask);
        let number_len = usize::from(packet[0] & 3) + 1;
        let (header, rest) = packet.split_at_mut(self.number_at + number_len);
        mask_number(&mut header[self.number_at..], mask);
        let low = header[self.number_at..].iter();
        let low = low.fold(0, |number, &byte| number << 8 | u64::from(byte));
        Some(UnmaskedPacket {
            number: expand(low, number_len, expected),
            header,
            rest,
        })
    }
}

/// A packet whose header can be read, and that is yet to be authenticated.
pub(crate) struct UnmaskedPacket<'a> {
    pub(crate) number: u64,
    header: &'a [u8],
    rest: &'a mut [u8],
}

impl<'a> UnmaskedPacket<'a> {
    pub(crate) fn key_phase(&self) -> u8 {
        self.header[0] & KEY_PHASE
    }

    pub(crate) fn has_reserved_bits(&self) -> bool {
        let first = self.header[0];
        first & if first & LONG == 0 { 0x18 } else { 0x0c } != 0
    }

    /// Its frames, if it is authentic.
    pub(crate) fn open(self, key: &dyn PacketKey) -> Option<&'a [u8]> {
        let (text, tag) = self.rest.split_last_chunk_mut()?;
        key.open(self.number, self.header, text, tag)
            .then_some(text)
    }
}

/// The number nearest to `expected` that ends in the `len` bytes of `low` (appendix A.3).
fn expand(low: u64, len: usize, expected: u64) -> u64 {
    let window = 1 << (8 * len);
    let candidate = expected & !(window - 1) | low;
    if candidate + window / 2 <= expected && candidate < (1 << 62) - window {
        candidate + window
    } else if candidate > expected + window / 2 && candidate >= window {
        candidate - window
    } else {
        candidate
    }
}

#[inline(always)]
fn mask_first_byte(first: &mut u8, mask: Mask) {
    *first ^= mask[0] & if *first & LONG == 0 { 0x1f } else { 0x0f };
}

#[inline(always)]
fn mask_number(number: &mut [u8], [_, mask @ ..]: Mask) {
    for (place, mask) in mask.into_iter().enumerate() {
        if let Some(byte) = number.get_mut(place) {
            *byte ^= mask;
        }
    }
}

/// Fills `field`, which has one of the lengths that [`number_len`] gives, with the end of `number`.
#[inline(always)]
fn put_low_bytes(number: u64, mut field: &mut [u8]) {
    match field.len() {
        2 => field.put_u16(number as u16),
        _ => field.put_u32(number as u32),
    }
}

/// Appendix A.2, but never one byte, which a late packet could be misread by.
fn number_len(unacknowledged: u64) -> usize {
    if unacknowledged < 0x4000 { 2 } else { 4 }
}

pub(crate) fn short_header_len(destination: &ConnectionId, unacknowledged: u64) -> usize {
    1 + destination.len() + number_len(unacknowledged)
}

/// What goes into the header of a packet of ours.
pub(crate) struct HeaderFields<'a> {
    pub(crate) level: Level,
    pub(crate) destination: &'a ConnectionId,
    pub(crate) source: &'a ConnectionId,
    pub(crate) key_phase: u8,
    pub(crate) number: u64,
    /// The packets since the last that was acknowledged.
    pub(crate) unacknowledged: u64,
}

/// A packet that is being written, as places in its datagram.
#[derive(Clone, Copy)]
pub(crate) struct PacketBuilder {
    pub(crate) level: Level,
    pub(crate) number: u64,
    start: usize,
    number_at: usize,
    text_at: usize,
    text_end: usize,
}

impl PacketBuilder {
    /// Writes a header at `start`, behind which `datagram` has room for the longest and a tag.
    #[inline(always)]
    pub(crate) fn new(fields: &HeaderFields<'_>, datagram: &mut [u8], start: usize) -> Self {
        let number_len = number_len(fields.unacknowledged);
        let (datagram_len, low_bits) = (datagram.len(), number_len as u8 - 1);
        let mut out = &mut datagram[start..];
        if fields.level == Level::Data {
            out.put_u8(FIXED | fields.key_phase | low_bits);
            out.put_slice(fields.destination);
        } else {
            let is_initial = fields.level == Level::Initial;
            out.put_u8(LONG | FIXED | if is_initial { 0 } else { 0x20 } | low_bits);
            out.put_u32(VERSION);
            fields.destination.put(&mut out);
            fields.source.put(&mut out);
            // An Initial's empty token, and room for the length.
            out.put_bytes(0, usize::from(is_initial) + 2);
        }
        let number_at = datagram_len - out.len();
        put_low_bytes(fields.number, &mut out[..number_len]);
        Self {
            level: fields.level,
            number: fields.number,
            start,
            number_at,
            text_at: number_at + number_len,
            text_end: number_at + number_len,
        }
    }

    /// Lets `fill` append frames, up to the end of `datagram`.
    #[inline(always)]
    pub(crate) fn write<T>(
        &mut self,
        datagram: &mut [u8],
        fill: impl FnOnce(&mut &mut [u8]) -> T,
    ) -> T {
        let limit = datagram.len() - TAG_LEN;
        let mut out = &mut datagram[self.text_end..limit];
        let result = fill(&mut out);
        // There must be enough to take a sample from.
        if (self.text_at + 1..self.number_at + SAMPLE_OFFSET).contains(&(limit - out.len())) {
            out.put_u8(0);
        }
        self.text_end = limit - out.len();
        result
    }

    pub(crate) fn pad(&mut self, datagram: &mut [u8]) {
        if self.end() < datagram.len() {
            self.write(datagram, |out| out.put_bytes(0, out.len()));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text_end == self.text_at
    }

    /// Where it ends, with its tag.
    pub(crate) fn end(&self) -> usize {
        self.text_end + TAG_LEN
    }

    pub(crate) fn len(&self) -> usize {
        self.end() - self.start
    }

    /// It must not be empty.
    #[inline(always)]
    pub(crate) fn seal(&self, datagram: &mut [u8], key: &dyn PacketKey) {
        if self.level != Level::Data {
            let len = 1 << 14 | (self.end() - self.number_at) as u16;
            datagram[self.number_at - 2..self.number_at].copy_from_slice(&len.to_be_bytes());
        }
        let packet = &mut datagram[self.start..self.end()];
        let (header, rest) = packet.split_at_mut(self.text_at - self.start);
        let (text, tag_room) = rest.split_at_mut(self.text_end - self.text_at);
        let sample_at = self.number_at + SAMPLE_OFFSET - self.text_at;
        let (tag, mask) = key.seal(self.number, header, text, sample_at);
        tag_room.copy_from_slice(&tag);
        mask_first_byte(&mut header[0], mask);
        mask_number(&mut header[self.number_at - self.start..], mask);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_expands_to_the_nearest() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..10_000 {
            let len = random.usize(1..=4);
            let (window, scale) = (1u64 << (8 * len), random.u32(1..40));
            let expected = random.u64(..1 << scale);
            let number =
                random.u64((expected + 1).saturating_sub(window / 2)..=expected + window / 2);
            assert_eq!(expand(number % window, len, expected), number);
        }
    }
}
