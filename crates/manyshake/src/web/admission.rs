//! Which site answers a request on a connection, and for how long its client stays let in.

use super::Visit;
use super::routes::Hold;
use crate::server::{Seat, Server, Service};
use crate::worker::ReloadWatch;
use manyshake_http::{Request, h3};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

impl Visit<'_> {
    /// The site that answers and its routes, unless `request` must come on another connection.
    pub(super) fn routes(&self, request: &Request) -> Option<(usize, Rc<Hold>)> {
        let server = self.worker.server();
        if self.seat.get()?.generation != server.generation {
            self.seat.set(self.reseat(&server));
        }
        let own = self.seat.get()?.site;
        // The other site's TLS settings may be stricter (RFC 9110, section 7.4).
        let is_for_another = server.services.len() > 1
            && match server.sites.find(request.host_name()) {
                Some(site) => site != own,
                // Such a name is the first site's. A backend that both share may think so too.
                None => own != 0 && server.is_guarded(0),
            };
        match &server.services[own] {
            Service::Web(routes) if !is_for_another => {
                Some((own, self.worker.routes.hold(own, routes)))
            }
            _ => None,
        }
    }

    /// Runs `answer`, unless a reload refuses the client before its end.
    pub(super) fn while_admitted<T>(
        &self,
        mut answer: Pin<&mut impl Future<Output = T>>,
    ) -> impl Future<Output = Option<T>> {
        let mut reloads = ReloadWatch::new(self.worker, self.worker.server().generation);
        poll_fn(move |cx| {
            if reloads.has_reloaded() && self.is_refused(&self.worker.server()) {
                return Poll::Ready(None);
            }
            let result = answer.as_mut().poll(cx);
            if result.is_pending() {
                reloads.register(cx);
            }
            result.map(Some)
        })
    }

    /// A site that is gone refuses nobody, so what is under way there runs to its end.
    fn is_refused(&self, server: &Server) -> bool {
        let site = server.sites.answering(self.server_name.as_deref());
        site.is_some_and(|site| !self.may_use(site, server))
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
        let chain = self.tls.client.as_deref();
        (self.client).identify(chain.filter(|_| server.sites.is_guarded(site)));
        self.client.judge(self.source, &server.trusted_proxies);
        matches!(server.services[site], Service::Web(_)).then(|| Seat::new(server, site))
    }
}
