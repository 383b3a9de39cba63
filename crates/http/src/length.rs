//! Holds a body to what its head has promised, in any version of HTTP.

use crate::websocket::Tunnel;
use crate::{Fields, Piece, Response};

/// What a `content-length` still promises, if there was one.
#[derive(Clone, Copy, Default)]
pub(crate) struct RemainingLength(pub(crate) Option<u64>);

impl RemainingLength {
    /// Counts `len` more bytes, and returns whether the body can still have its length.
    pub(crate) fn take(&mut self, len: usize, is_last: bool) -> bool {
        let Some(left) = &mut self.0 else {
            return true;
        };
        let after = left.checked_sub(len as u64);
        *left = after.unwrap_or(0);
        after.is_some_and(|left| left == 0 || !is_last)
    }

    /// An HTTP/1 backend acts once it has the announced bytes, and an HTTP/2 or 3 client may yet
    /// send too many, or cancel. So from then on the last byte waits for the end of the stream.
    pub(crate) fn is_reached(self) -> bool {
        self.0 == Some(0)
    }
}

/// What every server does to a final response.
#[derive(Default)]
pub(crate) struct ResponseCheck {
    pub(crate) is_head: bool,
    pub(crate) tunnel: Tunnel,
    pub(crate) has_body: bool,
    pub(crate) remaining: RemainingLength,
}

impl ResponseCheck {
    pub(crate) fn begin(&mut self, response: &mut Response) {
        response.add_missing_date();
        self.has_body = response.status == 101 || response.has_body(self.is_head);
        self.tunnel.answer(response);
        self.remaining = RemainingLength(response.length.filter(|_| self.has_body));
    }

    /// Empties `piece` where no body is allowed, as for HEAD.
    pub(crate) fn strip(&self, piece: &mut Piece) {
        if !self.has_body {
            piece.data.clear();
            piece.end.iter_mut().for_each(|it| *it = Fields::default());
        }
    }

    /// Strips `piece`, and returns whether it fits the length, which not every client checks.
    pub(crate) fn admit(&mut self, piece: &mut Piece) -> bool {
        self.strip(piece);
        self.remaining.take(piece.data.len(), piece.end.is_some())
    }
}
