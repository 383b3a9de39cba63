//! Checks the signature of a certificate, a revocation list or an OCSP response, which start alike.

use aws_lc_rs::signature::{self as lc, RsaParameters, RsaPssSaltLength, VerificationAlgorithm};
use const_oid::ObjectIdentifier;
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
        ((ID_RSASSA_PSS, parameters), _) => {
            pss = Pss::parse(parameters?)?.verifier();
            &pss
        }
        ((scheme, _), kind) => verifier(scheme, kind)?,
    };
    let verdict = algorithm.verify_sig(&key.bytes, signed.raw, signature.bits()?);
    Some(verdict.is_ok())
}

/// What `object` is signed with, if the TLS library is known to refuse that.
pub fn refused_in_handshakes(object: &[u8]) -> Option<&'static str> {
    let is_usual = |pss: Pss| pss.salt_len == pss.hash_len;
    match Element::first(object)?.children()?.get(1)?.typed()? {
        (SHA_1_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_1, _) => Some("SHA-1"),
        (ID_RSASSA_PSS, parameters) if !parameters.and_then(Pss::parse).is_some_and(is_usual) => {
            Some("RSA-PSS other than with SHA-2 and a salt of the hash's length")
        }
        _ => None,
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
    hash_len: u16,
    salt_len: u16,
}

impl Pss {
    fn parse(parameters: Element) -> Option<Self> {
        const DEFAULT_SALT_LEN: u16 = 20;
        let fields = parameters.children()?;
        let field = |number: u8| {
            let found = fields.iter().find(|field| field.tag == EXPLICIT_0 + number);
            found?.inner()
        };
        let (hash, _) = field(0)?.typed()?;
        let (mask, mask_hash) = field(1)?.typed()?;
        let (usual, hash_len) = match hash {
            _ if mask != ID_MGF_1 || mask_hash?.typed()?.0 != hash => return None,
            ID_SHA_256 => (&lc::RSA_PSS_2048_8192_SHA256, 32),
            ID_SHA_384 => (&lc::RSA_PSS_2048_8192_SHA384, 48),
            ID_SHA_512 => (&lc::RSA_PSS_2048_8192_SHA512, 64),
            _ => return None,
        };
        let salt_len = field(2).map_or(Ok(DEFAULT_SALT_LEN), |len| u16::from_der(len.raw));
        Some(Self {
            usual,
            hash_len,
            salt_len: salt_len.ok()?,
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
