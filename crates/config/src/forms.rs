//! The forms in which a setting may be written: one or a list, quoted or bare, short or spelt out.

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, MapAccess, SeqAccess};
use serde::de::{Deserialize, Deserializer, Unexpected, Visitor};
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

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

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self, E> {
        T::deserialize(number.into_deserializer()).map(|value| Self(vec![value]))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(|value| Self(vec![value]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Self)
    }
}

/// Reads a string or a number through `FromStr`, as the same flag would be read.
pub(crate) struct Parser<T>(pub PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for Parser<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string in quotes or a number")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    /// It keeps its point, so that `1.0` does not pass for a whole number.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&format!("{number:?}"))
    }
}

/// Implements `FromStr` with the given body, and `Deserialize` through it.
macro_rules! parse {
    ($type:ty, |$text:ident| $body:expr) => {
        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str($text: &str) -> Result<Self, String> {
                $body
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_any($crate::forms::Parser(std::marker::PhantomData))
            }
        }
    };
}

pub(crate) use parse;

/// A rule, or `false`, which lifts the one that would be inherited.
#[derive(Clone)]
pub struct Switch<T>(pub Option<T>);

/// A setting that is a string or a number, or else a table that spells it out.
#[derive(Clone)]
pub struct Short<T>(pub T);

impl<'de, T: FromStr<Err = String> + DeserializeOwned> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyForm(PhantomData)).map(Self)
    }
}

impl<'de, T: FromStr<Err = String> + DeserializeOwned> Deserialize<'de> for Short<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = deserializer.deserialize_any(AnyForm(PhantomData))?;
        value.map(Self).ok_or_else(|| {
            de::Error::custom(
                "this cannot be turned off; give the route a `to` or `root` of its own",
            )
        })
    }
}

/// Gives `None` for `false`.
struct AnyForm<T>(PhantomData<T>);

impl<'de, T: FromStr<Err = String> + DeserializeOwned> Visitor<'de> for AnyForm<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string in quotes, or a table")
    }

    fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Option<T>, E> {
        match is_on {
            true => Err(E::invalid_type(Unexpected::Bool(true), &self)),
            false => Ok(None),
        }
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Option<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Option<T>, E> {
        // As an environment variable gives it.
        let is_on = text != "false";
        is_on.then(|| text.parse().map_err(E::custom)).transpose()
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Option<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(Some)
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

/// Says that `name` is no `kind` of thing that we know, and which of `valid` is close, if one is.
pub fn unknown_name(kind: &str, name: &str, valid: &[&str]) -> String {
    let close =
        (valid.iter()).filter_map(|candidate| Some((distance(name, candidate)?, candidate)));
    let guess = close
        .min()
        .map(|(_, nearest)| format!("; did you mean `{nearest}`?"));
    let (guess, all) = (guess.unwrap_or_default(), valid.join(", "));
    format!("unknown {kind} `{name}`{guess} (valid: {all})")
}

/// In edits. `None` unless `name` is a slip of the hand for `candidate`, or most of its start.
fn distance(name: &str, candidate: &str) -> Option<usize> {
    const LONGEST_NAME: usize = 100;
    let bare = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let (name, candidate) = (bare(name), bare(candidate));
    let edits = (name.len() <= LONGEST_NAME).then(|| strsim::osa_distance(&name, &candidate))?;
    let shared = (name.bytes().zip(candidate.bytes()))
        .take_while(|(a, b)| a == b)
        .count();
    let is_slip =
        edits <= (name.len() / 4).clamp(1, 2) && 2 * edits < name.len().max(candidate.len());
    let is_start = shared >= 4 && shared + 1 >= name.len() && 2 * shared >= candidate.len();
    (is_slip || is_start).then_some(edits)
}
