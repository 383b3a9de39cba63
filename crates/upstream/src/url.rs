//! A backend's URL.

use manyshake_tls::Pattern;
use std::fmt;
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;

/// What a backend speaks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Scheme {
    /// Whatever the client sends.
    Tcp,
    Http,
    Https,
    H2c,
    FastCgi,
}

/// Each with its name and its usual port.
const SCHEMES: [(Scheme, &str, Option<u16>); 5] = [
    (Scheme::Tcp, "tcp", None),
    (Scheme::Http, "http", Some(80)),
    (Scheme::Https, "https", Some(443)),
    (Scheme::H2c, "h2c", Some(80)),
    (Scheme::FastCgi, "fastcgi", None),
];

/// Where a backend listens.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum BackendAddr {
    /// `HOST:PORT`.
    Network(String),
    /// A Unix socket.
    Unix(PathBuf),
}

/// Where decrypted bytes or requests go.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct BackendUrl {
    pub scheme: Scheme,
    pub addr: BackendAddr,
}

impl BackendUrl {
    /// `HOST:PORT`, or `localhost` for a Unix socket.
    pub fn authority(&self) -> &str {
        match &self.addr {
            BackendAddr::Network(authority) => authority,
            BackendAddr::Unix(_) => "localhost",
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

    /// Whether its host has to be looked up.
    pub(crate) fn has_name(&self) -> bool {
        matches!(&self.addr, BackendAddr::Network(it) if it.parse::<SocketAddr>().is_err())
    }

    /// The path of its socket, if it has one.
    pub fn unix_path_mut(&mut self) -> Option<&mut PathBuf> {
        match &mut self.addr {
            BackendAddr::Unix(path) => Some(path),
            BackendAddr::Network(_) => None,
        }
    }
}

impl FromStr for BackendUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str = "give HOST:PORT or unix:PATH, by itself or after tcp://, http://, https://, h2c:// or fastcgi://";
        let (name, rest) = text
            .split_once("://")
            .filter(|(name, _)| *name != "unix")
            .unwrap_or(("tcp", text));
        let known = SCHEMES
            .into_iter()
            .find(|(_, known, _)| name.eq_ignore_ascii_case(known));
        let (scheme, _, usual_port) = known.ok_or(FORMS)?;
        if let Some(path) = rest.strip_prefix("unix://").or(rest.strip_prefix("unix:")) {
            let addr = (!path.is_empty())
                .then(|| BackendAddr::Unix(path.into()))
                .ok_or(FORMS)?;
            return Ok(Self { scheme, addr });
        }
        let mut authority = rest.strip_suffix('/').unwrap_or(rest).to_owned();
        if authority.contains('/') {
            return Err(
                "a backend's URL takes no path; give that to `rewrite`, as in rewrite = \"/app/\""
                    .into(),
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
            addr: BackendAddr::Network(authority),
        })
    }
}

impl fmt::Display for BackendUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name, _) = SCHEMES[self.scheme as usize];
        match &self.addr {
            BackendAddr::Network(authority) => write!(f, "{name}://{authority}"),
            BackendAddr::Unix(path) if self.scheme == Scheme::Tcp => {
                write!(f, "unix:{}", path.display())
            }
            BackendAddr::Unix(path) => write!(f, "{name}://unix:{}", path.display()),
        }
    }
}
