//! The decoders by themselves. `messages` checks them against the `h3` crate.

use super::raw::*;
use fastrand::Rng;
use manyshake_http::Fields;
use manyshake_http::h3::frame::Frame;
use manyshake_http::h3::{head, qpack};

pub fn decode(section: &[u8]) -> Option<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut fields = Vec::new();
    qpack::decode(section, |name, value| {
        fields.push((name.into(), value.into()))
    })
    .ok()?;
    Some(fields)
}

#[test]
fn frames_are_found_however_the_bytes_are_split() {
    const LIMIT: usize = 100;
    let rng = &mut Rng::with_seed(1);
    for _ in 0..500 {
        let (mut bytes, mut body, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..rng.usize(..8) {
            let kind = *rng
                .choice(&[DATA, DATA, HEADERS, 0x9, UNKNOWN, PRIORITY_UPDATE, 1 << 61])
                .unwrap();
            let len = *rng.choice(&[0, 1, 63, 64, LIMIT, LIMIT + 1]).unwrap();
            let payload: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
            bytes.extend(frame(kind, &payload));
            match kind {
                DATA => body.extend(payload),
                UNKNOWN | 0x100000.. => others.push(Frame::Unknown(len as u64)),
                _ if len > LIMIT => others.push(Frame::TooLong(kind)),
                _ => others.push(Frame::Known(kind, payload.into())),
            }
        }
        let size = *rng.choice(&[1, 2, 7, 90, 1000]).unwrap();
        let (mut found, mut data) = (
            frames(&bytes.chunks(size).collect::<Vec<_>>(), LIMIT),
            Vec::<u8>::new(),
        );
        found.retain(|frame| match frame {
            Frame::Data(part) => {
                data.extend(part);
                false
            }
            _ => true,
        });
        assert_eq!((found, data), (others, body));
    }
}

#[test]
fn a_section_that_needs_a_table_or_is_cut_short_is_refused() {
    // `:path`, and a Huffman code that starts with the five bits of `0`.
    assert_eq!(
        decode(b"\0\0\x51\x81\x07").unwrap(),
        [(b":path".into(), b"0".into())]
    );
    for section in [
        &b""[..],
        b"\0",
        b"\x01\0\xd1",
        b"\0\x80\xd1",
        b"\0\0\x80",
        b"\0\0\x10",
        b"\0\0\x40\0",
        b"\0\0\0\0",
        b"\0\0\xff\x24",
        b"\0\0\x51\x02a",
        b"\0\0\x51\x7f\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
        b"\0\0\x51\x81\x06",
        b"\0\0\x51\x82\x07\xff",
        b"\0\0\x51\x84\xff\xff\xff\xff",
    ] {
        assert_eq!(decode(section), None, "{}", section.escape_ascii());
    }
}

#[test]
fn a_damaged_head_is_refused_or_is_harmless_in_http1() {
    let fields = [
        (":method", "GET"),
        (":scheme", "https"),
        (":authority", "a:1"),
        (":path", "/b?c"),
        ("content-length", "1"),
        ("x-d", "e f"),
    ];
    let (whole, rng, mut accepted) = (section(&fields), &mut Rng::with_seed(2), 0);
    for _ in 0..20_000 {
        let mut damaged = whole.clone();
        for _ in 0..rng.usize(1..4) {
            let place = rng.usize(..damaged.len());
            match rng.bool() {
                true => damaged[place] = rng.u8(..),
                false => damaged.insert(place, rng.u8(..)),
            }
        }
        let Ok(request) = head::request(&damaged, 1000) else {
            continue;
        };
        accepted += 1;
        assert!(
            (request.target + &request.host)
                .bytes()
                .all(|byte| byte > b' ')
        );
        for (name, value) in request.fields.iter() {
            let name = str::from_utf8(name).unwrap();
            assert!(Fields::is_name(name) && Fields::is_end_to_end(name));
            assert!(value.iter().all(|&byte| byte >= b' ' || byte == b'\t'));
        }
    }
    assert!(accepted > 200, "{accepted}");
}
