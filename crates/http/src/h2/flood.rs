//! What a client may send that carries no request and no data, beside the [`FloodLimit`].

use crate::flood::{Flood, FloodLimit};
use tokio::time::Instant;

/// A download needs WINDOW_UPDATE frames in proportion, so those are earned apart: one by each
/// request, and a pair, for the stream and the connection, by each frame of a response and by this
/// many of its bytes. They keep, since a client may read long after we wrote.
const BYTES_FOR_A_PAIR: usize = 512;

pub(super) struct FloodGuard {
    flood_limit: FloodLimit,
    window_updates: u32,
    /// The data that may still be on its way to streams that we have reset.
    late_bytes: u32,
}

impl FloodGuard {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            flood_limit: FloodLimit::new(now),
            window_updates: 0,
            late_bytes: 0,
        }
    }

    pub(super) fn note_request(&mut self) {
        self.window_updates = self.window_updates.saturating_add(1);
    }

    /// We have sent `frames` of responses, with `bytes` of data.
    pub(super) fn note_sent(&mut self, frames: usize, bytes: usize) {
        let pairs = (frames + bytes / BYTES_FOR_A_PAIR) as u32;
        self.window_updates = self.window_updates.saturating_add(pairs.saturating_mul(2));
        self.flood_limit.credit(frames as u32);
    }

    /// We have reset a stream that had this window.
    pub(super) fn note_reset(&mut self, window: u32) {
        self.late_bytes = self.late_bytes.saturating_add(window);
    }

    pub(super) fn spend(&mut self, frames: usize) -> Result<(), Flood> {
        self.flood_limit.spend(frames as u32)
    }

    pub(super) fn spend_on_window_update(&mut self) -> Result<(), Flood> {
        match self.window_updates.checked_sub(1) {
            Some(left) => self.window_updates = left,
            None => self.spend(1)?,
        }
        Ok(())
    }

    pub(super) fn spend_on_late_data(&mut self, len: usize) -> Result<(), Flood> {
        match self.late_bytes.checked_sub(len as u32).filter(|_| len > 0) {
            Some(left) => self.late_bytes = left,
            None => self.spend(1)?,
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flood::{BURST, RATE};
    use std::time::Duration;

    fn count(mut spend: impl FnMut() -> Result<(), Flood>) -> u32 {
        std::iter::from_fn(|| spend().ok()).count() as u32
    }

    #[tokio::test(start_paused = true)]
    async fn window_updates_are_earned_by_requests_frames_and_bytes() {
        let mut guard = FloodGuard::new(Instant::now());
        guard.note_request();
        guard.note_sent(3, 5000 * BYTES_FOR_A_PAIR);
        let earned = 1 + 2 * (3 + 5000);
        assert_eq!(count(|| guard.spend_on_window_update()), earned + BURST);
    }

    #[tokio::test(start_paused = true)]
    async fn the_limit_grows_back_with_time_and_with_responses() {
        let mut guard = FloodGuard::new(Instant::now());
        assert_eq!(count(|| guard.spend(1)), BURST);
        guard.note_sent(5, 0);
        tokio::time::advance(Duration::from_secs(2)).await;
        assert_eq!(count(|| guard.spend(1)), 2 * RATE + 5);
    }
}
