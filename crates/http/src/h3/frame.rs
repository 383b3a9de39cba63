//! The frames on a stream (RFC 9114, section 7). No I/O.

use bytes::{Buf, Bytes};

pub(super) use manyshake_quic_proto::wire::put_varint;

pub(super) const DATA: u64 = 0x0;
pub(super) const HEADERS: u64 = 0x1;
pub(super) const CANCEL_PUSH: u64 = 0x3;
pub(super) const SETTINGS: u64 = 0x4;
pub(super) const GOAWAY: u64 = 0x7;
pub(super) const MAX_PUSH_ID: u64 = 0xd;
pub(super) const PRIORITY_UPDATE: u64 = 0xf0700;
pub(super) const PUSH_PRIORITY_UPDATE: u64 = 0xf0701;

/// What a [`FrameReader`] finds.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// A part of a DATA frame's payload. It is empty only if the whole payload is.
    Data(Bytes),
    /// Any other type that has a meaning or is forbidden, and its whole payload.
    Known(u64, Bytes),
    /// Such a type, with a payload over the limit. That is skipped.
    TooLong(u64),
    /// The length of a frame of an unknown type, which is skipped.
    Unknown(u64),
}

/// Finds the frames in a stream's bytes, however those are split.
#[derive(Debug)]
pub struct FrameReader {
    limit: usize,
    number: VarIntReader,
    state: FrameState,
}

/// What comes next.
#[derive(Debug)]
enum FrameState {
    Kind,
    /// After this type.
    Length(u64),
    /// This many more bytes of DATA.
    Data(u64),
    Skipped(u64),
    /// Its type, its length, and what has come of it.
    Payload(u64, usize, Vec<u8>),
}

impl FrameReader {
    /// It never holds more than `limit` bytes of a payload.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            number: VarIntReader::default(),
            state: FrameState::Kind,
        }
    }

    /// Takes bytes from `input` until it has found something, or has taken them all.
    pub fn read(&mut self, input: &mut Bytes) -> Option<Frame> {
        while !input.is_empty() {
            let found = match &mut self.state {
                FrameState::Kind => {
                    self.state = FrameState::Length(self.number.read(input)?);
                    None
                }
                &mut FrameState::Length(kind) => {
                    let len = self.number.read(input)?;
                    self.begin(kind, len, input)
                }
                FrameState::Data(left) => Some(Frame::Data(take(input, left))),
                FrameState::Skipped(left) => {
                    take(input, left);
                    None
                }
                FrameState::Payload(kind, len, so_far) => {
                    so_far.extend_from_slice(&take(input, &mut ((*len - so_far.len()) as u64)));
                    let whole = (so_far.len() == *len).then(|| std::mem::take(so_far))?;
                    let frame = Frame::Known(*kind, whole.into());
                    self.state = FrameState::Kind;
                    Some(frame)
                }
            };
            if let FrameState::Data(0) | FrameState::Skipped(0) = self.state {
                self.state = FrameState::Kind;
            }
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// Whether the stream may end here.
    pub fn is_between_frames(&self) -> bool {
        matches!(self.state, FrameState::Kind) && self.number.left == 0
    }

    fn begin(&mut self, kind: u64, left: u64, input: &mut Bytes) -> Option<Frame> {
        // The gaps among the low types are those of HTTP/2, which are errors (section 7.2.8).
        let is_known = matches!(
            kind,
            0..=9 | MAX_PUSH_ID | PRIORITY_UPDATE | PUSH_PRIORITY_UPDATE
        );
        let found;
        (self.state, found) = match usize::try_from(left).unwrap_or(usize::MAX) {
            len if kind == DATA => (
                FrameState::Data(left),
                (len == 0).then(|| Frame::Data(Bytes::new())),
            ),
            _ if !is_known => (FrameState::Skipped(left), Some(Frame::Unknown(left))),
            len if len > self.limit => (FrameState::Skipped(left), Some(Frame::TooLong(kind))),
            len if len <= input.len() => (
                FrameState::Kind,
                Some(Frame::Known(kind, input.split_to(len))),
            ),
            len => (FrameState::Payload(kind, len, Vec::new()), None),
        };
        found
    }
}

fn take(input: &mut Bytes, left: &mut u64) -> Bytes {
    let len = (*left).min(input.len() as u64);
    *left -= len;
    input.split_to(len as usize)
}

/// A variable-length integer (RFC 9000, section 16), as far as it has come.
#[derive(Debug, Default)]
pub(super) struct VarIntReader {
    value: u64,
    left: u8,
}

impl VarIntReader {
    /// Takes bytes from `input` until the integer is whole, and is then ready for another.
    pub(super) fn read(&mut self, input: &mut impl Buf) -> Option<u64> {
        loop {
            let byte = input.try_get_u8().ok()?;
            (self.value, self.left) = match self.left {
                0 => (u64::from(byte & 0x3f), (1 << (byte >> 6)) - 1),
                left => (self.value << 8 | u64::from(byte), left - 1),
            };
            if self.left == 0 {
                return Some(self.value);
            }
        }
    }
}

/// Appends a frame whose payload `fill` appends.
pub(super) fn put(kind: u64, out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    put_varint(kind, out);
    // A length need not be in its shortest form, and two bytes nearly always hold it.
    let start = out.len();
    out.extend([0, 0]);
    fill(out);
    let len = out.len() - start - 2;
    if len < 0x4000 {
        out[start..start + 2].copy_from_slice(&(len as u16 | 1 << 14).to_be_bytes());
    } else {
        let mut length = Vec::new();
        put_varint(len as u64, &mut length);
        out.splice(start..start + 2, length);
    }
}
