//! Joins one connection to its datagrams, its socket and its timer.

use crate::inbox::Datagram;
use crate::linger::{self, Farewell};
use crate::router::Slot;
use manyshake_quic_proto::{Arrival, Connection};
use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;
use tokio::time::{Sleep, sleep_until};

/// Sent, or received. Then other connections get a turn.
const BYTES_IN_A_TURN: usize = 240 << 10;

/// A connection, for the one task that runs it.
pub struct Link {
    connection: Connection,
    slot: Slot,
    /// The address that the client first asked, from which all replies leave.
    local_ip: Option<IpAddr>,
    /// It is only ever moved forward in time: one that fires early costs less than a reset for
    /// each packet.
    timer: Pin<Box<Sleep>>,
    farewell: Option<Box<Farewell>>,
}

impl Link {
    pub(crate) fn new(connection: Connection, slot: Slot, local_ip: Option<IpAddr>) -> Box<Self> {
        Box::new(Self {
            timer: Box::pin(sleep_until(
                connection
                    .next_timeout()
                    .unwrap_or_else(Instant::now)
                    .into(),
            )),
            connection,
            slot,
            local_ip,
            farewell: None,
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
        if self.poll_news(cx).is_ready() {
            self.feed();
        }
        if !self.slot.inbox.is_empty() {
            cx.waker().wake_by_ref();
        }
    }

    /// Sends what the connection will, and has the task woken when there may be more. It stops
    /// early, with no such promise, if sending gives a stream an event.
    pub fn transmit(&mut self, cx: &mut Context<'_>) {
        if self.slot.port.is_full() {
            self.slot.port.join_line(&self.slot.inbox);
        } else if !self.flush() {
            // If it has filled the socket, it thus joins the line behind those that have had no turn.
            cx.waker().wake_by_ref();
        }
        let Some(due) = self.connection.next_timeout() else {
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
    pub fn linger(mut self: Box<Self>) {
        // In case the socket was full.
        self.send_batch(Instant::now());
        // An unproved address is not worth it.
        if let Some(farewell) = self.farewell.filter(|_| self.connection.is_proved()) {
            linger::start(self.slot, farewell, self.connection.rtt());
        }
    }

    /// Ready if [`Self::feed`] has something to do.
    pub(crate) fn poll_news(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.slot.inbox.register(cx.waker());
        match !self.slot.inbox.is_empty() || self.timer.is_elapsed() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    /// It may leave datagrams for another turn.
    pub(crate) fn feed(&mut self) {
        let mut taken = 0;
        while taken < BYTES_IN_A_TURN
            && let Some(datagram) = self.slot.inbox.pop()
        {
            taken += datagram.cost();
            self.take(datagram);
        }
        if self.timer.is_elapsed() {
            self.connection.handle_timeout(Instant::now());
        }
        (self.slot.inbox.is_established).set(self.connection.is_established());
    }

    pub(crate) fn take(
        &mut self,
        Datagram {
            peer,
            ecn,
            mut bytes,
        }: Datagram,
    ) {
        let time = Instant::now();
        self.connection
            .receive(Arrival { time, peer, ecn }, &mut bytes);
    }

    /// Returns false if it has left something for another turn.
    fn flush(&mut self) -> bool {
        let mut sent = 0;
        while sent < BYTES_IN_A_TURN && !self.slot.port.is_full() {
            let had_events = self.connection.streams().has_events();
            let Some(len) = self.send_batch(Instant::now()) else {
                return true;
            };
            if self.connection.streams().has_events() && !had_events {
                return true;
            }
            // A lone datagram costs a system call too.
            sent += len.max(4 << 10);
        }
        false
    }

    /// Returns its length.
    fn send_batch(&mut self, now: Instant) -> Option<usize> {
        let (port, buffer) = (&self.slot.port, &mut **self.slot.router.output.borrow_mut());
        let most = port.socket.most_datagrams(self.connection.datagram_len());
        let transmit = self.connection.poll_transmit(now, buffer, most)?;
        let bytes = &buffer[..transmit.len];
        if self.connection.is_closed() {
            self.farewell = Some(Box::new(Farewell {
                peer: transmit.destination,
                local_ip: self.local_ip,
                bytes: bytes.to_vec(),
            }));
        }
        port.send(transmit, self.local_ip, bytes);
        Some(transmit.len)
    }
}
