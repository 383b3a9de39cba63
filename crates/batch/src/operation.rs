//! The work that a handshake asks for, and what comes of it.

use crate::{Algorithm, PrivateKey, SigningScheme};
use aws_lc_rs::agreement;
use manyshake_kernels::{mlkem, rsa};
use std::sync::Arc;
use zeroize::Zeroizing;

/// One signature to make.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct SignRequest {
    pub key: Arc<PrivateKey>,
    pub scheme: SigningScheme,
    pub message: Vec<u8>,
}

/// Why a provider has no results to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It reported an error, or was given work that it does not serve.
    #[error("it could not do its work")]
    Failed,
    /// What it made failed a check.
    #[error("it made a wrong result, which was withheld")]
    WrongResult,
}

pub(crate) enum Operation {
    Sign(SignRequest),
    /// The secret shared with `peer`. Unless TLS 1.2 has made `own` already, a key is made for it.
    X25519 {
        own: Option<agreement::PrivateKey>,
        peer: [u8; 32],
    },
    /// To this ML-KEM-768 key, which has yet to be checked.
    Encapsulate(Box<[u8; mlkem::KEY_LEN]>),
}

impl Operation {
    pub(crate) fn algorithm(&self) -> Algorithm {
        match self {
            Self::Sign(request) => request.key.algorithm(),
            Self::X25519 { .. } => Algorithm::X25519,
            Self::Encapsulate(_) => Algorithm::MlKem768,
        }
    }

    pub(crate) fn request(&self) -> Result<&SignRequest, Fault> {
        match self {
            Self::Sign(request) => Ok(request),
            _ => Err(Fault::Failed),
        }
    }

    pub(crate) fn key(&self) -> Option<&PrivateKey> {
        self.request().ok().map(|request| &*request.key)
    }
}

/// The result of one operation, fit to leave the process.
pub(crate) enum OperationOutput {
    Signature(Vec<u8>),
    Exchange {
        /// For the peer: our X25519 key, or ML-KEM's ciphertext.
        share: Vec<u8>,
        /// Boxed, because each move would leave a copy behind.
        secret: Box<Zeroizing<[u8; 32]>>,
    },
    /// The peer's key is not a valid one. That is no fault of the provider.
    BadShare,
}

impl OperationOutput {
    pub(crate) fn exchange(share: &[u8], secret: &[u8]) -> Self {
        let mut boxed = Box::<Zeroizing<[u8; 32]>>::default();
        boxed.copy_from_slice(secret);
        Self::Exchange {
            share: share.into(),
            secret: boxed,
        }
    }
}

/// An RSA signature for each operation, in order. One that is wrong modulo a single prime reveals
/// the key, so the only ways to them check them.
pub(crate) struct UnverifiedSignatures(pub(crate) Zeroizing<Vec<Vec<u8>>>);

impl UnverifiedSignatures {
    /// The signatures, if all of them verify.
    pub(crate) fn release(mut self, batch: &[Operation]) -> Result<Vec<OperationOutput>, Fault> {
        let is_right = |(operation, signature): (&Operation, &Vec<u8>)| {
            (operation.request())
                .is_ok_and(|asked| asked.key.verifies(asked.scheme, &asked.message, signature))
        };
        if self.0.len() != batch.len() || !batch.iter().zip(&*self.0).all(is_right) {
            return Err(Fault::WrongResult);
        }
        Ok(self.0.drain(..).map(OperationOutput::Signature).collect())
    }

    /// The same, more quickly, given the key and the encoded message of each. The library has the
    /// last word on any that `verifier` refuses.
    pub(crate) fn release_with(
        mut self,
        verifier: rsa::Verifier,
        blocks: &[(&rsa::PublicKey, &[u8])],
        batch: &[Operation],
    ) -> Result<Vec<OperationOutput>, Fault> {
        let pairs = blocks.iter().zip(&*self.0);
        let all = pairs.map(|(&(key, block), signature)| rsa::Verification {
            key,
            signature,
            block,
        });
        let is_complete = [blocks.len(), self.0.len()] == [batch.len(); 2];
        match is_complete && verifier.accepts(&Vec::from_iter(all)) {
            true => Ok(self.0.drain(..).map(OperationOutput::Signature).collect()),
            false => self.release(batch),
        }
    }
}
