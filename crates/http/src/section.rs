//! Checks the fields of an HTTP/2 or HTTP/3 request as they are decoded (RFC 9113, sections 8.2
//! and 8.3, and RFC 9114, sections 4.2 and 4.3).

use crate::draft::Draft;
use crate::fields::is_per_hop;
use crate::{Fields, Method, Refused, Request, Version, target};
use std::mem::replace;

/// What a field counts for beside its name and value (RFC 9113, section 6.5.2).
pub(crate) const FIELD_OVERHEAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    TooLarge,
    Malformed,
}

pub(crate) struct Head {
    room: Room,
    draft: Draft,
    method: Option<Method>,
    target: Option<Vec<u8>>,
    has_scheme: bool,
    has_authority: bool,
    has_fields: bool,
}

impl Head {
    /// With room for about `count` fields. `limit` is on their size.
    pub(crate) fn new(count: usize, limit: usize) -> Self {
        Self {
            room: Room(Ok(limit)),
            draft: Draft::new(count),
            method: None,
            target: None,
            has_scheme: false,
            has_authority: false,
            has_fields: false,
        }
    }

    pub(crate) fn add(&mut self, name: &[u8], value: &[u8]) {
        if self.room.take(name, value) && !self.accept(name, value) {
            self.room = Room(Err(Flaw::Malformed));
        }
    }

    /// Whether the method is HEAD.
    pub(crate) fn is_head(&self) -> bool {
        self.method == Some(Method::HEAD)
    }

    /// The request, whose length is unknown unless it gives one. `None` if it is malformed.
    pub(crate) fn finish(self, version: Version) -> Option<Result<Request, Refused>> {
        let target = self.target.as_deref();
        let refuse = |status| match (&self.method, target) {
            (Some(method), target) => Refused::of(status, version, method, target.unwrap_or(b"")),
            (None, _) => Refused::new(status, version, b""),
        };
        if let Err(flaw) = self.room.0 {
            return (flaw == Flaw::TooLarge).then(|| Err(refuse(431)));
        }
        let method = self.method.clone()?;
        let target = match method {
            Method::CONNECT => b"",
            _ => target.filter(|_| self.has_scheme)?,
        };
        Some(self.draft.finish(method, target, version).map_err(refuse))
    }

    fn accept(&mut self, name: &[u8], value: &[u8]) -> bool {
        match name {
            [b':', ..] if self.has_fields => false,
            b":method" => {
                Method::from_bytes(value).is_ok_and(|it| self.method.replace(it).is_none())
            }
            b":path" => {
                let is_path = matches!(value, [b'/', ..] | b"*") && target::is_valid(value);
                is_path && self.target.replace(value.into()).is_none()
            }
            b":scheme" => is_scheme(value) && !replace(&mut self.has_scheme, true),
            b":authority" => {
                self.draft.add(b"host", value);
                !replace(&mut self.has_authority, true)
            }
            _ => {
                self.has_fields = true;
                self.draft.add(name, value);
                is_allowed(name, value)
            }
        }
    }
}

pub(crate) struct Trailers {
    room: Room,
    fields: Fields,
}

impl Trailers {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            room: Room(Ok(limit)),
            fields: Fields::default(),
        }
    }

    pub(crate) fn add(&mut self, name: &[u8], value: &[u8]) {
        if !self.room.take(name, value) {
            return;
        }
        if !is_allowed(name, value) {
            self.room = Room(Err(Flaw::Malformed));
        } else if !is_per_hop(name) {
            self.fields.push(name, value);
        }
    }

    /// The end-to-end fields among them.
    pub(crate) fn finish(self) -> Result<Fields, Flaw> {
        self.room.0.map(|_| self.fields)
    }
}

/// The size that more fields may have, or the first flaw. Fields after that are not looked at.
struct Room(Result<usize, Flaw>);

impl Room {
    fn take(&mut self, name: &[u8], value: &[u8]) -> bool {
        let size = name.len() + value.len() + FIELD_OVERHEAD;
        self.0 = (self.0).and_then(|room| room.checked_sub(size).ok_or(Flaw::TooLarge));
        self.0.is_ok()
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
