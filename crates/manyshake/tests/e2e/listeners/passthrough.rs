//! `tls = "passthrough"`.

use super::{LOG, get, setup, site, wait_for_access_line};
use crate::support::http::Version;
use crate::support::*;
use rustls::AlertDescription;
use std::io::Write;

fn passed(to: &str, more: &str) -> String {
    format!("[[site]]\ntls = 'passthrough'\nto = '{to}'\n{more}\n")
}

fn hello(name: &str) -> Vec<u8> {
    let listener = Backend::tcp();
    Tls::new()
        .name(name)
        .over(dial(listener.address()))
        .unsent()
}

#[test]
fn it_shares_a_port_with_sites_that_end_tls() {
    let behind = Setup::new().cert("b.pem", Key::P384, &["b.test"]);
    let behind = behind
        .config("[[site]]\ncert = 'b.pem'\nreply = 'behind'")
        .start();
    let sites = site("a.test", "a", "") + &passed(&behind.address.to_string(), "names = 'b.test'");
    let server = setup(&sites).start();
    assert!(
        Tls::new()
            .name("b.test")
            .connect(&server)
            .was_shown(Key::P384)
    );
    for version in Version::each() {
        let mut ended = version.connect_as(&Tls::new().name("a.test"), server.address);
        assert_eq!(ended.fetch(&get("a.test")).text(), "a");
        assert_eq!(ended.fetch(&get("b.test")).status, 421);
    }
    for version in Version::each().take(2) {
        let mut through = version.connect_as(&Tls::new().name("b.test"), server.address);
        assert_eq!(through.fetch(&get("b.test")).text(), "behind");
    }
    assert!(
        quic::PendingQuic::new(&Tls::new().name("b.test"), server.address)
            .finish()
            .is_err()
    );
}

#[test]
fn the_backend_gets_the_very_bytes_even_of_a_version_that_we_do_not_speak() {
    let (named, rest) = (Backend::tcp(), Backend::tcp());
    let sites = site("a.test", "a", "")
        + &passed(rest.url(), "")
        + &passed(named.url(), "names = '*.b.test'");
    let server = setup(&sites).start();
    let split = |hello: Vec<u8>| -> Vec<u8> {
        let record = |piece: &[u8]| [&[22, 3, 2, 0, piece.len() as u8], piece].concat();
        hello[5..].chunks(100).flat_map(record).collect()
    };
    let tls10 = [
        &b"\x16\x03\x01\0\x2d\x01\0\0\x29\x03\x01"[..],
        &[7; 32],
        b"\0\0\x02\0\x2f\x01\0",
    ]
    .concat();
    for (bytes, backend) in [
        (split(hello("x.b.test")), &named),
        (hello("c.test"), &rest),
        (tls10, &rest),
    ] {
        let (near, sent) = (dial(server.address), [&bytes[..], b"more"].concat());
        trickle(&near, &sent, 150);
        let mut far = backend.accept();
        assert_same(&read_exactly(&far, sent.len()), &sent);
        far.write_all(b"answer").unwrap();
        drop(far);
        assert_eq!(read_to_end(near), (b"answer".into(), End::Clean));
    }
}

#[test]
fn rules_the_proxy_protocol_and_the_log_apply() {
    let backend = Backend::tcp();
    let own = passed(
        backend.url(),
        "names = 'b.test'\nsend_proxy = 2\ndeny = '192.0.2.2'",
    );
    let sites = site("a.test", "a", "") + &own;
    let server = setup(&format!("{LOG}accept_proxy_from = '127.0.0.1'\n{sites}")).start();
    let hello = hello("b.test");
    let start = |client: &str| {
        let (mut socket, header) = (
            dial(server.address),
            format!("PROXY TCP4 {client} 192.0.2.9 1 443\r\n"),
        );
        socket
            .write_all(&[header.as_bytes(), &hello].concat())
            .unwrap();
        socket
    };
    let allowed = start("192.0.2.1");
    let header = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x15\xc0\0\x02\x01\xc0\0\x02\x09\0\x01\x01\xbb\x02\0\x06b.test";
    let (far, wanted) = (backend.accept(), [&header[..], &hello].concat());
    assert_same(&read_exactly(&far, wanted.len()), &wanted);
    assert_eq!(read_to_end(start("192.0.2.2")).0, b"");
    wait_for_access_line(&server, "192.0.2.2 b.test 403 0");
    server.edit("192.0.2.2", "192.0.2.1");
    server.reload();
    assert_eq!(read_to_end(allowed).1, End::Reset);
}

#[test]
fn a_hello_that_never_ends_is_dropped_and_other_protocols_reach_no_backend() {
    let backend = Backend::tcp();
    let server = setup(&format!(
        "timeouts.handshake = '300ms'\n{}",
        passed(backend.url(), "")
    ))
    .start();
    let endless = [
        &b"\x16\x03\x01\0\x04\x01\0\xff\xff"[..],
        &b"\x16\x03\x01\0\x01x".repeat(20_000),
    ]
    .concat();
    for bytes in [&hello("a.test")[..50], &endless, b"SSH-2.0-x\r\n"] {
        let mut socket = dial(server.address);
        let _ = socket.write_all(bytes);
        read_to_end(socket);
    }
    backend.listener.set_nonblocking(true).unwrap();
    assert!(backend.listener.accept().is_err());
}

#[test]
fn a_name_inside_our_ech_is_refused_and_the_backends_own_challenges_pass() {
    let (key, backend, authority) = (ech::EchKey::new(), Backend::tcp(), Backend::dead());
    let acme = format!(
        "[acme]\ndirectory = 'https://{}/'\ndirectory_ca = 'ca.pem'\nagree_to_terms = true\nstore = 'store'",
        authority.url()
    );
    let sites =
        site("a.test", "a", "") + &passed(backend.url(), &format!("names = '{}'", ech::HIDDEN));
    let server = setup(&format!("ech_key = 'ech.pem'\n{acme}\n{sites}"))
        .file("ech.pem", &key.0)
        .start();
    let refusal = key
        .client()
        .over(dial(server.address))
        .handshake()
        .err()
        .unwrap();
    assert_eq!(
        End::from(refusal),
        End::Alert(AlertDescription::UnrecognisedName)
    );
    let mut client = Tls::new()
        .name(ech::HIDDEN)
        .alpn(&["acme-tls/1"])
        .over(dial(server.address));
    client.flush().unwrap();
    assert!(has_bytes(&read_record(backend.accept()), b"acme-tls/1"));
}
