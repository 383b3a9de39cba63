//! What sees a handler's response before the other filters.

use manyshake_http::{Fields, Response};

/// Few requests have one.
#[derive(Default)]
pub struct Interceptor {
    /// Added to the final response, whatever it is.
    cookies: Fields,
}

impl Interceptor {
    pub fn add_cookie(&mut self, cookie: &[u8]) {
        self.cookies.push("Set-Cookie", cookie);
    }

    /// Returns whether `response` goes on.
    pub(super) fn passes_head(&mut self, response: &mut Response) -> bool {
        if !response.is_interim() {
            (self.cookies.iter()).for_each(|(name, value)| response.fields.push(name, value));
        }
        true
    }
}
