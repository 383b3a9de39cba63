//! The backends in `to`.

use manyshake_tls::Pattern;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::fmt;
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;

/// What a backend speaks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scheme {
    /// Whatever the client sends.
    Tcp,
    Http,
    Https,
    H2c,
}

/// Each with its name and its usual port.
const SCHEMES: [(Scheme, &str, Option<u16>); 4] = [
    (Scheme::Tcp, "tcp", None),
    (Scheme::Http, "http", Some(80)),
    (Scheme::Https, "https", Some(443)),
    (Scheme::H2c, "h2c", Some(80)),
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Place {
    /// `HOST:PORT`.
    Network(String),
    Unix(PathBuf),
}

/// Where decrypted bytes or requests go.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub scheme: Scheme,
    pub place: Place,
}

impl Target {
    /// `HOST:PORT`, or `localhost` for a Unix socket.
    pub fn authority(&self) -> &str {
        match &self.place {
            Place::Network(authority) => authority,
            Place::Unix(_) => "localhost",
        }
    }

    /// The name or address alone.
    pub fn host(&self) -> &str {
        let host = self
            .authority()
            .rsplit_once(':')
            .map_or(self.authority(), |(host, _)| host);
        host.trim_matches(['[', ']'])
    }

    pub(crate) fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match &mut self.place {
            Place::Unix(path) => Some(path),
            Place::Network(_) => None,
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str =
            "give HOST:PORT or unix:PATH, by itself or after tcp://, http://, https:// or h2c://";
        let (name, rest) = text
            .split_once("://")
            .filter(|(name, _)| *name != "unix")
            .unwrap_or(("tcp", text));
        let known = SCHEMES
            .into_iter()
            .find(|(_, known, _)| name.eq_ignore_ascii_case(known));
        let (scheme, _, usual_port) = known.ok_or(FORMS)?;
        if let Some(path) = rest.strip_prefix("unix://").or(rest.strip_prefix("unix:")) {
            let place = (!path.is_empty())
                .then(|| Place::Unix(path.into()))
                .ok_or(FORMS)?;
            return Ok(Self { scheme, place });
        }
        let mut authority = rest.strip_suffix('/').unwrap_or(rest).to_owned();
        if authority.contains('/') {
            return Err(
                "a backend's URL takes no path, since targets are passed on as they are".into(),
            );
        }
        if let Some(port) =
            usual_port.filter(|_| !authority.contains(':') || authority.ends_with(']'))
        {
            authority = format!("{authority}:{port}");
        }
        let (host, port) = authority.rsplit_once(':').ok_or(FORMS)?;
        let is_host = Pattern::new(host).is_ok_and(|name| !name.is_wildcard())
            || authority.parse::<SocketAddr>().is_ok();
        if !is_host || port.parse::<NonZero<u16>>().is_err() {
            return Err(FORMS.into());
        }
        Ok(Self {
            scheme,
            place: Place::Network(authority),
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name, _) = SCHEMES[self.scheme as usize];
        match &self.place {
            Place::Network(authority) => write!(f, "{name}://{authority}"),
            Place::Unix(path) if self.scheme == Scheme::Tcp => write!(f, "unix:{}", path.display()),
            Place::Unix(path) => write!(f, "{name}://unix:{}", path.display()),
        }
    }
}

/// A URL, or `{ url = "…", weight = 3 }`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Backend {
    pub url: Target,
    pub weight: u16,
}

impl From<Target> for Backend {
    fn from(url: Target) -> Self {
        Self { url, weight: 1 }
    }
}

impl<'de> Deserialize<'de> for Backend {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UrlOrTable)
    }
}

struct UrlOrTable;

impl<'de> Visitor<'de> for UrlOrTable {
    type Value = Backend;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a URL in quotes, or { url = \"…\", weight = 2 }")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Backend, E> {
        text.parse::<Target>().map(Backend::from).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Backend, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            url: String,
            weight: Option<i64>,
        }
        let Table { url, weight } = Table::deserialize(MapAccessDeserializer::new(map))?;
        match weight.unwrap_or(1) {
            weight @ 1..=1000 => Ok(Backend {
                weight: weight as u16,
                ..self.visit_str(&url)?
            }),
            _ => Err(de::Error::custom("give a weight from 1 to 1000")),
        }
    }
}
