//! A connection that carries no request of ours, and so has one line for all its life.

use super::Caller;
use crate::metrics::Event;
use crate::worker::Worker;
use manyshake_accesslog::Slot;
use std::cell::Cell;

/// Its line is written when it is dropped.
pub struct Passage<'a> {
    worker: &'a Worker,
    caller: Option<Box<Caller>>,
    /// As HTTP would say how it went.
    pub status: u16,
    /// Both sides have closed in order.
    pub is_complete: bool,
    received: Cell<u64>,
    sent: Cell<u64>,
}

impl<'a> Passage<'a> {
    pub fn new(worker: &'a Worker, caller: Option<Box<Caller>>, status: u16) -> Self {
        Self {
            worker,
            caller,
            status,
            is_complete: false,
            received: Cell::new(0),
            sent: Cell::new(0),
        }
    }

    pub fn count_received(&self, bytes: usize) {
        self.received.update(|sum| sum + bytes as u64);
        self.worker.metrics.add(Event::ByteReceived, bytes as u64);
    }

    pub fn count_sent(&self, bytes: usize) {
        self.sent.update(|sum| sum + bytes as u64);
        self.worker.metrics.add(Event::ByteSent, bytes as u64);
    }
}

impl Drop for Passage<'_> {
    fn drop(&mut self) {
        let (Some(caller), Some(pen)) = (&self.caller, self.worker.pen()) else {
            return;
        };
        let mut entry = pen.entry();
        (entry.status, entry.received, entry.sent) =
            (Some(self.status), self.received.get(), self.sent.get());
        entry.add(Slot::CLIENT, caller.address.as_bytes());
        if caller.connection.tls.is_some() {
            entry.set_relay(caller.connection.site.as_deref());
        }
        if self.is_complete {
            entry.set_complete();
        }
        pen.write(&caller.connection, entry, caller.accepted.elapsed());
    }
}
