//! The `scalar` provider: aws-lc-rs, which serves every key in memory, on every CPU. It is the last
//! in line, and takes whatever the others leave or give back.

use crate::batch::{Batch, Job};
use crate::key::Secret;
use crate::operation::{Operation, Output};
use crate::provider::{Outcome, Provider};
use crate::scheduler::Batching;
use crate::{Fault, Hash, PrivateKey, ProviderId, Request, Scheme};
use aws_lc_rs::agreement::{self, UnparsedPublicKey, X25519};
use aws_lc_rs::kem::{EncapsulationKey, ML_KEM_768};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self as library, RsaEncoding};
use std::time::Instant;

pub(crate) struct Scalar;

impl Provider for Scalar {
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

    fn run(&self, batch: Batch) -> Outcome {
        let started = Instant::now();
        match batch.operations().iter().map(compute).collect() {
            Ok(outputs) => batch.deliver(outputs, started),
            Err(_) => batch.count_fault(),
        }
        Outcome::Taken
    }
}

/// The library checks its own RSA results.
pub(crate) fn compute(operation: &Operation) -> Result<Output, Fault> {
    match operation {
        Operation::Sign(request) => sign(request).map(Output::Signature),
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
                    Output::exchange(ciphertext.as_ref(), secret.as_ref())
                }
                None => Output::BadShare,
            })
        }
    }
}

/// The library refuses a point of low order, whose secret would be all zeros.
fn agree(own: &agreement::PrivateKey, peer: &[u8; 32]) -> Result<Output, Fault> {
    let public = own.compute_public_key().map_err(|_| Fault::Failed)?;
    let output = agreement::agree(own, UnparsedPublicKey::new(&X25519, peer), (), |secret| {
        Ok(Output::exchange(public.as_ref(), secret))
    });
    Ok(output.unwrap_or(Output::BadShare))
}

pub(crate) fn sign(request: &Request) -> Result<Vec<u8>, Fault> {
    let Request {
        key,
        scheme,
        message,
    } = request;
    if !key.algorithm().schemes().contains(scheme) {
        return Err(Fault::Failed);
    }
    let random = SystemRandom::new();
    let signature = match &key.secret {
        Secret::Rsa(key) => {
            let mut signature = vec![0; key.public_modulus_len()];
            let result = key.sign(encoding(*scheme)?, &random, message, &mut signature);
            result.map(|()| signature)
        }
        Secret::Ecdsa(key) => key.sign(&random, message).map(|s| s.as_ref().to_vec()),
        Secret::Ed25519(key) => key.try_sign(message).map(|s| s.as_ref().to_vec()),
        Secret::Token(_) => return Err(Fault::Failed),
    };
    signature.map_err(|_| Fault::Failed)
}

fn encoding(scheme: Scheme) -> Result<&'static dyn RsaEncoding, Fault> {
    Ok(match scheme {
        Scheme::RsaPss(Hash::Sha256) => &library::RSA_PSS_SHA256,
        Scheme::RsaPss(Hash::Sha384) => &library::RSA_PSS_SHA384,
        Scheme::RsaPss(Hash::Sha512) => &library::RSA_PSS_SHA512,
        Scheme::RsaPkcs1(Hash::Sha256) => &library::RSA_PKCS1_SHA256,
        Scheme::RsaPkcs1(Hash::Sha384) => &library::RSA_PKCS1_SHA384,
        Scheme::RsaPkcs1(Hash::Sha512) => &library::RSA_PKCS1_SHA512,
        _ => return Err(Fault::Failed),
    })
}
