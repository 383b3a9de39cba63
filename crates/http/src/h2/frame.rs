//! Finds the frames in a client's bytes (RFC 9113, sections 3.4 and 4.1). No I/O.

use crate::flood::Flood;

pub(super) const HEADER_LEN: usize = 9;
/// In either direction. It is the least that a peer may ask for.
pub(super) const MAX_PAYLOAD_LEN: usize = 16 << 10;
/// The largest window, and the last stream.
pub(super) const MAX_NUMBER: u32 = u32::MAX >> 1;
/// Every window, until its receiver says otherwise.
pub(super) const DEFAULT_WINDOW: u32 = 65_535;

pub(super) const DATA: u8 = 0x0;
pub(super) const HEADERS: u8 = 0x1;
pub(super) const PRIORITY: u8 = 0x2;
pub(super) const RST_STREAM: u8 = 0x3;
pub(super) const SETTINGS: u8 = 0x4;
pub(super) const PUSH_PROMISE: u8 = 0x5;
pub(super) const PING: u8 = 0x6;
pub(super) const GOAWAY: u8 = 0x7;
pub(super) const WINDOW_UPDATE: u8 = 0x8;
pub(super) const CONTINUATION: u8 = 0x9;
pub(super) const PRIORITY_UPDATE: u8 = 0x10;

pub(super) const ACK: u8 = 0x1;
pub(super) const END_STREAM: u8 = 0x1;
pub(super) const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const HAS_PRIORITY: u8 = 0x20;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// Why a stream or a connection ends (section 7).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Code {
    NoError = 0x0,
    ProtocolError = 0x1,
    InternalError = 0x2,
    FlowControlError = 0x3,
    StreamClosed = 0x5,
    FrameSizeError = 0x6,
    RefusedStream = 0x7,
    Cancel = 0x8,
    CompressionError = 0x9,
    EnhanceYourCalm = 0xb,
}

impl From<Flood> for Code {
    fn from(_: Flood) -> Self {
        Self::EnhanceYourCalm
    }
}

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub(super) kind: u8,
    pub(super) flags: u8,
    pub(super) stream: u32,
    pub(super) payload: &'a [u8],
}

impl<'a> Frame<'a> {
    pub(super) fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The payload of a frame whose size is fixed.
    pub(super) fn fixed<const LEN: usize>(&self) -> Result<[u8; LEN], Code> {
        self.payload.try_into().map_err(|_| Code::FrameSizeError)
    }

    /// What DATA or HEADERS carries beside padding and priority (sections 6.1 and 6.2).
    pub(super) fn content(&self) -> Result<&'a [u8], Code> {
        let (mut rest, mut padding) = (self.payload, 0);
        if self.has(PADDED) {
            padding = *rest.split_off_first().ok_or(Code::FrameSizeError)?;
        }
        if self.kind == HEADERS && self.has(HAS_PRIORITY) {
            let priority;
            (priority, rest) = rest.split_first_chunk().ok_or(Code::FrameSizeError)?;
            self.check_dependency(*priority)?;
        }
        let len = rest.len().checked_sub(padding.into());
        Ok(&rest[..len.ok_or(Code::ProtocolError)?])
    }

    /// The priorities of RFC 7540 are ignored, but for this rule of its section 5.3.1.
    pub(super) fn check_dependency(&self, [parent @ .., _]: [u8; 5]) -> Result<(), Code> {
        require(number(parent) != self.stream)
    }

    /// Takes the first frame off `bytes`, if it is whole.
    fn split_off(bytes: &mut &'a [u8]) -> Result<Option<Self>, Code> {
        let whole = bytes.split_off(..frame_len(bytes)?);
        let parts = whole.and_then(<[u8]>::split_first_chunk::<HEADER_LEN>);
        Ok(
            parts.map(|(&[_, _, _, kind, flags, stream @ ..], payload)| Self {
                kind,
                flags,
                stream: number(stream),
                payload,
            }),
        )
    }
}

/// Holds a buffer only while a frame is unfinished.
#[derive(Default)]
pub(super) struct FrameReader {
    preface_len: usize,
    unfinished: Vec<u8>,
}

impl FrameReader {
    /// Gives `take` each frame that `bytes` complete. An error is one of the connection.
    pub(super) fn read(
        &mut self,
        mut bytes: &[u8],
        mut take: impl FnMut(Frame<'_>) -> Result<(), Code>,
    ) -> Result<(), Code> {
        if let expected @ [_, ..] = &PREFACE[self.preface_len..] {
            let start = split_up_to(&mut bytes, expected.len());
            require(expected.starts_with(start))?;
            self.preface_len += start.len();
        }
        while !self.unfinished.is_empty() {
            if bytes.is_empty() {
                return Ok(());
            }
            let missing = frame_len(&self.unfinished)? - self.unfinished.len();
            (self.unfinished).extend_from_slice(split_up_to(&mut bytes, missing));
            if let Some(frame) = Frame::split_off(&mut &self.unfinished[..])? {
                take(frame)?;
                self.unfinished = Vec::new();
            }
        }
        while let Some(frame) = Frame::split_off(&mut bytes)? {
            take(frame)?;
        }
        self.unfinished = bytes.to_vec();
        Ok(())
    }

    /// Whether part of a HEADERS frame has come.
    pub(super) fn is_in_headers(&self) -> bool {
        self.unfinished.get(3) == Some(&HEADERS)
    }
}

pub(super) fn header(kind: u8, flags: u8, stream: u32, len: usize) -> [u8; HEADER_LEN] {
    let ([_, a, b, c], [d, e, f, g]) = ((len as u32).to_be_bytes(), stream.to_be_bytes());
    [a, b, c, kind, flags, d, e, f, g]
}

/// A stream's number or a window's increment, without the reserved bit.
pub(super) fn number(bytes: [u8; 4]) -> u32 {
    u32::from_be_bytes(bytes) & MAX_NUMBER
}

pub(super) fn require(is_right: bool) -> Result<(), Code> {
    is_right.then_some(()).ok_or(Code::ProtocolError)
}

/// The length of the frame that starts `bytes`, or of its header until that is whole.
fn frame_len(bytes: &[u8]) -> Result<usize, Code> {
    let Some(&[a, b, c, ..]) = bytes.first_chunk::<HEADER_LEN>() else {
        return Ok(HEADER_LEN);
    };
    match u32::from_be_bytes([0, a, b, c]) as usize {
        len @ ..=MAX_PAYLOAD_LEN => Ok(HEADER_LEN + len),
        _ => Err(Code::FrameSizeError),
    }
}

fn split_up_to<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    let start;
    (start, *bytes) = bytes.split_at(len.min(bytes.len()));
    start
}
