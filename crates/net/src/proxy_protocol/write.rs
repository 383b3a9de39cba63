//! Writes a header.

use super::Addresses;
use manyshake_keyfiles::ClientIdentity;
use manyshake_tls::Negotiated;
use ppp::{v1, v2};
use std::net::{IpAddr, SocketAddr};

/// A version of the protocol.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Version {
    /// A line of text.
    V1 = 1,
    /// Binary.
    V2 = 2,
}

/// Version 2 also carries the server name, the application protocol, the TLS version and who
/// the client is, as far as we know them: `negotiated` is `None` unless we have ended TLS.
pub fn header(
    version: Version,
    addresses: Addresses,
    server_name: Option<&str>,
    negotiated: Option<&Negotiated>,
) -> Vec<u8> {
    let as_v6 = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => (ip.to_ipv6_mapped(), address.port()).into(),
        IpAddr::V6(_) => address,
    };
    let both = match (addresses.source, addresses.destination) {
        both @ (SocketAddr::V4(_), SocketAddr::V4(_)) => both,
        (source, destination) => (as_v6(source), as_v6(destination)),
    };
    if let Version::V1 = version {
        return v1::Addresses::from(both).to_string().into();
    }
    let command = v2::Version::Two | v2::Command::Proxy;
    v2::Builder::with_addresses(command, v2::Protocol::Stream, both)
        .write_payload(&v2_fields(server_name, negotiated)[..])
        .and_then(v2::Builder::build)
        .expect("each field is bounded, far below 64 KiB")
}

/// For a connection of our own, such as a health check's, which has no client.
pub fn local_header(version: Version) -> &'static [u8] {
    match version {
        Version::V1 => b"PROXY UNKNOWN\r\n",
        Version::V2 => b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0",
    }
}

/// Section 2.2.
fn v2_fields(server_name: Option<&str>, negotiated: Option<&Negotiated>) -> Vec<u8> {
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
    let Some(negotiated) = negotiated else {
        let name = server_name.and_then(bounded);
        return name.map_or(Vec::new(), |name| field(AUTHORITY, name));
    };
    let holder = (negotiated.client.as_ref()).and_then(|chain| ClientIdentity::of(chain.leaf()));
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
