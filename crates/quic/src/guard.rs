//! Limits on a client that quinn-proto does not set.

use crate::router::LARGEST_DATAGRAM;
use quinn_proto::{Connection, VarInt};
use std::net::SocketAddr;
use std::time::Instant;

/// HTTP/3's `H3_EXCESSIVE_LOAD`.
const EXCESSIVE_LOAD: VarInt = VarInt::from_u32(0x107);
/// Each has a new ID queued, and a client that acknowledges nothing keeps them all there. An honest
/// one retires about one for each change of its address.
const MOST_RETIRED_IDS: u64 = 1024;
/// In one datagram: two for each stream that may be open.
const MOST_STREAM_FRAMES: u64 = 256;
/// The changes of address that a client can save up for.
const SAVED_MOVES: usize = 8;

/// Sees each of a connection's datagrams before and after quinn-proto does.
pub(crate) struct Guard {
    /// For answering other addresses. quinn-proto sends each a whole datagram, however little came
    /// from there (against RFC 9000, sections 8 and 8.2.2). Holding that back would stall a client
    /// that only acknowledges, so it is paid for by what the client has sent before.
    savings: usize,
    /// The connection's address, if the datagram in hand comes from another.
    address: Option<SocketAddr>,
    challenges: u64,
    stream_frames: u64,
}

impl Guard {
    pub(crate) fn new() -> Self {
        Self {
            savings: LARGEST_DATAGRAM.into(),
            address: None,
            challenges: 0,
            stream_frames: 0,
        }
    }

    /// Whether a datagram of `len` bytes from `peer` is to be read.
    pub(crate) fn admits(&mut self, connection: &Connection, peer: SocketAddr, len: usize) -> bool {
        let price = usize::from(connection.current_mtu());
        self.savings = (self.savings + len).min(SAVED_MOVES * price);
        self.address = Some(connection.remote_address()).filter(|own| *own != peer);
        self.address.is_none() || self.savings >= price
    }

    /// Closes the connection if the datagram has gone over a limit. Returns its STREAM frames.
    pub(crate) fn review(&mut self, connection: &mut Connection, now: Instant) -> u64 {
        let frames = connection.stats().frame_rx;
        let has_challenged =
            std::mem::replace(&mut self.challenges, frames.path_challenge) < frames.path_challenge;
        // A datagram that did not open costs nothing, or an onlooker could pin the client down.
        if self
            .address
            .is_some_and(|old| has_challenged || old != connection.remote_address())
        {
            self.savings = self.savings.saturating_sub(connection.current_mtu().into());
        }
        let stream_frames =
            frames.stream - std::mem::replace(&mut self.stream_frames, frames.stream);
        if stream_frames > MOST_STREAM_FRAMES || frames.retire_connection_id > MOST_RETIRED_IDS {
            connection.close(now, EXCESSIVE_LOAD, Default::default());
        }
        stream_frames
    }
}
