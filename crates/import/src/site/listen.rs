//! `listen`.

use crate::notes::{Notes, Origin};
use crate::syntax::Directive;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

#[derive(Clone)]
pub struct Listener {
    pub address: SocketAddr,
    pub has_tls: bool,
    pub is_default: bool,
    /// It is `[::]`, and takes no IPv4.
    pub is_only_ipv6: bool,
    pub origin: Origin,
}

/// Those of `server` that are for TCP.
pub fn listeners(server: &Directive, notes: &Notes) -> Vec<Listener> {
    let mut all: Vec<Listener> = Vec::new();
    for listen in server
        .all("listen")
        .filter(|it| !it.has("quic") && !it.has("http3"))
    {
        let Some(address) = address(listen.arg(0)).filter(|_| !listen.has("udp")) else {
            notes.error(listen.problem("a site listens on TCP, at an IP address and a port"));
            continue;
        };
        if all.iter().all(|it| it.address != address) {
            all.push(Listener {
                address,
                has_tls: listen.has("ssl"),
                is_default: listen.has("default_server") || listen.has("default"),
                is_only_ipv6: address.is_ipv6()
                    && address.ip().is_unspecified()
                    && listen.option("ipv6only") != Some("off"),
                origin: listen.origin.clone(),
            });
        }
    }
    if server.all("listen").next().is_none() {
        let (address, origin) = ((Ipv4Addr::UNSPECIFIED, 80).into(), server.origin.clone());
        all.push(Listener {
            address,
            has_tls: false,
            is_default: false,
            is_only_ipv6: false,
            origin,
        });
    }
    all
}

fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()?),
        None => text.parse().map_or((text, 80), |port| ("*", port)),
    };
    let host: IpAddr = match host {
        "*" => Ipv4Addr::UNSPECIFIED.into(),
        "localhost" => Ipv4Addr::LOCALHOST.into(),
        _ => host.trim_matches(['[', ']']).parse().ok()?,
    };
    (port != 0).then_some((host, port).into())
}
