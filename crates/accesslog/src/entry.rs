//! What a line is made from.

use crate::Format;
use std::ops::Range;
use std::time::Duration;

/// The most memory for text that an entry keeps from one use to the next.
const KEPT_LEN: usize = 4 << 10;

/// What all requests on a connection have in common.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct Connection {
    pub local_address: Option<Box<str>>,
    pub local_port: Option<u16>,
    pub remote_port: Option<u16>,
    /// The site's first name.
    pub site: Option<Box<str>>,
    pub tls: Option<Tls>,
}

/// The names of what has served a request. They outlast it, and so are not copied into its entry.
#[derive(Debug, Default)]
pub struct Labels<'a> {
    /// The first name of the site that answers, unless that is the connection's.
    pub site: Option<&'a str>,
    /// Its route's host, path and conditions.
    pub route: Option<&'a str>,
    /// The address that was tried last.
    pub backend: Option<&'a str>,
    /// The cause of an error that we made.
    pub error: Option<&'a str>,
    /// Needs no escape.
    pub request_id: Option<[u8; 32]>,
}

/// What a handshake agreed on.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Tls {
    pub version: &'static str,
    pub suite: &'static str,
    pub bits: u16,
    pub resumed: bool,
    pub session_id: Box<str>,
    pub server_name: Option<Box<str>>,
}

/// A place for one text in an [`Entry`]. A [`Format`] has more, for the headers that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub(crate) usize);

impl Slot {
    /// The client's address.
    pub const CLIENT: Self = Self(0);
    /// Who has given a right password.
    pub const USER: Self = Self(1);
    /// The host name that the client asked for.
    pub const HOST: Self = Self(2);
    /// The request line.
    pub const LINE: Self = Self(3);
    /// Such as `HTTP/1.1`.
    pub const PROTOCOL: Self = Self(4);
    pub(crate) const METHOD: Self = Self(5);
    pub(crate) const PATH: Self = Self(6);
    pub(crate) const QUERY: Self = Self(7);
    /// That of a valid `traceparent`.
    pub const TRACE_ID: Self = Self(8);
    pub(crate) const COMPLETION: Self = Self(9);
    pub(crate) const FIRST_FOR_FIELDS: usize = 10;
}

/// A span of time in a request's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// From the accept to the request's first byte.
    Connect,
    /// Receiving its head.
    Head,
    /// Receiving its body.
    Body,
    /// Receiving both.
    Request,
    /// From then to the head of the response.
    Process,
    /// Sending the response.
    Response,
    /// From the first try at a backend until a connection was at hand.
    BackendConnect,
    /// From then too, to the head of the backend's response.
    BackendFirstByte,
    /// From then too, to its end.
    BackendTotal,
    /// From the first byte of the request to the last of the response.
    Total,
}

/// What is known of one request, or of one connection whose bytes were passed through.
#[derive(Debug, Default)]
pub struct Entry {
    /// When it began, since the Unix epoch.
    pub began: Duration,
    /// The status of its response.
    pub status: Option<u16>,
    /// The bytes of the request's body that were read.
    pub received: u64,
    /// The bytes of the response's body that were sent.
    pub sent: u64,
    /// The status that the backend gave.
    pub backend_status: Option<u16>,
    /// How often a backend was tried.
    pub tries: u16,
    pub(crate) is_relay: bool,
    pub(crate) micros: [Option<u64>; Timing::Total as usize + 1],
    text: Vec<u8>,
    /// Where each slot's value lies in `text`.
    slots: Vec<Option<Range<usize>>>,
}

impl Entry {
    /// Forgets all, and keeps its memory. Only after this can it be filled in for `format`.
    pub fn clear(&mut self, format: &Format) {
        (self.began, self.status, self.is_relay, self.micros) = Default::default();
        (self.received, self.sent, self.backend_status, self.tries) = Default::default();
        self.text.clear();
        self.text.shrink_to(KEPT_LEN);
        self.slots.clear();
        self.slots.resize(format.slots(), None);
    }

    /// Notes the request line and its parts.
    pub fn set_request(&mut self, method: &str, target: &str, protocol: &str) {
        let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
        let start = self.text.len();
        self.set(Slot::METHOD, method.as_bytes());
        self.text.push(b' ');
        self.set(Slot::PATH, path.as_bytes());
        self.set(Slot::QUERY, query.as_bytes());
        self.text.push(b' ');
        self.set(Slot::PROTOCOL, protocol.as_bytes());
        self.slots[Slot::LINE.0] = Some(start..self.text.len());
    }

    /// Makes it the entry of a connection whose bytes were passed through to `site`.
    pub fn set_relay(&mut self, site: Option<&str>) {
        let start = self.text.len();
        self.is_relay = true;
        self.set(Slot::PROTOCOL, b"TCP");
        self.text.push(b' ');
        self.text.extend(site.unwrap_or("-").as_bytes());
        self.slots[Slot::LINE.0] = Some(start..self.text.len());
    }

    /// Notes that nothing was cut short.
    pub fn set_complete(&mut self) {
        self.set(Slot::COMPLETION, b"OK");
    }

    /// Gives `slot` a value.
    #[inline]
    pub fn set(&mut self, slot: Slot, value: &[u8]) {
        let start = self.text.len();
        self.text.extend_from_slice(value);
        self.slots[slot.0] = Some(start..self.text.len());
    }

    /// Like [`Self::set`], but several in a row make a list, as the lines of a header do.
    pub fn add(&mut self, slot: Slot, value: &[u8]) {
        match &mut self.slots[slot.0] {
            Some(earlier) if earlier.end == self.text.len() => {
                self.text.extend_from_slice(b", ");
                self.text.extend_from_slice(value);
                earlier.end = self.text.len();
            }
            _ => self.set(slot, value),
        }
    }

    /// Notes how long something took.
    pub fn set_time(&mut self, timing: Timing, time: Duration) {
        self.micros[timing as usize] = Some(time.as_micros() as u64);
    }

    /// What [`Self::set_time`] was given, in whole microseconds.
    pub fn time(&self, timing: Timing) -> Option<Duration> {
        self.micros[timing as usize].map(Duration::from_micros)
    }

    #[inline]
    pub(crate) fn get(&self, slot: Slot) -> Option<&[u8]> {
        self.text.get(self.slots.get(slot.0)?.clone()?)
    }
}
