//! The quick way for a download: a run of full packets, each with nothing but the next bytes of one
//! stream. What to send is decided once for them all, and they are recorded as one entry.

use super::Connection;
use crate::crypto::{Level, PacketRun, TAG_LEN};
use crate::frame::{HAS_OFFSET, STREAM};
use crate::packet::short_header_len;
use crate::recovery::{MAX_RUN, SentFrame, StreamRange};
use crate::wire::put_varints;
use std::time::Instant;

impl Connection {
    /// Fills as many of the datagrams in `buffer` as it can that way, and returns their length.
    pub(super) fn put_run(
        &mut self,
        buffer: &mut [u8],
        datagram_len: usize,
        now: Instant,
    ) -> usize {
        let space = &self.spaces[Level::Data];
        if !self.is_steady()
            || space.received.has_new
            || space.has_tls_to_send()
            || self.has_own_frames()
        {
            return 0;
        }
        let most = MAX_RUN.min(buffer.len().min(self.recovery.room()) / datagram_len);
        let (id, unacknowledged) = (self.paths.current.id.id, space.sent.unacknowledged());
        let header_len = short_header_len(&id, unacknowledged);
        if most == 0 || header_len != short_header_len(&id, unacknowledged + most as u64) {
            return 0;
        }
        let mut first = self.builder(Level::Data, &id, buffer, 0);
        let text_len = datagram_len - header_len - TAG_LEN;
        let Some(frames) = self.streams.take_run(text_len, most) else {
            return 0;
        };
        let (count, space) = (frames.count, &mut self.spaces[Level::Data]);
        let datagrams = &mut buffer[..count * datagram_len];
        let StreamRange { id, offset, .. } = frames.first;
        let header = [STREAM | HAS_OFFSET, id.0, offset];
        first.write(datagrams, |out| put_varints(header, out));
        space.sent.push_frame(SentFrame::Stream(frames.first));
        let run = PacketRun::new(first, datagrams, datagram_len, offset, frames.source);
        space.seal_run(run);
        self.record(&first, count, datagram_len, false, now);
        count * datagram_len
    }
}
