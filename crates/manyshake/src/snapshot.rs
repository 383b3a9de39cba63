//! All that the workers share: keys loaded, names resolved, and the fastest code chosen.

use crate::load::{ListenerTable, Service};
use manyshake_batch::Plan;
use manyshake_config::Timeouts;
use manyshake_config::limits::Capacity;
use manyshake_http::Limits;
use manyshake_net::{AccessLog, ListenerId};
use manyshake_quic::CongestionControl;
use manyshake_tls::Sites;
use manyshake_upstream::Upstreams;
use manyshake_web::HttpSites;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

/// What a worker needs to serve a connection. It never changes: a reload makes a new one.
pub struct Snapshot {
    /// Counts the loads.
    pub generation: u32,
    /// Those of all listeners. A client's is chosen among [`Self::sites_of`] its own.
    pub sites: Arc<Sites>,
    pub listeners: ListenerTable,
    /// One for each site.
    pub services: Vec<Service>,
    pub upstreams: Upstreams,
    pub limits: Limits,
    pub capacity: Capacity,
    pub resolve_interval: Duration,
    pub plan: Arc<Plan>,
    pub timeouts: Timeouts,
    pub log: Option<Arc<AccessLog>>,
    /// Whether the access log or the admin port wants to know of requests and their times.
    pub is_observed: bool,
    pub http: Arc<HttpSites>,
    pub quic_congestion_control: CongestionControl,
    pub allows_quic_migration: bool,
    /// Whether ACME is on, so that `acme-tls/1` is ours to answer.
    pub answers_challenges: bool,
}

impl Snapshot {
    /// Whether `peer` is in `accept_proxy_from`.
    pub fn is_proxy(&self, peer: IpAddr) -> bool {
        (self.http.settings.accept_proxy_from.iter()).any(|network| network.contains(&peer))
    }

    pub fn sites_of(&self, listener: ListenerId) -> &Sites {
        &self.http.listener(listener).sites
    }

    pub fn serves_http3(&self) -> bool {
        self.http.http3.contains(&true)
    }
}
