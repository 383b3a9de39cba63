//! Makes a server's groups of backends, and carries their endpoints over a reload.

use super::{Endpoint, Upstream, tls};
use crate::config::site::{HealthCheck, Options};
use crate::config::target::{Backend, Scheme, Target};
use crate::config::values::{Balance, Name};
use anyhow::{Context, Result, bail};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// Every group of a server. Sites and routes that name the same backends in the same way share
/// one, and so its connections and its health.
#[derive(Default)]
pub struct Upstreams {
    groups: HashMap<Settings, Arc<Upstream>>,
    trust: tls::Trust,
    endpoints: HashMap<Identity, Arc<Endpoint>>,
    /// While a reload is under way, the endpoints in force.
    earlier: HashMap<Identity, Arc<Endpoint>>,
}

/// An endpoint outlives a reload, with its connections and its health, if these stay the same.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Identity {
    backend: Backend,
    health_check: Option<HealthCheck>,
    name: Option<Name>,
    /// Of the authorities that may vouch for it.
    trust: Option<u64>,
    /// Tells apart those that are otherwise alike, in different groups.
    repeat: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Settings {
    backends: Vec<Backend>,
    balance: Balance,
    health_check: Option<HealthCheck>,
    ca: Option<PathBuf>,
    name: Option<Name>,
}

impl Upstreams {
    /// No groups yet. They will take over those of the `previous` endpoints that they need.
    pub fn after(previous: Option<&Self>) -> Self {
        let earlier = previous.map(|previous| previous.endpoints.clone());
        Self {
            earlier: earlier.unwrap_or_default(),
            ..Self::default()
        }
    }

    /// Has the authorities of `previous` vouch for backends, so that their files are not read.
    pub fn keep_trust(&mut self, previous: &Self) {
        self.trust = previous.trust.clone();
    }

    /// Lets go of the endpoints that no group has taken over.
    pub fn finish(self) -> Self {
        Self {
            earlier: HashMap::new(),
            ..self
        }
    }

    /// The group that `options` describes. Its `to` is not empty.
    pub fn get(&mut self, options: &Options) -> Result<Arc<Upstream>> {
        let settings = Settings {
            backends: options.to.0.clone(),
            balance: options.balance.unwrap_or_default(),
            health_check: options.health_check.clone(),
            ca: options.backend_ca.clone(),
            name: options.backend_name.clone(),
        };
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
        if count(Scheme::Https) == 0 && (settings.ca.is_some() || settings.name.is_some()) {
            bail!("`backend_ca` and `backend_name` need an https:// backend beside them");
        }
        let endpoints = settings
            .backends
            .iter()
            .map(|backend| self.endpoint(backend, &settings));
        let upstream = Arc::new(Upstream {
            endpoints: endpoints.collect::<Result<_>>()?,
            balance: settings.balance,
            health_check: settings.health_check.clone(),
        });
        self.groups.insert(settings, upstream.clone());
        Ok(upstream)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        self.groups.values()
    }

    /// Each backend of each group, whether it is up, and how often it has failed.
    pub fn states(&self) -> impl Iterator<Item = (&Target, bool, u64)> {
        let now = Instant::now();
        self.endpoints.values().map(move |endpoint| {
            let failures = endpoint.failures.load(Relaxed);
            (&endpoint.target, endpoint.health.is_up(now), failures)
        })
    }

    fn endpoint(&mut self, backend: &Backend, settings: &Settings) -> Result<Arc<Endpoint>> {
        let target = &backend.url;
        let unusable = || format!("cannot use the backend {target}");
        let connector = || {
            self.trust
                .connector(target, settings.ca.as_deref(), settings.name.as_ref())
        };
        let tls = (target.scheme == Scheme::Https)
            .then(connector)
            .transpose()
            .with_context(unusable)?;
        let mut identity = Identity {
            backend: backend.clone(),
            health_check: settings.health_check.clone(),
            name: settings.name.clone(),
            trust: tls.as_ref().map(|tls| tls.trust),
            repeat: 0,
        };
        while self.endpoints.contains_key(&identity) {
            identity.repeat += 1;
        }
        let endpoint = match self.earlier.remove(&identity) {
            Some(endpoint) => endpoint,
            None => Arc::new(Endpoint::new(backend, tls).with_context(unusable)?),
        };
        self.endpoints.insert(identity, endpoint.clone());
        Ok(endpoint)
    }
}
