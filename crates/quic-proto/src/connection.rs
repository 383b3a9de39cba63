//! One connection: its parts, its timers and its end. The modules below move it along.

mod fates;
mod fill;
mod handshake;
mod receive;
mod run;
mod send;
mod space;

pub use receive::Arrival;
pub use send::Transmit;

use crate::crypto::{Keys, Level, Session};
use crate::own_ids::OwnIds;
use crate::parameters::{self, Parameters};
use crate::paths::Paths;
use crate::phases::Phases;
use crate::recovery::Recovery;
use crate::stranger::FirstIds;
use crate::{Fault, Issuer, LARGEST_MTU, Limits, SMALLEST_MTU, StreamId, Streams};
use handshake::Opening;
use space::{Space, Spaces};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// So that no sum of times can overflow.
const LONGEST_IDLE_TIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a connection starts from.
pub struct Start {
    /// Where the client's first datagram came from.
    pub peer: SocketAddr,
    /// That datagram's IDs. After a Retry, the address counts as proved.
    pub ids: FirstIds,
    /// The Initial keys.
    pub keys: Keys,
    /// Makes our IDs.
    pub issuer: Box<dyn Issuer>,
    /// What the client may do.
    pub limits: Limits,
    /// How long it may be silent.
    pub idle_time: Duration,
    /// What fits the interface.
    pub largest_datagram: usize,
}

/// Why a connection has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Closure {
    /// We have closed it, for a fault.
    Fault(Fault),
    /// The application has closed it, with this code.
    Application(u32),
    /// The client has closed it.
    ByPeer,
    /// The client has been silent for too long.
    Silence,
}

/// The server's end of a connection.
///
/// After any call that changes it, [`Self::poll_transmit`] may have something, and
/// [`Self::next_timeout`] may differ.
pub struct Connection {
    session: Box<dyn Session>,
    /// There until the client's Finished is verified.
    opening: Option<Box<Opening>>,
    spaces: Spaces,
    phases: Phases,
    /// The packets that have failed to open.
    forgeries: u64,

    paths: Paths,
    own_ids: OwnIds,
    recovery: Recovery,
    streams: Streams,

    /// The client's, for the delays in its ACK frames.
    delay_exponent: u32,
    max_ack_delay: Duration,
    idle_time: Duration,
    /// The last packet that came, or the first of ours after that.
    last_active: Instant,
    has_sent_since_heard: bool,

    /// The packet number at which one is next left out.
    next_skip: u64,
    owes_handshake_done: bool,
    owes_ping: bool,
    owes_close: bool,
    closure: Option<Closure>,
}

impl Connection {
    /// `start_tls` is given our transport parameters. The first datagram must be
    /// [received](Self::receive) next.
    pub fn new(
        start: Start,
        now: Instant,
        start_tls: impl FnOnce(Vec<u8>) -> Box<dyn Session>,
    ) -> Self {
        let Start {
            peer,
            ids,
            keys,
            issuer,
            limits,
            ..
        } = start;
        let idle_time = start
            .idle_time
            .clamp(Duration::from_millis(1), LONGEST_IDLE_TIME);
        let (own_id, token) = issuer.id(0);
        let own_parameters = parameters::encode(&limits, idle_time, &ids, (own_id.into(), token));
        let mut spaces = Spaces::default();
        spaces[Level::Initial].keys = Some(keys);
        let Parameters {
            delay_exponent,
            max_ack_delay,
            ..
        } = Parameters::default();
        Self {
            session: start_tls(own_parameters),
            opening: Some(Box::new(Opening::new(ids.source))),
            spaces,
            phases: Phases::default(),
            forgeries: 0,
            paths: Paths::new(peer, ids.source, ids.before_retry.is_some()),
            next_skip: send::skip_distance(&*issuer, 0),
            own_ids: OwnIds::new(issuer, own_id.into()),
            recovery: Recovery::new(now, start.largest_datagram.clamp(SMALLEST_MTU, LARGEST_MTU)),
            streams: Streams::new(&limits),
            delay_exponent,
            max_ack_delay,
            idle_time,
            last_active: now,
            has_sent_since_heard: false,
            owes_handshake_done: false,
            owes_ping: false,
            owes_close: false,
            closure: None,
        }
    }

    /// Its streams. They have early data before the handshake is over, if that is accepted.
    pub fn streams(&mut self) -> &mut Streams {
        &mut self.streams
    }

    /// Its TLS.
    pub fn session(&mut self) -> &mut dyn Session {
        &mut *self.session
    }

    /// Whether the client's Finished has been verified.
    pub fn is_established(&self) -> bool {
        self.opening.is_none()
    }

    /// Whether any packet has opened.
    pub fn has_heard(&self) -> bool {
        self.spaces
            .iter()
            .any(|space| space.received.expected() > 0)
            || self.is_established()
    }

    /// Whether the client has shown that it receives at the address in use.
    pub fn is_proved(&self) -> bool {
        self.paths.current.credit.is_none()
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
        self.owes_ping = true;
    }

    /// Why it has ended, if it has. One more datagram may have to be sent.
    pub fn closure(&self) -> Option<&Closure> {
        self.closure.as_ref()
    }

    /// Whether it has ended.
    pub fn is_closed(&self) -> bool {
        self.closure.is_some()
    }

    /// Ends it at once, with the application's `code`.
    pub fn close(&mut self, code: u32) {
        self.end(Closure::Application(code));
    }

    fn end(&mut self, closure: Closure) {
        if self.closure.is_none() {
            self.owes_close = matches!(closure, Closure::Fault(_) | Closure::Application(_));
            self.closure = Some(closure);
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
            self.phases.expiry,
        ];
        Some(
            others
                .into_iter()
                .flatten()
                .fold(self.idle_deadline(), Instant::min),
        )
    }

    /// Acts on the timers that are due, and frees spare room if the connection is at rest. It may
    /// be called early.
    pub fn handle_timeout(&mut self, now: Instant) {
        if self.is_closed() || self.idle_deadline() <= now {
            return self.end(Closure::Silence);
        }
        self.spaces[Level::Data].received.handle_timeout(now);
        self.recovery.pacer.handle_timeout(now);
        self.phases.handle_timeout(now);
        if self.paths.handle_timeout(now) {
            self.start_over(now);
        }
        if let Some((_, level)) = self.next_loss_timeout().filter(|(time, _)| *time <= now) {
            self.handle_loss_timeout(level, now);
        }
        if self.recovery.in_flight == 0 && !self.streams.is_answering() {
            self.spaces.iter_mut().for_each(Space::trim);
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
