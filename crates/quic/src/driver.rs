//! Joins one connection to its datagrams, its socket and its timer.

use crate::closing::{self, CloseDatagram};
use crate::dispatcher::Registration;
use crate::recv_queue::Datagram;
use manyshake_quic_proto::{Connection, DatagramInfo};
use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;
use tokio::time::{Sleep, sleep_until};

/// Sent, or received. Then other connections get a turn.
const BYTES_IN_A_TURN: usize = 240 << 10;

/// A connection, for the one task that runs it.
pub struct ConnectionDriver {
    connection: Connection,
    entry: Registration,
    /// The address that the client first asked, from which all replies leave.
    local_ip: Option<IpAddr>,
    /// It is only ever moved forward in time: one that fires early costs less than a reset for
    /// each packet.
    timer: Pin<Box<Sleep>>,
    close_datagram: Option<Box<CloseDatagram>>,
}

impl ConnectionDriver {
    pub(crate) fn new(
        connection: Connection,
        entry: Registration,
        local_ip: Option<IpAddr>,
    ) -> Box<Self> {
        let due = connection.next_timeout().unwrap_or_else(Instant::now);
        Box::new(Self {
            timer: Box::pin(sleep_until(due.into())),
            connection,
            entry,
            local_ip,
            close_datagram: None,
        })
    }

    /// The state machine, with its streams.
    pub fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    /// Whether its socket is to be closed. The task is woken when that changes.
    pub fn is_retired(&self) -> bool {
        self.entry.shared.is_retired.get()
    }

    /// Gives the connection its datagrams and timeouts, and has the task woken by more datagrams.
    pub fn receive(&mut self, cx: &mut Context<'_>) {
        if self.poll_input(cx).is_ready() {
            self.feed();
        }
        if !self.entry.queue.is_empty() {
            cx.waker().wake_by_ref();
        }
    }

    /// Sends what the connection will, and has the task woken when there may be more. It stops
    /// early, with no such promise, if sending gives a stream an event.
    pub fn transmit(&mut self, cx: &mut Context<'_>) {
        if self.entry.shared.is_full() {
            self.entry.shared.wait_for_room(&self.entry.queue);
        } else if !self.flush() {
            // If it has filled the socket, it thus queues behind those that have had no turn.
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
        // An unvalidated address is not worth it.
        if let Some(close_datagram) = self
            .close_datagram
            .filter(|_| self.connection.is_validated())
        {
            closing::start(self.entry, close_datagram, self.connection.rtt());
        }
    }

    /// Ready if [`Self::feed`] has something to do.
    pub(crate) fn poll_input(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.entry.queue.register(cx.waker());
        match !self.entry.queue.is_empty() || self.timer.is_elapsed() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    /// It may leave datagrams for another turn.
    pub(crate) fn feed(&mut self) {
        let mut taken = 0;
        while taken < BYTES_IN_A_TURN
            && let Some(datagram) = self.entry.queue.pop()
        {
            taken += datagram.cost();
            self.take(datagram);
        }
        if self.timer.is_elapsed() {
            self.connection.handle_timeout(Instant::now());
            if self.connection.streams().is_at_rest() {
                self.entry.queue.trim();
            }
        }
        self.entry.route_resets(self.connection.peer_reset_token());
        (self.entry.queue.is_established).set(self.connection.is_established());
    }

    pub(crate) fn take(&mut self, mut datagram: Datagram) {
        let (time, peer, ecn) = (Instant::now(), datagram.peer, datagram.ecn);
        (self.connection).receive(DatagramInfo { time, peer, ecn }, &mut datagram.bytes);
    }

    /// Returns false if it has left something for another turn.
    fn flush(&mut self) -> bool {
        let mut sent = 0;
        while sent < BYTES_IN_A_TURN && !self.entry.shared.is_full() {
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
        let (shared, buffer) = (
            &self.entry.shared,
            &mut **self.entry.dispatcher.output.borrow_mut(),
        );
        let most = shared.socket.most_datagrams(self.connection.datagram_len());
        let transmit = self.connection.poll_transmit(now, buffer, most)?;
        let bytes = &buffer[..transmit.len];
        if self.connection.is_closed() {
            self.close_datagram = Some(Box::new(CloseDatagram {
                peer: transmit.destination,
                local_ip: self.local_ip,
                bytes: bytes.to_vec(),
            }));
        }
        shared.send(transmit, self.local_ip, bytes);
        Some(transmit.len)
    }
}
