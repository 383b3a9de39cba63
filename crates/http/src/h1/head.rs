//! Reads and writes the heads of HTTP/1 messages.

use super::header_buffer::{USUAL_FIELDS, head_end, with_header_buffer};
use super::{Framing, Strictness};
use crate::fields::{PerHop, is_per_hop, is_same, members, parse_length};
use crate::message::usual_reason;
use crate::websocket::WebSocketKey;
use crate::{Error, Fields, Length, Method, Request, Response, Version};
use httparse::{Header, ParserConfig, Status};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::mem::MaybeUninit;

/// A whole head.
pub struct Head<T> {
    /// What it says.
    pub message: T,
    /// Its length in bytes.
    pub len: usize,
    /// Whether the connection may carry another exchange.
    pub keep_alive: bool,
    pub(super) framing: Framing,
}

/// Reads the head at the start of `input`, once it is whole.
pub fn parse_request(input: &[u8]) -> Result<Option<Head<Box<Request>>>, Error> {
    match parse_masked(input, input) {
        Err(Error::Malformed(_)) if !first_line(input).is_ascii() => {
            // httparse wants a target in UTF-8. An `@` is valid there, and nowhere else in the line.
            let mut masked = input[..head_end(input).unwrap_or(input.len())].to_vec();
            let line = masked.iter_mut().take(first_line(input).len());
            line.filter(|byte| !byte.is_ascii())
                .for_each(|byte| *byte = b'@');
            parse_masked(&masked, input)
        }
        result => result,
    }
}

pub(super) fn first_line(input: &[u8]) -> &[u8] {
    &input[..memchr::memchr(b'\n', input).unwrap_or(input.len())]
}

/// Parses `input`, and takes the target from the same place in `original`.
fn parse_masked(input: &[u8], original: &[u8]) -> Result<Option<Head<Box<Request>>>, Error> {
    let usual = &mut [const { MaybeUninit::uninit() }; USUAL_FIELDS];
    with_header_buffer(input, usual, |room| request_in(input, original, room))
}

fn request_in<'a>(
    input: &'a [u8],
    original: &[u8],
    room: &mut [MaybeUninit<Header<'a>>],
) -> Result<Option<Head<Box<Request>>>, Error> {
    let mut parsed = httparse::Request::new(&mut []);
    let Status::Complete(len) = parsed
        .parse_with_uninit_headers(input, room)
        .map_err(refusal)?
    else {
        return Ok(None);
    };
    if has_bare_line_feed(&input[..len]) {
        return Err(Error::Malformed("line end"));
    }
    let version = version(parsed.version);
    let (fields, hop) = sort_fields(parsed.headers, len, Strictness::Strict)?;
    // Sections 6.1 and 6.3.
    let (length, framing) = match (hop.is_chunked, hop.length) {
        (true, None) if version == Version::Http11 => match hop.has_other_coding {
            true => return Err(Error::UnknownCoding),
            false => (Length::Unknown, Framing::Chunked),
        },
        (is_chunked, _) if is_chunked || hop.has_other_coding => {
            return Err(Error::Malformed("framing"));
        }
        (_, Some(len)) => (Length::Known(len), Framing::Length(len)),
        (_, None) => (Length::Absent, Framing::Length(0)),
    };
    // Section 3.2 asks for it even beside a target in absolute form.
    if version == Version::Http11 && hop.host.is_none() {
        return Err(Error::Malformed("host"));
    }
    let method = Method::from_bytes(parsed.method.unwrap_or_default().as_bytes());
    let target = parsed.path.ok_or(Error::Malformed("target"))?;
    let target = &original[target.as_ptr().addr() - input.as_ptr().addr()..][..target.len()];
    let (host, target) = split_target(target, hop.host.unwrap_or_default());
    let host = str::from_utf8(host).map_err(|_| Error::Malformed("host"))?;

    // The backend's HTTP/2 would run past all our routes and checks, so that is never offered.
    let is_h2 = |protocol: &[u8]| {
        ["h2c", "h2"]
            .iter()
            .any(|name| protocol.eq_ignore_ascii_case(name.as_bytes()))
    };
    let upgrade = hop.upgrade.filter(|offers| {
        hop.names_upgrade && version == Version::Http11 && !members(offers).any(is_h2)
    });
    let method = method.map_err(|_| Error::Malformed("method"))?;
    let mut message = Request::from_bytes(method, target.into_owned(), host.into());
    (message.fields, message.version, message.length) = (fields, version, length);
    (message.upgrade, message.wants_trailers) = (upgrade.map(Into::into), hop.wants_trailers);
    Ok(Some(Head {
        message,
        len,
        keep_alive: hop.keep_alive(version),
        framing,
    }))
}

/// Like [`parse_request`], for the answer to a request that `is_head` or not.
pub(super) fn parse_response(input: &[u8], is_head: bool) -> Result<Option<Head<Response>>, Error> {
    let usual = &mut [const { MaybeUninit::uninit() }; USUAL_FIELDS];
    with_header_buffer(input, usual, |room| response_in(input, is_head, room))
}

fn response_in<'a>(
    input: &'a [u8],
    is_head: bool,
    room: &mut [MaybeUninit<Header<'a>>],
) -> Result<Option<Head<Response>>, Error> {
    let mut config = ParserConfig::default();
    config.allow_spaces_after_header_name_in_responses(true);
    config.allow_obsolete_multiline_headers_in_responses(true);
    config.allow_multiple_spaces_in_response_status_delimiters(true);
    let mut parsed = httparse::Response::new(&mut []);
    let result = config.parse_response_with_uninit_headers(&mut parsed, input, room);
    let Status::Complete(len) = result.map_err(refusal)? else {
        return Ok(None);
    };
    let status = parsed
        .code
        .filter(|&status| status >= 100)
        .ok_or(Error::Malformed("status"))?;
    let version = version(parsed.version);
    let (fields, hop) = sort_fields(parsed.headers, len, Strictness::Lenient)?;
    let message = Response {
        status,
        reason: parsed
            .reason
            .filter(|reason| !reason.is_empty() && *reason != usual_reason(status))
            .map(Into::into),
        fields,
        length: hop.length.filter(|_| !hop.is_chunked),
        upgrade: hop.upgrade.filter(|_| status == 101).map(Into::into),
        cause: None,
        version,
    };
    // Section 6.3. Chunks win over a length, but such a server is not trusted with more.
    let is_doubtful = hop.is_chunked && (hop.length.is_some() || version == Version::Http10);
    let framing = match message.length {
        _ if status == 101 => Framing::UntilClose,
        _ if !message.has_body(is_head) => Framing::Length(0),
        Some(len) => Framing::Length(len),
        None if hop.is_chunked => Framing::Chunked,
        None => Framing::UntilClose,
    };
    let keep_alive = hop.keep_alive(version) && !is_doubtful && framing != Framing::UntilClose;
    Ok(Some(Head {
        message,
        len,
        keep_alive,
        framing,
    }))
}

/// Appends each part to `$out`.
macro_rules! put {
    ($out:ident, $($part:expr),+) => {{ $($out.extend_from_slice($part.as_ref());)+ }};
}

/// Writes `request` as HTTP/1.1, and returns the framing of its body.
pub(super) fn write_request(
    request: &Request,
    key: Option<&WebSocketKey>,
    out: &mut Vec<u8>,
) -> Framing {
    let (target, lines) = (request.target_bytes(), request.fields.as_lines());
    out.reserve(target.len() + request.host.len() + lines.len() + 128);
    put!(out, request.method.as_str(), " ", target, " HTTP/1.1\r\n");
    put!(out, "Host: ", request.host, "\r\n", lines);
    if let Some(key) = key {
        put!(out, "Sec-WebSocket-Key: ", key.0, "\r\n");
    }
    if request.wants_trailers {
        put!(out, "TE: trailers\r\nConnection: TE\r\n");
    }
    let framing = match request.length {
        Length::Absent => Framing::Length(0),
        Length::Known(len) => Framing::Length(len),
        Length::Unknown => Framing::Chunked,
    };
    finish_head(out, request.content_length(), framing, &request.upgrade);
    framing
}

/// `connection` is the option to announce, if any.
pub(super) fn write_response(
    response: &Response,
    framing: Framing,
    connection: Option<&str>,
    out: &mut Vec<u8>,
) {
    let (status, lines) = (response.status, response.fields.as_lines());
    let digits = [100, 10, 1].map(|place| b'0' + (status / place % 10) as u8);
    let reason = response.reason.as_deref().unwrap_or(usual_reason(status));
    out.reserve(reason.len() + lines.len() + 128);
    put!(out, "HTTP/1.1 ", digits, " ", reason, "\r\n", lines);
    if let Some(option) = connection {
        put!(out, "Connection: ", option, "\r\n");
    }
    finish_head(out, response.content_length(), framing, &response.upgrade);
}

fn finish_head(out: &mut Vec<u8>, len: Option<u64>, framing: Framing, upgrade: &Option<Vec<u8>>) {
    if let Some(protocol) = upgrade {
        put!(out, "Upgrade: ", protocol, "\r\nConnection: Upgrade\r\n");
    }
    if framing == Framing::Chunked {
        put!(out, "Transfer-Encoding: chunked\r\n");
    } else if let Some(len) = len {
        let mut digits = itoa::Buffer::new();
        put!(out, "Content-Length: ", digits.format(len), "\r\n");
    }
    put!(out, "\r\n");
}

/// What the per-hop fields of a head say.
#[derive(Default)]
struct HopFields<'a> {
    host: Option<&'a [u8]>,
    length: Option<u64>,
    is_chunked: bool,
    has_other_coding: bool,
    upgrade: Option<&'a [u8]>,
    wants_trailers: bool,
    names_close: bool,
    names_keep_alive: bool,
    names_upgrade: bool,
    /// Other fields that `Connection` names, and so makes per-hop.
    named: Vec<&'a [u8]>,
}

/// Parts the end-to-end fields from the others.
fn sort_fields<'a>(
    headers: &[Header<'a>],
    len: usize,
    strictness: Strictness,
) -> Result<(Fields, HopFields<'a>), Error> {
    let (mut fields, mut hop) = (
        Fields::with_capacity(headers.len(), len),
        HopFields::default(),
    );
    for &Header { name, value } in headers {
        match PerHop::named(name.as_bytes()) {
            Some(kind) => hop.read(kind, value, strictness == Strictness::Strict)?,
            None => fields.push(name, value),
        }
    }
    if !hop.named.is_empty() {
        // A set, so that many names and many fields do not multiply.
        let named = hop.named.iter().map(|name| name.to_ascii_lowercase());
        let named: BTreeSet<_> = named.collect();
        fields.remove_where(|name| named.contains(&name.to_ascii_lowercase()));
    }
    Ok((fields, hop))
}

impl<'a> HopFields<'a> {
    fn read(&mut self, kind: PerHop, value: &'a [u8], is_strict: bool) -> Result<(), Error> {
        match kind {
            PerHop::Host => {
                if self.host.replace(value).is_some() && is_strict {
                    return Err(Error::Malformed("host"));
                }
            }
            // A backend may repeat itself (RFC 9110, section 8.6).
            PerHop::ContentLength => {
                for text in value.split(|&byte| byte == b',') {
                    let len = parse_length(text.trim_ascii()).ok_or(Error::Malformed("length"))?;
                    let earlier = self.length.replace(len);
                    if earlier.is_some_and(|earlier| is_strict || earlier != len) {
                        return Err(Error::Malformed("length"));
                    }
                }
            }
            // Unless `chunked` is the last, the body has no known end.
            PerHop::TransferEncoding if is_strict => {
                for coding in value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
                    if self.is_chunked || coding.is_empty() {
                        return Err(Error::Malformed("transfer coding"));
                    }
                    self.is_chunked = is_same(coding, "chunked");
                    self.has_other_coding |= !self.is_chunked;
                }
            }
            PerHop::TransferEncoding => {
                if is_same(value, "chunked") && !self.is_chunked {
                    self.is_chunked = true;
                } else if !is_same(value, "identity") {
                    return Err(Error::Malformed("transfer coding"));
                }
            }
            // Nearly all say just this.
            PerHop::Connection if value == b"keep-alive" => self.names_keep_alive = true,
            PerHop::Connection => members(value).for_each(|option| self.read_option(option)),
            // Folded over lines, it could not be written again as it is.
            PerHop::Upgrade => {
                self.upgrade = (!value.is_empty() && !value.contains(&b'\n')).then_some(value);
            }
            PerHop::Te => self.wants_trailers |= members(value).any(|one| is_same(one, "trailers")),
            PerHop::Other => {}
        }
        Ok(())
    }

    fn read_option(&mut self, option: &'a [u8]) {
        match option {
            _ if is_same(option, "close") => self.names_close = true,
            _ if is_same(option, "keep-alive") => self.names_keep_alive = true,
            _ if is_same(option, "upgrade") => self.names_upgrade = true,
            // These go in any case.
            _ if is_per_hop(option) => {}
            _ => self.named.push(option),
        }
    }

    /// Section 9.3.
    fn keep_alive(&self, version: Version) -> bool {
        !self.names_close && (version == Version::Http11 || self.names_keep_alive)
    }
}

/// The host and the target. One in absolute form overrides `Host` (section 3.2.2).
fn split_target<'a>(target: &'a [u8], host: &'a [u8]) -> (&'a [u8], Cow<'a, [u8]>) {
    let after = |scheme: &&str| {
        let (start, rest) = target.split_at_checked(scheme.len())?;
        is_same(start, scheme).then_some(rest)
    };
    let absolute = (!target.starts_with(b"/"))
        .then(|| ["http://", "https://"].iter().find_map(after))
        .flatten();
    let Some(rest) = absolute else {
        return (host, target.into());
    };
    match rest.split_at(memchr::memchr2(b'/', b'?', rest).unwrap_or(rest.len())) {
        (host, rest @ [b'/', ..]) => (host, rest.into()),
        (host, rest) => (host, [b"/", rest].concat().into()),
    }
}

pub(super) fn has_bare_line_feed(text: &[u8]) -> bool {
    memchr::memchr_iter(b'\n', text).any(|at| text[..at].last() != Some(&b'\r'))
}

fn version(minor: Option<u8>) -> Version {
    if minor == Some(0) {
        Version::Http10
    } else {
        Version::Http11
    }
}

pub(crate) fn refusal(error: httparse::Error) -> Error {
    match error {
        httparse::Error::TooManyHeaders => Error::TooLarge,
        _ => Error::Malformed("head"),
    }
}
