//! The packets of one level that await an acknowledgement, and what each carried.
//!
//! Packets and their frames are two queues, so a packet costs no allocation and no search.

use crate::phases::Numbers;
use crate::streams::Notice;
use crate::{Fault, StreamId};
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

/// Beyond these nothing new is sent, however small the packets are.
const MOST_PACKETS: usize = 4096;
const MOST_FRAMES: usize = 4 * MOST_PACKETS;

/// A frame whose fate matters.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Carried {
    Stream {
        id: StreamId,
        offset: u64,
        len: u16,
        is_last: bool,
    },
    Notice(Notice),
    Crypto {
        offset: u64,
        len: u16,
    },
    /// With its largest number.
    Ack(u64),
    NewId(u32),
    RetireId(u64),
    HandshakeDone,
}

impl Carried {
    /// Grows by `next`, if both are parts of a stream and that one follows.
    #[inline(always)]
    pub(crate) fn absorb(&mut self, next: Self) -> bool {
        if let Self::Stream {
            id,
            offset,
            len,
            is_last,
        } = self
            && let Self::Stream {
                id: its_id,
                offset: its_offset,
                len: more,
                is_last: ends,
            } = next
            && (its_id, its_offset) == (*id, *offset + u64::from(*len))
            && let Some(sum) = len.checked_add(more)
        {
            (*len, *is_last) = (sum, *is_last || ends);
            return true;
        }
        false
    }
}

/// A packet that must be acknowledged.
pub(crate) struct Sent {
    pub(crate) number: u64,
    pub(crate) time: Instant,
    pub(crate) len: u16,
    /// With ECT(0).
    pub(crate) is_marked: bool,
    pub(crate) is_mtu_probe: bool,
}

struct Entry {
    packet: Sent,
    /// Its first frame's place among all that the ledger has ever held.
    first_frame: usize,
    frames: u16,
    is_acknowledged: bool,
}

/// The frames of one packet.
pub(crate) type Frames<'a> = std::collections::vec_deque::Iter<'a, Carried>;

#[derive(Default)]
pub(crate) struct Ledger {
    /// The first is never acknowledged.
    entries: VecDeque<Entry>,
    frames: VecDeque<Carried>,
    /// The frames that have left the queue.
    frames_gone: usize,
    /// Those at its end whose packet is still being written.
    frames_loose: u16,
    pub(crate) next_number: u64,
    pub(crate) largest_acknowledged: Option<u64>,
    /// The last number that was left out.
    skipped: Option<u64>,
    /// When the next packet counts as lost.
    pub(crate) loss_time: Option<Instant>,
    /// The client's ECN counts.
    pub(crate) marks: [u64; 3],
}

impl Ledger {
    pub(crate) fn has_room(&self) -> bool {
        self.entries.len() < MOST_PACKETS && self.frames.len() < MOST_FRAMES
    }

    /// The packets since the last that was acknowledged.
    pub(crate) fn unacknowledged(&self) -> u64 {
        self.next_number - self.largest_acknowledged.unwrap_or(0)
    }

    /// When the latest packet was sent, if any is in flight.
    pub(crate) fn last_sent(&self) -> Option<Instant> {
        self.entries.back().map(|entry| entry.packet.time)
    }

    pub(crate) fn numbers(&self, next_received: u64) -> Numbers {
        Numbers {
            next_sent: self.next_number,
            largest_acknowledged: self.largest_acknowledged,
            next_received,
        }
    }

    /// Leaves a number out, to catch a client that acknowledges what it has not had (RFC 9000,
    /// section 21.4).
    pub(crate) fn skip_number(&mut self) {
        self.skipped = Some(self.next_number);
        self.next_number += 1;
    }

    /// Adds a frame to the packet that is [recorded](Self::record) next.
    #[inline(always)]
    pub(crate) fn carry(&mut self, frame: Carried) {
        self.frames.push_back(frame);
        self.frames_loose += 1;
    }

    pub(crate) fn is_carrying(&self) -> bool {
        self.frames_loose > 0
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, packet: Sent) {
        let frames = std::mem::take(&mut self.frames_loose);
        self.entries.push_back(Entry {
            packet,
            first_frame: self.frames_gone + self.frames.len() - usize::from(frames),
            frames,
            is_acknowledged: false,
        });
    }

    /// Shows `settle` each packet in `range` that was not acknowledged before.
    #[inline]
    pub(crate) fn acknowledge(
        &mut self,
        range: Range<u64>,
        mut settle: impl FnMut(&Sent, Frames<'_>),
    ) -> Result<(), Fault> {
        if range.end > self.next_number || self.skipped.is_some_and(|it| range.contains(&it)) {
            return Err(Fault::violation(
                "a packet is acknowledged that was never sent",
            ));
        }
        self.largest_acknowledged = self.largest_acknowledged.max(Some(range.end - 1));
        let first = self
            .entries
            .partition_point(|it| it.packet.number < range.start);
        for entry in self.entries.range_mut(first..) {
            if entry.packet.number >= range.end {
                break;
            }
            if !std::mem::replace(&mut entry.is_acknowledged, true) {
                settle(
                    &entry.packet,
                    self.frames.range(entry.frames(self.frames_gone)),
                );
            }
        }
        Ok(())
    }

    /// Removes what is acknowledged, or lost by these thresholds (RFC 9002, section 6.1). `lose` is
    /// told whether a packet between this one and the last that it was shown has come through.
    pub(crate) fn find_losses(
        &mut self,
        now: Instant,
        (packets, delay): (u64, Duration),
        mut lose: impl FnMut(&Sent, Frames<'_>, bool),
    ) {
        let largest = self.largest_acknowledged.unwrap_or(0);
        let (mut settled, mut follows_success) = (0, false);
        self.loss_time = None;
        for entry in &self.entries {
            let Sent { number, time, .. } = entry.packet;
            if entry.is_acknowledged {
                follows_success = true;
            } else if number >= largest {
                break;
            } else if number + packets <= largest || time + delay <= now {
                let frames = self.frames.range(entry.frames(self.frames_gone));
                lose(&entry.packet, frames, std::mem::take(&mut follows_success));
            } else {
                self.loss_time = Some(time + delay);
                break;
            }
            settled += 1;
        }
        self.forget(settled);
    }

    /// The packets in flight, from the oldest on.
    pub(crate) fn in_flight(&self) -> impl Iterator<Item = (&Sent, Frames<'_>)> {
        let entries = self.entries.iter().filter(|entry| !entry.is_acknowledged);
        entries.map(|entry| {
            (
                &entry.packet,
                self.frames.range(entry.frames(self.frames_gone)),
            )
        })
    }

    pub(crate) fn bytes_in_flight(&self) -> usize {
        self.in_flight()
            .map(|(packet, _)| usize::from(packet.len))
            .sum()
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

impl Entry {
    fn frames(&self, gone: usize) -> Range<usize> {
        let start = self.first_frame - gone;
        start..start + usize::from(self.frames)
    }
}
