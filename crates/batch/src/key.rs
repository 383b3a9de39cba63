//! A private key, in the form that each provider needs.

use crate::{Algorithm, HashAlgorithm, SigningScheme};
use aws_lc_rs::encoding::{AsBigEndian, AsDer, EcPrivateKeyBin};
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    self as library, ECDSA_P256_SHA256_ASN1_SIGNING as P256,
    ECDSA_P384_SHA384_ASN1_SIGNING as P384, EcdsaKeyPair, Ed25519KeyPair, KeyPair, ParsedPublicKey,
    RsaKeyPair, VerificationAlgorithm,
};
use manyshake_kernels::{curves, rsa};
use pkcs8::der::Decode;
use std::any::Any;
use std::fmt;
use std::sync::OnceLock;
use zeroize::Zeroizing;

/// A private key. Its secrets are wiped when it is dropped, and `Debug` shows none of them.
pub struct PrivateKey {
    algorithm: Algorithm,
    pub(crate) secret: KeyMaterial,
    /// The same key for the RSA kernel, if that serves its shape.
    pub(crate) lanes: Option<rsa::Key>,
    /// That again for GPUs, made when one first signs with it.
    #[cfg(feature = "gpu")]
    pub(crate) words: OnceLock<std::sync::Arc<manyshake_gpu::GpuKey>>,
    /// Its public half for checking a GPU's signatures on lanes, made at its first use.
    #[cfg(feature = "gpu")]
    pub(crate) public_lanes: OnceLock<Option<Box<rsa::PublicKey>>>,
    /// The same key for the ECDSA kernel, if it is on P-256.
    pub(crate) curve: Option<Box<curves::SigningKey>>,
    /// The public key for each of `algorithm.schemes()`, parsed at its first use.
    verifiers: Box<[OnceLock<Option<ParsedPublicKey>>]>,
}

pub(crate) enum KeyMaterial {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
    Token(Pkcs11Key),
}

/// A key that only a token can sign with.
pub(crate) struct Pkcs11Key {
    pub(crate) name: String,
    pub(crate) public: Vec<u8>,
    /// Never empty.
    pub(crate) schemes: Vec<SigningScheme>,
    /// The provider's way to reach it.
    pub(crate) handle: Box<dyn Any + Send + Sync>,
}

/// The bytes are not a key that can sign here.
#[derive(Debug, thiserror::Error)]
#[error("not a valid RSA (2048 bits or more), ECDSA P-256, ECDSA P-384 or Ed25519 key")]
pub struct BadKey;

impl PrivateKey {
    /// Reads an unencrypted PKCS#8 key.
    pub fn from_pkcs8(der: &[u8]) -> Result<Self, BadKey> {
        let (algorithm, secret, lanes) = if let Ok(key) = RsaKeyPair::from_pkcs8(der) {
            let modulus = key.public_key().modulus();
            let algorithm = rsa_algorithm(modulus.big_endian_without_leading_zero());
            // PSS padding for the kernel assumes that the modulus fills its bytes.
            let lanes = lanes_key(der).filter(|_| algorithm != Algorithm::RsaOther);
            (algorithm, KeyMaterial::Rsa(key), lanes)
        } else if let Ok(key) = EcdsaKeyPair::from_pkcs8(&P256, der) {
            (Algorithm::EcdsaP256, KeyMaterial::Ecdsa(key), None)
        } else if let Ok(key) = EcdsaKeyPair::from_pkcs8(&P384, der) {
            (Algorithm::EcdsaP384, KeyMaterial::Ecdsa(key), None)
        } else {
            let key = Ed25519KeyPair::from_pkcs8(der).map_err(|_| BadKey)?;
            (Algorithm::Ed25519, KeyMaterial::Ed25519(key), None)
        };
        Ok(Self::new(algorithm, secret, lanes))
    }

    pub(crate) fn new(algorithm: Algorithm, secret: KeyMaterial, lanes: Option<rsa::Key>) -> Self {
        let verifiers = algorithm.schemes().iter().map(|_| OnceLock::new());
        let curve = match &secret {
            KeyMaterial::Ecdsa(key) if algorithm == Algorithm::EcdsaP256 => curve_key(key),
            _ => None,
        };
        Self {
            algorithm,
            curve,
            secret,
            lanes,
            #[cfg(feature = "gpu")]
            words: OnceLock::new(),
            #[cfg(feature = "gpu")]
            public_lanes: OnceLock::new(),
            verifiers: verifiers.collect(),
        }
    }

    /// Makes a new key, as PKCS#8. It fails for `RsaOther`, which names no size, and for what does not sign.
    pub fn generate_pkcs8(algorithm: Algorithm) -> Result<Zeroizing<Vec<u8>>, BadKey> {
        let rsa = |size| Ok(RsaKeyPair::generate(size)?.as_der()?.as_ref().to_vec());
        let ecdsa = |curve| {
            Ok(EcdsaKeyPair::generate(curve)?
                .to_pkcs8v1()?
                .as_ref()
                .to_vec())
        };
        let ed25519 = || Ok(Ed25519KeyPair::generate()?.to_pkcs8v1()?.as_ref().to_vec());
        let der: Result<_, aws_lc_rs::error::Unspecified> = match algorithm {
            Algorithm::Rsa2048 => rsa(KeySize::Rsa2048),
            Algorithm::Rsa3072 => rsa(KeySize::Rsa3072),
            Algorithm::Rsa4096 => rsa(KeySize::Rsa4096),
            Algorithm::RsaOther | Algorithm::X25519 | Algorithm::MlKem768 => return Err(BadKey),
            Algorithm::EcdsaP256 => ecdsa(&P256),
            Algorithm::EcdsaP384 => ecdsa(&P384),
            Algorithm::Ed25519 => ed25519(),
        };
        der.map(Zeroizing::new).map_err(|_| BadKey)
    }

    /// Makes a new key.
    pub fn generate(algorithm: Algorithm) -> Result<Self, BadKey> {
        Self::from_pkcs8(&Self::generate_pkcs8(algorithm)?)
    }

    /// The kind and size of the key.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// Whether a token signs with it.
    pub fn is_in_token(&self) -> bool {
        self.in_token().is_some()
    }

    /// The schemes that it can sign with, the preferred one first. A token may lack some.
    pub fn schemes(&self) -> &[SigningScheme] {
        self.in_token()
            .map_or(self.algorithm.schemes(), |key| &key.schemes)
    }

    pub(crate) fn in_token(&self) -> Option<&Pkcs11Key> {
        match &self.secret {
            KeyMaterial::Token(key) => Some(key),
            _ => None,
        }
    }

    /// Checks a signature with the public key. It shares no table and no arithmetic with our
    /// kernels, so it cannot share their faults.
    pub(crate) fn verifies(&self, scheme: SigningScheme, message: &[u8], signature: &[u8]) -> bool {
        let public_key = match &self.secret {
            KeyMaterial::Rsa(key) => key.public_key().as_ref(),
            KeyMaterial::Ecdsa(key) => key.public_key().as_ref(),
            KeyMaterial::Ed25519(key) => key.public_key().as_ref(),
            KeyMaterial::Token(key) => &key.public,
        };
        let parse = || ParsedPublicKey::new(verification(scheme), public_key).ok();
        let mut verifiers = self.algorithm.schemes().iter().zip(&self.verifiers);
        verifiers
            .find(|(its_scheme, _)| **its_scheme == scheme)
            .and_then(|(_, verifier)| verifier.get_or_init(parse).as_ref())
            .is_some_and(|verifier| verifier.verify_sig(message, signature).is_ok())
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.algorithm.name())
    }
}

pub(crate) fn rsa_algorithm(modulus: &[u8]) -> Algorithm {
    match (modulus.len(), modulus.first()) {
        (256, Some(0x80..)) => Algorithm::Rsa2048,
        (384, Some(0x80..)) => Algorithm::Rsa3072,
        (512, Some(0x80..)) => Algorithm::Rsa4096,
        _ => Algorithm::RsaOther,
    }
}

fn curve_key(key: &EcdsaKeyPair) -> Option<Box<curves::SigningKey>> {
    let scalar: EcPrivateKeyBin<'_> = key.private_key().as_be_bytes().ok()?;
    let key = curves::SigningKey::new(scalar.as_ref().try_into().ok()?);
    key.ok().map(Box::new)
}

fn lanes_key(der: &[u8]) -> Option<rsa::Key> {
    let info = pkcs8::PrivateKeyInfoRef::from_der(der).ok()?;
    let key = pkcs1::RsaPrivateKeyRef::from_der(info.private_key.as_bytes()).ok()?;
    rsa::Key::new(&rsa::Components {
        n: key.modulus.as_bytes(),
        e: key.public_exponent.as_bytes(),
        p: key.prime1.as_bytes(),
        q: key.prime2.as_bytes(),
        dp: key.exponent1.as_bytes(),
        dq: key.exponent2.as_bytes(),
        q_inverse: key.coefficient.as_bytes(),
    })
}

pub(crate) fn verification(scheme: SigningScheme) -> &'static dyn VerificationAlgorithm {
    match scheme {
        SigningScheme::RsaPss(HashAlgorithm::Sha256) => &library::RSA_PSS_2048_8192_SHA256,
        SigningScheme::RsaPss(HashAlgorithm::Sha384) => &library::RSA_PSS_2048_8192_SHA384,
        SigningScheme::RsaPss(HashAlgorithm::Sha512) => &library::RSA_PSS_2048_8192_SHA512,
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha256) => &library::RSA_PKCS1_2048_8192_SHA256,
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha384) => &library::RSA_PKCS1_2048_8192_SHA384,
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha512) => &library::RSA_PKCS1_2048_8192_SHA512,
        SigningScheme::EcdsaP256 => &library::ECDSA_P256_SHA256_ASN1,
        SigningScheme::EcdsaP384 => &library::ECDSA_P384_SHA384_ASN1,
        SigningScheme::Ed25519 => &library::ED25519,
    }
}
