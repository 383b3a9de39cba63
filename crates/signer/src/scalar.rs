//! The `scalar` provider: aws-lc-rs, which serves every key in memory, on every CPU.

use crate::key::Secret;
use crate::provider::{Provider, Unchecked};
use crate::{Fault, Hash, Request, Scheme};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self as library, RsaEncoding};

pub(crate) struct Scalar;

impl Provider for Scalar {
    fn sign(&mut self, batch: &[Request]) -> Result<Unchecked, Fault> {
        let signatures: Result<_, _> = batch.iter().map(sign).collect();
        signatures.map(Unchecked::new)
    }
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
