//! Who the client is, behind the proxies in `trusted_proxies`.

use ipnet::IpNet;
use manyshake_http::Fields;
use std::net::{IpAddr, SocketAddr};

/// The nearest hop that is not trusted, or else the farthest. What lies beyond that hop in
/// `X-Forwarded-For` is its own word. `None` if a trusted proxy wrote something that is no address.
pub fn client_address(peer: IpAddr, fields: &Fields, trusted: &[IpNet]) -> Option<IpAddr> {
    let is_trusted = |address: IpAddr| trusted.iter().any(|network| network.contains(&address));
    if !is_trusted(peer) {
        return Some(peer);
    }
    let hops = (fields.values("x-forwarded-for")).flat_map(|list| list.split(|&byte| byte == b','));
    let hops = hops.map(<[u8]>::trim_ascii).filter(|hop| !hop.is_empty());
    let hops = hops.map(|hop| Some(parse(hop)?.to_canonical()));
    let nearest = hops.reduce(|before, hop| {
        if hop.is_some_and(is_trusted) {
            before
        } else {
            hop
        }
    });
    nearest.unwrap_or(Some(peer))
}

/// Some balancers add the port.
fn parse(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?;
    let with_port = || Some(hop.parse::<SocketAddr>().ok()?.ip());
    hop.trim_matches(['[', ']']).parse().ok().or_else(with_port)
}
