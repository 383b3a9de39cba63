//! Which site answers a request on a connection, and for how long its client stays let in.

use super::Visit;
use super::routes::{Hold, Route};
use crate::server::{Seat, Server, Service};
use crate::worker::ReloadWatch;
use manyshake_http::{Request, h3};
use manyshake_tls::Reuse;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::SystemTime;

/// The site that answers a request.
pub(super) struct SiteChoice {
    pub site: usize,
    pub routes: Rc<Hold>,
    /// The name that chose it, if it is not the connection's own site.
    pub other_host: Option<Box<str>>,
}

impl Visit<'_> {
    /// `None` if `request` must come on another connection.
    pub(super) fn choose_site(&self, request: &Request) -> Option<SiteChoice> {
        let server = self.worker.server();
        if self.seat.get()?.generation != server.generation || self.has_expired() {
            self.seat.set(self.reseat(&server));
        }
        let own = self.seat.get()?.site;
        let site = match server.services.len() {
            1 => own,
            _ => self.site_for(request.host_name(), own, &server)?,
        };
        let Service::Web(routes) = &server.services[site] else {
            return None;
        };
        Some(SiteChoice {
            site,
            routes: self.worker.routes.hold(site, routes),
            other_host: (site != own).then(|| request.host_name().into()),
        })
    }

    /// Whether the client's certificate has. Well before that the connection is closed in order, so
    /// that a client with a renewed one loses no request.
    fn has_expired(&self) -> bool {
        self.client.identity.as_ref().is_some_and(|identity| {
            let now = SystemTime::now();
            self.is_expiring.set(now > identity.close_after);
            now > identity.not_after
        })
    }

    fn site_for(&self, host: &str, own: usize, server: &Server) -> Option<usize> {
        let Some(site) = server.sites.find(host) else {
            // Such a name is the first site's. A backend that both share may think so too.
            return (own == 0 || !server.is_guarded(0)).then_some(own);
        };
        let connection = Reuse {
            site: own,
            server_name: self.server_name.as_deref(),
            schemes: self.schemes,
            negotiated: &self.tls,
        };
        // The other site's TLS settings may be stricter (RFC 9110, section 7.4).
        (site == own || server.sites.allows_reuse(site, host, &connection)).then_some(site)
    }

    /// Runs `answer`, unless a reload refuses the client before its end.
    pub(super) fn while_admitted<T>(
        &self,
        choice: &SiteChoice,
        route: &Route,
        mut answer: Pin<&mut impl Future<Output = T>>,
    ) -> impl Future<Output = Option<T>> {
        let mut reloads = ReloadWatch::new(self.worker, self.worker.server().generation);
        poll_fn(move |cx| {
            if reloads.has_reloaded() && self.is_refused(choice, route, &self.worker.server()) {
                return Poll::Ready(None);
            }
            let result = answer.as_mut().poll(cx);
            if result.is_pending() {
                reloads.register(cx);
            }
            result.map(Some)
        })
    }

    /// By the site that answers its name now. If none does, what is under way runs to its end.
    fn is_refused(&self, choice: &SiteChoice, route: &Route, server: &Server) -> bool {
        let name = choice.other_host.as_deref().or(self.server_name.as_deref());
        let Some(site) = server.sites.answering(name) else {
            return false;
        };
        // Behind a proxy the client was in the request's headers, which are gone.
        let is_direct = !(server.trusted_proxies.iter()).any(|range| range.contains(&self.source));
        let is_shut_out = is_direct
            && matches!(
                &server.services[site],
                Service::Web(routes) if routes.shuts_out(self.source, route, &choice.routes)
            );
        is_shut_out || !self.may_use(site, server)
    }

    /// Whether `site` would make a connection like this one now.
    fn may_use(&self, site: usize, server: &Server) -> bool {
        let is_quic = self.tls.alpn.as_deref() == Some(h3::ALPN);
        !(is_quic && server.is_proxy(self.source)) && server.sites.admits(site, &self.tls)
    }

    /// After a reload: the site that a new handshake would get, if this connection may use it.
    fn reseat(&self, server: &Server) -> Option<Seat> {
        let site = server.sites.answering(self.server_name.as_deref())?;
        if !self.may_use(site, server) {
            return None;
        }
        self.client.judge(self.source, &server.trusted_proxies);
        matches!(server.services[site], Service::Web(_)).then(|| Seat::new(server, site))
    }
}
