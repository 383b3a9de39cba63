//! All that the workers share: keys loaded, names resolved, and the fastest code chosen.

use crate::load::Service;
use crate::quic::Offer;
use ipnet::IpNet;
use manyshake_batch::Plan;
use manyshake_config::Timeouts;
use manyshake_config::limits::Capacity;
use manyshake_http::Limits;
use manyshake_net::AccessLog;
use manyshake_tls::Sites;
use manyshake_upstream::Upstreams;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

/// What a worker needs to serve a connection. It never changes: a reload makes a new one.
pub struct Snapshot {
    /// Counts the loads.
    pub generation: u32,
    pub sites: Arc<Sites>,
    /// One for each site.
    pub services: Vec<Service>,
    pub upstreams: Upstreams,
    pub limits: Limits,
    pub capacity: Capacity,
    pub resolve_interval: Duration,
    pub trusted_proxies: Vec<IpNet>,
    pub plan: Arc<Plan>,
    pub timeouts: Timeouts,
    pub accept_proxy_from: Vec<IpNet>,
    pub log: Option<Arc<AccessLog>>,
    /// Whether the access log or the admin port wants to know of requests and their times.
    pub is_observed: bool,
    /// Unless it is empty, the TLS addresses have UDP sockets too.
    pub http3: Offer,
    /// Whether ACME is on, so that `acme-tls/1` is ours to answer.
    pub answers_challenges: bool,
}

impl Snapshot {
    /// Whether `peer` is in `accept_proxy_from`.
    pub fn is_proxy(&self, peer: IpAddr) -> bool {
        (self.accept_proxy_from.iter()).any(|network| network.contains(&peer))
    }

    /// Whether a client certificate or a rule can keep a request from the site at `position`.
    pub fn is_guarded(&self, position: usize) -> bool {
        let has_rules =
            matches!(&self.services[position], Service::Web(routes) if routes.is_guarded);
        has_rules || self.sites.is_guarded(position)
    }
}

/// The site that a connection is for, in one generation of the server.
#[derive(Clone, Copy)]
pub struct Seat {
    pub generation: u32,
    pub site: usize,
}

impl Seat {
    pub fn new(server: &Snapshot, site: usize) -> Self {
        Self {
            generation: server.generation,
            site,
        }
    }
}
