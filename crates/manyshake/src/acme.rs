//! The process's ACME client, and its answers to challenges in a handshake.

use crate::metrics::Page;
use manyshake_acme::Keeper;
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::{ClientHello, Handshake, HandshakeError};
use std::sync::LazyLock;

pub use crate::load::{confirm_store, follow, hand_store_to}; // ALIAS

/// One for the process, so that no reload disturbs an order.
pub static KEEPER: LazyLock<Keeper> = LazyLock::new(Keeper::default);

/// The handshake for a `hello` that is a challenge. `more` came behind it.
pub fn answer(
    hello: &ClientHello,
    more: &[u8],
    ciphers: Ciphers,
) -> Result<Handshake, HandshakeError> {
    let name = hello.server_name().unwrap_or_default();
    let proof = KEEPER.answers().certificate(name);
    let proof = proof.ok_or(HandshakeError::NoChallenge)?;
    let mut handshake = Handshake::for_challenge(hello, proof, ciphers)?;
    handshake.receive(more);
    Ok(handshake)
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
