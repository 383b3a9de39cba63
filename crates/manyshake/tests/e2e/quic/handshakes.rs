//! Sites, providers and limits apply to a handshake on QUIC as they do on TCP.

use super::*;
use crate::support::http::Version;
use crate::support::quic::{Impairments, PendingQuic, Relay, serve_crowd};
use quinn::{ConnectionError, TransportErrorCode};
use rustls::AlertDescription;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use std::sync::atomic::Ordering::Relaxed;

#[track_caller]
pub(super) fn assert_refused(tls: &Tls, server: &Server, code: TransportErrorCode) {
    match PendingQuic::new(tls, server.address).finish().err() {
        Some(ConnectionError::ConnectionClosed(close)) => assert_eq!(close.error_code, code),
        other => panic!("{other:?}"),
    }
}

pub(super) fn alert(alert: AlertDescription) -> TransportErrorCode {
    TransportErrorCode::crypto(alert.into())
}

#[test]
fn the_name_chooses_the_site_with_every_type_of_key() {
    let (mut setup, mut config) = (Setup::new(), String::new());
    for (number, key) in Key::EACH_TYPE.into_iter().enumerate() {
        let name = format!("s{number}.test");
        setup = setup
            .cert(&format!("{name}.pem"), key, &[&name])
            .file(&format!("{name}/name"), &name);
        config += &format!("[[site]]\ncert = '{name}.pem'\nroot = '{name}'\n");
    }
    let server = setup.config(config).start();
    for number in 0..Key::EACH_TYPE.len() {
        let name = format!("s{number}.test");
        assert_eq!(
            Quic::connect(&Tls::new().name(&name), server.address).get("/name"),
            name.as_bytes()
        );
    }
    assert_eq!(server.metric(BY_QUIC), 6);
    assert_eq!(server.metric("handshakes_total transport=tcp"), 0);
}

#[test]
fn rsa_signatures_share_batches() {
    let server = Setup::site("", "").key(Key::Rsa2048);
    let provider = if machine::has_simd() {
        "simd"
    } else {
        "scalar"
    };
    let server = server.args(["--provider", provider]).start();
    serve_crowd(&server, 8);
    assert_eq!(
        server.metric(&format!("signatures_total provider={provider}")),
        8
    );
    assert!(server.metric("signature_batches_total") < 8 || !machine::has_simd());
}

#[test]
fn a_gpu_signs() {
    let driver = cuda_stand_in::StandIn::new(std::env::temp_dir(), 1);
    let library = format!("export LD_LIBRARY_PATH='{}'", driver.folder().display());
    let setup = Setup::site("", "").key(Key::Rsa2048).after(&library);
    let server = setup.args(["--provider", "gpu"]).start();
    serve_crowd(&server, 4);
    assert_eq!(server.metric("signatures_total provider=gpu"), 4);
    assert_eq!(server.metric("signatures_total"), 4);
}

#[test]
fn the_first_flight_is_answered_with_all_that_the_client_needs() {
    let server = Setup::site("", "").key(Key::Rsa2048).start();
    let relay = Relay::new(server.address, Impairments::default());
    // Nothing of the client's gets through after its hello.
    relay.allowance.store(2, Relaxed);
    PendingQuic::new(&Tls::new(), relay.address)
        .finish()
        .unwrap();
}

#[test]
fn a_hello_retry_request_is_followed_by_one_signature() {
    let server = Setup::site("", "").key(Key::Rsa2048).start();
    let provider = CryptoProvider {
        kx_groups: vec![kx_group::MLKEM768, kx_group::SECP256R1],
        ..default_provider()
    };
    // Its only share is in a group that the server lacks.
    let tls = Tls::custom(provider, &[&rustls::version::TLS13]);
    assert_welcomes(&Quic::connect(&tls, server.address));
    assert_eq!(server.metric("signatures_total"), 1);
}

#[test]
fn a_session_resumes_on_any_worker_and_brings_no_early_data() {
    let server = Setup::site("", "").args(["--workers", "3"]).start();
    let tls = Tls::new();
    assert_welcomes(&Quic::connect(&tls, server.address));
    for _ in 0..6 {
        let Err(late) = PendingQuic::new(&tls, server.address).early() else {
            panic!("the ticket allows early data");
        };
        assert_welcomes(&late.finish().unwrap());
    }
    assert_eq!(server.metric(&format!("{BY_QUIC} resumed=true")), 6);
    assert_eq!(server.metric("signatures_total"), 1);
}

#[test]
fn a_client_that_does_not_offer_h3_is_refused() {
    let server = Setup::site("", "").start();
    assert_refused(
        &Tls::new().alpn(&["h2"]),
        &server,
        alert(AlertDescription::NoApplicationProtocol),
    );
    server.wait_for_metric("handshake_failures_total reason=tls", 1);
    server.wait_for_metric("open_connections", 0);
}

#[test]
fn a_site_that_wants_a_certificate_serves_nobody_without_one() {
    let backend = HttpBackend::saying("secret");
    let site = format!("client_ca = 'ca.pem'\nto = '{}'", backend.url());
    let server = Setup::site("", &site).start();
    // In TLS 1.3 the client is done before the server has judged it.
    if let Ok(quic) = PendingQuic::new(&Tls::new(), server.address).finish() {
        assert!(block_on(quic.fetch("GET", "/", Vec::new(), |_| ())).is_err());
    }
    server.wait_for_metric("handshake_failures_total reason=tls", 1);
    assert_eq!((server.metric(BY_QUIC), backend.connections()), (0, 0));
}

#[test]
fn connections_over_the_limit_are_refused() {
    let server = Setup::site("limits.connections = 1", "").start();
    let first = Quic::connect(&Tls::new(), server.address);
    assert_refused(&Tls::new(), &server, TransportErrorCode::CONNECTION_REFUSED);
    assert!(server.metric("refused_connections_total") > 0);
    assert_welcomes(&first);
    first.connection.close(0x100u32.into(), b"");
    server.wait_for_metric("open_connections", 0);
    assert_welcomes(&Quic::connect(&Tls::new(), server.address));
}

#[test]
fn a_balancer_that_sends_proxy_headers_is_refused_and_its_clients_are_not_invited() {
    let global = "accept_proxy_from = '127.0.0.0/8'";
    let site = "allow = ['127.0.0.0/8', '192.0.2.1']";
    let server = Setup::site(global, site).start();
    assert_refused(&Tls::new(), &server, TransportErrorCode::CONNECTION_REFUSED);
    assert!(server.metric("handshake_failures_total reason=proxy_protocol") > 0);

    let mut socket = dial(server.address);
    let header = b"PROXY TCP4 192.0.2.1 192.0.2.2 1024 443\r\n";
    std::io::Write::write_all(&mut socket, header).unwrap();
    let response = Version::Http1
        .over(&Tls::new(), socket)
        .fetch(&Message::get("/"));
    assert_eq!(
        (response.status, response.fields.get("alt-svc")),
        (200, None)
    );
}
