//! The few fields of an X.509 certificate (RFC 5280 section 4.1) that a server needs.
//!
//! Judging a certificate is the client's job, so oddities in other fields are let through.
//! `x509-cert` reads the extensions. Given a whole certificate, it would refuse a date before 1970,
//! which Go writes where none is set, a UniversalString, or an OID that is a UUID.

use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

use const_oid::db::rfc4519::COMMON_NAME;
use const_oid::db::rfc5280::{
    ID_AD_CA_ISSUERS, ID_CE_AUTHORITY_KEY_IDENTIFIER, ID_CE_BASIC_CONSTRAINTS, ID_CE_EXT_KEY_USAGE,
    ID_CE_SUBJECT_ALT_NAME, ID_CE_SUBJECT_KEY_IDENTIFIER, ID_KP_OCSP_SIGNING,
    ID_PE_AUTHORITY_INFO_ACCESS,
};
use der::{DateTime, Decode};
use encoding_rs::{UTF_8, UTF_16BE};
use x509_cert::ext::pkix::name::GeneralName::{self, DnsName, IpAddress};
use x509_cert::ext::pkix::{
    AuthorityInfoAccessSyntax, AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage,
};

use crate::asn1::{BMP_STRING, EXPLICIT_0, EXPLICIT_3, Tlv, UTC_TIME};
use crate::key::{KeyKind, PublicKey};
use crate::signature;

pub struct X509 {
    pub der: Vec<u8>,
    pub subject: DistinguishedName,
    pub issuer: DistinguishedName,
    pub public: PublicKey,
    pub not_before: SystemTime,
    pub not_after: SystemTime,
    pub extensions: Extensions,
}

#[derive(Default)]
pub struct Extensions {
    pub dns_names: Vec<String>,
    pub addresses: Vec<Vec<u8>>,
    /// `None` without basic constraints, as in every version 1 certificate.
    pub is_authority: Option<bool>,
    pub key_id: Option<Box<[u8]>>,
    pub issuer_key_id: Option<Box<[u8]>>,
    /// Public authorities say where their intermediate can be fetched.
    pub links_to_issuer: bool,
    /// Its issuer lets it sign OCSP responses.
    pub signs_ocsp: bool,
}

/// A distinguished name, equal across letter case and string types (RFC 5280 section 7.1).
#[derive(PartialEq, Eq, Hash)]
pub struct DistinguishedName(Vec<(Vec<u8>, String)>);

/// The fields of a certificate as they are encoded.
pub struct TbsFields<'a> {
    pub serial: Tlv<'a>,
    pub issuer: Tlv<'a>,
    pub validity: Tlv<'a>,
    pub subject: Tlv<'a>,
    key: Tlv<'a>,
    extensions: Option<Tlv<'a>>,
}

impl<'a> TbsFields<'a> {
    pub fn of(der: &'a [u8]) -> Option<Self> {
        let fields = Tlv::first(der)?.inner()?.children()?;
        let has_version = fields.first()?.tag == EXPLICIT_0;
        let [serial, _, issuer, validity, subject, key, ref optional @ ..] =
            *fields.get(has_version.into()..)?
        else {
            return None;
        };
        Some(Self {
            serial,
            issuer,
            validity,
            subject,
            key,
            extensions: optional
                .iter()
                .find(|field| field.tag == EXPLICIT_3)
                .copied(),
        })
    }
}

impl X509 {
    pub fn parse(der: &[u8]) -> Option<Self> {
        let certificate = Tlv::first(der)?;
        let parts = TbsFields::of(der)?;
        let ([not_before, not_after], [algorithm, public]) =
            (pair(parts.validity)?, pair(parts.key)?);
        let mut extensions = Extensions::default();
        if let Some(list) = parts.extensions {
            for extension in list.inner()?.children()? {
                // An extension that cannot be read counts as absent.
                extensions.add(extension);
            }
        }
        Some(Self {
            der: certificate.raw.to_vec(),
            subject: DistinguishedName::parse(parts.subject)?,
            issuer: DistinguishedName::parse(parts.issuer)?,
            public: PublicKey::new(KeyKind::of(algorithm), public.value.get(1..)?),
            not_before: time(not_before)?,
            not_after: time(not_after)?,
            extensions,
        })
    }

    pub fn parts(&self) -> Option<TbsFields<'_>> {
        TbsFields::of(&self.der)
    }

    /// Its `subjectPublicKey`, with no point compressed.
    pub fn key_bits(&self) -> &[u8] {
        let bits = || pair(self.parts()?.key)?[1].bits();
        bits().unwrap_or_default()
    }

    /// The DNS names, or else the common name.
    pub fn names(&self) -> Vec<String> {
        match self.extensions.dns_names.as_slice() {
            [] => self
                .subject
                .common_name()
                .map(String::from)
                .into_iter()
                .collect(),
            names => names.to_vec(),
        }
    }

    /// What a message calls this certificate.
    pub fn title(&self) -> String {
        match self.names().first() {
            Some(name) => format!("certificate for {}", name.escape_debug()),
            None => "certificate".into(),
        }
    }

    pub fn is_valid_at(&self, now: SystemTime) -> bool {
        (self.not_before..=self.not_after).contains(&now)
    }

    pub fn is_self_signed(&self) -> bool {
        self.subject == self.issuer && self.is_signed_by(self)
    }

    /// Whether `issuer`, whose name fits, also has the right key, as far as can be told.
    pub fn is_signed_by(&self, issuer: &Self) -> bool {
        match (&self.extensions.issuer_key_id, &issuer.extensions.key_id) {
            (Some(wanted), Some(id)) if wanted == id => true,
            (wanted, id) => signature::verify(&self.der, &issuer.public)
                .unwrap_or(wanted.is_none() || id.is_none()),
        }
    }
}

impl Extensions {
    fn add(&mut self, extension: Tlv) -> Option<()> {
        let fields = extension.children()?;
        let value = fields.last()?.value;
        match fields.first()?.oid()? {
            ID_CE_SUBJECT_ALT_NAME => {
                // One by one, so that an odd name does not cost the others.
                let (names, mut seen) = (Tlv::first(value)?.children()?, HashSet::new());
                for name in names {
                    match GeneralName::from_der(name.raw) {
                        Ok(DnsName(_)) if seen.insert(text(name)) => {
                            self.dns_names.push(text(name))
                        }
                        Ok(IpAddress(address)) => self.addresses.push(address.into_bytes().into()),
                        _ => {}
                    }
                }
            }
            ID_CE_BASIC_CONSTRAINTS => {
                self.is_authority = Some(BasicConstraints::from_der(value).is_ok_and(|it| it.ca));
            }
            ID_CE_SUBJECT_KEY_IDENTIFIER => self.key_id = Some(Tlv::first(value)?.value.into()),
            ID_CE_AUTHORITY_KEY_IDENTIFIER => {
                let id = AuthorityKeyIdentifier::from_der(value).ok()?.key_identifier;
                self.issuer_key_id = Some(id?.into_bytes());
            }
            ID_PE_AUTHORITY_INFO_ACCESS => {
                let links = AuthorityInfoAccessSyntax::from_der(value).ok()?.0;
                self.links_to_issuer = links.iter().any(|it| it.access_method == ID_AD_CA_ISSUERS);
            }
            ID_CE_EXT_KEY_USAGE => {
                let usages = ExtendedKeyUsage::from_der(value).ok()?.0;
                self.signs_ocsp = usages.contains(&ID_KP_OCSP_SIGNING);
            }
            _ => {}
        }
        Some(())
    }
}

impl DistinguishedName {
    pub fn parse(name: Tlv) -> Option<Self> {
        let mut attributes = Vec::new();
        for set in name.children()? {
            for attribute in set.children()? {
                let [kind, value] = pair(attribute)?;
                attributes.push((kind.value.to_vec(), text(value)));
            }
        }
        Some(Self(attributes))
    }

    pub fn common_name(&self) -> Option<&str> {
        let (_, name) = self
            .0
            .iter()
            .rfind(|(kind, _)| kind == COMMON_NAME.as_bytes())?;
        Some(name)
    }
}

fn pair(element: Tlv) -> Option<[Tlv; 2]> {
    element.children()?.try_into().ok()
}

/// A string of any type, in lower case and with single blanks.
fn text(string: Tlv) -> String {
    let encoding = if string.tag == BMP_STRING {
        UTF_16BE
    } else {
        UTF_8
    };
    let (text, _) = encoding.decode_without_bom_handling(string.value);
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase()
}

/// Reads a Time (section 4.1.2.5). The seconds may be missing, and a zone is ignored.
pub fn time(element: Tlv) -> Option<SystemTime> {
    let mut pairs = element.value.chunks(2).map_while(|digits| match *digits {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => Some((tens - b'0') * 10 + (ones - b'0')),
        _ => None,
    });
    let mut next = || pairs.next();
    let year = match (element.tag, u16::from(next()?)) {
        (UTC_TIME, year @ 50..) => 1900 + year,
        (UTC_TIME, year) => 2000 + year,
        (_, century) => century * 100 + u16::from(next()?),
    };
    if year < 1970 {
        return Some(UNIX_EPOCH);
    }
    let time = DateTime::new(
        year,
        next()?,
        next()?,
        next()?,
        next()?,
        next().unwrap_or(0),
    );
    Some(time.ok()?.to_system_time())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::asn1::GENERALIZED_TIME;

    #[test]
    fn reads_times_that_strict_parsers_refuse() {
        for (tag, text, expected) in [
            (UTC_TIME, "490131235959Z", "2049-01-31"),
            (UTC_TIME, "500101000000Z", "1970-01-01"),
            (UTC_TIME, "2701311200Z", "2027-01-31"),
            (UTC_TIME, "270131120000+0100", "2027-01-31"),
            (GENERALIZED_TIME, "20270131120000.5Z", "2027-01-31"),
            (GENERALIZED_TIME, "00010101000000Z", "1970-01-01"),
            (GENERALIZED_TIME, "99991231235959Z", "9999-12-31"),
        ] {
            let element = Tlv {
                tag,
                value: text.as_bytes(),
                raw: &[],
            };
            assert_eq!(crate::date(time(element).unwrap()), expected, "{text}");
        }
    }
}
