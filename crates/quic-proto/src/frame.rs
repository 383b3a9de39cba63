//! The frames that a client sends (RFC 9000, section 19), and the types of ours.

use crate::error::{FRAME_ENCODING_ERROR, Result, violation};
use crate::packet::PacketType;
use crate::wire::{MAX_VARINT, WireReader};
use crate::{ConnectionId, Dir, ResetToken, StreamId, TransportError};
use std::ops::Range;

const PADDING: u64 = 0x00;
pub(crate) const PING: u64 = 0x01;
pub(crate) const ACK: u64 = 0x02;
pub(crate) const ACK_ECN: u64 = 0x03;
pub(crate) const RESET_STREAM: u64 = 0x04;
pub(crate) const STOP_SENDING: u64 = 0x05;
pub(crate) const CRYPTO: u64 = 0x06;
pub(crate) const NEW_TOKEN: u64 = 0x07;
pub(crate) const STREAM: u64 = 0x08;
pub(crate) const HAS_FIN: u64 = 0x01;
pub(crate) const HAS_LEN: u64 = 0x02;
pub(crate) const HAS_OFFSET: u64 = 0x04;
const LAST_STREAM: u64 = 0x0f;
pub(crate) const MAX_DATA: u64 = 0x10;
pub(crate) const MAX_STREAM_DATA: u64 = 0x11;
pub(crate) const MAX_STREAMS_BIDI: u64 = 0x12;
pub(crate) const MAX_STREAMS_UNI: u64 = 0x13;
pub(crate) const DATA_BLOCKED: u64 = 0x14;
pub(crate) const STREAM_DATA_BLOCKED: u64 = 0x15;
const STREAMS_BLOCKED_BIDI: u64 = 0x16;
pub(crate) const STREAMS_BLOCKED_UNI: u64 = 0x17;
pub(crate) const NEW_CONNECTION_ID: u64 = 0x18;
pub(crate) const RETIRE_CONNECTION_ID: u64 = 0x19;
pub(crate) const PATH_CHALLENGE: u64 = 0x1a;
pub(crate) const PATH_RESPONSE: u64 = 0x1b;
pub(crate) const CONNECTION_CLOSE: u64 = 0x1c;
pub(crate) const APPLICATION_CLOSE: u64 = 0x1d;
pub(crate) const HANDSHAKE_DONE: u64 = 0x1e;

/// Section 4.6.
pub(crate) const MAX_STREAM_COUNT: u64 = 1 << 60;
/// Holds any frame of ours that has only numbers, or the start of one with data.
pub(crate) const SMALL_FRAME: usize = 32;
/// Of a length that fits in a datagram.
pub(crate) const MAX_LEN_FIELD: usize = 2;

#[derive(Debug)]
pub(crate) enum Frame<'a> {
    Padding,
    Ping,
    Ack(Ack<'a>),
    ResetStream {
        id: StreamId,
        final_size: u64,
    },
    StopSending(StreamId),
    Crypto {
        offset: u64,
        data: &'a [u8],
    },
    Stream {
        id: StreamId,
        offset: u64,
        data: &'a [u8],
        is_last: bool,
    },
    MaxData(u64),
    MaxStreamData(StreamId, u64),
    MaxStreams(Dir, u64),
    /// DATA_BLOCKED and STREAMS_BLOCKED, which ask nothing of us.
    Blocked,
    StreamBlocked(StreamId),
    NewCid(NewCid),
    RetireCid(u64),
    PathChallenge([u8; 8]),
    PathResponse([u8; 8]),
    Close {
        is_by_application: bool,
        code: u64,
    },
    OnlyForServers,
}

#[derive(Debug)]
pub(crate) struct NewCid {
    pub(crate) sequence: u64,
    pub(crate) retire_below: u64,
    pub(crate) id: ConnectionId,
    pub(crate) reset_token: ResetToken,
}

#[derive(Debug)]
pub(crate) struct Ack<'a> {
    pub(crate) largest: u64,
    /// In the client's units.
    pub(crate) delay: u64,
    /// The length of the first range, and then a gap and a length for each other.
    ranges: WireReader<'a>,
    /// The packets that came with ECT(0), ECT(1) and CE.
    pub(crate) marks: Option<[u64; 3]>,
}

impl<'a> Frame<'a> {
    /// The next frame of a packet of this `kind`.
    pub(crate) fn read(reader: &mut WireReader<'a>, kind: PacketType) -> Result<Self> {
        let malformed = TransportError::new(FRAME_ENCODING_ERROR, "a malformed or unknown frame");
        let frame = Self::parse(reader).ok_or(malformed)?;
        match frame.is_allowed_in(kind) {
            true => Ok(frame),
            false => violation("a frame that its packet may not hold"),
        }
    }

    fn parse(reader: &mut WireReader<'a>) -> Option<Self> {
        let stream_count =
            |reader: &mut WireReader<'_>| reader.varint().filter(|&it| it <= MAX_STREAM_COUNT);
        Some(match reader.varint()? {
            PADDING => {
                reader.bytes(reader.0.iter().take_while(|&&byte| byte == 0).count())?;
                Self::Padding
            }
            PING => Self::Ping,
            kind @ (ACK | ACK_ECN) => Self::Ack(Ack::parse(reader, kind == ACK_ECN)?),
            RESET_STREAM => {
                let (id, _code) = (StreamId(reader.varint()?), reader.varint()?);
                let final_size = reader.varint()?;
                Self::ResetStream { id, final_size }
            }
            STOP_SENDING => {
                let (id, _code) = (StreamId(reader.varint()?), reader.varint()?);
                Self::StopSending(id)
            }
            CRYPTO => {
                let (offset, data) = (reader.varint()?, reader.vector()?);
                fits(offset, data).then_some(Self::Crypto { offset, data })?
            }
            kind @ STREAM..=LAST_STREAM => Self::parse_stream(reader, kind)?,
            MAX_DATA => Self::MaxData(reader.varint()?),
            MAX_STREAM_DATA => Self::MaxStreamData(StreamId(reader.varint()?), reader.varint()?),
            MAX_STREAMS_BIDI => Self::MaxStreams(Dir::Bi, stream_count(reader)?),
            MAX_STREAMS_UNI => Self::MaxStreams(Dir::Uni, stream_count(reader)?),
            DATA_BLOCKED => reader.varint().map(|_| Self::Blocked)?,
            STREAM_DATA_BLOCKED => {
                let (id, _limit) = (StreamId(reader.varint()?), reader.varint()?);
                Self::StreamBlocked(id)
            }
            STREAMS_BLOCKED_BIDI | STREAMS_BLOCKED_UNI => {
                stream_count(reader).map(|_| Self::Blocked)?
            }
            NEW_CONNECTION_ID => Self::NewCid(NewCid::parse(reader)?),
            RETIRE_CONNECTION_ID => Self::RetireCid(reader.varint()?),
            PATH_CHALLENGE => Self::PathChallenge(reader.array()?),
            PATH_RESPONSE => Self::PathResponse(reader.array()?),
            kind @ (CONNECTION_CLOSE | APPLICATION_CLOSE) => {
                let (is_by_application, code) = (kind == APPLICATION_CLOSE, reader.varint()?);
                if !is_by_application {
                    reader.varint()?;
                }
                reader.vector().map(|_| Self::Close {
                    is_by_application,
                    code,
                })?
            }
            NEW_TOKEN | HANDSHAKE_DONE => Self::OnlyForServers,
            _ => return None,
        })
    }

    fn parse_stream(reader: &mut WireReader<'a>, kind: u64) -> Option<Self> {
        let id = StreamId(reader.varint()?);
        let offset = match kind & HAS_OFFSET {
            0 => 0,
            _ => reader.varint()?,
        };
        let data = match kind & HAS_LEN {
            0 => std::mem::take(&mut reader.0),
            _ => reader.vector()?,
        };
        let is_last = kind & HAS_FIN != 0;
        fits(offset, data).then_some(Self::Stream {
            id,
            offset,
            data,
            is_last,
        })
    }

    /// Sections 12.4 and 12.5.
    fn is_allowed_in(&self, kind: PacketType) -> bool {
        match self {
            Self::Padding
            | Self::Ping
            | Self::Close {
                is_by_application: false,
                ..
            } => true,
            Self::Ack(_) | Self::Crypto { .. } => kind != PacketType::ZeroRtt,
            Self::PathResponse(_) | Self::RetireCid(_) => kind == PacketType::OneRtt,
            Self::OnlyForServers => false,
            _ => matches!(kind, PacketType::ZeroRtt | PacketType::OneRtt),
        }
    }

    /// Whether its packet must be acknowledged.
    pub(crate) fn is_eliciting(&self) -> bool {
        !matches!(self, Self::Padding | Self::Ack(_) | Self::Close { .. })
    }

    /// Whether a client may send it from an address without moving there (section 9.1).
    pub(crate) fn is_probing(&self) -> bool {
        matches!(
            self,
            Self::Padding | Self::NewCid(_) | Self::PathChallenge(_) | Self::PathResponse(_)
        )
    }
}

fn fits(offset: u64, data: &[u8]) -> bool {
    offset + data.len() as u64 <= MAX_VARINT
}

impl NewCid {
    fn parse(reader: &mut WireReader<'_>) -> Option<Self> {
        let sequence = reader.varint()?;
        Some(Self {
            sequence,
            retire_below: reader.varint().filter(|&below| below <= sequence)?,
            id: ConnectionId::new(reader.short_vector()?).filter(|id| !id.is_empty())?,
            reset_token: reader.array()?,
        })
    }
}

impl<'a> Ack<'a> {
    fn parse(reader: &mut WireReader<'a>, has_marks: bool) -> Option<Self> {
        let (largest, delay, further) = (reader.varint()?, reader.varint()?, reader.varint()?);
        let mut ranges = *reader;
        let mut smallest = largest.checked_sub(reader.varint()?)?;
        for _ in 0..further {
            smallest = smallest.checked_sub(reader.varint()? + 2 + reader.varint()?)?;
        }
        ranges.0 = ranges.bytes(ranges.0.len() - reader.0.len())?;
        let marks = match has_marks {
            true => Some([reader.varint()?, reader.varint()?, reader.varint()?]),
            false => None,
        };
        Some(Self {
            largest,
            delay,
            ranges,
            marks,
        })
    }

    /// From the largest numbers down.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let (mut reader, mut end) = (self.ranges, self.largest + 1);
        std::iter::from_fn(move || {
            let range = end.checked_sub(1 + reader.varint()?)?..end;
            end = range.start.saturating_sub(1 + reader.varint().unwrap_or(0));
            Some(range)
        })
    }
}
