//! What a client is given: site, certificate, protocol, group and resumption.

use super::*;
use crate::Version;
use crate::testing::{NAME, certificate, client, client_config, client_config_with, connect};
use crate::testing::{site, sites, trusting};
use manyshake_batch::Algorithm::{self, *};
use rustls::client::{ClientSessionMemoryCache, ClientSessionStore, Resumption};
use rustls::crypto::aws_lc_rs::cipher_suite::*;
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::version::TLS12;
use rustls::{ClientConfig, HandshakeKind, NamedGroup, SignatureScheme};

/// The position of the certificate that the client gets, or `None` if the handshake fails.
fn chosen(
    certificates: &[(Algorithm, &str)],
    config: &ClientConfig,
    name: &'static str,
) -> Option<usize> {
    let certificates = certificates
        .iter()
        .map(|&(algorithm, name)| certificate(algorithm, name));
    let site = TlsSite {
        certificates: certificates.collect(),
        ..TlsSite::default()
    };
    let leaves: Vec<_> = site
        .certificates
        .iter()
        .map(|each| each.chain[0].clone())
        .collect();
    let sites = Sites::new(vec![site], TlsOptions::new(Ciphers::LIBRARY), None);
    let mut client = client(config, name);
    connect(&sites, &mut client).ok()?;
    let got = &client.peer_certificates().unwrap()[0];
    Some(leaves.iter().position(|leaf| leaf[..] == got[..]).unwrap())
}

/// A client of both versions that takes one signature scheme.
fn only(scheme: SignatureScheme) -> ClientConfig {
    let all = default_provider().signature_verification_algorithms;
    let position = all.mapping.iter().position(|(each, _)| *each == scheme);
    let mapping = &all.mapping[position.unwrap()..][..1];
    client_config_with(CryptoProvider {
        signature_verification_algorithms: WebPkiSupportedAlgorithms { mapping, ..all },
        ..default_provider()
    })
}

#[test]
fn a_client_gets_a_certificate_that_it_can_use_and_rsa_last() {
    use SignatureScheme as S;
    let all = [Rsa2048, EcdsaP384, EcdsaP256, Ed25519].map(|algorithm| (algorithm, NAME));
    let ecdsa12 = TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256;
    let with_p256_alone = |suite| {
        client_config_with(CryptoProvider {
            cipher_suites: vec![suite],
            kx_groups: vec![kx_group::SECP256R1],
            ..default_provider()
        })
    };
    let listing_tls13_too = |suite| {
        let provider = CryptoProvider {
            cipher_suites: vec![TLS13_AES_128_GCM_SHA256, suite],
            kx_groups: vec![kx_group::SECP256R1],
            ..default_provider()
        };
        let builder = ClientConfig::builder_with_provider(provider.into());
        trusting(builder.with_protocol_versions(&[&TLS12]).unwrap())
    };
    let cases = [
        (listing_tls13_too(ecdsa12), Some(2)),
        (
            listing_tls13_too(TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
            Some(0),
        ),
        (client_config_with(default_provider()), Some(1)),
        (only(S::RSA_PSS_SHA256), Some(0)),
        (only(S::RSA_PSS_SHA384), Some(0)),
        (only(S::RSA_PSS_SHA512), Some(0)),
        (only(S::ECDSA_NISTP256_SHA256), Some(2)),
        (only(S::ED25519), Some(3)),
        (only(S::ECDSA_NISTP521_SHA512), None),
        (
            client_config(&[TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]),
            Some(0),
        ),
        (client_config(&[ecdsa12]), Some(1)),
        (with_p256_alone(ecdsa12), Some(2)),
        (with_p256_alone(TLS13_AES_128_GCM_SHA256), Some(1)),
    ];
    for (number, (config, expected)) in cases.iter().enumerate() {
        assert_eq!(chosen(&all, config, NAME), *expected, "case {number}");
    }
}

#[test]
fn the_name_chooses_among_certificates_before_the_algorithm_does() {
    let certificates = [
        (Rsa2048, "first.test"),
        (EcdsaP256, "*.b.test"),
        (Rsa2048, "rsa.b.test"),
        (EcdsaP256, "first.test"),
    ];
    let any = client_config_with(default_provider());
    let ecdsa = only(SignatureScheme::ECDSA_NISTP256_SHA256);
    let rsa = only(SignatureScheme::RSA_PSS_SHA256);
    for (config, name, expected) in [
        (&any, "RSA.b.test", Some(2)),
        (&ecdsa, "rsa.b.test", Some(1)),
        (&any, "other.b.test", Some(1)),
        (&rsa, "other.b.test", None),
        (&any, "too.deep.b.test", Some(3)),
        (&any, "192.0.2.1", Some(3)),
        (&rsa, "unknown.test", Some(0)),
    ] {
        assert_eq!(chosen(&certificates, config, name), expected, "{name}");
    }
}

#[test]
fn the_name_chooses_the_site_and_with_it_the_protocol() {
    let names = ["first.test", "*.b.test", "exact.b.test"];
    let site = |name: &str| TlsSite {
        alpn: vec![name.into()],
        ..site(name)
    };
    let sites = Sites::new(
        names.map(site).into(),
        TlsOptions::new(Ciphers::LIBRARY),
        None,
    );
    let mut config = client_config_with(default_provider());
    config.alpn_protocols = names.map(Into::into).into();
    for (name, expected) in [
        ("Exact.b.test", 2),
        ("a.b.test", 1),
        ("b.test", 0),
        ("::1", 0),
    ] {
        let established = connect(&sites, &mut client(&config, name)).unwrap();
        assert_eq!(established.negotiated.alpn, Some(names[expected].into()));
    }
}

/// Has the client remember `group`, so that it sends a share for that and merely offers the others.
fn send_share_for(group: NamedGroup, config: &mut ClientConfig) {
    let memory = ClientSessionMemoryCache::new(32);
    memory.set_kx_hint(NAME.try_into().unwrap(), group);
    config.resumption = Resumption::store(Arc::new(memory));
}

#[test]
fn only_a_client_with_no_usable_share_is_asked_to_retry() {
    let sites = sites(Ciphers::LIBRARY);
    let groups = Group::ALL.map(Group::exchange);
    let outcome = |first| {
        let mut config = client_config_with(CryptoProvider {
            kx_groups: [&groups[..], &[kx_group::MLKEM768]].concat(),
            ..default_provider()
        });
        send_share_for(first, &mut config);
        let mut client = client(&config, NAME);
        connect(&sites, &mut client).unwrap();
        let group = client.negotiated_key_exchange_group().unwrap();
        (client.handshake_kind().unwrap(), group.name())
    };
    for group in groups {
        assert_eq!(outcome(group.name()), (HandshakeKind::Full, group.name()));
    }
    let retried = (HandshakeKind::FullWithHelloRetryRequest, groups[0].name());
    assert_eq!(outcome(kx_group::MLKEM768.name()), retried);
}

#[test]
fn sessions_resume_only_with_tickets() {
    for tickets in [true, false] {
        let options = TlsOptions {
            tickets,
            ..TlsOptions::new(Ciphers::LIBRARY)
        };
        let sites = Sites::new(vec![site(NAME)], options, None);
        for (suite, version) in [
            (TLS13_AES_128_GCM_SHA256, Version::Tls13),
            (TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, Version::Tls12),
        ] {
            let config = client_config(&[suite]);
            for resumed in [false, tickets] {
                let negotiated = connect(&sites, &mut client(&config, NAME))
                    .unwrap()
                    .negotiated;
                assert_eq!((negotiated.version, negotiated.resumed), (version, resumed));
            }
        }
    }
}

#[test]
fn without_a_share_our_order_chooses_the_group() {
    use kx_group::*;
    let sites = sites(Ciphers::LIBRARY);
    let (tls12, tls13) = (
        TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        TLS13_AES_128_GCM_SHA256,
    );
    for (suite, offered, expected) in [
        (tls12, &[X25519, SECP256R1, SECP384R1][..], X25519),
        (tls12, &[SECP384R1, SECP256R1], SECP256R1),
        (tls12, &[SECP384R1], SECP384R1),
        (tls12, &[X25519MLKEM768, SECP384R1, X25519], X25519),
        (tls13, &[MLKEM768, SECP384R1, X25519], X25519),
    ] {
        let mut config = client_config_with(CryptoProvider {
            cipher_suites: vec![suite],
            kx_groups: offered.to_vec(),
            ..default_provider()
        });
        send_share_for(offered[0].name(), &mut config);
        let mut client = client(&config, NAME);
        connect(&sites, &mut client).unwrap();
        let group = client.negotiated_key_exchange_group().unwrap();
        assert_eq!(group.name(), expected.name(), "{offered:?}");
    }
}
