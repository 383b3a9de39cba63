//! The values of a site's TLS policy.

use super::unknown_name;
use manyshake_tls::{Group, Suite, Version};
use serde::Deserialize;
use serde::de::{Deserializer, Error, Visitor};
use std::fmt;

/// What a site with `client_ca` does with a client that has no certificate.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum ClientCert {
    Required,
    Optional,
}

/// `"1.2"` or `"1.3"`, also as a number or as other servers spell it.
#[derive(Clone, Copy)]
pub struct MinVersion(pub Version);

impl<'de> Deserialize<'de> for MinVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Version::Tls12))
    }
}

impl Visitor<'_> for MinVersion {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"1.2\" or \"1.3\"")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        let text = text.to_ascii_lowercase();
        match text
            .trim_start_matches("tls")
            .trim_start_matches(['v', ' '])
        {
            "1.2" => Ok(Self(Version::Tls12)),
            "1.3" => Ok(Self(Version::Tls13)),
            _ => Err(E::custom(
                "give \"1.2\" or \"1.3\"; no other version of TLS is supported",
            )),
        }
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct SuiteName(pub Suite);

impl TryFrom<String> for SuiteName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown = || unknown("cipher suite", &name, &Suite::ALL.map(Suite::name));
        Suite::named(&name).map(Self).ok_or_else(unknown)
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct GroupName(pub Group);

impl TryFrom<String> for GroupName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown = || unknown("group", &name, &Group::ALL.map(Group::name));
        Group::named(&name).map(Self).ok_or_else(unknown)
    }
}

fn unknown(kind: &str, name: &str, valid: &[&str]) -> String {
    if name.contains([':', ',', ' ', '!']) {
        let valid = valid.join(", ");
        return format!("give a list of names, each in its own quotes (valid: {valid})");
    }
    unknown_name(kind, name, valid)
}
