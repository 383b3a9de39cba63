//! Joins one connection to its datagrams, its socket and its timer.

use crate::door::SMALLEST_MTU;
use crate::guard::Guard;
use crate::inbox::Datagram;
use crate::linger::{self, Farewell};
use crate::router::Slot;
use manyshake_os::udp::MESSAGE_LEN;
use quinn_proto::{Connection, ConnectionHandle, DatagramEvent, Endpoint, Transmit};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;
use tokio::time::{Sleep, sleep_until};

/// Then other connections get a turn.
const BYTES_IN_A_TURN: usize = 256 << 10;
/// RFC 9000, section 8.
const AMPLIFICATION: usize = 3;
/// Each queues an event, and the queue never shrinks. Then the application must take them.
const STREAM_FRAMES_IN_A_TURN: u64 = 1024;

/// A connection, for the one task that runs it.
pub struct Link {
    connection: Connection,
    endpoint: Box<Endpoint>,
    handle: ConnectionHandle,
    slot: Slot,
    /// It is only ever moved forward in time: one that fires early costs less than a reset for
    /// each packet.
    timer: Pin<Box<Sleep>>,
    /// What may still be sent, until the client's address is proved. quinn-proto's own count lets
    /// the last datagram overshoot.
    credit: Option<usize>,
    guard: Guard,
    farewell: Option<Box<Farewell>>,
}

impl Link {
    /// `unproved` is what the client has sent so far, if its address is yet to be proved.
    pub(crate) fn new(
        endpoint: Box<Endpoint>,
        (handle, connection): (ConnectionHandle, Connection),
        slot: Slot,
        unproved: Option<usize>,
    ) -> Box<Self> {
        Box::new(Self {
            connection,
            endpoint,
            handle,
            slot,
            timer: Box::pin(sleep_until(Instant::now().into())),
            guard: Guard::new(),
            farewell: None,
            credit: unproved.map(|received| AMPLIFICATION * received),
        })
    }

    /// The state machine, with its streams.
    pub fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    /// Whether its socket is to be closed. The task is woken when that changes.
    pub fn is_retired(&self) -> bool {
        self.slot.port.is_retired.get()
    }

    /// Gives the connection its datagrams and timeouts, and has the task woken by more datagrams.
    pub fn receive(&mut self, cx: &mut Context<'_>) {
        self.slot.inbox.register(cx.waker());
        self.feed();
        if !self.slot.inbox.is_empty() {
            cx.waker().wake_by_ref();
        }
    }

    /// Sends what the connection will, and has the task woken when there may be more.
    pub fn transmit(&mut self, cx: &mut Context<'_>) {
        if self.slot.port.is_full() {
            self.slot.port.join_line(&self.slot.inbox);
        } else if !self.flush() {
            // If it has filled the socket, it thus joins the line behind those that have had no turn.
            cx.waker().wake_by_ref();
        }
        let Some(due) = self.connection.poll_timeout() else {
            return;
        };
        if self.timer.is_elapsed() || due < self.timer.deadline().into_std() {
            self.timer.as_mut().reset(due.into());
        }
        if self.timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }

    /// Frees a closed connection. If we closed it, a task repeats the reason for a while.
    pub fn linger(self: Box<Self>) {
        let has_peer_closed = self.connection.stats().frame_rx.connection_close > 0;
        // An unproved address is not worth it.
        if let Some(farewell) = self
            .farewell
            .filter(|_| self.credit.is_none() && !has_peer_closed)
        {
            linger::start(self.slot, farewell, self.connection.rtt());
        }
    }

    /// Ready if [`Self::feed`] has something to do.
    pub(crate) fn poll_news(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.slot.inbox.register(cx.waker());
        match !self.slot.inbox.is_empty() || self.is_due(Instant::now()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    /// It may leave datagrams for another turn.
    pub(crate) fn feed(&mut self) {
        let (now, mut stream_frames) = (Instant::now(), 0);
        while stream_frames < STREAM_FRAMES_IN_A_TURN
            && let Some(datagram) = self.slot.inbox.pop()
        {
            if self
                .guard
                .admits(&self.connection, datagram.peer, datagram.bytes.len())
            {
                self.take(datagram, now);
                stream_frames += self.guard.review(&mut self.connection, now);
            }
        }
        if self.is_due(now) {
            self.connection.handle_timeout(now);
        }
        self.serve_endpoint();
        self.slot
            .inbox
            .is_established
            .set(!self.connection.is_handshaking());
    }

    fn take(&mut self, datagram: Datagram, now: Instant) {
        if let Some(credit) = self.credit {
            let credit = credit + AMPLIFICATION * datagram.bytes.len();
            self.credit = (!self.slot.is_proved_by(&datagram)).then_some(credit);
        }
        // Any response would be a reset for an ID that the client has retired.
        let event = datagram.show(&mut self.endpoint, now, &mut Vec::new());
        if let Some(DatagramEvent::ConnectionEvent(_, event)) = event {
            self.connection.handle_event(event);
        }
        self.serve_endpoint();
    }

    fn serve_endpoint(&mut self) {
        while let Some(event) = self.connection.poll_endpoint_events() {
            if let Some(event) = self.endpoint.handle_event(self.handle, event) {
                self.connection.handle_event(event);
            }
        }
    }

    /// Returns whether all has been sent that can be for now.
    pub(crate) fn flush(&mut self) -> bool {
        // With a fresh time for each call, the pacer would allow a packet or two in the time that
        // the call before took, and so keep the worker busy sending them singly.
        let now = Instant::now();
        let (mut buffer, mut sent) = (self.slot.router.output.borrow_mut(), 0);
        while sent < BYTES_IN_A_TURN && !self.slot.port.is_full() {
            let fitting = MESSAGE_LEN / usize::from(self.connection.current_mtu());
            let allowed = self
                .credit
                .map_or(fitting, |credit| credit / usize::from(SMALLEST_MTU));
            let datagrams = self
                .slot
                .port
                .socket
                .most_segments()
                .min(fitting)
                .min(allowed);
            if datagrams == 0 {
                return true;
            }
            buffer.clear();
            let Some(transmit) = self.connection.poll_transmit(now, datagrams, &mut buffer) else {
                return true;
            };
            self.credit = self
                .credit
                .map(|credit| credit.saturating_sub(transmit.size));
            // A lone datagram costs a system call too.
            sent += transmit.size.max(4 << 10);
            if self.connection.is_closed() {
                self.farewell = Some(Box::new(Farewell(Transmit { ..transmit }, buffer.clone())));
            }
            self.slot.port.send(transmit, &buffer);
        }
        false
    }

    fn is_due(&mut self, now: Instant) -> bool {
        self.connection.poll_timeout().is_some_and(|due| due <= now)
    }
}
