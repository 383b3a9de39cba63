//! The `[providers]` table, which turns a provider or some of its algorithms on or off.

use crate::forms::one_of;
use manyshake_batch::{ProviderId, ProviderSettings};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};
use std::fmt;

#[derive(Default)]
pub struct Providers(pub ProviderSettings);

impl<'de> Deserialize<'de> for Providers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Providers {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table, [providers], with lines such as `simd = false`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        let providers = ProviderId::ALL.map(|id| (id.name(), Some(id)));
        let keys = [&providers[..], &[("avx512", None)]].concat();
        while let Some(key) = table.next_key_seed(Name("provider", &keys))? {
            match key {
                Some(id) => table.next_value_seed(Entry(id, &mut self.0))?,
                None => self.0.avoids_avx512 = !table.next_value::<bool>()?,
            }
        }
        Ok(self)
    }
}

/// Reads one provider's value: a switch for all its algorithms, or a table of one for each.
struct Entry<'a>(ProviderId, &'a mut ProviderSettings);

impl<'de> DeserializeSeed<'de> for Entry<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Entry<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("true, false, or a table such as { rsa4096 = false }")
    }

    fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<(), E> {
        let Self(id, switches) = self;
        for &algorithm in id.algorithms() {
            switches.set(id, algorithm, is_on);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<(), A::Error> {
        let Self(id, switches) = self;
        let kind = format!("{} algorithm", id.name());
        let algorithms: Vec<_> = id.algorithms().iter().map(|&a| (a.name(), a)).collect();
        while let Some(algorithm) = table.next_key_seed(Name(&kind, &algorithms))? {
            switches.set(id, algorithm, table.next_value()?);
        }
        Ok(())
    }
}

/// Reads a key that names one of a kind of things. Failing here gives the error its line.
struct Name<'a, T>(&'a str, &'a [(&'static str, T)]);

impl<'de, T: Copy> DeserializeSeed<'de> for Name<'_, T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        let name = String::deserialize(deserializer)?;
        one_of(self.0, &name, self.1.iter().copied()).map_err(de::Error::custom)
    }
}
