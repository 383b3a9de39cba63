//! Servers whose own certificate, as OpenSSL makes one, is listed as trusted.

use super::nginx::nginx;
use crate::program::{Program, run};
use crate::support::http::{Message, Version};
use crate::support::*;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection};
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

const NEW_KEY: &str =
    "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout own.key -subj /CN=a";

/// `commands` write `own.pem` and `own.key`.
fn with_certificate(setup: Setup, commands: &str) -> Setup {
    let line = format!("sh -c '{commands} && cp own.pem listed.pem'");
    Program::start(&setup.path(""), &line).finish().succeeds();
    setup
}

fn start_nginx(server: &Server, protocol: &str) -> Program {
    let lines = format!(
        "ssl_certificate own.pem; ssl_certificate_key own.key; ssl_protocols {protocol};
         access_log requests; return 204;"
    );
    nginx(server, "ssl", &lines)
}

fn proxy() -> Setup {
    Setup::site(
        "",
        "to = 'https://unix:nginx.sock'\nbackend_ca = 'listed.pem'",
    )
}

fn status(server: &Server) -> u16 {
    Version::Http1.fetch(server, &Message::get("/")).status
}

#[test]
fn a_backends_own_certificate_is_accepted_within_its_dates_and_names() {
    let plain = format!("openssl req -x509 {NEW_KEY} -out own.pem");
    let version_1 = format!("openssl req {NEW_KEY} | openssl x509 -req -key own.key -out own.pem");
    for (commands, cause) in [
        (plain.clone(), None),
        (version_1.clone(), None),
        (
            format!("{plain} -addext subjectAltName=DNS:localhost"),
            None,
        ),
        (
            format!("{plain} -addext subjectAltName=DNS:b.test"),
            Some("b.test"),
        ),
        (format!("{version_1} -days -1"), Some("Expired")),
    ] {
        for protocol in ["TLSv1.2", "TLSv1.3"] {
            let server = with_certificate(proxy(), &commands).start();
            let _nginx = start_nginx(&server, protocol);
            assert_eq!(status(&server), cause.map_or(204, |_| 502), "{commands}");
            cause.inspect(|cause| server.wait_for_line(&["nginx.sock", cause]));
        }
    }
}

#[test]
fn another_certificate_counts_only_once_it_is_listed() {
    let plain = format!("openssl req -x509 {NEW_KEY} -out own.pem");
    let server = with_certificate(proxy(), &plain).start();
    let renew = "openssl req -x509 -key own.key -subj /CN=a -out own.pem";
    run(&server, renew);
    let _nginx = start_nginx(&server, "TLSv1.3");
    assert_eq!(status(&server), 502);
    run(&server, "cp own.pem listed.pem");
    server.reload();
    assert_eq!(status(&server), 204);
}

#[test]
fn a_listed_certificate_is_no_use_without_its_key() {
    for commands in [
        format!("openssl req -x509 {NEW_KEY} -out own.pem"),
        format!("openssl req {NEW_KEY} | openssl x509 -req -key own.key -out own.pem"),
    ] {
        for version in rustls::ALL_VERSIONS {
            let server = with_certificate(proxy(), &commands).start();
            let provider = Arc::new(default_provider());
            let key = PrivateKeyDer::from_pem_file(server.path("localhost.pem")).unwrap();
            let pair = CertifiedKey::new(
                vec![CertificateDer::from_pem_file(server.path("own.pem")).unwrap()],
                provider.key_provider.load_private_key(key).unwrap(),
            );
            let builder = ServerConfig::builder_with_provider(provider);
            let builder = builder.with_protocol_versions(&[version]).unwrap();
            let resolver = Arc::new(SingleCertAndKey::from(pair));
            let config = Arc::new(builder.with_no_client_auth().with_cert_resolver(resolver));
            let _backend = Backend::unix(&server.path("nginx.sock")).serve(move |mut socket| {
                let mut connection = ServerConnection::new(config.clone()).unwrap();
                connection.complete_io(&mut socket).map(drop)
            });
            assert_eq!(status(&server), 502);
            server.wait_for_line(&["nginx.sock", "invalid peer certificate", "Signature"]);
        }
    }
}

#[test]
fn an_acme_directorys_own_certificate_is_accepted() {
    let front = Backend::tcp();
    let config = format!(
        "[acme]\ndirectory = 'https://{}/dir'\ndirectory_ca = 'listed.pem'\n\
         agree_to_terms = true\nstore = 'store'\n[[site]]\nnames = 'a.test'",
        front.url()
    );
    let plain = format!("openssl req -x509 {NEW_KEY} -out own.pem");
    let server = with_certificate(Setup::new().key(Key::P256).config(config), &plain).start();
    let _nginx = start_nginx(&server, "TLSv1.3");
    let socket = server.path("nginx.sock");
    let (client, nginx) = (front.accept(), UnixStream::connect(socket).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &nginx, &mut &client));
        let _ = io::copy(&mut &client, &mut &nginx);
        let _ = nginx.shutdown(Shutdown::Write);
    });
    let requests = std::fs::read_to_string(server.path("requests")).unwrap();
    assert_contains(&requests, "GET /dir");
}
