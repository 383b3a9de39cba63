//! The plain-HTTP listener, which sends every client to HTTPS, but for an ACME authority.

use crate::handlers::redirect;
use crate::log::LoggedClient;
use crate::server::HttpServer;
use manyshake_http::{Client, Handler, InvalidRequest, Request, Response};
use manyshake_metrics::Event;
use manyshake_net::{ConnectionInfo, Phase};

/// Answers the requests of one connection to that listener.
pub struct HttpsRedirect<'a> {
    /// The worker's.
    pub server: &'a HttpServer,
    /// Who the client is.
    pub info: ConnectionInfo,
    /// Where HTTPS is, on the same host.
    pub port: u16,
    /// The answer to the http-01 challenge for a host and a target, if one is under way.
    pub challenge: fn(&str, &str) -> Option<String>,
}

impl Handler for HttpsRedirect<'_> {
    fn is_closing(&self) -> bool {
        self.server.context.net.phase() != Phase::Serving
    }

    async fn refuse(&self, refused: InvalidRequest, client: &mut dyn Client) {
        LoggedClient::refuse(&self.server.context, &self.info, refused, client).await;
    }

    async fn handle(&self, request: Request, client: &mut dyn Client) {
        let (context, host, target) = (&self.server.context, request.host_name(), &request.target);
        let client: &mut dyn Client = &mut LoggedClient::new(context, &self.info, &request, client);
        let response = if request.host.is_empty() || target == "*" {
            Response::plain(400, None)
        } else if let Some(text) = (self.challenge)(host, target) {
            context.net.metrics.count(Event::HttpChallenge);
            Response::plain(200, Some(text.into()))
        } else {
            let location = match self.port {
                443 => format!("https://{host}{target}"),
                port => format!("https://{host}:{port}{target}"),
            };
            redirect::response(&request, None, location)
        };
        client.reply(response).await;
    }
}
