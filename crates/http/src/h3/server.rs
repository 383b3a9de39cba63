//! Serves the streams of one HTTP/3 connection, all in the connection's own task.

use super::client::H3Client;
use super::control::{ControlStream, PeerStreams};
use super::lifecycle::{H3Timers, NextAction};
use super::responses::{ResponseTable, SendStage};
use super::unwanted::UnwantedBodies;
use super::{Code, QuicTransport};
use crate::flood::FloodLimit;
use crate::stream_tasks::StreamTasks;
use crate::{Handler, Limits, PendingHandshake};
use manyshake_os::turn::yield_turn;
use manyshake_quic_proto::{Dir, StreamEvent, StreamId, Streams};
use std::cell::RefCell;
use std::future::poll_fn;
use std::task::Poll;
use tokio::sync::watch;
use tokio::time::Instant;

/// Of responses. Then other connections get a turn.
const BYTES_PER_TURN: u64 = 256 << 10;

/// Serves `link` until its connection is closed, by either end. Draining it is the caller's job.
///
/// The handshake need not be complete. Until it is, `handler` gets only requests that are safe
/// and have no body, marked as [early](crate::Request::early).
pub async fn serve(link: &mut impl QuicTransport, handler: &impl Handler, limits: &Limits) {
    let shared = RefCell::new(H3Session::new(link, limits));
    let mut peer_streams = PeerStreams::default();
    let mut timers = H3Timers::new(limits);
    let mut tasks = StreamTasks::default();
    poll_fn(|cx| {
        shared.borrow_mut().link.receive(cx);
        let sent_before = shared.borrow_mut().streams().sent();
        let mut had_streams = false;
        loop {
            if !shared.borrow_mut().take_events(&mut peer_streams) {
                return shared.borrow_mut().close(cx);
            }
            while let Some((id, key)) = { shared.borrow_mut().accept() } {
                had_streams = true;
                tasks.start(|| H3Client::new(&shared, id, key).run(handler));
            }
            had_streams |= tasks.len() > 0;
            tasks.poll(cx);
            let state = &mut *shared.borrow_mut();
            if state.fault.is_some() {
                return state.close(cx);
            }
            state
                .control
                .send(state.link.connection().streams(), limits);
            state.unwanted.discard(state.link.connection().streams());
            state.link.transmit(cx);
            if !state.streams().has_events()
                || state.streams().sent() - sent_before >= BYTES_PER_TURN
            {
                break;
            }
        }

        let state = &mut *shared.borrow_mut();
        if state.streams().is_at_rest() {
            tasks.trim();
        }
        let is_busy = had_streams || state.streams().sent() > sent_before;
        let has_news = match timers.poll(cx, state, is_busy, handler.is_closing()) {
            NextAction::Close => return state.close(cx),
            step => step == NextAction::Send,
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
pub(super) struct H3Session<'a> {
    pub(super) link: &'a mut dyn QuicTransport,
    pub(super) limits: &'a Limits,
    pub(super) control: ControlStream,
    pub(super) responses: ResponseTable,
    pub(super) flood_limit: FloodLimit,
    pub(super) unwanted: UnwantedBodies,
    /// Why the connection is to be closed.
    pub(super) fault: Option<Code>,
    /// There until the handshake is complete.
    handshake: Option<watch::Sender<bool>>,
}

impl<'a> H3Session<'a> {
    fn new(link: &'a mut dyn QuicTransport, limits: &'a Limits) -> Self {
        Self {
            handshake: (!link.connection().is_established()).then(watch::Sender::default),
            control: ControlStream::new(link.connection().streams()),
            link,
            limits,
            responses: ResponseTable::new(limits.streams),
            flood_limit: FloodLimit::new(Instant::now()),
            unwanted: UnwantedBodies::default(),
            fault: None,
        }
    }

    pub(super) fn streams(&mut self) -> &mut Streams {
        self.link.connection().streams()
    }

    /// The handshake, unless it is complete.
    pub(super) fn handshake(&self) -> Option<PendingHandshake> {
        Some(PendingHandshake(self.handshake.as_ref()?.subscribe()))
    }

    /// Charges for frames or streams that carry no request and no data.
    pub(super) fn spend(&mut self, count: u32) -> Result<(), Code> {
        (self.flood_limit.spend(count)).map_err(|_| Code::ExcessiveLoad)
    }

    /// Charges for one such frame, of `len` bytes.
    pub(super) fn spend_on_bytes(&mut self, len: u64) -> Result<(), Code> {
        self.spend(u32::try_from(1 + (len >> 10)).unwrap_or(u32::MAX))
    }

    /// Resets both directions of a request's stream.
    pub(super) fn refuse(&mut self, key: usize, code: Code) {
        let (slot, streams) = (self.responses.get(key), self.link.connection().streams());
        streams.stop(slot.id, code.into());
        if slot.stage == SendStage::Open {
            slot.fail(streams, code);
            self.fault = self.fault.or(self.spend(1).err());
        }
    }

    /// Returns whether the connection goes on.
    fn take_events(&mut self, peer_streams: &mut PeerStreams) -> bool {
        // A handshake that has failed is not under way either, so this comes first.
        if self.link.connection().is_closed() {
            return false;
        }
        let is_established = self.link.connection().is_established();
        if let Some(sender) = self.handshake.take_if(|_| is_established) {
            sender.send_replace(true);
        }
        self.fault = self.try_events(peer_streams).err();
        self.fault.is_none()
    }

    fn try_events(&mut self, peer_streams: &mut PeerStreams) -> Result<(), Code> {
        while let Some(id) = self.streams().accept(Dir::Uni) {
            peer_streams.open(id, self)?;
        }
        while let Some(event) = self.streams().poll() {
            match event {
                StreamEvent::Readable(id) if id.direction() == Dir::Uni => {
                    peer_streams.read(id, self)?
                }
                StreamEvent::Readable(id) => self.responses.wake(id),
                StreamEvent::Drained(id) => self
                    .responses
                    .note_drained(id, self.link.connection().streams()),
                StreamEvent::Stopped(id) if Some(id) == self.control.id => {
                    return Err(Code::ClosedCriticalStream);
                }
                StreamEvent::Stopped(id) => {
                    self.spend(1)?;
                    // One that is yet to be accepted is dealt with then.
                    if id.index() < self.responses.opened {
                        self.responses.cancel(id, self.link.connection().streams());
                    }
                }
            }
        }
        Ok(())
    }

    /// The next request stream that is to be served, and the key of its slot.
    fn accept(&mut self) -> Option<(StreamId, usize)> {
        loop {
            let streams = self.link.connection().streams();
            let id = streams.accept(Dir::Bi)?;
            let is_wanted = !streams.is_stopped(id);
            if let Some(key) = self
                .responses
                .open(id, is_wanted && self.control.goaway.takes_streams())
            {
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
