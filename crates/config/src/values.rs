//! The values that settings and flags take. Each is checked as it is read, so that its error
//! carries its line.

pub use crate::forms::List;
pub use crate::text::{FieldText, Text};

use crate::forms::{one_of, parse};
use ipnet::IpNet;
use manyshake_batch::ProviderId;
use manyshake_credentials::KeySource;
use manyshake_http::Fields;
use manyshake_tls::Pattern;
use manyshake_tls::cipher::Ciphers;
use serde::{Deserialize, Deserializer};
use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::str::FromStr;
use std::time::Duration;
use tracing::Level;

/// An address to listen on. As in nginx and HAProxy, no host or `*` is every IPv4 address.
#[derive(Clone, Copy, Hash)]
pub struct Address(pub SocketAddr);

parse!(Address, |text| {
    let any_host = text.trim_start_matches('*').trim_start_matches(':').parse();
    if let Ok(port) = any_host.as_ref().copied()
        && !text.starts_with("::")
    {
        return Ok(Self(([0, 0, 0, 0], port).into()));
    }
    let found = text
        .to_socket_addrs()
        .ok()
        .and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found
        .map(Self)
        .ok_or("give an address and a port, such as 127.0.0.1:8443 or [::]:443".into())
});

#[derive(Clone, Copy)]
pub struct Workers(pub usize);

parse!(Workers, |text| match text.parse() {
    Ok(count @ 1..=1024) => Ok(Self(count)),
    _ => Err("give a number from 1 to 1024, or leave it out for one worker on each core".into()),
});

impl Default for Workers {
    fn default() -> Self {
        Self(std::thread::available_parallelism().map_or(1, NonZero::get))
    }
}

/// `None` is `auto`.
#[derive(Clone, Copy, Default)]
pub struct ProviderChoice(pub Option<ProviderId>);

parse!(ProviderChoice, |text| {
    let providers = ProviderId::ALL.map(|id| (id.name(), Some(id)));
    one_of(
        "provider",
        text,
        [("auto", None)].into_iter().chain(providers),
    )
    .map(Self)
});

/// The name of an AES-GCM path. `None` is `auto`.
#[derive(Clone, Copy, Default)]
pub struct AesGcm(pub Option<&'static str>);

parse!(AesGcm, |text| {
    let paths = Ciphers::NAMES.map(|name| (name, Some(name)));
    one_of(
        "AES-GCM path",
        text,
        [("auto", None)].into_iter().chain(paths),
    )
    .map(Self)
});

/// `http3_congestion_control`.
#[derive(Clone, Copy, Default)]
pub enum Congestion {
    /// As the host's TCP.
    #[default]
    Auto,
    Cubic,
    Bbr,
}

parse!(Congestion, |text| {
    let choices = [
        ("auto", Self::Auto),
        ("cubic", Self::Cubic),
        ("bbr", Self::Bbr),
    ];
    one_of("congestion control", text, choices)
});

pub struct LogLevel(pub Level);

parse!(LogLevel, |text| {
    let levels = [
        ("error", Level::ERROR),
        ("warn", Level::WARN),
        ("info", Level::INFO),
        ("debug", Level::DEBUG),
    ];
    one_of("level", text, levels).map(Self)
});

impl Default for LogLevel {
    fn default() -> Self {
        Self(Level::INFO)
    }
}

/// A time limit: a number of seconds, or a number with a unit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Time(pub Duration);

parse!(Time, |text| {
    let time = text.parse().ok().filter(|Delay(time)| !time.is_zero());
    time.map(|Delay(time)| Self(time))
        .ok_or(r#"give a time above zero and up to a year, such as "500ms", "10s" or "1h""#.into())
});

/// A time that may be zero.
#[derive(Clone, Copy)]
pub struct Delay(pub Duration);

parse!(Delay, |text| {
    const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let time = time.filter(|time| *time <= LONGEST).map(Self);
    time.ok_or(r#"give a time of up to a year, such as "500ms", "10s" or "1h""#.into())
});

/// An address, or a range of them.
pub struct Network(pub IpNet);

parse!(Network, |text| {
    let network = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network
        .map(Self)
        .map_err(|_| "give an IP address or a range, such as 10.0.0.0/8".into())
});

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name(pub Pattern);

parse!(Name, |text| Pattern::new(text)
    .map(Self)
    .map_err(Into::into));

/// A protocol's name in ALPN.
pub struct Protocol(pub String);

parse!(Protocol, |text| match text.len() {
    _ if text.contains(',') => Err(r#"give the protocols as a list: ["h2", "http/1.1"]"#.into()),
    1..=255 => Ok(Self(text.into())),
    _ => Err("an ALPN name has 1 to 255 bytes".into()),
});

#[derive(Clone, Copy)]
pub enum ProxyVersion {
    V1 = 1,
    V2 = 2,
}

parse!(ProxyVersion, |text| match text.trim_start_matches('v') {
    "1" => Ok(Self::V1),
    "2" => Ok(Self::V2),
    _ => Err("give the version of the PROXY protocol: 1 or 2".into()),
});

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PathPrefix(pub String);

parse!(PathPrefix, |text| match text.starts_with('/')
    && !text.contains(['*', '#'])
    && !text.contains(char::is_control)
{
    true => Ok(Self(text.into())),
    false =>
        Err("give a path that starts with /, such as /api/; patterns are not understood".into()),
});

impl Default for PathPrefix {
    fn default() -> Self {
        Self("/".into())
    }
}

/// The name of a header.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldName(pub String);

parse!(FieldName, |text| match Fields::is_name(text) {
    true => Ok(Self(text.into())),
    false => Err("a header's name has letters, digits and hyphens, and no colon or space".into()),
});

#[derive(Clone)]
pub struct FieldValue(pub String);

parse!(
    FieldValue,
    |text| match text.trim().contains(|c: char| c.is_control() && c != '\t') {
        false => Ok(Self(text.trim().into())),
        true => Err("a header's value is one line of text".into()),
    }
);

#[derive(Clone, Copy)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit: Option<u64> = match text[number.len()..].to_ascii_lowercase().as_str() {
            "" | "b" => Some(1),
            "kb" => Some(1_000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            "k" | "kib" => Some(1 << 10),
            "m" | "mib" => Some(1 << 20),
            "g" | "gib" => Some(1 << 30),
            _ => None,
        };
        let bytes = unit.and_then(|unit| unit.checked_mul(number.trim_end().parse().ok()?));
        bytes
            .map(Self)
            .ok_or(r#"give a number of bytes, a size such as "64KiB" or "10MB", or false"#.into())
    }
}

/// A size has no long form, so this only ever refuses a table.
impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::deserialize(deserializer).map(Self)
    }
}

/// One of a site's `key`.
#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Key(pub KeySource);

impl From<String> for Key {
    fn from(text: String) -> Self {
        Self(OsString::from(text).into())
    }
}

/// The most bytes in the head of a message.
#[derive(Clone, Copy)]
pub struct HeadLimit(pub usize);

parse!(HeadLimit, |text| match text.parse() {
    Ok(Size(bytes @ 1024..=1_048_576)) => Ok(Self(bytes as usize)),
    _ => Err(r#"give from 1024 to 1048576 bytes, as a number or as in "64KiB""#.into()),
});

impl Default for HeadLimit {
    fn default() -> Self {
        Self(64 << 10)
    }
}

/// The most requests under way on one connection.
#[derive(Clone, Copy)]
pub struct StreamLimit(pub u32);

// A client may cancel all its streams at once, and more than 1,000 resets are a flood.
parse!(StreamLimit, |text| match text.parse() {
    Ok(count @ 1..=1000) => Ok(Self(count)),
    _ => Err("give a whole number from 1 to 1000".into()),
});

impl Default for StreamLimit {
    fn default() -> Self {
        Self(256)
    }
}
