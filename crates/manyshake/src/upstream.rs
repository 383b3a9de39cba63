//! A group of backends: which one to use, and how to reach it.

mod balance;
mod health;
mod link;
mod pool;
mod tls;
mod watch;

pub use pool::{Busy, Pools};
pub use watch::watch;

use crate::config::Timeouts;
use crate::config::site::{HealthCheck, Options};
use crate::config::target::{Backend, Place, Scheme, Target};
use crate::config::values::{Balance, Name};
use crate::worker::Worker;
use anyhow::{Context, Result, bail};
use health::Health;
use manyshake_os::listen::is_exhaustion;
use manyshake_os::stream::Stream;
use socket2::SockAddr;
use std::collections::HashMap;
use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;
use tokio::time::timeout;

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

pub struct Upstream {
    endpoints: Vec<Arc<Endpoint>>,
    balance: Balance,
    health_check: Option<HealthCheck>,
}

impl Upstream {
    pub fn is_http(&self) -> bool {
        self.endpoints
            .iter()
            .all(|endpoint| endpoint.target.scheme != Scheme::Tcp)
    }

    /// Connects to the backend whose turn it is, or else to the next that answers.
    pub async fn connect(&self, worker: &Worker, writes_at_once: bool) -> Option<(Stream, Busy)> {
        let (mut tried, timeouts) = (Vec::new(), worker.server().timeouts);
        while let Some(endpoint) = self.choose(worker, &tried) {
            let pool = worker.pools.of(endpoint);
            let busy = pool.occupy();
            match endpoint
                .connect(&timeouts, pool.next_turn(), writes_at_once)
                .await
            {
                Ok(stream) => {
                    endpoint.health.succeed();
                    return Some((stream, busy));
                }
                Err(error) => endpoint.report_unreachable(&error),
            }
            tried.push(endpoint.number);
        }
        None
    }

    /// Those that are down come last, and are tried all the same: to refuse would help nobody.
    fn choose(&self, worker: &Worker, tried: &[usize]) -> Option<&Arc<Endpoint>> {
        let untried = self
            .endpoints
            .iter()
            .filter(|endpoint| !tried.contains(&endpoint.number));
        if self.endpoints.len() == 1 {
            return untried.clone().next();
        }
        let now = Instant::now();
        let pick = |wants_up| {
            let candidates = untried
                .clone()
                .filter(|endpoint| endpoint.health.is_up(now) == wants_up);
            let candidates = candidates.map(|endpoint| {
                (
                    endpoint,
                    endpoint.weight,
                    worker.pools.of(endpoint).load.clone(),
                )
            });
            balance::choose(self.balance, candidates)
        };
        pick(true).or_else(|| pick(false))
    }
}

impl Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let targets: Vec<_> = self
            .endpoints
            .iter()
            .map(|endpoint| endpoint.target.to_string())
            .collect();
        f.write_str(&targets.join(", "))
    }
}

/// One backend.
pub struct Endpoint {
    /// No other has it, in any configuration.
    number: usize,
    pub target: Target,
    weight: u16,
    addresses: Mutex<Arc<[SockAddr]>>,
    /// Raised when an address is withdrawn, which retires the connections made before.
    generation: AtomicUsize,
    health: Health,
    failures: AtomicU64,
    tls: Option<tls::Connector>,
}

impl Endpoint {
    fn new(backend: &Backend, tls: Option<tls::Connector>) -> io::Result<Self> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        Ok(Self {
            number: MADE.fetch_add(1, Relaxed),
            target: backend.url.clone(),
            weight: backend.weight,
            addresses: Mutex::new(resolve(&backend.url.place)?),
            generation: AtomicUsize::new(0),
            health: Health::default(),
            failures: AtomicU64::new(0),
            tls,
        })
    }

    /// Tries each of its addresses, starting at the one whose `turn` it is.
    async fn connect(
        &self,
        timeouts: &Timeouts,
        turn: usize,
        writes_at_once: bool,
    ) -> io::Result<Stream> {
        let addresses = self.addresses();
        let (later, first) = addresses.split_at(turn % addresses.len().max(1));
        let mut failure = ErrorKind::NotFound.into();
        for address in first.iter().chain(later) {
            let connect = Stream::connect(address, timeouts.keepalive.0, writes_at_once);
            match timeout(timeouts.connect.0, connect).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => failure = error,
                Err(_) => failure = ErrorKind::TimedOut.into(),
            }
        }
        Err(failure)
    }

    fn addresses(&self) -> Arc<[SockAddr]> {
        self.addresses
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    fn set_addresses(&self, new: Arc<[SockAddr]>) {
        let mut addresses = self
            .addresses
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if !addresses.iter().all(|old| new.contains(old)) {
            self.generation.fetch_add(1, Relaxed);
            tracing::info!("the backend {} has new addresses", self.target);
        }
        *addresses = new;
    }

    fn report_unreachable(&self, error: &io::Error) {
        if !is_exhaustion(error) {
            self.health.set_aside(Instant::now());
        }
        self.report(format_args!(
            "cannot connect to the backend {}: {error}",
            self.target
        ));
    }

    /// It was reached, and did not give a whole, valid answer.
    pub fn report_failure(&self, cause: impl Display) {
        self.health.fail(Instant::now());
        self.log_failure(cause);
    }

    fn log_failure(&self, cause: impl Display) {
        self.report(format_args!("the backend {} failed: {cause}", self.target));
    }

    pub fn report_success(&self) {
        self.health.succeed();
    }

    fn report(&self, message: fmt::Arguments<'_>) {
        self.failures.fetch_add(1, Relaxed);
        if crate::log::BACKEND_FAILURES.allows() {
            tracing::warn!("{message}");
        }
    }
}

/// Blocks while it asks the resolver.
fn resolve(place: &Place) -> io::Result<Arc<[SockAddr]>> {
    match place {
        Place::Network(authority) => Ok(authority.to_socket_addrs()?.map(Into::into).collect()),
        Place::Unix(path) => Ok([SockAddr::unix(path)?].into()),
    }
}
