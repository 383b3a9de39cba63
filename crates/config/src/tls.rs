//! Whether a site has TLS, and the values of its TLS policy.

use crate::forms::{one_of, parse, unknown_name};
use crate::site::Site;
use manyshake_tls::{Group, Suite, Version};
use serde::de::{self, Deserialize, Deserializer, Visitor};
use std::fmt;

/// A site's `tls`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum TlsMode {
    #[default]
    On,
    Off,
    Passthrough,
    Postgres,
}

impl TlsMode {
    pub fn ends_tls(self) -> bool {
        matches!(self, Self::On | Self::Postgres)
    }
}

impl fmt::Display for TlsMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::On => "tls = true",
            Self::Off => "tls = false",
            Self::Passthrough => r#"tls = "passthrough""#,
            Self::Postgres => r#"tls = "postgres""#,
        })
    }
}

impl<'de> Deserialize<'de> for TlsMode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl Visitor<'_> for TlsMode {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"true, false, "passthrough" or "postgres""#)
    }

    fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Self, E> {
        Ok(if is_on { Self::On } else { Self::Off })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        // An environment variable gives the first two as strings.
        let modes = [
            ("true", Self::On),
            ("false", Self::Off),
            ("passthrough", Self::Passthrough),
            ("postgres", Self::Postgres),
        ];
        one_of("value", text, modes).map_err(E::custom)
    }
}

impl Site {
    /// Whether its other settings fit its `tls`.
    pub(crate) fn check_tls_mode(&self) -> Result<(), String> {
        let mode = self.tls;
        let for_tls = self.first_for_tls().filter(|_| !mode.ends_tls());
        Err(match (mode, &self.listen) {
            (_, Some(list)) if list.0.is_empty() => {
                "`listen` is empty; give an address, or leave it out".into()
            }
            (TlsMode::Off | TlsMode::Postgres, None) => {
                format!("`{mode}` needs the site's own `listen`, such as \"127.0.0.1:8080\"")
            }
            _ if for_tls.is_some() => {
                let name = for_tls.unwrap_or_default();
                format!("`{name}` is for a site that ends TLS, and this one has `{mode}`")
            }
            (TlsMode::Passthrough | TlsMode::Postgres, _) if !self.is_relay() => {
                format!("`{mode}` needs a `to` that passes bytes through, written as HOST:PORT")
            }
            (TlsMode::Postgres, _) if !self.alpn.0.is_empty() => {
                format!("`alpn` is always postgresql with `{mode}`; leave it out")
            }
            _ => return Ok(()),
        })
    }

    fn first_for_tls(&self) -> Option<&'static str> {
        let set = [
            ("cert", !self.cert.0.is_empty()),
            ("key", !self.key.0.is_empty()),
            ("key_password_file", self.key_password_file.is_some()),
            ("ocsp", !self.ocsp.0.is_empty()),
            ("client_ca", self.client_ca.is_some()),
            ("client_crl", !self.client_crl.0.is_empty()),
            ("client_cert", self.client_cert.is_some()),
            ("tls_min_version", self.tls_min_version.is_some()),
            ("tls_suites", self.tls_suites.is_some()),
            ("tls_groups", self.tls_groups.is_some()),
            ("alpn", !self.alpn.0.is_empty()),
        ];
        set.into_iter()
            .find_map(|(name, is_set)| is_set.then_some(name))
    }
}

/// What a site with `client_ca` does with a client that has no certificate.
#[derive(Clone, Copy, PartialEq)]
pub enum ClientCert {
    Required,
    Optional,
}

parse!(ClientCert, |text| {
    let needs = [("required", Self::Required), ("optional", Self::Optional)];
    one_of("value", text, needs)
});

/// `"1.2"` or `"1.3"`, also as a number or as other servers spell it.
#[derive(Clone, Copy)]
pub struct MinVersion(pub Version);

parse!(MinVersion, |text| {
    let text = text.to_ascii_lowercase();
    match text
        .trim_start_matches("tls")
        .trim_start_matches(['v', ' '])
    {
        "1.2" => Ok(Self(Version::Tls12)),
        "1.3" => Ok(Self(Version::Tls13)),
        _ => Err(r#"give "1.2" or "1.3"; no other version of TLS is supported"#.into()),
    }
});

#[derive(Clone, Copy)]
pub struct SuiteName(pub Suite);

parse!(SuiteName, |name| {
    let unknown = || unknown("cipher suite", name, &Suite::ALL.map(Suite::name));
    Suite::named(name).map(Self).ok_or_else(unknown)
});

#[derive(Clone, Copy)]
pub struct GroupName(pub Group);

parse!(GroupName, |name| {
    let unknown = || unknown("group", name, &Group::ALL.map(Group::name));
    Group::named(name).map(Self).ok_or_else(unknown)
});

fn unknown(kind: &str, name: &str, valid: &[&str]) -> String {
    if name.contains([':', ',', ' ', '!']) {
        let valid = valid.join(", ");
        return format!("give a list of names, each in its own quotes (valid: {valid})");
    }
    unknown_name(kind, name, valid)
}
