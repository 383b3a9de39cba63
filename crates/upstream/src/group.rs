//! A group of backends, as all workers share it.

use crate::backend::Backend;
use crate::settings::{Balance, ConnectOptions, HashKey, UpstreamSettings};
use crate::url::{BackendUrl, Scheme};
use manyshake_net::proxy_protocol;
use std::fmt::{self, Display};
use std::sync::Arc;

/// The backends of one `to`.
pub struct Upstream {
    /// Workers know the group by the address of these.
    pub(crate) settings: Arc<UpstreamSettings>,
    /// In the order of the settings.
    pub(crate) backends: Vec<Arc<Backend>>,
    pub(crate) connect: ConnectOptions,
}

impl Upstream {
    /// Whether it takes requests, rather than bytes.
    pub fn is_http(&self) -> bool {
        (self.settings.backends.iter()).all(|backend| backend.url.scheme != Scheme::Tcp)
    }

    /// Those of its backends, in the order of the settings.
    pub fn urls(&self) -> impl Iterator<Item = &BackendUrl> {
        self.settings.backends.iter().map(|backend| &backend.url)
    }

    /// What it was made from.
    pub fn settings(&self) -> &UpstreamSettings {
        &self.settings
    }

    /// Whether it runs scripts, which a request must name.
    pub fn is_fastcgi(&self) -> bool {
        (self.settings.backends.iter()).all(|backend| backend.url.scheme == Scheme::FastCgi)
    }

    /// The version of the PROXY header that its connections must start with.
    pub fn send_proxy(&self) -> Option<proxy_protocol::Version> {
        self.settings.send_proxy
    }

    /// Whether a request may have to wait for `max_requests`.
    pub fn has_queue(&self) -> bool {
        (self.settings.backends.iter()).any(|backend| backend.limit.is_some())
    }

    /// Whether it matters to the choice or to the queue who the client is.
    pub fn uses_client_address(&self) -> bool {
        self.has_queue() || matches!(self.settings.balance, Balance::Hash(HashKey::ClientAddress))
    }

    /// Whether an address that fails its checks must not be used at all.
    pub fn requires_checks(&self) -> bool {
        (self.settings.health_check.as_ref()).is_some_and(|check| check.is_required)
    }
}

impl Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, backend) in self.settings.backends.iter().enumerate() {
            write!(
                f,
                "{}{}",
                if position == 0 { "" } else { ", " },
                backend.url
            )?;
            let notes = [
                backend.is_backup.then(|| "backup".to_owned()),
                (backend.weight == 0).then(|| "draining".to_owned()),
                (backend.limit).map(|limit| format!("at most {} at once", limit.max_requests)),
            ];
            (notes.iter().flatten()).try_for_each(|note| write!(f, " ({note})"))?;
        }
        if let Some(cookie) = &self.settings.sticky_cookie {
            write!(f, ", sticky by the cookie {}", cookie.name)?;
        }
        if let Some(version) = self.settings.send_proxy {
            write!(f, ", with PROXY protocol {}", version as u8)?;
        }
        Ok(())
    }
}
