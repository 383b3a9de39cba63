//! Made-up operations on which providers are tested and timed.

use crate::operation::{Operation, OperationOutput};
use crate::{Algorithm, BadKey, PrivateKey, SignRequest};
use aws_lc_rs::agreement::{self, UnparsedPublicKey, X25519};
use aws_lc_rs::kem::{DecapsulationKey, ML_KEM_768};
use std::sync::Arc;

/// What a provider is tried on.
#[allow(missing_docs)]
pub enum Workload {
    Key(Arc<PrivateKey>),
    X25519,
    MlKem768,
}

impl Workload {
    /// With a new key, if `algorithm` signs.
    pub fn generate(algorithm: Algorithm) -> Result<Self, BadKey> {
        Ok(match algorithm {
            Algorithm::X25519 => Self::X25519,
            Algorithm::MlKem768 => Self::MlKem768,
            _ => Self::Key(PrivateKey::generate(algorithm)?.into()),
        })
    }

    pub(crate) fn algorithm(&self) -> Algorithm {
        match self {
            Self::Key(key) => key.algorithm(),
            Self::X25519 => Algorithm::X25519,
            Self::MlKem768 => Algorithm::MlKem768,
        }
    }

    /// Neighbours differ, so that a mix-up of lanes shows.
    pub(crate) fn operation(&self, number: usize) -> Option<(Operation, ReferencePeer)> {
        /// What TLS 1.3 signs when its hash is SHA-256.
        const MESSAGE_LEN: usize = 130;
        Some(match self {
            Self::Key(key) => {
                let request = SignRequest {
                    key: key.clone(),
                    scheme: key.algorithm().schemes()[0],
                    message: vec![number as u8; MESSAGE_LEN],
                };
                (
                    Operation::Sign(request.clone()),
                    ReferencePeer::Verifier(request),
                )
            }
            Self::X25519 => {
                let key = agreement::PrivateKey::generate(&X25519).ok()?;
                let peer = key.compute_public_key().ok()?.as_ref().try_into().ok()?;
                (
                    Operation::X25519 { own: None, peer },
                    ReferencePeer::X25519(key),
                )
            }
            Self::MlKem768 => {
                let key = DecapsulationKey::generate(&ML_KEM_768).ok()?;
                let public = key.encapsulation_key().ok()?.key_bytes().ok()?;
                let public = Box::new(public.as_ref().try_into().ok()?);
                (Operation::Encapsulate(public), ReferencePeer::MlKem768(key))
            }
        })
    }
}

/// The client's side of an operation, played by the library.
pub(crate) enum ReferencePeer {
    Verifier(SignRequest),
    X25519(agreement::PrivateKey),
    MlKem768(DecapsulationKey),
}

impl ReferencePeer {
    pub(crate) fn accepts(&self, output: &OperationOutput) -> bool {
        match (self, output) {
            (Self::Verifier(asked), OperationOutput::Signature(signature)) => {
                (asked.key).verifies(asked.scheme, &asked.message, signature)
            }
            (Self::X25519(key), OperationOutput::Exchange { share, secret }) => {
                let share = UnparsedPublicKey::new(&X25519, share);
                agreement::agree(key, share, (), |own| Ok(own == ***secret)) == Ok(true)
            }
            (Self::MlKem768(key), OperationOutput::Exchange { share, secret }) => {
                (key.decapsulate(share[..].into())).is_ok_and(|own| own.as_ref() == ***secret)
            }
            _ => false,
        }
    }
}
