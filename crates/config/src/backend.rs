//! The backends in `to`, and the settings beside it.

use crate::forms::{one_of, parse};
use crate::values::{Name, PathPrefix, Time};
use manyshake_upstream::{self as upstream, BackendSettings, BackendUrl};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Default)]
pub struct Balance(pub upstream::Balance);

parse!(Balance, |text| {
    let ways = [
        ("round-robin", upstream::Balance::RoundRobin),
        ("least-connections", upstream::Balance::LeastConnections),
    ];
    one_of("way to balance", text, ways).map(Self)
});

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HealthCheck {
    /// Without one, the check is that a connection can be made.
    pub path: Option<PathPrefix>,
    pub host: Option<Name>,
    pub interval: Time,
}

impl Default for HealthCheck {
    fn default() -> Self {
        Self {
            path: None,
            host: None,
            interval: Time(Duration::from_secs(2)),
        }
    }
}

/// A URL, or `{ url = "…", weight = 3 }`.
#[derive(Clone)]
pub struct Backend(pub BackendSettings);

impl From<BackendUrl> for Backend {
    fn from(url: BackendUrl) -> Self {
        Self(url.into())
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
        text.parse::<BackendUrl>()
            .map(Backend::from)
            .map_err(E::custom)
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
            weight @ 1..=1000 => Ok(Backend(BackendSettings {
                weight: weight as u16,
                ..self.visit_str(&url)?.0
            })),
            _ => Err(de::Error::custom("give a weight from 1 to 1000")),
        }
    }
}
