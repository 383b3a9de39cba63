//! The web server: what happens to a request, whichever version of HTTP brought it.

mod files;
mod headers;
mod proxy;
pub mod redirect;
mod reply;
pub mod routes;

pub use headers::Sender;

use crate::secure::Secure;
use crate::worker::Worker;
use bytes::Bytes;
use manyshake_http::{Client, Ending, Handler, Request, Response, h1, h2};
use manyshake_tls::record::Alert;
use reply::Reply;
use routes::{Destination, Routes};
use std::future::poll_fn;

/// The protocols that an HTTP site offers, the preferred one first.
pub const ALPN: [&str; 3] = ["h2", "http/1.1", "http/1.0"];

const WELCOME: &str = "manyshake is working: this page reached you over TLS.\n\n\
    To put it in front of your own server:\n\n    \
    manyshake serve --listen [::]:443 --cert site.pem --key site.key --to http://127.0.0.1:8080\n";

/// A client's connection to an HTTP site.
pub struct Visit<'a> {
    pub worker: &'a Worker,
    /// The position of the site that the handshake was made for.
    pub site: usize,
    pub routes: &'a Routes,
    pub client: Sender,
}

impl Visit<'_> {
    /// Returns the alert to close with, if the close must not look orderly.
    pub async fn serve(&self, secure: &mut Secure<'_>, is_h2: bool) -> Option<Alert> {
        let limits = &self.worker.server.limits;
        let ending = match is_h2 {
            // Boxed, so that an HTTP/1 connection has no room in it for this.
            true => Box::pin(h2::serve(secure, self, limits)).await,
            false => h1::serve(secure, self, limits).await,
        };
        (ending == Ending::Broken).then_some(Alert::InternalError)
    }
}

impl Handler for Visit<'_> {
    async fn handle(&self, mut request: Request, client: &mut dyn Client) {
        let server = &self.worker.server;
        // The other site's TLS settings may be stricter (RFC 9110, section 7.4).
        let is_for_another = || {
            server
                .sites
                .find(request.host_name())
                .is_some_and(|site| site != self.site)
        };
        if server.services.len() > 1 && is_for_another() {
            return client.reply(Response::plain(421, None)).await;
        }
        let Some(route) = self.routes.choose(&request) else {
            let why = Bytes::from_static(b"This path can be read as one of another route.\n");
            return client.reply(Response::plain(400, Some(why))).await;
        };

        let mut reply = Reply::new(client, &route.rules, &request);
        if let Some(hints) = route.rules.early_hints(&request) {
            reply.client.respond(hints);
            if poll_fn(|cx| reply.client.poll_flush(cx)).await.is_err() {
                return;
            }
        }
        match &route.destination {
            Destination::Proxy(upstream) => {
                headers::prepare_request(&mut request, &route.rules, &self.client);
                proxy::forward(self.worker, upstream, &mut request, &mut reply).await;
            }
            Destination::Files(files) => {
                let patience = server.timeouts.first_byte.0;
                // Boxed, so that a proxied request has no room in it for this.
                Box::pin(files.serve(&request, &mut reply, patience)).await;
            }
            Destination::Welcome => reply.plain(200, Some(WELCOME)).await,
            Destination::Nowhere => reply.plain(404, None).await,
        }
    }
}
