//! Finds a request's headers and the arguments of its query by name.

use manyshake_http::{Length, Request, path};
use std::borrow::Cow;

/// Each line of the header `name`, also of those that are not among the request's fields.
pub fn header<'a>(request: &'a Request, name: &'a str) -> impl Iterator<Item = Cow<'a, [u8]>> {
    let is = |other: &str| name.eq_ignore_ascii_case(other);
    let managed = match (&request.upgrade, request.length) {
        _ if is("host") && !request.host.is_empty() => Some(request.host.as_bytes().into()),
        (Some(protocols), _) if is("upgrade") => Some(protocols.into()),
        (_, Length::Known(len)) if is("content-length") => {
            Some(len.to_string().into_bytes().into())
        }
        _ => None,
    };
    (managed.into_iter()).chain(request.fields.values(name).map(Cow::from))
}

/// The decoded names and values in `query`, whose arguments are parted by any of `separators`.
pub fn arguments<'a>(
    query: &'a str,
    separators: &'a [char],
) -> impl Iterator<Item = (Cow<'a, [u8]>, Cow<'a, [u8]>)> {
    let decode = |text: &'a str| match text.contains(['%', '+']) {
        true => path::decode(text.replace('+', " ").as_bytes()).into(),
        false => text.as_bytes().into(),
    };
    let pairs = query.split(separators).filter(|pair| !pair.is_empty());
    pairs.map(move |pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        (decode(name), decode(value))
    })
}

/// The path and the query of `target`.
pub fn split(target: &str) -> (&str, &str) {
    target.split_once('?').unwrap_or((target, ""))
}
