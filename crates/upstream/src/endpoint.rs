//! One address of a backend, as all workers share it.

use crate::connector::{Connector, is_local_failure};
use crate::fastcgi::WaitingList;
use crate::health::Health;
use crate::limiter::Limiter;
use crate::url::BackendUrl;
use manyshake_metrics::log_limits::BACKEND_FAILURES;
use socket2::SockAddr;
use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use tokio::sync::Notify;

pub(crate) struct BackendEndpoint {
    /// No other has it, in any configuration.
    pub(crate) number: usize,
    /// The URL, and the address if the URL has a name.
    pub(crate) name: String,
    pub(crate) address: SockAddr,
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
        if is_local_failure(error) || self.health.fail_to_connect(Instant::now()) || !has_stand_in {
            let message = format_args!("cannot connect to the backend {}: {error}", self.name);
            self.service.count_failure(message);
        }
    }

    /// It was reached, and did not give a whole, valid answer.
    pub(crate) fn report_failure(&self, cause: impl Display) {
        self.health.fail(Instant::now());
        self.log_failure(cause);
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
