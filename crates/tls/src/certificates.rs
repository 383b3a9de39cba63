//! Picks a site's certificate for a client, and lets rustls sign through our providers.
//!
//! This is the only module that implements rustls's signing traits.

use crate::compression::CompressedChain;
use crate::names::{NameIndex, Pattern};
use crate::rustls_internals::compressor;
use crate::{Suite, Version};
use manyshake_batch::{Algorithm, HashAlgorithm, PrivateKey, SignRequest, SigningScheme};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::{CertifiedKey, Signer, SigningKey};
use rustls::{NamedGroup, ProtocolVersion, SignatureAlgorithm, SignatureScheme};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::SystemTime;

/// A certificate chain with its key.
#[derive(Clone)]
pub struct Certificate {
    /// DER, leaf first.
    pub chain: Vec<Vec<u8>>,
    /// The leaf's private key.
    pub key: Arc<PrivateKey>,
    /// The names that the leaf is valid for.
    pub names: Vec<Pattern>,
}

/// An OCSP response to send with a certificate.
#[derive(Clone, Debug)]
pub struct Staple {
    /// The certificate's position among those of its site.
    pub certificate: usize,
    /// DER.
    pub response: Vec<u8>,
    /// It is sent only at these times, in seconds since 1970.
    pub valid: Range<u64>,
}

/// Those of our signature schemes that a client takes. They decide which certificate it is given.
#[derive(Clone, Copy, Debug, Default)]
pub struct SignatureSchemes(u16);

impl SignatureSchemes {
    const ALL: [SigningScheme; 9] = [
        SigningScheme::EcdsaP256,
        SigningScheme::EcdsaP384,
        SigningScheme::Ed25519,
        SigningScheme::RsaPss(HashAlgorithm::Sha256),
        SigningScheme::RsaPss(HashAlgorithm::Sha384),
        SigningScheme::RsaPss(HashAlgorithm::Sha512),
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha256),
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha384),
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha512),
    ];

    /// Those that `hello` offers, and can use in its version.
    pub fn of(hello: &crate::ClientHello) -> Self {
        let has_curve = |scheme| match scheme {
            _ if hello.version() == ProtocolVersion::TLSv1_3 => true,
            SigningScheme::EcdsaP256 => hello.supports(NamedGroup::secp256r1),
            SigningScheme::EcdsaP384 => hello.supports(NamedGroup::secp384r1),
            _ => true,
        };
        let is_taken = |scheme| hello.takes_signature(wire_scheme(scheme)) && has_curve(scheme);
        let bits = Self::ALL.into_iter().zip(0..);
        Self(
            bits.map(|(scheme, bit)| u16::from(is_taken(scheme)) << bit)
                .sum(),
        )
    }

    pub(crate) fn fit(self, key: &PrivateKey) -> bool {
        let mut bits = Self::ALL.iter().zip(0..);
        bits.any(|(scheme, bit)| self.0 & (1 << bit) != 0 && key.schemes().contains(scheme))
    }
}

/// The certificates of one site.
#[derive(Debug)]
pub(crate) struct CertificateResolver {
    certificates: Vec<LoadedCertificate>,
    validity: Vec<RangeInclusive<SystemTime>>,
    by_name: NameIndex,
    /// For a name that no certificate has: the first certificate, and those for the same names.
    default: Vec<usize>,
}

#[derive(Debug)]
struct LoadedCertificate {
    key: Arc<PrivateKey>,
    plain: Arc<CertifiedKey>,
    stapled: Option<(Arc<CertifiedKey>, Range<u64>)>,
    compressed: Arc<CompressedChain>,
}

impl LoadedCertificate {
    fn certified(&self) -> Arc<CertifiedKey> {
        compressor::choose(&self.compressed);
        match &self.stapled {
            Some((stapled, valid)) if valid.contains(&UnixTime::now().as_secs()) => stapled.clone(),
            _ => self.plain.clone(),
        }
    }
}

impl CertificateResolver {
    pub(crate) fn new(
        certificates: Vec<Certificate>,
        validity: Vec<RangeInclusive<SystemTime>>,
        staples: Vec<Staple>,
    ) -> Self {
        let mut resolver = Self {
            certificates: vec![],
            validity,
            by_name: NameIndex::default(),
            default: vec![],
        };
        let first_name = certificates
            .first()
            .and_then(|first| first.names.first().cloned());
        for (number, Certificate { chain, key, names }) in certificates.into_iter().enumerate() {
            names
                .iter()
                .for_each(|name| resolver.by_name.insert(name, number));
            if number == 0 || first_name.as_ref().is_none_or(|name| names.contains(name)) {
                resolver.default.push(number);
            }
            let chain = chain.into_iter().map(CertificateDer::from);
            let plain = Arc::new(CertifiedKey::new(
                chain.collect(),
                Arc::new(ProviderKey(key.clone())),
            ));
            resolver.certificates.push(LoadedCertificate {
                key,
                compressed: CompressedChain::new(Arc::clone(&plain)),
                plain,
                stapled: None,
            });
        }
        for staple in staples {
            if let Some(entry) = resolver.certificates.get_mut(staple.certificate) {
                let mut stapled = CertifiedKey::clone(&entry.plain);
                stapled.ocsp = Some(staple.response);
                let stapled = Arc::new(stapled);
                entry.compressed = CompressedChain::new(stapled.clone());
                entry.stapled = Some((stapled, staple.valid));
            }
        }
        resolver
    }

    pub(crate) fn chains(&self) -> impl Iterator<Item = &Arc<CompressedChain>> {
        self.certificates.iter().map(|entry| &entry.compressed)
    }

    /// Whether even a lone client may wait for its signature.
    pub(crate) fn has_slow_key(&self) -> bool {
        self.certificates
            .iter()
            .any(|entry| manyshake_batch::Queue::needs_a_fiber(&entry.key))
    }

    fn choose(
        &self,
        hello: &ClientHello<'_>,
        can_use: impl Fn(&PrivateKey) -> bool,
    ) -> Option<Arc<CertifiedKey>> {
        let number = self.position(hello.server_name(), can_use);
        self.certificates
            .get(number)
            .map(LoadedCertificate::certified)
    }

    /// Whether the certificate for a client that asks for `name` is valid for `host` too.
    pub(crate) fn covers(
        &self,
        name: &str,
        host: &str,
        can_use: impl Fn(&PrivateKey) -> bool,
    ) -> bool {
        let given = self.position(Some(name), can_use);
        (self.by_name.find(host).iter()).any(|numbers| numbers.contains(&given))
    }

    /// The certificate for a client that asks for `name`.
    fn position(&self, name: Option<&str>, can_use: impl Fn(&PrivateKey) -> bool) -> usize {
        let [exact, wildcard] = match self.by_name.find(name.unwrap_or_default()) {
            [[], []] => [&self.default[..], &[]],
            [[only], []] | [[], [only]] => return *only,
            found => found,
        };
        let now = (exact.len() + wildcard.len() > 1).then(SystemTime::now);
        let is_lapsed = |number: usize| {
            let dates = self.validity.get(number).zip(now);
            dates.is_some_and(|(valid, now)| !valid.contains(&now))
        };
        let all = || {
            let exact = exact.iter().map(|&number| (number, false));
            exact.chain(wildcard.iter().map(|&number| (number, true)))
        };
        let key = |number: usize| &self.certificates[number].key;
        let usable = all().filter(|&(number, _)| can_use(key(number)));
        // Of equals, RSA is the last choice since it costs the most.
        let best = usable.min_by_key(|&(number, is_wildcard)| {
            (
                is_lapsed(number),
                is_wildcard,
                key(number).algorithm().is_rsa(),
            )
        });
        // If there is none, rustls finds out why and sends the right alert.
        best.or_else(|| all().next())
            .map_or(0, |(number, _)| number)
    }
}

/// For clients that offer TLS 1.3.
impl ResolvesServerCert for CertificateResolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.choose(&hello, |key| takes_signature(&hello, key))
    }
}

/// For the others. rustls does not tell a resolver the version, and the client's suites do not
/// either: some list those of TLS 1.3 without offering it.
#[derive(Debug)]
pub(crate) struct Tls12Resolver {
    pub(crate) certificates: Arc<CertificateResolver>,
    /// Those that the site allows.
    pub(crate) suites: Vec<Suite>,
}

impl ResolvesServerCert for Tls12Resolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let has_suite = |key: &PrivateKey| {
            let offered = hello.cipher_suites().iter().copied().filter_map(Suite::of);
            let mut shared = offered.filter(|suite| self.suites.contains(suite));
            let is_rsa = key.algorithm().is_rsa();
            shared.any(|suite| suite.version() == Version::Tls12 && suite.fits_key(is_rsa))
        };
        self.certificates.choose(&hello, |key| {
            takes_signature(&hello, key) && takes_curve(&hello, key) && has_suite(key)
        })
    }
}

fn takes_signature(hello: &ClientHello<'_>, key: &PrivateKey) -> bool {
    let is_offered =
        |scheme: &SigningScheme| hello.signature_schemes().contains(&wire_scheme(*scheme));
    key.schemes().iter().any(is_offered)
}

/// In TLS 1.2 the client's groups limit the certificate's curve too (RFC 8422, section 5.3).
fn takes_curve(hello: &ClientHello<'_>, key: &PrivateKey) -> bool {
    let curve = match key.algorithm() {
        Algorithm::EcdsaP256 => NamedGroup::secp256r1,
        Algorithm::EcdsaP384 => NamedGroup::secp384r1,
        _ => return true,
    };
    (hello.named_groups()).is_none_or(|groups| groups.contains(&curve))
}

#[derive(Debug)]
struct ProviderKey(Arc<PrivateKey>);

impl SigningKey for ProviderKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        let mut schemes = self.0.schemes().iter().copied();
        let scheme = schemes.find(|&scheme| offered.contains(&wire_scheme(scheme)))?;
        Some(Box::new(ProviderSigner(self.0.clone(), scheme)))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        match self.0.algorithm() {
            Algorithm::EcdsaP256 | Algorithm::EcdsaP384 => SignatureAlgorithm::ECDSA,
            Algorithm::Ed25519 => SignatureAlgorithm::ED25519,
            _ => SignatureAlgorithm::RSA,
        }
    }
}

#[derive(Debug)]
struct ProviderSigner(Arc<PrivateKey>, SigningScheme);

impl Signer for ProviderSigner {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let request = SignRequest {
            key: self.0.clone(),
            scheme: self.1,
            message: message.to_vec(),
        };
        let signature = manyshake_batch::sign(request);
        // Blank, because rustls may pass the text on to the peer.
        signature.map_err(|_| rustls::Error::General(String::new()))
    }

    fn scheme(&self) -> SignatureScheme {
        wire_scheme(self.1)
    }
}

fn wire_scheme(scheme: SigningScheme) -> SignatureScheme {
    match scheme {
        SigningScheme::RsaPss(HashAlgorithm::Sha256) => SignatureScheme::RSA_PSS_SHA256,
        SigningScheme::RsaPss(HashAlgorithm::Sha384) => SignatureScheme::RSA_PSS_SHA384,
        SigningScheme::RsaPss(HashAlgorithm::Sha512) => SignatureScheme::RSA_PSS_SHA512,
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha256) => SignatureScheme::RSA_PKCS1_SHA256,
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha384) => SignatureScheme::RSA_PKCS1_SHA384,
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha512) => SignatureScheme::RSA_PKCS1_SHA512,
        SigningScheme::EcdsaP256 => SignatureScheme::ECDSA_NISTP256_SHA256,
        SigningScheme::EcdsaP384 => SignatureScheme::ECDSA_NISTP384_SHA384,
        SigningScheme::Ed25519 => SignatureScheme::ED25519,
    }
}
