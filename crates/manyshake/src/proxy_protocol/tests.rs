use super::header;
use super::read::*;
use crate::config::values::ProxyVersion;
use manyshake_tls::{Negotiated, Version};
use ppp::{v1, v2};
use std::net::SocketAddr;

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

        for (version, theirs) in [(ProxyVersion::V1, theirs_v1), (ProxyVersion::V2, theirs_v2)] {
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
