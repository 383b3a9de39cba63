//! Datagrams that belong to no connection, and the answers that need no state.
//!
//! Each answer is smaller than the datagram that it answers.

use crate::crypto::{Level, PacketKey, Tag};
use crate::error::{CONNECTION_REFUSED, INVALID_TOKEN};
use crate::frame::CONNECTION_CLOSE;
use crate::packet::{FIXED, HeaderFields, LONG, PacketBuilder, PacketHeader, PacketType, VERSION};
use crate::wire::{WireReader, put_varints};
use crate::{CID_LEN, ConnectionId, MIN_MTU, ResetToken};
use bytes::BufMut;

/// A stateless reset has at most this many bytes before its token (RFC 9000, section 10.3).
pub const RESET_PADDING_LEN: usize = 27;

/// The destination ID of the first packet in `datagram`, in any version (RFC 8999, section 5).
pub fn destination(datagram: &[u8]) -> Option<&[u8]> {
    match datagram {
        [LONG..=0xff, _, _, _, _, rest @ ..] => WireReader(rest).short_vector(),
        [..LONG, rest @ ..] => rest.get(..CID_LEN),
        _ => None,
    }
}

/// The IDs in a client's first packet.
#[derive(Clone, Copy, Debug)]
pub struct InitialCids {
    /// The client made it up, or took it from a Retry. The Initial keys come from it.
    pub destination: ConnectionId,
    /// The client's own.
    pub source: ConnectionId,
    /// The destination of the packet that was answered with a Retry, if a token proves one.
    pub original_dcid: Option<ConnectionId>,
}

/// What a datagram for no connection calls for.
#[derive(Debug)]
pub enum UnmatchedPacket<'a> {
    /// It looks like the start of a connection. Nothing in it has been authenticated.
    Initial {
        /// Its IDs.
        ids: InitialCids,
        /// May be empty.
        token: &'a [u8],
    },
    /// It has another version, and is to get this answer (section 6.1).
    OtherVersion(Vec<u8>),
    /// It may be for a connection that has ended, and so deserve a [`reset`].
    OneRtt(ConnectionId),
}

impl<'a> UnmatchedPacket<'a> {
    /// None if it is to be ignored (sections 5.2.2, 7.2 and 14.1).
    pub fn read(datagram: &'a [u8]) -> Option<Self> {
        let is_full = datagram.len() >= MIN_MTU;
        let Some(header) = PacketHeader::parse(datagram) else {
            return offer_version(datagram)
                .filter(|_| is_full)
                .map(Self::OtherVersion);
        };
        match header.kind {
            PacketType::OneRtt => Some(Self::OneRtt(header.destination)),
            PacketType::Initial if is_full && header.destination.len() >= 8 => {
                Some(Self::Initial {
                    ids: InitialCids {
                        destination: header.destination,
                        source: header.source,
                        original_dcid: None,
                    },
                    token: &datagram[header.token],
                })
            }
            _ => None,
        }
    }
}

/// Section 17.2.1.
fn offer_version(datagram: &[u8]) -> Option<Vec<u8>> {
    const NEGOTIATION: u32 = 0;
    let mut reader = WireReader(datagram);
    reader.byte().filter(|first| first & LONG != 0)?;
    if matches!(u32::from_be_bytes(reader.array()?), NEGOTIATION | VERSION) {
        return None;
    }
    let (destination, source) = (reader.short_vector()?, reader.short_vector()?);
    let mut out = vec![LONG | FIXED];
    out.put_u32(NEGOTIATION);
    for id in [source, destination] {
        out.put_u8(id.len() as u8);
        out.put_slice(id);
    }
    out.put_u32(VERSION);
    Some(out)
}

/// Has the client try again, with `token` and `new_id` (section 17.2.5). `tag` is given the
/// pseudo-packet of RFC 9001, section 5.8.
pub fn retry(
    ids: &InitialCids,
    new_id: ConnectionId,
    token: &[u8],
    tag: impl FnOnce(&[u8]) -> Tag,
) -> Vec<u8> {
    const RETRY: u8 = 0x30;
    let mut out = Vec::new();
    ids.destination.put(&mut out);
    let start = out.len();
    out.put_u8(LONG | FIXED | RETRY);
    out.put_u32(VERSION);
    ids.source.put(&mut out);
    new_id.put(&mut out);
    out.put_slice(token);
    out.extend(tag(&out));
    out.split_off(start)
}

/// Why a client is turned away.
#[derive(Clone, Copy, Debug)]
pub enum RefuseReason {
    /// We take no more connections.
    Busy,
    /// Its Retry token has expired, or is not for its address.
    BadToken,
}

/// An Initial packet that closes the connection, sealed with our Initial `key`.
pub fn refuse(ids: &InitialCids, key: &dyn PacketKey, refusal: RefuseReason) -> Vec<u8> {
    let code = match refusal {
        RefuseReason::Busy => CONNECTION_REFUSED,
        RefuseReason::BadToken => INVALID_TOKEN,
    };
    let fields = HeaderFields {
        level: Level::Initial,
        destination: &ids.source,
        source: &ids.destination,
        key_phase: 0,
        number: 0,
        unacknowledged: 0,
    };
    let mut out = vec![0; 128];
    let mut builder = PacketBuilder::new(&fields, &mut out, 0);
    builder.write(&mut out, |out| {
        put_varints([CONNECTION_CLOSE, code, 0, 0], out)
    });
    builder.seal(&mut out, key);
    out.truncate(builder.end());
    out
}

/// A stateless reset for a datagram of `len` bytes, unless that is too short to outdo one.
/// `padding` is random.
pub fn reset(len: usize, padding: &[u8; RESET_PADDING_LEN], token: &ResetToken) -> Option<Vec<u8>> {
    const MIN_PADDING: usize = 5;
    let padding_len = len
        .checked_sub(1 + token.len())
        .filter(|&len| len >= MIN_PADDING)?;
    let mut out = [&padding[..padding_len.min(RESET_PADDING_LEN)], token].concat();
    out[0] = out[0] & !LONG | FIXED;
    Some(out)
}
