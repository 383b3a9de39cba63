//! One entry of `to`, and the addresses that its name has.

use crate::connector::Connector;
use crate::endpoint::{BackendEndpoint, BackendService};
use crate::url::BackendAddr;
use manyshake_http::Cause;
use manyshake_metrics::{AddressState, Outage};
use socket2::SockAddr;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Instant, SystemTime};
use tokio::sync::watch;

pub(crate) struct Backend {
    pub(crate) service: Arc<BackendService>,
    /// For its health checks, if they speak another protocol or go to another port.
    pub(crate) check_connector: Option<Connector>,
    /// Empty only while its name has never resolved.
    pub(crate) endpoints: watch::Sender<Vec<Arc<BackendEndpoint>>>,
    /// Why that is, and since when.
    unresolved: Option<Outage>,
}

impl Backend {
    pub(crate) fn new(
        service: BackendService,
        check_connector: Option<Connector>,
        is_added: bool,
    ) -> io::Result<Self> {
        let service = Arc::new(service);
        let (url, mut unresolved) = (&service.url, None);
        let addresses = match resolve(&url.addr) {
            // It may be a container that has yet to start, and no other backend depends on it.
            Err(error) if url.has_name() => {
                tracing::warn!("cannot resolve the backend {url}, so it is down: {error}");
                unresolved = Some(Outage {
                    cause: Cause::BackendUnresolved.name(),
                    reason: format!("its name does not resolve: {error}"),
                    since: SystemTime::now(),
                });
                Vec::new()
            }
            result => result?,
        };
        let endpoint = |address| Arc::new(BackendEndpoint::new(&service, address, is_added));
        Ok(Self {
            endpoints: watch::Sender::new(addresses.into_iter().map(endpoint).collect()),
            service,
            check_connector,
            unresolved,
        })
    }

    pub(crate) fn address_states(&self, now: Instant) -> Vec<AddressState> {
        match &self.endpoints.borrow()[..] {
            [] => vec![AddressState {
                address: "".into(),
                outage: self.unresolved.clone(),
                metrics: Arc::default(),
            }],
            endpoints => endpoints.iter().map(|it| it.state(now)).collect(),
        }
    }

    pub(crate) fn is_resolved(&self) -> bool {
        !self.endpoints.borrow().is_empty()
    }

    /// An address that it had before keeps its health and its connections.
    pub(crate) fn set_addresses(&self, addresses: Vec<SockAddr>) {
        let (old, url) = (self.endpoints.borrow().clone(), &self.service.url);
        if old.iter().map(|endpoint| &endpoint.address).eq(&addresses) {
            return;
        }
        let endpoint = |address: &SockAddr| match old.iter().find(|it| it.address == *address) {
            Some(kept) => kept.clone(),
            None => Arc::new(BackendEndpoint::new(&self.service, address.clone(), true)),
        };
        (self.endpoints).send_replace(addresses.iter().map(endpoint).collect());
        let gone = old.iter().filter(|it| !addresses.contains(&it.address));
        gone.for_each(|endpoint| endpoint.withdraw());
        match old.is_empty() {
            true => tracing::info!("the name of the backend {url} resolves"),
            false => tracing::info!("the backend {url} has new addresses"),
        }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        (self.endpoints.borrow().iter()).for_each(|endpoint| endpoint.withdraw());
    }
}

/// Each address once, in an order that does not change. Blocks while it asks the resolver.
pub(crate) fn resolve(addr: &BackendAddr) -> io::Result<Vec<SockAddr>> {
    let mut addresses: Vec<SocketAddr> = match addr {
        BackendAddr::Network(authority) => authority.to_socket_addrs()?.collect(),
        BackendAddr::Unix(path) => return Ok(vec![SockAddr::unix(path)?]),
    };
    addresses.sort_unstable();
    addresses.dedup();
    Ok(addresses.into_iter().map(Into::into).collect())
}
