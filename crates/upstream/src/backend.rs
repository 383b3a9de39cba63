//! One backend, as all workers share it: its addresses and its health.

use crate::connection::BackendConnection;
use crate::health::Health;
use crate::settings::{BackendSettings, ConnectOptions};
use crate::stream::BackendStream;
use crate::tls;
use crate::url::{BackendAddr, BackendUrl, Scheme};
use manyshake_http::{Error, Request, Transport, h1, h2};
use manyshake_metrics::log_limits::BACKEND_FAILURES;
use manyshake_os::listen::is_exhaustion;
use manyshake_os::stream::Stream;
use socket2::SockAddr;
use std::cell::Cell;
use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;
use tokio::time::timeout;

/// One entry of `to`.
pub struct Backend {
    /// No other has it, in any configuration.
    pub(crate) number: usize,
    pub(crate) url: BackendUrl,
    pub(crate) weight: u16,
    addresses: Mutex<Arc<[SockAddr]>>,
    /// Raised when an address is withdrawn, which retires the connections made before.
    pub(crate) generation: AtomicUsize,
    pub(crate) health: Health,
    pub(crate) failures: AtomicU64,
    pub(crate) tls: Option<tls::Connector>,
    /// It has refused a request on HTTP/2.
    requires_http1: AtomicBool,
}

impl Backend {
    pub(crate) fn new(settings: &BackendSettings, tls: Option<tls::Connector>) -> io::Result<Self> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let (url, health) = (&settings.url, Health::default());
        let addresses = match resolve(&url.addr) {
            // It may be a container that has yet to start, and no other backend depends on it.
            Err(error) if matches!(url.addr, BackendAddr::Network(_)) => {
                tracing::warn!("cannot resolve the backend {url}, so it is down: {error}");
                health.is_unresolved.store(true, Relaxed);
                Arc::default()
            }
            result => result?,
        };
        Ok(Self {
            number: MADE.fetch_add(1, Relaxed),
            url: url.clone(),
            weight: settings.weight,
            addresses: Mutex::new(addresses),
            generation: AtomicUsize::new(0),
            health,
            failures: AtomicU64::new(0),
            tls,
            requires_http1: AtomicBool::new(false),
        })
    }

    /// Tries each of its addresses, starting at the one whose `turn` it is.
    pub(crate) async fn connect(
        &self,
        options: &ConnectOptions,
        turn: usize,
        writes_at_once: bool,
    ) -> io::Result<Stream> {
        let addresses = self.addresses();
        let (later, first) = addresses.split_at(turn % addresses.len().max(1));
        let mut failure = None;
        for address in first.iter().chain(later) {
            let connect = Stream::connect(address, options.keepalive, writes_at_once);
            match timeout(options.timeout, connect).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => failure = Some(error),
                Err(_) => failure = Some(ErrorKind::TimedOut.into()),
            }
        }
        Err(failure.unwrap_or_else(|| io::Error::other("its name does not resolve")))
    }

    /// A new connection.
    pub(crate) async fn open(
        &self,
        options: &ConnectOptions,
        turn: usize,
        offers_h2: bool,
    ) -> io::Result<BackendConnection> {
        let stream = self.connect(options, turn, true).await?;
        let is_in_tunnel = Rc::<Cell<bool>>::default();
        let (io, is_h2, scheme): (Box<dyn Transport>, _, _) = match &self.tls {
            Some(tls) => {
                let handshake = tls.connect(stream, offers_h2);
                let (stream, is_h2) = timeout(options.timeout, handshake).await??;
                (Box::new(stream), is_h2, "https")
            }
            None => {
                let stream = BackendStream::new(stream, is_in_tunnel.clone());
                (Box::new(stream), self.url.scheme == Scheme::H2c, "http")
            }
        };
        let head_limit = options.head_bytes;
        if is_h2 {
            let connection = h2::Connection::new(io, scheme, head_limit).await;
            return Ok(BackendConnection::H2(Rc::new(
                connection.map_err(io::Error::other)?,
            )));
        }
        let connection = h1::Connection::new(io, head_limit).with_tunnel_flag(is_in_tunnel);
        Ok(BackendConnection::H1(Box::new(connection)))
    }

    /// Only HTTP/1.1 can switch protocols, and only HTTP/2 can carry gRPC.
    pub(crate) fn may_use_h2(&self, request: &Request, needs_http1: bool) -> bool {
        let is_grpc = || {
            let kind = request.fields.get("content-type");
            let rest = kind.and_then(|kind| kind.strip_prefix(b"application/grpc"));
            rest.is_some_and(|rest| !rest.starts_with(b"-web"))
        };
        match self.url.scheme {
            Scheme::Https if needs_http1 || request.upgrade.is_some() => false,
            Scheme::Https => !self.requires_http1.load(Relaxed) || is_grpc(),
            scheme => scheme == Scheme::H2c,
        }
    }

    /// Whether `error` asks for HTTP/1.1, and the backend can be spoken to so. It then is from now on.
    pub fn falls_back(&self, error: &Error) -> bool {
        let falls_back = self.url.scheme == Scheme::Https && error.requires_http1();
        if falls_back && !self.requires_http1.swap(true, Relaxed) {
            tracing::info!("the backend {} asks for HTTP/1.1", self.url);
        }
        falls_back
    }

    fn addresses(&self) -> Arc<[SockAddr]> {
        self.addresses
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub(crate) fn set_addresses(&self, new: Arc<[SockAddr]>) {
        let mut addresses = self
            .addresses
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if !addresses.iter().all(|old| new.contains(old)) {
            self.generation.fetch_add(1, Relaxed);
            tracing::info!("the backend {} has new addresses", self.url);
        }
        *addresses = new;
        if self.health.is_unresolved.swap(false, Relaxed) {
            self.health.succeed();
            tracing::info!("the name of the backend {} resolves", self.url);
        }
    }

    pub(crate) fn report_unreachable(&self, error: &io::Error) {
        if !is_exhaustion(error) {
            self.health.set_aside(Instant::now());
        }
        self.report(format_args!(
            "cannot connect to the backend {}: {error}",
            self.url
        ));
    }

    /// It was reached, and did not give a whole, valid answer.
    pub fn report_failure(&self, cause: impl Display) {
        self.health.fail(Instant::now());
        self.log_failure(cause);
    }

    /// Likewise, where that says nothing of its health.
    pub fn log_failure(&self, cause: impl Display) {
        self.report(format_args!("the backend {} failed: {cause}", self.url));
    }

    /// It gave a whole, valid answer.
    pub fn report_success(&self) {
        self.health.succeed();
    }

    fn report(&self, message: fmt::Arguments<'_>) {
        self.failures.fetch_add(1, Relaxed);
        if BACKEND_FAILURES.allows() {
            tracing::warn!("{message}");
        }
    }
}

/// Blocks while it asks the resolver.
pub(crate) fn resolve(addr: &BackendAddr) -> io::Result<Arc<[SockAddr]>> {
    match addr {
        BackendAddr::Network(authority) => {
            Ok(authority.to_socket_addrs()?.map(Into::into).collect())
        }
        BackendAddr::Unix(path) => Ok([SockAddr::unix(path)?].into()),
    }
}
