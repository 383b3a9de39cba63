//! `forward_auth`.

use crate::forms::{Parser, parse};
use crate::text::{FieldText, Text};
use crate::values::{FieldName, List, Name, Time};
use manyshake_upstream::{BackendUrl, Scheme};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::str::FromStr;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ForwardAuth {
    pub url: List<ServiceUrl>,
    pub copy: List<FieldName>,
    pub rename: BTreeMap<FieldName, FieldName>,
    pub sign_in: SignIn,
    pub headers: BTreeMap<FieldName, FieldText>,
    pub timeout: Option<Time>,
    pub ca: Option<PathBuf>,
    pub server_name: Option<Name>,
}

impl ForwardAuth {
    /// The service's name for each header that is copied, and the backend's.
    pub fn copied(&self) -> impl Iterator<Item = (&str, &str)> {
        let kept = self.copy.0.iter().map(|name| (name, name));
        (kept.chain(&self.rename)).map(|(given, name)| (&*given.0, &*name.0))
    }

    pub(crate) fn anchor(&mut self, folder: &Path) {
        let sockets = (self.url.0.iter_mut()).filter_map(|url| url.backend.unix_path_mut());
        for path in sockets.chain(&mut self.ca) {
            *path = folder.join(&*path);
        }
    }
}

impl FromStr for ForwardAuth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self {
            url: List(vec![text.parse()?]),
            ..Self::default()
        })
    }
}

/// A backend's URL with a path, which follows a Unix socket after a colon, as in nginx.
#[derive(Clone)]
pub struct ServiceUrl {
    pub backend: BackendUrl,
    /// The path and the query.
    pub target: String,
}

parse!(ServiceUrl, |text| {
    const FORMS: &str =
        "give a URL such as http://127.0.0.1:9091/verify, or http://unix:/run/auth.sock:/verify";
    let (scheme, rest) = text.split_once("://").ok_or(FORMS)?;
    let (address, target) = match rest.strip_prefix("unix:") {
        Some(socket) => match socket.find(":/") {
            Some(at) => (&rest[.."unix:".len() + at], &socket[at + 1..]),
            None => (rest, ""),
        },
        None => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
    };
    let backend = format!("{scheme}://{address}").parse::<BackendUrl>().ok();
    let is_http =
        |url: &BackendUrl| matches!(url.scheme, Scheme::Http | Scheme::Https | Scheme::H2c);
    let backend = backend.filter(is_http).ok_or(FORMS)?;
    if !(target.bytes()).all(|byte| byte.is_ascii_graphic() && byte != b'#') {
        return Err("write blanks, `#` and letters outside ASCII in a URL as %XX".into());
    } else if target.contains('$') {
        return Err(
            "this URL takes no variables; send them in `headers`, or write `$` as %24".into(),
        );
    }
    let target = format!("/{}", target.strip_prefix('/').unwrap_or(target));
    Ok(Self { backend, target })
});

/// A URL, or `true` for the service's own.
#[derive(Clone, Default)]
pub enum SignIn {
    #[default]
    Off,
    Given,
    Url(Text),
}

impl<'de> Deserialize<'de> for SignIn {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::Off)
    }
}

impl Visitor<'_> for SignIn {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a URL in quotes, or true")
    }

    fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Self, E> {
        Ok(if is_on { Self::Given } else { Self::Off })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Parser(PhantomData).visit_str(text).map(Self::Url)
    }
}
