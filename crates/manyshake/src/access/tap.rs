//! A client with a tap on it: whatever answers its request is counted and logged here.

use super::{Caller, Pen};
use crate::metrics::Event;
use crate::web::client_address;
use crate::worker::Worker;
use manyshake_accesslog::{Connection, Entry, Slot, Timing};
use manyshake_http::{
    Channel, Client, Error, Length, Method, Piece, Presence, Refused, Request, Response, Version,
};
use std::fmt::Display;
use std::io::{Cursor, Write};
use std::net::IpAddr;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

/// nginx's status for a request that ended before it was answered.
const UNANSWERED: u16 = 499;

/// The request is counted when this is dropped, however its task ends.
pub struct Tap<'a> {
    client: &'a mut dyn Client,
    worker: &'a Worker,
    caller: Option<&'a Caller>,
    began: Instant,
    version: Version,
    status: Option<u16>,
    /// No data that it is sent will leave.
    drops_data: bool,
    /// The response's last piece is queued, and has yet to be flushed.
    is_ending: bool,
    note: Option<Note>,
}

/// What only the access log needs.
struct Note {
    pen: Rc<Pen>,
    entry: Box<Entry>,
}

impl<'a> Tap<'a> {
    /// `source` is the other end of the connection.
    pub fn new(
        worker: &'a Worker,
        caller: Option<&'a Caller>,
        source: IpAddr,
        request: &Request,
        client: &'a mut dyn Client,
    ) -> Self {
        let mut tap = Self::begin(worker, caller, request.version, client);
        tap.drops_data = request.method == Method::HEAD;
        if let Some(note) = &mut tap.note {
            let behind = client_address(source, &request.fields, &worker.server().trusted_proxies);
            match behind.filter(|&behind| behind != source) {
                Some(behind) => add_shown(&mut note.entry, Slot::CLIENT, behind),
                None => note.source(caller, source),
            }
            note.request(request);
        }
        if !request.has_body() {
            tap.mark(Timing::Request);
        }
        tap
    }

    /// Answers a request that its protocol's server has refused.
    pub async fn refuse(
        worker: &'a Worker,
        caller: Option<&'a Caller>,
        source: IpAddr,
        refused: Refused,
        client: &'a mut dyn Client,
    ) {
        let mut tap = Self::begin(worker, caller, refused.version, client);
        if let Some(note) = &mut tap.note {
            note.source(caller, source);
            note.entry
                .add(Slot::PROTOCOL, refused.version.name().as_bytes());
            if !refused.line.is_empty() {
                note.entry.add(Slot::LINE, &refused.line);
            }
        }
        <dyn Client>::reply(&mut tap, Response::plain(refused.status, None)).await;
    }

    fn begin(
        worker: &'a Worker,
        caller: Option<&'a Caller>,
        version: Version,
        client: &'a mut dyn Client,
    ) -> Self {
        let now = Instant::now();
        let began = client.head_began().unwrap_or(now);
        let note = worker.pen().map(|pen| {
            let mut entry = pen.entry();
            if pen.shows_phases {
                entry.set_time(Timing::Head, now - began);
                caller.inspect(|caller| entry.set_time(Timing::Connect, began - caller.accepted));
            }
            Note { pen, entry }
        });
        Self {
            client,
            worker,
            caller,
            began,
            version,
            status: None,
            drops_data: false,
            is_ending: false,
            note,
        }
    }

    /// The site at `position` answers, and not that of the connection.
    pub fn note_site(&mut self, position: usize) {
        if let Some(Note { pen, entry }) = &mut self.note
            && let Some(Some(name)) = pen.log.site_names.get(position)
        {
            entry.set(Slot::SITE, name.as_bytes());
        }
    }

    /// Has the log show `status` in place of the response's, to say why that was cut.
    pub fn note_cut(&mut self, status: u16) {
        if let Some(note) = &mut self.note {
            note.entry.status = Some(status);
        }
    }

    /// Notes the time from the beginning until now, if the log shows such times.
    fn mark(&mut self, timing: Timing) {
        if let Some(note) = self.note.as_mut().filter(|note| note.pen.shows_phases) {
            note.entry.set_time(timing, self.began.elapsed());
        }
    }
}

impl Note {
    fn source(&mut self, caller: Option<&Caller>, source: IpAddr) {
        match caller {
            Some(caller) => self.entry.add(Slot::CLIENT, caller.address.as_bytes()),
            None => add_shown(&mut self.entry, Slot::CLIENT, source),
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
        for &(slot, ref name) in self.pen.format().request_fields() {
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
        for &(slot, ref name) in self.pen.format().response_fields() {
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

impl Drop for Tap<'_> {
    fn drop(&mut self) {
        let (status, time) = (self.status.unwrap_or(UNANSWERED), self.began.elapsed());
        self.worker
            .metrics
            .count_request(self.version, status, time);
        let Some(mut note) = self.note.take() else {
            return;
        };
        note.entry.status.get_or_insert(status);
        if note.pen.shows_phases {
            note.phases(time);
        }
        match self.caller {
            Some(caller) => note.pen.write(&caller.connection, note.entry, time),
            None => note.pen.write(&Connection::default(), note.entry, time),
        }
    }
}

impl Client for Tap<'_> {
    fn respond(&mut self, response: Response) {
        if !response.is_interim() {
            self.status = Some(response.status);
            self.drops_data = response.status != 101 && !response.has_body(self.drops_data);
            self.mark(Timing::Response);
            if let Some(note) = &mut self.note {
                note.response(&response);
            }
        }
        self.client.respond(response);
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> Presence {
        self.client.presence(cx)
    }

    fn note_user(&mut self, name: &[u8]) {
        if let Some(note) = &mut self.note {
            note.entry.set(Slot::USER, name);
        }
    }
}

impl Channel for Tap<'_> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        appetite: usize,
    ) -> Poll<Result<Piece, Error>> {
        let piece = ready!(self.client.poll_receive(cx, appetite))?;
        let len = piece.data.len() as u64;
        self.worker.metrics.add(Event::ByteReceived, len);
        if let Some(note) = &mut self.note {
            note.entry.received += len;
            if piece.end.is_some() && note.entry.time(Timing::Request).is_none() {
                self.mark(Timing::Request);
            }
        }
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, piece: Piece) {
        if !self.drops_data {
            let len = piece.data.len() as u64;
            self.worker.metrics.add(Event::ByteSent, len);
            if let Some(note) = &mut self.note {
                note.entry.sent += len;
            }
        }
        self.is_ending = piece.end.is_some();
        self.client.send(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.client.poll_flush(cx))?;
        if std::mem::take(&mut self.is_ending)
            && let Some(note) = &mut self.note
        {
            note.entry.set_complete();
        }
        Poll::Ready(Ok(()))
    }

    fn appetite(&self) -> usize {
        self.client.appetite()
    }
}
