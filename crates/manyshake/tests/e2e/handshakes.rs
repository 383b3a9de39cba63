//! Versions, suites, keys, groups, tickets, and the shapes that a handshake arrives in.

mod last_flight;

use crate::support::*;
use rustls::client::{KeyShareSelection, KeyShareSelector, PostQuantumAndClassical};
use rustls::crypto::aws_lc_rs::{ALL_CIPHER_SUITES, default_provider, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::version::{TLS12, TLS13};
use rustls::{ALL_VERSIONS, HandshakeKind, NamedGroup, SignatureAlgorithm};
use std::io::Write;

#[derive(Debug)]
struct FirstGroupOnly;

impl KeyShareSelector for FirstGroupOnly {
    fn select_key_shares(
        &self,
        _: Option<usize>,
        _: &[&dyn SupportedKxGroup],
    ) -> KeyShareSelection {
        KeyShareSelection::new().with(0)
    }
}

/// The client sends a key share for the first group only.
fn with_groups(groups: &[&'static dyn SupportedKxGroup]) -> Tls {
    let provider = CryptoProvider {
        kx_groups: groups.into(),
        ..default_provider()
    };
    let mut tls = Tls::custom(provider, ALL_VERSIONS);
    tls.config.kx_selector = &FirstGroupOnly;
    tls
}

/// Echoes a little, by which time any tickets have come too.
fn outcome(tls: &Tls, server: &Server) -> (HandshakeKind, Option<NamedGroup>) {
    let mut client = tls.connect(server);
    client.assert_echoes(b"hello");
    let group = client.tls.negotiated_key_exchange_group();
    let kind = client.tls.handshake_kind().unwrap();
    (kind, group.map(|group| group.name()))
}

#[test]
fn every_key_type_serves_every_suite_of_both_versions() {
    let backend = Backend::echo();
    for key in Key::EACH_TYPE {
        let server = Setup::proxy(&backend).key(key).start();
        let algorithm = match Key::RSA.contains(&key) {
            true => SignatureAlgorithm::RSA,
            false => SignatureAlgorithm::ECDSA,
        };
        for &suite in ALL_CIPHER_SUITES {
            if suite.usable_for_signature_algorithm(algorithm) {
                let mut client = Tls::suite(suite).connect(&server);
                assert!(client.was_shown(key));
                client.assert_echoes(&random_bytes(1, 20_000));
            }
        }
        for version in ["TLSv1.2", "TLSv1.3"] {
            let full = format!("handshakes_total transport=tcp version={version} resumed=false");
            assert_eq!(server.metric(&full), 3, "{key:?} {version}");
        }
    }
}

#[test]
fn the_key_exchange_is_post_quantum_by_default() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).start();
    // It is chosen even from a client that lists it last, and sends a share for both.
    let mut tls = with_groups(&[kx_group::X25519, kx_group::X25519MLKEM768]);
    tls.config.kx_selector = &PostQuantumAndClassical;
    let expected = (HandshakeKind::Full, Some(NamedGroup::X25519MLKEM768));
    assert_eq!(outcome(&tls, &server), expected);
}

#[test]
fn any_share_that_we_support_spares_the_client_a_retry() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).start();
    for group in [kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1] {
        let tls = with_groups(&[group, kx_group::X25519MLKEM768]);
        let expected = (HandshakeKind::Full, Some(group.name()));
        assert_eq!(outcome(&tls, &server), expected);
    }
}

#[test]
fn a_client_without_a_usable_share_retries_and_gets_its_rsa_signature() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).key(Key::Rsa2048).start();
    let tls = with_groups(&[kx_group::MLKEM768, kx_group::SECP256R1]);
    let retried = HandshakeKind::FullWithHelloRetryRequest;
    assert_eq!(
        outcome(&tls, &server),
        (retried, Some(NamedGroup::secp256r1))
    );
    assert_eq!(server.metric("signatures_total algorithm=rsa2048"), 1);
}

#[test]
fn a_client_with_no_group_in_common_gets_an_alert() {
    let server = Setup::new().start();
    let client = with_groups(&[kx_group::MLKEM768]).over(dial(server.address));
    let end = End::from(client.handshake().err().unwrap());
    assert_eq!(end, End::Alert(rustls::AlertDescription::HandshakeFailure));
    assert_eq!(server.metric("handshake_failures_total reason=tls"), 1);
}

#[test]
fn tickets_resume_on_every_worker() {
    let backend = Backend::echo();
    for &version in ALL_VERSIONS {
        let server = Setup::proxy(&backend).args(["--workers", "3"]).start();
        let tls = Tls::version(version);
        assert_eq!(outcome(&tls, &server).0, HandshakeKind::Full);
        let has_served = |worker| server.metric(&format!("connections_total worker={worker}")) > 1;
        wait_until("each worker has resumed a session", || {
            assert_eq!(outcome(&tls, &server).0, HandshakeKind::Resumed);
            (0..3).all(has_served)
        });
        assert_eq!(server.metric("handshakes_total resumed=false"), 1);
        assert_eq!(server.metric("signatures_total"), 1);
    }
}

#[test]
fn nothing_resumes_with_tickets_turned_off() {
    let backend = Backend::echo();
    for setup in [
        Setup::proxy(&backend).args(["--no-tickets"]),
        Setup::proxy(&backend).config("tickets = false"),
    ] {
        let server = setup.start();
        for tls in [Tls::version(&TLS12), Tls::version(&TLS13)] {
            for _ in 0..2 {
                assert_eq!(outcome(&tls, &server).0, HandshakeKind::Full);
            }
        }
    }
}

#[test]
fn another_servers_ticket_leads_to_a_full_handshake() {
    let backend = Backend::echo();
    let servers = [(); 2].map(|()| Setup::proxy(&backend).start());
    for tls in [Tls::version(&TLS12), Tls::version(&TLS13)] {
        for server in &servers {
            assert_eq!(outcome(&tls, server).0, HandshakeKind::Full);
        }
    }
}

#[test]
fn a_client_hello_may_be_large_and_come_in_any_pieces() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).key(Key::Rsa2048).start();
    let filler = "x".repeat(250);
    for (fillers, record_len, piece_len) in [
        (0, 16384, 1),
        (0, 1, 7),
        (0, 3, 100_000),
        (230, 16384, 100_000),
        (230, 16384, 1000),
        (230, 1, 100_000),
    ] {
        for &version in ALL_VERSIONS {
            let tls = Tls::version(version).alpn(&vec![&*filler; fillers]);
            let mut client = tls.over(dial(server.address));
            let records = client.unsent();
            let (mut rest, mut hello) = (&records[..], Vec::<u8>::new());
            while !rest.is_empty() {
                hello.extend(&read_record(&mut rest)[5..]);
            }
            assert!(hello.len() > fillers * filler.len());

            let mut records = Vec::new();
            for piece in hello.chunks(record_len) {
                records.extend([22, 3, 1]);
                records.extend((piece.len() as u16).to_be_bytes());
                records.extend(piece);
            }
            trickle(&client.socket, &records, piece_len);
            client.handshake().unwrap().assert_echoes(b"hello");
        }
    }
}

#[test]
fn data_may_come_together_with_finished() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).start();
    let resuming = Tls::version(&TLS12);
    outcome(&resuming, &server);
    // In TLS 1.2 the client's Finished comes last only when it resumes.
    for tls in [Tls::version(&TLS13), resuming] {
        for (len, held_back) in [(1, 0), (100, 1), (100, 119), (16384, 0), (50_000, 9)] {
            let mut client = tls.over(dial(server.address));
            client.handshake_but_for_last_flight().unwrap();
            assert!(client.tls.wants_write());
            let data = random_bytes(2, len);
            let flight = client.seal(&data);
            let (first, rest) = flight.split_at(flight.len() - held_back);

            let done = server.metric("handshakes_total");
            client.socket.write_all(first).unwrap();
            server.wait_for_metric("handshakes_total", done + 1);
            client.socket.write_all(rest).unwrap();
            assert_same(&read_exactly(client, len), &data);
        }
    }
}
