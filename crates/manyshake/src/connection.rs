//! The life of one connection: any handshake, and then a relay or HTTP.

pub mod quic;
mod relay;
pub mod tcp;

use crate::worker::Worker;
use manyshake_net::{ConnectionInfo, ListenerId, LogFields, TlsInfo};
use manyshake_tls::{ClientHello, Negotiated, Transport};
use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Instant;

/// What is left to do for a connection once its handshake is over. Each kind is boxed, so that an
/// open connection takes only the room that its own needs.
type Serving<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

/// How a connection has come.
#[derive(Clone, Copy)]
struct Arrival {
    transport: Transport,
    /// The socket's other end, which may be a proxy.
    peer: SocketAddr,
    listener: ListenerId,
    port: u16,
    accepted: Option<Instant>,
}

impl Arrival {
    /// `source` is the client's address, and `local` gives the one that it connected to. With
    /// `tls`, the hello tells its `site`.
    fn describe(
        self,
        worker: &Worker,
        source: SocketAddr,
        local: impl Fn() -> Option<SocketAddr>,
        site: Option<usize>,
        tls: Option<(&ClientHello, Negotiated)>,
    ) -> ConnectionInfo {
        let log = worker.log_writer().map(|writer| {
            let tls = tls.as_ref().map(|(hello, negotiated)| (*hello, negotiated));
            let by_name =
                || (worker.snapshot().sites_of(self.listener)).answering(tls?.0.server_name());
            let site = site
                .or_else(by_name)
                .and_then(|site| writer.site_name(site));
            LogFields::new(self.accepted, source, local(), site, tls)
        });
        let snapshot = worker.snapshot();
        let is_told = snapshot.upstreams.sends_proxy_header;
        // A balancer's datagrams would most likely come from it too, and be refused.
        let may_use_quic = !snapshot.is_proxy(self.peer.ip());
        ConnectionInfo {
            transport: self.transport,
            source: source.ip(),
            source_port: source.port(),
            listener: self.listener,
            port: self.port,
            destination: is_told.then(local).flatten().map(Box::new),
            tls: tls.map(|(hello, negotiated)| TlsInfo::new(hello, negotiated, may_use_quic)),
            log,
        }
    }
}
