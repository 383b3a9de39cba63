//! Writes a header.

use super::read::{Addresses, V2_PROXY, V2_START, V2_TCP4, V2_TCP6};
use crate::config::values::ProxyVersion;
use manyshake_keyfiles::Holder;
use manyshake_tls::Negotiated;
use std::net::IpAddr;

/// Version 2 also carries the server name, the application protocol, the TLS version and who
/// the client is.
pub fn header(
    version: ProxyVersion,
    addresses: Addresses,
    server_name: Option<&str>,
    negotiated: &Negotiated,
) -> Vec<u8> {
    let Addresses {
        source,
        destination,
    } = addresses;
    let as_v6 = |ip| match ip {
        IpAddr::V4(ip) => IpAddr::V6(ip.to_ipv6_mapped()),
        IpAddr::V6(_) => ip,
    };
    let is_v4 = source.is_ipv4() && destination.is_ipv4();
    let ips = [source.ip(), destination.ip()].map(|ip| if is_v4 { ip } else { as_v6(ip) });
    let ports = [source.port(), destination.port()];
    if let ProxyVersion::V1 = version {
        let (family, [from, to], [from_port, to_port]) = (if is_v4 { 4 } else { 6 }, ips, ports);
        return format!("PROXY TCP{family} {from} {to} {from_port} {to_port}\r\n").into();
    }

    let mut body = Vec::new();
    for ip in ips {
        match ip {
            IpAddr::V4(ip) => body.extend(ip.octets()),
            IpAddr::V6(ip) => body.extend(ip.octets()),
        }
    }
    body.extend(ports.map(u16::to_be_bytes).as_flattened());
    body.extend(v2_fields(server_name, negotiated));
    let family = if is_v4 { V2_TCP4 } else { V2_TCP6 };
    [V2_START, &[V2_PROXY], &field(family, &body)].concat()
}

/// Section 2.2.
fn v2_fields(server_name: Option<&str>, negotiated: &Negotiated) -> Vec<u8> {
    const ALPN: u8 = 0x01;
    const AUTHORITY: u8 = 0x02;
    const SSL: u8 = 0x20;
    const SSL_VERSION: u8 = 0x21;
    const SSL_COMMON_NAME: u8 = 0x22;
    /// From the range that is left to applications.
    const SUBJECT: u8 = 0xe0;
    const FINGERPRINT: u8 = 0xe1;
    /// Backends take a header of only a few kilobytes.
    const MAX_NAME_LEN: usize = 512;
    fn bounded(name: &str) -> Option<&[u8]> {
        (name.len() <= MAX_NAME_LEN).then_some(name.as_bytes())
    }
    let holder = (negotiated.client.as_ref()).and_then(|chain| Holder::of(chain.leaf()));
    let holder = holder.as_ref();
    let mut ssl = ssl_start(negotiated).to_vec();
    ssl.extend(field(SSL_VERSION, negotiated.version.name().as_bytes()));
    if let Some(name) = holder.and_then(|holder| bounded(holder.common_name.as_ref()?)) {
        ssl.extend(field(SSL_COMMON_NAME, name));
    }
    let fields = [
        (ALPN, negotiated.alpn.as_deref()),
        (AUTHORITY, server_name.map(str::as_bytes)),
        (SSL, Some(&ssl)),
        (SUBJECT, holder.and_then(|holder| bounded(&holder.subject))),
        (
            FINGERPRINT,
            holder.map(|holder| holder.fingerprint.as_bytes()),
        ),
    ];
    fields
        .into_iter()
        .filter_map(|(kind, value)| Some(field(kind, value?)))
        .flatten()
        .collect()
}

/// The `client` flags, and `verify`, which is zero only for a valid certificate.
fn ssl_start(negotiated: &Negotiated) -> [u8; 5] {
    const USED_TLS: u8 = 0x01;
    const CERTIFICATE_IN_CONNECTION: u8 = 0x02;
    const CERTIFICATE_IN_SESSION: u8 = 0x04;
    let certificate = match (&negotiated.client, negotiated.resumed) {
        (None, _) => 0,
        (Some(_), true) => CERTIFICATE_IN_SESSION,
        (Some(_), false) => CERTIFICATE_IN_SESSION | CERTIFICATE_IN_CONNECTION,
    };
    [USED_TLS | certificate, 0, 0, 0, u8::from(certificate == 0)]
}

/// A type, a length and a value. rustls has held names and protocols to 255 bytes.
fn field(kind: u8, value: &[u8]) -> Vec<u8> {
    [&[kind][..], &(value.len() as u16).to_be_bytes(), value].concat()
}
