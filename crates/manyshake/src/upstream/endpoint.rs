//! One backend, as all workers share it: its addresses and its health.

use super::health::Health;
use super::tls;
use crate::config::Timeouts;
use crate::config::target::{Backend, Place, Target};
use manyshake_os::listen::is_exhaustion;
use manyshake_os::stream::Stream;
use socket2::SockAddr;
use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;
use tokio::time::timeout;

pub struct Endpoint {
    /// No other has it, in any configuration.
    pub(super) number: usize,
    pub target: Target,
    pub(super) weight: u16,
    addresses: Mutex<Arc<[SockAddr]>>,
    /// Raised when an address is withdrawn, which retires the connections made before.
    pub(super) generation: AtomicUsize,
    pub(super) health: Health,
    pub(super) failures: AtomicU64,
    pub(super) tls: Option<tls::Connector>,
    /// It has refused a request on HTTP/2.
    pub(super) requires_http1: AtomicBool,
}

impl Endpoint {
    pub(super) fn new(backend: &Backend, tls: Option<tls::Connector>) -> io::Result<Self> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let (target, health) = (&backend.url, Health::default());
        let addresses = match resolve(&target.place) {
            // It may be a container that has yet to start, and no other backend depends on it.
            Err(error) if matches!(target.place, Place::Network(_)) => {
                tracing::warn!("cannot resolve the backend {target}, so it is down: {error}");
                health.is_unresolved.store(true, Relaxed);
                Arc::default()
            }
            result => result?,
        };
        Ok(Self {
            number: MADE.fetch_add(1, Relaxed),
            target: target.clone(),
            weight: backend.weight,
            addresses: Mutex::new(addresses),
            generation: AtomicUsize::new(0),
            health,
            failures: AtomicU64::new(0),
            tls,
            requires_http1: AtomicBool::new(false),
        })
    }

    /// Tries each of its addresses, starting at the one whose `turn` it is.
    pub(super) async fn connect(
        &self,
        timeouts: &Timeouts,
        turn: usize,
        writes_at_once: bool,
    ) -> io::Result<Stream> {
        let addresses = self.addresses();
        let (later, first) = addresses.split_at(turn % addresses.len().max(1));
        let mut failure = None;
        for address in first.iter().chain(later) {
            let connect = Stream::connect(address, timeouts.keepalive.0, writes_at_once);
            match timeout(timeouts.connect.0, connect).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => failure = Some(error),
                Err(_) => failure = Some(ErrorKind::TimedOut.into()),
            }
        }
        Err(failure.unwrap_or_else(|| io::Error::other("its name does not resolve")))
    }

    fn addresses(&self) -> Arc<[SockAddr]> {
        self.addresses
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub(super) fn set_addresses(&self, new: Arc<[SockAddr]>) {
        let mut addresses = self
            .addresses
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if !addresses.iter().all(|old| new.contains(old)) {
            self.generation.fetch_add(1, Relaxed);
            tracing::info!("the backend {} has new addresses", self.target);
        }
        *addresses = new;
        if self.health.is_unresolved.swap(false, Relaxed) {
            self.health.succeed();
            tracing::info!("the name of the backend {} resolves", self.target);
        }
    }

    pub(super) fn report_unreachable(&self, error: &io::Error) {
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

    /// Likewise, where that says nothing of its health.
    pub fn log_failure(&self, cause: impl Display) {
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
pub(super) fn resolve(place: &Place) -> io::Result<Arc<[SockAddr]>> {
    match place {
        Place::Network(authority) => Ok(authority.to_socket_addrs()?.map(Into::into).collect()),
        Place::Unix(path) => Ok([SockAddr::unix(path)?].into()),
    }
}
