//! Requests for one site on a connection that was made with another.

use super::*;
use crate::support::http::{Cut, Version};
use rustls::SignatureScheme;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::version::{TLS12, TLS13};
use std::io::{BufRead, BufReader, Write};

/// `localhost` and `other.test` share a certificate and `backend`. Each names itself in a header.
fn two_sites(backend: &HttpBackend, root: &Authority, own: &str, other: &str) -> Setup {
    let settings = format!(
        "names = 'localhost'\nresponse_headers.set.Site = 'own'\n{own}
         [[site]]\nnames = 'other.test'\ncert = 'localhost.pem'\nto = '{}'
         response_headers.set.Site = 'other'\n{other}",
        backend.url()
    );
    let log = "log.access = 'access.log'\nlog.format = '%v %s'";
    let names = ["localhost", "other.test", "127.0.0.1"];
    site(backend, root, log, &settings).cert("localhost.pem", Key::P256, &names)
}

fn for_other() -> Message {
    Message::get("/").host("other.test")
}

/// Who the backend took the client for at `other.test`, or else the status.
fn ask(server: &Server, version: Version, tls: &Tls) -> String {
    let response = version.connect_as(tls, server.address).fetch(&for_other());
    if response.status != 200 {
        return response.status.to_string();
    }
    assert_eq!(response.fields.get("site"), Some("other"));
    response.text().into()
}

#[test]
fn a_site_that_the_certificate_covers_answers_with_its_own_rules_and_name() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let rule = "[[site.route]]\npath = '/closed'\ndeny = '127.0.0.1'";
    let server = two_sites(&backend, &root, "", rule).start();
    for version in Version::each() {
        let mut connection = version.connect(&server);
        for (host, name, closed) in [("other.test", "other", 403), ("localhost", "own", 200)] {
            let response = connection.fetch(&Message::get("/").host(host));
            assert_eq!(
                (response.status, response.fields.get("site")),
                (200, Some(name))
            );
            assert_eq!(
                connection.fetch(&Message::get("/closed").host(host)).status,
                closed
            );
        }
    }
    let lines = [
        "other.test 200",
        "other.test 403",
        "localhost 200",
        "localhost 200",
    ];
    assert_eq!(crate::access_log::lines(&server, 12), lines.repeat(3));
}

#[test]
fn it_is_the_certificate_that_the_client_was_given_that_counts() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let server = two_sites(&backend, &root, "", "")
        .cert("own/ec.pem", Key::P256, &["localhost", "127.0.0.1"])
        .cert("own/rsa.pem", Key::Rsa2048, &["localhost", "other.test"]);
    let config = std::fs::read_to_string(server.path("config.toml")).unwrap();
    let server = server
        .file("config.toml", config.replacen("localhost.pem", "own", 1))
        .start();
    for version in Version::each() {
        assert_eq!(ask(&server, version, &Tls::new()), "421");
        let rsa = Tls::scheme(&TLS13, SignatureScheme::RSA_PSS_SHA256);
        assert_eq!(ask(&server, version, &rsa), "nobody");
        // For an address, the client sends no name.
        assert_eq!(
            ask(&server, version, &Tls::new().name("127.0.0.1")),
            "nobody"
        );
    }
}

#[test]
fn the_other_sites_policy_must_admit_the_connection() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let (h1, h2, h3) = (Version::Http1, Version::Http2, Version::Http3);
    let x25519 = CryptoProvider {
        kx_groups: vec![kx_group::X25519],
        ..default_provider()
    };
    for (policy, version, tls) in [
        ("tls_min_version = '1.3'", h2, Tls::version(&TLS12)),
        ("tls_suites = 'TLS_AES_128_GCM_SHA256'", h3, Tls::new()),
        ("tls_groups = 'P-384'", h2, Tls::custom(x25519, &[&TLS12])),
        ("alpn = 'http/1.1'", h2, Tls::new()),
        ("alpn = 'h2'", h1, Tls::new()),
        ("alpn = ['h2', 'http/1.1']", h3, Tls::new()),
    ] {
        let server = two_sites(&backend, &root, "", policy).start();
        // The second of each resumes.
        for name in ["localhost", "localhost", "127.0.0.1", "127.0.0.1"] {
            assert_eq!(
                ask(&server, version, &tls.clone().name(name)),
                "421",
                "{policy}"
            );
        }
    }
}

#[test]
fn a_guarded_site_takes_only_a_certificate_that_it_trusts() {
    let (backend, root, second) = (mirror(), Authority::new("root"), Authority::new("second"));
    let optional = &*format!("{GUARD}\nclient_cert = 'optional'");
    let (alice, bob) = (root.issue("alice"), root.issue("bob"));
    let (nobody, refused) = ("nobody", "421");
    // What Alice gets, Bob, and a client with no certificate.
    for (own, other, wanted) in [
        ("", GUARD, [refused; 3]),
        ("", optional, [refused; 3]),
        (optional, "", [nobody; 3]),
        (optional, optional, ["CN=alice", "CN=bob", nobody]),
        (optional, WITH_LIST, ["CN=alice", refused, refused]),
        (
            optional,
            "client_ca = 'second.pem'\nclient_cert = 'optional'",
            [refused; 3],
        ),
    ] {
        let server = two_sites(&backend, &root, own, other)
            .file("second.pem", second.pem())
            .file("revoked.crl", root.list(&["bob"]).der())
            .start();
        for version in Version::each() {
            for name in ["localhost", "127.0.0.1"] {
                let tls = || Tls::new().name(name);
                let got =
                    [alice.on(tls()), bob.on(tls()), tls()].map(|tls| ask(&server, version, &tls));
                assert_eq!(got, wanted, "{own} / {other}");
            }
        }
    }
}

#[test]
fn a_stream_is_cut_when_the_site_that_answers_it_comes_to_be_guarded() {
    let (backend, root) = (HttpBackend::new(Protocol::Http), Authority::new("root"));
    let server = two_sites(&backend, &root, "", "# guard").start();
    let mut connection = Version::Http2.connect(&server);
    let [mut other, mut own] = [for_other(), Message::get("/")].map(|request| {
        let (mut front, mut back) = (connection.send(&request), backend.accept());
        back.start_response(&Message::response(200));
        front.head();
        (front, back)
    });
    server.edit("# guard", GUARD);
    server.reload();
    assert_eq!(other.0.piece(), Err(Cut));
    own.1.send("still in");
    own.0.assert_receives("still in");
    assert_eq!(connection.fetch(&for_other()).status, 421);
}

#[test]
fn a_proxy_header_vouches_for_a_certificate_only_to_a_site_that_asks_for_one() {
    let (backend, root) = (Backend::tcp(), Authority::new("root"));
    let to = format!("to = 'http://{}'\nsend_proxy = 2", backend.url());
    let sites = format!(
        "names = 'localhost'\n{to}\n{GUARD}
         [[site]]\nnames = 'other.test'\ncert = 'localhost.pem'\n{to}"
    );
    let server = Setup::site("", &sites)
        .file("clients.pem", root.pem())
        .cert("localhost.pem", Key::P256, &["localhost", "other.test"])
        .start();
    let alice = root.issue("alice").on(Tls::new());
    for version in Version::each() {
        let mut client = version.connect_as(&alice, server.address);
        // The first connection to the backend stays open, and must not serve the second site.
        let _open = [(for_other(), false), (Message::get("/"), true)].map(|(request, vouches)| {
            let (mut front, mut back) = (client.send(&request), backend.accept());
            let mut header = read_exactly(&back, 16);
            let len = u16::from_be_bytes([header[14], header[15]]);
            header.extend(read_exactly(&back, len.into()));
            let header = ppp::v2::Header::try_from(&header[..]).unwrap();
            let field = |kind| header.tlvs().flatten().find(|field| field.kind == kind);
            let is_verified = field(0x20).unwrap().value[1..5] == [0; 4];
            assert_eq!([is_verified, field(0xe0).is_some()], [vouches; 2]);

            let mut lines = BufReader::new(&back).lines();
            while !lines.next().unwrap().unwrap().is_empty() {}
            back.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
            assert_eq!(front.response().status, 204);
            back
        });
    }
}
