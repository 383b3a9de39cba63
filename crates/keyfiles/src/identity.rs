//! Says whose a certificate is, in the words that a backend is given.

use std::fmt::Write;
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use base64ct::{Base64, Encoding};
use const_oid::ObjectIdentifier;
use const_oid::db::rfc4519::COMMON_NAME;
use encoding_rs::UTF_16BE;

use crate::asn1::{BMP_STRING, Tlv};
use crate::certificate::{TbsFields, time};

/// The attributes that have a name, as OpenSSL writes it.
const NAMES: [(ObjectIdentifier, &str); 17] = {
    const fn oid(text: &str) -> ObjectIdentifier {
        ObjectIdentifier::new_unwrap(text)
    }
    [
        (COMMON_NAME, "CN"),
        (oid("2.5.4.4"), "SN"),
        (oid("2.5.4.5"), "serialNumber"),
        (oid("2.5.4.6"), "C"),
        (oid("2.5.4.7"), "L"),
        (oid("2.5.4.8"), "ST"),
        (oid("2.5.4.9"), "street"),
        (oid("2.5.4.10"), "O"),
        (oid("2.5.4.11"), "OU"),
        (oid("2.5.4.12"), "title"),
        (oid("2.5.4.17"), "postalCode"),
        (oid("2.5.4.42"), "GN"),
        (oid("2.5.4.46"), "dnQualifier"),
        (oid("2.5.4.97"), "organizationIdentifier"),
        (oid("0.9.2342.19200300.100.1.1"), "UID"),
        (oid("0.9.2342.19200300.100.1.25"), "DC"),
        (oid("1.2.840.113549.1.9.1"), "emailAddress"),
    ]
};

/// Whose a client certificate is.
pub struct ClientIdentity {
    /// As RFC 4514 writes a name, in printable ASCII. It may be empty.
    pub subject: String,
    /// In the same form.
    pub issuer: String,
    /// The subject's last common name, unless it holds a control character.
    pub common_name: Option<String>,
    /// The certificate's SHA-256, in lower-case hex.
    pub fingerprint: String,
    /// The certificate in base64.
    pub encoded: String,
    /// When the certificate expires.
    pub not_after: SystemTime,
}

impl ClientIdentity {
    /// Reads a certificate in DER.
    pub fn of(certificate: &[u8]) -> Option<Self> {
        let parts = TbsFields::of(certificate)?;
        let sets = parts.subject.children()?;
        let attributes = sets.into_iter().flat_map(Tlv::children).flatten();
        let common_name = (attributes.flat_map(Tlv::typed))
            .rfind(|(kind, _)| *kind == COMMON_NAME)
            .and_then(|(_, value)| string(value?));
        let hash = digest(&SHA256, certificate);
        let mut encoded = vec![0; Base64::encoded_len(certificate)];
        Some(Self {
            fingerprint: hash
                .as_ref()
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect(),
            encoded: Base64::encode(certificate, &mut encoded).ok()?.into(),
            not_after: time(*parts.validity.children()?.last()?)?,
            subject: distinguished(parts.subject)?,
            issuer: distinguished(parts.issuer)?,
            common_name: common_name.filter(|name| !name.contains(char::is_control)),
        })
    }
}

/// Sections 2.1 to 2.3.
fn distinguished(name: Tlv) -> Option<String> {
    let mut sets = Vec::new();
    for set in name.children()?.into_iter().rev() {
        let attributes = set.children()?.into_iter().rev().map(attribute);
        sets.push(attributes.collect::<Option<Vec<_>>>()?.join("+"));
    }
    Some(sets.join(","))
}

fn attribute(attribute: Tlv) -> Option<String> {
    let (kind, value) = attribute.typed()?;
    let name = NAMES.iter().find(|(known, _)| *known == kind);
    if let (Some((_, name)), Some(text)) = (name, string(value?)) {
        return Some(format!("{name}={}", escape(&text)));
    }
    let hex: String = value?
        .raw
        .iter()
        .map(|byte| format!("{byte:02X}"))
        .collect();
    Some(format!("{kind}=#{hex}"))
}

fn string(value: Tlv) -> Option<String> {
    const UTF8_STRING: u8 = 0x0c;
    const NUMERIC_STRING: u8 = 0x12;
    const TELETEX_STRING: u8 = 0x14;
    const IA5_STRING: u8 = 0x16;
    match value.tag {
        UTF8_STRING => String::from_utf8(value.value.to_vec()).ok(),
        // PrintableString lies between these two.
        NUMERIC_STRING..=TELETEX_STRING | IA5_STRING => {
            Some(value.value.iter().map(|&byte| char::from(byte)).collect())
        }
        BMP_STRING => UTF_16BE
            .decode_without_bom_handling_and_without_replacement(value.value)
            .map(Into::into),
        _ => None,
    }
}

/// Section 2.4. A blank at the end is in hex, as a header would lose it.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for (position, byte) in text.bytes().enumerate() {
        let is_last = position + 1 == text.len();
        if !(b' '..=b'~').contains(&byte) || (byte == b' ' && is_last) {
            let _ = write!(escaped, "\\{byte:02X}");
            continue;
        }
        if b"\"+,;<>\\".contains(&byte) || (position == 0 && b" #".contains(&byte)) {
            escaped.push('\\');
        }
        escaped.push(byte.into());
    }
    escaped
}
