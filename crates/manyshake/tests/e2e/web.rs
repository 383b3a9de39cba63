//! The HTTP proxy, between clients and backends of every version.

mod messages;

use crate::support::http::{HttpBackend, Protocol, Version};
use crate::support::{Server, Setup};

/// A server in front of one backend, which the test plays.
struct Proxy {
    server: Server,
    backend: HttpBackend,
}

impl Proxy {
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
}

/// Runs `test` for each version of HTTP from the client, with each to the backend.
fn each_pair(global: &str, site: &str, test: impl Fn(Version, &Proxy)) {
    for protocol in Protocol::each_plain() {
        let proxy = Proxy::with(protocol, global, site);
        Version::each().for_each(|version| test(version, &proxy));
    }
}
