//! The HTTP proxy, between clients and backends of every version.

mod backends;
mod bad_input;
mod buffering;
mod busy;
mod compression;
mod early_data;
mod error_pages;
mod grpc;
mod headers;
mod http1;
mod http2;
mod interim;
mod internal_redirects;
mod logins;
mod messages;
mod methods;
mod multiplexing;
mod pools;
mod resends;
mod routes;
mod routing;
mod settings;
mod streaming;
mod time_limits;
pub mod tunnels;
mod websockets;
mod welcome;

use crate::support::http::{Exchange, HttpBackend, Message, Protocol, Version};
use crate::support::{Server, Setup};

/// A server in front of one backend, which the test plays.
struct Proxy {
    server: Server,
    backend: HttpBackend,
}

impl Proxy {
    /// With an HTTP/1.1 backend and the default settings.
    fn new() -> Self {
        Self::with(Protocol::Http, "", "")
    }

    /// `global` and `site` are lines of the configuration.
    fn with(protocol: Protocol, global: &str, site: &str) -> Self {
        let backend = HttpBackend::new(protocol);
        let trust = match protocol {
            Protocol::Https | Protocol::HttpsH2 => "backend_ca = 'ca.pem'",
            Protocol::Http | Protocol::H2c => "",
        };
        let site = format!("to = '{}'\n{trust}\n{site}", backend.url());
        let server = Setup::site(global, &site).start();
        Self { server, backend }
    }

    /// Sends all of `request`, and returns the client's end of the exchange and the backend's.
    #[track_caller]
    fn ask(&self, version: Version, request: &Message) -> (Exchange, Exchange) {
        let front = version.connect(&self.server).send(request);
        let mut back = self.backend.accept();
        back.request = back.whole_request();
        (front, back)
    }

    /// Like [`Self::ask`], but the body is yet to be sent.
    #[track_caller]
    fn begin(&self, version: Version, head: &Message) -> (Exchange, Exchange) {
        let front = version.connect(&self.server).start(head);
        (front, self.backend.accept())
    }

    /// What arrives of `request` and of `response`.
    #[track_caller]
    fn pass(&self, version: Version, request: &Message, response: &Message) -> (Message, Message) {
        let (mut front, mut back) = self.ask(version, request);
        back.respond(response);
        (back.request.clone(), front.response())
    }
}

/// Runs `test` for each version of HTTP from the client, with each to the backend.
fn each_pair(global: &str, site: &str, test: impl Fn(Version, &Proxy)) {
    for protocol in Protocol::each_plain() {
        let proxy = Proxy::with(protocol, global, site);
        Version::each().for_each(|version| test(version, &proxy));
    }
}
