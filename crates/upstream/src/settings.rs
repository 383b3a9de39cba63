//! What describes a group of backends.

use crate::url::{BackendAddr, BackendUrl, Scheme};
use anyhow::{Result, bail};
use manyshake_net::proxy_protocol;
use std::path::PathBuf;
use std::time::Duration;

/// Sites and routes with equal settings share a group, and so its connections and its health.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct UpstreamSettings {
    /// Not empty.
    pub backends: Vec<BackendSettings>,
    pub balance: Balance,
    pub sticky_cookie: Option<StickyCookie>,
    /// How long an address that is new, or back, takes to reach its full share.
    pub slow_start: Duration,
    pub health_check: Option<HealthCheck>,
    pub tls: BackendTls,
    pub send_proxy: Option<proxy_protocol::Version>,
}

impl UpstreamSettings {
    /// Fails if some of them cannot go together.
    pub(crate) fn validate(&self) -> Result<()> {
        let (tls, check) = (&self.tls, self.health_check.as_ref());
        let urls = || self.backends.iter().map(|backend| &backend.url);
        let any = |scheme| urls().any(|url| url.scheme == scheme);
        let is_unix = |url: &BackendUrl| matches!(url.addr, BackendAddr::Unix(_));
        let has_tls = any(Scheme::Https) || check.is_some_and(|check| check.tls == Some(true));
        let hashes_request =
            matches!(&self.balance, Balance::Hash(key) if *key != HashKey::ClientAddress);
        let has_grpc_check = check.is_some_and(|check| matches!(check.kind, CheckKind::Grpc(_)));
        if any(Scheme::Tcp) && urls().any(|url| url.scheme != Scheme::Tcp) {
            bail!("`to` mixes TCP and HTTP backends");
        } else if any(Scheme::FastCgi) && urls().any(|url| url.scheme != Scheme::FastCgi) {
            bail!("`to` mixes FastCGI and HTTP backends");
        } else if !has_tls && (tls.ca.is_some() || tls.server_name.is_some()) {
            bail!("`backend_ca` and `backend_name` need an https:// backend beside them");
        } else if tls.key.is_some() && tls.cert.is_none() {
            bail!("`backend_key` needs a `backend_cert` beside it");
        } else if !has_tls && tls.cert.is_some() {
            bail!("`backend_cert` needs an https:// backend beside it");
        } else if tls.is_http1_only && (!has_tls || any(Scheme::H2c)) {
            bail!(
                "`backend_http2` is for https:// backends; http:// is always HTTP/1.1, and h2c:// never"
            );
        } else if tls.is_http1_only && has_grpc_check {
            bail!("`health_check.grpc` needs HTTP/2, which `backend_http2` turns off");
        } else if check.is_some_and(|check| check.port.is_some()) && urls().any(is_unix) {
            bail!("`health_check.port` cannot go with a backend on a Unix socket");
        } else if any(Scheme::Tcp) && hashes_request {
            bail!("a site that passes bytes through can hash only `client.address`");
        }
        Ok(())
    }
}

/// One member of a group.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct BackendSettings {
    pub url: BackendUrl,
    /// With 0, it gets only the clients that are bound to it.
    pub weight: u16,
    /// It is for when the others are out.
    pub is_backup: bool,
    pub limit: Option<ConcurrencyLimit>,
}

impl From<BackendUrl> for BackendSettings {
    fn from(url: BackendUrl) -> Self {
        Self {
            url,
            weight: 1,
            is_backup: false,
            limit: None,
        }
    }
}

/// A cap on the requests or TCP connections under way at a backend, for the whole process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct ConcurrencyLimit {
    pub max_requests: usize,
    pub max_queue: usize,
    pub queue_timeout: Duration,
}

/// How a backend is chosen.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Balance {
    #[default]
    RoundRobin,
    LeastConnections,
    /// A request that lacks the key goes by round-robin.
    Hash(HashKey),
}

/// What a consistent hash is taken of.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum HashKey {
    ClientAddress,
    Host,
    Path,
    /// The path and the query.
    Url,
    Header(String),
    Cookie(String),
}

/// A cookie that binds a client to one address of one backend.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct StickyCookie {
    pub name: String,
    /// Keeps a client from finding the address by trying each.
    pub secret: String,
}

/// An active check of each address.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct HealthCheck {
    pub kind: CheckKind,
    pub host: Option<String>,
    /// In place of the backend's.
    pub port: Option<u16>,
    /// By default, a request to an `https://` backend has TLS, and nothing else has.
    pub tls: Option<bool>,
    pub interval: Duration,
    /// An address is used only while its last check has passed, even if no other is left.
    pub is_required: bool,
}

impl HealthCheck {
    /// What it speaks to a backend that speaks `own`.
    pub(crate) fn scheme(&self, own: Scheme) -> Scheme {
        match (self.tls.unwrap_or(own == Scheme::Https), &self.kind) {
            (true, _) => Scheme::Https,
            (false, CheckKind::Grpc(_)) => Scheme::H2c,
            (false, CheckKind::Http(_))
                if !matches!(own, Scheme::H2c | Scheme::FastCgi) || self.port.is_some() =>
            {
                Scheme::Http
            }
            (false, _) => own,
        }
    }
}

/// What a check asks.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum CheckKind {
    /// That a connection can be made.
    Connect,
    /// That a GET of this path gives 2xx or 3xx.
    Http(String),
    /// That this service is serving, by `grpc.health.v1`. Empty stands for the whole server.
    Grpc(String),
}

/// For `https://` backends, and checks over TLS.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct BackendTls {
    /// Who may vouch for them, in place of the system's authorities.
    pub ca: Option<PathBuf>,
    /// What their certificates must be valid for, in place of the URL's host.
    pub server_name: Option<String>,
    /// The certificate that they are shown.
    pub cert: Option<PathBuf>,
    /// Its key, if that is not in the same file.
    pub key: Option<PathBuf>,
    /// They are never offered HTTP/2.
    pub is_http1_only: bool,
}

/// What a new connection is made with.
#[derive(Clone, Copy)]
pub struct ConnectOptions {
    /// For TCP's handshake, and again for that of TLS.
    pub timeout: Duration,
    /// The silence after which TCP probes the backend.
    pub keepalive: Duration,
    /// The size of a response's head, and of its trailers.
    pub head_bytes: usize,
}
