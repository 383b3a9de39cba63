//! The interface between the queue and whatever makes signatures.

use crate::{Algorithm, PrivateKey, Scheme, gpu};
use manyshake_kernels::rsa::Path;
use std::sync::Arc;

/// One signature to make.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Request {
    pub key: Arc<PrivateKey>,
    pub scheme: Scheme,
    pub message: Vec<u8>,
}

/// Why a provider has no signatures to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It reported an error, or was given a key or scheme that it does not serve.
    #[error("it could not sign")]
    Failed,
    /// What it returned does not verify.
    #[error("it made a wrong signature, which was withheld")]
    WrongSignature,
}

/// One worker's handle on a way to sign on its own core. GPUs and tokens have queues of their own.
pub(crate) trait Provider {
    /// Signs a batch whose keys are all of one algorithm.
    fn sign(&mut self, batch: &[Request]) -> Result<Unchecked, Fault>;
}

/// What a provider returned: a signature for each request, in order. One RSA signature that is
/// wrong modulo a single prime reveals the key, so [`Self::release`] is the only way to them.
pub(crate) struct Unchecked(Vec<Vec<u8>>);

impl Unchecked {
    pub(crate) fn new(signatures: Vec<Vec<u8>>) -> Self {
        Self(signatures)
    }

    /// The signatures, if all of them are right.
    pub(crate) fn release(
        self,
        from: ProviderId,
        batch: &[Request],
    ) -> Result<Vec<Vec<u8>>, Fault> {
        // The library checks its own RSA results.
        let is_right = |(request, signature): (&Request, &Vec<u8>)| {
            from == ProviderId::Scalar
                || request
                    .key
                    .verifies(request.scheme, &request.message, signature)
        };
        if self.0.len() == batch.len() && batch.iter().zip(&self.0).all(is_right) {
            return Ok(self.0);
        }
        drop(zeroize::Zeroizing::new(self.0));
        Err(Fault::WrongSignature)
    }
}

/// A piece of hardware that a provider signs on.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Device {
    pub name: String,
    pub why_unusable: Option<String>,
    pub algorithms: Vec<Algorithm>,
}

/// The name of a provider, and what is known of it without opening it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderId {
    /// aws-lc-rs, one signature at a time.
    Scalar,
    /// Our RSA kernel on vector lanes.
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
            Self::Scalar => "aws-lc-rs, one signature at a time",
            Self::Simd if Path::detect().len() > 1 => {
                "AVX-512 IFMA or AVX2 lanes, whichever is quicker: four or two signatures at a time"
            }
            Self::Simd => "AVX2 lanes, two signatures at a time",
            Self::Gpu => "NVIDIA GPUs; never yet run on one, so off unless turned on",
            Self::Pkcs11 => "the token that holds the key, for a key given as a pkcs11: URI",
        }
    }

    /// The algorithms that it signs.
    pub fn algorithms(self) -> &'static [Algorithm] {
        match self {
            Self::Scalar => &Algorithm::ALL,
            Self::Simd | Self::Gpu => &[Algorithm::Rsa2048, Algorithm::Rsa3072, Algorithm::Rsa4096],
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

    /// Why it cannot run on this machine, if it cannot.
    pub fn why_unusable(self) -> Option<&'static str> {
        match self {
            Self::Pkcs11 => cfg!(target_feature = "crt-static")
                .then_some("this build is linked statically, and so cannot load a module"),
            Self::Gpu => gpu::why_unusable(),
            Self::Simd => Path::detect()
                .is_empty()
                .then_some("this CPU lacks AVX2 or FMA"),
            Self::Scalar => None,
        }
    }

    pub(crate) fn serves(self, key: &PrivateKey) -> bool {
        match self {
            Self::Scalar => key.in_token().is_none(),
            Self::Simd | Self::Gpu => key.lanes.is_some(),
            Self::Pkcs11 => key.in_token().is_some(),
        }
    }

    /// Why it does not serve `key`.
    pub(crate) fn limit(self, key: &PrivateKey) -> &'static str {
        match self {
            Self::Simd | Self::Gpu if key.in_token().is_none() => {
                "it signs only with RSA keys of 2048, 3072 or 4096 bits that have two equally long primes"
            }
            Self::Pkcs11 => "it signs only with keys in a token, given as pkcs11: URIs",
            _ => "that key is in a token, where only pkcs11 can sign with it",
        }
    }
}
