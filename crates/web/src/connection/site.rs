//! Which site answers a request on a connection, and for how long its client stays let in.

use super::HttpConnection;
use crate::route::Route;
use crate::server::{HttpSites, LocalRouter};
use manyshake_http::{CurrentRequest, Request, RequestId};
use manyshake_net::RequestPermit;
use manyshake_tls::{OpenConnection, Transport};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::{Instant, SystemTime};

/// The site that a connection is for.
#[derive(Clone, Copy)]
pub struct SiteRef {
    /// That of the configuration.
    pub generation: u32,
    /// Its position there. Without TLS it is not used, since each request has its own.
    pub site: usize,
}

/// The site that answers a request.
pub(super) struct SiteChoice {
    pub site: usize,
    pub router: LocalRouter,
    /// The name that chose it, if it is not the connection's own site.
    pub other_host: Option<Box<str>>,
}

impl HttpConnection<'_> {
    /// The position of the site that answers `request`, if one does.
    pub fn site_of(&self, request: &Request) -> Option<usize> {
        Some(self.choose_site(request)?.site)
    }

    /// `None` if `request` must come on another connection.
    pub(super) fn choose_site(&self, request: &Request) -> Option<SiteChoice> {
        let sites = self.server.sites();
        if self.info.tls.is_none() {
            return self.choose_by_host(request, &sites);
        }
        if self.site.get()?.generation != sites.generation || self.has_expired() {
            self.site.set(self.site_after_reload(&sites));
        }
        let own = self.site.get()?.site;
        let site = match sites.routers.len() {
            1 => own,
            _ => self.site_for(request.host_name(), own, &sites)?,
        };
        Some(SiteChoice {
            site,
            router: self.server.router(site)?,
            other_host: (site != own).then(|| request.host_name().into()),
        })
    }

    /// That of the handshake's site, unless a reload has come since the last request.
    pub(super) fn own_router(&self) -> Option<LocalRouter> {
        let own = self.site.get().filter(|_| self.info.tls.is_some())?;
        let is_current = own.generation == self.server.sites().generation;
        is_current.then(|| self.server.router(own.site))?
    }

    /// For a connection without TLS. `None` also if its listener answers `request` by itself.
    fn choose_by_host(&self, request: &Request, sites: &HttpSites) -> Option<SiteChoice> {
        let (listener, host) = (sites.listener(self.info.listener), request.host_name());
        let (own, generation) = (self.site.get()?, sites.generation);
        if own.generation != generation {
            (self.downstream.is_trusted).set(sites.settings.trusts(self.info.source));
            let is_served = listener.redirects || listener.sites.default_site().is_some();
            self.site
                .set(is_served.then_some(SiteRef { generation, ..own }));
        }
        let site = match listener.sites.find(host) {
            _ if sites.challenge_for(request).is_some() => return None,
            Some(site) => site,
            None if listener.redirects && self.server.https_port(host).is_some() => return None,
            None => listener.sites.answering(None)?,
        };
        Some(SiteChoice {
            site,
            router: self.server.router(site)?,
            other_host: Some(host.into()),
        })
    }

    /// Whether the client's certificate has. Well before that the connection is closed in order, so
    /// that a client with a renewed one loses no request.
    fn has_expired(&self) -> bool {
        self.downstream.certificate.as_ref().is_some_and(|it| {
            let now = SystemTime::now();
            self.is_expiring.set(now > it.close_after);
            now > it.not_after
        })
    }

    fn site_for(&self, host: &str, own: usize, sites: &HttpSites) -> Option<usize> {
        let listener = &sites.listener(self.info.listener).sites;
        let Some(site) = listener.find(host) else {
            // Such a name is the default site's. A backend that both share may think so too.
            let default = listener.default_site()?;
            let router = sites.routers[default].as_ref();
            let is_guarded =
                router.is_some_and(|it| it.has_access_rules()) || sites.tls.is_guarded(default);
            return (own == default || !is_guarded).then_some(own);
        };
        if site == own {
            return Some(site);
        }
        let tls = self.info.tls.as_ref()?;
        let connection = OpenConnection {
            site: own,
            server_name: tls.server_name.as_deref(),
            schemes: tls.schemes,
            negotiated: &tls.negotiated,
        };
        // The other site's TLS settings may be stricter (RFC 9110, section 7.4).
        (sites.tls.allows_reuse(site, host, &connection)).then_some(site)
    }

    /// Runs `phases` to their end. The error is 403 if a reload refuses the client first, and 503 if
    /// `permit` goes to another. `now` is the time, if that has just been read.
    pub(super) fn while_admitted<T>(
        &self,
        choice: &SiteChoice,
        route: &Route,
        permit: &RequestPermit<'_>,
        (id, mut now): (RequestId, Option<Instant>),
        mut phases: Pin<&mut impl Future<Output = T>>,
    ) -> impl Future<Output = Result<T, u16>> {
        let generation = || self.server.context.net.settings().generation;
        let mut judged = generation();
        poll_fn(move |cx| {
            let has_reloaded = std::mem::replace(&mut judged, generation()) != judged;
            if has_reloaded && self.is_refused(choice, route, &self.server.sites()) {
                return Poll::Ready(Err(403));
            } else if permit.is_evicted() {
                return Poll::Ready(Err(503));
            }
            let _current = CurrentRequest::enter(id, now.take());
            let result = phases.as_mut().poll(cx);
            if result.is_pending() {
                permit.register(cx);
            }
            result.map(Ok)
        })
    }

    /// By the site that answers its name now. If none does, what is under way runs to its end.
    fn is_refused(&self, choice: &SiteChoice, route: &Route, sites: &HttpSites) -> bool {
        let name = choice.other_host.as_deref().or(self.info.server_name());
        let Some(site) = sites.listener(self.info.listener).sites.answering(name) else {
            return false;
        };
        let source = self.info.source;
        // Behind a proxy the client was in the request's headers, which are gone.
        let router = (sites.routers[site].as_ref()).filter(|_| !sites.settings.trusts(source));
        router.is_some_and(|router| router.shuts_out(source, route, &choice.router))
            || !self.may_use(site, sites)
    }

    /// Whether `site` would make a connection like this one now.
    fn may_use(&self, site: usize, sites: &HttpSites) -> bool {
        let mut balancers = sites.settings.accept_proxy_from.iter();
        let is_quic = matches!(self.info.transport, Transport::Quic);
        !(is_quic && balancers.any(|network| network.contains(&self.info.source)))
            && (self.info.negotiated()).is_none_or(|tls| sites.tls.admits(site, tls))
    }

    /// The site that a new handshake would get, if this connection may use it.
    fn site_after_reload(&self, sites: &HttpSites) -> Option<SiteRef> {
        let listener = &sites.listener(self.info.listener).sites;
        let (site, generation) = (
            listener.answering(self.info.server_name())?,
            sites.generation,
        );
        (self.downstream.is_trusted).set(sites.settings.trusts(self.info.source));
        (sites.routers[site].is_some() && self.may_use(site, sites))
            .then_some(SiteRef { generation, site })
    }
}
