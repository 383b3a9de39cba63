//! Checks the signature of a certificate, a revocation list or an OCSP response, which start alike.

use aws_lc_rs::signature::{self as lc, RsaParameters, RsaPssSaltLength, VerificationAlgorithm};
use const_oid::ObjectIdentifier;
use const_oid::db::rfc5912::{
    ID_MGF_1, ID_RSASSA_PSS, ID_SHA_256, ID_SHA_384, ID_SHA_512, SHA_1_WITH_RSA_ENCRYPTION,
};
use der::Decode;
use rustls_pki_types::SignatureVerificationAlgorithm;

use crate::asn1::{EXPLICIT_0, Tlv};
use crate::key::{KeyKind, PublicKey};

const ECDSA_WITH_SHA_1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.4.1");

/// Whether `key` signed `object`. It is `None` if the algorithm or size is not a common one.
pub fn verify(object: &[u8], key: &PublicKey) -> Option<bool> {
    let [signed, algorithm, signature, ..] = *Tlv::first(object)?.children()? else {
        return None;
    };
    let (message, signature) = (signed.raw, signature.bits().unwrap_or_default());
    let pss;
    let own: &dyn VerificationAlgorithm = match (algorithm.typed()?, key.kind) {
        // The library refuses other sizes in the same way as a wrong signature.
        (_, KeyKind::Rsa | KeyKind::RSA_PSS) if !(2048..=8192).contains(&modulus_bits(key)?) => {
            return None;
        }
        (_, kind @ KeyKind::Unsupported(_))
            if ![KeyKind::P521, KeyKind::RSA_PSS].contains(&kind) =>
        {
            return None;
        }
        // RFC 4055, sections 3.1 and 1.2.
        ((ID_RSASSA_PSS, None), _) => return Some(false),
        ((ID_RSASSA_PSS, Some(parameters)), _) => {
            pss = pss_verifier(parameters)?;
            &pss
        }
        (_, KeyKind::RSA_PSS) => return Some(false),
        // webpki has no SHA-1, which OCSP responders and old authorities still use.
        ((SHA_1_WITH_RSA_ENCRYPTION, _), _) => &lc::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
        ((ECDSA_WITH_SHA_1, _), KeyKind::P384) => return None,
        ((ECDSA_WITH_SHA_1, _), KeyKind::P521) => &lc::ECDSA_P521_SHA1_ASN1,
        ((ECDSA_WITH_SHA_1, _), _) => &lc::ECDSA_P256_SHA1_ASN1,
        _ => {
            let mut known = known_to_webpki(algorithm).peekable();
            known.peek()?;
            return Some(
                known.any(|it| it.verify_signature(&key.bytes, message, signature).is_ok()),
            );
        }
    };
    Some(own.verify_sig(&key.bytes, message, signature).is_ok())
}

/// Whether the TLS library knows the algorithm that `object` is signed with.
pub fn suits_handshakes(object: &[u8]) -> bool {
    let algorithm = || known_to_webpki(*Tlv::first(object)?.children()?.get(1)?).next();
    algorithm().is_some()
}

fn known_to_webpki(
    algorithm: Tlv,
) -> impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm> {
    let all = webpki::ALL_VERIFICATION_ALGS.iter().copied();
    all.filter(move |it| *it.signature_alg_id() == *algorithm.value)
}

/// RSASSA-PSS-params (RFC 4055, section 3.1), with one SHA-2 for both the message and the mask.
/// webpki takes only a salt that is as long as the hash.
fn pss_verifier(parameters: Tlv) -> Option<RsaParameters> {
    const DEFAULT_SALT_LEN: u16 = 20;
    let fields = parameters.children()?;
    let field = |number: u8| {
        fields
            .iter()
            .find(|it| it.tag == EXPLICIT_0 + number)?
            .inner()
    };
    let (hash, (mask, mask_hash)) = (field(0)?.typed()?.0, field(1)?.typed()?);
    let usual = match hash {
        _ if mask != ID_MGF_1 || mask_hash?.typed()?.0 != hash || field(3).is_some() => {
            return None;
        }
        ID_SHA_256 => &lc::RSA_PSS_2048_8192_SHA256,
        ID_SHA_384 => &lc::RSA_PSS_2048_8192_SHA384,
        ID_SHA_512 => &lc::RSA_PSS_2048_8192_SHA512,
        _ => return None,
    };
    let salt_len = field(2).map_or(Ok(DEFAULT_SALT_LEN), |len| u16::from_der(len.raw));
    Some(usual.copy_with_pss_salt_length(RsaPssSaltLength::Custom(salt_len.ok()?)))
}

/// The size of an RSAPublicKey (RFC 8017 appendix A.1.1).
fn modulus_bits(key: &PublicKey) -> Option<usize> {
    Tlv::first(&key.bytes)?.inner()?.significant_bits()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::asn1::{INTEGER, SEQUENCE};

    #[test]
    fn a_signature_with_unused_bits_is_wrong() {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        let certificate = rcgen::CertificateParams::default().self_signed(&key);
        let mut der = certificate.unwrap().der().to_vec();
        let public = PublicKey::new(KeyKind::Ed25519, key.public_key_raw());
        assert_eq!(verify(&der, &public), Some(true));
        *der.iter_mut().nth_back(64).unwrap() = 1;
        assert_eq!(verify(&der, &public), Some(false));
    }

    #[test]
    fn an_rsa_key_that_the_library_refuses_gives_no_verdict() {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
        let certificate = rcgen::CertificateParams::default().self_signed(&key);
        let certificate = certificate.unwrap();
        let long = |tag, value: &[u8]| {
            [&[tag, 0x82][..], &(value.len() as u16).to_be_bytes(), value].concat()
        };
        for (bits, expected) in [
            (1024, None),
            (2047, None),
            (2048, Some(false)),
            (8192, Some(false)),
            (8193, None),
        ] {
            let mut modulus = vec![0xff; bits / 8 + 1];
            modulus[0] = (1 << (bits % 8)) - 1;
            let fields = [long(INTEGER, &modulus), vec![INTEGER, 3, 1, 0, 1]].concat();
            let stranger = PublicKey::new(KeyKind::Rsa, &long(SEQUENCE, &fields));
            assert_eq!(verify(certificate.der(), &stranger), expected, "{bits}");
        }
    }
}
