//! Runs a format's steps.

use crate::cursor::Cursor;
use crate::escape::specials;
use crate::format::{Step, Style};
use crate::specifier::{Fact, Moment, Number, Source};
use crate::{Connection, Entry, Escape, Format, Slot, Timing};
use manyshake_os::clock::local_time;
use std::ffi::CStr;
use std::sync::Arc;
use std::time::Duration;

/// The room for one time that `strftime` writes.
pub(crate) const LONGEST_TIME: usize = 256;

/// Whole lines in one format.
pub struct Lines {
    format: Arc<Format>,
    /// The lines take its first `len` bytes.
    room: Vec<u8>,
    len: usize,
    clocks: Vec<Clock>,
    /// Where the rare value that needs it is escaped.
    escaped: Vec<u8>,
}

/// The text of the second that was last asked for.
#[derive(Clone, Default)]
struct Clock {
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
            clocks: vec![Clock::default(); format.arguments.clocks.len()],
            format,
        }
    }

    /// Appends the line for `entry`.
    pub fn push(&mut self, connection: &Connection, entry: &Entry) {
        loop {
            let mut line = Line {
                format: &self.format,
                out: Cursor {
                    room: &mut self.room,
                    at: self.len,
                },
                clocks: &mut self.clocks,
                escaped: &mut self.escaped,
                connection,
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

struct Line<'a> {
    format: &'a Format,
    out: Cursor<'a>,
    escaped: &'a mut Vec<u8>,
    clocks: &'a mut [Clock],
    connection: &'a Connection,
    entry: &'a Entry,
}

impl<'a> Line<'a> {
    #[inline(always)]
    fn run(&mut self, step: &Step) {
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
    fn value(&mut self, source: &Source) -> Option<()> {
        match *source {
            Source::Nothing => {}
            Source::Missing => return None,
            Source::Slot(slot) => self.text(self.entry.get(slot)?),
            Source::Fact(fact) => self.text(self.fact(fact)?),
            Source::Time(moment, clock) => self.time(moment, clock),
            Source::Number(number) => self.out.number(self.number(number)?),
            Source::ReceivedIfRelay if !self.entry.is_relay => {}
            Source::ReceivedIfRelay => {
                self.out.block(b" ", 1);
                self.out.number(self.entry.received);
            }
            Source::Fraction(moment, digits) => {
                let fraction = self.at(moment).subsec_micros() / 10u32.pow(6 - digits);
                self.out.digits(fraction.into(), digits);
            }
            Source::Seconds(timing) => {
                let micros = self.entry.micros[timing as usize]?;
                self.out.number(micros / 1_000_000);
                self.out.block(b".", 1);
                self.out.digits(micros, 6);
            }
        }
        Some(())
    }

    #[inline(always)]
    fn fact(&self, fact: Fact) -> Option<&'a [u8]> {
        let (connection, tls) = (self.connection, self.connection.tls.as_ref());
        let server_name = || tls?.server_name.as_deref();
        let text = match (fact, self.entry.get(Slot::HOST)) {
            (Fact::Host, Some(host)) => return Some(host),
            (Fact::Host, None) => server_name().or(connection.site.as_deref())?,
            (Fact::Site, _) => match self.entry.get(Slot::SITE) {
                Some(site) => return Some(site),
                None => connection.site.as_deref()?,
            },
            (Fact::LocalAddress, _) => connection.local_address.as_deref()?,
            (Fact::TlsVersion, _) => tls?.version,
            (Fact::Suite, _) => tls?.suite,
            (Fact::SessionId, _) => &tls?.session_id,
            (Fact::ServerName, _) => server_name()?,
        };
        Some(text.as_bytes())
    }

    #[inline(always)]
    fn number(&self, number: Number) -> Option<u64> {
        let (entry, connection) = (self.entry, self.connection);
        Some(match number {
            Number::LocalPort => connection.local_port?.into(),
            Number::RemotePort => connection.remote_port?.into(),
            Number::Status => entry.status?.into(),
            Number::SentIfAny if entry.sent == 0 && self.format.escape == Escape::Apache => {
                return None;
            }
            Number::Sent | Number::SentIfAny => entry.sent,
            Number::Received => entry.received,
            Number::Resumed => connection.tls.as_ref()?.resumed.into(),
            Number::Bits => connection.tls.as_ref()?.bits.into(),
            Number::SinceEpoch(moment, unit) => self.at(moment).as_micros() as u64 / unit,
            Number::Elapsed(unit) => entry.micros[Timing::Total as usize]? / unit,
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
    fn time(&mut self, moment: Moment, position: usize) {
        let (second, format) = (self.at(moment).as_secs(), self.format);
        let clock = &mut self.clocks[position];
        if clock.second != Some(second) {
            clock.set(second, &format.arguments.clocks[position], format.escape);
        }
        self.out.text(&clock.text, |_| 0);
    }

    #[inline(always)]
    fn at(&self, moment: Moment) -> Duration {
        let (began, total) = (self.entry.began, self.entry.micros[Timing::Total as usize]);
        match moment {
            Moment::Begin => began,
            Moment::End => began.saturating_add(Duration::from_micros(total.unwrap_or(0))),
        }
    }
}

impl Clock {
    #[cold]
    fn set(&mut self, second: u64, format: &CStr, escape: Escape) {
        let mut room = [0; LONGEST_TIME];
        self.second = Some(second);
        self.text.clear();
        escape.append(local_time(format, second, &mut room), &mut self.text);
    }
}
