//! What a listener without TLS answers by itself: ACME's challenges, and the redirect to HTTPS.

use crate::handlers::redirect;
use crate::server::{HttpServer, HttpSites};
use bytes::Bytes;
use manyshake_http::{Cause, Request, Response};
use manyshake_metrics::Event;
use manyshake_net::ListenerId;

const CHALLENGE_PATH: &str = "/.well-known/acme-challenge/";

impl HttpServer {
    /// Takes the port that each TLS listener has got. Those of the top-level `listen` are preferred,
    /// and then 443.
    pub fn set_https_ports(&self, ports: impl Iterator<Item = (ListenerId, u16)>) {
        let sites = self.sites();
        let has_sites = |(id, _): &(_, _)| sites.listener(*id).sites.default_site().is_some();
        let mut ports: Vec<_> = ports.filter(has_sites).collect();
        ports.sort_by_key(|&(id, port)| match sites.listener(id).is_top_level {
            true => 0,
            false => 1 + u8::from(port != 443),
        });
        self.https_ports.replace(ports);
    }

    /// The port on which a site has the name `host` with TLS.
    pub(crate) fn https_port(&self, host: &str) -> Option<u16> {
        let (sites, ports) = (self.sites(), self.https_ports.borrow());
        let found = (ports.iter()).find(|(id, _)| sites.listener(*id).sites.find(host).is_some());
        found.map(|&(_, port)| port)
    }

    /// For a request to `listener` that no site takes.
    pub(crate) fn answer_plain(
        &self,
        listener: ListenerId,
        request: &Request,
    ) -> (Response, Bytes) {
        let (sites, host, target) = (self.sites(), request.host_name(), &request.target);
        if let Some(text) = sites.challenge_for(request) {
            self.context.net.metrics.count(Event::HttpChallenge);
            return Response::plain(200, Some(text.into()));
        } else if !sites.listener(listener).redirects {
            return Response::plain(421, None);
        } else if request.host.is_empty() || target == "*" {
            return Response::plain(400, None);
        }
        let first = || Some(self.https_ports.borrow().first()?.1);
        let location = match self.https_port(host).or_else(first) {
            Some(443) => format!("https://{host}{target}"),
            Some(port) => format!("https://{host}:{port}{target}"),
            None => return Response::error(404, Cause::NoRoute),
        };
        redirect::response(request, None, location)
    }
}

impl HttpSites {
    /// The answer, if `request` is for a challenge that is under way.
    pub(crate) fn challenge_for(&self, request: &Request) -> Option<String> {
        let lookup = (self.challenge).filter(|_| request.target.starts_with(CHALLENGE_PATH))?;
        lookup(request.host_name(), &request.target)
    }
}
