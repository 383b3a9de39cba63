//! Checks a certificate's signature, to tell apart issuers that share a name.

use aws_lc_rs::signature::{self as lc, UnparsedPublicKey, VerificationAlgorithm};
use const_oid::db::rfc5912::{
    ECDSA_WITH_SHA_256, ECDSA_WITH_SHA_384, SHA_256_WITH_RSA_ENCRYPTION,
    SHA_384_WITH_RSA_ENCRYPTION, SHA_512_WITH_RSA_ENCRYPTION,
};
use const_oid::db::rfc8410::ID_ED_25519;

use crate::asn1::Element;
use crate::key::{Kind, PublicKey};

/// Whether `key` signed `certificate`, or a revocation list or OCSP response, which start alike.
/// It is `None` if the algorithm or size is not a common one.
pub fn verify(certificate: &[u8], key: &PublicKey) -> Option<bool> {
    let [signed, algorithm, signature, ..] = *Element::first(certificate)?.children()? else {
        return None;
    };
    let algorithm: &dyn VerificationAlgorithm = match (algorithm.typed()?.0, key.kind) {
        (_, Kind::Unsupported(_)) => return None,
        // The library refuses other sizes in the same way as a wrong signature.
        (_, Kind::Rsa) if !(2048..=8192).contains(&modulus_bits(key)?) => return None,
        (SHA_256_WITH_RSA_ENCRYPTION, _) => &lc::RSA_PKCS1_2048_8192_SHA256,
        (SHA_384_WITH_RSA_ENCRYPTION, _) => &lc::RSA_PKCS1_2048_8192_SHA384,
        (SHA_512_WITH_RSA_ENCRYPTION, _) => &lc::RSA_PKCS1_2048_8192_SHA512,
        (ECDSA_WITH_SHA_256, Kind::P384) => &lc::ECDSA_P384_SHA256_ASN1,
        (ECDSA_WITH_SHA_256, _) => &lc::ECDSA_P256_SHA256_ASN1,
        (ECDSA_WITH_SHA_384, Kind::P384) => &lc::ECDSA_P384_SHA384_ASN1,
        (ECDSA_WITH_SHA_384, _) => &lc::ECDSA_P256_SHA384_ASN1,
        (ID_ED_25519, _) => &lc::ED25519,
        _ => return None,
    };
    let key = UnparsedPublicKey::new(algorithm, &key.bytes);
    Some(key.verify(signed.raw, signature.bits()?).is_ok())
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
