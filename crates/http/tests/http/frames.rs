//! An HTTP/2 client that sends whatever frames it is told to (RFC 9113, section 6).

use crate::support::serve_h2;
use manyshake_http::Handler;
use std::rc::Rc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::timeout;

pub const DATA: u8 = 0x0;
pub const HEADERS: u8 = 0x1;
pub const PRIORITY: u8 = 0x2;
pub const RST_STREAM: u8 = 0x3;
pub const SETTINGS: u8 = 0x4;
pub const PUSH_PROMISE: u8 = 0x5;
pub const PING: u8 = 0x6;
pub const GOAWAY: u8 = 0x7;
pub const WINDOW_UPDATE: u8 = 0x8;
pub const CONTINUATION: u8 = 0x9;
pub const PRIORITY_UPDATE: u8 = 0x10;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub const ACK: u8 = 0x1;
pub const PADDED: u8 = 0x8;
pub const END_STREAM: u8 = 0x1;
pub const END_HEADERS: u8 = 0x4;

/// A window that no test uses up.
pub const OPEN: u32 = 1 << 30;

#[derive(Debug)]
pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

pub struct Raw {
    io: DuplexStream,
    unread: Vec<u8>,
    pub is_closed: bool,
}

impl Raw {
    /// Connects through a pipe that holds `pipe` bytes, and sends the preface and `first`.
    pub async fn new(app: &Rc<impl Handler + 'static>, pipe: usize, first: &[Vec<u8>]) -> Self {
        let mut raw = Self::silent(app, pipe);
        raw.send(&[PREFACE.into(), frame(SETTINGS, 0, 0, &[])])
            .await;
        raw.send(first).await;
        raw
    }

    /// Connects, and sends nothing.
    pub fn silent(app: &Rc<impl Handler + 'static>, pipe: usize) -> Self {
        Self::on(serve_h2(app, pipe).0)
    }

    pub fn on(io: DuplexStream) -> Self {
        Self {
            io,
            unread: Vec::new(),
            is_closed: false,
        }
    }

    /// Gives up if the server has closed, or does not read.
    pub async fn send(&mut self, frames: &[Vec<u8>]) {
        let _ = timeout(
            Duration::from_millis(1),
            self.io.write_all(&frames.concat()),
        )
        .await;
    }

    /// All that comes until the server pauses.
    pub async fn receive(&mut self) -> Vec<Frame> {
        while !self.is_closed {
            match timeout(Duration::from_millis(1), self.io.read_buf(&mut self.unread)).await {
                Ok(count) => self.is_closed = count.unwrap() == 0,
                Err(_) => break,
            }
        }
        let (mut frames, mut rest) = (Vec::new(), &self.unread[..]);
        while let Some((&[a, b, c, kind, flags, ref stream @ ..], after)) =
            rest.split_first_chunk::<9>()
            && let Some((payload, after)) =
                after.split_at_checked(u32::from_be_bytes([0, a, b, c]) as usize)
        {
            let (stream, payload) = (u32::from_be_bytes(*stream), payload.to_vec());
            frames.push(Frame {
                kind,
                flags,
                stream,
                payload,
            });
            rest = after;
        }
        self.unread = rest.to_vec();
        frames
    }

    pub async fn ask(&mut self, frames: &[Vec<u8>]) -> Vec<Frame> {
        self.send(frames).await;
        self.receive().await
    }
}

/// The error codes in the frames of `kind`, which is GOAWAY or RST_STREAM.
pub fn reasons(frames: &[Frame], kind: u8) -> Vec<h2::Reason> {
    let start = if kind == GOAWAY { 4 } else { 0 };
    let code = |frame: &Frame| u32::from_be_bytes(*frame.payload[start..].first_chunk().unwrap());
    frames
        .iter()
        .filter(|frame| frame.kind == kind)
        .map(|frame| code(frame).into())
        .collect()
}

pub fn body(frames: &[Frame], stream: u32) -> Vec<u8> {
    let data = frames
        .iter()
        .filter(|frame| (frame.kind, frame.stream) == (DATA, stream));
    data.map(|frame| &frame.payload[..])
        .collect::<Vec<_>>()
        .concat()
}

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let len = (payload.len() as u32).to_be_bytes();
    [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub fn get(stream: u32, path: &str, fields: &[(&str, &str)]) -> Vec<u8> {
    request(stream, "GET", path, fields, END_STREAM)
}

pub fn post(stream: u32, fields: &[(&str, &str)]) -> Vec<u8> {
    request(stream, "POST", "/", fields, 0)
}

fn request(stream: u32, method: &str, path: &str, fields: &[(&str, &str)], flags: u8) -> Vec<u8> {
    let pseudo = [
        (":method", method),
        (":scheme", "https"),
        (":authority", "a"),
        (":path", path),
    ];
    headers(stream, &[&pseudo, fields].concat(), flags)
}

/// With literal fields (RFC 7541, section 6.2.2), each shorter than 127 bytes.
pub fn headers(stream: u32, fields: &[(&str, &str)], flags: u8) -> Vec<u8> {
    let literal = |(name, value): &(&str, &str)| {
        [
            &[0, name.len() as u8],
            name.as_bytes(),
            &[value.len() as u8],
            value.as_bytes(),
        ]
        .concat()
    };
    let block: Vec<_> = fields.iter().flat_map(literal).collect();
    frame(HEADERS, flags | END_HEADERS, stream, &block)
}

pub fn cancel(stream: u32) -> Vec<u8> {
    frame(
        RST_STREAM,
        0,
        stream,
        &u32::from(h2::Reason::CANCEL).to_be_bytes(),
    )
}

pub fn ping() -> Vec<u8> {
    frame(PING, 0, 0, &[0; 8])
}

/// Sets the window of every stream.
pub fn stream_windows(size: u32) -> Vec<u8> {
    setting(4, size)
}

pub fn setting(name: u8, value: u32) -> Vec<u8> {
    frame(
        SETTINGS,
        0,
        0,
        &[&[0, name], &value.to_be_bytes()[..]].concat(),
    )
}

pub fn widen(stream: u32, by: u32) -> Vec<u8> {
    frame(WINDOW_UPDATE, 0, stream, &by.to_be_bytes())
}

pub fn reprioritize(stream: u32, priority: &str) -> Vec<u8> {
    frame(
        PRIORITY_UPDATE,
        0,
        0,
        &[&stream.to_be_bytes(), priority.as_bytes()].concat(),
    )
}

/// The first `count` streams of a client.
pub fn streams(count: u32) -> impl Iterator<Item = u32> {
    (0..count).map(|number| 2 * number + 1)
}
