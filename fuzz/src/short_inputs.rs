//! The small parsers: PROXY headers, priorities, paths, ranges, variables, password hashes,
//! logins, cookies, `grpc-timeout`, and the first message of a PostgreSQL client.
//!
//! Input: a byte that chooses the parser, and its text.

mod settings;

use crate::tools::{byte, within_memory};
use manyshake_http::Priority;
use manyshake_http::path;
use manyshake_net::{postgres, proxy_protocol};
use manyshake_upstream::{Leg, is_challenge};
use manyshake_web::{ByteRange, FilePath, parse_grpc_timeout};
use percent_encoding::percent_decode;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

const PARSERS: [fn(&[u8]); 10] = [
    proxy_header,
    priority,
    request_path,
    range,
    settings::variables,
    settings::password_hash,
    login,
    cookie,
    grpc_timeout,
    postgres_opening,
];

/// See each parser's function.
pub fn check(mut input: &[u8]) {
    let parser = PARSERS[usize::from(byte(&mut input)) % PARSERS.len()];
    within_memory((64 << 10) + 400 * input.len(), || parser(input));
}

/// Inputs of each parser's own tests.
pub fn seeds() -> Vec<Vec<u8>> {
    let v2 = |rest: &[u8]| [b"\0\r\n\r\n\0\r\nQUIT\n", rest, &[1; 40]].concat();
    let texts = [
        "\0PROXY TCP4 1.2.3.4 5.6.7.8 1 2\r\n\x16",
        "\0PROXY TCP6 ::1 ::ffff:1.2.3.4 1 65535\r\n",
        "\0PROXY UNKNOWN\r\n",
        "\x01u=0, i",
        "\x01i=?0, u=7;x=1, other=(1 2)",
        "\x02/x/%2e%2E/admin/",
        "\x02/x/..;/admin/",
        "\x02/x\\..\\admin/",
        "\x02/admin//y/../%C3%A9;a=1",
        "\x02/.well-known/a%20b/100%",
        "\x03\x0aBytes=2-5,",
        "\x03\x0abytes=-3",
        "\x03\x0abytes=4-99999999999999999999999",
        "\x04a${B:-c}$${d}${PATH}",
        "\x04${LIST[@]:-a, b}",
        "\x06Negotiate TlRMTVNTUAADAAAA",
        "\x06Basic realm=a, ntlm",
        "\x07xid=1; id; id=2= ;id=3",
        "\x08250m",
        "\x0899999999H",
    ];
    let hashes = [
        ("$2y$04$", 53),
        ("$apr1$salt$", 22),
        ("$1$s$", 22),
        ("$5$rounds=1000$s$", 43),
        ("$6$s$", 86),
    ];
    let hashes = hashes.map(|(start, len)| format!("\x05{start}{}", ".".repeat(len)));
    let hashes = hashes
        .into_iter()
        .chain([format!("\x05{{SHA}}{}=", "A".repeat(27))]);
    let openings: [&[u8]; 3] = [
        b"\x09\0\0\0\x08\x04\xd2\x16\x2f",
        b"\x09\0\0\0\x10\x04\xd2\x16\x2epid!key!",
        b"\x09\0\0\0\x09\0\x03\0\0\0",
    ];
    let binary = [b"\x21\x11\0\x0c", b"\x21\x21\0\x28", b"\x20\0\0\0"].map(|rest| v2(rest));
    texts
        .map(Into::into)
        .into_iter()
        .chain(binary)
        .chain(openings.map(Vec::from))
        .chain(hashes.map(Into::into))
        .collect()
}

/// The verdict comes within the longest cancel request, and TLS starts with nothing left over.
fn postgres_opening(bytes: &[u8]) {
    use postgres::Opening::*;
    match postgres::parse(bytes) {
        Ok(None) => assert!(bytes.len() < 268),
        Ok(Some(SslRequest | GssEncRequest)) => assert_eq!(bytes.len(), 8),
        Ok(Some(CancelRequest(len))) => {
            assert_eq!(postgres::parse(&bytes[..len]), Ok(Some(CancelRequest(len))));
            assert_eq!(postgres::parse(&bytes[..len - 1]), Ok(None));
        }
        Ok(Some(DirectTls)) => assert_eq!(bytes[0], 0x16),
        Err(refusal) => {
            let message = refusal.to_message();
            assert_eq!(message[1..5], (message.len() as u32 - 1).to_be_bytes());
        }
    }
}

/// One that is taken is digits and a unit, and can be added to any time.
fn grpc_timeout(value: &[u8]) {
    if let Some(timeout) = parse_grpc_timeout(value) {
        let digits = value.iter().take_while(|byte| byte.is_ascii_digit());
        assert!((2..=9).contains(&value.len()) && digits.count() == value.len() - 1);
        assert!(timeout.as_secs() <= 366 * 24 * 3600);
    }
}

/// A cookie is found wherever a plain split of the line finds it.
fn cookie(line: &[u8]) {
    let mut request = manyshake_http::Request::new(http::Method::GET, "/".into(), "a".into());
    request.fields.push("Cookie", line);
    let line = request.fields.get("cookie").unwrap_or_default();
    let mut pairs = line.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
    let wanted = pairs
        .find(|pair| pair.starts_with(b"id="))
        .map(|pair| &pair[3..]);
    assert_eq!(manyshake_upstream::cookie(&request, "id"), wanted);
}

/// Whatever is a challenge is a login too, and so is whatever starts with such a scheme.
fn login(value: &[u8]) {
    let mut response = manyshake_http::Response::new(401);
    response.fields.push("WWW-Authenticate", value);
    response.fields.push("Authorization", value);
    let text = value.trim_ascii_start().to_ascii_lowercase();
    if is_challenge(&response) || text.starts_with(b"ntlm") || text.starts_with(b"negotiate") {
        assert!(Leg::of(&response.fields).is_some());
    }
}

/// No verdict changes as more arrives.
fn proxy_header(bytes: &[u8]) {
    let whole = proxy_protocol::parse(bytes);
    for len in 0..bytes.len().min(128) {
        let early = proxy_protocol::parse(&bytes[..len]);
        assert!(early == Ok(None) || early == whole);
    }
    let (_, len) = match whole {
        Ok(Some(header)) => header,
        Ok(None) => {
            return assert!(
                bytes.len()
                    < if bytes.starts_with(b"P") {
                        107
                    } else {
                        16 + 0xffff
                    }
            );
        }
        Err(_) => return,
    };
    let header = &bytes[..len];
    assert_eq!(proxy_protocol::parse(header), whole);
}

/// The urgency is in range, and a later member overrides an earlier one.
fn priority(text: &[u8]) {
    let priority = Priority::parse(text);
    assert!(priority.urgency() <= 7);
    if priority != Priority::default() {
        let later = Priority::parse(&[text, b",u=6"].concat());
        assert_eq!(later, Priority::parse(b"u=6").over(priority));
    }
}

/// We route as nginx does, and foresee the route that each kind of server would find. And
/// no file is outside the root.
fn request_path(bytes: &[u8]) {
    assert_eq!(path::decode(bytes), decode(bytes));
    let Some(text) = str::from_utf8(bytes)
        .ok()
        .filter(|text| text.starts_with('/'))
    else {
        return;
    };
    let route =
        |path: &[u8]| ["/admin/", "/a/b/", "/é/"].map(|prefix| path.starts_with(prefix.as_bytes()));
    assert_eq!(*path::normalize(bytes), normalize(&decode(bytes), true));
    if let Some(ours) = path::readings(bytes) {
        assert!(!path::is_plain(bytes) || ours == [bytes]);
        let backslashes = |path: &[u8]| -> Vec<u8> {
            path.iter()
                .map(|&byte| if byte == b'\\' { b'/' } else { byte })
                .collect()
        };
        let readings = [
            ("a framework", decode(bytes)),
            ("nginx", normalize(&decode(bytes), true)),
            ("RFC 3986", decode(&normalize(bytes, false))),
            (
                "a URL parser",
                decode(&normalize(&backslashes(bytes), false)),
            ),
            ("IIS", normalize(&backslashes(&decode(bytes)), true)),
            (
                "a servlet",
                normalize(&decode(&without_parameters(bytes)), true),
            ),
        ];
        for (server, reading) in readings {
            assert!(
                ours.iter().any(|own| route(own) == route(&reading)),
                "{server} reads {}",
                reading.escape_ascii()
            );
        }
    }
    // The file that is served is the one whose path the rules were applied to.
    if let Some(target) = FilePath::new(text, b"/admin") {
        let served = Path::new("/admin").join(target.path);
        assert_eq!(
            served,
            Path::new(OsStr::from_bytes(&path::normalize(bytes)))
        );
    }
    if let Some(target) = FilePath::new(text, b"") {
        assert!(
            target
                .path
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
        );
    }
}

fn decode(path: &[u8]) -> Vec<u8> {
    percent_decode(path).collect()
}

fn without_parameters(path: &[u8]) -> Vec<u8> {
    let mut is_parameter = false;
    let is_kept = |&byte: &u8| {
        is_parameter = byte == b';' || (is_parameter && byte != b'/');
        !is_parameter
    };
    path.iter().copied().filter(is_kept).collect()
}

/// Removes dot segments from the text, as RFC 3986, section 5.2.4, describes it.
fn normalize(path: &[u8], merges_slashes: bool) -> Vec<u8> {
    let (mut input, mut output) = (path, Vec::new());
    while let [_, after @ ..] = input {
        let (name, rest) = after.split_at(after.iter().take_while(|&&byte| byte != b'/').count());
        input = rest;
        match name {
            b".." => output.truncate(output.iter().rposition(|&byte| byte == b'/').unwrap_or(0)),
            b"." => {}
            b"" if merges_slashes => {}
            _ => {
                output.extend([b"/", name].concat());
                continue;
            }
        }
        if input.is_empty() {
            output.push(b'/');
        }
    }
    output
}

/// A part is within the file, and is itself when asked for plainly.
fn range(mut value: &[u8]) {
    // Small sizes, and the largest.
    let size = byte(&mut value) as i8 as u64;
    if let ByteRange::Part(part) = ByteRange::of(value, size) {
        assert!(part.start < part.end && part.end <= size);
        let plain = format!("bytes={}-{}", part.start, part.end - 1);
        assert_eq!(ByteRange::of(plain.as_bytes(), size), ByteRange::Part(part));
    }
}

crate::tools::test_seeds!();

#[test]
fn every_short_path_of_odd_pieces_fits_the_model() {
    let pieces = [
        "", "/", "/admin", "/..", ".", "%2f", "%2e", ";", "\\", "%61",
    ];
    for mut number in 0..pieces.len().pow(4) {
        let mut path = String::from("/");
        while number > 0 {
            path += pieces[number % pieces.len()];
            number /= pieces.len();
        }
        request_path(path.as_bytes());
    }
}
