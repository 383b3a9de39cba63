//! The kinds of key and of key exchange, and the ways to sign.

use aws_lc_rs::digest;

/// A kind and size of key, or a key exchange. Operations of one algorithm can share a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Algorithm {
    Rsa2048,
    Rsa3072,
    Rsa4096,
    /// RSA with a modulus of any other length.
    RsaOther,
    EcdsaP256,
    EcdsaP384,
    Ed25519,
    /// A new key, and the secret that it shares with a client's.
    X25519,
    /// An encapsulation.
    MlKem768,
}

impl Algorithm {
    /// Every algorithm, in the order of its discriminant.
    pub const ALL: [Self; 9] = [
        Self::Rsa2048,
        Self::Rsa3072,
        Self::Rsa4096,
        Self::RsaOther,
        Self::EcdsaP256,
        Self::EcdsaP384,
        Self::Ed25519,
        Self::X25519,
        Self::MlKem768,
    ];

    /// The name in commands and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rsa2048 => "rsa2048",
            Self::Rsa3072 => "rsa3072",
            Self::Rsa4096 => "rsa4096",
            Self::RsaOther => "rsa-other",
            Self::EcdsaP256 => "ecdsa-p256",
            Self::EcdsaP384 => "ecdsa-p384",
            Self::Ed25519 => "ed25519",
            Self::X25519 => "x25519",
            Self::MlKem768 => "mlkem768",
        }
    }

    /// Whether this is RSA of any size.
    pub fn is_rsa(self) -> bool {
        matches!(
            self,
            Self::Rsa2048 | Self::Rsa3072 | Self::Rsa4096 | Self::RsaOther
        )
    }

    /// Whether it makes signatures, and not shared secrets.
    pub fn signs(self) -> bool {
        !matches!(self, Self::X25519 | Self::MlKem768)
    }

    /// The schemes that such a key can sign with, the preferred one first.
    pub fn schemes(self) -> &'static [SigningScheme] {
        match self {
            Self::EcdsaP256 => &[SigningScheme::EcdsaP256],
            Self::EcdsaP384 => &[SigningScheme::EcdsaP384],
            Self::Ed25519 => &[SigningScheme::Ed25519],
            Self::X25519 | Self::MlKem768 => &[],
            _ => &SigningScheme::RSA,
        }
    }
}

/// A signature scheme of TLS (RFC 8446, section 4.2.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum SigningScheme {
    RsaPss(HashAlgorithm),
    RsaPkcs1(HashAlgorithm),
    EcdsaP256,
    EcdsaP384,
    Ed25519,
}

impl SigningScheme {
    pub(crate) const RSA: [Self; 6] = [
        Self::RsaPss(HashAlgorithm::Sha256),
        Self::RsaPss(HashAlgorithm::Sha384),
        Self::RsaPss(HashAlgorithm::Sha512),
        Self::RsaPkcs1(HashAlgorithm::Sha256),
        Self::RsaPkcs1(HashAlgorithm::Sha384),
        Self::RsaPkcs1(HashAlgorithm::Sha512),
    ];
}

/// The hash function of an RSA scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum HashAlgorithm {
    Sha256,
    Sha384,
    Sha512,
}

impl HashAlgorithm {
    pub(crate) fn algorithm(self) -> &'static digest::Algorithm {
        match self {
            Self::Sha256 => &digest::SHA256,
            Self::Sha384 => &digest::SHA384,
            Self::Sha512 => &digest::SHA512,
        }
    }
}
