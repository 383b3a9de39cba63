//! When a connection ends: once it is idle, or has wound down (RFC 9114, sections 5.1 and 5.2).

use super::control::Announcer;
use super::server::State;
use quinn_proto::Connection;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep};

/// While a request is under way we send a PING this often, or QUIC would take a slow backend for
/// a client that has gone. Clients commonly give up after 30 s.
const LONGEST_TICK: Duration = Duration::from_secs(10);
/// A GOAWAY with this refuses nothing yet.
const LAST_STREAM: u64 = (1 << 62) - 4;

pub(super) struct Life {
    phase: Phase,
    timer: Pin<Box<Sleep>>,
    idle_time: Duration,
    last_busy: Instant,
    /// The STREAM frames that had been sent at the last tick.
    frames: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Open,
    /// The client has been told to stop, and its last requests may be on their way.
    Warned,
    /// No request is taken.
    Draining,
    /// All is acknowledged. Some clients lose what they have not read when the close comes.
    Lingering,
}

/// What a connection has done in a poll.
pub(super) struct Activity {
    pub(super) is_busy: bool,
    pub(super) is_closing: bool,
}

impl Life {
    pub(super) fn new(idle_time: Duration) -> Self {
        Self {
            phase: Phase::Open,
            timer: Box::pin(sleep(tick(idle_time))),
            idle_time,
            last_busy: Instant::now(),
            frames: 0,
        }
    }

    pub(super) fn takes_requests(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Warned)
    }

    /// Ready when the connection is to be closed.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        activity: Activity,
        state: &mut State<'_>,
        announcer: &mut Announcer,
    ) -> Poll<()> {
        let (connection, now) = (state.link.connection(), Instant::now());
        if activity.is_busy {
            self.last_busy = now;
        }
        loop {
            let is_idle = now >= self.last_busy + self.idle_time;
            let current = self.phase;
            let (phase, wait) = match current {
                Phase::Open if activity.is_closing => self.warn(connection, announcer),
                Phase::Draining if !activity.is_busy && !is_sending(connection) => {
                    (Phase::Lingering, grace(connection))
                }
                _ if self.timer.as_mut().poll(cx).is_pending() => return Poll::Pending,
                Phase::Warned => {
                    announcer.go_away(4 * state.output.opened);
                    (Phase::Draining, tick(self.idle_time))
                }
                Phase::Lingering => return Poll::Ready(()),
                _ if self.has_sent_more(connection) || !is_idle => {
                    if activity.is_busy {
                        connection.ping();
                    }
                    let left = (self.last_busy + self.idle_time).duration_since(now);
                    (current, left.min(tick(self.idle_time)))
                }
                Phase::Open => self.warn(connection, announcer),
                Phase::Draining => return Poll::Ready(()),
            };
            self.phase = phase;
            self.timer.as_mut().reset(now + wait);
        }
    }

    fn warn(&self, connection: &Connection, announcer: &mut Announcer) -> (Phase, Duration) {
        announcer.go_away(LAST_STREAM);
        (Phase::Warned, grace(connection))
    }

    /// A slow client may take a long time over what QUIC holds after its handler has returned.
    fn has_sent_more(&mut self, connection: &mut Connection) -> bool {
        let before = std::mem::replace(&mut self.frames, connection.stats().frame_tx.stream);
        let has_sent = self.frames > before && is_sending(connection);
        if has_sent {
            self.last_busy = Instant::now();
        }
        has_sent
    }
}

/// Whether a response is yet to be acknowledged. Our control stream never ends.
fn is_sending(connection: &mut Connection) -> bool {
    connection.streams().send_streams() > 1
}

fn tick(idle_time: Duration) -> Duration {
    (idle_time / 3).clamp(Duration::from_millis(1), LONGEST_TICK)
}

/// Time for a frame to arrive and be acted on, even if it is lost once.
fn grace(connection: &Connection) -> Duration {
    (3 * connection.rtt() + Duration::from_millis(100)).min(Duration::from_secs(3))
}
