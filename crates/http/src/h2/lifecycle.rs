//! When a connection ends: once it is idle, or has wound down (RFC 9113, section 6.8).

use super::frame::{Code, MAX_NUMBER, PING};
use super::session::{H2Session, StreamState};
use crate::Limits;
use crate::goaway::GoAway;
use crate::task::poll_deadline;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::{Instant, Sleep};

/// A connection that has been idle for this long gives up its table of response fields.
const TABLE_IDLE_TIME: Duration = Duration::from_secs(10);
const PING_PAYLOAD: [u8; 8] = *b"farewell";

impl H2Session {
    /// The answer to the PING marks the round trip.
    pub(super) fn announce_goaway(&mut self) {
        self.wire.put_goaway(MAX_NUMBER, Code::NoError);
        self.wire.put(PING, 0, 0, &PING_PAYLOAD);
        self.goaway = GoAway::Announced(Instant::now());
    }

    pub(super) fn on_ping_ack(&mut self, payload: [u8; 8]) {
        if payload == PING_PAYLOAD && self.goaway != GoAway::NotSent {
            self.drain();
        } else if let Ok(id) = u64::from_be_bytes(payload).try_into() {
            self.stop_upload(id);
        }
    }

    /// Takes no more streams.
    pub(super) fn drain(&mut self) {
        self.go_away(Code::NoError);
    }

    pub(super) fn go_away(&mut self, code: Code) {
        match std::mem::replace(&mut self.goaway, GoAway::Final) {
            GoAway::Final if code == Code::NoError => return,
            GoAway::Final => {}
            _ => self.last_taken = self.newest,
        }
        self.wire.put_goaway(self.last_taken, code);
    }
}

/// The time limits of a connection. Its timer is moved only when it would be late or has run out,
/// and the clock is read only when the last handler has returned, so neither is work for a request.
pub(super) struct H2Timers<'a> {
    pub(super) limits: &'a Limits,
    pub(super) timer: Pin<&'a mut Sleep>,
    pub(super) last_busy: Instant,
}

/// What a connection has done in a turn.
pub(super) struct Activity {
    /// A handler has run, or data has gone.
    pub(super) was_busy: bool,
    pub(super) has_handlers: bool,
    pub(super) head_began: Option<Instant>,
}

impl H2Timers<'_> {
    /// Ready when the connection is to be closed.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        activity: Activity,
        session: &mut H2Session,
    ) -> Poll<()> {
        if activity.was_busy && !activity.has_handlers {
            self.last_busy = Instant::now();
        }
        if let Some(began) = activity.head_began {
            return self.poll_until(cx, began + self.limits.head_time);
        } else if activity.has_handlers {
            return Poll::Pending;
        }
        let is_done =
            session.streams.iter().all(StreamState::is_retired) && !session.wire.is_blocked;
        let deadline = match session.goaway {
            GoAway::Final if is_done => return Poll::Ready(()),
            // A client that sleeps does not answer the PING.
            GoAway::Announced(since) if is_done => {
                self.last_busy.max(since) + self.limits.closing_grace()
            }
            _ if is_done => self.last_busy + self.limits.idle_time,
            _ => self.last_busy + self.limits.send_time,
        };
        if session.wire.encoder.holds_memory() {
            ready!(self.poll_until(cx, deadline.min(self.last_busy + TABLE_IDLE_TIME)));
            session.wire.encoder.forget();
        }
        self.poll_until(cx, deadline)
    }

    pub(super) fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        poll_deadline(self.timer.as_mut(), cx, deadline)
    }
}
