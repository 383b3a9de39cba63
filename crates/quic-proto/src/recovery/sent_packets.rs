//! The packets of one level that await an acknowledgement, and what each carried.
//!
//! Packets and their frames are two queues, so a packet costs no allocation and no search. A run of
//! packets that differ only in their place in a stream is one entry, with a bit for each.

use super::DeliveryState;
use super::sent_frame::{SentFrame, StreamRange};
use crate::error::{Result, violation};
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

/// There may be one entry and four frames for so many bytes of the send buffer. Beyond those nothing
/// new is sent, however small the packets are.
const BYTES_PER_ENTRY: u64 = 1024;

/// The packets in one entry.
pub(crate) const MAX_RUN: usize = u64::BITS as usize;

/// Packets that must be acknowledged: one, or a run of equal ones whose numbers follow each other.
#[derive(Clone, Copy)]
pub(crate) struct SentPacket {
    /// Of the first.
    pub(crate) number: u64,
    pub(crate) count: u8,
    pub(crate) time: Instant,
    /// Of each.
    pub(crate) len: u16,
    /// With ECT(0).
    pub(crate) is_marked: bool,
    pub(crate) is_mtu_probe: bool,
    /// As of the last.
    pub(crate) delivery: DeliveryState,
}

impl SentPacket {
    pub(crate) fn last_number(&self) -> u64 {
        self.number + u64::from(self.count) - 1
    }

    pub(crate) fn bytes(&self) -> usize {
        usize::from(self.count) * usize::from(self.len)
    }
}

struct SentEntry {
    packets: SentPacket,
    /// Its first frame's place among all that have ever been recorded. A run has one frame: that of
    /// its first packet.
    first_frame: usize,
    frames: u16,
    /// The packets at its start that [`SentPackets::detect_losses`] is done with.
    passed: u8,
    /// A bit for each packet that is neither acknowledged nor lost, from the lowest on.
    in_flight: u64,
}

/// The frames of some packets of one entry. Those of a run come as one.
pub(crate) struct SentFrames<'a> {
    of_first: std::collections::vec_deque::Iter<'a, SentFrame>,
    places: Range<u32>,
}

impl Iterator for SentFrames<'_> {
    type Item = SentFrame;

    #[inline(always)]
    fn next(&mut self) -> Option<SentFrame> {
        let mut frame = *self.of_first.next()?;
        if let SentFrame::Stream(StreamRange { offset, len, .. }) = &mut frame {
            *offset += u64::from(self.places.start * *len);
            *len *= self.places.len() as u32;
        }
        Some(frame)
    }
}

#[derive(Default)]
pub(crate) struct SentPackets {
    /// The first always has a packet in flight.
    entries: VecDeque<SentEntry>,
    frames: VecDeque<SentFrame>,
    /// The frames that have left the queue.
    frames_gone: usize,
    /// Those at its end whose packet is still being written.
    open_frames: u16,
    pub(crate) next_number: u64,
    pub(crate) largest_acked: Option<u64>,
    /// The last number that was left out.
    skipped: Option<u64>,
    /// When the next packet counts as lost.
    pub(crate) loss_time: Option<Instant>,
    /// The client's ECN counts.
    pub(crate) marks: [u64; 3],
}

impl SentPackets {
    pub(crate) fn has_room(&self, send_buffer: u64) -> bool {
        let most = (send_buffer / BYTES_PER_ENTRY) as usize;
        self.entries.len() < most && self.frames.len() < 4 * most
    }

    /// The packets since the last that was acknowledged.
    pub(crate) fn unacknowledged(&self) -> u64 {
        self.next_number - self.largest_acked.unwrap_or(0)
    }

    /// When the latest packet was sent, if any is in flight.
    pub(crate) fn last_sent(&self) -> Option<Instant> {
        self.entries.back().map(|entry| entry.packets.time)
    }

    /// Leaves a number out, to catch a client that acknowledges what it has not had (RFC 9000,
    /// section 21.4).
    pub(crate) fn skip_number(&mut self) {
        self.skipped = Some(self.next_number);
        self.next_number += 1;
    }

    /// Adds a frame to the packet, or the first of a run, that is [recorded](Self::record) next.
    #[inline(always)]
    pub(crate) fn push_frame(&mut self, frame: SentFrame) {
        self.frames.push_back(frame);
        self.open_frames += 1;
    }

    pub(crate) fn has_open_frames(&self) -> bool {
        self.open_frames > 0
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, packets: SentPacket) {
        let frames = std::mem::take(&mut self.open_frames);
        self.entries.push_back(SentEntry {
            packets,
            first_frame: self.frames_gone + self.frames.len() - usize::from(frames),
            frames,
            passed: 0,
            in_flight: bits_below(packets.count.into()),
        });
    }

    /// Shows `on_acked` the packets in `range` that were in flight.
    #[inline]
    pub(crate) fn acknowledge(
        &mut self,
        range: Range<u64>,
        mut on_acked: impl FnMut(&SentPacket, SentFrames<'_>),
    ) -> Result<()> {
        if range.end > self.next_number || self.skipped.is_some_and(|it| range.contains(&it)) {
            return violation("a packet is acknowledged that was never sent");
        }
        self.largest_acked = self.largest_acked.max(Some(range.end - 1));
        let entries = &mut self.entries;
        let first = entries.partition_point(|it| it.packets.last_number() < range.start);
        for entry in entries.range_mut(first..) {
            if entry.packets.number >= range.end {
                break;
            }
            let mut news = entry.in_flight & entry.below(range.end) & !entry.below(range.start);
            entry.in_flight ^= news;
            while news != 0 {
                let start = news.trailing_zeros();
                let end = start + (news >> start).trailing_ones();
                let (packets, frames) = entry.part(start..end, &self.frames, self.frames_gone);
                on_acked(&packets, frames);
                news &= !bits_below(end.into());
            }
        }
        Ok(())
    }

    /// Removes what is acknowledged, or lost by these thresholds (RFC 9002, section 6.1). `lose` is
    /// shown one packet at a time, and told whether one since the last has come through.
    pub(crate) fn detect_losses(
        &mut self,
        now: Instant,
        (packets, delay): (u64, Duration),
        mut lose: impl FnMut(&SentPacket, SentFrames<'_>, bool),
    ) {
        let largest = self.largest_acked.unwrap_or(0);
        let (mut settled, mut follows_success) = (0, false);
        self.loss_time = None;
        'entries: for entry in &mut self.entries {
            while entry.in_flight != 0 {
                let place = entry.in_flight.trailing_zeros();
                let (packet, frames) = entry.part(place..place + 1, &self.frames, self.frames_gone);
                follows_success |= std::mem::replace(&mut entry.passed, place as u8) < place as u8;
                if packet.number >= largest {
                    break 'entries;
                }
                if packet.number + packets > largest && packet.time + delay > now {
                    self.loss_time = Some(packet.time + delay);
                    break 'entries;
                }
                lose(&packet, frames, std::mem::take(&mut follows_success));
                entry.in_flight ^= 1 << place;
                entry.passed += 1;
            }
            follows_success |= entry.passed < entry.packets.count;
            settled += 1;
        }
        self.forget(settled);
    }

    /// The frames of each packet in flight, from the oldest on.
    pub(crate) fn in_flight(&self) -> impl Iterator<Item = SentFrames<'_>> {
        self.entries.iter().flat_map(move |entry| {
            let places = 0..u32::from(entry.packets.count);
            let places = places.filter(move |place| entry.in_flight >> place & 1 == 1);
            places.map(move |place| {
                entry
                    .part(place..place + 1, &self.frames, self.frames_gone)
                    .1
            })
        })
    }

    pub(crate) fn bytes_in_flight(&self) -> usize {
        let bytes =
            |it: &SentEntry| it.in_flight.count_ones() as usize * usize::from(it.packets.len);
        self.entries.iter().map(bytes).sum()
    }

    /// Gives up on all packets in flight.
    pub(crate) fn clear(&mut self) {
        self.forget(self.entries.len());
        self.loss_time = None;
    }

    /// Frees its room if it holds nothing.
    pub(crate) fn trim(&mut self) {
        if self.entries.is_empty() {
            (self.entries, self.frames) = Default::default();
        }
    }

    fn forget(&mut self, count: usize) {
        let last = self.entries.drain(..count).next_back();
        let frames = last.map_or(0, |entry| entry.frames(self.frames_gone).end);
        self.frames.drain(..frames);
        self.frames_gone += frames;
    }
}

impl SentEntry {
    /// The bits of all numbers less than `number`, even those beyond its last packet.
    #[inline(always)]
    fn below(&self, number: u64) -> u64 {
        bits_below(number.saturating_sub(self.packets.number))
    }

    /// Its packets at `places`, and their frames.
    #[inline(always)]
    fn part<'a>(
        &self,
        places: Range<u32>,
        frames: &'a VecDeque<SentFrame>,
        gone: usize,
    ) -> (SentPacket, SentFrames<'a>) {
        let mut packets = SentPacket {
            number: self.packets.number + u64::from(places.start),
            count: places.len() as u8,
            ..self.packets
        };
        let later = u32::from(self.packets.count) - places.end;
        packets.delivery.in_flight -= later * u32::from(packets.len);
        let of_first = frames.range(self.frames(gone));
        (packets, SentFrames { of_first, places })
    }

    fn frames(&self, gone: usize) -> Range<usize> {
        let start = self.first_frame - gone;
        start..start + usize::from(self.frames)
    }
}

#[inline(always)]
fn bits_below(place: u64) -> u64 {
    !u64::MAX.unbounded_shl(place.min(u64::BITS.into()) as u32)
}

#[cfg(test)]
mod tests;
