//! One connection: its parts, its timers and its end. The modules below move it along.

mod build_packet;
mod handshake;
mod loss_detection;
mod receive;
mod run;
mod send;
mod space;

pub use receive::DatagramInfo;
pub use send::Transmit;

use crate::crypto::{KeyPair, Level, TlsHandshake};
use crate::key_update::KeyUpdate;
use crate::local_cids::LocalCids;
use crate::paths::PathSet;
use crate::recovery::Recovery;
use crate::stateless::InitialCids;
use crate::transport_parameters::{self, TransportParameters};
use crate::{
    CidGenerator, CongestionControl, MAX_MTU, MIN_MTU, ResetToken, StreamId, StreamLimits, Streams,
    TransportError,
};
use handshake::HandshakeState;
use space::PacketSpaces;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// So that no sum of times can overflow.
const MAX_IDLE_TIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a connection starts from.
pub struct ConnectionConfig {
    /// Where the client's first datagram came from.
    pub peer: SocketAddr,
    /// That datagram's IDs.
    pub ids: InitialCids,
    /// Whether its token has shown that the client receives at that address.
    pub is_validated: bool,
    /// The Initial keys.
    pub keys: KeyPair,
    /// Makes our IDs.
    pub issuer: Box<dyn CidGenerator>,
    /// What the client may do.
    pub limits: StreamLimits,
    /// How long it may be silent.
    pub idle_time: Duration,
    /// What fits the interface.
    pub largest_datagram: usize,
    /// How the rate of sending is found.
    pub congestion_control: CongestionControl,
    /// Without it, the client is asked to keep its address. One that moves is followed all the same.
    pub allows_migration: bool,
}

/// Why a connection has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CloseReason {
    /// We have closed it, for an error.
    Error(TransportError),
    /// The application has closed it, with this code.
    Application(u32),
    /// The client has closed it.
    ByPeer,
    /// It has done so with this TLS alert.
    PeerAlert(u8),
    /// The client has lost it, and sent a stateless reset.
    Reset,
    /// The client has been silent for too long.
    IdleTimeout,
}

/// The server's end of a connection.
///
/// After any call that changes it, [`Self::poll_transmit`] may have something, and
/// [`Self::next_timeout`] may differ.
pub struct Connection {
    session: Box<dyn TlsHandshake>,
    /// There until the client's Finished is verified.
    handshake: Option<Box<HandshakeState>>,
    spaces: PacketSpaces,
    key_update: KeyUpdate,
    /// The packets that have failed to open.
    auth_failures: u64,

    paths: PathSet,
    local_cids: LocalCids,
    recovery: Recovery,
    streams: Streams,

    /// The client's, for the delays in its ACK frames.
    delay_exponent: u32,
    max_ack_delay: Duration,
    idle_time: Duration,
    /// The last packet that came, or the first of ours after that.
    last_active: Instant,
    has_sent_since_received: bool,

    /// The packet number at which one is next left out.
    next_skip: u64,
    needs_handshake_done: bool,
    needs_token: bool,
    needs_ping: bool,
    needs_close: bool,
    close_reason: Option<CloseReason>,
}

impl Connection {
    /// `start_tls` is given our transport parameters. The first datagram must be
    /// [received](Self::receive) next.
    pub fn new(
        start: ConnectionConfig,
        now: Instant,
        start_tls: impl FnOnce(Vec<u8>) -> Box<dyn TlsHandshake>,
    ) -> Self {
        let (ids, issuer, limits) = (start.ids, start.issuer, start.limits);
        let idle_time = start
            .idle_time
            .clamp(Duration::from_millis(1), MAX_IDLE_TIME);
        let (local_cid, token) = issuer.id(0);
        let own_parameters = transport_parameters::encode(
            &limits,
            idle_time,
            start.allows_migration,
            &ids,
            (local_cid.into(), token),
        );
        let max_mtu = start.largest_datagram.clamp(MIN_MTU, MAX_MTU);
        let seed = u128::from_be_bytes(local_cid) as u64;
        let defaults = TransportParameters::default();
        Self {
            session: start_tls(own_parameters),
            handshake: Some(Box::new(HandshakeState::new(ids.source))),
            spaces: PacketSpaces::new(start.keys),
            key_update: KeyUpdate::default(),
            auth_failures: 0,
            paths: PathSet::new(start.peer, ids.source, start.is_validated),
            next_skip: send::skip_distance(&*issuer, 0),
            local_cids: LocalCids::new(issuer, local_cid.into()),
            recovery: Recovery::new(now, max_mtu, start.congestion_control, seed),
            streams: Streams::new(&limits, now),
            delay_exponent: defaults.delay_exponent,
            max_ack_delay: defaults.max_ack_delay,
            idle_time,
            last_active: now,
            has_sent_since_received: false,
            needs_handshake_done: false,
            needs_token: false,
            needs_ping: false,
            needs_close: false,
            close_reason: None,
        }
    }

    /// Its streams. They have early data before the handshake is over, if that is accepted.
    pub fn streams(&mut self) -> &mut Streams {
        &mut self.streams
    }

    /// Its TLS.
    pub fn session(&mut self) -> &mut dyn TlsHandshake {
        &mut *self.session
    }

    /// Whether the client's Finished has been verified.
    pub fn is_established(&self) -> bool {
        self.handshake.is_none()
    }

    /// Whether any packet has opened.
    pub fn has_received(&self) -> bool {
        self.spaces
            .iter()
            .any(|space| space.received.expected() > 0)
            || self.is_established()
    }

    /// Whether the client has shown that it receives at the address in use.
    pub fn is_validated(&self) -> bool {
        self.paths.current.credit.is_none()
    }

    /// The client's address, and what ends a stateless reset from there, once it has a token for the
    /// ID in use. Such a datagram has none of our IDs, so the caller must route it by these.
    pub fn peer_reset_token(&self) -> Option<(SocketAddr, ResetToken)> {
        let path = &self.paths.current;
        Some((path.address, path.id.reset_token?))
    }

    /// The smoothed length of a round trip.
    pub fn rtt(&self) -> Duration {
        self.recovery.rtt.smoothed
    }

    /// How much more of a stream could leave within a round trip, by the congestion window and the
    /// stream's own.
    pub fn burst(&mut self, id: StreamId) -> usize {
        self.streams.room(id).min(self.recovery.window() as u64) as usize
    }

    /// Has a packet sent that the client must acknowledge, which keeps the connection alive.
    pub fn ping(&mut self) {
        self.needs_ping = true;
    }

    /// Why it has ended, if it has. One more datagram may have to be sent.
    pub fn close_reason(&self) -> Option<&CloseReason> {
        self.close_reason.as_ref()
    }

    /// Whether it has ended.
    pub fn is_closed(&self) -> bool {
        self.close_reason.is_some()
    }

    /// Ends it at once, with the application's `code`.
    pub fn close(&mut self, code: u32) {
        self.end(CloseReason::Application(code));
    }

    fn end(&mut self, close_reason: CloseReason) {
        if self.close_reason.is_none() {
            self.needs_close = matches!(
                close_reason,
                CloseReason::Error(_) | CloseReason::Application(_)
            );
            self.close_reason = Some(close_reason);
        }
    }

    /// When [`Self::handle_timeout`] is to be called.
    pub fn next_timeout(&self) -> Option<Instant> {
        if self.is_closed() {
            return None;
        }
        let others = [
            self.next_loss_timeout().map(|(time, _)| time),
            self.spaces[Level::Data].received.deadline,
            self.recovery.pacer.resume,
            self.paths.next_timeout(),
            self.key_update.expiry,
        ];
        let others = others.into_iter().flatten();
        Some(others.fold(self.idle_deadline(), Instant::min))
    }

    /// Acts on the timers that are due, and frees spare room if the connection is at rest. It may
    /// be called early.
    pub fn handle_timeout(&mut self, now: Instant) {
        if self.is_closed() || self.idle_deadline() <= now {
            return self.end(CloseReason::IdleTimeout);
        }
        self.spaces[Level::Data].received.handle_timeout(now);
        self.recovery.pacer.handle_timeout(now);
        self.key_update.handle_timeout(now);
        if self.paths.handle_timeout(now) {
            self.start_over(now);
        }
        if let Some((_, level)) = self.next_loss_timeout().filter(|(time, _)| *time <= now) {
            self.handle_loss_timeout(level, now);
        }
        self.streams.release_send_buffer();
        if self.recovery.in_flight == 0 && !self.streams.is_answering() {
            self.spaces[Level::Data].trim();
            self.key_update.trim();
            self.streams.trim();
        }
    }

    /// RFC 9000, section 10.1.
    fn idle_deadline(&self) -> Instant {
        self.last_active + self.idle_time.max(3 * self.probe_timeout())
    }

    /// RFC 9002, section 6.2.1.
    fn probe_timeout(&self) -> Duration {
        self.recovery.rtt.timeout() + self.max_ack_delay
    }
}
