//! A client whose frames the test writes.

use super::network::Network;
use bytes::Bytes;
use manyshake_http::Handler;
use manyshake_http::h3::frame::{Frame, FrameReader};
use manyshake_http::h3::{Code, qpack};
use quinn::{
    Connection, ConnectionError, ReadError, ReadToEndError, RecvStream, SendStream, VarInt,
};
use quinn_proto::coding::Codec;
use std::rc::Rc;

pub const DATA: u64 = 0x0;
pub const HEADERS: u64 = 0x1;
pub const SETTINGS: u64 = 0x4;
pub const GOAWAY: u64 = 0x7;
pub const PRIORITY_UPDATE: u64 = 0xf0700;
pub const UNKNOWN: u64 = 0x21;

pub fn number(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    VarInt::from_u64(value).unwrap().encode(&mut bytes);
    bytes
}

pub fn number_of(code: Code) -> VarInt {
    u32::from(code).into()
}

pub fn frame(kind: u64, payload: &[u8]) -> Vec<u8> {
    [&number(kind), &number(payload.len() as u64), payload].concat()
}

pub fn section(fields: &[(&str, &str)]) -> Vec<u8> {
    let mut section = qpack::PREFIX.to_vec();
    for (name, value) in fields {
        qpack::encode(name.as_bytes(), value.as_bytes(), &mut section);
    }
    section
}

pub fn request(method: &str, path: &str, fields: &[(&str, &str)]) -> Vec<u8> {
    let start = [
        (":method", method),
        (":scheme", "https"),
        (":authority", "a"),
        (":path", path),
    ];
    frame(HEADERS, &section(&[&start, fields].concat()))
}

pub fn get(path: &str) -> Vec<u8> {
    request("GET", path, &[])
}

pub struct Raw {
    pub connection: Connection,
    pub control: SendStream,
}

impl Raw {
    pub async fn new(app: &Rc<impl Handler + 'static>) -> Self {
        Self::on(&Network::new(), app).await
    }

    pub async fn on(network: &Network, app: &Rc<impl Handler + 'static>) -> Self {
        Self::over(network.dial(app).await.unwrap()).await
    }

    pub async fn over(connection: Connection) -> Self {
        let mut control = connection.open_uni().await.unwrap();
        control.write_all(&[0, SETTINGS as u8, 0]).await.unwrap();
        Self {
            connection,
            control,
        }
    }

    /// Opens a stream with `bytes`, unless the connection is closed.
    pub async fn try_start(&self, bytes: &[u8]) -> Option<(SendStream, RecvStream)> {
        let (mut output, input) = self.connection.open_bi().await.ok()?;
        // The server may have stopped it, which its answer shows.
        let _ = output.write_all(bytes).await;
        Some((output, input))
    }

    pub async fn start(&self, bytes: &[u8]) -> (SendStream, RecvStream) {
        self.try_start(bytes).await.unwrap()
    }

    /// Opens a stream with `bytes`, and ends it.
    pub async fn send(&self, bytes: &[u8]) -> RecvStream {
        self.start(bytes).await.1
    }

    pub async fn ask(&self, bytes: &[u8]) -> Answer {
        answer(self.send(bytes).await).await
    }

    /// Waits until the server closes the connection, which it must do with `code`.
    pub async fn assert_closes(&self, code: Code) {
        match self.connection.closed().await {
            ConnectionError::ApplicationClosed(close) => {
                assert_eq!(close.error_code, number_of(code), "{code:?}")
            }
            other => panic!("{other}"),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    /// The final status, and the body.
    Whole(u16, Vec<u8>),
    Reset(VarInt),
    Closed,
}

impl Answer {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::Whole(200, body.into())
    }

    pub fn reset(code: Code) -> Self {
        Self::Reset(number_of(code))
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Whole(status, _) => Some(*status),
            _ => None,
        }
    }
}

pub async fn answer(mut input: RecvStream) -> Answer {
    let bytes = match input.read_to_end(usize::MAX).await {
        Ok(bytes) => bytes,
        Err(ReadToEndError::Read(ReadError::Reset(code))) => return Answer::Reset(code),
        Err(_) => return Answer::Closed,
    };
    let (mut status, mut body) = (0, Vec::new());
    for frame in frames(&[&bytes], usize::MAX) {
        match frame {
            Frame::Data(data) => body.extend(data),
            Frame::Known(HEADERS, section) => qpack::decode(&section, |name, value| {
                if name == b":status" {
                    status = str::from_utf8(value).unwrap().parse().unwrap();
                }
            })
            .unwrap(),
            other => panic!("{other:?}"),
        }
    }
    Answer::Whole(status, body)
}

/// The frames in `parts`, which must end where one does.
pub fn frames(parts: &[&[u8]], limit: usize) -> Vec<Frame> {
    let (mut reader, mut frames) = (FrameReader::new(limit), Vec::new());
    for part in parts {
        let mut part = Bytes::copy_from_slice(part);
        frames.extend(std::iter::from_fn(|| reader.read(&mut part)));
    }
    assert!(reader.is_between_frames());
    frames
}
