//! The providers by name.

use crate::{Algorithm, PrivateKey};
use manyshake_kernels::rsa;

pub(crate) const NO_GPU: &str = "this program was built without the cargo feature `gpu`";
pub(crate) const NO_PKCS11: &str = "this program was built without the cargo feature `pkcs11`";

/// The name of a provider, and what is known of it without opening it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderId {
    /// aws-lc-rs, one operation at a time.
    Scalar,
    /// Our kernels on vector lanes.
    Simd,
    /// Our RSA kernel on NVIDIA GPUs. Each has a thread of its own, which all workers share.
    Gpu,
    /// The tokens that hold keys. Each has a queue of its own, which all workers share.
    Pkcs11,
}

impl ProviderId {
    /// Every provider, in the order of its discriminant.
    pub const ALL: [Self; 4] = [Self::Scalar, Self::Simd, Self::Gpu, Self::Pkcs11];

    /// The name in commands and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            Self::Simd => "simd",
            Self::Gpu => "gpu",
            Self::Pkcs11 => "pkcs11",
        }
    }

    /// What does the work, in a few words.
    pub fn description(self) -> &'static str {
        match self {
            Self::Scalar => "aws-lc-rs, one operation at a time",
            Self::Simd if rsa::Path::detect().len() > 1 => {
                "AVX-512 IFMA or AVX2 lanes, whichever is quicker, for a batch at a time"
            }
            Self::Simd => "AVX2 lanes, for a batch at a time",
            Self::Gpu => "NVIDIA GPUs, for RSA under load; off unless turned on",
            Self::Pkcs11 => "the token that holds the key, for a key given as a pkcs11: URI",
        }
    }

    /// The algorithms that it has.
    pub fn algorithms(self) -> &'static [Algorithm] {
        match self {
            Self::Scalar => &Algorithm::ALL,
            Self::Simd => &[
                Algorithm::Rsa2048,
                Algorithm::Rsa3072,
                Algorithm::Rsa4096,
                Algorithm::EcdsaP256,
                Algorithm::X25519,
                Algorithm::MlKem768,
            ],
            Self::Gpu => &[Algorithm::Rsa2048, Algorithm::Rsa3072, Algorithm::Rsa4096],
            Self::Pkcs11 => &[
                Algorithm::Rsa2048,
                Algorithm::Rsa3072,
                Algorithm::Rsa4096,
                Algorithm::RsaOther,
                Algorithm::EcdsaP256,
                Algorithm::EcdsaP384,
            ],
        }
    }

    /// Why this build does not have it, if it does not.
    pub(crate) fn why_absent(self) -> Option<&'static str> {
        match self {
            Self::Gpu if cfg!(not(feature = "gpu")) => Some(NO_GPU),
            Self::Pkcs11 if cfg!(not(feature = "pkcs11")) => Some(NO_PKCS11),
            _ => None,
        }
    }

    pub(crate) fn serves(self, key: &PrivateKey) -> bool {
        match self {
            Self::Scalar => key.in_token().is_none(),
            Self::Simd => key.lanes.is_some() || key.curve.is_some(),
            Self::Gpu => key.lanes.is_some(),
            Self::Pkcs11 => key.in_token().is_some(),
        }
    }

    /// Why it does not serve `key`.
    pub(crate) fn limit(self, key: &PrivateKey) -> &'static str {
        match self {
            Self::Simd if key.in_token().is_none() => {
                "it signs only with ECDSA P-256 keys, and RSA keys of 2048, 3072 or 4096 bits that have two equally long primes"
            }
            Self::Gpu if key.in_token().is_none() => {
                "it signs only with RSA keys of 2048, 3072 or 4096 bits that have two equally long primes"
            }
            Self::Pkcs11 => "it signs only with keys in a token, given as pkcs11: URIs",
            _ => "that key is in a token, where only pkcs11 can sign with it",
        }
    }
}
