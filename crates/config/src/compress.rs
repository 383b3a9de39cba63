//! The value of `compress`.

use crate::forms::{List, one_of, parse};
use crate::values::Size;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use std::fmt;

/// `None` is `false`.
#[derive(Clone)]
pub struct Compress(pub Option<CompressTable>);

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CompressTable {
    pub encodings: Option<List<Encoding>>,
    pub types: Option<List<TypePattern>>,
    pub min_bytes: Option<MinBytes>,
    pub level: Levels,
}

impl<'de> Deserialize<'de> for Compress {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(None))
    }
}

impl<'de> Visitor<'de> for Compress {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"true, false, or a table such as { encodings = ["gzip"] }"#)
    }

    fn visit_bool<E: Error>(self, is_on: bool) -> Result<Self, E> {
        Ok(Self(is_on.then(CompressTable::default)))
    }

    /// As an environment variable gives it.
    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        match text.parse() {
            Ok(is_on) => self.visit_bool(is_on),
            Err(_) => Err(E::invalid_type(serde::de::Unexpected::Str(text), &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self, A::Error> {
        let table = CompressTable::deserialize(MapAccessDeserializer::new(table))?;
        if table.encodings.as_ref().is_some_and(|it| it.0.is_empty())
            || table.types.as_ref().is_some_and(|it| it.0.is_empty())
        {
            return Err(A::Error::custom(
                "with an empty list nothing is compressed; leave it out, or write `compress = false`",
            ));
        }
        Ok(Self(Some(table)))
    }
}

#[derive(Clone, Copy)]
pub enum Encoding {
    Zstd,
    Brotli,
    Gzip,
}

parse!(Encoding, |text| {
    let choices = [
        ("zstd", Self::Zstd),
        ("br", Self::Brotli),
        ("gzip", Self::Gzip),
    ];
    one_of("encoding", text, choices)
});

/// `TYPE/SUBTYPE`, `TYPE/*`, `*+SUFFIX` or `*`.
#[derive(Clone)]
pub struct TypePattern(pub String);

parse!(TypePattern, |text| {
    let is_name = |name: &str| manyshake_http::Fields::is_name(name) && !name.contains('*');
    let text = if text == "*/*" { "*" } else { text };
    let is_valid = match text.split_once('/') {
        Some((kind, subtype)) => is_name(kind) && (subtype == "*" || is_name(subtype)),
        None => text == "*" || text.strip_prefix("*+").is_some_and(is_name),
    };
    (is_valid.then(|| Self(text.into())))
        .ok_or(r#"give a media type, such as "text/html", "text/*", "*+json" or "*""#.into())
});

#[derive(Clone, Copy)]
pub struct MinBytes(pub u64);

parse!(MinBytes, |text| match text.parse() {
    Ok(Size(bytes)) => Ok(Self(bytes)),
    Err(_) => Err(r#"give a number of bytes, or a size such as "1KiB""#.into()),
});

/// Higher ones would hold up a worker for milliseconds, and take many megabytes for each response.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Levels {
    pub zstd: Option<Level>,
    pub br: Option<BrotliLevel>,
    pub gzip: Option<Level>,
}

#[derive(Clone, Copy)]
pub struct Level(pub u8);

parse!(Level, |text| level(text, 9).map(Self));

#[derive(Clone, Copy)]
pub struct BrotliLevel(pub u8);

parse!(BrotliLevel, |text| level(text, 6).map(Self));

fn level(text: &str, most: u8) -> Result<u8, String> {
    let level = text.parse().ok().filter(|it| (1..=most).contains(it));
    level.ok_or(format!(
        "give a level from 1 to {most}; for smaller files than that makes, precompress them"
    ))
}
