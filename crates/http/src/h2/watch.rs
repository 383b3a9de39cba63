//! Watches a client's frames on their way into the `h2` crate, for the two things that it does
//! not do: it drops PRIORITY_UPDATE, and takes any number of PING, SETTINGS and WINDOW_UPDATE
//! frames. No I/O.

use crate::allowance::{Allowance, Flood};
use crate::priority::Priority;
use tokio::time::Instant;

const PREFACE_LEN: usize = 24;
pub(super) const HEADER_LEN: usize = 9;
/// A stream's number and a priority field. Longer ones are ignored.
const MAX_UPDATE_LEN: usize = 128;

const DATA: u8 = 0x0;
const HEADERS: u8 = 0x1;
const WINDOW_UPDATE: u8 = 0x8;
const CONTINUATION: u8 = 0x9;
const PRIORITY_UPDATE: u8 = 0x10;
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;

/// A download needs WINDOW_UPDATE frames in proportion, so those are earned apart: one by each
/// request, and a pair, for the stream and the connection, by each frame of a response and by this
/// many of its bytes. They keep, since a client may read long after we wrote.
const BYTES_FOR_A_PAIR: usize = 512;

pub(super) struct Watch {
    header: [u8; HEADER_LEN],
    header_len: usize,
    /// Bytes still to come of the preface or of a frame's payload.
    left: usize,
    /// The payload so far, if the frame is a PRIORITY_UPDATE.
    update: Option<Vec<u8>>,
    is_last_of_head: bool,
    allowance: Allowance,
    /// The WINDOW_UPDATE frames that may come before they are paid for from the allowance.
    window_updates: u32,
    /// When the head that is now arriving began.
    pub(super) head_began: Option<Instant>,
    /// Streams and their new priorities, for the caller to take.
    pub(super) updates: Vec<(u32, Priority)>,
}

impl Watch {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            header: [0; HEADER_LEN],
            header_len: 0,
            left: PREFACE_LEN,
            update: None,
            is_last_of_head: false,
            allowance: Allowance::new(now),
            window_updates: 0,
            head_began: None,
            updates: Vec::new(),
        }
    }

    /// Looks at the next bytes from the client.
    pub(super) fn see(&mut self, mut bytes: &[u8], now: Instant) -> Result<(), Flood> {
        while !bytes.is_empty() {
            let wanted = if self.left > 0 {
                self.left
            } else {
                HEADER_LEN - self.header_len
            };
            let piece;
            (piece, bytes) = bytes.split_at(wanted.min(bytes.len()));
            if self.left > 0 {
                self.left -= piece.len();
                self.update
                    .iter_mut()
                    .for_each(|update| update.extend_from_slice(piece));
            } else {
                self.header[self.header_len..][..piece.len()].copy_from_slice(piece);
                self.header_len = (self.header_len + piece.len()) % HEADER_LEN;
                if self.header_len > 0 {
                    break;
                }
                self.begin_frame(now)?;
            }
            if self.left == 0 {
                self.end_frame();
            }
        }
        Ok(())
    }

    /// We have sent `frames` of responses, with `bytes` of data.
    pub(super) fn credit(&mut self, frames: u32, bytes: usize) {
        let pairs = frames.saturating_add((bytes / BYTES_FOR_A_PAIR) as u32);
        self.window_updates = self.window_updates.saturating_add(pairs.saturating_mul(2));
        self.allowance.credit(frames);
    }

    /// RFC 9113, section 4.1.
    fn begin_frame(&mut self, now: Instant) -> Result<(), Flood> {
        let [a, b, c, kind, flags, ..] = self.header;
        self.left = u32::from_be_bytes([0, a, b, c]) as usize;
        self.update = (kind == PRIORITY_UPDATE && self.left <= MAX_UPDATE_LEN).then(Vec::new);
        self.is_last_of_head = matches!(kind, HEADERS | CONTINUATION) && flags & END_HEADERS != 0;
        if kind == HEADERS {
            self.head_began = Some(now);
            self.window_updates = self.window_updates.saturating_add(1);
        }
        let is_free = match kind {
            DATA => self.left > 0 || flags & END_STREAM != 0,
            HEADERS => true,
            WINDOW_UPDATE if self.window_updates > 0 => {
                self.window_updates -= 1;
                true
            }
            _ => false,
        };
        if !is_free {
            self.allowance.spend(1, now)?;
        }
        Ok(())
    }

    fn end_frame(&mut self) {
        if std::mem::take(&mut self.is_last_of_head) {
            self.head_began = None;
        }
        // RFC 9218, section 7.1.
        if let Some((stream, field)) = self
            .update
            .take()
            .as_deref()
            .and_then(<[u8]>::split_first_chunk)
        {
            self.updates.push((
                u32::from_be_bytes(*stream) & (u32::MAX >> 1),
                Priority::parse(field),
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allowance::{ALLOWANCE, ALLOWANCE_A_SECOND};
    use std::time::Duration;

    const PING: u8 = 0x6;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        let len = (payload.len() as u32).to_be_bytes();
        [&len[1..], &[kind, flags, 0, 0, 0, 0], payload].concat()
    }

    #[test]
    fn updates_are_found_however_the_bytes_are_split() {
        let decoy = frame(PRIORITY_UPDATE, 0, b"\0\0\0\x09u=7");
        let bytes = [
            vec![0x10; PREFACE_LEN],
            frame(HEADERS, 0, b"abc"),
            frame(CONTINUATION, END_HEADERS, b""),
            frame(DATA, 0, &decoy),
            frame(PRIORITY_UPDATE, 0, b"\x80\0\0\x05u=1, i"),
            frame(PRIORITY_UPDATE, 0, b"\0\0"),
        ]
        .concat();
        for size in 1..bytes.len() {
            let mut watch = Watch::new(Instant::now());
            bytes
                .chunks(size)
                .for_each(|piece| watch.see(piece, Instant::now()).unwrap());
            assert_eq!(watch.updates, [(5, Priority::parse(b"u=1, i"))]);
            assert_eq!(watch.head_began, None);
        }
    }

    #[test]
    fn window_updates_are_earned_by_requests_frames_and_bytes() {
        let now = Instant::now();
        let updates = |count| frame(WINDOW_UPDATE, 0, &[0, 0, 0, 1]).repeat(count);
        let mut watch = Watch::new(now);
        let start = [vec![0; PREFACE_LEN], frame(HEADERS, END_HEADERS, b"")];
        watch.see(&start.concat(), now).unwrap();
        watch.credit(3, 5000 * BYTES_FOR_A_PAIR);
        let earned = 1 + 2 * (3 + 5000);
        assert_eq!(
            watch.see(&updates(earned + ALLOWANCE as usize), now),
            Ok(())
        );
        assert_eq!(watch.see(&updates(1), now), Err(Flood));
    }

    #[test]
    fn the_allowance_grows_back_with_time_and_with_responses() {
        let (start, pings) = (Instant::now(), |count| {
            frame(PING, 0, &[0; 8]).repeat(count as usize)
        });
        let mut watch = Watch::new(start);
        watch.see(&[0; PREFACE_LEN], start).unwrap();
        assert_eq!(watch.see(&pings(ALLOWANCE), start), Ok(()));
        watch.credit(5, 0);
        let later = start + Duration::from_secs(2);
        assert_eq!(watch.see(&pings(2 * ALLOWANCE_A_SECOND + 5), later), Ok(()));
        assert_eq!(watch.see(&pings(1), later), Err(Flood));
    }
}
