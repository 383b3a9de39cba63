//! Choosing a site, a certificate and a protocol from the ClientHello.

use crate::support::*;
use rustls::crypto::aws_lc_rs::cipher_suite;
use rustls::version::{TLS12, TLS13};
use rustls::{AlertDescription, SignatureScheme};
use std::io::Write;

/// Each site's backend says its name. The first certificate is valid for the names that belong
/// to no site, so that clients that end up there can finish their handshake.
fn three_sites() -> (Server, [Backend; 3]) {
    let backends = ["first", "wild", "exact"].map(Backend::saying);
    let [first, wild, exact] = backends.each_ref().map(Backend::url);
    let strays = [
        "first.test",
        "other.test",
        "b.test",
        "x.y.b.test",
        "127.0.0.1",
    ];
    let setup = Setup::new()
        .cert("first.pem", Key::P256, &strays)
        .cert("wild.pem", Key::P384, &["*.b.test"])
        .cert("exact.pem", Key::Ed25519, &["a.b.test"])
        .config(format!(
            "[[site]]
             names = 'first.test'
             cert = 'first.pem'
             to = '{first}'

             [[site]]
             names = ['*.B.test']
             cert = 'wild.pem'
             to = '{wild}'
             alpn = ['h2', 'http/1.1']

             [[site]]
             cert = 'exact.pem'
             to = ['{exact}']
             alpn = 'redis'"
        ));
    (setup.start(), backends)
}

#[test]
fn the_name_chooses_the_certificate_and_the_backend() {
    let (server, _backends) = three_sites();
    for (name, site) in [
        ("first.test", "first"),
        ("z.b.test", "wild"),
        ("a.b.test", "exact"),
        ("other.test", "first"),
        // A wildcard stands for exactly one label.
        ("b.test", "first"),
        ("x.y.b.test", "first"),
        // Clients send no name for an address.
        ("127.0.0.1", "first"),
    ] {
        for version in [&TLS12, &TLS13] {
            let tls = Tls::version(version).name(name);
            assert_eq!(server.answer(&tls), site, "{name}");
        }
    }
}

#[test]
fn letter_case_and_a_trailing_dot_do_not_matter() {
    let (server, _backends) = three_sites();
    for (spelling, certified) in [
        ("A.B.Test", "a.b.test"),
        ("a.b.test.", "a.b.test"),
        ("Z.b.TEST.", "*.b.test"),
    ] {
        // rustls would tidy the name, so it is put in afterwards. TLS 1.2 shows the certificate.
        let stand_in = "q".repeat(spelling.len());
        let mut client = Tls::version(&TLS12)
            .name(&stand_in)
            .over(dial(server.address));
        let mut hello = client.unsent();
        let mut windows = hello.windows(stand_in.len());
        let at = windows
            .position(|window| window == stand_in.as_bytes())
            .unwrap();
        hello[at..][..spelling.len()].copy_from_slice(spelling.as_bytes());
        client.socket.write_all(&hello).unwrap();

        let mut flight = Vec::new();
        while !has_bytes(&flight, b"test authority") {
            flight.extend(read_record(&client.socket));
        }
        assert!(has_bytes(&flight, certified.as_bytes()), "{spelling}");
    }
}

#[test]
fn each_site_negotiates_from_its_own_protocols_in_its_own_order() {
    let (server, _backends) = three_sites();
    for (name, offer, chosen) in [
        ("z.b.test", &["redis", "http/1.1", "h2"][..], Some("h2")),
        ("z.b.test", &["http/1.1"], Some("http/1.1")),
        ("z.b.test", &[], None),
        ("a.b.test", &["h2", "redis"], Some("redis")),
        ("first.test", &["h2"], None),
    ] {
        let client = Tls::new().name(name).alpn(offer).connect(&server);
        assert_eq!(client.tls.alpn_protocol(), chosen.map(str::as_bytes));
    }
}

#[test]
fn a_client_with_no_protocol_in_common_is_refused() {
    let (server, _backends) = three_sites();
    let tls = Tls::new().name("a.b.test").alpn(&["h2"]);
    let error = tls.over(dial(server.address)).handshake().err().unwrap();
    let refusal = End::Alert(AlertDescription::NoApplicationProtocol);
    assert_eq!(End::from(error), refusal);
}

#[test]
fn rsa_beside_ecdsa_serves_only_the_clients_that_need_it() {
    for certs in ["'rsa.pem', 'ec.pem'", "'ec.pem', 'rsa.pem'"] {
        let server = Setup::new()
            .cert("rsa.pem", Key::Rsa2048, &["localhost"])
            .cert("ec.pem", Key::P256, &["localhost"])
            .config(format!("[[site]]\ncert = [{certs}]"))
            .start();
        for tls in [Tls::version(&TLS13), Tls::version(&TLS12)] {
            assert!(tls.connect(&server).was_shown(Key::P256));
        }
        for tls in [
            Tls::scheme(&TLS13, SignatureScheme::RSA_PSS_SHA256),
            Tls::scheme(&TLS12, SignatureScheme::RSA_PKCS1_SHA256),
            Tls::suite(cipher_suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
        ] {
            assert!(tls.connect(&server).was_shown(Key::Rsa2048));
        }
    }
}

#[test]
fn a_folder_serves_each_of_its_certificates_by_name() {
    let server = Setup::new()
        .cert("certs/a.pem", Key::P256, &["a.test"])
        .cert("certs/wild.pem", Key::Ed25519, &["*.c.test"])
        .file("certs/b.crt", Key::Rsa2048.cert_pem(&["b.test"]))
        .file("certs/b.key", Key::Rsa2048.key_pem())
        .args(["--cert", "certs"])
        .start();
    for (name, key) in [
        ("a.test", Key::P256),
        ("b.test", Key::Rsa2048),
        ("www.c.test", Key::Ed25519),
    ] {
        assert!(Tls::new().name(name).connect(&server).was_shown(key));
    }
}
