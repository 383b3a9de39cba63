//! `fallback` and `fastcgi`.

use crate::forms::{Parser, parse};
use crate::values::{List, PathPrefix, Text};
use serde::de::{self, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;

/// A path, or `false`.
#[derive(Clone)]
pub struct Fallback(pub Option<Text>);

impl<'de> Deserialize<'de> for Fallback {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(None))
    }
}

impl Visitor<'_> for Fallback {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a path in quotes, or false")
    }

    fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Self, E> {
        match is_on {
            true => Err(E::invalid_type(Unexpected::Bool(true), &self)),
            false => Ok(self),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        match text {
            "false" => Ok(self),
            _ => Ok(Self(Some(Parser(PhantomData).visit_str(text)?))),
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FastCgi {
    pub index: Option<String>,
    pub scripts: Option<List<PathPrefix>>,
    pub extensions: Option<List<Extension>>,
    pub params: BTreeMap<ParamName, Text>,
    pub root: Option<PathBuf>,
    pub resolve_root: Option<bool>,
    pub keep_alive: Option<bool>,
}

/// With its dot.
#[derive(Clone)]
pub struct Extension(pub String);

parse!(Extension, |text| match text.strip_prefix('.') {
    Some(rest) if is_word(rest) => Ok(Self(text.into())),
    _ => Err("give an extension with its dot, such as \".php\"".into()),
});

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ParamName(pub String);

parse!(
    ParamName,
    |text| match text.split(['.', '-']).all(is_word) {
        true => Ok(Self(text.into())),
        false => Err("a parameter's name has letters, digits and underscores".into()),
    }
);

fn is_word(text: &str) -> bool {
    !text.is_empty() && (text.bytes()).all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
