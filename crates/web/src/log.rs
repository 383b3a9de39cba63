//! The log phase: whatever answers a request is counted and logged here.

use crate::context::WebContext;
use crate::headers::client_address;
use manyshake_accesslog::{Connection, Entry, Slot, Timing};
use manyshake_http::{
    Channel, Client, ClientStatus, Error, InvalidRequest, Length, Method, Piece, Request, Response,
    Version,
};
use manyshake_metrics::{Event, Metrics};
use manyshake_net::{ConnectionInfo, LogFields, LogWriter};
use std::fmt::Display;
use std::io::{Cursor, Write};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

/// nginx's status for a request that ended before it was answered.
const UNANSWERED: u16 = 499;

/// The request is counted when this is dropped, however its task ends.
pub struct LoggedClient<'a> {
    client: &'a mut dyn Client,
    metrics: &'a Metrics,
    fields: Option<&'a LogFields>,
    began: Instant,
    /// When its head was whole.
    pub read_at: Instant,
    version: Version,
    status: Option<u16>,
    /// No data that it is sent will leave.
    drops_data: bool,
    /// The response's last piece is queued, and has yet to be flushed.
    is_ending: bool,
    line: Option<PendingLine>,
}

/// What only the access log requirements.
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
        let mut logged = Self::begin(context, info, request.version, client);
        logged.drops_data = request.method == Method::HEAD;
        if let Some(line) = &mut logged.line {
            let behind = client_address(
                info.source,
                &request.fields,
                &context.settings.borrow().trusted_proxies,
            );
            match behind.filter(|&behind| behind != info.source) {
                Some(behind) => add_shown(&mut line.entry, Slot::CLIENT, behind),
                None => line.source(info),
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
        refused: InvalidRequest,
        client: &'a mut dyn Client,
    ) {
        let mut logged = Self::begin(context, info, refused.version, client);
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
        version: Version,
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
            metrics: &context.net.metrics,
            fields,
            began,
            read_at: now,
            version,
            status: None,
            drops_data: false,
            is_ending: false,
            line,
        }
    }

    /// The site at `position` answers, and not that of the connection.
    pub fn note_site(&mut self, position: usize) {
        if let Some(PendingLine { writer, entry }) = &mut self.line
            && let Some(name) = writer.site_name(position)
        {
            entry.set(Slot::SITE, name.as_bytes());
        }
    }

    /// Has the log show `status` in place of the response's, to say why that was cut.
    pub fn note_cut(&mut self, status: u16) {
        if let Some(line) = &mut self.line {
            line.entry.status = Some(status);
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
        let (status, time) = (self.status.unwrap_or(UNANSWERED), self.began.elapsed());
        self.metrics.count_request(self.version, status, time);
        let Some(mut line) = self.line.take() else {
            return;
        };
        line.entry.status.get_or_insert(status);
        if line.writer.shows_phases() {
            line.phases(time);
        }
        match self.fields {
            Some(fields) => line.writer.write(&fields.connection, line.entry, time),
            None => line.writer.write(&Connection::default(), line.entry, time),
        }
    }
}

impl Client for LoggedClient<'_> {
    fn respond(&mut self, response: Response) {
        if !response.is_interim() {
            self.status = Some(response.status);
            self.drops_data = response.status != 101 && !response.has_body(self.drops_data);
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
}

impl Channel for LoggedClient<'_> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        read_size_hint: usize,
    ) -> Poll<Result<Piece, Error>> {
        let piece = ready!(self.client.poll_receive(cx, read_size_hint))?;
        let len = piece.data.len() as u64;
        self.metrics.add(Event::ByteReceived, len);
        if let Some(line) = &mut self.line {
            line.entry.received += len;
            if piece.end.is_some() && line.entry.time(Timing::Request).is_none() {
                self.mark(Timing::Request);
            }
        }
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, piece: Piece) {
        if !self.drops_data {
            let len = piece.data.len() as u64;
            self.metrics.add(Event::ByteSent, len);
            if let Some(line) = &mut self.line {
                line.entry.sent += len;
            }
        }
        self.is_ending = piece.end.is_some();
        self.client.send(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.client.poll_flush(cx))?;
        if std::mem::take(&mut self.is_ending)
            && let Some(line) = &mut self.line
        {
            line.entry.set_complete();
        }
        Poll::Ready(Ok(()))
    }

    fn read_size_hint(&self) -> usize {
        self.client.read_size_hint()
    }
}
