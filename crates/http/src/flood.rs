//! Bounds the frames that carry no request and no data, which cost a client less than they do us.

use tokio::time::Instant;

/// This many at once, then this many a second, and one more for each frame of a response.
pub(crate) const BURST: u32 = 1000;
pub(crate) const RATE: u32 = 100;

/// The client has run out of its limit.
#[derive(Debug, PartialEq)]
pub(crate) struct Flood;

pub(crate) struct FloodLimit {
    left: u32,
    refilled: Instant,
}

impl FloodLimit {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            left: BURST,
            refilled: now,
        }
    }

    /// We have sent `frames` of responses, which a client may well acknowledge with a PING.
    pub(crate) fn credit(&mut self, frames: u32) {
        self.left = self.left.saturating_add(frames).min(BURST);
    }

    pub(crate) fn spend(&mut self, frames: u32) -> Result<(), Flood> {
        let now = Instant::now();
        let seconds = u32::try_from((now - self.refilled).as_secs()).unwrap_or(u32::MAX);
        if seconds > 0 {
            self.credit(seconds.saturating_mul(RATE));
            self.refilled = now;
        }
        self.left = self.left.checked_sub(frames).ok_or(Flood)?;
        Ok(())
    }
}
