//! The `scalar` provider: aws-lc-rs, which serves every key in memory, on every CPU. It is the last
//! in line, and takes whatever the others leave or give back.

use crate::batch::{Batch, Job};
use crate::key::KeyMaterial;
use crate::operation::{Operation, OperationOutput};
use crate::provider::{BatchOutcome, Provider};
use crate::scheduler::Batching;
use crate::{Fault, HashAlgorithm, PrivateKey, ProviderId, SignRequest, SigningScheme};
use aws_lc_rs::agreement::{self, UnparsedPublicKey, X25519};
use aws_lc_rs::kem::{EncapsulationKey, ML_KEM_768};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self as library, RsaEncoding};
use std::time::Instant;

pub(crate) struct ScalarProvider;

impl Provider for ScalarProvider {
    fn id(&self) -> ProviderId {
        ProviderId::Scalar
    }

    fn offer(&self, job: &Job, _: &dyn Fn() -> usize) -> Option<Batching> {
        let batching = Batching {
            is_long: job.operation.algorithm().is_rsa(),
            ..Batching::AT_ONCE
        };
        (!job.operation.key().is_some_and(PrivateKey::is_in_token)).then_some(batching)
    }

    fn run(&self, batch: Batch) -> BatchOutcome {
        let started = Instant::now();
        match compute_all(batch.operations()) {
            Ok(outputs) => batch.deliver(outputs, started),
            Err(_) => batch.count_fault(),
        }
        BatchOutcome::Taken
    }
}

pub(crate) fn compute_all(batch: &[Operation]) -> Result<Vec<OperationOutput>, Fault> {
    batch.iter().map(compute).collect()
}

/// The library checks its own RSA results.
pub(crate) fn compute(operation: &Operation) -> Result<OperationOutput, Fault> {
    match operation {
        Operation::Sign(request) => sign(request).map(OperationOutput::Signature),
        Operation::X25519 {
            own: Some(own),
            peer,
        } => agree(own, peer),
        Operation::X25519 { own: None, peer } => {
            let own = agreement::PrivateKey::generate(&X25519).map_err(|_| Fault::Failed)?;
            agree(&own, peer)
        }
        Operation::Encapsulate(key) => {
            let key = EncapsulationKey::new(&ML_KEM_768, &**key).ok();
            Ok(match key.and_then(|key| key.encapsulate().ok()) {
                Some((ciphertext, secret)) => {
                    OperationOutput::exchange(ciphertext.as_ref(), secret.as_ref())
                }
                None => OperationOutput::BadShare,
            })
        }
    }
}

/// The library refuses a point of low order, whose secret would be all zeros.
fn agree(own: &agreement::PrivateKey, peer: &[u8; 32]) -> Result<OperationOutput, Fault> {
    let public = own.compute_public_key().map_err(|_| Fault::Failed)?;
    let output = agreement::agree(own, UnparsedPublicKey::new(&X25519, peer), (), |secret| {
        Ok(OperationOutput::exchange(public.as_ref(), secret))
    });
    Ok(output.unwrap_or(OperationOutput::BadShare))
}

pub(crate) fn sign(request: &SignRequest) -> Result<Vec<u8>, Fault> {
    let SignRequest {
        key,
        scheme,
        message,
    } = request;
    if !key.algorithm().schemes().contains(scheme) {
        return Err(Fault::Failed);
    }
    let random = SystemRandom::new();
    let signature = match &key.secret {
        KeyMaterial::Rsa(key) => {
            let mut signature = vec![0; key.public_modulus_len()];
            let result = key.sign(encoding(*scheme)?, &random, message, &mut signature);
            result.map(|()| signature)
        }
        KeyMaterial::Ecdsa(key) => key.sign(&random, message).map(|s| s.as_ref().to_vec()),
        KeyMaterial::Ed25519(key) => key.try_sign(message).map(|s| s.as_ref().to_vec()),
        KeyMaterial::Token(_) => return Err(Fault::Failed),
    };
    signature.map_err(|_| Fault::Failed)
}

fn encoding(scheme: SigningScheme) -> Result<&'static dyn RsaEncoding, Fault> {
    Ok(match scheme {
        SigningScheme::RsaPss(HashAlgorithm::Sha256) => &library::RSA_PSS_SHA256,
        SigningScheme::RsaPss(HashAlgorithm::Sha384) => &library::RSA_PSS_SHA384,
        SigningScheme::RsaPss(HashAlgorithm::Sha512) => &library::RSA_PSS_SHA512,
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha256) => &library::RSA_PKCS1_SHA256,
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha384) => &library::RSA_PKCS1_SHA384,
        SigningScheme::RsaPkcs1(HashAlgorithm::Sha512) => &library::RSA_PKCS1_SHA512,
        _ => return Err(Fault::Failed),
    })
}
