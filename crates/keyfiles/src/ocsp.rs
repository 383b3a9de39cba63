//! An OCSP response (RFC 6960, section 4.2), and what it says of a certificate.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aws_lc_rs::digest::{self, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA384, SHA512};
use const_oid::db::rfc5912::{ID_SHA_1, ID_SHA_256, ID_SHA_384, ID_SHA_512};
use const_oid::db::rfc6960::ID_PKIX_OCSP_BASIC;

use crate::asn1::{ENUMERATED, EXPLICIT_0, Tlv};
use crate::certificate::{X509, time};
use crate::error::{Error, Problem};
use crate::{der_file, signature};

const RESPONSE: &str = "OCSP response";
/// TLS 1.3 gives it less than 64 KiB. Real ones are under 4 KiB.
const MAX_LEN: usize = 32 << 10;

/// A file that holds a responder's answer.
pub struct OcspResponse {
    path: PathBuf,
    der: Vec<u8>,
}

/// What a response says of one certificate.
#[derive(Clone, Copy)]
pub struct OcspStatus {
    /// Otherwise it is revoked, or unknown to the responder.
    pub is_good: bool,
    /// When that was known to be so.
    pub this_update: SystemTime,
    /// When the response expires, if it says.
    pub next_update: Option<SystemTime>,
}

impl OcspResponse {
    /// Reads DER, PEM or base64.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let fail = |problem| Err(Error::new(path, problem));
        let Ok([der]) = <[_; 1]>::try_from(der_file::read(path, "OCSP RESPONSE", RESPONSE)?) else {
            return fail(Problem::SeveralResponses);
        };
        let status = Tlv::first(&der).and_then(Tlv::inner);
        match status.map(|status| (status.tag, status.value)) {
            Some((ENUMERATED, [0]))
                if der.len() <= MAX_LEN && BasicResponse::parse(&der).is_some() => {}
            Some((ENUMERATED, [0])) => return fail(Problem::Damaged(RESPONSE)),
            Some((ENUMERATED, _)) => return fail(Problem::ResponderRefused),
            _ => return fail(Problem::Lacks(RESPONSE)),
        }
        let path = path.into();
        Ok(Self { path, der })
    }

    /// What is stapled.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// What it says of the first certificate of `chain`, if anything. Fails if it is not signed by
    /// that one's issuer, as far as the chain and the response tell who that is.
    pub fn status(&self, chain: &[Vec<u8>]) -> Result<Option<OcspStatus>, Error> {
        let mut chain = chain.iter().flat_map(|der| X509::parse(der));
        let (Some(basic), Some(leaf)) = (BasicResponse::parse(&self.der), chain.next()) else {
            return Ok(None);
        };
        let Some(answer) = basic.answers.iter().find(|answer| answer.is_about(&leaf)) else {
            return Ok(None);
        };
        let is_issuer = |each: &&X509| answer.issuer_key.is_of(each.key_bits());
        let in_chain = chain.next();
        let issuer = match &in_chain {
            Some(issuer) if is_issuer(&issuer) => Some(issuer),
            Some(_) => return Ok(None),
            None => basic.certificates.iter().find(is_issuer),
        };
        if issuer.is_some_and(|issuer| !basic.may_be_signed_for(issuer)) {
            return Err(Error::new(&self.path, Problem::Forged(RESPONSE)));
        }
        Ok(Some(answer.status))
    }
}

/// BasicOCSPResponse.
struct BasicResponse<'a> {
    raw: &'a [u8],
    answers: Vec<SingleResponse<'a>>,
    certificates: Vec<X509>,
}

impl<'a> BasicResponse<'a> {
    fn parse(der: &'a [u8]) -> Option<Self> {
        let (kind, bytes) = Tlv::first(der)?.children()?.get(1)?.inner()?.typed()?;
        let basic = bytes.filter(|_| kind == ID_PKIX_OCSP_BASIC)?.inner()?;
        let fields = basic.children()?;
        let data = fields.first()?.children()?;
        let has_version = data.first()?.tag == EXPLICIT_0;
        let answers = data.get(2 + usize::from(has_version))?.children()?;
        let certificates = fields.get(3).and_then(|list| list.inner()?.children());
        let certificates = certificates.into_iter().flatten();
        Some(Self {
            raw: basic.raw,
            answers: answers
                .into_iter()
                .flat_map(SingleResponse::parse)
                .collect(),
            certificates: certificates
                .flat_map(|each| X509::parse(each.raw))
                .collect(),
        })
    }

    /// By `issuer`, or by a responder that it has certified for this (section 4.2.2.2).
    fn may_be_signed_for(&self, issuer: &X509) -> bool {
        let delegates = self.certificates.iter().filter(|each| {
            each.extensions.signs_ocsp
                && signature::verify(&each.der, &issuer.public) != Some(false)
        });
        let mut signers = [issuer].into_iter().chain(delegates);
        signers.any(|signer| signature::verify(self.raw, &signer.public) != Some(false))
    }
}

/// SingleResponse.
struct SingleResponse<'a> {
    issuer_name: CertIdHash<'a>,
    issuer_key: CertIdHash<'a>,
    serial: &'a [u8],
    status: OcspStatus,
}

impl<'a> SingleResponse<'a> {
    fn parse(answer: Tlv<'a>) -> Option<Self> {
        const GOOD: u8 = 0x80;
        let [id, status, this_update, ref optional @ ..] = *answer.children()? else {
            return None;
        };
        let [algorithm, name, key, serial] = *id.children()? else {
            return None;
        };
        let algorithm = match algorithm.typed()?.0 {
            ID_SHA_1 => &SHA1_FOR_LEGACY_USE_ONLY,
            ID_SHA_256 => &SHA256,
            ID_SHA_384 => &SHA384,
            ID_SHA_512 => &SHA512,
            _ => return None,
        };
        let next_update = match optional.iter().find(|field| field.tag == EXPLICIT_0) {
            Some(field) => Some(time(field.inner()?)?),
            None => None,
        };
        Some(Self {
            issuer_name: CertIdHash(algorithm, name.value),
            issuer_key: CertIdHash(algorithm, key.value),
            serial: serial.value,
            status: OcspStatus {
                is_good: status.tag == GOOD,
                this_update: time(this_update)?,
                next_update,
            },
        })
    }

    fn is_about(&self, leaf: &X509) -> bool {
        leaf.parts().is_some_and(|parts| {
            parts.serial.value == self.serial && self.issuer_name.is_of(parts.issuer.raw)
        })
    }
}

struct CertIdHash<'a>(&'static digest::Algorithm, &'a [u8]);

impl CertIdHash<'_> {
    fn is_of(&self, bytes: &[u8]) -> bool {
        digest::digest(self.0, bytes).as_ref() == self.1
    }
}
