//! One address of a backend, as all workers share it.

use crate::connector::{Connector, is_local_failure};
use crate::fastcgi::WaitingList;
use crate::health::{Health, HealthStatus, Suspicion};
use crate::limiter::Limiter;
use crate::record::connect_cause;
use crate::settings::{CheckKind, HealthCheck};
use crate::url::BackendUrl;
use manyshake_http::Cause;
use manyshake_metrics::log_limits::{BACKEND_CHANGES, BACKEND_FAILURES};
use manyshake_metrics::{AddressMetrics, AddressState, Outage};
use socket2::SockAddr;
use std::fmt::{self, Display};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Instant, SystemTime};
use tokio::sync::Notify;

pub(crate) struct BackendEndpoint {
    /// No other has it, in any configuration.
    pub(crate) number: usize,
    /// The URL, and the address if the URL has a name.
    pub(crate) name: String,
    pub(crate) address: SockAddr,
    pub(crate) metrics: Arc<AddressMetrics>,
    /// Its latest, which may be over. Held while its health gets worse, so that the two agree.
    outage: Mutex<Option<Outage>>,
    pub(crate) service: Arc<BackendService>,
    pub(crate) health: Health,
    /// Told when it begins to fail its checks.
    pub(crate) taken_out: Notify,
    /// Its FastCGI connections that may be waiting for a child.
    pub(crate) waiting: Arc<WaitingList>,
    is_withdrawn: AtomicBool,
}

/// What the addresses of one backend have in common.
pub(crate) struct BackendService {
    pub(crate) url: BackendUrl,
    pub(crate) connector: Connector,
    pub(crate) limiter: Option<Arc<Limiter>>,
    pub(crate) failures: AtomicU64,
    pub(crate) health_check: Option<HealthCheck>,
    /// A name of the first site that has used it.
    pub(crate) site_name: OnceLock<String>,
    pub(crate) addresses: Arc<KnownAddresses>,
}

/// The counts of a URL's addresses, which every route that names it shares, over reloads too.
#[derive(Default)]
pub(crate) struct KnownAddresses(Mutex<Vec<Weak<AddressMetrics>>>);

impl KnownAddresses {
    fn metrics(&self, label: &str) -> Arc<AddressMetrics> {
        let known = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|metrics| metrics.strong_count() > 0);
        let found = (known.iter().filter_map(Weak::upgrade)).find(|it| *it.address == *label);
        found.unwrap_or_else(|| {
            let metrics = Arc::new(AddressMetrics::new(label.into()));
            known.push(Arc::downgrade(&metrics));
            metrics
        })
    }
}

/// Such as `127.0.0.1:8080` or `unix:/run/app.sock`.
pub(crate) fn label(address: &SockAddr) -> String {
    match (address.as_socket(), address.as_pathname()) {
        (Some(address), _) => address.to_string(),
        (None, path) => format!("unix:{}", path.unwrap_or("".as_ref()).display()),
    }
}

impl BackendService {
    pub(crate) fn count_failure(&self, message: fmt::Arguments<'_>) {
        self.failures.fetch_add(1, Relaxed);
        warn(message);
    }
}

/// Logs a line about a backend, unless there have been too many.
pub(crate) fn warn(message: fmt::Arguments<'_>) {
    if BACKEND_FAILURES.allows() {
        tracing::warn!("{message}");
    }
}

impl BackendEndpoint {
    pub(crate) fn new(service: &Arc<BackendService>, address: SockAddr, is_added: bool) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let url = &service.url;
        Self {
            metrics: service.addresses.metrics(&label(&address)),
            outage: Mutex::default(),
            number: MADE.fetch_add(1, Relaxed),
            name: match address.as_socket().filter(|_| url.has_name()) {
                Some(address) => format!("{url} at {}", address.ip()),
                None => url.to_string(),
            },
            address,
            service: service.clone(),
            health: Health::new(Instant::now(), is_added),
            taken_out: Notify::new(),
            waiting: WaitingList::new(Instant::now()),
            is_withdrawn: false.into(),
        }
    }

    /// Whether its name has ceased to have this address, or a reload has removed its backend.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.is_withdrawn.load(Relaxed)
    }

    pub(crate) fn withdraw(&self) {
        self.is_withdrawn.store(true, Relaxed);
        self.health.retire_connections();
    }

    /// If it `has_stand_in` among the addresses of its name, as `::1` has in `localhost`, only the
    /// first failure of a run is logged.
    pub(crate) fn report_unreachable(&self, error: &io::Error, has_stand_in: bool) {
        if is_local_failure(error) || self.fail_to_connect(error) || !has_stand_in {
            let message = format_args!("cannot connect to the backend {}: {error}", self.name);
            self.service.count_failure(message);
        }
    }

    /// It was reached, and did not give a whole, valid answer.
    pub(crate) fn report_failure(&self, cause: Cause, error: impl Display) {
        self.log_failure(&error);
        let reason = format_args!("its requests fail: {error}");
        self.worsen(cause.name(), reason, Health::fail);
    }

    /// Likewise, where that says nothing of its health.
    pub(crate) fn log_failure(&self, cause: impl Display) {
        let message = format_args!("the backend {} failed: {cause}", self.name);
        self.service.count_failure(message);
    }

    /// It has given a sign of life.
    pub(crate) fn hear(&self) {
        if self.health.hear(Instant::now) {
            tracing::info!("the backend {} answers again", self.name);
        }
    }
}

/// How it goes down and comes back.
impl BackendEndpoint {
    pub(crate) fn state(&self, now: Instant) -> AddressState {
        let latest = self.lock_outage();
        AddressState {
            address: self.metrics.address.clone(),
            outage: latest.as_ref().filter(|_| !self.is_up(now)).cloned(),
            metrics: self.metrics.clone(),
        }
    }

    /// Returns whether that is news.
    pub(crate) fn fail_to_connect(&self, error: &io::Error) -> bool {
        let reason = format_args!("cannot connect: {error}");
        self.worsen(connect_cause(error).name(), reason, Health::fail_to_connect)
    }

    /// For too many of `status` in a row.
    pub(crate) fn set_aside(&self, status: u16) {
        let reason = format_args!("it keeps answering {status}");
        self.worsen("gateway_errors", reason, Health::set_aside);
    }

    pub(crate) fn miss_probe(&self, suspicion: Suspicion) {
        if self.health.holds(suspicion) {
            let miss = |health: &Health, _| health.miss_probe(suspicion);
            self.worsen("silent", format_args!("it has gone silent"), miss);
        }
    }

    pub(crate) fn record_check(&self, result: anyhow::Result<()>) {
        let check = self.service.health_check.as_ref();
        let is_request = check.is_some_and(|it| it.port.is_none() && it.kind != CheckKind::Connect);
        let record = |health: &Health, now| health.record_check(result.is_ok(), is_request, now);
        match &result {
            Ok(()) if record(&self.health, Instant::now()) => self.note_return(),
            Err(why) if self.worsen("health_check", format_args!("{why}"), record) => {
                self.taken_out.notify_waiters();
            }
            _ => {}
        }
    }

    /// It has given a request a whole answer.
    pub(crate) fn succeed(&self) {
        if self.health.succeed(Instant::now) {
            self.note_return();
        }
    }

    /// It has answered a probe.
    pub(crate) fn recover(&self) {
        if self.health.recover(Instant::now()) {
            self.note_return();
        }
    }

    /// Whether it last went down for taking requests and leaving them unanswered.
    pub(crate) fn has_hung(&self) -> bool {
        let causes = [manyshake_http::Cause::BackendTimeout.name(), "silent"];
        (self.lock_outage().as_ref()).is_some_and(|outage| causes.contains(&outage.cause))
    }

    fn note_return(&self) {
        if !self.health.is_failing() && !self.health.fails_checks() && BACKEND_CHANGES.allows() {
            tracing::info!("the backend {} is up again", self.name);
        }
    }

    /// Makes a `change` to its health. If it is down after that, this is why.
    fn worsen<T>(
        &self,
        cause: &'static str,
        reason: fmt::Arguments<'_>,
        change: impl FnOnce(&Health, Instant) -> T,
    ) -> T {
        let (mut latest, now) = (self.lock_outage(), Instant::now());
        let ongoing = latest.as_ref().filter(|_| !self.is_up(now));
        let ongoing = ongoing.map(|outage| outage.since);
        let result = change(&self.health, now);
        if !self.is_up(now) {
            *latest = Some(Outage {
                cause,
                reason: reason.to_string(),
                since: ongoing.unwrap_or_else(SystemTime::now),
            });
            drop(latest);
            if ongoing.is_none() && BACKEND_CHANGES.allows() {
                tracing::warn!("the backend {} is down: {reason}", self.name);
            }
        }
        result
    }

    fn is_up(&self, now: Instant) -> bool {
        self.health.status(now) == HealthStatus::Up
    }

    fn lock_outage(&self) -> MutexGuard<'_, Option<Outage>> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
