//! A connection that carries no request of ours, and so has one line for all its life.

use crate::connection_info::LogFields;
use crate::context::{Context, Stage};
use manyshake_accesslog::Slot;
use manyshake_metrics::Event;
use std::cell::Cell;

/// Its line is written when it is dropped.
pub struct RelayLogEntry<'a> {
    context: &'a Context,
    fields: Option<Box<LogFields>>,
    /// As HTTP would say how it went.
    pub status: u16,
    /// Both sides have closed in order.
    pub(super) is_complete: bool,
    is_relay: bool,
    received: Cell<u64>,
    sent: Cell<u64>,
}

impl<'a> RelayLogEntry<'a> {
    /// Without `fields` it only counts bytes.
    pub fn new(context: &'a Context, fields: Option<Box<LogFields>>, status: u16) -> Self {
        Self {
            context,
            fields,
            status,
            is_complete: false,
            is_relay: true,
            received: Cell::new(0),
            sent: Cell::new(0),
        }
    }

    /// Writes the line for plain HTTP that was sent to a TLS port.
    pub fn write_plain_http(context: &'a Context, fields: Option<Box<LogFields>>) {
        Self::new(context, fields, 400).is_relay = false;
    }

    /// Whether no byte has moved.
    pub(super) fn is_empty(&self) -> bool {
        (self.received.get(), self.sent.get()) == (0, 0)
    }

    fn note_data(&self) {
        if self.is_empty() {
            self.context.set_stage(Stage::Relay);
        }
    }

    /// For bytes that the client has sent.
    pub fn count_received(&self, bytes: usize) {
        self.note_data();
        self.received.update(|sum| sum + bytes as u64);
        self.context.metrics.add(Event::ByteReceived, bytes as u64);
    }

    pub(super) fn count_sent(&self, bytes: usize) {
        self.note_data();
        self.sent.update(|sum| sum + bytes as u64);
        self.context.metrics.add(Event::ByteSent, bytes as u64);
    }
}

impl Drop for RelayLogEntry<'_> {
    fn drop(&mut self) {
        let (Some(fields), Some(writer)) = (&self.fields, self.context.log_writer()) else {
            return;
        };
        let mut entry = writer.entry();
        (entry.status, entry.received, entry.sent) =
            (Some(self.status), self.received.get(), self.sent.get());
        entry.add(Slot::CLIENT, fields.address.as_bytes());
        if self.is_relay {
            entry.set_relay(fields.connection.site.as_deref());
        }
        if self.is_complete {
            entry.set_complete();
        }
        writer.write(&fields.connection, entry, fields.accepted.elapsed());
    }
}
