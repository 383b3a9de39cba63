//! Serves the streams of one HTTP/3 connection, all in the connection's own task.

use super::control::{Announcer, Listener};
use super::exchange::Exchange;
use super::life::{Activity, Life};
use super::output::Output;
use super::slot::Stage;
use super::{Code, Link, input};
use crate::allowance::Allowance;
use crate::channel::yield_turn;
use crate::{Handler, Handshake, Limits};
use bytes::Bytes;
use futures_util::stream::{FuturesUnordered, StreamExt};
use quinn_proto::{Dir, Event, StreamEvent, StreamId};
use std::cell::RefCell;
use std::future::poll_fn;
use std::task::Poll;
use tokio::sync::watch;
use tokio::time::Instant;

/// Of responses. Then they are transmitted, and other connections get a turn.
const BYTES_IN_A_TURN: u64 = 256 << 10;

/// Serves `link` until its connection is closed, by either end. Draining it is the caller's job.
///
/// The handshake need not be complete. Until it is, `handler` gets only requests that are safe
/// and have no body, marked as [early](crate::Request::early).
pub async fn serve(link: &mut impl Link, handler: &impl Handler, limits: &Limits) {
    let shared = RefCell::new(State::new(link, limits));
    let (mut announcer, mut listener) = (Announcer::new(limits.head_bytes), Listener::default());
    let mut life = Life::new(limits.idle_time);
    let mut streams = FuturesUnordered::new();
    poll_fn(|cx| {
        shared.borrow_mut().link.receive(cx);
        if !shared.borrow_mut().take_events(&mut listener, &announcer) {
            return shared.borrow_mut().close(cx);
        }
        while let Some((id, key)) = { shared.borrow_mut().accept(life.takes_requests()) } {
            streams.push(Exchange::new(&shared, id, key).run(handler));
        }

        let (had_streams, sent_before) = (!streams.is_empty(), shared.borrow().output.sent);
        let has_more = loop {
            while let Poll::Ready(Some(())) = streams.poll_next_unpin(cx) {}
            let state = &mut *shared.borrow_mut();
            let connection = state.link.connection();
            announcer.send(connection);
            let Some(room) = (sent_before + BYTES_IN_A_TURN).checked_sub(state.output.sent + 1)
            else {
                break true;
            };
            if !state.output.send(connection, room as usize + 1) {
                break false;
            }
        };

        let state = &mut *shared.borrow_mut();
        let activity = Activity {
            is_busy: had_streams || state.output.sent > sent_before,
            is_closing: handler.is_closing(),
        };
        if life.poll(cx, activity, state, &mut announcer).is_ready() || state.fault.is_some() {
            return state.close(cx);
        }
        announcer.send(state.link.connection());
        state.link.transmit(cx);
        match state.link.connection().is_closed() {
            true => Poll::Ready(()),
            false if has_more => yield_turn(cx),
            false => Poll::Pending,
        }
    })
    .await;
}

/// What the streams of a connection share.
pub(super) struct State<'a> {
    pub(super) link: &'a mut dyn Link,
    pub(super) limits: &'a Limits,
    pub(super) output: Output,
    pub(super) allowance: Allowance,
    /// Why the connection is to be closed.
    pub(super) fault: Option<Code>,
    /// There until the handshake is complete.
    handshake: Option<watch::Sender<bool>>,
}

impl<'a> State<'a> {
    fn new(link: &'a mut dyn Link, limits: &'a Limits) -> Self {
        Self {
            handshake: link
                .connection()
                .is_handshaking()
                .then(watch::Sender::default),
            link,
            limits,
            output: Output::default(),
            allowance: Allowance::new(Instant::now()),
            fault: None,
        }
    }

    /// The handshake, unless it is complete.
    pub(super) fn handshake(&self) -> Option<Handshake> {
        self.handshake
            .as_ref()
            .map(|sender| Handshake(sender.subscribe()))
    }

    /// Charges for frames or streams that carry no request and no data.
    pub(super) fn spend(&mut self, count: u32) -> Result<(), Code> {
        self.allowance
            .spend(count, Instant::now())
            .map_err(|_| Code::ExcessiveLoad)
    }

    /// Charges for one such frame, of `len` bytes.
    pub(super) fn spend_on_bytes(&mut self, len: u64) -> Result<(), Code> {
        self.spend(u32::try_from(1 + (len >> 10)).unwrap_or(u32::MAX))
    }

    /// Resets both directions of a request's stream.
    pub(super) fn refuse(&mut self, key: usize, code: Code) {
        let (slot, connection) = (self.output.slot(key), self.link.connection());
        input::stop(connection, slot.id, code);
        if slot.stage == Stage::Open {
            slot.fail(connection, code);
            self.fault = self.fault.or(self.spend(1).err());
        }
    }

    /// Returns whether the connection goes on.
    fn take_events(&mut self, listener: &mut Listener, announcer: &Announcer) -> bool {
        // A handshake that has failed is not under way either, so this comes first.
        if self.link.connection().is_closed() {
            return false;
        }
        if let Some(sender) = self
            .handshake
            .take_if(|_| !self.link.connection().is_handshaking())
        {
            sender.send_replace(true);
        }
        self.fault = self.try_events(listener, announcer).err();
        self.fault.is_none()
    }

    fn try_events(&mut self, listener: &mut Listener, announcer: &Announcer) -> Result<(), Code> {
        while let Some(id) = self.link.connection().streams().accept(Dir::Uni) {
            listener.open(id, self)?;
        }
        while let Some(event) = self.link.connection().poll() {
            match event {
                Event::Stream(StreamEvent::Readable { id }) if id.dir() == Dir::Uni => {
                    listener.read(id, self)?
                }
                Event::Stream(StreamEvent::Readable { id }) => self
                    .output
                    .find(id)
                    .into_iter()
                    .for_each(|slot| slot.wake()),
                Event::Stream(StreamEvent::Stopped { id, .. }) if Some(id) == announcer.id => {
                    return Err(Code::ClosedCriticalStream);
                }
                Event::Stream(StreamEvent::Stopped { id, .. }) => {
                    self.spend(1)?;
                    // One that is yet to be accepted is dealt with then.
                    if id.index() < self.output.opened {
                        self.output.cancel(id, self.link.connection());
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The next request stream that is to be served, and the key of its slot.
    fn accept(&mut self, takes_requests: bool) -> Option<(StreamId, usize)> {
        loop {
            let connection = self.link.connection();
            let id = connection.streams().accept(Dir::Bi)?;
            let is_wanted = connection.send_stream(id).stopped() == Ok(None);
            if let Some(key) = self.output.open(id, takes_requests && is_wanted) {
                return Some((id, key));
            }
            input::stop(connection, id, Code::RequestRejected);
            let _ = connection
                .send_stream(id)
                .reset(Code::RequestRejected.into());
            self.fault = self.fault.or(self.spend(is_wanted.into()).err());
        }
    }

    fn close(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        let connection = self.link.connection();
        if !connection.is_closed() {
            let code = self.fault.unwrap_or(Code::NoError);
            connection.close(Instant::now().into_std(), code.into(), Bytes::new());
        }
        self.link.transmit(cx);
        Poll::Ready(())
    }
}
