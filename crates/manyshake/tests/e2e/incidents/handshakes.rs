//! Each failed handshake is counted and logged by its cause.

use crate::client_certificates::pki::{Authority, DAY, Person, now};
use crate::support::handshake::Handshake;
use crate::support::quic::PendingQuic;
use crate::support::*;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, date_time_ymd};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider, kx_group};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, SignatureScheme};
use std::io::Write;

/// Has `fail` make one more failure of `cause`, and returns its line.
#[track_caller]
fn line_for(server: &Server, cause: &str, fail: impl FnOnce()) -> String {
    let counts = || {
        ["", &format!(" cause={cause}")]
            .map(|it| server.metric(&format!("handshake_failures_total{it}")))
    };
    let (before, logged) = (counts(), server.log().len());
    fail();
    wait_until(&format!("{cause} is logged"), || {
        server.log()[logged..].ends_with('\n')
    });
    let line = server.log()[logged..].trim_end().to_owned();
    assert_contains(&line, &format!(" cause={cause}"));
    assert_contains(&line, "handshake with 127.0.0.1:");
    assert_eq!(
        (line.lines().count(), counts()),
        (1, before.map(|it| it + 1)),
        "{line}"
    );
    line
}

/// The server reads all that it is sent, the client's alert included.
fn fail_on_tcp(server: &Server, tls: &Tls) {
    let mut client = tls.over(dial(server.address));
    assert!(client.handshake_but_for_last_flight().is_err());
    let _ = client.flush();
    read_to_end(client.socket);
}

fn send(server: &Server, bytes: &[u8]) -> Vec<u8> {
    let mut socket = dial(server.address);
    socket.write_all(bytes).unwrap();
    read_to_end(socket).0
}

/// With one suite, and no extension but the name.
fn old_hello(minor: u8, name: &[u8]) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let names = sized(&[&[0], &sized(name)[..]].concat());
    let extensions = sized(&[&[0, 0], &sized(&names)[..]].concat());
    let body = [
        &[3, minor][..],
        &[7; 32],
        &[0, 0, 2, 0, 0x2f, 1, 0],
        &extensions,
    ]
    .concat();
    [
        &[22, 3, 1],
        &sized(&[&[1, 0], &sized(&body)[..]].concat())[..],
    ]
    .concat()
}

#[test]
fn each_thing_that_a_client_lacks_is_told_apart() {
    let policy =
        "tls_min_version = '1.3'\ntls_groups = 'X25519'\ntls_suites = 'TLS_AES_128_GCM_SHA256'";
    let server = Setup::site("refuse_unknown_names = true", policy).start();
    let kx_groups = vec![kx_group::SECP384R1];
    let other_group = CryptoProvider {
        kx_groups,
        ..default_provider()
    };
    let other_suite = Tls::suite(cipher_suite::TLS13_AES_256_GCM_SHA384);
    let mut distrustful = Tls::new();
    let mut roots = RootCertStore::empty();
    roots
        .add(Person::self_signed("other", |_| {}).chain.remove(0))
        .unwrap();
    let builder = ClientConfig::builder_with_provider(default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    distrustful.config = builder.with_root_certificates(roots).with_no_client_auth();
    for (tls, cause, is_on_quic) in [
        (Tls::version(&TLS12), "protocol_version", false),
        (other_suite, "no_shared_cipher", false),
        (Tls::new().alpn(&["imap"]), "no_shared_protocol", false),
        (Tls::custom(other_group, &[&TLS13]), "no_shared_group", true),
        (
            Tls::scheme(&TLS13, SignatureScheme::ED25519),
            "no_shared_signature",
            true,
        ),
        (Tls::new().name("other.test"), "unknown_name", true),
        (distrustful, "alert_unknown_ca", true),
    ] {
        let name = if cause == "unknown_name" {
            "other.test"
        } else {
            "localhost"
        };
        let end = format!(r#"cause={cause} name="{name}""#);
        assert_contains(
            &line_for(&server, cause, || fail_on_tcp(&server, &tls)),
            &end,
        );
        if is_on_quic {
            let fail = || assert!(PendingQuic::new(&tls, server.address).finish().is_err());
            let line = line_for(&server, cause, fail);
            assert!(line.contains("WARN QUIC") && line.ends_with(&end), "{line}");
        }
    }
    line_for(&server, "plain_http", || {
        drop(send(&server, b"GET / HTTP/1.1\r\n\r\n"))
    });
    line_for(&server, "not_tls", || drop(send(&server, b"SSH-2.0-x\r\n")));
    line_for(&server, "malformed", || {
        drop(send(&server, &[22, 3, 1, 0, 0]))
    });
}

#[test]
fn an_old_version_is_named_and_a_flood_is_counted_but_not_logged() {
    let server = Setup::site("", "").start();
    for (minor, version) in [(0, "SSL 3.0"), (1, "TLS 1.0"), (2, "TLS 1.1")] {
        let hello = old_hello(minor, "a\"\n\x1b[2Jé".as_bytes());
        let fail = || assert_eq!(send(&server, &hello), [21, 3, 3, 0, 2, 2, 70]);
        let end = r#"cause=protocol_version name="a\"\n\u{1b}[2J\u{e9}""#;
        let line = line_for(&server, "protocol_version", fail);
        assert!(
            line.ends_with(&format!("(it offers {version} at most) {end}")),
            "{line}"
        );
    }
    (0..30).for_each(|_| drop(send(&server, &old_hello(1, &[b'a'; 9000]))));
    assert_eq!(
        server.metric("handshake_failures_total cause=protocol_version"),
        33
    );
    assert_eq!(server.log().matches("cause=protocol_version").count(), 10);
    assert!(server.log().lines().all(|line| line.len() < 500));
    // It hides no other cause.
    line_for(&server, "not_tls", || drop(send(&server, b"SSH-2.0-x\r\n")));
}

#[test]
fn each_kind_of_refused_certificate_is_told_apart_with_its_subject() {
    let [staff, unlisted, lapsed] = ["staff", "unlisted", "lapsed"].map(Authority::new);
    let settings = "client_ca = 'clients.pem'\nclient_crl = 'revoked.crl'";
    let lists = [
        staff.list(&["gone"]),
        lapsed.list_made(now() - 2 * DAY, &[]),
    ];
    let server = (Setup::site("", settings))
        .file("clients.pem", staff.pem() + &unlisted.pem() + &lapsed.pem())
        .file("revoked.crl", lists.map(|it| it.pem().unwrap()).concat())
        .start();
    let thief = Person {
        chain: staff.issue("robbed").chain,
        ..staff.issue("thief")
    };
    let early = |it: &mut CertificateParams| it.not_before = date_time_ymd(2300, 1, 1);
    let for_servers = |it: &mut CertificateParams| {
        it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    };
    let odd = |it: &mut CertificateParams| it.distinguished_name.push(DnType::CommonName, "a\n\"b");
    let cases = [
        (
            staff.issue_until("late", now() - DAY),
            "certificate_expired",
            "late",
        ),
        (
            staff.issue_with("early", early),
            "certificate_not_yet_valid",
            "early",
        ),
        (staff.issue("gone"), "certificate_revoked", "gone"),
        (
            staff.issue_with("web", for_servers),
            "certificate_wrong_purpose",
            "web",
        ),
        (thief, "certificate_bad_signature", "robbed"),
        (
            Authority::new("other").issue_with("odd", odd),
            "certificate_unknown_ca",
            r#"a\\0A\\\"b"#,
        ),
        (unlisted.issue("new"), "crl_missing", "new"),
        (lapsed.issue("old"), "crl_expired", "old"),
    ];
    for handshake in Handshake::each() {
        for (person, cause, subject) in &cases {
            let fail = || drop(handshake.request(&server, &person.on(handshake.client())));
            let line = line_for(&server, &format!("client_{cause}"), fail);
            assert!(
                line.ends_with(&format!(r#"name="localhost" subject="CN={subject}""#)),
                "{line}"
            );
        }
        let fail = || drop(handshake.request(&server, &handshake.client()));
        let line = line_for(&server, "client_certificate_missing", fail);
        assert!(line.ends_with(r#"name="localhost""#), "{line}");
    }
}
