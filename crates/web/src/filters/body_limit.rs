//! `max_body_bytes`, for a body with no length that could be checked in advance.

use super::Filter;
use manyshake_http::{Error, Piece, Response};
use manyshake_metrics::{Event, Metrics};

pub struct BodyLimit<'a> {
    pub metrics: &'a Metrics,
    /// The bytes that the client may still send.
    pub remaining: u64,
}

impl Filter for BodyLimit<'_> {
    fn response_head(&mut self, response: &mut Response) {
        // What follows is a tunnel, and no body.
        if response.status == 101 {
            self.remaining = u64::MAX;
        }
    }

    fn request_body(&mut self, piece: &mut Piece) -> Result<(), Error> {
        let Some(remaining) = self.remaining.checked_sub(piece.data.len() as u64) else {
            self.metrics.count(Event::RefusedBody);
            return Err(Error::BodyTooLarge);
        };
        self.remaining = remaining;
        Ok(())
    }
}
