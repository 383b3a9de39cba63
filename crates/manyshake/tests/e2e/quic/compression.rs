//! Certificate compression (RFC 8879), and what it does for QUIC's first flight.

use crate::support::*;
use manyshake_tls::testing::{DECOMPRESSED, Decompressor};
use quinn_proto::crypto::rustls::QuicClientConfig;
use quinn_proto::{ClientConfig, DatagramEvent, Endpoint};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, DnType, IsCa};
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Instant;

/// An RSA-2048 leaf and intermediate, with 40 names, the links that public ones have, and random
/// bytes in the place of their timestamps.
fn rsa_chain() -> String {
    let params = |name: &str, names: Vec<String>| {
        let mut params = CertificateParams::new(names).unwrap();
        let subject = &mut params.distinguished_name;
        subject.push(DnType::OrganizationName, "Example Trust Services Limited");
        subject.push(DnType::CommonName, name);
        let link =
            |kind| format!("http://{kind}.example-trust-services.test/rsa-2048-server-ca.{kind}");
        let uris = ["crl", "crt", "ocsp", "cps"].map(link).into();
        params.crl_distribution_points = vec![rcgen::CrlDistributionPoint { uris }];
        params
    };
    let mut issuer = params("Example RSA 2048 Server CA", vec![]);
    issuer.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let key = rcgen::KeyPair::from_pem(&Key::SecondRsa2048.key_pem()).unwrap();
    let issuer = CertifiedIssuer::signed_by(issuer, key, &*AUTHORITY).unwrap();
    let names = (0..40).map(|number| format!("shop-{number}.example.test"));
    let mut leaf = params("localhost", names.chain(["localhost".into()]).collect());
    let timestamps =
        CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 32473, 1], random_bytes(1, 360));
    leaf.custom_extensions.push(timestamps);
    let key = rcgen::KeyPair::from_pem(&Key::Rsa2048.key_pem()).unwrap();
    leaf.signed_by(&key, &issuer).unwrap().pem() + &issuer.pem()
}

fn server() -> Server {
    let setup = Setup::new().file("rsa.pem", rsa_chain() + &Key::Rsa2048.key_pem());
    let site = "[[site]]\ncert = 'rsa.pem'\nroot = 'public'";
    setup.file("public/index.html", "").config(site).start()
}

fn offering(decompressor: &'static Decompressor) -> Tls {
    let mut provider = default_provider();
    provider.kx_groups = vec![kx_group::X25519];
    let mut tls = Tls::custom(provider, &[&rustls::version::TLS13]);
    tls.config.cert_decompressors = vec![decompressor];
    tls
}

/// Sends one datagram and never another. Returns whether the answer completes the handshake.
fn completes_on_the_first_flight(server: &Server, tls: Tls) -> bool {
    let crypto = QuicClientConfig::try_from(tls.alpn(&["h3"]).config).unwrap();
    let mut endpoint = Endpoint::new(Arc::default(), None, false, None);
    let (now, config) = (Instant::now(), ClientConfig::new(Arc::new(crypto)));
    let (_, mut client) = endpoint
        .connect(now, config, server.address, "localhost")
        .unwrap();
    let (socket, mut hello) = (UdpSocket::bind("127.0.0.1:0").unwrap(), Vec::new());
    assert!(client.poll_transmit(now, 1, &mut hello).is_some());
    assert_eq!(socket.send_to(&hello, server.address).unwrap(), 1200);
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    // Three datagrams are all that it may be sent (RFC 9000, section 8.1).
    for _ in 0..3 {
        let mut datagram = [0; 1500];
        let len = socket.recv(&mut datagram).unwrap();
        let datagram = datagram[..len].into();
        let event = endpoint.handle(now, server.address, None, None, datagram, &mut Vec::new());
        if let Some(DatagramEvent::ConnectionEvent(_, event)) = event {
            client.handle_event(event);
        }
        assert!(
            !client.is_closed(),
            "{:?}",
            Vec::from_iter(std::iter::from_fn(|| client.poll()))
        );
        if !client.is_handshaking() {
            return true;
        }
    }
    false
}

#[test]
fn a_compressed_rsa_chain_fits_the_first_flight() {
    let server = server();
    for decompressor in [&Decompressor::Brotli, &Decompressor::Zlib] {
        assert!(completes_on_the_first_flight(
            &server,
            offering(decompressor)
        ));
    }
    let mut plain = offering(&Decompressor::Zlib);
    plain.config.cert_decompressors.clear();
    assert!(!completes_on_the_first_flight(&server, plain));
}

#[test]
fn each_client_in_a_crowd_gets_its_own_chain_compressed() {
    let mut setup = Setup::new().file("public/index.html", "");
    let mut config = String::from("workers = 1\n");
    for name in ["a.test", "b.test"] {
        let names = Vec::from_iter((0..20).map(|number| format!("{number}.{name}")));
        let names = Vec::from_iter([name].into_iter().chain(names.iter().map(String::as_str)));
        setup = setup.cert(name, Key::Rsa2048, &names);
        config += &format!("[[site]]\ncert = '{name}'\nroot = 'public'\n");
    }
    let server = setup.config(config).start();
    // The hellos arrive together, so that their handshakes wait for one batch.
    let clients = server.while_frozen(|| {
        let names = ["a.test", "b.test"].repeat(16).into_iter();
        let start = |name| {
            offering(&Decompressor::Brotli)
                .name(name)
                .over(dial(server.address))
        };
        let mut clients = Vec::from_iter(names.map(start));
        clients
            .iter_mut()
            .for_each(|client| std::io::Write::flush(client).unwrap());
        clients
    });
    for client in clients {
        client.handshake().unwrap();
    }
    assert_eq!(DECOMPRESSED.get(), 32);
}
