//! The life of one connection: the handshake, and then a relay or HTTP.

pub mod quic;
mod relay;
pub mod tcp;

use crate::worker::Worker;
use manyshake_net::{ConnectionInfo, LogFields, TlsInfo};
use manyshake_tls::{ClientHello, Negotiated, Transport};
use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Instant;

/// What is left to do for a connection once its handshake is over. Each kind is boxed, so that an
/// open connection takes only the room that its own needs.
type Serving<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

/// Describes a connection. `local` gives the address that the client connected to.
fn info(
    worker: &Worker,
    transport: Transport,
    accepted: Option<Instant>,
    source: SocketAddr,
    local: impl Fn() -> Option<SocketAddr>,
    tls: Option<(&ClientHello, Negotiated)>,
) -> ConnectionInfo {
    let log = worker.log_writer().map(|writer| {
        let tls = tls.as_ref().map(|(hello, negotiated)| (*hello, negotiated));
        let site = tls.and_then(|(hello, _)| {
            let found = (hello.server_name()).and_then(|name| worker.snapshot().sites.find(name));
            writer.site_name(found.unwrap_or(0))
        });
        LogFields::new(accepted, source, local(), site, tls)
    });
    let is_told = worker.snapshot().upstreams.sends_proxy_header;
    ConnectionInfo {
        transport,
        source: source.ip(),
        source_port: source.port(),
        port: 0,
        destination: is_told.then(local).flatten().map(Box::new),
        tls: tls.map(|(hello, negotiated)| TlsInfo::new(hello, negotiated)),
        alt_svc_port: None,
        log,
    }
}
