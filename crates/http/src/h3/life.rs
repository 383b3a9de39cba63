//! When a connection ends: once it is idle, or has wound down (RFC 9114, sections 5.1 and 5.2).

use super::control::Announcer;
use manyshake_quic_proto::Connection;
use std::pin::Pin;
use std::task::Context;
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
    /// That of the streams, at the last tick.
    progress: u64,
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

/// What a connection is to do next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Wait,
    /// A GOAWAY or a PING may have been queued.
    Send,
    Close,
}

impl Life {
    pub(super) fn new(idle_time: Duration) -> Self {
        Self {
            phase: Phase::Open,
            timer: Box::pin(sleep(tick(idle_time))),
            idle_time,
            last_busy: Instant::now(),
            progress: 0,
        }
    }

    pub(super) fn takes_requests(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Warned)
    }

    /// `opened` counts the requests so far.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        activity: Activity,
        connection: &mut Connection,
        opened: u64,
        announcer: &mut Announcer,
    ) -> Step {
        let (now, mut step) = (Instant::now(), Step::Wait);
        if activity.is_busy {
            self.last_busy = now;
        }
        loop {
            let is_idle = now >= self.last_busy + self.idle_time;
            let current = self.phase;
            let (phase, wait) = match current {
                Phase::Open if activity.is_closing => self.warn(connection, announcer),
                Phase::Draining if !activity.is_busy && !connection.streams().is_answering() => {
                    (Phase::Lingering, grace(connection))
                }
                _ if self.timer.as_mut().poll(cx).is_pending() => return step,
                Phase::Warned => {
                    announcer.go_away(4 * opened);
                    (Phase::Draining, tick(self.idle_time))
                }
                Phase::Lingering => return Step::Close,
                _ if self.has_taken_more(connection) || !is_idle => {
                    if activity.is_busy {
                        connection.ping();
                    }
                    let left = (self.last_busy + self.idle_time).duration_since(now);
                    (current, left.min(tick(self.idle_time)))
                }
                Phase::Open => self.warn(connection, announcer),
                Phase::Draining => return Step::Close,
            };
            (self.phase, step) = (phase, Step::Send);
            self.timer.as_mut().reset(now + wait);
        }
    }

    fn warn(&self, connection: &Connection, announcer: &mut Announcer) -> (Phase, Duration) {
        announcer.go_away(LAST_STREAM);
        (Phase::Warned, grace(connection))
    }

    /// A slow client may take a long time over what QUIC holds after its handler has returned.
    fn has_taken_more(&mut self, connection: &mut Connection) -> bool {
        let before = std::mem::replace(&mut self.progress, connection.streams().progress());
        let has_taken = self.progress > before && connection.streams().is_answering();
        if has_taken {
            self.last_busy = Instant::now();
        }
        has_taken
    }
}

fn tick(idle_time: Duration) -> Duration {
    (idle_time / 3).clamp(Duration::from_millis(1), LONGEST_TICK)
}

/// Time for a frame to arrive and be acted on, even if it is lost once.
fn grace(connection: &Connection) -> Duration {
    (3 * connection.rtt() + Duration::from_millis(100)).min(Duration::from_secs(3))
}
