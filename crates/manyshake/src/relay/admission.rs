//! Judges a relay's client again after a reload.

use crate::server::{Seat, Service};
use crate::web::guard::Watching;
use crate::worker::{ReloadWatch, Worker};
use manyshake_tls::Negotiated;
use std::net::IpAddr;
use std::task::Context;

/// What a client was let in by.
pub struct Admission<'a> {
    reloads: ReloadWatch<'a>,
    server_name: Option<Box<str>>,
    source: IpAddr,
    tls: Negotiated,
}

impl<'a> Admission<'a> {
    pub fn new(
        worker: &'a Worker,
        seat: Seat,
        server_name: Option<&str>,
        source: IpAddr,
        tls: Negotiated,
    ) -> Self {
        Self {
            reloads: ReloadWatch::new(worker, seat.generation),
            server_name: server_name.map(Into::into),
            source,
            tls: Negotiated { alpn: None, ..tls },
        }
    }

    /// Whether a reload has just made the site for its name refuse it.
    pub(super) fn is_withdrawn(&mut self, cx: &Context<'_>, worker: &Worker) -> bool {
        self.reloads.register(cx);
        if !self.reloads.has_reloaded() {
            return false;
        }
        let server = worker.server();
        let Some(site) = server.sites.answering(self.server_name.as_deref()) else {
            return false;
        };
        let is_denied = matches!(
            &server.services[site],
            Service::Relay { guard: Some(guard), .. } if !Watching::alone(guard).allows(Some(self.source))
        );
        is_denied || !server.sites.admits(site, &self.tls)
    }
}
