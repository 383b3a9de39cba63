//! The bytes of a request's target, for every version of HTTP.

use crate::fields::has_any;
use std::borrow::Cow;
use std::fmt::Write;

/// `*`, or a path with any byte but controls and space. Clients send far more than RFC 3986 allows,
/// such as JSON in a query. A backend may cut a path at a `#`, which [`crate::path::readings`]
/// allows for.
pub(crate) fn is_valid(target: &[u8]) -> bool {
    matches!(target, [b'/', ..] | b"*") && !has_any(target, |byte| (byte <= b' ') | (byte == 0x7f))
}

/// Whether a target of `len` bytes is to blame for a head that is beyond `limit`, which then gets
/// 414 and not 431 (RFC 9112, section 3).
pub(crate) fn is_to_blame(len: usize, limit: usize) -> bool {
    len > limit / 2
}

/// `target` as text, and its bytes if they differ from that: what is not UTF-8 is percent-encoded.
pub(crate) fn read(target: Vec<u8>) -> (String, Option<Box<[u8]>>) {
    let target = match String::from_utf8(target) {
        Ok(text) => return (text, None),
        Err(error) => error.into_bytes(),
    };
    let mut text = String::new();
    for chunk in target.utf8_chunks() {
        text.push_str(chunk.valid());
        (chunk.invalid().iter()).for_each(|&byte| push_escape(byte, &mut text));
    }
    (text, Some(target.into()))
}

/// `target` with just those characters percent-encoded that [`http::Uri`] cannot hold, as browsers
/// encode them.
pub(crate) fn for_uri(target: &str) -> Cow<'_, str> {
    let (mut escaped, mut done, mut is_query) = (String::new(), 0, false);
    for (at, byte) in target.bytes().enumerate() {
        is_query |= byte == b'?';
        if matches!(
            (byte, is_query),
            (b'<' | b'>' | b'#', _) | (b'`', false) | (b'"', true)
        ) {
            escaped.push_str(&target[done..at]);
            push_escape(byte, &mut escaped);
            done = at + 1;
        }
    }
    match done {
        0 => target.into(),
        _ => (escaped + &target[done..]).into(),
    }
}

fn push_escape(byte: u8, text: &mut String) {
    let _ = write!(text, "%{byte:02X}");
}

#[cfg(test)]
mod tests {
    use super::*;
    use http::uri::PathAndQuery;

    #[test]
    fn a_uri_gets_every_valid_target_and_only_the_escapes_that_it_needs() {
        for start in ["/", "/?", "/é?<"] {
            for byte in (0..=255).filter(|&byte| is_valid(&[b'/', byte])) {
                let target = [start.as_bytes(), &[byte], b"z"].concat();
                let text = read(target.clone()).0;
                let uri = PathAndQuery::try_from(&*for_uri(&text)).unwrap();
                assert_eq!(crate::path::decode(uri.as_str().as_bytes()), target);
                assert_eq!(
                    uri.as_str().as_bytes() == target,
                    PathAndQuery::try_from(&target[..]).is_ok() && byte != b'#'
                );
            }
        }
    }
}
