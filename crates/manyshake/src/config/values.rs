//! The values that settings and flags take. Each is checked as it is read, so that its error
//! carries its line.

use super::unknown_name;
use ipnet::IpNet;
use manyshake_http::Fields;
use manyshake_signer::ProviderId;
use manyshake_tls::Pattern;
use manyshake_tls::cipher::Ciphers;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, SeqAccess, Visitor};
use std::fmt;
use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::str::FromStr;
use std::time::Duration;
use tracing::Level;

/// One value, or a list of them.
#[derive(Clone)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string in quotes, or a list of them")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        T::deserialize(text.into_deserializer()).map(|value| Self(vec![value]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Self)
    }
}

/// Reads a string or an integer through `FromStr`, as the same flag would be read.
struct Parser<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for Parser<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string in quotes or a whole number")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

/// Implements `FromStr` with the given body, and `Deserialize` through it.
macro_rules! parse {
    ($type:ty, |$text:ident| $body:expr) => {
        impl FromStr for $type {
            type Err = String;

            fn from_str($text: &str) -> Result<Self, String> {
                $body
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(Parser(PhantomData))
            }
        }
    };
}

/// An address to listen on. As in nginx and HAProxy, no host or `*` is every IPv4 address.
#[derive(Clone, Copy)]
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
    const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
    let time = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text));
    let time = time.ok().filter(|time| !time.is_zero() && *time <= LONGEST);
    time.map(Self)
        .ok_or(r#"give a time above zero and up to a year, such as "500ms", "10s" or "1h""#.into())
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

/// A time that may be zero.
#[derive(Clone, Copy)]
pub struct Delay(pub Duration);

parse!(Delay, |text| match text {
    "0" | "0s" | "0ms" => Ok(Self(Duration::ZERO)),
    _ => text.parse().map(|Time(time)| Self(time)),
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

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Balance {
    #[default]
    RoundRobin,
    LeastConnections,
}

parse!(Balance, |text| {
    one_of(
        "way to balance",
        text,
        [
            ("round-robin", Self::RoundRobin),
            ("least-connections", Self::LeastConnections),
        ],
    )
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

/// The most bytes in the head of a message.
#[derive(Clone, Copy)]
pub struct HeadLimit(pub usize);

parse!(HeadLimit, |text| match text.parse() {
    Ok(bytes @ 1024..=1_048_576) => Ok(Self(bytes)),
    _ => Err("give a number of bytes from 1024 to 1048576".into()),
});

impl Default for HeadLimit {
    fn default() -> Self {
        Self(64 << 10)
    }
}

/// The value that goes with `text` among `choices`.
pub fn one_of<T: Copy>(
    kind: &str,
    text: &str,
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> Result<T, String> {
    let (names, values): (Vec<_>, Vec<_>) = choices.into_iter().unzip();
    let position = names.iter().position(|name| *name == text);
    position
        .map(|position| values[position])
        .ok_or_else(|| unknown_name(kind, text, &names))
}
