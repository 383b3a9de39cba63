//! The log phase: whatever answers a request is counted and logged here.

use crate::context::WebContext;
use crate::headers::client_address;
use manyshake_accesslog::{Connection, Entry, Labels, Slot, Timing, trace_id};
use manyshake_http::{
    Cause, Channel, Client, ClientStatus, Error, InvalidRequest, Length, Method, Piece, Request,
    RequestId, RequestRecord, Response, SpliceEnd, Version,
};
use manyshake_metrics::{Event, Incident, RouteMetrics, SiteCounters, SiteEntry};
use manyshake_net::{ConnectionInfo, LogWriter};
use std::fmt::Display;
use std::io::{Cursor, ErrorKind, Write};
use std::net::IpAddr;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

/// nginx's status for a request that ended before it was answered.
const UNANSWERED: u16 = 499;

/// The label of the route that takes what no `[[site.route]]` does.
pub const WHOLE_SITE: &str = "/";

/// The request is counted when this is dropped, however its task ends.
pub struct LoggedClient<'a> {
    client: &'a mut dyn Client,
    net: &'a manyshake_net::Context,
    info: &'a ConnectionInfo,
    /// The site that answers, and this worker's counters for it.
    site: Option<(&'a SiteEntry, &'a SiteCounters)>,
    id: RequestId,
    /// Behind any trusted proxy.
    address: IpAddr,
    began: Instant,
    /// When its head was whole.
    pub read_at: Instant,
    version: Version,
    status: Option<u16>,
    /// Stands in for that, to say why the response was cut.
    cut_status: Option<u16>,
    record: RequestRecord,
    /// No data that it is sent will leave.
    drops_data: bool,
    /// The response's last piece is queued, and has yet to be flushed.
    is_ending: bool,
    is_complete: bool,
    line: Option<PendingLine>,
}

/// What only the access log needs.
struct PendingLine {
    writer: Rc<LogWriter>,
    entry: Box<Entry>,
}

impl<'a> LoggedClient<'a> {
    pub fn new(
        context: &'a WebContext,
        info: &'a ConnectionInfo,
        request: &Request,
        client: &'a mut dyn Client,
    ) -> Self {
        let mut logged = Self::begin(context, info, (request.id, request.version), client);
        logged.drops_data = request.method == Method::HEAD;
        let proxies = &context.settings.borrow().trusted_proxies;
        logged.address =
            client_address(info.source, &request.fields, proxies).unwrap_or(info.source);
        if let Some(line) = &mut logged.line {
            match logged.address == info.source {
                true => line.source(info),
                false => add_shown(&mut line.entry, Slot::CLIENT, logged.address),
            }
            line.request(request);
        }
        if !request.has_body() {
            logged.mark(Timing::Request);
        }
        logged
    }

    /// Answers a request that its protocol's server has refused.
    pub async fn refuse(
        context: &'a WebContext,
        info: &'a ConnectionInfo,
        site: Option<&'a SiteEntry>,
        refused: InvalidRequest,
        client: &'a mut dyn Client,
    ) {
        let mut logged = Self::begin(
            context,
            info,
            (RequestId::generate(), refused.version),
            client,
        );
        site.inspect(|site| _ = logged.note_site(site));
        if let Some(line) = &mut logged.line {
            line.source(info);
            line.entry
                .add(Slot::PROTOCOL, refused.version.name().as_bytes());
            if !refused.line.is_empty() {
                line.entry.add(Slot::LINE, &refused.line);
            }
        }
        <dyn Client>::reply(&mut logged, refused.response()).await;
    }

    fn begin(
        context: &'a WebContext,
        info: &'a ConnectionInfo,
        (id, version): (RequestId, Version),
        client: &'a mut dyn Client,
    ) -> Self {
        let (now, fields) = (Instant::now(), info.log.as_deref());
        let began = client.head_began().unwrap_or(now);
        let line = context.net.log_writer().map(|writer| {
            let mut entry = writer.entry();
            if writer.shows_phases() {
                entry.set_time(Timing::Head, now - began);
                fields.inspect(|fields| entry.set_time(Timing::Connect, began - fields.accepted));
            }
            PendingLine { writer, entry }
        });
        Self {
            client,
            net: &context.net,
            info,
            site: None,
            id,
            address: info.source,
            began,
            read_at: now,
            version,
            status: None,
            cut_status: None,
            record: RequestRecord::default(),
            drops_data: false,
            is_ending: false,
            is_complete: false,
            line,
        }
    }

    /// Counts the request with `site`. Returns the counters that it goes into.
    pub fn note_site(&mut self, site: &'a SiteEntry) -> &'a SiteCounters {
        let counters = site.metrics.of(self.net.metrics.worker);
        counters.traffic.begin();
        self.site = Some((site, counters));
        counters
    }

    /// The label of its route, and the counts of that if its site has routes.
    fn route(&self) -> Option<(&'a str, Option<&'a RouteMetrics>)> {
        let route = self.site?.0.routes.get(self.record.route?);
        Some(route.map_or((WHOLE_SITE, None), |it| (&it.label, Some(it))))
    }

    /// Has the log and the site's counts show `status` in place of the response's, to say why that
    /// was cut.
    pub fn note_cut(&mut self, status: u16) {
        self.cut_status = Some(status);
    }

    /// Why it has not ended well, unless that is a backend's status.
    fn cause(&self) -> Option<Cause> {
        let noted = (self.record.cause).or(self.cut_status.and_then(Cause::of_status));
        if noted.is_some() || self.is_complete {
            return noted;
        }
        // Either end may drop a tunnel, and that is how most end.
        (self.net.interruption()).or((self.status != Some(101)).then_some(Cause::ClientLeft))
    }

    fn incident(&self) -> Incident {
        Incident {
            client: Some(self.address),
            site: self.site.map(|(site, _)| site.metrics.name.to_string()),
            route: self.route().map(|(label, _)| label.into()),
            backend: self.record.backend.address.as_deref().map(Into::into),
            request_id: Some(self.id.to_string()),
            ..Incident::now()
        }
    }

    fn write_line(&self, mut line: PendingLine, cause: Option<Cause>, end: (Instant, Duration)) {
        let backend = &self.record.backend;
        (line.entry.backend_status, line.entry.tries) = (backend.status, backend.tries);
        if self.is_complete {
            line.entry.set_complete();
        }
        if line.writer.shows_phases() {
            line.phases(end.1);
            for (timing, time) in [
                (Timing::BackendConnect, backend.connect),
                (Timing::BackendFirstByte, backend.first_byte),
                (Timing::BackendTotal, backend.total),
            ] {
                time.inspect(|&time| line.entry.set_time(timing, time));
            }
        }
        let labels = Labels {
            site: self.site.map(|(site, _)| &*site.metrics.name),
            route: self.route().map(|(label, _)| label),
            backend: backend.address.as_deref(),
            error: cause.map(Cause::name),
            request_id: Some(self.id.text()),
        };
        match &self.info.log {
            Some(fields) => line
                .writer
                .write(&fields.connection, &labels, line.entry, end),
            None => line
                .writer
                .write(&Connection::default(), &labels, line.entry, end),
        }
    }

    /// Notes the time from the beginning until now, if the log shows such times.
    fn mark(&mut self, timing: Timing) {
        if let Some(line) = self.line.as_mut().filter(|line| line.writer.shows_phases()) {
            line.entry.set_time(timing, self.began.elapsed());
        }
    }
}

impl PendingLine {
    fn source(&mut self, info: &ConnectionInfo) {
        match &info.log {
            Some(fields) => self.entry.add(Slot::CLIENT, fields.address.as_bytes()),
            None => add_shown(&mut self.entry, Slot::CLIENT, info.source),
        }
    }

    /// Copies what the log shows, since the request is about to be changed.
    fn request(&mut self, request: &Request) {
        let entry = &mut *self.entry;
        entry.set_request(
            request.method.as_str(),
            &request.target,
            request.version.name(),
        );
        if !request.host.is_empty() {
            entry.add(Slot::HOST, request.host_name().as_bytes());
        }
        if self.writer.shows_trace() {
            let mut headers = request.fields.values("traceparent");
            let only = headers.next().filter(|_| headers.next().is_none());
            (only.and_then(trace_id)).inspect(|id| entry.set(Slot::TRACE_ID, id));
        }
        for &(slot, ref name) in self.writer.format().request_fields() {
            match (name.as_str(), request.length, &request.upgrade) {
                ("host", ..) if !request.host.is_empty() => {
                    entry.add(slot, request.host.as_bytes())
                }
                ("content-length", Length::Known(len), _) => add_shown(entry, slot, len),
                ("upgrade", _, Some(protocols)) => entry.add(slot, protocols),
                _ => request
                    .fields
                    .values(name)
                    .for_each(|value| entry.add(slot, value)),
            }
        }
    }

    fn response(&mut self, response: &Response) {
        let entry = &mut *self.entry;
        for &(slot, ref name) in self.writer.format().response_fields() {
            match (name.as_str(), response.length, &response.upgrade) {
                ("content-length", Some(len), _) => add_shown(entry, slot, len),
                ("upgrade", _, Some(protocol)) => entry.add(slot, protocol),
                _ => response
                    .fields
                    .values(name)
                    .for_each(|value| entry.add(slot, value)),
            }
        }
    }

    /// Turns the marks, which count from the beginning, into the lengths of the phases.
    fn phases(&mut self, total: Duration) {
        let entry = &mut *self.entry;
        let [head, received, answered] =
            [Timing::Head, Timing::Request, Timing::Response].map(|mark| entry.time(mark));
        for (timing, from, to) in [
            (Timing::Body, head, received),
            (Timing::Process, received, answered),
            (Timing::Response, answered, Some(total)),
        ] {
            if let Some(time) = from.zip(to).and_then(|(from, to)| to.checked_sub(from)) {
                entry.set_time(timing, time);
            }
        }
    }
}

/// For an address or a number.
fn add_shown(entry: &mut Entry, slot: Slot, value: impl Display) {
    let mut text = Cursor::new([0; 48]);
    let _ = write!(text, "{value}");
    entry.add(slot, &text.get_ref()[..text.position() as usize]);
}

impl Drop for LoggedClient<'_> {
    fn drop(&mut self) {
        let (metrics, ended) = (&self.net.metrics, Instant::now());
        let (sent, time) = (self.status.unwrap_or(UNANSWERED), ended - self.began);
        let (status, cause) = (self.cut_status.unwrap_or(sent), self.cause());
        // A tunnel lasts as long as its ends like, which says nothing of speed.
        let latency = (sent != 101).then(|| time.into());
        let counters = self.site.map(|(_, counters)| counters);
        if cause.is_some() || status >= 500 {
            metrics.count_error(counters, (status, cause), || self.incident());
        }
        if let Some((_, Some(route))) = self.route() {
            route.count(metrics.worker, status, latency);
        }
        counters.inspect(|site| site.traffic.end(Some(status), latency));
        metrics.count_request(self.version, sent, latency);
        if let Some(mut line) = self.line.take() {
            line.entry.status = Some(status);
            self.write_line(line, cause, (ended, time));
        }
    }
}

impl Client for LoggedClient<'_> {
    fn respond(&mut self, response: Response) {
        if !response.is_interim() {
            self.status = Some(response.status);
            self.record.cause = self.record.cause.or(response.cause);
            self.drops_data = response.status != 101 && !response.has_body(self.drops_data);
            // For the client, it ends with its head.
            self.is_ending = self.drops_data;
            self.mark(Timing::Response);
            if let Some(line) = &mut self.line {
                line.response(&response);
            }
        }
        self.client.respond(response);
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> ClientStatus {
        self.client.presence(cx)
    }

    fn note_user(&mut self, name: &[u8]) {
        if let Some(line) = &mut self.line {
            line.entry.set(Slot::USER, name);
        }
    }

    fn record(&mut self) -> Option<&mut RequestRecord> {
        Some(&mut self.record)
    }
}

impl LoggedClient<'_> {
    fn count_sent(&mut self, len: usize) {
        if !self.drops_data {
            let len = len as u64;
            self.net.metrics.add(Event::ByteSent, len);
            self.site.inspect(|(_, site)| site.traffic.add_sent(len));
            if let Some(line) = &mut self.line {
                line.entry.sent += len;
            }
        }
    }
}

impl Channel for LoggedClient<'_> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        read_size_hint: usize,
    ) -> Poll<Result<Piece, Error>> {
        let piece = ready!(self.client.poll_receive(cx, read_size_hint))?;
        let len = piece.data.len() as u64;
        self.net.metrics.add(Event::ByteReceived, len);
        self.site
            .inspect(|(_, site)| site.traffic.add_received(len));
        if let Some(line) = &mut self.line {
            line.entry.received += len;
            if piece.end.is_some() && line.entry.time(Timing::Request).is_none() {
                self.mark(Timing::Request);
            }
        }
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, piece: Piece) {
        self.count_sent(piece.data.len());
        self.is_ending |= piece.end.is_some();
        self.client.send(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let result = ready!(self.client.poll_flush(cx));
        match &result {
            Ok(()) => self.is_complete |= std::mem::take(&mut self.is_ending),
            Err(Error::Io(error)) if error.kind() == ErrorKind::TimedOut => {
                self.note_cause(Cause::IdleTimeout);
            }
            Err(_) => {}
        }
        Poll::Ready(result)
    }

    fn read_size_hint(&self) -> usize {
        self.client.read_size_hint()
    }

    fn splice_target(&mut self) -> Option<(&SpliceEnd, u64)> {
        self.client.splice_target()
    }

    fn note_spliced_to(&mut self, len: usize) {
        self.net.note_work();
        self.count_sent(len);
        self.client.note_spliced_to(len);
    }
}
