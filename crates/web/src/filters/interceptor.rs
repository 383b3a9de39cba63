//! What sees a handler's response before the other filters, and may keep it from the client.

use crate::script::ResponseScript;
use manyshake_http::{Cause, Error, Fields, Piece, Request, Response};

/// Of a withheld body. Up to here it is read, so that its connection can be used again.
const MAX_DROPPED_BYTES: usize = 64 << 10;
/// Of a response with `X-Accel-Redirect`, as in nginx. Its validators and `Accept-Ranges` would be
/// those of another body.
const KEPT: [&str; 4] = [
    "Content-Type",
    "Content-Disposition",
    "Cache-Control",
    "Expires",
];

/// Few requests have one.
#[derive(Default)]
pub struct Interceptor {
    /// Added to the final response, whatever it is.
    cookies: Fields,
    /// From a backend that has redirected the request, in place of those of its new response.
    kept: Fields,
    /// The request before its handler has changed it, if `X-Accel-Redirect` is to be obeyed.
    pub redirectable: Option<Box<Request>>,
    /// Those so far. After one, the request has no body.
    pub redirects: u8,
    pub script: Option<Box<ResponseScript>>,
    /// A refusal that comes earlier is not the script's to see.
    pub is_at_handler: bool,
    withheld: Option<Withheld>,
    dropped_bytes: usize,
    has_dropped_all: bool,
    /// The client has been given a 101.
    is_tunnel: bool,
}

/// Why the client has not been given the handler's response.
pub enum Withheld {
    /// With the value of `X-Accel-Redirect`.
    Redirect(Vec<u8>, Box<Request>),
    /// `on_response` has failed.
    Failure(Cause),
    /// `on_response` has given it this head, which allows no body.
    Bodiless(Box<Response>),
}

impl Interceptor {
    pub fn add_cookie(&mut self, cookie: &[u8]) {
        self.cookies.push("Set-Cookie", cookie);
    }

    /// Once the handler has returned. Whatever is sent next goes to the client.
    pub fn take_withheld(&mut self) -> Option<Withheld> {
        (self.redirectable, self.script, self.is_at_handler) = (None, None, false);
        (self.dropped_bytes, self.has_dropped_all) = (0, false);
        self.withheld.take()
    }

    /// Returns whether `response` goes on.
    pub(super) fn passes_head(&mut self, response: &mut Response) -> bool {
        if response.is_interim() {
            return true;
        }
        if let Some(request) = self.redirectable.take().filter(|_| response.status != 101)
            && let Some(target) = response.fields.get("x-accel-redirect")
        {
            self.withheld = Some(Withheld::Redirect(target.into(), request));
            (response.fields.values("set-cookie")).for_each(|it| self.add_cookie(it));
            replace(&mut self.kept, &response.fields);
            return false;
        }
        // An error's body is not the download that they describe.
        if matches!(response.status, 200..300 | 304) {
            replace(&mut response.fields, &self.kept);
        }
        let script = self.script.take_if(|_| self.is_at_handler);
        let had_body = response.has_body(false);
        if let Some(Err(cause)) = script.map(|script| script.run(response)) {
            self.withheld = Some(Withheld::Failure(cause));
            return false;
        } else if had_body && !response.has_body(false) {
            // Or a body that never ends would be read for ever.
            self.withheld = Some(Withheld::Bodiless(response.clone().into()));
            return false;
        }
        (self.cookies.iter()).for_each(|(name, value)| response.fields.push(name, value));
        self.is_tunnel = response.status == 101;
        true
    }

    /// Whether what the client sends is not for the present handler.
    pub(super) fn hides_upload(&self) -> bool {
        self.redirects > 0 && !self.is_tunnel
    }

    /// Returns whether `piece` goes on.
    pub(super) fn passes_piece(&mut self, piece: &Piece) -> bool {
        if self.withheld.is_some() {
            self.dropped_bytes += piece.data.len();
            self.has_dropped_all = piece.end.is_some();
        }
        self.withheld.is_none()
    }

    /// Fails, to end the handler, if a withheld body is long or would have to be waited for. A
    /// handler flushes before it waits.
    pub(super) fn check_dropped(&self, is_flush: bool) -> Result<(), Error> {
        let gives_up = is_flush || self.dropped_bytes > MAX_DROPPED_BYTES;
        match self.withheld.is_some() && !self.has_dropped_all && gives_up {
            true => Err(Error::Closed),
            false => Ok(()),
        }
    }
}

fn replace(fields: &mut Fields, newer: &Fields) {
    for name in KEPT.into_iter().filter(|name| newer.get(name).is_some()) {
        fields.remove(name);
        (newer.values(name)).for_each(|value| fields.push(name, value));
    }
}
