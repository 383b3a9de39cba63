//! Runs a format's steps.

use crate::format::{Step, Style};
use crate::specifier::{Moment, Source};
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
    bytes: Vec<u8>,
    clocks: Vec<Clock>,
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
            bytes: Vec::new(),
            clocks: vec![Clock::default(); format.arguments.clocks.len()],
            format,
        }
    }

    /// Appends the line for `entry`.
    pub fn push(&mut self, connection: &Connection, entry: &Entry) {
        let mut line = Line {
            format: &self.format,
            out: &mut self.bytes,
            clocks: &mut self.clocks,
            connection,
            entry,
        };
        for step in &self.format.steps {
            line.run(step);
        }
    }

    /// All that has been appended.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Forgets the lines, and keeps their memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
    }
}

struct Line<'a> {
    format: &'a Format,
    out: &'a mut Vec<u8>,
    clocks: &'a mut [Clock],
    connection: &'a Connection,
    entry: &'a Entry,
}

impl Line<'_> {
    #[inline]
    fn run(&mut self, step: &Step) {
        // A copy of fixed size is two instructions, and any other a call.
        let end = self.out.len() + step.text_len;
        self.out.extend_from_slice(&step.text);
        self.out.truncate(end);

        let is_quoted = step.style == Style::Quoted;
        if is_quoted {
            self.out.push(b'"');
        }
        match self.value(step.source) {
            Some(()) if is_quoted => self.out.push(b'"'),
            Some(()) => {}
            None if step.style == Style::Text => self.out.push(b'-'),
            None => {
                self.out.truncate(end);
                self.out.extend_from_slice(b"null");
            }
        }
    }

    /// Appends the value, unless it is missing.
    #[inline]
    fn value(&mut self, source: Source) -> Option<()> {
        let (entry, connection, tls) = (self.entry, self.connection, self.connection.tls.as_ref());
        match source {
            Source::Nothing => {}
            Source::Missing => return None,
            Source::Slot(slot) => self.text(entry.get(slot)?),
            Source::Host => {
                let name = tls.and_then(|tls| tls.server_name.as_deref());
                let name = name.or(connection.site.as_deref()).map(str::as_bytes);
                self.text(entry.get(Slot::HOST).or(name)?);
            }
            Source::Site => self.text(connection.site.as_ref()?.as_bytes()),
            Source::LocalAddress => self.text(connection.local_address.as_ref()?.as_bytes()),
            Source::TlsVersion => self.text(tls?.version.as_bytes()),
            Source::Suite => self.text(tls?.suite.as_bytes()),
            Source::SessionId => self.text(tls?.session_id.as_bytes()),
            Source::ServerName => self.text(tls?.server_name.as_ref()?.as_bytes()),
            Source::Time(moment, clock) => self.time(moment, clock),
            Source::LocalPort => self.number(connection.local_port?.into()),
            Source::RemotePort => self.number(connection.remote_port?.into()),
            Source::Status => self.number(entry.status?.into()),
            Source::SentIfAny if entry.sent == 0 && self.format.escape == Escape::Apache => {
                return None;
            }
            Source::Sent | Source::SentIfAny => self.number(entry.sent),
            Source::Received => self.number(entry.received),
            Source::ReceivedIfRelay if !entry.is_relay => {}
            Source::ReceivedIfRelay => {
                self.out.push(b' ');
                self.number(entry.received);
            }
            Source::Resumed => self.number(tls?.resumed.into()),
            Source::Bits => self.number(tls?.bits.into()),
            Source::SinceEpoch(moment, unit) => {
                self.number(self.at(moment).as_micros() as u64 / unit)
            }
            Source::Fraction(moment, digits) => {
                self.fraction(self.at(moment).subsec_micros().into(), digits)
            }
            Source::Elapsed(unit) => self.number(entry.micros[Timing::Total as usize]? / unit),
            Source::Seconds(timing) => {
                let micros = entry.micros[timing as usize]?;
                self.number(micros / 1_000_000);
                self.out.push(b'.');
                self.fraction(micros % 1_000_000, 6);
            }
        }
        Some(())
    }

    #[inline]
    fn text(&mut self, text: &[u8]) {
        self.format.escape.append(text, self.out);
    }

    #[inline]
    fn number(&mut self, number: u64) {
        let mut digits = itoa::Buffer::new();
        self.out.extend_from_slice(digits.format(number).as_bytes());
    }

    /// The first `count` of the six digits of `micros`.
    fn fraction(&mut self, micros: u64, count: u32) {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(1_000_000 + micros).as_bytes();
        self.out.extend_from_slice(&digits[1..=count as usize]);
    }

    #[inline]
    fn time(&mut self, moment: Moment, position: usize) {
        let (second, format) = (self.at(moment).as_secs(), self.format);
        let clock = &mut self.clocks[position];
        if clock.second != Some(second) {
            clock.set(second, &format.arguments.clocks[position], format.escape);
        }
        self.out.extend_from_slice(&clock.text);
    }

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
