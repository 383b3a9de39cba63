//! A site's own `listen`, and what `tls` makes of it.

mod changes;
mod mistakes;
mod passthrough;
mod plain_http;
mod plain_tcp;
mod postgres;
mod splicing;

use crate::support::http::{Connection, Message, Version};
use crate::support::*;
use rustls::{AlertDescription, HandshakeKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// For sites to share, which port 0 cannot be. Its IP address is this call's alone.
fn unused_address() -> SocketAddr {
    static LAST: AtomicU8 = AtomicU8::new(1);
    let [a, b, ..] = std::process::id().to_le_bytes();
    let ip = [127, 64 | (b & 63), a, LAST.fetch_add(1, Relaxed)];
    let listener = TcpListener::bind(SocketAddr::from((ip, 0))).unwrap();
    listener.local_addr().unwrap()
}

/// `all.pem` is valid for every name that these tests use.
fn setup(config: &str) -> Setup {
    let names = ["localhost", "a.test", "b.test", "c.test"];
    let setup = Setup::new().cert("all.pem", Key::P256, &names);
    setup.config(config)
}

/// A site that ends TLS and answers with `text`.
fn site(name: &str, text: &str, more: &str) -> String {
    format!("[[site]]\nnames = '{name}'\ncert = 'all.pem'\nreply = '{text}'\n{more}\n")
}

fn get(host: &str) -> Message {
    Message::get("/").host(host)
}

#[track_caller]
fn wait_for_access_line(server: &Server, line: &str) {
    wait_until(&format!("the access log has {line:?}"), || {
        let log = std::fs::read_to_string(server.path("access.log")).unwrap();
        log.lines().any(|own| own == line)
    });
}

/// Logs the client, the site, the status and the bytes that were sent.
const LOG: &str = "log = { access = 'access.log', format = '%h %v %s %B' }\n";

#[test]
fn a_site_answers_on_its_own_ports_and_no_others() {
    let sites = site("a.test", "public", "")
        + &site(
            "b.test",
            "private",
            "listen = ['127.0.0.1:0', '127.0.0.1:0']",
        );
    let server = setup(&sites).start();
    let [public, private @ ..] = <[_; 3]>::try_from(server.addresses.clone()).unwrap();
    for version in Version::each() {
        for (name, host) in [
            ("a.test", "a.test"),
            ("b.test", "b.test"),
            ("a.test", "b.test"),
            ("b.test", "a.test"),
        ] {
            let fetch = |address| {
                version
                    .connect_as(&Tls::new().name(name), address)
                    .fetch(&get(host))
            };
            assert_eq!(fetch(public).text(), "public");
            private
                .iter()
                .for_each(|&address| assert_eq!(fetch(address).text(), "private"));
        }
    }
}

#[test]
fn each_address_has_its_own_names_and_default_and_an_unused_one_is_not_bound() {
    let [top, one, two] = [(); 3].map(|()| unused_address());
    let sites = site("a.test", "a on one", &format!("listen = '{one}'"))
        + &site(
            "b.test",
            "b on both",
            &format!("listen = ['{one}', '{two}']"),
        )
        + &site("a.test", "a on two", &format!("listen = '{two}'"));
    let server = setup(&sites).args(["--listen", &top.to_string()]).start();
    assert_eq!(server.addresses, [one, two]);
    assert!(TcpStream::connect(top).is_err());
    for version in Version::each() {
        for (address, name, text) in [
            (one, "a.test", "a on one"),
            (one, "b.test", "b on both"),
            (one, "c.test", "a on one"),
            (two, "a.test", "a on two"),
            (two, "b.test", "b on both"),
            (two, "c.test", "b on both"),
        ] {
            let mut connection = version.connect_as(&Tls::new().name(name), address);
            assert_eq!(connection.fetch(&get(name)).text(), text);
        }
    }
}

#[test]
fn a_name_of_another_port_is_unknown_also_inside_ech() {
    let key = ech::EchKey::new();
    let backend = Backend::saying("hidden");
    let setup = ech::setup(&[&key], Key::P256, backend.url(), "listen = '127.0.0.1:0'");
    let server = setup.start();
    server.edit(
        "[[site]]\ncert = 'public",
        "refuse_unknown_names = true\n[[site]]\ncert = 'public",
    );
    server.reload();
    for tls in [key.client(), Tls::new().name(ech::HIDDEN)] {
        let refusal = tls
            .over(dial(server.addresses[0]))
            .handshake()
            .err()
            .unwrap();
        assert_eq!(
            End::from(refusal),
            End::Alert(AlertDescription::UnrecognisedName)
        );
        let client = tls.over(dial(server.addresses[1])).handshake().unwrap();
        assert_eq!(read_to_end(client).0, b"hidden");
    }
}

#[test]
fn a_session_resumes_on_its_own_sites_ports_and_not_at_a_namesake() {
    let backend = Backend::saying("hello");
    let site = |listen| {
        format!(
            "[[site]]\ncert = 'all.pem'\nto = '{}'\n{listen}\n",
            backend.url()
        )
    };
    let sites = site("listen = ['127.0.0.1:0', '127.0.0.1:0']") + &site("listen = '127.0.0.1:0'");
    let server = setup(&sites).start();
    for version in rustls::ALL_VERSIONS {
        let tls = Tls::version(version);
        let kinds = server.addresses.iter().map(|&address| {
            let mut client = tls.over(dial(address)).handshake().unwrap();
            assert_eq!(read_to_end(&mut client).0, b"hello");
            client.tls.handshake_kind() == Some(HandshakeKind::Resumed)
        });
        assert_eq!(kinds.collect::<Vec<_>>(), [false, true, false]);
    }
}

#[test]
fn early_data_for_one_port_is_not_taken_by_a_namesake_on_another() {
    let sites = site("a.test", "one", "") + &site("a.test", "two", "listen = '127.0.0.1:0'");
    let server = setup(&format!("early_data = true\n{sites}")).start();
    for (address, is_taken) in [(server.addresses[0], true), (server.addresses[1], false)] {
        let mut tls = Tls::new().name("a.test");
        tls.config.enable_early_data = true;
        Version::Http3
            .connect_as(&tls, server.address)
            .fetch(&get("a.test"));
        let (_quic, accepted) = quic::PendingQuic::new(&tls, address).early().ok().unwrap();
        assert_eq!(quic::block_on(accepted), is_taken);
    }
}

#[test]
fn http3_and_redirects_name_the_port_that_has_the_site() {
    let sites = site("a.test", "a", "")
        + &site("b.test", "b", "listen = '127.0.0.1:0'")
        + &site("c.test", "c", "listen = '127.0.0.1:0'\nalpn = 'h2'");
    let http = unused_address();
    let server = setup(&format!(
        "http3_port = 443\nlisten_http = '{http}'\n{sites}"
    ))
    .start();
    let [a, b, c] = <[_; 3]>::try_from(server.addresses.clone()).unwrap();
    for (name, address, port) in [
        ("a.test", a, Some(443)),
        ("b.test", b, Some(b.port())),
        ("c.test", c, None),
    ] {
        let mut connection = Version::Http2.connect_as(&Tls::new().name(name), address);
        let response = connection.fetch(&get(name));
        let wanted = port.map(|port| format!("h3=\":{port}\"; ma=86400"));
        assert_eq!(response.fields.get("alt-svc"), wanted.as_deref());
    }
    for (host, address) in [("a.test", a), ("b.test", b), ("other.test", a)] {
        let response = Version::Http1.plain(dial(http)).fetch(&get(host));
        let location = format!("https://{host}:{}/", address.port());
        assert_eq!(response.fields.get("location"), Some(&*location));
    }
}

/// HTTP/1.1, and HTTP/2 with prior knowledge.
fn plain_clients(address: SocketAddr) -> impl Iterator<Item = Connection> {
    Version::each()
        .take(2)
        .map(move |version| version.plain(dial(address)))
}
