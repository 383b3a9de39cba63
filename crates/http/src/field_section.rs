//! Checks the fields of an HTTP/2 or HTTP/3 request as they are decoded (RFC 9113, sections 8.2
//! and 8.3, and RFC 9114, sections 4.2 and 4.3).

use crate::fields::{PerHop, USUAL_FIELD_LEN, has_any, is_same, parse_length};
use crate::websocket;
use crate::{Fields, InvalidRequest, Length, Method, Request, Version, target};
use std::mem::{replace, take};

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
    host: Option<Vec<u8>>,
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
        if !self.limit.take(name, value) {
            return;
        }
        let is_accepted = match name {
            [b':', ..] => !self.has_fields && self.add_pseudo_header(name, value),
            _ => self.add_field(name, value),
        };
        if !is_accepted {
            self.limit.error = Some(FieldError::Malformed);
        }
    }

    /// Whether the method is HEAD.
    pub(crate) fn is_head(&self) -> bool {
        self.method == Some(Method::HEAD)
    }

    /// The request, whose length is unknown unless it gives one. `None` if it is malformed.
    pub(crate) fn finish(
        &mut self,
        version: Version,
    ) -> Option<Result<Box<Request>, InvalidRequest>> {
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
        let has_target = match (&method, self.is_websocket) {
            (&Method::CONNECT, None) => false,
            (&Method::CONNECT, _) | (_, None) if target.is_some() && self.has_scheme => true,
            _ => return None,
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
        let host = String::from_utf8(self.host.take().unwrap_or_default());
        let Some(host) = host.ok().filter(|_| !self.is_bad) else {
            return Some(Err(refuse(400)));
        };
        if self.cookies > 1 {
            let cookies = self.fields.joined("cookie", "; ").unwrap_or_default();
            self.fields.remove("cookie");
            self.fields.push("cookie", cookies);
        }
        let target = self.target.take_if(|_| has_target).unwrap_or_default();
        let mut request = Request::from_bytes(method, target, host);
        (request.fields, request.version) = (take(&mut self.fields), version);
        (request.length, request.upgrade) = (length, upgrade);
        request.wants_trailers = self.wants_trailers;
        let Err(status) = request.check() else {
            return Some(Ok(request));
        };
        let (method, target) = (self.method.as_ref()?, self.target.as_deref());
        let target = target.unwrap_or(request.target_bytes());
        Some(Err(InvalidRequest::of(status, version, method, target)))
    }

    // A `match` on a name would compare it a byte at a time.
    fn add_pseudo_header(&mut self, name: &[u8], value: &[u8]) -> bool {
        if name == b":method" {
            Method::from_bytes(value).is_ok_and(|it| self.method.replace(it).is_none())
        } else if name == b":path" {
            target::is_valid(value) && self.target.replace(value.into()).is_none()
        } else if name == b":scheme" {
            (value == b"https" || is_scheme(value)) && !replace(&mut self.has_scheme, true)
        } else if name == b":authority" {
            self.add_host(value);
            !replace(&mut self.has_authority, true)
        } else {
            let is_websocket = is_same(value, websocket::PROTOCOL);
            name == b":protocol" && self.is_websocket.replace(is_websocket).is_none()
        }
    }

    fn add_field(&mut self, name: &[u8], value: &[u8]) -> bool {
        let kind = PerHop::named(name);
        match kind {
            None => {
                self.cookies += usize::from(name == b"cookie");
                self.fields.push(name, value);
            }
            Some(PerHop::Host) => self.add_host(value),
            Some(PerHop::ContentLength) => {
                let length = parse_length(value);
                self.is_bad |= length.is_none() || self.length.is_some() && self.length != length;
                self.length = length;
            }
            Some(PerHop::Te) => self.wants_trailers = true,
            Some(_) => {}
        }
        self.has_fields = true;
        is_allowed(name, kind, value)
    }

    fn add_host(&mut self, value: &[u8]) {
        match &self.host {
            Some(first) => self.is_bad |= !first.eq_ignore_ascii_case(value),
            None => self.host = Some(value.into()),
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
        let kind = PerHop::named(name);
        if !is_allowed(name, kind, value) {
            self.limit.error = Some(FieldError::Malformed);
        } else if kind.is_none() {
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

/// `kind` is that of `name`.
fn is_allowed(name: &[u8], kind: Option<PerHop>, value: &[u8]) -> bool {
    let is_usual = |byte: u8| byte.is_ascii_lowercase() | byte.is_ascii_digit() | (byte == b'-');
    let is_in_name = |&byte: &u8| is_usual(byte) || b"!#$%&'*+.^_`|~".contains(&byte);
    let is_fit = match kind {
        None | Some(PerHop::Host | PerHop::ContentLength) => !name.is_empty(),
        Some(PerHop::Te) => value == b"trailers",
        Some(PerHop::Other) => name == b"http2-settings",
        Some(PerHop::Connection | PerHop::TransferEncoding | PerHop::Upgrade) => false,
    };
    is_fit
        && (!has_any(name, |byte| !is_usual(byte)) || name.iter().all(is_in_name))
        && !has_any(value, |byte| {
            (byte < b' ') & (byte != b'\t') | (byte == 0x7f)
        })
}
