//! What each specifier stands for. The names are Apache's and H2O's.

use crate::{FormatError, Slot, Timing};
use manyshake_os::clock::local_time;
use std::ffi::CString;

/// The room for one time that `strftime` writes.
pub(crate) const LONGEST_TIME: usize = 256;
const SECOND: u64 = 1_000_000;

/// Where a step finds its value.
#[derive(Clone, Copy, Debug, PartialEq)]
// A tag of its own is quicker to branch on than one packed among the payloads.
#[repr(u8)]
pub(crate) enum ValueSource {
    Nothing,
    Missing,
    Slot(Slot),
    Route,
    Backend,
    Error,
    RequestId,
    Connection(ConnectionField),
    /// With the position of its format among the clocks.
    Time(TimeField, usize),
    Number(NumberField),
    /// A space and a number, which the combined format has only for a relay.
    ReceivedIfRelay,
    /// Of a second, with so many digits.
    Fraction(TimeField, u32),
    Seconds(Timing),
}

/// A text that the connection has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ConnectionField {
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
pub(crate) enum NumberField {
    LocalPort,
    RemotePort,
    Status,
    BackendStatus,
    Tries,
    Sent,
    SentIfAny,
    Received,
    Resumed,
    Bits,
    /// In units of so many microseconds.
    SinceEpoch(TimeField, u64),
    /// Likewise.
    Elapsed(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TimeField {
    Begin,
    End,
}

const EXTENSIONS: [(&str, ValueSource); 24] = [
    (
        "ssl.protocol-version",
        ValueSource::Connection(ConnectionField::TlsVersion),
    ),
    (
        "ssl.cipher",
        ValueSource::Connection(ConnectionField::Suite),
    ),
    ("ssl.cipher-bits", ValueSource::Number(NumberField::Bits)),
    (
        "ssl.session-reused",
        ValueSource::Number(NumberField::Resumed),
    ),
    (
        "ssl.session-id",
        ValueSource::Connection(ConnectionField::SessionId),
    ),
    (
        "ssl.server-name",
        ValueSource::Connection(ConnectionField::ServerName),
    ),
    ("connect-time", ValueSource::Seconds(Timing::Connect)),
    ("request-header-time", ValueSource::Seconds(Timing::Head)),
    ("request-body-time", ValueSource::Seconds(Timing::Body)),
    ("request-total-time", ValueSource::Seconds(Timing::Request)),
    ("process-time", ValueSource::Seconds(Timing::Process)),
    ("response-time", ValueSource::Seconds(Timing::Response)),
    ("duration", ValueSource::Seconds(Timing::Total)),
    ("request-completion", ValueSource::Slot(Slot::COMPLETION)),
    ("request-id", ValueSource::RequestId),
    ("trace-id", ValueSource::Slot(Slot::TRACE_ID)),
    ("route", ValueSource::Route),
    ("error", ValueSource::Error),
    ("backend", ValueSource::Backend),
    (
        "backend-status",
        ValueSource::Number(NumberField::BackendStatus),
    ),
    ("backend-tries", ValueSource::Number(NumberField::Tries)),
    (
        "backend-connect-time",
        ValueSource::Seconds(Timing::BackendConnect),
    ),
    (
        "backend-first-byte-time",
        ValueSource::Seconds(Timing::BackendFirstByte),
    ),
    ("backend-time", ValueSource::Seconds(Timing::BackendTotal)),
];

impl ValueSource {
    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Slot(_) | Self::Connection(_) | Self::Time(..))
            || matches!(
                self,
                Self::Route | Self::Backend | Self::Error | Self::RequestId
            )
    }
}

/// The arguments of a format's specifiers, which its sources refer to by position.
#[derive(Debug, Default)]
pub(crate) struct SpecifierArguments {
    pub(crate) request_fields: Vec<(Slot, String)>,
    pub(crate) response_fields: Vec<(Slot, String)>,
    /// Formats for `strftime`.
    pub(crate) clocks: Vec<CString>,
}

impl SpecifierArguments {
    pub(crate) fn slots(&self) -> usize {
        Slot::FIRST_FOR_FIELDS + self.request_fields.len() + self.response_fields.len()
    }

    /// Takes one specifier from `rest`, which starts at its `%`.
    pub(crate) fn take(&mut self, rest: &mut &str) -> Result<ValueSource, FormatError> {
        let whole = *rest;
        let after_percent = &whole[1..];
        // A line has the request as it came, and the status that left.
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

    fn source(&mut self, argument: Option<&str>, letter: char) -> Result<ValueSource, String> {
        Ok(match (argument, letter) {
            (None, 'h' | 'a') => ValueSource::Slot(Slot::CLIENT),
            (None, 'A') => ValueSource::Connection(ConnectionField::LocalAddress),
            (None | Some("local" | "canonical"), 'p') => {
                ValueSource::Number(NumberField::LocalPort)
            }
            (Some("remote"), 'p') => ValueSource::Number(NumberField::RemotePort),
            (None, 'l') => ValueSource::Missing,
            (None, 'u') => ValueSource::Slot(Slot::USER),
            (None, 'r') => ValueSource::Slot(Slot::LINE),
            (None, 'm') => ValueSource::Slot(Slot::METHOD),
            (None, 'U') => ValueSource::Slot(Slot::PATH),
            (None, 'q') => ValueSource::Slot(Slot::QUERY),
            (None, 'H') => ValueSource::Slot(Slot::PROTOCOL),
            (None, 's') => ValueSource::Number(NumberField::Status),
            (None, 'b') => ValueSource::Number(NumberField::SentIfAny),
            (None, 'B' | 'O') => ValueSource::Number(NumberField::Sent),
            (None, 'I') => ValueSource::Number(NumberField::Received),
            (None, 'D') | (Some("us"), 'T') => ValueSource::Number(NumberField::Elapsed(1)),
            (Some("ms"), 'T') => ValueSource::Number(NumberField::Elapsed(1000)),
            (None | Some("s"), 'T') => ValueSource::Number(NumberField::Elapsed(SECOND)),
            (None, 'v') => ValueSource::Connection(ConnectionField::Site),
            (None, 'V') => ValueSource::Connection(ConnectionField::Host),
            (_, 't') => self.time(argument.unwrap_or_default())?,
            (Some(name), 'i' | 'o') => ValueSource::Slot(self.field(name, letter == 'i')?),
            (Some(name), 'x') => extension(name)?,
            (None, 'i' | 'o' | 'x') => {
                return Err(format!("give it a name, as in %{{NAME}}{letter}"));
            }
            (Some(_), 'p') => return Err("write %{local}p or %{remote}p".into()),
            (Some(_), 'T') => return Err("write %{s}T, %{ms}T or %{us}T".into()),
            _ => return Err("there is no such specifier; write %% for a percent sign".into()),
        })
    }

    fn time(&mut self, argument: &str) -> Result<ValueSource, String> {
        let (moment, format) = match argument.split_once(':').unwrap_or((argument, "")) {
            ("begin", format) => (TimeField::Begin, format),
            ("end", format) => (TimeField::End, format),
            _ => (TimeField::Begin, argument),
        };
        let format = match format {
            "sec" => return Ok(ValueSource::Number(NumberField::SinceEpoch(moment, SECOND))),
            "msec" => return Ok(ValueSource::Number(NumberField::SinceEpoch(moment, 1000))),
            "usec" => return Ok(ValueSource::Number(NumberField::SinceEpoch(moment, 1))),
            "msec_frac" => return Ok(ValueSource::Fraction(moment, 3)),
            "usec_frac" => return Ok(ValueSource::Fraction(moment, 6)),
            "" => "[%d/%b/%Y:%H:%M:%S %z]",
            format => format,
        };
        // Half the room, since the names of days and months differ in length.
        let fits = |format: &CString| !local_time(format, 0, &mut [0; LONGEST_TIME / 2]).is_empty();
        let format = CString::new(format).ok().filter(fits);
        self.clocks.push(format.ok_or("that time is too long")?);
        Ok(ValueSource::Time(moment, self.clocks.len() - 1))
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

fn extension(name: &str) -> Result<ValueSource, String> {
    let found = EXTENSIONS.iter().find(|(its_name, _)| *its_name == name);
    let names = || EXTENSIONS.map(|(name, _)| name).join(", ");
    found
        .map(|&(_, source)| source)
        .ok_or_else(|| format!("the names are {}", names()))
}
