//! Accepts a client whose own certificate is among the trusted ones. webpki would want an issuer
//! for it, and refuses one that says it is an authority's, as those of `openssl req -x509` do.

use crate::rustls_internals::refused_certificate;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A certificate whose holder needs no authority.
pub struct PinnedClient {
    /// All of it.
    pub der: Vec<u8>,
    /// Its issuer's name, by which a browser finds it.
    pub issuer: Vec<u8>,
    /// When it counts.
    pub valid: RangeInclusive<SystemTime>,
}

#[derive(Debug)]
pub(super) struct PinnedVerifier {
    /// Judges all other certificates, and every client's proof that it holds the key.
    webpki: Arc<dyn ClientCertVerifier>,
    pinned: HashMap<Vec<u8>, RangeInclusive<SystemTime>>,
}

impl PinnedVerifier {
    pub(super) fn new(webpki: Arc<dyn ClientCertVerifier>, pinned: Vec<PinnedClient>) -> Self {
        let pinned = pinned.into_iter().map(|client| (client.der, client.valid));
        Self {
            webpki,
            pinned: pinned.collect(),
        }
    }
}

impl ClientCertVerifier for PinnedVerifier {
    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let time = UNIX_EPOCH + Duration::from_secs(now.as_secs());
        let verdict = match self.pinned.get(&leaf[..]) {
            None => self.webpki.verify_client_cert(leaf, intermediates, now),
            Some(valid) if time < *valid.start() => Err(CertificateError::NotValidYet.into()),
            Some(valid) if time > *valid.end() => Err(CertificateError::Expired.into()),
            Some(_) => Ok(ClientCertVerified::assertion()),
        };
        refused_certificate::note(leaf, verdict)
    }

    fn client_auth_mandatory(&self) -> bool {
        self.webpki.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.webpki.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let verdict = self.webpki.verify_tls12_signature(message, leaf, signature);
        refused_certificate::note(leaf, verdict)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let verdict = self.webpki.verify_tls13_signature(message, leaf, signature);
        refused_certificate::note(leaf, verdict)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.webpki.supported_verify_schemes()
    }
}
