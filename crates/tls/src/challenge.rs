//! The handshake in which an ACME authority validates a name (RFC 8737). It belongs to no site, so
//! no site's policy applies, and nothing is to follow it.

use crate::cipher::Ciphers;
use crate::hello::ACME_PROTOCOL;
use crate::{ClientHello, Handshake, HandshakeError};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use std::sync::Arc;

impl Handshake {
    /// Shows `proof` to a client whose hello [is a challenge](ClientHello::is_challenge).
    pub fn for_challenge(
        hello: &ClientHello,
        proof: Arc<CertifiedKey>,
        ciphers: Ciphers,
    ) -> Result<Self, HandshakeError> {
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(proof)));
        config.alpn_protocols = vec![ACME_PROTOCOL.into()];
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Self::new(config.into(), hello, false, ciphers)
    }
}
