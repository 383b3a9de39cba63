//! The one-way streams: both control streams, and the client's for QPACK (RFC 9114, section 6.2).

use super::Code;
use super::frame::{self, Frame, FrameReader, VarIntReader, put_varint};
use super::server::H3Session;
use crate::Limits;
use crate::goaway::GoAway;
use crate::priority::Priority;
use crate::websocket::ENABLE_CONNECT_PROTOCOL;
use bytes::Bytes;
use manyshake_quic_proto::{Chunk, StreamId, StreamRead, Streams};
use tokio::time::Instant;

const CONTROL: u64 = 0x0;
const PUSH: u64 = 0x1;
const ENCODER: u64 = 0x2;
const DECODER: u64 = 0x3;

const MAX_FIELD_SECTION_SIZE: u64 = 0x6;
/// A setting with no meaning, which keeps clients able to ignore new ones (section 7.2.4.1).
const RESERVED_SETTING: u64 = 0x21;
/// Of a frame on the client's control stream.
const MAX_PAYLOAD: usize = 4 << 10;

/// Our control stream.
pub(super) struct ControlStream {
    pub(super) id: Option<StreamId>,
    pub(super) goaway: GoAway,
    unsent: Vec<u8>,
}

/// Opens our control stream with its SETTINGS, unless that is done or the client does not yet allow it.
/// Called during the handshake, it has them leave with the first flight (section 7.2.4.2).
pub fn send_settings(streams: &mut Streams, limits: &Limits) -> Option<StreamId> {
    streams.first_uni().or_else(|| {
        let (id, mut bytes) = (streams.open_uni()?, vec![CONTROL as u8]);
        frame::put(frame::SETTINGS, &mut bytes, |out| {
            let size = limits.head_bytes.min(u32::MAX as usize) as u64;
            for (name, value) in [
                (MAX_FIELD_SECTION_SIZE, size),
                (ENABLE_CONNECT_PROTOCOL.into(), 1),
                (RESERVED_SETTING, 0),
            ] {
                put_varint(name, out);
                put_varint(value, out);
            }
        });
        streams.write(id, Chunk::Owned(bytes));
        Some(id)
    })
}

impl ControlStream {
    pub(super) fn new(streams: &Streams) -> Self {
        let (id, goaway, unsent) = (streams.first_uni(), GoAway::NotSent, Vec::new());
        Self { id, goaway, unsent }
    }

    /// The first GOAWAY refuses nothing. The final one names the first stream that is not taken.
    pub(super) fn go_away(&mut self, first_refused: Option<u64>) {
        self.goaway = first_refused.map_or(GoAway::Announced(Instant::now()), |_| GoAway::Final);
        let id = first_refused.unwrap_or((1 << 62) - 4);
        frame::put(frame::GOAWAY, &mut self.unsent, |out| put_varint(id, out));
    }

    /// Queues what is new, if the client allows the stream. That has the first rank.
    pub(super) fn send(&mut self, streams: &mut Streams, limits: &Limits) {
        self.id = self.id.or_else(|| send_settings(streams, limits));
        if let Some(id) = self.id.filter(|_| !self.unsent.is_empty()) {
            streams.write(id, Chunk::Owned(std::mem::take(&mut self.unsent)));
        }
    }
}

/// The client's one-way streams.
#[derive(Default)]
pub(super) struct PeerStreams {
    streams: Vec<(StreamId, StreamType)>,
    /// A bit for each type of which there may be only one.
    seen: u8,
}

enum StreamType {
    Pending(VarIntReader),
    Control(PeerControl),
    Encoder,
    Decoder { is_in_number: bool },
    Unwanted,
}

struct PeerControl {
    reader: FrameReader,
    has_settings: bool,
    max_push_id: u64,
    goaway_id: u64,
}

impl PeerStreams {
    pub(super) fn open(&mut self, id: StreamId, state: &mut H3Session<'_>) -> Result<(), Code> {
        state.spend(1)?;
        self.streams
            .push((id, StreamType::Pending(VarIntReader::default())));
        self.read(id, state)
    }

    /// Acts on all that has come on stream `id`.
    pub(super) fn read(&mut self, id: StreamId, state: &mut H3Session<'_>) -> Result<(), Code> {
        let Some(position) = self.streams.iter().position(|(its_id, _)| *its_id == id) else {
            return Ok(());
        };
        let stream = &mut self.streams[position].1;
        while !matches!(stream, StreamType::Unwanted) {
            match state.streams().read(id, MAX_PAYLOAD) {
                StreamRead::Item(chunk) => stream.take(chunk, &mut self.seen, state)?,
                StreamRead::Blocked => return Ok(()),
                _ if matches!(stream, StreamType::Pending(_)) => break,
                StreamRead::End | StreamRead::Reset => return Err(Code::ClosedCriticalStream),
            }
        }
        state.streams().stop(id, Code::StreamCreationError.into());
        self.streams.swap_remove(position);
        Ok(())
    }
}

impl StreamType {
    fn new(kind: u64, seen: &mut u8) -> Result<Self, Code> {
        let stream = match kind {
            CONTROL => Self::Control(PeerControl {
                reader: FrameReader::new(MAX_PAYLOAD),
                has_settings: false,
                max_push_id: 0,
                goaway_id: u64::MAX,
            }),
            ENCODER => Self::Encoder,
            DECODER => Self::Decoder {
                is_in_number: false,
            },
            PUSH => return Err(Code::StreamCreationError),
            _ => return Ok(Self::Unwanted),
        };
        let is_first = *seen & 1 << kind == 0;
        *seen |= 1 << kind;
        is_first.then_some(stream).ok_or(Code::StreamCreationError)
    }

    fn take(
        &mut self,
        mut chunk: Bytes,
        seen: &mut u8,
        state: &mut H3Session<'_>,
    ) -> Result<(), Code> {
        if let Self::Pending(number) = self
            && let Some(kind) = number.read(&mut chunk)
        {
            *self = Self::new(kind, seen)?;
        }
        match self {
            Self::Pending(_) | Self::Unwanted => {}
            Self::Control(control) => {
                while let Some(frame) = control.reader.read(&mut chunk) {
                    control.take(frame, state)?;
                }
            }
            // With no table, all that it may do is to set the capacity to 0 (RFC 9204, 4.3.1).
            Self::Encoder if chunk.iter().any(|&byte| byte != 0x20) => {
                return Err(Code::EncoderStreamError);
            }
            Self::Encoder => state.spend(chunk.len() as u32)?,
            // And all that this may do is to cancel streams (section 4.4.2).
            Self::Decoder { is_in_number } => {
                state.spend(chunk.len().div_ceil(8) as u32)?;
                for byte in chunk {
                    *is_in_number = match byte {
                        _ if *is_in_number => byte >= 0x80,
                        0x40..=0x7f => byte == 0x7f,
                        _ => return Err(Code::DecoderStreamError),
                    };
                }
            }
        }
        Ok(())
    }
}

impl PeerControl {
    fn take(&mut self, frame: Frame, state: &mut H3Session<'_>) -> Result<(), Code> {
        match frame {
            Frame::Unknown(len) => state.spend_on_bytes(len)?,
            _ => state.spend(1)?,
        }
        let is_first = !std::mem::replace(&mut self.has_settings, true);
        match frame {
            Frame::Known(frame::SETTINGS, payload) if is_first => check_settings(&payload),
            Frame::TooLong(_) => Err(Code::ExcessiveLoad),
            _ if is_first => Err(Code::MissingSettings),
            Frame::Unknown(_) => Ok(()),
            // RFC 9218, section 7.2.
            Frame::Known(frame::PRIORITY_UPDATE, payload) => {
                let mut field = &payload[..];
                let id = StreamId(number(&mut field)?);
                require(id.0.is_multiple_of(4), Code::IdError)?;
                let streams = state.link.connection().streams();
                state.responses.update(id, Priority::parse(field), streams);
                Ok(())
            }
            Frame::Known(frame::MAX_PUSH_ID, payload) => {
                let before = std::mem::replace(&mut self.max_push_id, only_number(&payload)?);
                require(self.max_push_id >= before, Code::IdError)
            }
            Frame::Known(frame::GOAWAY, payload) => {
                let before = std::mem::replace(&mut self.goaway_id, only_number(&payload)?);
                require(self.goaway_id <= before, Code::IdError)
            }
            // We promise no pushes.
            Frame::Known(frame::CANCEL_PUSH | frame::PUSH_PRIORITY_UPDATE, _) => Err(Code::IdError),
            Frame::Known(..) | Frame::Data(_) => Err(Code::FrameUnexpected),
        }
    }
}

/// None of a client's settings changes what we send.
fn check_settings(mut payload: &[u8]) -> Result<(), Code> {
    let mut names = Vec::new();
    while !payload.is_empty() {
        let (name, _value) = (number(&mut payload)?, number(&mut payload)?);
        // Those of HTTP/2 are errors (section 7.2.4.1).
        let is_allowed = !matches!(name, 0 | 2..=5) && !names.contains(&name);
        require(is_allowed, Code::SettingsError)?;
        names.push(name);
    }
    Ok(())
}

fn require(is_right: bool, error: Code) -> Result<(), Code> {
    is_right.then_some(()).ok_or(error)
}

fn number(payload: &mut &[u8]) -> Result<u64, Code> {
    (VarIntReader::default().read(payload)).ok_or(Code::FrameError)
}

fn only_number(mut payload: &[u8]) -> Result<u64, Code> {
    let value = number(&mut payload)?;
    payload.is_empty().then_some(value).ok_or(Code::FrameError)
}
