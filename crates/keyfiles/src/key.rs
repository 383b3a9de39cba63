//! Private keys: checked by aws-lc-rs, and written again as plain PKCS#8.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair,
    KeyPair, RsaKeyPair,
};
use const_oid::ObjectIdentifier;
use const_oid::db::rfc5912::{
    ID_DSA, ID_EC_PUBLIC_KEY, ID_RSASSA_PSS, RSA_ENCRYPTION, SECP_224_R_1, SECP_256_R_1,
    SECP_384_R_1, SECP_521_R_1,
};
use const_oid::db::rfc8410::{ID_ED_448, ID_ED_25519, ID_X_448, ID_X_25519};
use zeroize::Zeroizing;

use crate::Secret;
use crate::asn1::{EXPLICIT_0, Tlv};
use crate::error::{KEY, Problem};

const SECP_256_K_1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.10");
const DAMAGED: Problem = Problem::Damaged(KEY);

pub struct ParsedKey {
    pub secret: Secret,
    pub public: PublicKey,
}

impl ParsedKey {
    /// Reads a OneAsymmetricKey of either version (RFC 5958 section 2).
    pub fn from_pkcs8(element: Tlv) -> Result<Self, Problem> {
        let [_version, algorithm, key, ..] = *element.children().ok_or(DAMAGED)? else {
            return Err(DAMAGED);
        };
        let kind = KeyKind::of(algorithm);
        match kind {
            KeyKind::Rsa => Self::from_pkcs1(key.inner().ok_or(DAMAGED)?),
            KeyKind::Ed25519 => Self::ed25519(key.inner().ok_or(DAMAGED)?.value).ok_or(DAMAGED),
            _ => Self::ecdsa(element.raw).ok_or_else(|| kind.refusal()),
        }
    }

    /// Reads an RSAPrivateKey (RFC 8017 appendix A.1.2).
    pub fn from_pkcs1(element: Tlv) -> Result<Self, Problem> {
        let [version, modulus, ..] = *element.children().ok_or(DAMAGED)? else {
            return Err(DAMAGED);
        };
        let bits = modulus.significant_bits().ok_or(DAMAGED)?;
        let pair = RsaKeyPair::from_der(element.raw).map_err(|_| match bits {
            2048..=8192 if version.value == [1] => Problem::KeyType("multi-prime RSA".into()),
            2048..=8192 => DAMAGED,
            _ => Problem::KeyType(format!("RSA-{bits}")),
        })?;
        let pkcs8 = pair.as_der().map_err(|_| DAMAGED)?;
        Ok(Self::new(KeyKind::Rsa, pkcs8.as_ref(), &pair))
    }

    /// Reads an ECPrivateKey (RFC 5915 section 3).
    pub fn from_sec1(element: Tlv) -> Result<Self, Problem> {
        Self::ecdsa(element.raw).ok_or_else(|| {
            let fields = element.children().unwrap_or_default();
            let curve = fields.iter().find(|field| field.tag == EXPLICIT_0);
            curve.map_or(DAMAGED, |curve| KeyKind::of_curve(curve.inner()).refusal())
        })
    }

    fn ecdsa(der: &[u8]) -> Option<Self> {
        let curves = [
            (KeyKind::P256, &ECDSA_P256_SHA256_ASN1_SIGNING),
            (KeyKind::P384, &ECDSA_P384_SHA384_ASN1_SIGNING),
        ];
        curves.into_iter().find_map(|(kind, algorithm)| {
            let pair = EcdsaKeyPair::from_private_key_der(algorithm, der).ok()?;
            Some(Self::new(kind, pair.to_pkcs8v1().ok()?.as_ref(), &pair))
        })
    }

    fn ed25519(seed: &[u8]) -> Option<Self> {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).ok()?;
        Some(Self::new(
            KeyKind::Ed25519,
            pair.to_pkcs8v1().ok()?.as_ref(),
            &pair,
        ))
    }

    fn new(kind: KeyKind, pkcs8: &[u8], pair: &impl KeyPair) -> Self {
        Self {
            secret: Secret::Pkcs8(Zeroizing::new(pkcs8.to_vec())),
            public: PublicKey::new(kind, pair.public_key().as_ref()),
        }
    }
}

/// A public key in one spelling, so that equal keys compare equal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PublicKey {
    pub kind: KeyKind,
    pub bytes: Vec<u8>,
}

impl PublicKey {
    pub fn new(kind: KeyKind, bytes: &[u8]) -> Self {
        let bytes = match (kind, bytes) {
            // A certificate may hold either form of a point (SEC 1 section 2.3.3).
            (KeyKind::P256 | KeyKind::P384, [4, xy @ .., last]) => {
                let x = xy.iter().take(xy.len().div_ceil(2));
                [2 | (last & 1)].iter().chain(x).copied().collect()
            }
            _ => bytes.to_vec(),
        };
        Self { kind, bytes }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum KeyKind {
    Rsa,
    P256,
    P384,
    Ed25519,
    Unsupported(&'static str),
}

impl KeyKind {
    /// An authority may sign with one of these two, though no site can.
    pub const P521: Self = Self::Unsupported("ECDSA P-521");
    pub const RSA_PSS: Self = Self::Unsupported("RSA-PSS");

    /// The kind of key that an AlgorithmIdentifier stands for.
    pub fn of(algorithm: Tlv) -> Self {
        Self::Unsupported(match algorithm.typed() {
            Some((RSA_ENCRYPTION, _)) => return Self::Rsa,
            Some((ID_EC_PUBLIC_KEY, curve)) => return Self::of_curve(curve),
            Some((ID_ED_25519, _)) => return Self::Ed25519,
            Some((ID_RSASSA_PSS, _)) => return Self::RSA_PSS,
            Some((ID_DSA, _)) => "DSA",
            Some((ID_ED_448, _)) => "Ed448",
            Some((ID_X_25519, _)) => "X25519",
            Some((ID_X_448, _)) => "X448",
            _ => "this algorithm's",
        })
    }

    fn of_curve(curve: Option<Tlv>) -> Self {
        Self::Unsupported(match curve.and_then(Tlv::oid) {
            Some(SECP_256_R_1) => return Self::P256,
            Some(SECP_384_R_1) => return Self::P384,
            Some(SECP_224_R_1) => "ECDSA P-224",
            Some(SECP_521_R_1) => return Self::P521,
            Some(SECP_256_K_1) => "ECDSA secp256k1",
            Some(_) => "this elliptic curve's",
            None => "unnamed-curve (explicit parameters) ECDSA",
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Rsa => "RSA",
            Self::P256 => "ECDSA P-256",
            Self::P384 => "ECDSA P-384",
            Self::Ed25519 => "Ed25519",
            Self::Unsupported(name) => name,
        }
    }

    /// Why aws-lc-rs would not take a key of this kind.
    fn refusal(self) -> Problem {
        match self {
            Self::Unsupported(name) => Problem::KeyType(name.into()),
            _ => DAMAGED,
        }
    }
}
