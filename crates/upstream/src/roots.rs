//! Decides whether a server that we connect to is the one that we want.

use anyhow::{Result, bail};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::crypto::verify_tls13_signature_with_raw_key;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::spki::SubjectPublicKeyInfoOwned;
use x509_cert::{Certificate, Version};

/// Trusted certificates. A server may show one that they have issued, or one of them.
#[derive(Debug)]
pub struct Roots {
    listed: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

/// Those in `file`, or else the system's. `setting` is the one that names such a file.
pub fn read(file: Option<&Path>, setting: &str) -> Result<Roots> {
    let listed = match file {
        Some(path) => {
            let certificates = manyshake_keyfiles::read_certificates(path)?;
            certificates.into_iter().map(Into::into).collect()
        }
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(listed.iter().cloned());
    match file {
        _ if !store.is_empty() => {}
        Some(path) => bail!("{} holds no certificate of an authority", path.display()),
        None => {
            bail!("this system trusts no authority; install ca-certificates, or set `{setting}`")
        }
    }
    let chains =
        WebPkiServerVerifier::builder_with_provider(store.into(), default_provider().into());
    Ok(Roots {
        listed,
        chains: chains.build()?,
    })
}

impl Roots {
    /// For connections to servers that these vouch for.
    pub fn client_config(self: &Arc<Self>) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.dangerous();
        Ok((builder.with_custom_certificate_verifier(self.clone())).with_no_client_auth())
    }

    /// Changes with the certificates.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.listed.iter()).for_each(|certificate| certificate[..].hash(&mut hasher));
        hasher.finish()
    }

    /// `shown`, if it is itself listed, and trusted for any name.
    fn find(&self, shown: &CertificateDer<'_>) -> Option<Certificate> {
        let listed = self.listed.iter().find(|listed| listed[..] == shown[..])?;
        (Certificate::from_der(listed).ok()).filter(|it| !has::<NameConstraints>(it))
    }

    /// The key of `shown`, if it is listed and of version 1, as LibreSSL's `req -x509` makes them.
    /// rustls reads no such certificate.
    fn version_1_key(&self, shown: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoOwned> {
        let listed = self.find(shown)?;
        let fields = Some(listed.tbs_certificate()).filter(|it| it.version() == Version::V1)?;
        Some(fields.subject_public_key_info().clone())
    }
}

fn has<Extension: AssociatedOid>(certificate: &Certificate) -> bool {
    let mut extensions = certificate
        .tbs_certificate()
        .extensions()
        .into_iter()
        .flatten();
    extensions.any(|extension| extension.extn_id == Extension::OID)
}

impl ServerCertVerifier for Roots {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(listed) = self.find(shown) else {
            return (self.chains).verify_server_cert(shown, issuers, name, ocsp, now);
        };
        let validity = listed.tbs_certificate().validity();
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        // Whoever holds a listed key could issue a certificate for any name. So this catches only
        // mistakes, and nothing is lost where there is no name to compare.
        if has::<SubjectAltName>(&listed) {
            verify_server_name(&ParsedCertificate::try_from(shown)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(key) = self.version_1_key(shown) else {
            return self.chains.verify_tls12_signature(message, shown, signed);
        };
        // In TLS 1.2 a scheme names no curve, so it may stand for several algorithms.
        let schemes = default_provider().signature_verification_algorithms.mapping;
        let named = schemes
            .iter()
            .filter(|(scheme, _)| *scheme == signed.scheme);
        let key = key.subject_public_key.raw_bytes();
        (named.flat_map(|(_, algorithms)| *algorithms))
            .find_map(|it| it.verify_signature(key, message, signed.signature()).ok())
            .map(|()| HandshakeSignatureValid::assertion())
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(key) = self.version_1_key(shown) else {
            return self.chains.verify_tls13_signature(message, shown, signed);
        };
        let key = key.to_der().or(Err(CertificateError::BadEncoding))?.into();
        let algorithms = default_provider().signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &key, signed, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
