//! Between our model and the payload of a HEADERS frame (RFC 9114, sections 4.2 and 4.3). No I/O.

use super::{Code, frame, qpack};
use crate::draft::Draft;
use crate::fields::is_per_hop;
use crate::{Fields, Method, Request, Response, Version};
use http::uri::PathAndQuery;
use std::io::Write;

/// Why a request goes no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is answered with this.
    Status(u16),
    /// Its stream is reset.
    Stream(Code),
    /// The connection is closed.
    Connection(Code),
}

pub(super) const MALFORMED: Refusal = Refusal::Stream(Code::MessageError);

/// The head of a request, whose length is unknown unless it gives one. `limit` is on its size.
pub fn request(section: &[u8], limit: usize) -> Result<Request, Refusal> {
    let mut draft = Draft::new((section.len() / 24).min(32));
    let (mut method, mut target) = (None, None);
    let (mut has_scheme, mut has_authority, mut has_fields) = (false, false, false);
    each_field(section, limit, |name, value| match name {
        [b':', ..] if has_fields => false,
        b":method" => Method::from_bytes(value).is_ok_and(|it| method.replace(it).is_none()),
        b":path" => {
            !value.is_empty()
                && PathAndQuery::try_from(value).is_ok_and(|it| target.replace(it).is_none())
        }
        b":scheme" => !value.is_empty() && !std::mem::replace(&mut has_scheme, true),
        b":authority" => {
            draft.add(b"host", value);
            !std::mem::replace(&mut has_authority, true)
        }
        _ => {
            has_fields = true;
            draft.add(name, value);
            is_allowed(name, value)
        }
    })?;
    let method = method.ok_or(MALFORMED)?;
    let target = match &target {
        _ if method == Method::CONNECT => "",
        Some(target) if has_scheme => target.as_str(),
        _ => return Err(MALFORMED),
    };
    draft
        .finish(method, target, Version::Http3)
        .map_err(Refusal::Status)
}

/// The end-to-end fields among the trailers of a request.
pub fn trailers(section: &[u8], limit: usize) -> Result<Fields, Refusal> {
    let mut fields = Fields::default();
    each_field(section, limit, |name, value| {
        if !is_per_hop(name) {
            fields.push(name, value);
        }
        is_allowed(name, value)
    })?;
    Ok(fields)
}

/// Stops giving fields to `accept` once it has said no, or they have passed `limit`.
fn each_field(
    section: &[u8],
    limit: usize,
    mut accept: impl FnMut(&[u8], &[u8]) -> bool,
) -> Result<(), Refusal> {
    /// Section 4.2.2.
    const OVERHEAD: usize = 32;
    let (mut size, mut result) = (0, Ok(()));
    qpack::decode(section, |name, value| {
        size += name.len() + value.len() + OVERHEAD;
        result = match result {
            Ok(()) if size > limit => Err(Refusal::Status(431)),
            Ok(()) if !accept(name, value) => Err(MALFORMED),
            so_far => so_far,
        };
    })
    .map_err(Refusal::Connection)?;
    result
}

/// Sections 4.2 and 10.3.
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

/// Appends a HEADERS frame.
pub(super) fn put_response(response: &Response, out: &mut Vec<u8>) {
    frame::put(frame::HEADERS, out, |out| {
        out.extend(qpack::PREFIX);
        put_decimal(b":status", response.status.into(), out);
        put_fields(&response.fields, out);
        if let Some(len) = response.content_length() {
            put_decimal(b"content-length", len, out);
        }
    });
}

/// Appends a HEADERS frame.
pub(super) fn put_trailers(trailers: &Fields, out: &mut Vec<u8>) {
    frame::put(frame::HEADERS, out, |out| {
        out.extend(qpack::PREFIX);
        put_fields(trailers, out);
    });
}

fn put_fields(fields: &Fields, out: &mut Vec<u8>) {
    fields
        .iter()
        .for_each(|(name, value)| qpack::encode(name, value, out));
}

fn put_decimal(name: &[u8], value: u64, out: &mut Vec<u8>) {
    let mut digits = [0; 20];
    let mut unused = &mut digits[..];
    let _ = write!(unused, "{value}");
    let unused = unused.len();
    qpack::encode(name, &digits[..digits.len() - unused], out);
}
