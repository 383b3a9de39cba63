//! Joins one connection to its datagrams, its socket and its timer.

use crate::door::SMALLEST_MTU;
use crate::router::Slot;
use manyshake_os::udp::MESSAGE_LEN;
use quinn_proto::{Connection, ConnectionHandle, DatagramEvent, Endpoint};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::task::spawn_local;
use tokio::time::{Sleep, sleep_until, timeout};

/// Then other connections get a turn.
const BYTES_IN_A_TURN: usize = 256 << 10;
/// RFC 9000, section 8.
const AMPLIFICATION: usize = 3;
/// Closed connections count against no other limit, and their peers set the length of a round trip.
const MOST_LINGERING: usize = 1024;
const LONGEST_LINGER: Duration = Duration::from_secs(3);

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

    /// Has a task answer what still comes to a closed connection (RFC 9000, section 10.2), which
    /// would otherwise get a reset in place of the reason. An unproved address is not worth that.
    pub fn linger(mut self: Box<Self>) {
        let count = self.slot.router.lingering.clone();
        if self.credit.is_some() || Rc::strong_count(&count) > MOST_LINGERING {
            return;
        }
        let drain = poll_fn(move |cx| {
            let _counted = &count;
            self.receive(cx);
            self.transmit(cx);
            match self.connection.is_drained() {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        });
        spawn_local(timeout(LONGEST_LINGER, drain));
    }

    /// Ready if [`Self::feed`] has something to do.
    pub(crate) fn poll_news(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.slot.inbox.register(cx.waker());
        match !self.slot.inbox.is_empty() || self.is_due(Instant::now()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    pub(crate) fn feed(&mut self) {
        let now = Instant::now();
        while let Some(datagram) = self.slot.inbox.pop() {
            if let Some(credit) = self.credit {
                let credit = credit + AMPLIFICATION * datagram.bytes.len();
                self.credit = (!self.slot.is_proved_by(&datagram)).then_some(credit);
            }
            // Any response would be a reset for an ID that the client has retired.
            let event = datagram.show(&mut self.endpoint, now, &mut Vec::new());
            if let Some(DatagramEvent::ConnectionEvent(_, event)) = event {
                self.connection.handle_event(event);
            }
        }
        if self.is_due(now) {
            self.connection.handle_timeout(now);
        }
        while let Some(event) = self.connection.poll_endpoint_events() {
            if let Some(event) = self.endpoint.handle_event(self.handle, event) {
                self.connection.handle_event(event);
            }
        }
        self.slot
            .inbox
            .is_established
            .set(!self.connection.is_handshaking());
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
            self.slot.port.send(transmit, &buffer);
        }
        false
    }

    fn is_due(&mut self, now: Instant) -> bool {
        self.connection.poll_timeout().is_some_and(|due| due <= now)
    }
}
