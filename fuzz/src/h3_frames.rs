//! An HTTP/3 stream: its frames, and the QPACK in them.
//!
//! Input: a byte that chooses the pieces, and the stream. If that byte's top bit is set, the rest
//! is one field section.

use crate::h1_requests::assert_passed_on_unchanged;
use crate::support::{Message, list, run};
use crate::tools::{byte, pieces, within_memory};
use bytes::Bytes;
use manyshake_http::h3::frame::{Frame, FrameReader};
use manyshake_http::h3::{head, qpack};
use manyshake_http::{Length, Request};
use quinn_proto::VarInt;
use quinn_proto::coding::Codec;

const SECTION_ONLY: u8 = 0x80;
/// Small enough for an input to pass it.
const LIMIT: usize = 1024;

/// Frames in any pieces are those that quinn's integers mark out, fields make a round trip,
/// Huffman strings agree with a library, and a request means the same in HTTP/1.1.
pub fn check(mut input: &[u8]) {
    let seed = byte(&mut input);
    if seed & SECTION_ONLY != 0 {
        check_huffman(input.get(..126).unwrap_or(input));
        return check_section(input);
    }
    let found = within_memory(4096 + 100 * input.len(), || read(pieces(input, seed)));
    assert_eq!(found, read([input]));
    assert_eq!(found, walk(input));
    for frame in found.0 {
        if let Frame::Known(1, section) = frame {
            check_section(&section);
        }
    }
}

/// Requests from our encoder, alone and among other frames.
pub fn seeds() -> Vec<Vec<u8>> {
    let start = [
        (":method", "POST"),
        (":scheme", "https"),
        (":authority", "a.test"),
        (":path", "/a?b"),
    ];
    let more: [&[_]; 3] = [
        &[("cookie", "a=1"), ("cookie", "b=2"), ("te", "trailers")],
        &[("content-length", "4"), ("priority", "u=1, i")],
        &[("host", "a.test"), ("x-own", "value"), ("accept", "*/*")],
    ];
    let mut seeds = vec![[&[SECTION_ONLY][..], &huffman(b"www.example.com\xff\0")].concat()];
    for more in more {
        let mut section = qpack::PREFIX.to_vec();
        for (name, value) in start.iter().chain(more) {
            qpack::encode(name.as_bytes(), value.as_bytes(), &mut section);
        }
        section.extend(coded_line(&huffman(b"coded")));
        let others = b"\0\x04body\x21\x01a\0\0\x80\x0f\x07\0\x04\0u=1\x04\x44\x01";
        seeds.push([&[1, 1, 0x40, section.len() as u8], &section[..], others].concat());
        seeds.push([vec![SECTION_ONLY], section].concat());
    }
    seeds
}

/// The frames, with adjacent data joined, and whether the stream may end.
type Found = (Vec<Frame>, bool);

fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Found {
    let (mut reader, mut frames) = (FrameReader::new(LIMIT), Vec::new());
    for piece in pieces {
        let mut piece = Bytes::copy_from_slice(piece);
        while let Some(frame) = reader.read(&mut piece) {
            push(&mut frames, frame);
        }
        assert!(piece.is_empty());
    }
    (frames, reader.is_between_frames())
}

fn walk(mut stream: &[u8]) -> Found {
    let mut frames = Vec::new();
    while !stream.is_empty() {
        let mut number = || VarInt::decode(&mut stream).map(u64::from);
        let Ok((kind, len)) = number().and_then(|kind| Ok((kind, number()?))) else {
            return (frames, false);
        };
        let payload = stream.split_off(..len.min(stream.len() as u64) as usize);
        let payload = Bytes::copy_from_slice(payload.unwrap());
        let is_whole = payload.len() as u64 == len;
        match kind {
            0 if is_whole || !payload.is_empty() => push(&mut frames, Frame::Data(payload)),
            0 => {}
            1..=9 | 0xd | 0xf0700 | 0xf0701 if len > LIMIT as u64 => {
                frames.push(Frame::TooLong(kind))
            }
            1..=9 | 0xd | 0xf0700 | 0xf0701 => {
                frames.extend(is_whole.then_some(Frame::Known(kind, payload)))
            }
            _ => frames.push(Frame::Unknown(len)),
        }
        if !is_whole {
            return (frames, false);
        }
    }
    (frames, true)
}

fn push(frames: &mut Vec<Frame>, frame: Frame) {
    match (frames.last_mut(), frame) {
        (Some(Frame::Data(earlier)), Frame::Data(data)) => {
            *earlier = [&earlier[..], &data].concat().into()
        }
        (_, frame) => frames.push(frame),
    }
}

fn check_section(section: &[u8]) {
    let (request, trailers) = within_memory(8 * LIMIT + 8 * section.len(), || {
        (
            head::request(section, LIMIT),
            head::trailers(section, LIMIT),
        )
    });
    let path_len = within_memory(64 + 8 * section.len(), || qpack::path_len(section));
    let Some(fields) = decode(section) else {
        return assert!(request.is_err() && trailers.is_err());
    };
    assert!(path_len.is_none() || fields.iter().any(|(name, _)| name == b":path"));
    let mut again = qpack::PREFIX.to_vec();
    for (name, value) in &fields {
        qpack::encode(name, value, &mut again);
    }
    assert_eq!(decode(&again), Some(fields));

    let (mut request, trailers) = match (request, trailers) {
        (Ok(request), _) => (*request, Vec::new()),
        (_, Ok(trailers)) => {
            let request = Request::new(http::Method::POST, "/".into(), "a.test".into());
            (request, list(trailers.iter()))
        }
        _ => return,
    };
    request.length = Length::Unknown;
    let message = Message {
        start: format!("{} {}", request.method, request.target),
        fields: list(request.fields.iter()),
        body: b"body".into(),
        trailers,
    };
    run(assert_passed_on_unchanged(vec![(request, message)]));
}

/// With names in lower case.
fn decode(section: &[u8]) -> Option<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut fields = Vec::new();
    let keep = |name: &[u8], value: &[u8]| fields.push((name.to_ascii_lowercase(), value.to_vec()));
    qpack::decode(section, keep).ok().map(|()| fields)
}

/// A text has one coding, so whatever we decode the library must encode back to the same.
fn check_huffman(bytes: &[u8]) {
    let ours = |coded: &[u8]| {
        let section = [&qpack::PREFIX[..], &coded_line(coded)].concat();
        Some(decode(&section)?.remove(0).1)
    };
    if let Some(text) = ours(bytes) {
        assert_eq!(huffman(&text), bytes);
    }
    // No code is longer than four bytes.
    let text = &bytes[..bytes.len().min(126 / 4)];
    assert_eq!(ours(&huffman(text)).as_deref(), Some(text));
}

fn huffman(text: &[u8]) -> Vec<u8> {
    let mut coded = Vec::new();
    httlib_huffman::encode(text, &mut coded).unwrap();
    coded
}

/// The field `x`, with a value of fewer than 127 bytes of Huffman code.
fn coded_line(coded: &[u8]) -> Vec<u8> {
    [&[0x21, b'x', 0x80 | coded.len() as u8], coded].concat()
}

crate::tools::test_seeds!();
