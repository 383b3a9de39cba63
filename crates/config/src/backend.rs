//! The backends in `to`, and the settings beside it.

use crate::forms::{one_of, parse};
use crate::values::{FieldName, Name, PathPrefix, Time};
use manyshake_upstream::{self as upstream, BackendSettings, BackendUrl, ConcurrencyLimit};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::fmt;
use std::num::NonZero;
use std::str::FromStr;
use std::time::Duration;

const MAX_QUEUE: usize = 10_000;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(30);

/// A name, or `{ hash = "…" }`.
#[derive(Clone, Deserialize)]
#[serde(from = "HashTable")]
pub struct Balance(pub upstream::Balance);

impl FromStr for Balance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("hash") {
            return Err(r#"say what to hash, as in balance = { hash = "client.address" }"#.into());
        }
        let ways = [
            ("round-robin", &upstream::Balance::RoundRobin),
            ("least-connections", &upstream::Balance::LeastConnections),
        ];
        one_of("way to balance", text, ways).cloned().map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HashTable {
    hash: HashKeyName,
}

impl From<HashTable> for Balance {
    fn from(table: HashTable) -> Self {
        Self(upstream::Balance::Hash(table.hash.0))
    }
}

struct HashKeyName(upstream::HashKey);

parse!(HashKeyName, |text| {
    use upstream::HashKey::*;
    Ok(Self(match text.split_once('.').unwrap_or_default() {
        ("client", "address") => ClientAddress,
        ("request", "host") => Host,
        ("request", "path") => Path,
        ("request", "url") => Url,
        ("header", name) => Header(name.parse::<FieldName>()?.0),
        ("cookie", name) => Cookie(name.parse::<CookieName>()?.0),
        _ => return Err(HASH_KEYS.into()),
    }))
});

const HASH_KEYS: &str =
    "give client.address, request.host, request.path, request.url, header.NAME or cookie.NAME";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StickyCookie {
    pub name: CookieName,
    pub secret: CookieSecret,
}

#[derive(Clone)]
pub struct CookieName(pub String);

parse!(CookieName, |text| match text.parse() {
    Ok(FieldName(name)) => Ok(Self(name)),
    Err(_) => Err("a cookie's name has letters, digits, hyphens and underscores".into()),
});

#[derive(Clone)]
pub struct CookieSecret(pub String);

parse!(CookieSecret, |text| match text.len() {
    16.. => Ok(Self(text.into())),
    _ => Err("give a secret of 16 characters or more, as from `openssl rand -hex 16`".into()),
});

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HealthCheck {
    /// Without this or `grpc`, the check is that a connection can be made.
    pub path: Option<PathPrefix>,
    pub grpc: bool,
    pub service: Option<GrpcService>,
    pub host: Option<Name>,
    pub port: Option<NonZero<u16>>,
    pub tls: Option<bool>,
    pub interval: Time,
    pub required: bool,
}

impl Default for HealthCheck {
    fn default() -> Self {
        Self {
            path: None,
            grpc: false,
            service: None,
            host: None,
            port: None,
            tls: None,
            interval: Time(Duration::from_secs(2)),
            required: false,
        }
    }
}

#[derive(Clone)]
pub struct GrpcService(pub String);

parse!(GrpcService, |text| match text.len() {
    ..=125 => Ok(Self(text.into())),
    _ => Err("a service's name has at most 125 bytes".into()),
});

/// A URL, or `{ url = "…", weight = 3 }`.
#[derive(Clone)]
pub struct Backend(pub BackendSettings, bool);

impl Backend {
    /// Whether its URL was written so.
    pub fn ends_in_slash(&self) -> bool {
        self.1
    }
}

impl From<BackendUrl> for Backend {
    fn from(url: BackendUrl) -> Self {
        Self(url.into(), false)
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
        let url = text.parse::<BackendUrl>().map_err(E::custom)?;
        Ok(Backend(url.into(), text.ends_with('/')))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Backend, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            url: String,
            weight: Option<i64>,
            backup: Option<bool>,
            max_requests: Option<NonZero<u32>>,
            max_queue: Option<NonZero<u32>>,
            queue_timeout: Option<Time>,
        }
        let table = Table::deserialize(MapAccessDeserializer::new(map))?;
        let weight @ 0..=1000 = table.weight.unwrap_or(1) else {
            return Err(de::Error::custom(
                "give a weight from 1 to 1000, or 0 to drain",
            ));
        };
        if table.max_requests.is_none()
            && (table.max_queue.is_some() || table.queue_timeout.is_some())
        {
            return Err(de::Error::custom(
                "`max_queue` and `queue_timeout` need a `max_requests` beside them",
            ));
        }
        let settings = BackendSettings {
            url: table.url.parse().map_err(de::Error::custom)?,
            weight: weight as u16,
            is_backup: table.backup.unwrap_or(false),
            limit: table.max_requests.map(|max| ConcurrencyLimit {
                max_requests: max.get() as usize,
                max_queue: table.max_queue.map_or(MAX_QUEUE, |max| max.get() as usize),
                queue_timeout: table.queue_timeout.map_or(QUEUE_TIMEOUT, |time| time.0),
            }),
        };
        Ok(Backend(settings, table.url.ends_with('/')))
    }
}
