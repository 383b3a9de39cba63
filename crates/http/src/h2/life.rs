//! When a connection ends: once it is idle, or has wound down (RFC 9113, section 6.8).

use super::frame::{Code, MAX_NUMBER, PING};
use super::session::{Session, Stream};
use crate::Limits;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::{Instant, Sleep};

/// This long after the first GOAWAY, new streams are refused even if its PING has no answer.
const LAST_CALL: Duration = Duration::from_secs(3);
/// A connection that has been idle for this long gives up its table of response fields.
const REST: Duration = Duration::from_secs(10);
const PING_PAYLOAD: [u8; 8] = *b"farewell";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Open,
    /// The client was told to stop at this time, and its last requests may be on their way.
    Warned(Instant),
    /// No stream after this one is taken.
    Draining(u32),
}

impl Phase {
    pub(super) fn takes_streams(self) -> bool {
        match self {
            Self::Open => true,
            Self::Warned(since) => since.elapsed() <= LAST_CALL,
            Self::Draining(_) => false,
        }
    }
}

impl Session {
    /// The first of two GOAWAYs, a round trip apart, so that no request on its way is lost.
    pub(super) fn warn(&mut self) {
        self.wire.put_goaway(MAX_NUMBER, Code::NoError);
        self.wire.put(PING, 0, 0, &PING_PAYLOAD);
        self.phase = Phase::Warned(Instant::now());
    }

    pub(super) fn hear_echo(&mut self, payload: [u8; 8]) {
        if payload == PING_PAYLOAD && self.phase != Phase::Open {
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
        let last_stream = match self.phase {
            Phase::Draining(_) if code == Code::NoError => return,
            Phase::Draining(last_stream) => last_stream,
            _ => self.newest,
        };
        self.wire.put_goaway(last_stream, code);
        self.phase = Phase::Draining(last_stream);
    }
}

/// The time limits of a connection. Its timer is moved only when it would be late or has run out,
/// and the clock is read only when the last handler has returned, so neither is work for a request.
pub(super) struct Life<'a> {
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

impl Life<'_> {
    /// Ready when the connection is to be closed.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        activity: Activity,
        session: &mut Session,
    ) -> Poll<()> {
        if activity.was_busy && !activity.has_handlers {
            self.last_busy = Instant::now();
        }
        if let Some(began) = activity.head_began {
            return self.poll_until(cx, began + self.limits.head_time);
        } else if activity.has_handlers {
            return Poll::Pending;
        }
        let is_done = session.streams.iter().all(Stream::is_retired) && !session.wire.is_blocked;
        let deadline = match session.phase {
            Phase::Draining(_) if is_done => return Poll::Ready(()),
            // A client that sleeps does not answer the PING.
            Phase::Warned(since) if is_done => {
                self.last_busy.max(since) + self.limits.closing_grace()
            }
            _ => self.last_busy + self.limits.idle_time,
        };
        if session.wire.encoder.holds_memory() {
            ready!(self.poll_until(cx, deadline.min(self.last_busy + REST)));
            session.wire.encoder.forget();
        }
        self.poll_until(cx, deadline)
    }

    pub(super) fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        if self.timer.deadline() < deadline {
            ready!(self.timer.as_mut().poll(cx));
        }
        if self.timer.deadline() != deadline {
            self.timer.as_mut().reset(deadline);
        }
        self.timer.as_mut().poll(cx)
    }
}
