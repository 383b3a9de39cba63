//! What each specifier stands for. The names are Apache's and H2O's.

use crate::lines::LONGEST_TIME;
use crate::{FormatError, Slot, Timing};
use manyshake_os::clock::local_time;
use std::ffi::CString;

const SECOND: u64 = 1_000_000;

/// Where a step finds its value.
#[derive(Clone, Copy, Debug, PartialEq)]
// A tag of its own is quicker to branch on than one packed among the payloads.
#[repr(u8)]
pub(crate) enum Source {
    Nothing,
    Missing,
    Slot(Slot),
    Fact(Fact),
    /// With the position of its format among the clocks.
    Time(Moment, usize),
    Number(Number),
    /// A space and a number, which the combined format has only for a relay.
    ReceivedIfRelay,
    /// Of a second, with so many digits.
    Fraction(Moment, u32),
    Seconds(Timing),
}

/// A text that the connection has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fact {
    /// Unless the request has one.
    Host,
    Site,
    LocalAddress,
    TlsVersion,
    Suite,
    SessionId,
    ServerName,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    LocalPort,
    RemotePort,
    Status,
    Sent,
    SentIfAny,
    Received,
    Resumed,
    Bits,
    /// In units of so many microseconds.
    SinceEpoch(Moment, u64),
    /// Likewise.
    Elapsed(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Moment {
    Begin,
    End,
}

const EXTENSIONS: [(&str, Source); 14] = [
    ("ssl.protocol-version", Source::Fact(Fact::TlsVersion)),
    ("ssl.cipher", Source::Fact(Fact::Suite)),
    ("ssl.cipher-bits", Source::Number(Number::Bits)),
    ("ssl.session-reused", Source::Number(Number::Resumed)),
    ("ssl.session-id", Source::Fact(Fact::SessionId)),
    ("ssl.server-name", Source::Fact(Fact::ServerName)),
    ("connect-time", Source::Seconds(Timing::Connect)),
    ("request-header-time", Source::Seconds(Timing::Head)),
    ("request-body-time", Source::Seconds(Timing::Body)),
    ("request-total-time", Source::Seconds(Timing::Request)),
    ("process-time", Source::Seconds(Timing::Process)),
    ("response-time", Source::Seconds(Timing::Response)),
    ("duration", Source::Seconds(Timing::Total)),
    ("request-completion", Source::Slot(Slot::COMPLETION)),
];

impl Source {
    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Slot(_) | Self::Fact(_) | Self::Time(..))
    }
}

/// The arguments of a format's specifiers, which its sources refer to by position.
#[derive(Debug, Default)]
pub(crate) struct Arguments {
    pub(crate) request_fields: Vec<(Slot, String)>,
    pub(crate) response_fields: Vec<(Slot, String)>,
    /// Formats for `strftime`.
    pub(crate) clocks: Vec<CString>,
}

impl Arguments {
    pub(crate) fn slots(&self) -> usize {
        Slot::FIRST_FOR_FIELDS + self.request_fields.len() + self.response_fields.len()
    }

    /// Takes one specifier from `rest`, which starts at its `%`.
    pub(crate) fn take(&mut self, rest: &mut &str) -> Result<Source, FormatError> {
        let whole = *rest;
        let after_percent = &whole[1..];
        // There are no internal redirects, so the first request is the last.
        let bare = after_percent
            .strip_prefix(['<', '>'])
            .unwrap_or(after_percent);
        let (argument, after) = match bare.strip_prefix('{') {
            Some(inner) => {
                let (argument, after) = inner.split_once('}').ok_or(FormatError::Unclosed)?;
                (Some(argument), after)
            }
            None => (None, bare),
        };
        let mut after = after.chars();
        let letter = after.next().ok_or(FormatError::Unfinished)?;
        *rest = after.as_str();
        self.source(argument, letter).map_err(|advice| {
            FormatError::Specifier(whole[..whole.len() - rest.len()].into(), advice)
        })
    }

    fn source(&mut self, argument: Option<&str>, letter: char) -> Result<Source, String> {
        Ok(match (argument, letter) {
            (None, 'h' | 'a') => Source::Slot(Slot::CLIENT),
            (None, 'A') => Source::Fact(Fact::LocalAddress),
            (None | Some("local" | "canonical"), 'p') => Source::Number(Number::LocalPort),
            (Some("remote"), 'p') => Source::Number(Number::RemotePort),
            (None, 'l') => Source::Missing,
            (None, 'u') => Source::Slot(Slot::USER),
            (None, 'r') => Source::Slot(Slot::LINE),
            (None, 'm') => Source::Slot(Slot::METHOD),
            (None, 'U') => Source::Slot(Slot::PATH),
            (None, 'q') => Source::Slot(Slot::QUERY),
            (None, 'H') => Source::Slot(Slot::PROTOCOL),
            (None, 's') => Source::Number(Number::Status),
            (None, 'b') => Source::Number(Number::SentIfAny),
            (None, 'B' | 'O') => Source::Number(Number::Sent),
            (None, 'I') => Source::Number(Number::Received),
            (None, 'D') | (Some("us"), 'T') => Source::Number(Number::Elapsed(1)),
            (Some("ms"), 'T') => Source::Number(Number::Elapsed(1000)),
            (None | Some("s"), 'T') => Source::Number(Number::Elapsed(SECOND)),
            (None, 'v') => Source::Fact(Fact::Site),
            (None, 'V') => Source::Fact(Fact::Host),
            (_, 't') => self.time(argument.unwrap_or_default())?,
            (Some(name), 'i' | 'o') => Source::Slot(self.field(name, letter == 'i')?),
            (Some(name), 'x') => extension(name)?,
            (None, 'i' | 'o' | 'x') => {
                return Err(format!("give it a name, as in %{{NAME}}{letter}"));
            }
            (Some(_), 'p') => return Err("write %{local}p or %{remote}p".into()),
            (Some(_), 'T') => return Err("write %{s}T, %{ms}T or %{us}T".into()),
            _ => return Err("there is no such specifier; write %% for a percent sign".into()),
        })
    }

    fn time(&mut self, argument: &str) -> Result<Source, String> {
        let (moment, format) = match argument.split_once(':').unwrap_or((argument, "")) {
            ("begin", format) => (Moment::Begin, format),
            ("end", format) => (Moment::End, format),
            _ => (Moment::Begin, argument),
        };
        let format = match format {
            "sec" => return Ok(Source::Number(Number::SinceEpoch(moment, SECOND))),
            "msec" => return Ok(Source::Number(Number::SinceEpoch(moment, 1000))),
            "usec" => return Ok(Source::Number(Number::SinceEpoch(moment, 1))),
            "msec_frac" => return Ok(Source::Fraction(moment, 3)),
            "usec_frac" => return Ok(Source::Fraction(moment, 6)),
            "" => "[%d/%b/%Y:%H:%M:%S %z]",
            format => format,
        };
        // Half the room, since the names of days and months differ in length.
        let fits = |format: &CString| !local_time(format, 0, &mut [0; LONGEST_TIME / 2]).is_empty();
        let format = CString::new(format).ok().filter(fits);
        self.clocks.push(format.ok_or("that time is too long")?);
        Ok(Source::Time(moment, self.clocks.len() - 1))
    }

    fn field(&mut self, name: &str, is_in_request: bool) -> Result<Slot, String> {
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_token) {
            return Err("that is not the name of a header".into());
        }
        let slot = Slot(self.slots());
        let fields = match is_in_request {
            true => &mut self.request_fields,
            false => &mut self.response_fields,
        };
        fields.push((slot, name.to_ascii_lowercase()));
        Ok(slot)
    }
}

fn extension(name: &str) -> Result<Source, String> {
    let found = EXTENSIONS.iter().find(|(its_name, _)| *its_name == name);
    let names = || EXTENSIONS.map(|(name, _)| name).join(", ");
    found
        .map(|&(_, source)| source)
        .ok_or_else(|| format!("the names are {}", names()))
}
