//! Tells DER objects apart, and from text.

use crate::asn1::{
    BIT_STRING, ENUMERATED, EXPLICIT_0, GENERALIZED_TIME, INTEGER, OCTET_STRING, OID, SEQUENCE,
    Tlv, UTC_TIME,
};
use crate::error::{KEY, Problem};
use crate::key::ParsedKey;

pub enum DerFormat {
    Certificate,
    PlainKey(fn(Tlv) -> Result<ParsedKey, Problem>),
    EncryptedKey,
    Bundle,
    Archive,
    Other(Problem),
}

/// Every format is a SEQUENCE, and the tags of its fields tell them apart.
pub fn der_format(element: Tlv) -> Option<DerFormat> {
    let tags = |element: Tlv| -> Option<Vec<u8>> {
        Some(element.children()?.iter().map(|child| child.tag).collect())
    };
    if element.tag != SEQUENCE {
        return None;
    }
    let other = |what| DerFormat::Other(Problem::Other(what));
    Some(match *tags(element)? {
        [SEQUENCE, SEQUENCE, BIT_STRING] => match *tags(element.inner()?)? {
            [INTEGER, SEQUENCE, SEQUENCE] | [INTEGER, SEQUENCE, SEQUENCE, EXPLICIT_0] => {
                DerFormat::Other(Problem::SigningRequest)
            }
            [INTEGER, SEQUENCE, SEQUENCE, UTC_TIME | GENERALIZED_TIME, ..]
            | [SEQUENCE, SEQUENCE, UTC_TIME | GENERALIZED_TIME, ..] => other("a revocation list"),
            _ => DerFormat::Certificate,
        },
        [INTEGER, SEQUENCE, OCTET_STRING, ..] => DerFormat::PlainKey(ParsedKey::from_pkcs8),
        [INTEGER, OCTET_STRING, ..] => DerFormat::PlainKey(ParsedKey::from_sec1),
        [INTEGER, INTEGER, INTEGER, INTEGER, INTEGER, INTEGER] => {
            DerFormat::PlainKey(|_| Err(Problem::KeyType("DSA".into())))
        }
        [INTEGER, INTEGER, INTEGER, INTEGER, ..] => DerFormat::PlainKey(ParsedKey::from_pkcs1),
        [SEQUENCE, OCTET_STRING] => DerFormat::EncryptedKey,
        [OID, EXPLICIT_0] => DerFormat::Bundle,
        [INTEGER, SEQUENCE] | [INTEGER, SEQUENCE, SEQUENCE] => DerFormat::Archive,
        [SEQUENCE, BIT_STRING] => DerFormat::Other(Problem::PublicKey),
        [INTEGER, INTEGER] | [INTEGER, INTEGER, INTEGER] => other("a public key or key parameters"),
        [ENUMERATED, ..] => other("an OCSP response"),
        _ => return None,
    })
}

/// A wrong password gives valid padding once in 256 tries, but never the shape of a key.
pub fn is_plain_key(der: &[u8]) -> bool {
    matches!(
        Tlv::first(der).and_then(der_format),
        Some(DerFormat::PlainKey(_))
    )
}

pub fn plain_key(der: &[u8]) -> Result<ParsedKey, Problem> {
    let element = Tlv::first(der).ok_or(Problem::Damaged(KEY))?;
    match der_format(element) {
        Some(DerFormat::PlainKey(parse)) => parse(element),
        _ => Err(Problem::Damaged(KEY)),
    }
}

/// A SEQUENCE with a long length, or a short key. No text starts like either.
pub fn starts_like_der(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [SEQUENCE, 0x80..=0x83, ..] | [SEQUENCE, _, INTEGER, 1, ..]
    )
}

/// Where a certificate, key or bundle in DER starts after the first byte of `bytes`.
pub fn der_after_text(bytes: &[u8]) -> Option<usize> {
    (1..bytes.len()).find(|&at| {
        let Some(
            [SEQUENCE, 0x82, _, _, value @ ..]
            | [SEQUENCE, 0x81, _, value @ ..]
            | [SEQUENCE, _, value @ ..],
        ) = bytes.get(at..)
        else {
            return false;
        };
        matches!(
            value,
            [SEQUENCE, 0x81 | 0x82, ..]
                | [SEQUENCE, _, OID, 9 | 10, ..]
                | [INTEGER, 1, 0..=3, INTEGER | OCTET_STRING | SEQUENCE, ..]
                | [OID, 9, 0x2a, ..]
        )
    })
}
