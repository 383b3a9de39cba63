//! The process's ACME client, and its answers to challenges.

use manyshake_acme::CertificateManager;
use manyshake_metrics::{Page, Problem, Severity};
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::{ClientHello, Handshake, HandshakeError};
use std::sync::LazyLock;

/// One for the process, so that no reload disturbs an order.
pub static KEEPER: LazyLock<CertificateManager> = LazyLock::new(CertificateManager::default);

/// The handshake for a `hello` that is a challenge.
pub fn answer(hello: &ClientHello, ciphers: Ciphers) -> Result<Handshake, HandshakeError> {
    let name = hello.server_name().unwrap_or_default();
    let proof = KEEPER.answers().certificate(name);
    let proof = proof.ok_or(HandshakeError::NoChallenge)?;
    Handshake::for_challenge(hello, proof, ciphers)
}

/// The answer to the http-01 challenge for `host` and `target`, if one is under way.
pub fn answer_http(host: &str, target: &str) -> Option<String> {
    KEEPER.answers().text(host, target)
}

pub fn problems() -> impl Iterator<Item = Problem> {
    KEEPER.failing().into_iter().map(|(name, (cause, time))| {
        let title = match name.is_empty() {
            true => "ACME cannot use its store".into(),
            false => format!("ACME has got no new certificate for {name}"),
        };
        Problem::new(Severity::Warning, title, cause, Some(time))
    })
}

pub fn report(page: &mut Page<'_>) {
    page.family("acme_orders_total", "Orders placed with the authority.");
    page.sample(&[], KEEPER.orders());
    page.family(
        "acme_failures_total",
        "Attempts to get a certificate that failed.",
    );
    page.sample(&[], KEEPER.failures());
}
