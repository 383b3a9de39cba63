//! Reads the head of a script's response (RFC 3875, section 6).

use crate::fields::{PerHop, is_same, parse_length};
use crate::h1::{USUAL_FIELDS, refusal, with_header_buffer};
use crate::message::usual_reason;
use crate::{Error, Fields, Response};
use httparse::{EMPTY_HEADER, Header, Status, parse_headers};

/// The head at the start of `input` and its length, once it is whole.
pub(super) fn parse(input: &[u8]) -> Result<Option<(Response, usize)>, Error> {
    with_header_buffer(
        input,
        &mut [EMPTY_HEADER; USUAL_FIELDS],
        |room| match parse_headers(input, room).map_err(refusal)? {
            Status::Complete((len, headers)) => Ok(Some((response(headers, len)?, len))),
            Status::Partial => Ok(None),
        },
    )
}

fn response(headers: &[Header<'_>], len: usize) -> Result<Response, Error> {
    let mut fields = Fields::with_capacity(headers.len(), len);
    let (mut status, mut length) = (None, None);
    for &Header { name, value } in headers {
        match PerHop::named(name.as_bytes()) {
            Some(PerHop::ContentLength) => {
                let len = parse_length(value).filter(|&len| length.is_none_or(|it| it == len));
                length = Some(len.ok_or(Error::Malformed("length"))?);
            }
            // Records frame the body, whatever the script says (section 6.3.4).
            Some(_) => {}
            None if is_same(name.as_bytes(), "status") => status = status.or(Some(value)),
            None => fields.push(name, value),
        }
    }
    let (status, reason) = match status {
        Some(text) => parse_status(text).ok_or(Error::Malformed("status"))?,
        // Section 6.2.3. A local one too is left to the client, as nginx leaves it.
        None if fields.get("location").is_some() => (302, None),
        None => (200, None),
    };
    Ok(Response {
        reason,
        fields,
        length,
        ..Response::new(status)
    })
}

/// Section 6.3.3. A script has only one head, so that cannot be an interim one.
fn parse_status(text: &[u8]) -> Option<(u16, Option<Box<str>>)> {
    let (digits, reason @ ([] | [b' ', ..])) = text.split_at_checked(3)? else {
        return None;
    };
    let status = parse_length(digits).filter(|&status| status >= 200)? as u16;
    let reason = str::from_utf8(reason.trim_ascii()).ok();
    let is_own = |it: &&str| !it.is_empty() && it.is_ascii() && *it != usual_reason(status);
    Some((status, reason.filter(is_own).map(Into::into)))
}
