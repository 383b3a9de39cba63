//! Reads a header.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

pub const V1_START: &[u8] = b"PROXY ";
const V1_MAX_LEN: usize = 107;
pub const V2_START: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
pub const V2_LOCAL: u8 = 0x20;
pub const V2_PROXY: u8 = 0x21;
pub const V2_TCP4: u8 = 0x11;
pub const V2_TCP6: u8 = 0x21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub source: SocketAddr,
    pub destination: SocketAddr,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an address in accept_proxy_from sent no valid PROXY header")]
pub struct BadHeader;

/// Whether `bytes` start as a header of either version does.
pub fn starts(bytes: &[u8]) -> bool {
    bytes.starts_with(V1_START) || bytes.starts_with(V2_START)
}

/// Reads the header at the start of `bytes`, once it is whole: its addresses and its length. A
/// header has no addresses if the proxy speaks for itself, as in a health check.
pub fn parse(bytes: &[u8]) -> Result<Option<(Option<Addresses>, usize)>, BadHeader> {
    if let Some(rest) = bytes.strip_prefix(V2_START) {
        let Some((&[command, family, high, low], rest)) = rest.split_first_chunk() else {
            return Ok(None);
        };
        let Some(body) = rest.get(..usize::from(u16::from_be_bytes([high, low]))) else {
            return Ok(None);
        };
        Ok(Some((
            parse_v2(command, family, body)?,
            V2_START.len() + 4 + body.len(),
        )))
    } else if bytes.starts_with(V1_START) {
        let within_reach = &bytes[..bytes.len().min(V1_MAX_LEN)];
        match within_reach.iter().position(|&byte| byte == b'\n') {
            Some(end) => Ok(Some((
                parse_v1(&bytes[V1_START.len()..end]).ok_or(BadHeader)?,
                end + 1,
            ))),
            None if bytes.len() < V1_MAX_LEN => Ok(None),
            None => Err(BadHeader),
        }
    } else if V1_START.starts_with(bytes) || V2_START.starts_with(bytes) {
        Ok(None)
    } else {
        Err(BadHeader)
    }
}

/// Section 2.1.
fn parse_v1(line: &[u8]) -> Option<Option<Addresses>> {
    fn address<Ip: FromStr + Into<IpAddr>>(ip: &str, port: &str) -> Option<SocketAddr> {
        let port = port
            .parse()
            .ok()
            .filter(|number: &u16| number.to_string() == port)?;
        Some(SocketAddr::new(
            ip.parse::<Ip>().ok()?.into().to_canonical(),
            port,
        ))
    }
    let line = line.strip_suffix(b"\r")?;
    if line.starts_with(b"UNKNOWN") {
        return Some(None);
    }
    let words: Vec<&str> = str::from_utf8(line).ok()?.split(' ').collect();
    let [family, from, to, from_port, to_port] = words[..] else {
        return None;
    };
    let address = match family {
        "TCP4" => address::<Ipv4Addr>,
        "TCP6" => address::<Ipv6Addr>,
        _ => return None,
    };
    Some(Some(Addresses {
        source: address(from, from_port)?,
        destination: address(to, to_port)?,
    }))
}

/// Section 2.2.
fn parse_v2(command: u8, family: u8, body: &[u8]) -> Result<Option<Addresses>, BadHeader> {
    fn addresses<const LEN: usize>(body: &[u8]) -> Option<Addresses>
    where
        IpAddr: From<[u8; LEN]>,
    {
        let (from, rest) = body.split_first_chunk::<LEN>()?;
        let (to, rest) = rest.split_first_chunk::<LEN>()?;
        let &[a, b, c, d] = rest.first_chunk()?;
        let address =
            |ip, port| SocketAddr::new(IpAddr::from(ip).to_canonical(), u16::from_be_bytes(port));
        Some(Addresses {
            source: address(*from, [a, b]),
            destination: address(*to, [c, d]),
        })
    }
    match (command, family) {
        (V2_PROXY, V2_TCP4) => addresses::<4>(body).map(Some).ok_or(BadHeader),
        (V2_PROXY, V2_TCP6) => addresses::<16>(body).map(Some).ok_or(BadHeader),
        // Unspecified, UDP and Unix sockets are valid, and of no use to us.
        (V2_LOCAL, _) | (V2_PROXY, 0x00 | 0x12 | 0x22 | 0x31 | 0x32) => Ok(None),
        _ => Err(BadHeader),
    }
}
