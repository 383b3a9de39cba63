//! Checks the signature of a certificate, a revocation list or an OCSP response, which start alike.

use aws_lc_rs::signature::{self as lc, RsaParameters, RsaPssSaltLength, VerificationAlgorithm};
use const_oid::ObjectIdentifier;
use const_oid::db::fips204::{ID_ML_DSA_44, ID_ML_DSA_65, ID_ML_DSA_87};
use const_oid::db::rfc5912::{
    ECDSA_WITH_SHA_256, ECDSA_WITH_SHA_384, ECDSA_WITH_SHA_512, ID_MGF_1, ID_RSASSA_PSS,
    ID_SHA_256, ID_SHA_384, ID_SHA_512, SHA_1_WITH_RSA_ENCRYPTION, SHA_256_WITH_RSA_ENCRYPTION,
    SHA_384_WITH_RSA_ENCRYPTION, SHA_512_WITH_RSA_ENCRYPTION,
};
use const_oid::db::rfc8410::ID_ED_25519;
use der::Decode;

use crate::asn1::{EXPLICIT_0, Element};
use crate::key::{Kind, PublicKey};

const ECDSA_WITH_SHA_1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.4.1");

/// Whether `key` signed `object`. It is `None` if the algorithm or size is not a common one.
pub fn verify(object: &[u8], key: &PublicKey) -> Option<bool> {
    let [signed, algorithm, signature, ..] = *Element::first(object)?.children()? else {
        return None;
    };
    let pss;
    let algorithm: &dyn VerificationAlgorithm = match (algorithm.typed()?, key.kind) {
        // The library refuses other sizes in the same way as a wrong signature.
        (_, Kind::Rsa | Kind::RSA_PSS) if !(2048..=8192).contains(&modulus_bits(key)?) => {
            return None;
        }
        (_, kind @ Kind::Unsupported(_)) if ![Kind::P521, Kind::RSA_PSS].contains(&kind) => {
            return None;
        }
        // RFC 4055, sections 3.1 and 1.2.
        ((ID_RSASSA_PSS, None), _) => return Some(false),
        ((ID_RSASSA_PSS, Some(parameters)), _) => {
            pss = Pss::parse(parameters)?.verifier();
            &pss
        }
        (_, Kind::RSA_PSS) => return Some(false),
        ((scheme, _), kind) => verifier(scheme, kind)?,
    };
    let is_right = |bits| algorithm.verify_sig(&key.bytes, signed.raw, bits).is_ok();
    Some(signature.bits().is_some_and(is_right))
}

/// Whether the TLS library knows the algorithm that `object` is signed with.
pub fn suits_handshakes(object: &[u8]) -> bool {
    let algorithm = || Element::first(object)?.children()?.get(1)?.typed();
    match algorithm() {
        Some((ID_RSASSA_PSS, Some(parameters))) => {
            Pss::parse(parameters).is_some_and(|pss| pss.suits_handshakes)
        }
        None | Some((SHA_1_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_1, _)) => false,
        Some((ID_ML_DSA_44 | ID_ML_DSA_65 | ID_ML_DSA_87, _)) => true,
        Some((scheme, _)) => verifier(scheme, Kind::P256).is_some(),
    }
}

fn verifier(scheme: ObjectIdentifier, key: Kind) -> Option<&'static dyn VerificationAlgorithm> {
    Some(match (scheme, key) {
        (SHA_1_WITH_RSA_ENCRYPTION, _) => &lc::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
        (SHA_256_WITH_RSA_ENCRYPTION, _) => &lc::RSA_PKCS1_2048_8192_SHA256,
        (SHA_384_WITH_RSA_ENCRYPTION, _) => &lc::RSA_PKCS1_2048_8192_SHA384,
        (SHA_512_WITH_RSA_ENCRYPTION, _) => &lc::RSA_PKCS1_2048_8192_SHA512,
        (ECDSA_WITH_SHA_1, Kind::P384) => return None,
        (ECDSA_WITH_SHA_256, Kind::P384) => &lc::ECDSA_P384_SHA256_ASN1,
        (ECDSA_WITH_SHA_384, Kind::P384) => &lc::ECDSA_P384_SHA384_ASN1,
        (ECDSA_WITH_SHA_512, Kind::P384) => &lc::ECDSA_P384_SHA512_ASN1,
        (ECDSA_WITH_SHA_1, Kind::P521) => &lc::ECDSA_P521_SHA1_ASN1,
        (ECDSA_WITH_SHA_256, Kind::P521) => &lc::ECDSA_P521_SHA256_ASN1,
        (ECDSA_WITH_SHA_384, Kind::P521) => &lc::ECDSA_P521_SHA384_ASN1,
        (ECDSA_WITH_SHA_512, Kind::P521) => &lc::ECDSA_P521_SHA512_ASN1,
        (ECDSA_WITH_SHA_1, _) => &lc::ECDSA_P256_SHA1_ASN1,
        (ECDSA_WITH_SHA_256, _) => &lc::ECDSA_P256_SHA256_ASN1,
        (ECDSA_WITH_SHA_384, _) => &lc::ECDSA_P256_SHA384_ASN1,
        (ECDSA_WITH_SHA_512, _) => &lc::ECDSA_P256_SHA512_ASN1,
        (ID_ED_25519, _) => &lc::ED25519,
        _ => return None,
    })
}

/// RSASSA-PSS-params (RFC 4055, section 3.1), with one SHA-2 for both the message and the mask.
struct Pss {
    usual: &'static RsaParameters,
    salt_len: u16,
    /// The TLS library takes one spelling only, in which the salt is as long as the hash.
    suits_handshakes: bool,
}

impl Pss {
    fn parse(parameters: Element) -> Option<Self> {
        const DEFAULT_SALT_LEN: u16 = 20;
        let fields = parameters.children()?;
        let field = |number: u8| {
            let found = fields.iter().find(|field| field.tag == EXPLICIT_0 + number);
            found?.inner()
        };
        let (hash, hash_null) = field(0)?.typed()?;
        let (mask, mask_hash) = field(1)?.typed()?;
        let (mask_hash, mask_null) = mask_hash?.typed()?;
        let (usual, hash_len) = match hash {
            _ if mask != ID_MGF_1 || mask_hash != hash || field(3).is_some() => return None,
            ID_SHA_256 => (&lc::RSA_PSS_2048_8192_SHA256, 32),
            ID_SHA_384 => (&lc::RSA_PSS_2048_8192_SHA384, 48),
            ID_SHA_512 => (&lc::RSA_PSS_2048_8192_SHA512, 64),
            _ => return None,
        };
        let salt_len = field(2).map_or(Ok(DEFAULT_SALT_LEN), |len| u16::from_der(len.raw));
        let salt_len = salt_len.ok()?;
        Some(Self {
            usual,
            salt_len,
            suits_handshakes: salt_len == hash_len && hash_null.and(mask_null).is_some(),
        })
    }

    fn verifier(&self) -> RsaParameters {
        let salt_len = RsaPssSaltLength::Custom(self.salt_len);
        self.usual.copy_with_pss_salt_length(salt_len)
    }
}

/// The size of an RSAPublicKey (RFC 8017 appendix A.1.1).
fn modulus_bits(key: &PublicKey) -> Option<usize> {
    Element::first(&key.bytes)?.inner()?.significant_bits()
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
        let public = PublicKey::new(Kind::Ed25519, key.public_key_raw());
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
            let stranger = PublicKey::new(Kind::Rsa, &long(SEQUENCE, &fields));
            assert_eq!(verify(certificate.der(), &stranger), expected, "{bits}");
        }
    }
}
