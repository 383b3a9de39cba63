//! The plain-HTTP listener, which sends every client to HTTPS, but for an ACME authority.

use crate::acme::KEEPER;
use crate::metrics::Event;
use crate::worker::{Phase, Worker};
use manyshake_http::{Client, Handler, Method, Request, Response};

/// Redirects to the same host and target, on this port.
#[derive(Clone, Copy, PartialEq)]
pub struct Redirect(pub u16);

/// A connection to that listener.
pub struct Plain<'a> {
    pub worker: &'a Worker,
    pub to: Redirect,
}

impl Handler for Plain<'_> {
    fn is_closing(&self) -> bool {
        self.worker.phase() != Phase::Serving
    }

    async fn handle(&self, request: Request, client: &mut dyn Client) {
        if request.host.is_empty() || request.target == "*" {
            return client.reply(Response::plain(400, None)).await;
        }
        if let Some(text) = KEEPER.answers().text(request.host_name(), &request.target) {
            self.worker.metrics.count(Event::HttpChallenge);
            return client.reply(Response::plain(200, Some(text.into()))).await;
        }
        // After a 301 a client may turn a POST into a GET; 308 is newer than some clients.
        let status = if matches!(request.method, Method::GET | Method::HEAD) {
            301
        } else {
            308
        };
        let port = if self.to.0 == 443 {
            String::new()
        } else {
            format!(":{}", self.to.0)
        };
        let (mut response, body) = Response::plain(status, None);
        response.fields.push(
            "Location",
            format!("https://{}{port}{}", request.host_name(), request.target),
        );
        client.reply((response, body)).await;
    }
}
