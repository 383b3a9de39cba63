//! A site's versions, suites and groups, and names that no site has.

use crate::support::handshake::Answer::{Full, Refused, Resumed};
use crate::support::handshake::Handshake;
use crate::support::http::{Message, Version};
use crate::support::*;
use rustls::AlertDescription::*;
use rustls::crypto::aws_lc_rs::{cipher_suite::*, default_provider, kx_group::*};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use std::fs;

/// `localhost` has `settings`, and `plain.test` has none.
fn two_sites(global: &str, settings: &str) -> Server {
    Setup::site(global, &format!("{settings}\n[[site]]\ncert = 'plain.pem'"))
        .cert("localhost.pem", Key::P256, &["localhost", "127.0.0.1"])
        .cert("plain.pem", Key::P256, &["plain.test"])
        .start()
}

fn with_groups(handshake: Handshake, groups: &[&'static dyn SupportedKxGroup]) -> Tls {
    let provider = CryptoProvider {
        kx_groups: groups.into(),
        ..default_provider()
    };
    let version = if handshake == Handshake::Tls12 {
        &rustls::version::TLS12
    } else {
        &rustls::version::TLS13
    };
    Tls::custom(provider, &[version])
}

#[test]
fn each_way_of_ruling_out_tls_12_holds_for_its_own_site_alone() {
    for settings in [
        "tls_min_version = 1.3",
        "tls_min_version = 'TLSv1.3'",
        "tls_suites = 'TLS_AES_128_GCM_SHA256'",
        "tls_groups = 'X25519MLKEM768'",
    ] {
        let server = two_sites("", settings);
        for handshake in Handshake::each() {
            match handshake.request(&server, &handshake.client()) {
                Full(_) => assert_ne!(handshake, Handshake::Tls12),
                answer => assert_eq!(
                    (handshake, answer),
                    (Handshake::Tls12, Refused(ProtocolVersion))
                ),
            }
            assert!(matches!(
                handshake.request(&server, &handshake.client().name("plain.test")),
                Full(_)
            ));
        }
    }
}

#[test]
fn only_listed_suites_are_used() {
    let allowed = [
        TLS13_AES_128_GCM_SHA256,
        TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
    ];
    let server = two_sites(
        "",
        "tls_suites = ['tls_aes_128_gcm_sha256', 'ECDHE-ECDSA-AES256-GCM-SHA384', 'TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256']",
    );
    for suite in default_provider().cipher_suites {
        match Handshake::Tls13.request(&server, &Tls::suite(suite)) {
            Full(_) => assert!(allowed.contains(&suite), "{suite:?}"),
            _ => assert!(!allowed.contains(&suite), "{suite:?}"),
        }
    }
}

#[test]
fn only_listed_groups_are_used_in_the_order_given() {
    let server = two_sites("", "tls_groups = ['P-384', 'secp256r1']");
    for handshake in Handshake::each() {
        let answer = handshake.request(&server, &with_groups(handshake, &[X25519]));
        assert_eq!(answer, Refused(HandshakeFailure));
        let tls = with_groups(handshake, &[X25519, SECP256R1, SECP384R1]);
        let group = tls.connect(&server).tls.negotiated_key_exchange_group();
        assert_eq!(group.unwrap().name(), SECP384R1.name());
        assert!(matches!(
            handshake.request(&server, &tls),
            Full(_) | Resumed(_)
        ));
    }
}

#[test]
fn unknown_and_missing_names_can_be_refused() {
    let server = two_sites("refuse_unknown_names = true", "");
    for handshake in Handshake::each() {
        let request = |name| handshake.request(&server, &handshake.client().name(name));
        assert_eq!(request("unknown.test"), Refused(UnrecognisedName));
        assert_eq!(request("127.0.0.1"), Refused(UnrecognisedName));
        assert!(matches!(request("localhost"), Full(_)));
    }
}

#[test]
fn a_stricter_policy_ends_the_connections_and_sessions_that_it_rules_out() {
    for (global, settings, tls) in [
        ("", "tls_min_version = '1.3'", Handshake::Tls12.client()),
        (
            "",
            "tls_suites = 'TLS_AES_128_GCM_SHA256'",
            Tls::suite(TLS13_AES_256_GCM_SHA384),
        ),
        (
            "",
            "tls_groups = 'P-256'",
            with_groups(Handshake::Tls12, &[X25519]),
        ),
        (
            "refuse_unknown_names = true",
            "",
            Tls::new().name("127.0.0.1"),
        ),
    ] {
        let server = two_sites("# global", "# site");
        let fine = CryptoProvider {
            cipher_suites: vec![TLS13_AES_128_GCM_SHA256],
            kx_groups: vec![SECP256R1],
            ..default_provider()
        };
        let fine = Tls::custom(fine, rustls::ALL_VERSIONS);
        let mut connections =
            [&tls, &fine].map(|tls| Version::Http1.over(tls, dial(server.address)));
        let mut statuses = || {
            connections
                .each_mut()
                .map(|each| each.fetch(&Message::get("/")).status)
        };
        assert_eq!(statuses(), [200, 200]);
        let text = fs::read_to_string(server.path("config.toml")).unwrap();
        let text = text.replace("# global", global).replace("# site", settings);
        fs::write(server.path("config.toml"), text).unwrap();
        server.reload();
        assert_eq!(statuses(), [421, 200], "{global}{settings}");
        assert!(matches!(
            Handshake::Tls13.request(&server, &tls),
            Refused(_)
        ));
    }
}

#[test]
fn a_policy_that_cannot_work_is_an_error() {
    let with = |suite| format!("tls_suites = ['TLS_AES_128_GCM_SHA256', '{suite}']");
    let ecdsa = with("ECDHE-ECDSA-AES128-GCM-SHA256");
    for (settings, why) in [
        (
            "tls_min_version = '1.1'",
            "config.toml:4: give \"1.2\" or \"1.3\"",
        ),
        (
            "tls_groups = 'x25518'",
            "config.toml:4: unknown group `x25518`; did you mean `X25519`?",
        ),
        ("tls_suites = 'HIGH:!aNULL'", "give a list of names"),
        ("tls_suites = []", "allows nothing"),
        (
            "tls_suites = 'ECDHE-ECDSA-AES128-GCM-SHA256'",
            "no suite for TLS 1.3",
        ),
        (
            "tls_suites = 'TLS_AES_256_GCM_SHA384'",
            "HTTP/3 needs TLS_AES_128_GCM_SHA256",
        ),
        (&with("ECDHE-RSA-AES128-GCM-SHA256"), "fits this site's key"),
        (
            &format!("{ecdsa}\ntls_min_version = '1.3'"),
            "is for TLS 1.2",
        ),
        (
            &format!("{ecdsa}\ntls_groups = 'X25519MLKEM768'"),
            "no group for TLS 1.2",
        ),
        (
            "tls_min_version = '1.2'\ntls_suites = 'TLS_AES_128_GCM_SHA256'",
            "no suite for TLS 1.2",
        ),
    ] {
        Setup::site("", settings)
            .run("check")
            .fails(1, &["config.toml:", why]);
    }
    let settings = "tls_suites = 'TLS_AES_256_GCM_SHA384'\nto = 'tcp://127.0.0.1:1'";
    let report = Setup::site("", settings).run("check").succeeds();
    assert_contains(&report, "tls    1.3 only, TLS_AES_256_GCM_SHA384\n");
}
