//! The quick way for a download: a run of full packets, each with nothing but the next bytes of one
//! stream. What to send is decided once for them all.

use super::Connection;
use super::fill::Filled;
use crate::crypto::{Level, TAG_LEN};
use crate::packet::short_header_len;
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
            || space.received.has_news
            || space.has_tls_to_send()
            || self.has_own_frames()
        {
            return 0;
        }
        let (most, id) = (
            buffer.len().min(self.recovery.room()) / datagram_len,
            self.paths.current.id.id,
        );
        let header_len = short_header_len(&id, space.ledger.unacknowledged());
        if header_len != short_header_len(&id, space.ledger.unacknowledged() + most as u64) {
            return 0;
        }
        let text = header_len..datagram_len - TAG_LEN;
        let Some(run) = self.streams.put_run(
            &mut buffer[..most * datagram_len],
            datagram_len,
            text.clone(),
        ) else {
            return 0;
        };
        let buffer = &mut buffer[..run.count * datagram_len];
        for (place, datagram) in buffer.chunks_exact_mut(datagram_len).enumerate() {
            let mut packet = Filled {
                draft: self.draft(Level::Data, &id, datagram, 0),
                is_eliciting: true,
                is_mtu_probe: false,
            };
            packet.draft.adopt(text.clone());
            self.spaces[Level::Data].ledger.carry(run.frame(place));
            self.finish(&packet, datagram, now);
        }
        buffer.len()
    }
}
