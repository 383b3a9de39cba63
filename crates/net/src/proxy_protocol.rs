//! HAProxy's PROXY protocol, versions 1 and 2: a header that tells the next server who the
//! client is. Section numbers are those of HAProxy's `proxy-protocol.txt`.

#[cfg(test)]
mod tests;
mod write;

pub use write::{Version, header, local_header};

use ppp::{PartialResult, v1, v2};
use std::net::{IpAddr, SocketAddr};

const V1_START: &[u8] = b"PROXY ";
const V1_MAX_LEN: usize = 107;

/// The two ends of a client's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    /// The client.
    pub source: SocketAddr,
    /// What it connected to.
    pub destination: SocketAddr,
}

/// What came is no header.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an address in accept_proxy_from sent no valid PROXY header")]
pub struct BadHeader;

/// Whether `bytes` start as a header of either version does.
pub fn starts(bytes: &[u8]) -> bool {
    bytes.starts_with(V1_START) || bytes.starts_with(v2::PROTOCOL_PREFIX)
}

/// Reads the header at the start of `bytes`, once it is whole: its addresses and its length. A
/// header has no addresses if the proxy speaks for itself, as in a health check.
pub fn parse(bytes: &[u8]) -> Result<Option<(Option<Addresses>, usize)>, BadHeader> {
    if bytes.starts_with(V1_START) || V1_START.starts_with(bytes) {
        // The library takes a line that is cut within its last port for a bad one.
        return match (bytes.iter().take(V1_MAX_LEN)).position(|&byte| byte == b'\n') {
            Some(end) => Ok(Some((parse_v1(&bytes[..=end])?, end + 1))),
            None if bytes.len() < V1_MAX_LEN => Ok(None),
            None => Err(BadHeader),
        };
    }
    let header = match v2::Header::try_from(bytes) {
        Err(error) if error.is_incomplete() => return Ok(None),
        header => header.or(Err(BadHeader))?,
    };
    let addresses = match (header.command, header.protocol, header.addresses) {
        (v2::Command::Proxy, v2::Protocol::Stream, v2::Addresses::IPv4(both)) => Some(both.into()),
        (v2::Command::Proxy, v2::Protocol::Stream, v2::Addresses::IPv6(both)) => Some(both.into()),
        // Unspecified, UDP and Unix sockets are valid, and of no use to us (section 2.2).
        _ => None,
    };
    Ok(Some((addresses, header.len())))
}

/// Section 2.1.
fn parse_v1(line: &[u8]) -> Result<Option<Addresses>, BadHeader> {
    match v1::Header::try_from(line).map(|header| header.addresses) {
        _ if line.starts_with(b"PROXY UNKNOWN") && line.ends_with(b"\r\n") => Ok(None),
        // The library lets a port have a sign.
        _ if line.contains(&b'+') => Err(BadHeader),
        Ok(v1::Addresses::Tcp4(both)) => Ok(Some(both.into())),
        Ok(v1::Addresses::Tcp6(both)) => Ok(Some(both.into())),
        _ => Err(BadHeader),
    }
}

macro_rules! from_library {
    ($($family:ty),+) => {$(
        impl From<$family> for Addresses {
            fn from(both: $family) -> Self {
                let address = |ip, port| SocketAddr::new(IpAddr::from(ip).to_canonical(), port);
                Self {
                    source: address(both.source_address, both.source_port),
                    destination: address(both.destination_address, both.destination_port),
                }
            }
        }
    )+};
}

from_library!(v2::IPv4, v2::IPv6);
