//! A chain and its key, which share one file so that they can never be mismatched.

use instant_acme::CertificateIdentifier;
use rcgen::{KeyPair, PublicKeyData};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use std::ops::Range;
use std::time::{Duration, SystemTime};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{AuthorityKeyIdentifier, SubjectAltName};
use zeroize::Zeroizing;

/// A certificate that the authority issued, found to fit its key and its name.
pub struct IssuedCertificate {
    /// DER, leaf first.
    pub chain: Vec<Vec<u8>>,
    /// PKCS#8.
    pub key: Zeroizing<Vec<u8>>,
    /// In seconds since 1970.
    pub(crate) validity: Range<u64>,
    /// Its name in RFC 9773, section 4.1.
    pub(crate) id: CertificateIdentifier<'static>,
}

impl IssuedCertificate {
    /// When it expires.
    pub fn not_after(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.validity.end)
    }

    pub(crate) fn parse(pem: &[u8], name: &str) -> Result<Self, &'static str> {
        const BAD_CHAIN: &str = "it holds no readable chain of certificates";
        const BAD_KEY: &str = "it holds no readable private key";
        let chain = CertificateDer::pem_slice_iter(pem).map(|der| der.map(|der| der.to_vec()));
        let chain: Vec<_> = chain.collect::<Result<_, _>>().or(Err(BAD_CHAIN))?;
        let parsed = chain.iter().map(|der| Certificate::from_der(der));
        let parsed: Vec<_> = parsed.collect::<Result<_, _>>().or(Err(BAD_CHAIN))?;
        let leaf = parsed.first().ok_or(BAD_CHAIN)?.tbs_certificate();

        let key = Zeroizing::new(PrivatePkcs8KeyDer::from_pem_slice(pem).or(Err(BAD_KEY))?);
        let pair = KeyPair::try_from(&*key).or(Err(BAD_KEY))?;
        if leaf.subject_public_key_info().to_der() != Ok(pair.subject_public_key_info()) {
            return Err("the certificate is for another key");
        }
        let is_ours = |other: &GeneralName| match other {
            GeneralName::DnsName(dns) => dns.as_str().eq_ignore_ascii_case(name),
            _ => false,
        };
        let names = leaf.get_extension::<SubjectAltName>().ok().flatten();
        if !names.is_some_and(|(_, names)| names.0.iter().any(is_ours)) {
            return Err("the certificate is for another name");
        }

        let issuer = leaf.get_extension::<AuthorityKeyIdentifier>();
        let issuer = issuer.ok().flatten().and_then(|(_, id)| id.key_identifier);
        let issuer = issuer.as_ref().map_or(&[][..], |id| id.as_bytes());
        let (start, end) = (leaf.validity().not_before, leaf.validity().not_after);
        Ok(Self {
            chain,
            key: key.secret_pkcs8_der().to_vec().into(),
            validity: start.to_unix_duration().as_secs()..end.to_unix_duration().as_secs(),
            id: CertificateIdentifier::new(issuer.into(), leaf.serial_number().as_bytes().into()),
        })
    }
}
