//! The plain-HTTP listener, which sends every client to HTTPS, but for an ACME authority.

use crate::access::{Caller, Tap};
use crate::acme::KEEPER;
use crate::metrics::Event;
use crate::worker::{Phase, Worker};
use manyshake_http::{Client, Handler, Method, Refused, Request, Response};
use std::net::IpAddr;

/// Redirects to the same host and target, on this port.
#[derive(Clone, Copy, PartialEq)]
pub struct Redirect(pub u16);

/// A connection to that listener.
pub struct Plain<'a> {
    pub worker: &'a Worker,
    pub to: Redirect,
    pub source: IpAddr,
    pub caller: Option<Box<Caller>>,
}

impl Handler for Plain<'_> {
    fn is_closing(&self) -> bool {
        self.worker.phase() != Phase::Serving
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

    async fn handle(&self, request: Request, client: &mut dyn Client) {
        let caller = self.caller.as_deref();
        let client: &mut dyn Client =
            &mut Tap::new(self.worker, caller, self.source, &request, client);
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
