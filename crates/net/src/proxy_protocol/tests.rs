use super::*;
use manyshake_tls::Negotiated;

const V2_START: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const V2_LOCAL: u8 = 0x20;
const V2_PROXY: u8 = 0x21;
const V2_TCP4: u8 = 0x11;
const V2_TCP6: u8 = 0x21;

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
fn both_directions_agree_with_the_specification() {
    let mut rng = fastrand::Rng::with_seed(1);
    let negotiated = Negotiated {
        version: manyshake_tls::Version::Tls13,
        resumed: false,
        alpn: Some(b"h2".into()),
        suite: manyshake_tls::Suite::ALL[0],
        group: None,
        client: None,
    };
    for _ in 0..200 {
        let addresses = random_addresses(&mut rng);
        let (from, to) = (addresses.source, addresses.destination);
        let (family, digit) = if from.is_ipv4() {
            (V2_TCP4, 4)
        } else {
            (V2_TCP6, 6)
        };
        let octets = |address: SocketAddr| match address.ip() {
            IpAddr::V4(ip) => ip.octets().to_vec(),
            IpAddr::V6(ip) => ip.octets().to_vec(),
        };
        let ports = [from.port(), to.port()].map(u16::to_be_bytes);
        let fields = b"\x01\0\x02h2\x02\0\x06a.test\x20\0\x0f\x01\0\0\0\x01\x21\0\x07TLSv1.3";
        let body = [&octets(from), &octets(to), ports.as_flattened(), fields].concat();
        let theirs_v2 = [V2_START, &[V2_PROXY, family, 0, body.len() as u8], &body].concat();
        let (ips, ports) = (
            format!("{} {}", from.ip(), to.ip()),
            format!("{} {}", from.port(), to.port()),
        );
        let theirs_v1 = format!("PROXY TCP{digit} {ips} {ports}\r\n").into_bytes();

        for (version, theirs) in [(Version::V1, theirs_v1), (Version::V2, theirs_v2)] {
            assert_eq!(
                header(version, addresses, Some("a.test"), Some(&negotiated)),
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
