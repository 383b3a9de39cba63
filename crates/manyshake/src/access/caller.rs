//! What the access log knows of a connection.

use crate::worker::Worker;
use base64ct::{Base64, Encoding};
use manyshake_accesslog::{Connection, Tls};
use manyshake_tls::{ClientHello, Negotiated};
use std::net::SocketAddr;
use std::time::Instant;

/// Kept only for a connection that is made while the log is on.
pub struct Caller {
    pub(super) connection: Connection,
    /// As text, so that no line has to make it.
    pub(super) address: Box<str>,
    pub(super) accepted: Instant,
}

impl Caller {
    /// `accepted` comes from [`Worker::now_if_observed`]. `local` gives the address that the
    /// client connected to.
    pub fn new(
        worker: &Worker,
        accepted: Option<Instant>,
        source: SocketAddr,
        local: impl FnOnce() -> Option<SocketAddr>,
        handshake: Option<(&ClientHello, &Negotiated)>,
    ) -> Option<Box<Self>> {
        let server = worker.server();
        let (log, local) = (server.log.as_ref()?, local());
        let site = handshake.map(|(hello, _)| {
            let found = hello.server_name().and_then(|name| server.sites.find(name));
            found.unwrap_or(0)
        });
        let connection = Connection {
            local_address: local.map(text),
            local_port: local.map(|local| local.port()),
            remote_port: Some(source.port()),
            site: site.and_then(|site| log.site_names.get(site)?.clone()),
            tls: handshake.map(|(hello, negotiated)| tls(hello, negotiated)),
        };
        Some(Box::new(Self {
            connection,
            address: text(source),
            accepted: accepted.unwrap_or_else(Instant::now),
        }))
    }
}

fn text(address: SocketAddr) -> Box<str> {
    address.ip().to_canonical().to_string().into()
}

fn tls(hello: &ClientHello, negotiated: &Negotiated) -> Tls {
    Tls {
        version: negotiated.version.name(),
        suite: negotiated.suite.name(),
        bits: negotiated.suite.bits(),
        resumed: negotiated.resumed,
        session_id: Base64::encode_string(&hello.session_id()).into(),
        server_name: hello.server_name().map(Into::into),
    }
}
