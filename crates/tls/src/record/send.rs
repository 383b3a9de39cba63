//! Seals our records: many at a time, around data that is read straight into place.

use super::keys::{Overhead, SealingKey};
use super::plaintext::Plaintext;
use super::sizes::RecordSizer;
use super::{
    ALERT, APPLICATION_DATA, Alert, CLOSE_NOTIFY, FATAL, HANDSHAKE, KEY_UPDATE, RecordLayer,
    WARNING,
};
use crate::Version;
use std::io::{IoSlice, IoSliceMut};
use std::time::Instant;

/// The least room that sealing needs: a reply, and then an alert or some data.
pub const MIN_SEAL_BUFFER: usize = 128;
/// The most records in one call.
const MAX_RECORDS: usize = 32;
/// A key is replaced while it still has room for this much: more than one call can seal.
pub(super) const RESERVE_BLOCKS: u64 = 1 << 16;

/// Nothing more can be sealed: we have closed, or a TLS 1.2 key has reached its usage limit.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the connection's key can seal no more")]
pub struct Ended;

impl RecordLayer {
    /// Whether [`Self::seal`] has something to send even if there is no data.
    pub fn owes_reply(&self) -> bool {
        self.owes_reply && self.sealing.is_some()
    }

    /// Lays records out in `buffer`, and has `fill` write data into their contents, in order, and
    /// say how much. Returns the finished records, which are contiguous.
    pub fn seal<'a>(
        &mut self,
        buffer: &'a mut [u8],
        now: Instant,
        fill: impl FnOnce(&mut [IoSliceMut<'_>]) -> usize,
    ) -> Result<&'a [u8], Ended> {
        let mut end = self.seal_reply(buffer).ok_or(Ended)?;
        let key = self.sealing.as_mut().ok_or(Ended)?;
        let overhead = key.overhead();
        let sizer = self.sizes.at(now);

        let mut contents = [(); MAX_RECORDS].map(|()| IoSliceMut::new(&mut []));
        let (mut rest, mut count) = (&mut buffer[end..], 0);
        for len in content_lengths(sizer, overhead, rest.len()) {
            let (record, after) = rest.split_at_mut(overhead.total() + len);
            contents[count] = IoSliceMut::new(&mut record[overhead.before..][..len]);
            (rest, count) = (after, count + 1);
        }
        let mut left = fill(&mut contents[..count]);

        for room in content_lengths(sizer, overhead, buffer.len() - end) {
            let len = room.min(left);
            if len == 0 {
                break;
            }
            let record = &mut buffer[end..][..overhead.total() + len];
            key.seal(APPLICATION_DATA, &[], record).ok_or(Ended)?;
            (end, left) = (end + record.len(), left - len);
            self.sizes.add(len, now);
        }
        Ok(&buffer[..end])
    }

    /// Like [`Self::seal`], for as much of `data` as fits. Also returns how much that was.
    pub fn seal_copy<'a>(
        &mut self,
        buffer: &'a mut [u8],
        now: Instant,
        data: &[IoSlice<'_>],
    ) -> Result<(&'a [u8], usize), Ended> {
        let mut end = self.seal_reply(buffer).ok_or(Ended)?;
        let key = self.sealing.as_mut().ok_or(Ended)?;
        let overhead = key.overhead();
        let (mut data, mut taken) = (Plaintext::new(data), 0);
        for room in content_lengths(self.sizes.at(now), overhead, buffer.len() - end) {
            let start = data.take_uncopied(room);
            let record = &mut buffer[end..][..overhead.total() + room];
            let rest = &mut record[overhead.before..][..room][start.len()..];
            let len = start.len() + data.copy_into(rest);
            if len == 0 {
                break;
            }
            let record = &mut record[..overhead.total() + len];
            key.seal(APPLICATION_DATA, start, record).ok_or(Ended)?;
            (end, taken) = (end + record.len(), taken + len);
            self.sizes.add(len, now);
        }
        Ok((&buffer[..end], taken))
    }

    /// A record with no data, which the peer's application never sees (RFC 8446, section 5.4).
    pub fn seal_empty<'a>(&mut self, buffer: &'a mut [u8; MIN_SEAL_BUFFER]) -> &'a [u8] {
        let len = self.seal_control(APPLICATION_DATA, &[], buffer);
        &buffer[..len.unwrap_or(0)]
    }

    /// Ends our direction with `close_notify`, or with a fatal `alert`. Returns the record, which
    /// is empty if the direction has ended before.
    pub fn close<'a>(
        &mut self,
        alert: Option<Alert>,
        buffer: &'a mut [u8; MIN_SEAL_BUFFER],
    ) -> &'a [u8] {
        let content = alert.map_or([WARNING, CLOSE_NOTIFY], |alert| [FATAL, alert as u8]);
        let len = self.seal_control(ALERT, &content, buffer).unwrap_or(0);
        self.sealing = None;
        &buffer[..len]
    }

    /// Seals what must go before more data, and returns its length.
    fn seal_reply(&mut self, buffer: &mut [u8]) -> Option<usize> {
        const NO_RENEGOTIATION: u8 = 100;
        const UPDATE_NOT_REQUESTED: u8 = 0;
        let is_worn = self.sealing.as_ref()?.blocks_left < RESERVE_BLOCKS;
        match (
            self.is_tls13(),
            is_worn,
            std::mem::take(&mut self.owes_reply),
        ) {
            (_, false, false) => Some(0),
            (false, true, _) => None,
            (false, false, true) => self.seal_control(ALERT, &[WARNING, NO_RENEGOTIATION], buffer),
            (true, ..) => {
                let len = self.seal_control(
                    HANDSHAKE,
                    &[KEY_UPDATE, 0, 0, 1, UPDATE_NOT_REQUESTED],
                    buffer,
                )?;
                self.sealing = None;
                let secrets = self.schedule.as_mut()?.update_tx_secret().ok()?;
                self.sealing = SealingKey::new(Version::Tls13, self.ciphers, secrets);
                Some(len)
            }
        }
    }

    fn seal_control(&mut self, kind: u8, content: &[u8], buffer: &mut [u8]) -> Option<usize> {
        let key = self.sealing.as_mut()?;
        let overhead = key.overhead();
        let record = buffer.get_mut(..overhead.total() + content.len())?;
        record[overhead.before..][..content.len()].copy_from_slice(content);
        key.seal(kind, &[], record).map(|()| record.len())
    }
}

/// The room for content in each of the records that fit into `room` bytes.
fn content_lengths(
    mut sizer: RecordSizer,
    overhead: Overhead,
    mut room: usize,
) -> impl Iterator<Item = usize> {
    (0..MAX_RECORDS).map_while(move |position| {
        let wanted = sizer.next_content_len(overhead.total());
        // Only a lone record is cut down to fit.
        let len = wanted.min(room.checked_sub(overhead.total())?);
        room -= overhead.total() + len;
        (len == wanted || (position == 0 && len > 0)).then_some(len)
    })
}
