//! Makes a server's groups of backends, and carries the backends over a reload.

use crate::backend::Backend;
use crate::connector::Connector;
use crate::endpoint::{BackendService, KnownAddresses};
use crate::group::Upstream;
use crate::limiter::Limiter;
use crate::settings::{BackendSettings, ConcurrencyLimit, ConnectOptions, UpstreamSettings};
use crate::tls::BackendTlsFiles;
use crate::url::{BackendUrl, Scheme};
use anyhow::{Context, Result};
use manyshake_credentials::Loader;
use manyshake_metrics::BackendState;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// Every group of a server.
pub struct Upstreams {
    connect: ConnectOptions,
    groups: HashMap<UpstreamSettings, Arc<Upstream>>,
    /// Whether any HTTP backend wants a PROXY header.
    pub sends_proxy_header: bool,
    /// The groups that have been asked for since [`Self::finish_site`].
    requested: Vec<Arc<Upstream>>,
    current: Reusable,
    /// While a reload is under way, what is in force.
    earlier: Option<Reusable>,
}

/// What a reload takes over.
#[derive(Clone, Default)]
struct Reusable {
    files: BackendTlsFiles,
    backends: HashMap<BackendKey, Arc<Backend>>,
    /// One cap holds for all the sites and routes that give it for the same URL.
    limiters: HashMap<(BackendUrl, ConcurrencyLimit), Arc<Limiter>>,
    addresses: HashMap<BackendUrl, Arc<KnownAddresses>>,
}

/// A backend outlives a reload, with its connections and its health, if these stay the same.
#[derive(Clone, PartialEq, Eq, Hash)]
struct BackendKey {
    url: BackendUrl,
    limit: Option<ConcurrencyLimit>,
    /// Those of its group, without what bears only on balancing.
    settings: UpstreamSettings,
    tls_digest: Option<u64>,
    /// Tells apart those that are otherwise alike, in different groups.
    repeat: usize,
}

impl Upstreams {
    /// No groups yet. They will take over those of the `previous` backends that they need.
    pub fn new(connect: ConnectOptions, previous: Option<&Self>) -> Self {
        Self {
            connect,
            groups: HashMap::new(),
            sends_proxy_header: false,
            requested: Vec::new(),
            current: Reusable::default(),
            earlier: previous.map(|previous| previous.current.clone()),
        }
    }

    /// Lets go of the backends that no group has taken over.
    pub fn finish(self) -> Self {
        Self {
            earlier: None,
            ..self
        }
    }

    /// The group that `settings` describe.
    pub fn get(
        &mut self,
        settings: UpstreamSettings,
        loader: &mut Loader,
    ) -> Result<Arc<Upstream>> {
        if let Some(upstream) = self.groups.get(&settings) {
            self.requested.push(upstream.clone());
            return Ok(upstream.clone());
        }
        settings.validate()?;
        let backends = settings.backends.iter().map(|own| {
            let backend = self.backend(own, &settings, loader);
            backend.with_context(|| format!("cannot use the backend {}", own.url))
        });
        let upstream = Arc::new(Upstream {
            backends: backends.collect::<Result<_>>()?,
            settings: Arc::new(settings.clone()),
            connect: self.connect,
        });
        self.sends_proxy_header |= upstream.is_http() && settings.send_proxy.is_some();
        self.groups.insert(settings, upstream.clone());
        self.requested.push(upstream.clone());
        Ok(upstream)
    }

    /// The URLs in the groups that have been asked for since the last call, all for one site.
    /// Probes may ask them for its `name`.
    pub fn finish_site(&mut self, name: Option<&str>) -> Vec<String> {
        let mut urls = Vec::new();
        for backend in std::mem::take(&mut self.requested)
            .iter()
            .flat_map(|it| &it.backends)
        {
            name.map(|name| backend.service.site_name.get_or_init(|| name.into()));
            urls.push(backend.service.url.to_string());
        }
        urls
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        self.groups.values()
    }

    /// One for each backend of each group.
    pub fn states(&self) -> Vec<BackendState> {
        let (now, mut limiters) = (Instant::now(), self.current.limiters.clone());
        let state = |(key, backend): (&BackendKey, &Arc<Backend>)| {
            let limiter = (key.limit).and_then(|limit| limiters.remove(&(key.url.clone(), limit)));
            BackendState::new(
                key.url.to_string(),
                backend.address_states(now),
                backend.service.failures.load(Relaxed),
                limiter.map_or(0, |limiter| limiter.queued()),
            )
        };
        self.current.backends.iter().map(state).collect()
    }

    fn backend(
        &mut self,
        own: &BackendSettings,
        settings: &UpstreamSettings,
        loader: &mut Loader,
    ) -> Result<Arc<Backend>> {
        let (url, nothing) = (&own.url, Reusable::default());
        let (current, earlier) = (&mut self.current, self.earlier.as_ref().unwrap_or(&nothing));
        let check = settings.health_check.as_ref();
        let check_scheme = check.map_or(url.scheme, |check| check.scheme(url.scheme));
        let has_tls = [url.scheme, check_scheme].contains(&Scheme::Https);
        let client = || (current.files).client(url, &settings.tls, &earlier.files, loader);
        let tls = has_tls.then(client).transpose()?;
        let limiter = own.limit.map(|limit| {
            let key = (url.clone(), limit);
            let kept = earlier.limiters.get(&key).cloned();
            let new = || kept.unwrap_or_else(|| Limiter::new(limit));
            current.limiters.entry(key).or_insert_with(new).clone()
        });
        let known = || earlier.addresses.get(url).cloned().unwrap_or_default();
        let addresses = current
            .addresses
            .entry(url.clone())
            .or_insert_with(known)
            .clone();
        let mut key = BackendKey {
            url: url.clone(),
            limit: own.limit,
            settings: UpstreamSettings {
                health_check: check.cloned(),
                tls: settings.tls.clone(),
                send_proxy: settings.send_proxy,
                ..UpstreamSettings::default()
            },
            tls_digest: tls.as_ref().map(|tls| tls.digest),
            repeat: 0,
        };
        while current.backends.contains_key(&key) {
            key.repeat += 1;
        }
        let connector = |scheme, send_proxy| Connector {
            scheme,
            tls: tls.clone().filter(|_| scheme == Scheme::Https),
            send_proxy,
            requires_http1: false.into(),
        };
        let backend = match earlier.backends.get(&key) {
            Some(backend) => backend.clone(),
            None => {
                let service = BackendService {
                    url: url.clone(),
                    connector: connector(url.scheme, settings.send_proxy),
                    limiter,
                    failures: 0.into(),
                    health_check: check.cloned(),
                    site_name: Default::default(),
                    addresses,
                };
                // Another port is taken to be another program, which wants no PROXY header.
                let is_same_port = check.is_none_or(|check| check.port.is_none());
                let check_connector = (!is_same_port || check_scheme != url.scheme)
                    .then(|| connector(check_scheme, settings.send_proxy.filter(|_| is_same_port)));
                Backend::new(service, check_connector, self.earlier.is_some())?.into()
            }
        };
        current.backends.insert(key, backend.clone());
        Ok(backend)
    }
}
