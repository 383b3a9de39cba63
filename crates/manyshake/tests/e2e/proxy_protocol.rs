//! PROXY headers to the backend, and from a proxy in front.

use crate::support::*;
use ppp::{v1, v2};
use std::io::Write;
use std::net::SocketAddr;

fn setup(backend: &Backend, send_proxy: u8, accept_from: &str) -> Setup {
    let to = backend.url();
    Setup::new().key(Key::P256).config(format!(
        "accept_proxy_from = [{accept_from}]
         [[site]]
         cert = 'localhost.pem'
         to = '{to}'
         alpn = 'h2'
         send_proxy = {send_proxy}"
    ))
}

fn v1_header(pair: (SocketAddr, SocketAddr)) -> Vec<u8> {
    v1::Addresses::from(pair).to_string().into()
}

fn v2_header(command: v2::Command, pair: (SocketAddr, SocketAddr)) -> Vec<u8> {
    let builder =
        v2::Builder::with_addresses(v2::Version::Two | command, v2::Protocol::Stream, pair);
    builder
        .write_tlv(v2::Type::NoOp, &[0; 300])
        .unwrap()
        .build()
        .unwrap()
}

fn ends(client: &Client) -> (SocketAddr, SocketAddr) {
    (
        client.socket.local_addr().unwrap(),
        client.socket.peer_addr().unwrap(),
    )
}

/// All that the backend gets from a client that sends `data` together with its Finished.
fn delivered(mut client: Client, backend: &Backend) -> Vec<u8> {
    client.handshake_but_for_last_flight().unwrap();
    client.write_all(b"data").unwrap();
    client.close_notify();
    read_to_end(backend.accept()).0
}

#[test]
fn version_1_comes_before_the_data_with_the_clients_own_address_family() {
    let backend = Backend::tcp();
    let (listen, hosts) = match machine::has_ipv6() {
        true => ("[::]:0", &["127.0.0.1", "::1"][..]),
        false => ("127.0.0.1:0", &["127.0.0.1"][..]),
    };
    let server = setup(&backend, 1, "").args(["--listen", listen]).start();
    for host in hosts {
        let address = SocketAddr::new(host.parse().unwrap(), server.address.port());
        let client = Tls::new().over(dial(address));
        let expected = [&v1_header(ends(&client))[..], b"data"].concat();
        assert_eq!(delivered(client, &backend), expected);
    }
}

#[test]
fn version_2_carries_the_name_and_the_protocol() {
    let backend = Backend::tcp();
    let server = setup(&backend, 2, "").start();
    let client = Tls::new().alpn(&["h2"]).over(dial(server.address));
    let (pair, bytes) = (ends(&client), delivered(client, &backend));
    let header = v2::Header::try_from(&bytes[..]).unwrap();
    assert_eq!(header.addresses, pair.into());
    assert_eq!(&bytes[header.len()..], b"data");
    let fields: Vec<_> = header.tlvs().map(Result::unwrap).collect();
    assert!(fields.contains(&v2::TypeLengthValue::new(v2::Type::ALPN, b"h2")));
    assert!(fields.contains(&v2::TypeLengthValue::new(v2::Type::Authority, b"localhost")));
}

#[test]
fn a_backend_that_speaks_first_gets_its_header_from_a_silent_client() {
    let backend = Backend::tcp();
    let server = setup(&backend, 1, "").start();
    let client = server.connect();
    let expected = v1_header(ends(&client));
    assert_eq!(read_exactly(backend.accept(), expected.len()), expected);
}

#[test]
fn a_listed_proxy_names_the_client_however_its_header_is_split() {
    let backend = Backend::tcp();
    let server = setup(&backend, 1, "'192.0.2.1', '127.0.0.0/8'").start();
    for pair in [
        ["192.0.2.7:5555", "198.51.100.1:443"],
        ["[2001:db8::7]:5555", "[2001:db8::1]:443"],
    ] {
        let pair = pair.map(|address| address.parse().unwrap()).into();
        for header in [v1_header(pair), v2_header(v2::Command::Proxy, pair)] {
            for piece_len in [1, 13, usize::MAX] {
                let mut client = Tls::new().over(dial(server.address));
                let bytes = [header.clone(), client.unsent()].concat();
                let (start, rest) = bytes.split_at(header.len() + 20);
                trickle(&client.socket, start, piece_len);
                client.socket.write_all(rest).unwrap();
                assert_eq!(
                    delivered(client, &backend),
                    [&v1_header(pair)[..], b"data"].concat()
                );
            }
        }
    }
}

#[test]
fn a_proxy_that_speaks_for_itself_keeps_its_own_address() {
    let backend = Backend::tcp();
    let server = setup(&backend, 1, "'127.0.0.1'").start();
    let ignored = "192.0.2.7:1".parse().unwrap();
    let local = v2_header(v2::Command::Local, (ignored, ignored));
    for header in [&b"PROXY UNKNOWN\r\n"[..], &local] {
        let mut client = Tls::new().over(dial(server.address));
        client.socket.write_all(header).unwrap();
        let expected = [&v1_header(ends(&client))[..], b"data"].concat();
        assert_eq!(delivered(client, &backend), expected);
    }
}

#[test]
fn an_unlisted_client_cannot_claim_an_address() {
    let backend = Backend::echo();
    let server = setup(&backend, 1, "'192.0.2.0/24'").start();
    let claimed = "192.0.2.7:1".parse().unwrap();
    let pair = (claimed, claimed);
    for header in [v1_header(pair), v2_header(v2::Command::Proxy, pair)] {
        let mut client = Tls::new().over(dial(server.address));
        client.socket.write_all(&header).unwrap();
        assert!(client.handshake().is_err());
    }
    assert_eq!(server.metric("handshake_failures_total"), 2);
    let client = server.connect();
    let expected = v1_header(ends(&client));
    assert_eq!(read_exactly(client, expected.len()), expected);
}

#[test]
fn a_listed_proxy_must_send_a_valid_header() {
    let server = setup(&Backend::dead(), 1, "'127.0.0.1'").start();
    for header in ["", "PROXY TCP4 192.0.2.7\r\n"] {
        let mut client = Tls::new().over(dial(server.address));
        client.socket.write_all(header.as_bytes()).unwrap();
        assert!(client.handshake().is_err());
    }
    assert_eq!(
        server.metric("handshake_failures_total reason=proxy_protocol"),
        2
    );
}
