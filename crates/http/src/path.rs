//! The ways in which servers read a path.
//!
//! We route by the normalised path and then pass the target on untouched. If a backend could take
//! it for another path, as `/public/..;/admin`, a rule for that path would guard nothing.

use std::borrow::Cow;

/// More than any honest path has.
const MAX_READINGS: usize = 32;

type Step = fn(&[u8]) -> Vec<u8>;

/// Each may or may not be taken by a server. Dots and parameters come twice, since servers also
/// differ on whether they come before decoding or after.
const STEPS: [Step; 10] = [
    drop_fragment,
    trim_latin1_blanks,
    drop_parameters,
    resolve_dots,
    |path| decode_where(path, |byte| !b"/\\;".contains(&byte)),
    decode,
    |path| {
        path.iter()
            .map(|&byte| if byte == b'\\' { b'/' } else { byte })
            .collect()
    },
    drop_parameters,
    merge_slashes,
    resolve_dots,
];

/// Whether every server reads `path` as it stands.
pub fn is_plain(path: &[u8]) -> bool {
    let is_odd =
        |pair: &[u8]| matches!(pair, [b'/', b'/' | b'.'] | [_, b'%' | b';' | b'\\' | b'#']);
    !path.windows(2).any(is_odd)
}

/// `path` as nginx reads it: decoded, with slashes merged and dot segments resolved.
pub fn normalize(path: &[u8]) -> Cow<'_, [u8]> {
    match is_plain(path) {
        true => path.into(),
        false => resolve_dots(&merge_slashes(&decode(path))).into(),
    }
}

/// What decodes to the [normalised](normalize) `path`, with the escapes that the client chose.
pub fn normalize_encoded(path: &[u8]) -> Cow<'_, [u8]> {
    if is_plain(path) {
        return path.into();
    }
    let is_slash = |rest: &[u8]| rest.starts_with(b"/") || escape_at(rest) == Some(b'/');
    let (mut kept, mut starts) = (Vec::with_capacity(path.len()), Vec::new());
    // Of the slashes that are merged into one, a plain one wins.
    let (mut rest, mut pending) = (path, &b"/"[..]);
    while !rest.is_empty() {
        let (slash, after) = rest.split_at(rest.len() - skip_decoded(rest, 1).len());
        let name;
        (name, rest) = after.split_at(
            (0..after.len())
                .find(|&at| is_slash(&after[at..]))
                .unwrap_or(after.len()),
        );
        if pending != b"/" {
            pending = slash;
        }
        match &decode(name)[..] {
            b"" | b"." => {}
            b".." => {
                kept.truncate(starts.pop().unwrap_or(0));
                pending = b"/";
            }
            _ => {
                starts.push(kept.len());
                kept.extend_from_slice(std::mem::take(&mut pending));
                kept.extend_from_slice(name);
            }
        }
    }
    kept.extend_from_slice(pending);
    kept.into()
}

/// Whether any server may take a segment of `path` for `.` or `..`.
pub fn has_dot_segment(path: &[u8]) -> bool {
    let is_dots = |segment: &[u8]| {
        let mut name = segment.split(|byte| b";#?\0".contains(byte));
        let name = name.next().unwrap_or_default();
        let rest = name.strip_prefix(b"..").or(name.strip_prefix(b"."));
        rest.is_some_and(|rest| {
            rest.iter()
                .all(|byte| matches!(byte, 0..=b' ' | 0x85 | 0xa0))
        })
    };
    let has = |path: &[u8]| path.split(|byte| b"/\\".contains(byte)).any(is_dots);
    match path.contains(&b'%') {
        // Twice, as behind a second proxy.
        true => has(&decode(&decode(path))),
        false => has(path),
    }
}

/// Every way in which a server may read `path`, or `None` if there are too many.
pub fn readings(path: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut readings = vec![literal(path)];
    for step in STEPS {
        for position in 0..readings.len() {
            let reading = step(&readings[position]);
            if !readings.contains(&reading) {
                readings.push(reading);
            }
        }
        if readings.len() > MAX_READINGS {
            return None;
        }
    }
    Some(readings)
}

/// What is left of `path` for a server that resolves it as a URL, as Node's `new URL(path, base)`
/// does: `//x/admin` and `/\x/admin` are `/admin` on the host `x`. `None` if it names no host.
pub fn after_host(path: &[u8]) -> Option<&[u8]> {
    let is_slash = |byte: &u8| b"/\\".contains(byte);
    let start = path.iter().position(|byte| !is_slash(byte))?;
    let rest = (start > 1).then_some(&path[start..])?;
    Some(
        rest.iter()
            .position(is_slash)
            .map_or(b"/", |end| &rest[end..]),
    )
}

/// What follows the segments of the normalised `prefix` in `path`, as it was sent. They may be
/// escaped and have several slashes before them, but `None` if it takes more to find them.
pub fn strip_prefix<'a>(mut path: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    for wanted in segments(prefix).filter(|segment| !segment.is_empty()) {
        path = &path[path.iter().position(|&byte| byte != b'/')?..];
        let (name, rest) = path.split_at(segments(path).next()?.len());
        if (name != wanted || name.contains(&b'%')) && decode(name) != wanted {
            return None;
        }
        path = rest;
    }
    Some(path)
}

/// `path` with only those escapes decoded that a client has no choice but to make.
pub fn literal(path: &[u8]) -> Vec<u8> {
    decode_where(path, |byte| byte == b' ' || !byte.is_ascii())
}

/// `path` with every valid escape decoded.
pub fn decode(path: &[u8]) -> Vec<u8> {
    decode_where(path, |_| true)
}

/// The byte that the escape at the start of `text` stands for.
pub fn escape_at(text: &[u8]) -> Option<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    match *text {
        [b'%', high, low, ..] => Some((digit(high)? << 4 | digit(low)?) as u8),
        _ => None,
    }
}

/// What follows the first `len` bytes that `text` decodes to.
pub fn skip_decoded(mut text: &[u8], len: usize) -> &[u8] {
    for _ in 0..len {
        let step = if escape_at(text).is_some() { 3 } else { 1 };
        text = text.get(step..).unwrap_or_default();
    }
    text
}

fn decode_where(mut path: &[u8], is_wanted: impl Fn(u8) -> bool) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(path.len());
    while let Some(&first) = path.first() {
        let byte = escape_at(path).filter(|&byte| is_wanted(byte));
        decoded.push(byte.unwrap_or(first));
        path = &path[if byte.is_some() { 3 } else { 1 }..];
    }
    decoded
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

/// As most servers do, though no client should send one.
fn drop_fragment(path: &[u8]) -> Vec<u8> {
    let before = path.iter().take_while(|&&byte| byte != b'#');
    before.copied().collect()
}

/// As Python's `http.server` does, which reads the request line as Latin-1 and splits it at blanks.
/// The same bytes may end a character of UTF-8, which then stays whole.
fn trim_latin1_blanks(path: &[u8]) -> Vec<u8> {
    let (mut seen, mut kept) = (0, 0);
    let parts = (path.utf8_chunks()).flat_map(|it| [it.valid().as_bytes(), it.invalid()]);
    for part in parts {
        seen += part.len();
        if !matches!(part, [] | [0x85 | 0xa0]) {
            kept = seen;
        }
    }
    path[..kept].to_vec()
}

/// As servlet containers do: `/a;x=1/b` is `/a/b`.
fn drop_parameters(path: &[u8]) -> Vec<u8> {
    let names = segments(path).filter_map(|segment| segment.split(|&byte| byte == b';').next());
    names.collect::<Vec<_>>().join(&b'/')
}

fn merge_slashes(path: &[u8]) -> Vec<u8> {
    let mut merged = path.to_vec();
    merged.dedup_by(|byte, before| [*byte, *before] == *b"//");
    merged
}

/// RFC 3986, section 5.2.4.
fn resolve_dots(path: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for segment in segments(path) {
        match segment {
            b".." => kept.truncate(kept.len().saturating_sub(1).max(1)),
            b"." => {}
            _ => kept.push(segment),
        }
    }
    if path.ends_with(b"/.") || path.ends_with(b"/..") {
        kept.push(b"");
    }
    kept.join(&b'/')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_admin(path: &str) -> Option<bool> {
        let is_inside = |path: &[u8]| path.starts_with(b"/admin/");
        let normal = is_inside(&normalize(path.as_bytes()));
        let readings = readings(path.as_bytes())?;
        (readings.iter().all(|it| is_inside(it) == normal)).then_some(normal)
    }

    #[test]
    fn servers_can_disagree_on_the_route_of_an_odd_path() {
        for path in [
            "/x/../admin/",
            "/admin/../x",
            "/admin/..",
            "/./admin/",
            "//admin/",
            "/x/%2e%2E/admin/",
            "/x%2f..%2fadmin/",
            "/admin%2fx",
            "/%61dmin/",
            "/x/..;/admin/",
            "/admin;a/x",
            "/x#/../admin/",
            "/x\\..\\admin/",
            "/x//../admin/",
            "/a%2fb/%2e%2e/admin/",
        ] {
            assert_eq!(is_admin(path), None, "{path}");
        }
    }

    #[test]
    fn the_encoded_normal_path_decodes_to_the_normal_one() {
        let pieces = ["/", "%2f", ".", "%2E", "a", "%", "%61"];
        for mut number in 0..pieces.len().pow(5) {
            let mut path = b"/".to_vec();
            while number > 0 {
                path.extend(pieces[number % pieces.len()].bytes());
                number /= pieces.len();
            }
            let encoded = normalize_encoded(&path);
            assert_eq!(decode(&encoded), *normalize(&path), "{path:?}");
            assert!(encoded.starts_with(b"/") && !has_dot_segment(&encoded));
        }
        assert_eq!(*normalize_encoded(b"//x/../%61%2fb/"), *b"/%61%2fb/");
    }

    #[test]
    fn an_odd_path_that_keeps_its_route_passes() {
        for path in [
            "/x/a%2fb",
            "/x//y",
            "/x/y/../z",
            "/.well-known/x",
            "/x;a=1",
            "/100%",
            "/%C3%A9",
        ] {
            assert_eq!(is_admin(path), Some(false), "{path}");
            assert_eq!(is_admin(&format!("/admin{path}")), Some(true), "{path}");
        }
    }
}
