//! When a connection ends: once it is idle, or has wound down (RFC 9114, sections 5.1 and 5.2).

use super::server::H3Session;
use crate::Limits;
use crate::goaway::{GoAway, MAX_GRACE};
use manyshake_quic_proto::Connection;
use std::pin::Pin;
use std::task::Context;
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep};

/// While a request is under way we send a PING this often, or QUIC would take a slow backend for
/// a client that has gone. Clients commonly give up after 30 s.
const MAX_TICK: Duration = Duration::from_secs(10);

pub(super) struct H3Timers {
    /// All is acknowledged. Some clients lose what they have not read when the close comes.
    is_lingering: bool,
    timer: Pin<Box<Sleep>>,
    tick: Duration,
    last_busy: Instant,
    /// That of the streams, at the last tick.
    progress: u64,
}

/// What a connection is to do next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NextAction {
    Wait,
    /// A GOAWAY or a PING may have been queued.
    Send,
    Close,
}

impl H3Timers {
    pub(super) fn new(limits: &Limits) -> Self {
        let tick =
            (limits.idle_time.min(limits.send_time) / 3).clamp(Duration::from_millis(1), MAX_TICK);
        Self {
            is_lingering: false,
            timer: Box::pin(sleep(tick)),
            tick,
            last_busy: Instant::now(),
            progress: 0,
        }
    }

    /// `is_busy` says that a handler has run, or data has gone.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        state: &mut H3Session<'_>,
        is_busy: bool,
        is_closing: bool,
    ) -> NextAction {
        let (connection, control) = (state.link.connection(), &mut state.control);
        let limits = state.limits;
        let (now, mut step) = (Instant::now(), NextAction::Wait);
        if is_busy {
            self.last_busy = now;
        }
        loop {
            let may_linger = !self.is_lingering && !is_busy;
            let wait = match control.goaway {
                GoAway::NotSent if is_closing => {
                    control.go_away(None);
                    grace(connection)
                }
                GoAway::Final if may_linger && !connection.streams().is_answering() => {
                    self.is_lingering = true;
                    grace(connection)
                }
                _ if self.timer.as_mut().poll(cx).is_pending() => return step,
                GoAway::Announced(_) => {
                    control.go_away(Some(4 * state.responses.opened));
                    self.tick
                }
                _ if self.is_lingering => return NextAction::Close,
                _ if self.has_taken_more(connection)
                    || !self.time_left(connection, limits).is_zero() =>
                {
                    if is_busy {
                        connection.ping();
                    }
                    self.time_left(connection, limits).min(self.tick)
                }
                GoAway::NotSent => {
                    control.go_away(None);
                    grace(connection)
                }
                GoAway::Final => return NextAction::Close,
            };
            step = NextAction::Send;
            self.timer.as_mut().reset(now + wait);
        }
    }

    fn time_left(&self, connection: &mut Connection, limits: &Limits) -> Duration {
        let limit = match connection.streams().is_answering() {
            true => limits.send_time,
            false => limits.idle_time,
        };
        limit.saturating_sub(self.last_busy.elapsed())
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

/// Time for a frame to arrive and be acted on, even if it is lost once.
fn grace(connection: &Connection) -> Duration {
    (3 * connection.rtt() + Duration::from_millis(100)).min(MAX_GRACE)
}
