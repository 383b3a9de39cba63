//! Checks the fields of an HTTP/2 or HTTP/3 request as they are decoded (RFC 9113, sections 8.2
//! and 8.3, and RFC 9114, sections 4.2 and 4.3).

use crate::fields::{USUAL_FIELD_LEN, is_per_hop, is_same, parse_length};
use crate::websocket;
use crate::{Fields, InvalidRequest, Length, Method, Request, Version, target};
use std::mem::replace;

/// What a field counts for beside its name and value (RFC 9113, section 6.5.2).
pub(crate) const FIELD_OVERHEAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FieldError {
    TooLarge,
    Malformed,
}

#[derive(Default)]
pub(crate) struct RequestBuilder {
    limit: SizeLimit,
    fields: Fields,
    host: Option<String>,
    length: Option<u64>,
    cookies: usize,
    wants_trailers: bool,
    /// Its hosts or its lengths disagree.
    is_bad: bool,
    method: Option<Method>,
    target: Option<Vec<u8>>,
    /// Whether `:protocol`, if there is one, names WebSocket.
    is_websocket: Option<bool>,
    has_long_target: bool,
    has_scheme: bool,
    has_authority: bool,
    has_fields: bool,
}

impl RequestBuilder {
    /// With room for about `count` fields. `limit` is on their size.
    pub(crate) fn new(count: usize, limit: usize) -> Self {
        Self {
            limit: SizeLimit::new(limit),
            fields: Fields::with_capacity(count, count * USUAL_FIELD_LEN),
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, name: &[u8], value: &[u8]) {
        self.has_long_target |=
            target::is_to_blame(value.len(), self.limit.whole) && name == b":path";
        if self.limit.take(name, value) && !self.accept(name, value) {
            self.limit.error = Some(FieldError::Malformed);
        }
    }

    /// Whether the method is HEAD.
    pub(crate) fn is_head(&self) -> bool {
        self.method == Some(Method::HEAD)
    }

    /// The request, whose length is unknown unless it gives one. `None` if it is malformed.
    pub(crate) fn finish(mut self, version: Version) -> Option<Result<Request, InvalidRequest>> {
        let target = self.target.as_deref();
        let refuse = |status| match (&self.method, target) {
            (Some(method), target) => {
                InvalidRequest::of(status, version, method, target.unwrap_or(b""))
            }
            (None, _) => InvalidRequest::new(status, version, b""),
        };
        if let Some(error) = self.limit.error {
            let status = if self.has_long_target { 414 } else { 431 };
            return (error == FieldError::TooLarge).then(|| Err(refuse(status)));
        }
        let (mut method, mut upgrade) = (self.method.clone()?, None);
        let target = match (&method, self.is_websocket) {
            (&Method::CONNECT, None) => b"",
            (&Method::CONNECT, _) | (_, None) => target.filter(|_| self.has_scheme)?,
            (_, Some(_)) => return None,
        };
        let mut length = self.length.map_or(Length::Unknown, Length::Known);
        match self.is_websocket {
            // RFC 9220, section 3.
            Some(false) => return Some(Err(refuse(501))),
            Some(true) => {
                self.is_bad |= self.length > Some(0);
                self.fields.remove("sec-websocket-key");
                (method, length) = (Method::GET, Length::Absent);
                upgrade = Some(websocket::PROTOCOL.into());
            }
            None => {}
        }
        if self.is_bad {
            return Some(Err(refuse(400)));
        }
        if self.cookies > 1 {
            let cookies = self.fields.joined("cookie", "; ").unwrap_or_default();
            self.fields.remove("cookie");
            self.fields.push("cookie", cookies);
        }
        let request = Request {
            fields: self.fields,
            version,
            length,
            upgrade,
            wants_trailers: self.wants_trailers,
            ..Request::from_bytes(method, target, self.host.unwrap_or_default())
        };
        Some(request.check().map(|()| request).map_err(refuse))
    }

    fn accept(&mut self, name: &[u8], value: &[u8]) -> bool {
        match name {
            [b':', ..] if self.has_fields => false,
            b":method" => {
                Method::from_bytes(value).is_ok_and(|it| self.method.replace(it).is_none())
            }
            b":path" => target::is_valid(value) && self.target.replace(value.into()).is_none(),
            b":protocol" => (self
                .is_websocket
                .replace(is_same(value, websocket::PROTOCOL)))
            .is_none(),
            b":scheme" => is_scheme(value) && !replace(&mut self.has_scheme, true),
            b":authority" => {
                self.add_field(b"host", value);
                !replace(&mut self.has_authority, true)
            }
            _ => {
                self.has_fields = true;
                self.add_field(name, value);
                is_allowed(name, value)
            }
        }
    }

    fn add_field(&mut self, name: &[u8], value: &[u8]) {
        match name {
            b"host" => {
                let first =
                    (self.host).get_or_insert_with(|| String::from_utf8_lossy(value).into());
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
}

pub(crate) struct TrailersBuilder {
    limit: SizeLimit,
    fields: Fields,
}

impl TrailersBuilder {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            limit: SizeLimit::new(limit),
            fields: Fields::default(),
        }
    }

    pub(crate) fn add(&mut self, name: &[u8], value: &[u8]) {
        if !self.limit.take(name, value) {
            return;
        }
        if !is_allowed(name, value) {
            self.limit.error = Some(FieldError::Malformed);
        } else if !is_per_hop(name) {
            self.fields.push(name, value);
        }
    }

    /// The end-to-end fields among them.
    pub(crate) fn finish(self) -> Result<Fields, FieldError> {
        self.limit.error.map_or(Ok(self.fields), Err)
    }
}

#[derive(Default)]
struct SizeLimit {
    whole: usize,
    left: usize,
    /// The first. Fields after it are not looked at.
    error: Option<FieldError>,
}

impl SizeLimit {
    fn new(left: usize) -> Self {
        Self {
            whole: left,
            left,
            error: None,
        }
    }

    fn take(&mut self, name: &[u8], value: &[u8]) -> bool {
        match (self.left).checked_sub(name.len() + value.len() + FIELD_OVERHEAD) {
            Some(left) => self.left = left,
            None => self.error = self.error.or(Some(FieldError::TooLarge)),
        }
        self.error.is_none()
    }
}

/// RFC 3986, section 3.1.
fn is_scheme(text: &[u8]) -> bool {
    let is_in_scheme = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    text.first().is_some_and(u8::is_ascii_alphabetic) && text.iter().all(is_in_scheme)
}

fn is_allowed(name: &[u8], value: &[u8]) -> bool {
    let is_in_name = |byte: &u8| {
        matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-') || b"!#$%&'*+.^_`|~".contains(byte)
    };
    let is_control = |byte: u8| (byte < b' ') & (byte != b'\t') | (byte == 0x7f);
    let is_fit = match name {
        b"" | b"connection" | b"keep-alive" | b"proxy-connection" | b"transfer-encoding"
        | b"upgrade" => false,
        b"te" => value == b"trailers",
        _ => name.iter().all(is_in_name),
    };
    // With no early exit, this is done on vectors.
    is_fit
        && !value
            .iter()
            .fold(false, |found, &byte| found | is_control(byte))
}
