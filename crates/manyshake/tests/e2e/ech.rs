//! Encrypted Client Hello with rustls's client, on TCP.

mod forged;
mod keys;
mod malformed;
mod observed;
mod quic;

use crate::support::ech::*;
use crate::support::*;
use rustls::HandshakeKind::{Full, FullWithHelloRetryRequest, Resumed};
use rustls::NamedGroup;
use rustls::client::{ClientSessionMemoryCache, ClientSessionStore, EchStatus, Resumption};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{ALL_CIPHER_SUITES, default_provider};
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use std::io::Write;
use std::sync::Arc;

/// Only the hidden site echoes.
#[track_caller]
fn visit(server: &Server, tls: &Tls) -> (EchStatus, rustls::HandshakeKind) {
    let mut client = tls.connect(server);
    client.assert_echoes(b"hello");
    let kind = client.tls.handshake_kind().unwrap();
    (client.tls.ech_status(), kind)
}

#[track_caller]
fn offered_to(server: &Server, tls: &Tls) -> Vec<u8> {
    let result = tls.over(dial(server.address)).handshake();
    retry_configs(result.err().expect("it is rejected"))
}

fn counts(server: &Server) -> [u64; 2] {
    ["accepted", "rejected"].map(|each| server.metric(&format!("ech_hellos_total outcome={each}")))
}

#[test]
fn the_inner_name_picks_the_site_with_every_suite_and_after_a_retry_and_on_resumption() {
    let (backend, key) = (Backend::echo(), EchKey::new());
    let server = setup(&[&key], Key::P256, backend.url(), "").start();
    for &suite in ALL_CIPHER_SUITES
        .iter()
        .filter(|each| each.tls13().is_some())
    {
        for (provider, kind) in [
            (default_provider(), Full),
            (needing_a_retry(), FullWithHelloRetryRequest),
        ] {
            let tls = key.client_with(CryptoProvider {
                cipher_suites: vec![suite],
                ..provider
            });
            assert_eq!(visit(&server, &tls), (EchStatus::Accepted, kind));
            assert_eq!(visit(&server, &tls), (EchStatus::Accepted, Resumed));
        }
    }
    assert_eq!(counts(&server), [12, 0]);
}

#[test]
fn a_session_resumes_after_a_retry_in_small_records() {
    let (backend, key) = (Backend::echo(), EchKey::new());
    let server = setup(&[&key], Key::P256, backend.url(), "").start();
    let mut tls = key.client_with(needing_a_retry());
    tls.config.max_fragment_size = Some(64);
    let sessions = Arc::new(ClientSessionMemoryCache::new(32));
    tls.config.resumption = Resumption::store(sessions.clone());
    visit(&server, &tls);
    // It has learnt the server's group, and is made to forget.
    sessions.set_kx_hint(HIDDEN.try_into().unwrap(), NamedGroup::MLKEM768);
    let observer = Observer::before(server.address);
    let mut client = tls.over(dial(observer.address)).handshake().unwrap();
    client.assert_echoes(b"hello");
    assert_eq!(client.tls.handshake_kind(), Some(Resumed));
    assert_eq!(client.tls.ech_status(), EchStatus::Accepted);
    drop(client);
    assert!(has_bytes(&observer.capture()[1], RETRY_RANDOM));
}

#[test]
fn a_client_with_an_old_key_is_offered_the_first_and_any_live_one_is_accepted() {
    let backend = Backend::echo();
    // Two live keys and an old one share their identifier.
    let [first, second, third, old, older] = [1, 2, 2, 2, 3].map(|id| EchKey::new().with_id(id));
    let server = setup(&[&first, &second, &third], Key::P256, backend.url(), "").start();
    for key in [&first, &second, &third] {
        assert_eq!(visit(&server, &key.client()).0, EchStatus::Accepted);
    }
    for tls in [
        old.client(),
        older.client(),
        old.client_with(needing_a_retry()),
    ] {
        assert_eq!(offered_to(&server, &tls), first.list());
    }
    assert_eq!(counts(&server), [3, 3]);
}

#[test]
fn grease_and_clients_without_ech_connect_as_usual() {
    let (backend, key) = (Backend::echo(), EchKey::new());
    for (keys, rejected) in [(&[&key][..], 4), (&[], 0)] {
        let server = setup(keys, Key::P256, backend.url(), "").start();
        for (provider, kind) in [
            (default_provider(), Full),
            (needing_a_retry(), FullWithHelloRetryRequest),
        ] {
            let tls = greasing(provider);
            assert_eq!(visit(&server, &tls), (EchStatus::Grease, kind));
            assert_eq!(visit(&server, &tls), (EchStatus::Grease, Resumed));
        }
        for version in rustls::ALL_VERSIONS {
            let tls = Tls::version(version).name(HIDDEN);
            assert_eq!(visit(&server, &tls), (EchStatus::NotOffered, Full));
            assert_eq!(visit(&server, &tls), (EchStatus::NotOffered, Resumed));
        }
        assert_eq!(counts(&server), [0, rejected]);
    }
}

#[test]
fn handshakes_that_wait_for_signatures_together_keep_their_own_edits() {
    let (backend, key, old) = (Backend::echo(), EchKey::new(), EchKey::new());
    let server = setup(&[&key], Key::Rsa2048, backend.url(), "").start();
    let kinds = [
        key.client(),
        old.client(),
        Tls::new().name(HIDDEN),
        greasing(default_provider()),
        Tls::version(&rustls::version::TLS12).name(HIDDEN),
    ];
    let mut clients: Vec<_> = (kinds.iter().cycle().take(30))
        .map(|tls| tls.over(dial(server.address)))
        .collect();
    server.wait_for_metric("open_connections", 30);
    server.while_frozen(|| clients.iter_mut().for_each(|each| each.flush().unwrap()));
    for (number, client) in clients.into_iter().enumerate() {
        match (number % kinds.len(), client.handshake()) {
            (1, result) => assert_eq!(retry_configs(result.err().unwrap()), key.list()),
            (_, result) => result.unwrap().assert_echoes(b"hello"),
        }
    }
    assert_eq!(counts(&server), [6, 12]);
    // Only the vector kernel has a queue.
    let in_queue = server.metric("signatures_total provider=simd");
    assert!(in_queue == 0 || server.metric("signature_batches_total provider=simd") < in_queue);
}

#[test]
fn a_hidden_site_asks_for_its_client_certificate_and_resumes_with_it() {
    let (backend, key) = (Backend::echo(), EchKey::new());
    let server = setup(&[&key], Key::P256, backend.url(), "client_ca = 'ca.pem'").start();
    let refusal = End::Alert(rustls::AlertDescription::CertificateRequired);
    assert_eq!(read_to_end(key.client().connect(&server)).1, refusal);

    let pem = Key::P256.cert_pem(&["client.test"]) + &Key::P256.key_pem();
    let chain = vec![PemObject::from_pem_slice(pem.as_bytes()).unwrap()];
    let private = PemObject::from_pem_slice(pem.as_bytes()).unwrap();
    let own = CertifiedKey::from_der(chain, private, &default_provider()).unwrap();
    let mut tls = key.client();
    tls.config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(own));
    assert_eq!(visit(&server, &tls), (EchStatus::Accepted, Full));
    assert_eq!(visit(&server, &tls), (EchStatus::Accepted, Resumed));
}
