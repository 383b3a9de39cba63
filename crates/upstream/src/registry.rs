//! Makes a server's groups of backends, and carries their backends over a reload.

use crate::backend::Backend;
use crate::group::Upstream;
use crate::settings::{BackendSettings, ConnectOptions, HealthCheck, UpstreamSettings};
use crate::tls;
use crate::url::{BackendUrl, Scheme};
use anyhow::{Context, Result, bail};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// Every group of a server.
pub struct Upstreams {
    connect: ConnectOptions,
    groups: HashMap<UpstreamSettings, Arc<Upstream>>,
    trust: tls::RootsCache,
    backends: HashMap<BackendKey, Arc<Backend>>,
    /// While a reload is under way, the backends in force.
    earlier: HashMap<BackendKey, Arc<Backend>>,
}

/// A backend outlives a reload, with its connections and its health, if these stay the same.
#[derive(Clone, PartialEq, Eq, Hash)]
struct BackendKey {
    settings: BackendSettings,
    health_check: Option<HealthCheck>,
    name: Option<String>,
    /// Of the authorities that may vouch for it.
    trust: Option<u64>,
    /// Tells apart those that are otherwise alike, in different groups.
    repeat: usize,
}

impl Upstreams {
    /// No groups yet. They will take over those of the `previous` backends that they need.
    pub fn new(connect: ConnectOptions, previous: Option<&Self>) -> Self {
        let earlier = previous.map(|previous| previous.backends.clone());
        Self {
            earlier: earlier.unwrap_or_default(),
            connect,
            groups: HashMap::new(),
            trust: tls::RootsCache::default(),
            backends: HashMap::new(),
        }
    }

    /// Has the authorities of `previous` vouch for backends, so that their files are not read.
    pub fn keep_trust(&mut self, previous: &Self) {
        self.trust = previous.trust.clone();
    }

    /// Lets go of the backends that no group has taken over.
    pub fn finish(self) -> Self {
        Self {
            earlier: HashMap::new(),
            ..self
        }
    }

    /// The group that `settings` describe.
    pub fn get(&mut self, settings: UpstreamSettings) -> Result<Arc<Upstream>> {
        if let Some(upstream) = self.groups.get(&settings) {
            return Ok(upstream.clone());
        }
        let count = |scheme| {
            settings
                .backends
                .iter()
                .filter(|backend| backend.url.scheme == scheme)
                .count()
        };
        if ![0, settings.backends.len()].contains(&count(Scheme::Tcp)) {
            bail!("`to` mixes TCP and HTTP backends");
        }
        if count(Scheme::Https) == 0 && (settings.ca.is_some() || settings.server_name.is_some()) {
            bail!("`backend_ca` and `backend_name` need an https:// backend beside them");
        }
        let backends = settings
            .backends
            .iter()
            .map(|backend| self.backend(backend, &settings));
        let upstream = Arc::new(Upstream {
            backends: backends.collect::<Result<_>>()?,
            balance: settings.balance,
            connect: self.connect,
            health_check: settings.health_check.clone(),
        });
        self.groups.insert(settings, upstream.clone());
        Ok(upstream)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        self.groups.values()
    }

    /// Each backend of each group, whether it is up, and how often it has failed.
    pub fn states(&self) -> impl Iterator<Item = (&BackendUrl, bool, u64)> {
        let now = Instant::now();
        self.backends.values().map(move |backend| {
            let failures = backend.failures.load(Relaxed);
            (&backend.url, backend.health.is_up(now), failures)
        })
    }

    fn backend(
        &mut self,
        own: &BackendSettings,
        settings: &UpstreamSettings,
    ) -> Result<Arc<Backend>> {
        let url = &own.url;
        let unusable = || format!("cannot use the backend {url}");
        let connector = || self.trust.connector(url, settings);
        let tls = (url.scheme == Scheme::Https)
            .then(connector)
            .transpose()
            .with_context(unusable)?;
        let mut key = BackendKey {
            settings: own.clone(),
            health_check: settings.health_check.clone(),
            name: settings.server_name.clone(),
            trust: tls.as_ref().map(|tls| tls.trust),
            repeat: 0,
        };
        while self.backends.contains_key(&key) {
            key.repeat += 1;
        }
        let backend = match self.earlier.remove(&key) {
            Some(backend) => backend,
            None => Arc::new(Backend::new(own, tls).with_context(unusable)?),
        };
        self.backends.insert(key, backend.clone());
        Ok(backend)
    }
}
