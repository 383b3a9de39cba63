//! What describes a group of backends.

use crate::url::BackendUrl;
use std::path::PathBuf;
use std::time::Duration;

/// Sites and routes with equal settings share a group, and so its connections and its health.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct UpstreamSettings {
    /// Not empty.
    pub backends: Vec<BackendSettings>,
    pub balance: Balance,
    pub health_check: Option<HealthCheck>,
    /// Who may vouch for `https://` backends, in place of the system's authorities.
    pub ca: Option<PathBuf>,
    /// What their certificates must be valid for, in place of the URL's host.
    pub server_name: Option<String>,
}

/// One member of a group.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct BackendSettings {
    pub url: BackendUrl,
    pub weight: u16,
}

impl From<BackendUrl> for BackendSettings {
    fn from(url: BackendUrl) -> Self {
        Self { url, weight: 1 }
    }
}

/// How a backend is chosen.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Balance {
    #[default]
    RoundRobin,
    LeastConnections,
}

/// An active check of each backend.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct HealthCheck {
    /// Without one, the check is that a connection can be made.
    pub path: Option<String>,
    pub host: Option<String>,
    pub interval: Duration,
}

/// What a new connection is made with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ConnectOptions {
    /// For TCP's handshake, and again for that of TLS.
    pub timeout: Duration,
    /// The silence after which TCP probes the backend.
    pub keepalive: Duration,
    /// The size of a response's head, and of its trailers.
    pub head_bytes: usize,
}
