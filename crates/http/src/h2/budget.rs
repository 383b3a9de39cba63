//! What a client may send that carries no request and no data, beside the [`Allowance`].

use super::STREAM_WINDOW;
use crate::allowance::{Allowance, Flood};
use tokio::time::Instant;

/// A download needs WINDOW_UPDATE frames in proportion, so those are earned apart: one by each
/// request, and a pair, for the stream and the connection, by each frame of a response and by this
/// many of its bytes. They keep, since a client may read long after we wrote.
const BYTES_FOR_A_PAIR: usize = 512;

pub(super) struct Budget {
    allowance: Allowance,
    window_updates: u32,
    /// The data that may still be on its way to streams that we have reset.
    strays: u32,
}

impl Budget {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            allowance: Allowance::new(now),
            window_updates: 0,
            strays: 0,
        }
    }

    pub(super) fn note_request(&mut self) {
        self.window_updates = self.window_updates.saturating_add(1);
    }

    /// We have sent `frames` of responses, with `bytes` of data.
    pub(super) fn note_sent(&mut self, frames: usize, bytes: usize) {
        let pairs = (frames + bytes / BYTES_FOR_A_PAIR) as u32;
        self.window_updates = self.window_updates.saturating_add(pairs.saturating_mul(2));
        self.allowance.credit(frames as u32);
    }

    pub(super) fn note_reset(&mut self) {
        self.strays = self.strays.saturating_add(STREAM_WINDOW);
    }

    pub(super) fn spend(&mut self, frames: usize) -> Result<(), Flood> {
        self.allowance.spend(frames as u32, Instant::now())
    }

    pub(super) fn spend_on_window_update(&mut self) -> Result<(), Flood> {
        match self.window_updates.checked_sub(1) {
            Some(left) => self.window_updates = left,
            None => self.spend(1)?,
        }
        Ok(())
    }

    pub(super) fn spend_on_stray(&mut self, len: usize) -> Result<(), Flood> {
        match self.strays.checked_sub(len as u32).filter(|_| len > 0) {
            Some(left) => self.strays = left,
            None => self.spend(1)?,
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allowance::{ALLOWANCE, ALLOWANCE_A_SECOND};
    use std::time::Duration;

    fn count(mut spend: impl FnMut() -> Result<(), Flood>) -> u32 {
        std::iter::from_fn(|| spend().ok()).count() as u32
    }

    #[tokio::test(start_paused = true)]
    async fn window_updates_are_earned_by_requests_frames_and_bytes() {
        let mut budget = Budget::new(Instant::now());
        budget.note_request();
        budget.note_sent(3, 5000 * BYTES_FOR_A_PAIR);
        let earned = 1 + 2 * (3 + 5000);
        assert_eq!(
            count(|| budget.spend_on_window_update()),
            earned + ALLOWANCE
        );
    }

    #[tokio::test(start_paused = true)]
    async fn the_allowance_grows_back_with_time_and_with_responses() {
        let mut budget = Budget::new(Instant::now());
        assert_eq!(count(|| budget.spend(1)), ALLOWANCE);
        budget.note_sent(5, 0);
        tokio::time::advance(Duration::from_secs(2)).await;
        assert_eq!(count(|| budget.spend(1)), 2 * ALLOWANCE_A_SECOND + 5);
    }
}
