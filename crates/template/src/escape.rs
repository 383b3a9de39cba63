//! Escapes a value for the place where it lands.

use manyshake_http::path;

/// Where a template's text goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A header's value. A value stays on its line, and inside the `"…"` or `<…>` around it.
    Header,
    /// `Set-Cookie`, where a value must not start an attribute.
    Cookie,
    /// A FastCGI parameter, where paths are decoded.
    Parameter,
    /// A URL's path. Only a path's own slashes stay slashes. No escape can hide a `..`, so the
    /// result must pass [`path::has_dot_segment`].
    Path,
    /// A URL's query or fragment.
    Query,
    /// A body of plain text.
    Plain,
    /// A body of HTML or XML.
    Html,
    /// A string in a body of JSON or JavaScript.
    Json,
}

/// How a value is written as it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Any bytes, which stand for themselves.
    Text,
    /// A path, with its escapes.
    Path,
    /// A part of a path, with its escapes. In a header it is decoded.
    Group,
    /// A whole query, with its escapes.
    Query,
    /// A path and a query, with their escapes.
    Url,
}

/// The byte that would end the quotes or brackets that a header's text has opened.
#[derive(Clone, Copy, Default)]
pub struct Enclosure(Option<u8>);

impl Enclosure {
    pub fn follow(&mut self, text: &str) {
        let mut bytes = text.bytes();
        while let Some(byte) = bytes.next() {
            match (self.0, byte) {
                (None, b'"') => self.0 = Some(b'"'),
                (None, b'<') => self.0 = Some(b'>'),
                (Some(b'"'), b'\\') => _ = bytes.next(),
                (Some(end), _) if end == byte => self.0 = None,
                _ => {}
            }
        }
    }
}

/// Escapes the value that `out` has from `start` on.
pub fn escape(out: &mut Vec<u8>, start: usize, form: Form, place: Place, enclosure: Enclosure) {
    let is_decoded = match (form, place) {
        (Form::Text | Form::Query | Form::Url, _) | (_, Place::Path) => false,
        (Form::Path, Place::Header | Place::Cookie) => false,
        (Form::Path | Form::Group, _) => true,
    };
    if is_decoded && out[start..].contains(&b'%') {
        let decoded = path::decode(&out[start..]);
        out.splice(start.., decoded);
    }
    let is_in_line = |byte: u8| !byte.is_ascii_control() || byte == b'\t';
    let is_in_url = |byte: u8| byte.is_ascii_graphic() && !b"\\#".contains(&byte);
    let starts_argument = matches!(out[..start].last(), None | Some(b'?' | b'&'));
    match (place, form, enclosure.0) {
        (Place::Header, _, Some(b'"')) => replace(out, start, |byte| match byte {
            b'"' | b'\\' => Some(vec![b'\\', byte]),
            _ => (!is_in_line(byte)).then(|| percent(byte).into()),
        }),
        (Place::Header, _, Some(_)) => encode(out, start, |byte| is_in_url(byte) && byte != b'>'),
        (Place::Header | Place::Parameter, ..) => encode(out, start, is_in_line),
        // RFC 6265, section 4.1.1.
        (Place::Cookie, ..) => encode(out, start, |byte| {
            byte.is_ascii_graphic() && !b"\",;\\".contains(&byte)
        }),
        (Place::Path, Form::Text | Form::Query, _) => encode(out, start, |byte| {
            is_unreserved(byte) || b"!$&'()*+,=:@".contains(&byte)
        }),
        (Place::Path, ..) => {
            if out[..start].ends_with(b"/") && out[start] == b'/' {
                out.remove(start);
            }
            escape_lone_percents(out, start);
            encode(out, start, |byte| is_in_url(byte) && byte != b'?');
        }
        (Place::Query, Form::Query, None) if starts_argument => encode(out, start, is_in_url),
        (Place::Query, ..) => encode(out, start, |byte| is_unreserved(byte) || byte == b'/'),
        (Place::Plain, ..) => {}
        (Place::Html, ..) => replace(out, start, |byte| {
            (b"&<>\"'`".contains(&byte)).then(|| format!("&#{byte};").into())
        }),
        (Place::Json, ..) => {
            let text = String::from_utf8_lossy(&out[start..]).into_owned();
            out.splice(start.., text.into_bytes());
            replace(out, start, |byte| {
                let is_special = byte.is_ascii_control() || b"\\\"'`<>&$".contains(&byte);
                is_special.then(|| format!("\\u{byte:04x}").into())
            });
        }
    }
}

/// `text` with an escape for each byte but the visible ones of ASCII, for `more`, and for a
/// backslash, which browsers take for a slash.
pub fn percent_encode(text: &[u8], more: &[u8]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for &byte in text {
        match byte.is_ascii_graphic() && byte != b'\\' && !more.contains(&byte) {
            true => escaped.push(byte.into()),
            false => escaped.extend(percent(byte).map(char::from)),
        }
    }
    escaped
}

fn encode(out: &mut Vec<u8>, start: usize, is_kept: impl Fn(u8) -> bool) {
    let Some(first) = out[start..].iter().position(|&byte| !is_kept(byte)) else {
        return;
    };
    for byte in out.split_off(start + first) {
        match is_kept(byte) {
            true => out.push(byte),
            false => out.extend(percent(byte)),
        }
    }
}

fn replace(out: &mut Vec<u8>, start: usize, escape: impl Fn(u8) -> Option<Vec<u8>>) {
    for byte in out.split_off(start) {
        match escape(byte) {
            Some(escaped) => out.extend(escaped),
            None => out.push(byte),
        }
    }
}

/// Or what follows the value could complete one.
fn escape_lone_percents(out: &mut Vec<u8>, start: usize) {
    if !out[start..].contains(&b'%') {
        return;
    }
    let value = out.split_off(start);
    for (at, &byte) in value.iter().enumerate() {
        match byte == b'%' && path::escape_at(&value[at..]).is_none() {
            true => out.extend(percent(byte)),
            false => out.push(byte),
        }
    }
}

/// RFC 3986, section 2.3.
fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)
}

fn percent(byte: u8) -> [u8; 3] {
    let digit = |value: u8| b"0123456789ABCDEF"[usize::from(value)];
    [b'%', digit(byte >> 4), digit(byte & 15)]
}
