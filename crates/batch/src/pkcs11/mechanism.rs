//! Translates between the schemes of TLS and the mechanisms of PKCS#11.
//!
//! Messages are hashed here, since the mechanisms that take a digest are those most tokens have.

use super::Error;
use crate::{Algorithm, HashAlgorithm, SigningScheme, padding};
use aws_lc_rs::digest::digest;
use cryptoki::mechanism::rsa::{PkcsMgfType, PkcsPssParams};
use cryptoki::mechanism::{Mechanism, MechanismType};

pub(super) const UNSUPPORTED: &str = "only RSA (2048 to 8192 bits), ECDSA P-256 and ECDSA P-384 \
                                      keys can sign in a token";

/// The mechanism, and what to give it.
pub(super) fn prepare(
    scheme: SigningScheme,
    message: &[u8],
) -> Result<(Mechanism<'static>, Vec<u8>), Error> {
    let hashed = |hash: HashAlgorithm| digest(hash.algorithm(), message).as_ref().to_vec();
    Ok(match scheme {
        SigningScheme::RsaPss(hash) => (Mechanism::RsaPkcsPss(pss(hash)), hashed(hash)),
        SigningScheme::RsaPkcs1(hash) => (Mechanism::RsaPkcs, padding::digest_info(hash, message)),
        SigningScheme::EcdsaP256 => (Mechanism::Ecdsa, hashed(HashAlgorithm::Sha256)),
        SigningScheme::EcdsaP384 => (Mechanism::Ecdsa, hashed(HashAlgorithm::Sha384)),
        SigningScheme::Ed25519 => return Err(Error::new(UNSUPPORTED)),
    })
}

/// A token returns ECDSA's two numbers side by side.
pub(super) fn finish(scheme: SigningScheme, raw: Vec<u8>) -> Result<Vec<u8>, Error> {
    if !matches!(scheme, SigningScheme::EcdsaP256 | SigningScheme::EcdsaP384) {
        return Ok(raw);
    }
    padding::ecdsa_der(&raw).map_err(|_| Error::new("the token's signature is malformed"))
}

/// What a token with these mechanisms can sign, if it has the keys.
pub(super) fn algorithms(mechanisms: &[MechanismType]) -> Vec<Algorithm> {
    let has = |mechanism| mechanisms.contains(&mechanism);
    let is_served = |algorithm: &Algorithm| match algorithm.is_rsa() {
        true => has(MechanismType::RSA_PKCS_PSS) || has(MechanismType::RSA_PKCS),
        false => has(MechanismType::ECDSA),
    };
    let all = crate::ProviderId::Pkcs11.algorithms();
    all.iter().copied().filter(is_served).collect()
}

/// The salt is as long as the digest (RFC 8446, section 4.2.3).
fn pss(hash: HashAlgorithm) -> PkcsPssParams {
    let (hash_alg, mgf, salt_len) = match hash {
        HashAlgorithm::Sha256 => (MechanismType::SHA256, PkcsMgfType::MGF1_SHA256, 32),
        HashAlgorithm::Sha384 => (MechanismType::SHA384, PkcsMgfType::MGF1_SHA384, 48),
        HashAlgorithm::Sha512 => (MechanismType::SHA512, PkcsMgfType::MGF1_SHA512, 64),
    };
    PkcsPssParams {
        hash_alg,
        mgf,
        s_len: salt_len.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ecdsa_numbers_lose_leading_zeros_and_stay_positive() {
        let raw = vec![0, 0, 0x7f, 0x80, 0, 1];
        let der = [0x30, 9, 2, 1, 0x7f, 2, 4, 0, 0x80, 0, 1];
        assert_eq!(finish(SigningScheme::EcdsaP256, raw).unwrap(), der);
    }
}
