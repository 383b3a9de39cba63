//! Which sites and ports have HTTP/3, and what `Alt-Svc` says of them.

use super::handshakes::{alert, assert_refused};
use super::*;
use crate::support::http::Version;
use rustls::AlertDescription::NoApplicationProtocol;
use std::net::{SocketAddr, UdpSocket};

fn advertised(tls: &Tls, address: SocketAddr, host: &str) -> Vec<String> {
    let fetch = |version: Version| {
        let response = version
            .over(tls, dial(address))
            .fetch(&Message::get("/").host(host));
        response
            .fields
            .all("alt-svc")
            .into_iter()
            .map(String::from)
            .collect::<Vec<_>>()
    };
    assert_eq!(fetch(Version::Http1), fetch(Version::Http2));
    fetch(Version::Http1)
}

fn on_port(port: u16) -> [String; 1] {
    [format!("h3=\":{port}\"; ma=86400")]
}

#[test]
fn each_listener_advertises_and_serves_its_own_port() {
    let backend = HttpBackend::new(Protocol::Http)
        .answer(|_| Message::ok("hi").field("Alt-Svc", "h3=\":1\""));
    let listeners = ["--listen", "127.0.0.1:0", "--listen", "127.0.0.2:0"];
    let server = proxy(&backend, "").args(listeners).start();
    for &address in &server.addresses {
        assert_eq!(
            advertised(&Tls::new(), address, "localhost"),
            on_port(address.port())
        );
        assert_eq!(Quic::connect(&Tls::new(), address).get("/"), b"hi");
    }
}

#[test]
fn another_port_can_be_advertised_and_a_rule_has_the_last_word() {
    let server = Setup::site("http3_port = 443", "").start();
    assert_eq!(
        advertised(&Tls::new(), server.address, "localhost"),
        on_port(443)
    );
    let server = Setup::site("", "response_headers.set.Alt-Svc = 'clear'").start();
    assert_eq!(
        advertised(&Tls::new(), server.address, "localhost"),
        ["clear"]
    );
}

#[test]
fn with_no_site_for_it_the_udp_port_stays_free() {
    for (global, site) in [("http3 = false", ""), ("", "alpn = ['h2', 'http/1.1']")] {
        let server = Setup::site(global, site).start();
        assert!(advertised(&Tls::new(), server.address, "localhost").is_empty());
        assert!(!has_udp_socket(&server));
    }
    assert!(!has_udp_socket(&Setup::proxy(&Backend::dead()).start()));
    assert!(has_udp_socket(&Setup::site("", "").start()));
}

pub(super) fn has_udp_socket(server: &Server) -> bool {
    let table = std::fs::read_to_string(server.proc_path("net/udp")).unwrap();
    let inodes = table
        .lines()
        .filter_map(|line| line.split_whitespace().nth(9));
    let sockets: Vec<_> = inodes.map(|inode| format!("socket:[{inode}]")).collect();
    let descriptors = std::fs::read_dir(server.proc_path("fd")).unwrap();
    let mut targets = descriptors.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
    targets.any(|target| sockets.iter().any(|socket| target.as_os_str() == &**socket))
}

#[test]
fn a_site_without_h3_is_refused_beside_one_that_has_it() {
    let config = "site = [
        { cert = 'a.pem', alpn = ['h3', 'h2', 'http/1.1'] },
        { cert = 'b.pem', alpn = ['h2', 'http/1.1'] },
        { cert = 'c.pem', alpn = 'h3', to = 'tcp://127.0.0.1:1' },
    ]";
    let add = |setup: Setup, name| {
        setup.cert(
            &format!("{name}.pem"),
            Key::P256,
            &[&format!("{name}.test")],
        )
    };
    let server = ["a", "b", "c"]
        .into_iter()
        .fold(Setup::new(), add)
        .config(config)
        .start();
    let tls = |name| Tls::new().name(name);
    assert_welcomes(&Quic::connect(&tls("a.test"), server.address));
    assert_refused(&tls("b.test"), &server, alert(NoApplicationProtocol));
    assert_refused(&tls("c.test"), &server, alert(NoApplicationProtocol));
    assert_eq!(
        advertised(&tls("a.test"), server.address, "a.test"),
        on_port(server.address.port())
    );
    assert!(advertised(&tls("b.test"), server.address, "b.test").is_empty());
    let over_tcp = tls("a.test").alpn(&["h3", "h2"]).connect(&server);
    assert_eq!(over_tcp.tls.alpn_protocol(), Some(&b"h2"[..]));
}

#[test]
fn bad_settings_and_a_taken_port_are_explained() {
    Setup::site("http3_port = 0", "")
        .run("check")
        .fails(1, &["config.toml:1"]);
    Setup::site("", "alpn = 'h3'")
        .run("check")
        .fails(1, &["config.toml:4", "TCP"]);
    wait_until("a port is taken for UDP alone", || {
        let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = taken.local_addr().unwrap().to_string();
        let outcome = Setup::site("", "")
            .args(["--listen", &address])
            .run("serve");
        outcome.fails(1, &[&address]);
        outcome.stderr.contains("http3 = false")
    });
}
