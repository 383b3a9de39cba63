//! The transport parameters that each end puts in its TLS handshake (RFC 9000, section 18).

use crate::error::{Result, TRANSPORT_PARAMETER_ERROR, fail};
use crate::frame::MAX_STREAM_COUNT;
use crate::remote_cids::MAX_REMOTE_CIDS;
use crate::stateless::InitialCids;
use crate::wire::{WireReader, put_varint, put_varints, put_vector, varint_len};
use crate::{ConnectionId, MAX_MTU, MIN_MTU, ResetToken};
use std::time::Duration;

const ORIGINAL_DESTINATION_ID: u64 = 0x00;
const MAX_IDLE_TIMEOUT: u64 = 0x01;
const STATELESS_RESET_TOKEN: u64 = 0x02;
const MAX_UDP_PAYLOAD_SIZE: u64 = 0x03;
const MAX_DATA: u64 = 0x04;
const MAX_STREAM_DATA_BIDI_LOCAL: u64 = 0x05;
const MAX_STREAM_DATA_BIDI_REMOTE: u64 = 0x06;
const MAX_STREAM_DATA_UNI: u64 = 0x07;
const MAX_STREAMS_BIDI: u64 = 0x08;
const MAX_STREAMS_UNI: u64 = 0x09;
const ACK_DELAY_EXPONENT: u64 = 0x0a;
const MAX_ACK_DELAY: u64 = 0x0b;
const DISABLE_ACTIVE_MIGRATION: u64 = 0x0c;
const PREFERRED_ADDRESS: u64 = 0x0d;
const ACTIVE_ID_LIMIT: u64 = 0x0e;
const INITIAL_SOURCE_ID: u64 = 0x0f;
const RETRY_SOURCE_ID: u64 = 0x10;
/// It has no meaning, and keeps clients able to ignore new ones (section 18.1).
const RESERVED: u64 = 27;

/// We keep to the defaults of both.
pub(crate) const DEFAULT_DELAY_EXPONENT: u32 = 3;
const DEFAULT_MAX_ACK_DELAY: Duration = Duration::from_millis(25);

/// What a client may do. Early data is sent under those of an earlier connection, so they must
/// not shrink while its tickets last (section 7.4.1).
#[derive(Clone, Copy, Debug)]
pub struct StreamLimits {
    /// The bidirectional streams that it may have open. More are granted once over an eighth of these
    /// have ended.
    pub bidi_streams: u32,
    /// Likewise, its unidirectional streams.
    pub uni_streams: u32,
    /// The unread bytes on one stream, at first. Both windows grow with the path.
    pub stream_window: u32,
    /// On all streams together.
    pub connection_window: u32,
}

/// Ours.
pub(crate) fn encode(
    limits: &StreamLimits,
    idle_time: Duration,
    allows_migration: bool,
    first: &InitialCids,
    (local_cid, token): (ConnectionId, ResetToken),
) -> Vec<u8> {
    let mut out = Vec::with_capacity(160);
    for (kind, value) in [
        (MAX_IDLE_TIMEOUT, idle_time.as_millis() as u64),
        (MAX_UDP_PAYLOAD_SIZE, MAX_MTU as u64),
        (MAX_DATA, limits.connection_window.into()),
        (MAX_STREAM_DATA_BIDI_REMOTE, limits.stream_window.into()),
        (MAX_STREAM_DATA_UNI, limits.stream_window.into()),
        (MAX_STREAMS_BIDI, limits.bidi_streams.into()),
        (MAX_STREAMS_UNI, limits.uni_streams.into()),
        (ACTIVE_ID_LIMIT, MAX_REMOTE_CIDS as u64),
        (RESERVED, 0),
    ] {
        put_varints([kind, varint_len(value) as u64, value], &mut out);
    }
    let mut put = |kind, value: &[u8]| {
        put_varint(kind, &mut out);
        put_vector(value, &mut out);
    };
    if !allows_migration {
        put(DISABLE_ACTIVE_MIGRATION, &[]);
    }
    put(STATELESS_RESET_TOKEN, &token);
    put(INITIAL_SOURCE_ID, &local_cid);
    // Section 7.3.
    put(
        ORIGINAL_DESTINATION_ID,
        &first.original_dcid.unwrap_or(first.destination),
    );
    if first.original_dcid.is_some() {
        put(RETRY_SOURCE_ID, &first.destination);
    }
    out
}

/// A client's.
#[derive(Debug)]
pub(crate) struct TransportParameters {
    pub(crate) idle_time: Option<Duration>,
    pub(crate) largest_datagram: u64,
    pub(crate) max_data: u64,
    /// Of its bidirectional streams.
    pub(crate) bidi_window: u64,
    pub(crate) uni_window: u64,
    pub(crate) uni_streams: u64,
    pub(crate) delay_exponent: u32,
    pub(crate) max_ack_delay: Duration,
    pub(crate) id_limit: u64,
    source: Option<ConnectionId>,
}

impl Default for TransportParameters {
    fn default() -> Self {
        Self {
            idle_time: None,
            largest_datagram: u64::MAX,
            max_data: 0,
            bidi_window: 0,
            uni_window: 0,
            uni_streams: 0,
            delay_exponent: DEFAULT_DELAY_EXPONENT,
            max_ack_delay: DEFAULT_MAX_ACK_DELAY,
            id_limit: 2,
            source: None,
        }
    }
}

impl TransportParameters {
    /// `source` is the ID that the client's first packet came from.
    pub(crate) fn read(bytes: &[u8], source: ConnectionId) -> Result<Self> {
        match Self::parse(WireReader(bytes)) {
            Some(parameters) if parameters.source == Some(source) => Ok(parameters),
            Some(_) => fail(
                TRANSPORT_PARAMETER_ERROR,
                "the first source ID is not confirmed",
            ),
            None => fail(TRANSPORT_PARAMETER_ERROR, "bad transport parameters"),
        }
    }

    fn parse(mut reader: WireReader<'_>) -> Option<Self> {
        let (mut parameters, mut seen) = (Self::default(), 0u32);
        while !reader.0.is_empty() {
            let (kind, value) = (reader.varint()?, reader.vector()?);
            if kind <= RETRY_SOURCE_ID {
                if seen & 1 << kind != 0 {
                    return None;
                }
                seen |= 1 << kind;
                parameters.set(kind, value)?;
            }
        }
        Some(parameters)
    }

    /// Section 18.2.
    fn set(&mut self, kind: u64, value: &[u8]) -> Option<()> {
        let mut reader = WireReader(value);
        let number = reader.varint().filter(|_| reader.0.is_empty());
        let at_least = |least| number.filter(|&number| number >= least);
        let at_most = |most| number.filter(|&number| number <= most);
        match kind {
            ORIGINAL_DESTINATION_ID
            | STATELESS_RESET_TOKEN
            | PREFERRED_ADDRESS
            | RETRY_SOURCE_ID => return None,
            MAX_IDLE_TIMEOUT => {
                self.idle_time = Some(Duration::from_millis(number?)).filter(|it| !it.is_zero());
            }
            MAX_UDP_PAYLOAD_SIZE => self.largest_datagram = at_least(MIN_MTU as u64)?,
            MAX_DATA => self.max_data = number?,
            MAX_STREAM_DATA_BIDI_LOCAL => self.bidi_window = number?,
            MAX_STREAM_DATA_UNI => self.uni_window = number?,
            // We open no bidirectional streams.
            MAX_STREAM_DATA_BIDI_REMOTE => number.map(drop)?,
            MAX_STREAMS_BIDI => at_most(MAX_STREAM_COUNT).map(drop)?,
            MAX_STREAMS_UNI => self.uni_streams = at_most(MAX_STREAM_COUNT)?,
            ACK_DELAY_EXPONENT => self.delay_exponent = at_most(20)? as u32,
            MAX_ACK_DELAY => self.max_ack_delay = Duration::from_millis(at_most((1 << 14) - 1)?),
            DISABLE_ACTIVE_MIGRATION => value.is_empty().then_some(())?,
            ACTIVE_ID_LIMIT => self.id_limit = at_least(2)?,
            INITIAL_SOURCE_ID => self.source = Some(ConnectionId::new(value)?),
            _ => {}
        }
        Some(())
    }
}
