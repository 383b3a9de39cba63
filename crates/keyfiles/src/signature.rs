//! Checks a certificate's signature, to tell apart issuers that share a name.

use aws_lc_rs::signature::{self as lc, UnparsedPublicKey, VerificationAlgorithm};
use const_oid::db::rfc5912::{
    ECDSA_WITH_SHA_256, ECDSA_WITH_SHA_384, SHA_256_WITH_RSA_ENCRYPTION,
    SHA_384_WITH_RSA_ENCRYPTION, SHA_512_WITH_RSA_ENCRYPTION,
};
use const_oid::db::rfc8410::ID_ED_25519;

use crate::asn1::Element;
use crate::key::{Kind, PublicKey};

/// Whether `key` signed `certificate`, or `None` if the algorithm is not a common one.
pub fn verify(certificate: &[u8], key: &PublicKey) -> Option<bool> {
    let [signed, algorithm, signature] = *Element::first(certificate)?.children()? else {
        return None;
    };
    let algorithm: &dyn VerificationAlgorithm = match (algorithm.typed()?.0, key.kind) {
        (_, Kind::Unsupported(_)) => return None,
        // An issuer's key may be shorter than the ones that are served.
        (_, Kind::Rsa) if key.bytes.len() < 2048 / 8 => return None,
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
