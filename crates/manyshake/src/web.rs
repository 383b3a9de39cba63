//! The web server: what happens to a request, whichever version of HTTP brought it.

mod admission;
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
use crate::server::Seat;
use crate::worker::{Phase, Worker};
use bytes::Bytes;
use guard::{Capped, Verdict};
use headers::Sender;
use manyshake_http::{Client, Ending, Handler, Refused, Request, Response, h1, h2};
use manyshake_net::{ConnectionInfo, TlsInfo, TlsStream as Secure};
use manyshake_tls::record::Alert;
use manyshake_tls::{Negotiated, SignatureSchemes};
use reply::Reply;
use routes::{Destination, Route};
use std::cell::Cell;
use std::future::poll_fn;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::pin::pin;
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
    /// With that name, they tell which certificate it was given.
    schemes: SignatureSchemes,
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
    /// It is to close, since its client's certificate nears its end.
    is_expiring: Cell<bool>,
    client: Sender,
}

impl<'a> Visit<'a> {
    pub fn new(worker: &'a Worker, seat: Seat, info: ConnectionInfo) -> Option<Self> {
        let TlsInfo {
            server_name,
            schemes,
            negotiated: tls,
        } = info.tls?;
        let client = Sender::new(
            info.source,
            tls.client.as_deref(),
            &worker.server().trusted_proxies,
        );
        Some(Self {
            worker,
            server_name,
            schemes,
            source: info.source,
            caller: info.log,
            tcp_port: info.alt_svc_port,
            seat: Cell::new(Some(seat)),
            is_expiring: Cell::new(false),
            tls,
            client,
        })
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

    /// Returns the status that says why, if the response was cut short and its client had not left.
    async fn answer(
        &self,
        site: usize,
        route: &Route,
        request: &mut Request,
        client: &mut dyn Client,
        place: Rc<()>,
    ) -> Option<u16> {
        let mut capped;
        let mut reply = Reply::new(client, &route.rules, request, place);
        reply.http3_port =
            (self.tcp_port).and_then(|own| self.worker.server().http3.port(site, own));
        reply.asks_for_certificate = self.worker.server().sites.is_guarded(site);
        if !route.guards.is_empty() {
            match Box::pin(guard::admit(self, &route.guards, request, &mut reply)).await {
                Verdict::Refused => return None,
                Verdict::Admitted => {}
                Verdict::UpTo(room) => {
                    capped = Capped::new(reply.client, &self.worker.metrics, room);
                    reply.client = &mut capped;
                }
            }
        }
        if let Some(hints) = route.rules.early_hints(request) {
            reply.client.respond(hints);
            if poll_fn(|cx| reply.client.poll_flush(cx)).await.is_err() {
                return None;
            }
        }
        match &route.destination {
            Destination::Proxy(upstream) => {
                headers::prepare_request(
                    request,
                    &route.rules,
                    &self.client,
                    reply.asks_for_certificate,
                );
                proxy::forward(self.worker, upstream, &self.client, request, &mut reply).await;
            }
            Destination::Files(files) => {
                let patience = self.worker.server().timeouts.first_byte.0;
                // Boxed, so that a proxied request has no room in it for this.
                reply.cut = Box::pin(files.serve(request, &mut reply, patience)).await;
            }
            Destination::Redirect(to) => {
                <dyn Client>::reply(&mut reply, to.response(request)).await
            }
            Destination::Fixed(fixed) => <dyn Client>::reply(&mut reply, fixed.response()).await,
            Destination::Welcome => reply.plain(200, Some(WELCOME)).await,
            Destination::Nowhere => reply.plain(404, None).await,
        }
        reply.cut
    }
}

impl Handler for Visit<'_> {
    fn is_closing(&self) -> bool {
        self.worker.phase() != Phase::Serving || self.seat.get().is_none() || self.is_expiring.get()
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
        let choice = self.choose_site(&request);
        let mut tap = None;
        let client: &mut dyn Client = if self.worker.server().is_observed {
            let caller = self.caller.as_deref();
            let tap = tap.insert(Tap::new(self.worker, caller, self.source, &request, client));
            if let Some(choice) = choice.as_ref().filter(|choice| choice.other_host.is_some()) {
                tap.note_site(choice.site);
            }
            tap
        } else {
            client
        };
        let Some(place) = self.worker.begin_request() else {
            return client.reply(Response::plain(503, None)).await;
        };
        let Some(choice) = &choice else {
            return client.reply(Response::plain(421, None)).await;
        };
        let Some(route) = choice.routes.choose(&request) else {
            let why = Bytes::from_static(AMBIGUOUS.as_bytes());
            return client.reply(Response::plain(400, Some(why))).await;
        };
        let outcome = {
            let answer = pin!(self.answer(choice.site, route, &mut request, client, place));
            self.while_admitted(choice, route, answer).await
        };
        if let (Some(status), Some(tap)) = (outcome.unwrap_or(Some(403)), &mut tap) {
            tap.note_cut(status);
        }
    }
}
