//! The transport parameters that each end puts in its TLS handshake (RFC 9000, section 18).

use crate::fault::TRANSPORT_PARAMETER_ERROR;
use crate::frame::MOST_STREAMS;
use crate::peer_ids::MOST_PEER_IDS;
use crate::stranger::FirstIds;
use crate::wire::{Reader, number_len, put_number, put_numbers, put_vector};
use crate::{Fault, Id, LARGEST_MTU, ResetToken, SMALLEST_MTU};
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
pub(crate) const USUAL_DELAY_EXPONENT: u32 = 3;
const USUAL_MAX_ACK_DELAY: Duration = Duration::from_millis(25);

/// What a client may do. Early data is sent under those of an earlier connection, so they must
/// not shrink while its tickets last (section 7.4.1).
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The two-way streams that it may have open. More are granted once over an eighth of these
    /// have ended.
    pub two_way_streams: u32,
    /// Likewise, its one-way streams.
    pub one_way_streams: u32,
    /// The unread bytes on one stream.
    pub stream_window: u32,
    /// On all streams together.
    pub connection_window: u32,
}

/// Ours.
pub(crate) fn encode(
    limits: &Limits,
    idle_time: Duration,
    first: &FirstIds,
    (own_id, token): (Id, ResetToken),
) -> Vec<u8> {
    let mut out = Vec::with_capacity(160);
    for (kind, value) in [
        (MAX_IDLE_TIMEOUT, idle_time.as_millis() as u64),
        (MAX_UDP_PAYLOAD_SIZE, LARGEST_MTU as u64),
        (MAX_DATA, limits.connection_window.into()),
        (MAX_STREAM_DATA_BIDI_REMOTE, limits.stream_window.into()),
        (MAX_STREAM_DATA_UNI, limits.stream_window.into()),
        (MAX_STREAMS_BIDI, limits.two_way_streams.into()),
        (MAX_STREAMS_UNI, limits.one_way_streams.into()),
        (ACTIVE_ID_LIMIT, MOST_PEER_IDS as u64),
        (RESERVED, 0),
    ] {
        put_numbers([kind, number_len(value) as u64, value], &mut out);
    }
    let mut put = |kind, value: &[u8]| {
        put_number(kind, &mut out);
        put_vector(value, &mut out);
    };
    put(STATELESS_RESET_TOKEN, &token);
    put(INITIAL_SOURCE_ID, &own_id);
    // Section 7.3.
    put(
        ORIGINAL_DESTINATION_ID,
        &first.before_retry.unwrap_or(first.destination),
    );
    if first.before_retry.is_some() {
        put(RETRY_SOURCE_ID, &first.destination);
    }
    out
}

/// A client's.
#[derive(Debug)]
pub(crate) struct Parameters {
    pub(crate) idle_time: Option<Duration>,
    pub(crate) largest_datagram: u64,
    pub(crate) max_data: u64,
    /// Of its two-way streams.
    pub(crate) two_way_window: u64,
    pub(crate) one_way_window: u64,
    pub(crate) one_way_streams: u64,
    pub(crate) delay_exponent: u32,
    pub(crate) max_ack_delay: Duration,
    pub(crate) id_limit: u64,
    source: Option<Id>,
}

impl Default for Parameters {
    fn default() -> Self {
        Self {
            idle_time: None,
            largest_datagram: u64::MAX,
            max_data: 0,
            two_way_window: 0,
            one_way_window: 0,
            one_way_streams: 0,
            delay_exponent: USUAL_DELAY_EXPONENT,
            max_ack_delay: USUAL_MAX_ACK_DELAY,
            id_limit: 2,
            source: None,
        }
    }
}

impl Parameters {
    /// `source` is the ID that the client's first packet came from.
    pub(crate) fn read(bytes: &[u8], source: Id) -> Result<Self, Fault> {
        let refuse = |reason| Fault::new(TRANSPORT_PARAMETER_ERROR, reason);
        let parameters = Self::parse(Reader(bytes)).ok_or(refuse("bad transport parameters"))?;
        match parameters.source == Some(source) {
            true => Ok(parameters),
            false => Err(refuse("the first source ID is not confirmed")),
        }
    }

    fn parse(mut reader: Reader<'_>) -> Option<Self> {
        let (mut parameters, mut seen) = (Self::default(), 0u32);
        while !reader.0.is_empty() {
            let (kind, value) = (reader.number()?, reader.vector()?);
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
        let mut reader = Reader(value);
        let number = reader.number().filter(|_| reader.0.is_empty());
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
            MAX_UDP_PAYLOAD_SIZE => self.largest_datagram = at_least(SMALLEST_MTU as u64)?,
            MAX_DATA => self.max_data = number?,
            MAX_STREAM_DATA_BIDI_LOCAL => self.two_way_window = number?,
            MAX_STREAM_DATA_UNI => self.one_way_window = number?,
            // We open no two-way streams.
            MAX_STREAM_DATA_BIDI_REMOTE => number.map(drop)?,
            MAX_STREAMS_BIDI => at_most(MOST_STREAMS).map(drop)?,
            MAX_STREAMS_UNI => self.one_way_streams = at_most(MOST_STREAMS)?,
            ACK_DELAY_EXPONENT => self.delay_exponent = at_most(20)? as u32,
            MAX_ACK_DELAY => self.max_ack_delay = Duration::from_millis(at_most((1 << 14) - 1)?),
            DISABLE_ACTIVE_MIGRATION => value.is_empty().then_some(())?,
            ACTIVE_ID_LIMIT => self.id_limit = at_least(2)?,
            INITIAL_SOURCE_ID => self.source = Some(Id::new(value)?),
            _ => {}
        }
        Some(())
    }
}
