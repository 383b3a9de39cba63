//! Runs a format's steps.

use crate::cursor::Cursor;
use crate::escape::specials;
use crate::format::{FormatStep, Style};
use crate::specifier::{ConnectionField, LONGEST_TIME, NumberField, TimeField, ValueSource};
use crate::{Connection, Entry, Escape, Format, Labels, Slot, Timing};
use manyshake_os::clock::local_time;
use std::ffi::CStr;
use std::sync::Arc;
use std::time::Duration;

/// Whole lines in one format.
pub struct Lines {
    format: Arc<Format>,
    /// The lines take its first `len` bytes.
    room: Vec<u8>,
    len: usize,
    clocks: Vec<TimeCache>,
    /// Where the rare value that needs it is escaped.
    escaped: Vec<u8>,
}

/// The text of the second that was last asked for.
#[derive(Clone, Default)]
struct TimeCache {
    second: Option<u64>,
    text: Vec<u8>,
}

impl Lines {
    /// None yet.
    pub fn new(format: Arc<Format>) -> Self {
        Self {
            room: Vec::new(),
            len: 0,
            escaped: Vec::new(),
            clocks: vec![TimeCache::default(); format.arguments.clocks.len()],
            format,
        }
    }

    /// Appends the line for `entry`.
    pub fn push(&mut self, connection: &Connection, labels: &Labels<'_>, entry: &Entry) {
        loop {
            let mut line = LineWriter {
                format: &self.format,
                out: Cursor {
                    room: &mut self.room,
                    at: self.len,
                },
                clocks: &mut self.clocks,
                escaped: &mut self.escaped,
                connection,
                labels,
                entry,
            };
            for step in &self.format.steps {
                line.run(step);
            }
            let (end, needed) = (line.out.at, line.out.needed());
            if needed <= self.room.len() {
                return self.len = end;
            }
            self.room.resize(needed.next_power_of_two(), 0);
        }
    }

    /// All that has been appended.
    pub fn as_bytes(&self) -> &[u8] {
        &self.room[..self.len]
    }

    /// Forgets the lines, and keeps their memory.
    pub fn clear(&mut self) {
        self.len = 0;
    }
}

struct LineWriter<'a> {
    format: &'a Format,
    out: Cursor<'a>,
    escaped: &'a mut Vec<u8>,
    clocks: &'a mut [TimeCache],
    connection: &'a Connection,
    labels: &'a Labels<'a>,
    entry: &'a Entry,
}

impl<'a> LineWriter<'a> {
    #[inline(always)]
    fn run(&mut self, step: &FormatStep) {
        self.out.block(&step.text, step.text_len);
        let (start, is_quoted) = (self.out.at, step.style == Style::Quoted);
        if is_quoted {
            self.out.block(b"\"", 1);
        }
        match self.value(&step.source) {
            Some(()) if is_quoted => self.out.block(b"\"", 1),
            Some(()) => {}
            None if step.style == Style::Text => self.out.block(b"-", 1),
            None => {
                self.out.at = start;
                self.out.block(b"null", 4);
            }
        }
    }

    /// Appends the value, unless it is missing.
    #[inline(always)]
    fn value(&mut self, source: &ValueSource) -> Option<()> {
        match *source {
            ValueSource::Nothing => {}
            ValueSource::Missing => return None,
            ValueSource::Slot(slot) => self.text(self.entry.get(slot)?),
            ValueSource::Route => self.text(self.labels.route?.as_bytes()),
            ValueSource::Backend => self.text(self.labels.backend?.as_bytes()),
            ValueSource::Error => self.text(self.labels.error?.as_bytes()),
            ValueSource::RequestId => self.out.block(self.labels.request_id.as_ref()?, 32),
            ValueSource::Connection(fact) => self.text(self.fact(fact)?),
            ValueSource::Time(moment, clock) => self.time(moment, clock),
            ValueSource::Number(number) => self.out.number(self.number(number)?),
            ValueSource::ReceivedIfRelay if !self.entry.is_relay => {}
            ValueSource::ReceivedIfRelay => {
                self.out.block(b" ", 1);
                self.out.number(self.entry.received);
            }
            ValueSource::Fraction(moment, digits) => {
                let fraction = self.at(moment).subsec_micros() / 10u32.pow(6 - digits);
                self.out.digits(fraction.into(), digits);
            }
            ValueSource::Seconds(timing) => {
                let micros = self.entry.micros[timing as usize]?;
                self.out.number(micros / 1_000_000);
                self.out.block(b".", 1);
                self.out.digits(micros, 6);
            }
        }
        Some(())
    }

    #[inline(always)]
    fn fact(&self, fact: ConnectionField) -> Option<&'a [u8]> {
        let (connection, tls) = (self.connection, self.connection.tls.as_ref());
        let server_name = || tls?.server_name.as_deref();
        let text = match (fact, self.entry.get(Slot::HOST)) {
            (ConnectionField::Host, Some(host)) => return Some(host),
            (ConnectionField::Host, None) => server_name().or(connection.site.as_deref())?,
            (ConnectionField::Site, _) => self.labels.site.or(connection.site.as_deref())?,
            (ConnectionField::LocalAddress, _) => connection.local_address.as_deref()?,
            (ConnectionField::TlsVersion, _) => tls?.version,
            (ConnectionField::Suite, _) => tls?.suite,
            (ConnectionField::SessionId, _) => &tls?.session_id,
            (ConnectionField::ServerName, _) => server_name()?,
        };
        Some(text.as_bytes())
    }

    #[inline(always)]
    fn number(&self, number: NumberField) -> Option<u64> {
        let (entry, connection) = (self.entry, self.connection);
        Some(match number {
            NumberField::LocalPort => connection.local_port?.into(),
            NumberField::RemotePort => connection.remote_port?.into(),
            NumberField::Status => entry.status?.into(),
            NumberField::BackendStatus => entry.backend_status?.into(),
            NumberField::Tries => entry.tries.into(),
            NumberField::SentIfAny if entry.sent == 0 && self.format.escape == Escape::Apache => {
                return None;
            }
            NumberField::Sent | NumberField::SentIfAny => entry.sent,
            NumberField::Received => entry.received,
            NumberField::Resumed => connection.tls.as_ref()?.resumed.into(),
            NumberField::Bits => connection.tls.as_ref()?.bits.into(),
            NumberField::SinceEpoch(moment, unit) => self.at(moment).as_micros() as u64 / unit,
            NumberField::Elapsed(unit) => entry.micros[Timing::Total as usize]? / unit,
        })
    }

    #[inline(always)]
    fn text(&mut self, text: &[u8]) {
        let start = self.out.at;
        if self.out.text(text, specials) != 0 {
            self.escaped.clear();
            self.format.escape.append(text, self.escaped);
            self.out.at = start;
            self.out.text(self.escaped, |_| 0);
        }
    }

    #[inline(always)]
    fn time(&mut self, moment: TimeField, position: usize) {
        let (second, format) = (self.at(moment).as_secs(), self.format);
        let clock = &mut self.clocks[position];
        if clock.second != Some(second) {
            clock.set(second, &format.arguments.clocks[position], format.escape);
        }
        self.out.text(&clock.text, |_| 0);
    }

    #[inline(always)]
    fn at(&self, moment: TimeField) -> Duration {
        let (began, total) = (self.entry.began, self.entry.micros[Timing::Total as usize]);
        match moment {
            TimeField::Begin => began,
            TimeField::End => began.saturating_add(Duration::from_micros(total.unwrap_or(0))),
        }
    }
}

impl TimeCache {
    #[cold]
    fn set(&mut self, second: u64, format: &CStr, escape: Escape) {
        let mut room = [0; LONGEST_TIME];
        self.second = Some(second);
        self.text.clear();
        escape.append(local_time(format, second, &mut room), &mut self.text);
    }
}
