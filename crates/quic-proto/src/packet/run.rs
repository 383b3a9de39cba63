//! Packets of one layout, which are sealed straight from the bytes of their stream.

use super::{Mask, PacketKey, TAG_LEN, Tag};
use super::{PacketBuilder, SAMPLE_OFFSET, mask_first_byte, mask_number, put_low_bytes};
use crate::wire::{put_varint, varint_len};
use std::ops::Range;

/// Room for a packet's header and its frame's.
const HEAD_LEN: usize = 48;

/// Packets that have their headers, and are yet to be [sealed](PacketKey::seal_run).
pub struct PacketRun<'a> {
    datagrams: &'a mut [u8],
    datagram_len: usize,
    first: PacketBuilder,
    /// The length of a frame's header.
    kept: usize,
    /// `kept` bytes that do not count, and then the data of all packets.
    source: &'a [u8],
}

/// One packet of a run. The first four fields are what [`PacketKey::seal`] takes.
#[allow(missing_docs)]
pub struct UnsealedPacket<'a> {
    pub number: u64,
    pub header: &'a [u8],
    pub text: &'a mut [u8],
    pub sample_at: usize,
    /// Only so many bytes at the start of `text` are in place.
    pub kept: usize,
    /// The text, but for its first `kept` bytes, which do not count.
    pub source: &'a [u8],
}

impl<'a> PacketRun<'a> {
    /// `datagrams` starts with `first`, which so far ends with its STREAM frame's offset, `start`.
    ///
    /// All headers are written first, since a cipher that read one at once would wait for that.
    pub(crate) fn new(
        first: PacketBuilder,
        datagrams: &'a mut [u8],
        datagram_len: usize,
        start: u64,
        source: &'a [u8],
    ) -> Self {
        let head: [u8; HEAD_LEN] = *datagrams.first_chunk().expect("a full datagram");
        let offset_at = first.text_end - varint_len(start);
        for (place, datagram) in (0..).zip(datagrams.chunks_exact_mut(datagram_len)) {
            datagram[..HEAD_LEN].copy_from_slice(&head);
            put_low_bytes(
                first.number + place,
                &mut datagram[first.number_at..first.text_at],
            );
            let offset = start + place * (datagram_len - first.end()) as u64;
            put_varint(offset, &mut &mut datagram[offset_at..first.text_end]);
        }
        Self {
            datagrams,
            datagram_len,
            first,
            kept: first.text_end - first.text_at,
            source,
        }
    }

    /// Those of its packets.
    pub fn numbers(&self) -> Range<u64> {
        self.first.number..self.first.number + (self.datagrams.len() / self.datagram_len) as u64
    }

    /// Has `seal` encrypt each packet, and puts its tag and its mask in place.
    #[inline(always)]
    pub fn seal_each(self, mut seal: impl FnMut(UnsealedPacket<'_>) -> (Tag, Mask)) {
        let numbers = self.numbers();
        let (first, kept, mut source) = (self.first, self.kept, self.source);
        let text_len = self.datagram_len - first.text_at - TAG_LEN;
        let sample_at = first.number_at + SAMPLE_OFFSET - first.text_at;
        let datagrams = self.datagrams.chunks_exact_mut(self.datagram_len);
        for (number, datagram) in numbers.zip(datagrams) {
            let (header, rest) = datagram.split_at_mut(first.text_at);
            let (text, tag_room) = rest.split_at_mut(text_len);
            let (tag, mask) = seal(UnsealedPacket {
                number,
                header,
                text,
                sample_at,
                kept,
                source: &source[..text_len],
            });
            tag_room[..TAG_LEN].copy_from_slice(&tag);
            mask_first_byte(&mut header[0], mask);
            mask_number(&mut header[first.number_at..], mask);
            source = &source[text_len - kept..];
        }
    }

    /// For a key that seals only in place.
    pub fn copy_and_seal(self, key: &(impl PacketKey + ?Sized)) {
        self.seal_each(|it| {
            it.text[it.kept..].copy_from_slice(&it.source[it.kept..]);
            key.seal(it.number, it.header, it.text, it.sample_at)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packet::{HeaderFields, Level};
    use crate::wire::put_varints;
    use crate::{ConnectionId, frame};
    use bytes::BufMut;
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    /// Its tag and its mask depend on all that it is given.
    struct Digest;

    impl PacketKey for Digest {
        fn seal(&self, number: u64, header: &[u8], text: &mut [u8], at: usize) -> (Tag, Mask) {
            let hash =
                BuildHasherDefault::<DefaultHasher>::new().hash_one((number, header, text, at));
            let tag = u128::from(hash).pow(2).to_le_bytes();
            (tag, *tag.first_chunk().unwrap())
        }

        fn mask(&self, _: &[u8; 16]) -> Option<Mask> {
            unreachable!("it only seals")
        }

        fn open(&self, _: u64, _: &[u8], _: &mut [u8], _: &Tag) -> bool {
            unreachable!("it only seals")
        }

        fn confidentiality_limit(&self) -> u64 {
            u64::MAX
        }

        fn integrity_limit(&self) -> u64 {
            u64::MAX
        }
    }

    #[test]
    fn a_run_has_the_bytes_of_packets_that_are_written_singly() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut source = vec![0; 64 * 9000];
        random.fill(&mut source);
        for _ in 0..300 {
            let id = ConnectionId::new(&source[..[0, 8, 20][random.usize(..3)]]).unwrap();
            let first_number = [0, 0xffe0, 0xffff_ffe0][random.usize(..3)];
            let unacknowledged = [0, 0x4000][random.usize(..2)];
            let fields = |place| HeaderFields {
                level: Level::Data,
                destination: &id,
                source: &id,
                key_phase: 0,
                number: first_number + place as u64,
                unacknowledged,
            };
            let stream = [0, 1 << 6, 1 << 14, 1 << 30][random.usize(..4)];
            let start = [1 << 14, 1 << 30][random.usize(..2)];
            let (len, count) = ([1200, 1472, 8972][random.usize(..3)], random.usize(1..=64));
            let kept = 1 + varint_len(stream) + varint_len(start);

            let (mut run, mut singly) = (vec![0xaa; count * len], vec![0x55; count * len]);
            let mut first = PacketBuilder::new(&fields(0), &mut run, 0);
            let each = len - first.end() - kept;
            let header = [frame::STREAM | frame::HAS_OFFSET, stream, start];
            first.write(&mut run, |out| put_varints(header, out));
            PacketRun::new(first, &mut run, len, start, &source).copy_and_seal(&Digest);
            for (place, datagram) in singly.chunks_mut(len).enumerate() {
                let mut builder = PacketBuilder::new(&fields(place), datagram, 0);
                builder.write(datagram, |out| {
                    let offset = start + (place * each) as u64;
                    put_varints([frame::STREAM | frame::HAS_OFFSET, stream, offset], out);
                    out.put_slice(&source[kept + place * each..][..each]);
                });
                builder.seal(datagram, &Digest);
            }
            assert!(run == singly, "{id:?}, stream {stream}, {count} of {len}");
        }
    }
}
