//! The encodings around a signature: the number that RSA raises to the private exponent (RFC 8017,
//! section 9), and ECDSA's result.

use crate::{Fault, HashAlgorithm, SigningScheme};
use aws_lc_rs::digest::{Context, Digest, MAX_OUTPUT_LEN, digest};
use der::Encode;
use der::asn1::UintRef;

/// Turns ECDSA's two numbers, side by side, into the DER that TLS wants (RFC 8446, section 4.2.3).
pub(crate) fn ecdsa_der(raw: &[u8]) -> der::Result<Vec<u8>> {
    let (r, s) = raw.split_at(raw.len() / 2);
    [UintRef::new(r)?, UintRef::new(s)?].to_der()
}

/// Encodes `message` for a modulus of exactly `8 * len` bits, with `len` at least 256.
pub(crate) fn encode(scheme: SigningScheme, message: &[u8], len: usize) -> Result<Vec<u8>, Fault> {
    match scheme {
        SigningScheme::RsaPss(hash) => pss(hash, message, len),
        SigningScheme::RsaPkcs1(hash) => Ok(pkcs1(hash, message, len)),
        _ => Err(Fault::Failed),
    }
}

/// Section 9.1.1, with a salt as long as the digest, as TLS requires (RFC 8446, section 4.2.3).
fn pss(hash: HashAlgorithm, message: &[u8], len: usize) -> Result<Vec<u8>, Fault> {
    const TRAILER: u8 = 0xbc;
    let digest_len = hash.algorithm().output_len();
    let salt = &mut [0; MAX_OUTPUT_LEN][..digest_len];
    aws_lc_rs::rand::fill(salt).map_err(|_| Fault::Failed)?;
    let seed = hash_of(
        hash,
        &[&[0; 8], digest(hash.algorithm(), message).as_ref(), salt],
    );

    let mut block = Vec::with_capacity(len);
    block.resize(len - 2 * digest_len - 2, 0);
    block.push(1);
    block.extend_from_slice(salt);
    // MGF1 (appendix B.2.1).
    for (chunk, counter) in block.chunks_mut(digest_len).zip(0u32..) {
        let mask = hash_of(hash, &[seed.as_ref(), &counter.to_be_bytes()]);
        chunk
            .iter_mut()
            .zip(mask.as_ref())
            .for_each(|(byte, mask)| *byte ^= mask);
    }
    // One bit shorter than the modulus, and so below it.
    block[0] &= 0x7f;
    block.extend_from_slice(seed.as_ref());
    block.push(TRAILER);
    Ok(block)
}

/// Section 9.2.
fn pkcs1(hash: HashAlgorithm, message: &[u8], len: usize) -> Vec<u8> {
    let digest_info = digest_info(hash, message);
    let filler = vec![0xff; len - 3 - digest_info.len()];
    [&[0, 1][..], &filler, &[0], &digest_info].concat()
}

/// The digest of `message`, with the name of its hash function (section 9.2, step 2).
pub(crate) fn digest_info(hash: HashAlgorithm, message: &[u8]) -> Vec<u8> {
    /// The OID 2.16.840.1.101.3.4.2, which each SHA-2 function extends by one number.
    const SHA2_OID: [u8; 8] = [0x60, 0x86, 0x48, 0x01, 0x65, 0x03, 0x04, 0x02];
    let (oid_end, digest_len) = match hash {
        HashAlgorithm::Sha256 => (1, 32),
        HashAlgorithm::Sha384 => (2, 48),
        HashAlgorithm::Sha512 => (3, 64),
    };
    // DER for SEQUENCE { SEQUENCE { OID, NULL }, OCTET STRING }.
    [
        &[0x30, 17 + digest_len, 0x30, 13, 0x06, 9][..],
        &SHA2_OID,
        &[oid_end, 0x05, 0, 0x04, digest_len],
        digest(hash.algorithm(), message).as_ref(),
    ]
    .concat()
}

fn hash_of(hash: HashAlgorithm, parts: &[&[u8]]) -> Digest {
    let mut context = Context::new(hash.algorithm());
    parts.iter().for_each(|part| context.update(part));
    context.finish()
}
