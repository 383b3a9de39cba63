//! The web server: what happens to a request, whichever version of HTTP brought it.

mod answer;
mod blocking;
mod client_address;
mod early;
mod edits;
mod files;
pub mod guard;
mod headers;
mod identity;
mod proxy;
pub mod redirect;
mod reply;
pub mod routes;
mod scope;
mod spelling;

pub use client_address::client_address;

use crate::access::{Caller, Tap};
use crate::secure::Secure;
use crate::server::{Seat, Server, Service};
use crate::worker::{Phase, Worker};
use bytes::Bytes;
use guard::{Capped, Verdict};
use headers::Sender;
use manyshake_http::{Client, Ending, Handler, Refused, Request, Response, h1, h2};
use manyshake_tls::Negotiated;
use manyshake_tls::record::Alert;
use reply::Reply;
use routes::{Destination, Hold};
use std::cell::Cell;
use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::rc::Rc;

/// The protocols that an HTTP site offers, the preferred one first.
pub const ALPN: [&str; 4] = ["h3", "h2", "http/1.1", "http/1.0"];

const WELCOME: &str = "manyshake is working: this page reached you over TLS.\n\n\
    To put it in front of your own server:\n\n    \
    manyshake serve --listen '[::]:443' --cert site.pem --key site.key --to http://127.0.0.1:8080\n";

const AMBIGUOUS: &str = "This path can be read as one of another route.\n";

/// A client's connection to an HTTP site.
pub struct Visit<'a> {
    pub worker: &'a Worker,
    /// The name that the handshake was made for.
    server_name: Option<Box<str>>,
    /// The client's address, or what a PROXY header gave for it.
    source: IpAddr,
    /// What its handshake agreed on.
    pub tls: Negotiated,
    /// What the access log shows of it.
    pub caller: Option<Box<Caller>>,
    /// The port that it came to, for `Alt-Svc`.
    pub tcp_port: Option<NonZeroU16>,
    /// `None` once a reload has left the connection without a site.
    seat: Cell<Option<Seat>>,
    client: Sender,
}

impl<'a> Visit<'a> {
    pub fn new(
        worker: &'a Worker,
        seat: Seat,
        server_name: Option<&str>,
        source: SocketAddr,
        tls: Negotiated,
    ) -> Self {
        let client = Sender::new(source.ip(), &worker.server().trusted_proxies);
        client.identify(tls.client.as_deref());
        Self {
            worker,
            server_name: server_name.map(Into::into),
            source: source.ip(),
            caller: None,
            tcp_port: None,
            seat: Cell::new(Some(seat)),
            tls,
            client,
        }
    }

    /// Returns the alert to close with, if the close must not look orderly.
    pub async fn serve(&self, secure: &mut Secure<'_>, is_h2: bool) -> Option<Alert> {
        let limits = self.worker.server().limits;
        let ending = match is_h2 {
            // Boxed, so that an HTTP/1 connection has no room in it for this.
            true => Box::pin(h2::serve(secure, self, &limits)).await,
            false => h1::serve(secure, self, &limits).await,
        };
        (ending == Ending::Broken).then_some(Alert::InternalError)
    }

    /// Has the connection take no more requests.
    pub fn unseat(&self) {
        self.seat.set(None);
    }

    fn http3_port(&self) -> Option<NonZeroU16> {
        let (site, own) = (self.seat.get()?.site, self.tcp_port?);
        self.worker.server().http3.port(site, own)
    }

    fn asks_for_certificate(&self) -> bool {
        let is_guarded = |seat: Seat| self.worker.server().sites.is_guarded(seat.site);
        self.seat.get().is_some_and(is_guarded)
    }

    /// The routes in force, unless `request` must come on another connection.
    fn routes(&self, request: &Request) -> Option<Rc<Hold>> {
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
            Service::Web(routes) if !is_for_another => Some(self.worker.routes.hold(own, routes)),
            _ => None,
        }
    }

    /// After a reload: the site that a new handshake would get, if this connection may use it.
    fn reseat(&self, server: &Server) -> Option<Seat> {
        let site = server.sites.answering(self.server_name.as_deref())?;
        if !server.sites.admits(site, &self.tls) {
            return None;
        }
        let chain = self.tls.client.as_deref();
        (self.client).identify(chain.filter(|_| server.sites.is_guarded(site)));
        self.client.judge(self.source, &server.trusted_proxies);
        matches!(server.services[site], Service::Web(_)).then(|| Seat::new(server, site))
    }
}

impl Handler for Visit<'_> {
    fn is_closing(&self) -> bool {
        self.worker.phase() != Phase::Serving || self.seat.get().is_none()
    }

    async fn refuse(&self, refused: Refused, client: &mut dyn Client) {
        Tap::refuse(
            self.worker,
            self.caller.as_deref(),
            self.source,
            refused,
            client,
        )
        .await;
    }

    async fn handle(&self, mut request: Request, client: &mut dyn Client) {
        let mut tap;
        let client: &mut dyn Client = if self.worker.server().is_observed {
            tap = Tap::new(
                self.worker,
                self.caller.as_deref(),
                self.source,
                &request,
                client,
            );
            &mut tap
        } else {
            client
        };
        let Some(place) = self.worker.begin_request() else {
            return client.reply(Response::plain(503, None)).await;
        };
        let Some(routes) = self.routes(&request) else {
            return client.reply(Response::plain(421, None)).await;
        };
        let Some(route) = routes.choose(&request) else {
            let why = Bytes::from_static(AMBIGUOUS.as_bytes());
            return client.reply(Response::plain(400, Some(why))).await;
        };

        let mut capped;
        let mut reply = Reply::new(client, &route.rules, &request, place);
        reply.http3_port = self.http3_port();
        reply.asks_for_certificate = self.asks_for_certificate();
        if !route.guards.is_empty() {
            match Box::pin(guard::admit(self, &route.guards, &mut request, &mut reply)).await {
                Verdict::Refused => return,
                Verdict::Admitted => {}
                Verdict::UpTo(room) => {
                    capped = Capped::new(reply.client, &self.worker.metrics, room);
                    reply.client = &mut capped;
                }
            }
        }
        if let Some(hints) = route.rules.early_hints(&request) {
            reply.client.respond(hints);
            if poll_fn(|cx| reply.client.poll_flush(cx)).await.is_err() {
                return;
            }
        }
        match &route.destination {
            Destination::Proxy(upstream) => {
                headers::prepare_request(&mut request, &route.rules, &self.client);
                proxy::forward(
                    self.worker,
                    upstream,
                    &self.client,
                    &mut request,
                    &mut reply,
                )
                .await;
            }
            Destination::Files(files) => {
                let patience = self.worker.server().timeouts.first_byte.0;
                // Boxed, so that a proxied request has no room in it for this.
                Box::pin(files.serve(&request, &mut reply, patience)).await;
            }
            Destination::Redirect(to) => {
                <dyn Client>::reply(&mut reply, to.response(&request)).await
            }
            Destination::Fixed(fixed) => <dyn Client>::reply(&mut reply, fixed.response()).await,
            Destination::Welcome => reply.plain(200, Some(WELCOME)).await,
            Destination::Nowhere => reply.plain(404, None).await,
        }
    }
}
