//! Carries TLS, and takes up and discards each level's keys (RFC 9001, section 4).

use super::Connection;
use crate::crypto::{KeyPair, Level, PacketKey};
use crate::error::{CRYPTO_BUFFER_EXCEEDED, INTERNAL_ERROR, Result, fail, violation};
use crate::packet::PacketType;
use crate::recovery::MtuDiscovery;
use crate::transport_parameters::TransportParameters;
use crate::{Chunk, ConnectionId, TransportError};

/// How far out of order TLS's bytes may come: the longest message that rustls takes.
const TLS_WINDOW: u64 = 64 << 10;
/// Of packets that have overtaken their keys. It holds a client's first window.
const MAX_WAITING_BYTES: usize = 16 << 10;
const MAX_WAITING_PACKETS: usize = 16;

/// What is needed only during the handshake.
pub(super) struct HandshakeState {
    /// The source of the client's first packet.
    pub(super) source: ConnectionId,
    /// The level at which TLS writes. Once that is `Data`, it reads at `Handshake`.
    writing: Level,
    /// For early data. A packet that is later than the client's Finished is sent again, under
    /// keys that a stolen ticket does not give away.
    pub(super) early_key: Option<Box<dyn PacketKey>>,
    /// Each with its ECN bits.
    waiting: Vec<(u8, Vec<u8>)>,
    /// What TLS has written at `Handshake`, if its length is hidden. That level's send buffer then holds
    /// zeros, as many as the flight and its padding have bytes.
    pub(super) padded_flight: Option<Vec<u8>>,
    /// How often a repeated hello has had the first flight sent again.
    pub(super) repeats: u8,
}

impl HandshakeState {
    pub(super) fn new(source: ConnectionId) -> Self {
        Self {
            source,
            writing: Level::Initial,
            early_key: None,
            waiting: Vec::new(),
            padded_flight: None,
            repeats: 0,
        }
    }

    /// Whether the key for this `kind` of packet is yet to come. The application's is not used
    /// before the client's Finished (section 5.7).
    pub(super) fn awaits(&self, kind: PacketType) -> bool {
        kind == PacketType::OneRtt
            || (kind == PacketType::ZeroRtt && self.writing == Level::Initial)
    }

    /// Keeps `packet` until its key is there, if there is room.
    pub(super) fn keep(&mut self, ecn: u8, packet: &[u8]) {
        let bytes: usize = self.waiting.iter().map(|(_, packet)| packet.len()).sum();
        if self.waiting.len() < MAX_WAITING_PACKETS && bytes + packet.len() <= MAX_WAITING_BYTES {
            self.waiting.push((ecn, packet.to_vec()));
        }
    }
}

impl Connection {
    /// Returns whether it has kept `data`.
    pub(super) fn on_crypto(&mut self, level: Level, offset: u64, data: &[u8]) -> Result<bool> {
        let is_past = level < self.reading_level();
        let (input, end) = (&mut self.spaces[level].tls_in, offset + data.len() as u64);
        if end > input.taken && is_past {
            return violation("TLS goes on at a level that it has left");
        }
        if end > input.taken + TLS_WINDOW {
            return fail(CRYPTO_BUFFER_EXCEEDED, "TLS is too far out of order");
        }
        Ok(input.insert(offset, data))
    }

    /// Gives TLS what has come at `level`. That may wait for a signature. Returns the packets
    /// that had waited, which may now be opened, each with its ECN bits.
    pub(super) fn run_tls(&mut self, level: Level) -> Result<Vec<(u8, Vec<u8>)>> {
        let Some(bytes) = self.spaces[level].tls_in.read(usize::MAX) else {
            return Ok(Vec::new());
        };
        self.session.read(&bytes)?;
        loop {
            let mut output = Vec::new();
            let keys = self.session.write(&mut output);
            let writing = self.handshake.as_ref().map_or(Level::Data, |it| it.writing);
            if writing == Level::Handshake
                && !output.is_empty()
                && let padding @ 1.. = self.session.padding(&output)
                && let Some(handshake) = &mut self.handshake
            {
                let zeros = vec![0; output.len() + padding];
                handshake.padded_flight = Some(std::mem::replace(&mut output, zeros));
            }
            self.spaces[writing].tls_out.push(Chunk::Owned(output));
            match keys {
                Some(keys) => self.install_keys(keys)?,
                None => break,
            }
        }
        let waiting = self
            .handshake
            .as_mut()
            .map(|it| std::mem::take(&mut it.waiting));
        let is_finished = level == Level::Handshake && !self.session.is_handshaking();
        // Section 4.1.3.
        if (is_finished || level < self.reading_level()) && !self.spaces[level].tls_in.is_empty() {
            return violation("TLS goes on at a level that it has left");
        }
        if is_finished {
            // Section 4.9.2: a server's handshake is confirmed as soon as it is complete.
            self.discard(Level::Handshake);
            self.spaces.keep_only_data();
            (self.handshake, self.needs_handshake_done) = (None, true);
            self.needs_token = true;
            self.key_update.next = self.session.next_keys();
        }
        Ok(waiting.unwrap_or_default())
    }

    fn reading_level(&self) -> Level {
        let handshake = self.handshake.as_ref();
        handshake.map_or(Level::Data, |handshake| {
            handshake.writing.min(Level::Handshake)
        })
    }

    fn install_keys(&mut self, keys: KeyPair) -> Result<()> {
        let handshake = self
            .handshake
            .as_mut()
            .filter(|it| it.writing != Level::Data);
        let handshake = handshake.ok_or(TransportError::new(
            INTERNAL_ERROR,
            "TLS has made too many keys",
        ))?;
        if handshake.writing == Level::Handshake {
            (handshake.writing, self.spaces[Level::Data].keys) = (Level::Data, Some(keys));
            return Ok(());
        }
        let bytes = self.session.peer_parameters().unwrap_or_default();
        let parameters = TransportParameters::read(bytes, handshake.source)?;
        (handshake.writing, self.spaces[Level::Handshake].keys) = (Level::Handshake, Some(keys));
        handshake.early_key = self.session.early_key();
        self.streams.set_peer_limits(&parameters);
        self.local_cids.set_limit(parameters.id_limit);
        self.delay_exponent = parameters.delay_exponent;
        self.max_ack_delay = parameters.max_ack_delay;
        self.idle_time = self
            .idle_time
            .min(parameters.idle_time.unwrap_or(self.idle_time));
        let largest = parameters
            .largest_datagram
            .min(self.recovery.mtu.largest as u64);
        self.recovery.mtu = MtuDiscovery::new(largest as usize);
        Ok(())
    }

    /// Section 4.9, and RFC 9002, section 6.4.
    pub(super) fn discard(&mut self, level: Level) {
        let space = std::mem::take(&mut self.spaces[level]);
        if space.keys.is_some() {
            self.recovery.in_flight -= space.sent.bytes_in_flight();
            self.recovery.pto_count = 0;
        }
    }
}
