//! HAProxy's PROXY protocol, versions 1 and 2: a header that tells the next server who the
//! client is. Section numbers are those of HAProxy's `proxy-protocol.txt`.

use crate::config::values::ProxyVersion;
use manyshake_keyfiles::Holder;
use manyshake_tls::Negotiated;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

const V1_START: &[u8] = b"PROXY ";
const V1_MAX_LEN: usize = 107;
const V2_START: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const V2_LOCAL: u8 = 0x20;
const V2_PROXY: u8 = 0x21;
const V2_TCP4: u8 = 0x11;
const V2_TCP6: u8 = 0x21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub source: SocketAddr,
    pub destination: SocketAddr,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an address in accept_proxy_from sent no valid PROXY header")]
pub struct BadHeader;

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

#[cfg(test)]
mod tests {
    use super::*;
    use manyshake_tls::Version;
    use ppp::{v1, v2};

    fn random_addresses(rng: &mut fastrand::Rng) -> Addresses {
        let is_v4 = rng.bool();
        let mut address = || match is_v4 {
            true => SocketAddr::from((rng.u32(..).to_be_bytes(), rng.u16(..))),
            false => SocketAddr::from(((rng.u128(..) >> rng.u8(..70)).to_be_bytes(), rng.u16(..))),
        };
        Addresses {
            source: address(),
            destination: address(),
        }
    }

    #[test]
    fn both_directions_agree_with_the_ppp_crate() {
        let mut rng = fastrand::Rng::with_seed(1);
        let negotiated = Negotiated {
            version: Version::Tls13,
            resumed: false,
            alpn: Some(b"h2".into()),
            suite: manyshake_tls::Suite::ALL[0],
            group: None,
            client: None,
        };
        for _ in 0..200 {
            let addresses = random_addresses(&mut rng);
            let pair = (addresses.source, addresses.destination);
            let ssl = b"\x01\0\0\0\x01\x21\0\x07TLSv1.3";
            let builder = v2::Builder::with_addresses(
                v2::Version::Two | v2::Command::Proxy,
                v2::Protocol::Stream,
                pair,
            );
            let builder = builder.write_tlv(v2::Type::ALPN, b"h2").unwrap();
            let builder = builder.write_tlv(v2::Type::Authority, b"a.test").unwrap();
            let theirs_v2 = builder
                .write_tlv(v2::Type::SSL, ssl)
                .unwrap()
                .build()
                .unwrap();
            let theirs_v1 = v1::Addresses::from(pair).to_string().into_bytes();

            for (version, theirs) in [(ProxyVersion::V1, theirs_v1), (ProxyVersion::V2, theirs_v2)]
            {
                assert_eq!(
                    header(version, addresses, Some("a.test"), &negotiated),
                    theirs
                );
                assert!((0..theirs.len()).all(|len| parse(&theirs[..len]) == Ok(None)));
                let followed = [&theirs[..], b"\x16\x03\r\n"].concat();
                assert_eq!(parse(&followed), Ok(Some((Some(addresses), theirs.len()))));

                let mut damaged = theirs;
                let position = rng.usize(..damaged.len());
                damaged[position] = rng.u8(..);
                assert!(
                    parse(&damaged)
                        .ok()
                        .flatten()
                        .is_none_or(|(_, len)| len <= damaged.len())
                );
            }
        }
    }

    #[test]
    fn health_checks_have_no_addresses_and_nonsense_is_refused() {
        assert_eq!(parse(b"PROXY UNKNOWN\r\n"), Ok(Some((None, 15))));
        assert_eq!(
            parse(&[V2_START, &[V2_LOCAL, 0, 0, 0]].concat()),
            Ok(Some((None, 16)))
        );
        for bad in [
            &b"\x16\x03\x01"[..],
            b"PROXY \n",
            b"PROXY TCP4 1.2.3.4 5.6.7.8 1 2\n",
            b"PROXY TCP4 ::1 ::1 1 2\r\n",
            b"PROXY TCP4 1.2.3.4 5.6.7.8 +1 2\r\n",
            b"PROXY TCP4 1.2.3.4 5.6.7.8 1 65536\r\n",
            &[V1_START, &[b'1'; 101]].concat(),
            &[V2_START, &[V2_PROXY, V2_TCP4, 0, 1, 0]].concat(),
            &[V2_START, &[0x31, V2_TCP4, 0, 0]].concat(),
        ] {
            assert_eq!(parse(bad), Err(BadHeader), "{}", bad.escape_ascii());
        }
    }
}
