//! The rules by which HTTP/2 and HTTP/3 make a request of their fields (RFC 9113, section 8, and
//! RFC 9114, section 4).

use crate::fields::{is_per_hop, parse_length};
use crate::{Fields, Length, Method, Request, Version};

/// A request whose fields are being read. Their syntax has been checked.
pub(crate) struct Draft {
    host: Option<String>,
    fields: Fields,
    cookies: usize,
    length: Option<u64>,
    wants_trailers: bool,
    is_bad: bool,
}

impl Draft {
    /// With room for about `count` fields.
    pub(crate) fn new(count: usize) -> Self {
        const USUAL_FIELD_LEN: usize = 48;
        Self {
            host: None,
            fields: Fields::with_capacity(count, count * USUAL_FIELD_LEN),
            cookies: 0,
            length: None,
            wants_trailers: false,
            is_bad: false,
        }
    }

    /// `name` is in lower case. `:authority` counts as a `host`.
    pub(crate) fn add(&mut self, name: &[u8], value: &[u8]) {
        match name {
            b"host" => {
                let first = self
                    .host
                    .get_or_insert_with(|| String::from_utf8_lossy(value).into());
                self.is_bad |= !first.as_bytes().eq_ignore_ascii_case(value);
            }
            b"content-length" => {
                let length = parse_length(value);
                self.is_bad |= length.is_none() || self.length.is_some() && self.length != length;
                self.length = length;
            }
            b"te" => self.wants_trailers = true,
            _ if is_per_hop(name) => {}
            _ => {
                self.cookies += usize::from(name == b"cookie");
                self.fields.push(name, value);
            }
        }
    }

    /// The error is the status to refuse the request with.
    pub(crate) fn finish(
        mut self,
        method: Method,
        target: &[u8],
        version: Version,
    ) -> Result<Request, u16> {
        if self.is_bad {
            return Err(400);
        }
        if self.cookies > 1 {
            let cookies = self.fields.joined("cookie", "; ").unwrap_or_default();
            self.fields.remove("cookie");
            self.fields.push("cookie", cookies);
        }
        let request = Request {
            fields: self.fields,
            version,
            length: self.length.map_or(Length::Unknown, Length::Known),
            wants_trailers: self.wants_trailers,
            ..Request::from_bytes(method, target, self.host.unwrap_or_default())
        };
        request.check().map(|()| request)
    }
}
