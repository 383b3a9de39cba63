//! A connection that carries no request of ours, and so has one line for all its life.

use crate::connection_info::LogFields;
use crate::context::{Context, Stage};
use manyshake_accesslog::{Labels, Slot, Timing};
use manyshake_http::{BackendRecord, Cause, RequestId};
use manyshake_metrics::{AddressMetrics, Event, Incident, SiteCounters, SiteMetrics};
use std::cell::Cell;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

/// It is counted, and its line is written, when it is dropped.
pub struct RelayLogEntry<'a> {
    context: &'a Context,
    line: Option<Box<PendingLine>>,
    site: Option<Arc<SiteMetrics>>,
    backend: Option<Arc<AddressMetrics>>,
    /// As HTTP would say how it went.
    status: u16,
    cause: Option<Cause>,
    /// Bytes may still move.
    pub(super) is_open: bool,
    /// Both sides have closed in order.
    pub(super) is_complete: bool,
    is_relay: bool,
    received: Cell<u64>,
    sent: Cell<u64>,
}

/// What only the access log needs.
struct PendingLine {
    fields: LogFields,
    tries: BackendRecord,
}

impl<'a> RelayLogEntry<'a> {
    /// Without `fields` it has no line.
    pub fn new(
        context: &'a Context,
        fields: Option<Box<LogFields>>,
        site: Option<Arc<SiteMetrics>>,
    ) -> Self {
        let tries = BackendRecord::default();
        let entry = Self {
            context,
            line: fields.map(|it| Box::new(PendingLine { fields: *it, tries })),
            site,
            backend: None,
            status: 200,
            cause: None,
            is_open: false,
            is_complete: false,
            is_relay: true,
            received: Cell::new(0),
            sent: Cell::new(0),
        };
        entry.site().inspect(|site| site.traffic.begin());
        entry
    }

    /// Writes the line for plain HTTP that was sent to a TLS port.
    pub fn write_plain_http(context: &'a Context, fields: Option<Box<LogFields>>) {
        let mut entry = Self::new(context, fields, None);
        entry.is_relay = false;
        entry.fail(400, Cause::PlainHttp);
    }

    /// This worker's counters for its site.
    pub fn site(&self) -> Option<&SiteCounters> {
        Some(self.site.as_ref()?.of(self.context.metrics.worker))
    }

    /// It has been joined to `backend`.
    pub fn note_backend(&mut self, backend: &Arc<AddressMetrics>, tries: BackendRecord) {
        self.backend = Some(backend.clone());
        if let Some(line) = &mut self.line {
            line.tries = tries;
        }
    }

    /// Ends it before it has been joined to a backend, after any `tries`.
    pub fn refuse(mut self, (status, cause): (u16, Cause), client: IpAddr, tries: BackendRecord) {
        self.status = status;
        let backend = tries.address.clone();
        if let Some(line) = &mut self.line {
            line.tries = tries;
        }
        self.finish(Some(cause), Some(client), backend.as_deref());
    }

    pub(super) fn fail(&mut self, status: u16, cause: Cause) {
        (self.status, self.cause) = (status, Some(cause));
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
        let (metrics, bytes) = (&self.context.metrics, bytes as u64);
        self.note_data();
        self.received.update(|sum| sum + bytes);
        metrics.add(Event::ByteReceived, bytes);
        self.site().inspect(|site| site.traffic.add_received(bytes));
        (self.backend.iter()).for_each(|it| it.of(metrics.worker).add_sent(bytes));
    }

    pub(super) fn count_sent(&self, bytes: usize) {
        let (metrics, bytes) = (&self.context.metrics, bytes as u64);
        self.note_data();
        self.sent.update(|sum| sum + bytes);
        metrics.add(Event::ByteSent, bytes);
        self.site().inspect(|site| site.traffic.add_sent(bytes));
        (self.backend.iter()).for_each(|it| it.of(metrics.worker).add_received(bytes));
    }

    /// Leaves nothing for a second call to count or to write.
    fn finish(&mut self, cause: Option<Cause>, client: Option<IpAddr>, backend: Option<&str>) {
        let (metrics, site, id) = (
            &self.context.metrics,
            self.site.take(),
            RequestId::generate(),
        );
        let counters = site.as_ref().map(|site| site.of(metrics.worker));
        let name = site.as_ref().map(|site| &*site.name);
        if cause.is_some() && site.is_some() {
            metrics.count_error(counters, (self.status, cause), || Incident {
                client,
                site: name.map(Into::into),
                backend: backend.map(Into::into),
                request_id: Some(id.to_string()),
                ..Incident::now()
            });
        }
        counters.inspect(|site| site.traffic.end(Some(self.status), None));
        let labels = Labels {
            site: name,
            route: None,
            backend,
            error: cause.map(Cause::name),
            request_id: Some(id.text()),
        };
        self.write_line(&labels);
    }

    fn write_line(&mut self, labels: &Labels<'_>) {
        let (Some(line), Some(writer)) = (self.line.take(), self.context.log_writer()) else {
            return;
        };
        let (PendingLine { fields, tries }, mut entry) = (&*line, writer.entry());
        (entry.status, entry.tries) = (Some(self.status), tries.tries);
        (entry.received, entry.sent) = (self.received.get(), self.sent.get());
        (tries.connect).inspect(|&time| entry.set_time(Timing::BackendConnect, time));
        entry.add(Slot::CLIENT, fields.address.as_bytes());
        if self.is_relay {
            entry.set_relay(fields.connection.site.as_deref());
        }
        if self.is_complete {
            entry.set_complete();
        }
        let now = Instant::now();
        writer.write(
            &fields.connection,
            labels,
            entry,
            (now, now - fields.accepted),
        );
    }
}

impl Drop for RelayLogEntry<'_> {
    fn drop(&mut self) {
        // Nothing else drops an open relay but the failure of its backend's required checks.
        let dropped = || self.context.interruption().unwrap_or(Cause::NoBackend);
        let cause = self.cause.or_else(|| self.is_open.then(dropped));
        let backend = self.backend.take();
        self.finish(cause, None, backend.as_ref().map(|it| &*it.address));
    }
}
