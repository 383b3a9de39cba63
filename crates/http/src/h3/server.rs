//! Serves the streams of one HTTP/3 connection, all in the connection's own task.

use super::control::{Announcer, Listener};
use super::exchange::Exchange;
use super::life::{Activity, Life, Step};
use super::slots::{Slots, Stage};
use super::{Code, Link};
use crate::allowance::Allowance;
use crate::channel::yield_turn;
use crate::{Handler, Handshake, Limits};
use futures_util::stream::{FuturesUnordered, StreamExt};
use manyshake_quic_proto::{Direction, Event, StreamId, Streams};
use std::cell::RefCell;
use std::future::poll_fn;
use std::task::Poll;
use tokio::sync::watch;
use tokio::time::Instant;

/// Of responses. Then other connections get a turn.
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
        let sent_before = shared.borrow_mut().streams().sent();
        let mut had_streams = false;
        loop {
            if !shared.borrow_mut().take_events(&mut listener, &announcer) {
                return shared.borrow_mut().close(cx);
            }
            while let Some((id, key)) = { shared.borrow_mut().accept(life.takes_requests()) } {
                streams.push(Exchange::new(&shared, id, key).run(handler));
            }
            had_streams |= !streams.is_empty();
            while let Poll::Ready(Some(())) = streams.poll_next_unpin(cx) {}
            let state = &mut *shared.borrow_mut();
            if state.fault.is_some() {
                return state.close(cx);
            }
            announcer.send(state.streams());
            state.link.transmit(cx);
            if !state.streams().has_events()
                || state.streams().sent() - sent_before >= BYTES_IN_A_TURN
            {
                break;
            }
        }

        let state = &mut *shared.borrow_mut();
        let activity = Activity {
            is_busy: had_streams || state.streams().sent() > sent_before,
            is_closing: handler.is_closing(),
        };
        let has_news = match life.poll(
            cx,
            activity,
            state.link.connection(),
            state.slots.opened,
            &mut announcer,
        ) {
            Step::Close => return state.close(cx),
            step => step == Step::Send,
        };
        match state.link.connection().is_closed() {
            true => Poll::Ready(()),
            false if has_news || state.streams().has_events() => yield_turn(cx),
            false => Poll::Pending,
        }
    })
    .await;
}

/// What the streams of a connection share.
pub(super) struct State<'a> {
    pub(super) link: &'a mut dyn Link,
    pub(super) limits: &'a Limits,
    pub(super) slots: Slots,
    pub(super) allowance: Allowance,
    /// Why the connection is to be closed.
    pub(super) fault: Option<Code>,
    /// There until the handshake is complete.
    handshake: Option<watch::Sender<bool>>,
}

impl<'a> State<'a> {
    fn new(link: &'a mut dyn Link, limits: &'a Limits) -> Self {
        Self {
            handshake: (!link.connection().is_established()).then(watch::Sender::default),
            link,
            limits,
            slots: Slots::default(),
            allowance: Allowance::new(Instant::now()),
            fault: None,
        }
    }

    pub(super) fn streams(&mut self) -> &mut Streams {
        self.link.connection().streams()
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
        let (slot, streams) = (self.slots.get(key), self.link.connection().streams());
        streams.stop(slot.id, code.into());
        if slot.stage == Stage::Open {
            slot.fail(streams, code);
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
            .take_if(|_| self.link.connection().is_established())
        {
            sender.send_replace(true);
        }
        self.fault = self.try_events(listener, announcer).err();
        self.fault.is_none()
    }

    fn try_events(&mut self, listener: &mut Listener, announcer: &Announcer) -> Result<(), Code> {
        while let Some(id) = self.streams().accept(Direction::OneWay) {
            listener.open(id, self)?;
        }
        while let Some(event) = self.streams().poll() {
            match event {
                Event::Readable(id) if id.direction() == Direction::OneWay => {
                    listener.read(id, self)?
                }
                Event::Readable(id) => self.slots.wake(id),
                Event::Drained(id) => self
                    .slots
                    .note_drained(id, self.link.connection().streams()),
                Event::Stopped(id) if Some(id) == announcer.id => {
                    return Err(Code::ClosedCriticalStream);
                }
                Event::Stopped(id) => {
                    self.spend(1)?;
                    // One that is yet to be accepted is dealt with then.
                    if id.index() < self.slots.opened {
                        self.slots.cancel(id, self.link.connection().streams());
                    }
                }
            }
        }
        Ok(())
    }

    /// The next request stream that is to be served, and the key of its slot.
    fn accept(&mut self, takes_requests: bool) -> Option<(StreamId, usize)> {
        loop {
            let streams = self.link.connection().streams();
            let id = streams.accept(Direction::TwoWay)?;
            let is_wanted = !streams.is_stopped(id);
            if let Some(key) = self.slots.open(id, takes_requests && is_wanted) {
                return Some((id, key));
            }
            streams.stop(id, Code::RequestRejected.into());
            streams.reset(id, Code::RequestRejected.into());
            self.fault = self.fault.or(self.spend(is_wanted.into()).err());
        }
    }

    fn close(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        self.link
            .connection()
            .close(self.fault.unwrap_or(Code::NoError).into());
        self.link.transmit(cx);
        Poll::Ready(())
    }
}
