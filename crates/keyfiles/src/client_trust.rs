//! The authorities that certify clients, and their revocation lists (RFC 5280, section 5).
//!
//! The TLS library judges clients. This finds what would make it misjudge them: it takes the first
//! list of an issuer and not the newest, and never asks whether an authority itself is revoked.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::asn1::{GENERALIZED_TIME, INTEGER, SEQUENCE, Tlv, UTC_TIME};
use crate::certificate::{DistinguishedName, X509, time};
use crate::error::{Error, Problem};
use crate::key::KeyKind;
use crate::{date, der_file, signature};

const LIST: &str = "revocation list";

/// A file of trusted certificates: those of authorities, and clients' own.
pub struct Authorities {
    path: PathBuf,
    certificates: Vec<X509>,
}

impl Authorities {
    /// Fails unless the file holds certificates.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let all = crate::read_certificates(path)?;
        let certificates: Vec<_> = all.iter().flat_map(|der| X509::parse(der)).collect();
        if certificates.is_empty() {
            return Err(Error::new(path, Problem::Lacks("certificate")));
        }
        Ok(Self {
            path: path.into(),
            certificates,
        })
    }
}

/// A file of revocation lists.
pub struct RevocationLists {
    path: PathBuf,
    lists: Vec<Crl>,
}

impl RevocationLists {
    /// Reads PEM or DER.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let parse = |der: Vec<u8>| match TbsCertList::parse(&der) {
            Some(fields) if !fields.has_version => Err(Problem::OldList),
            _ => Crl::parse(der).ok_or(Problem::Damaged(LIST)),
        };
        let lists = der_file::read(path, "X509 CRL", LIST)?
            .into_iter()
            .map(parse);
        Ok(Self {
            lists: (lists.collect::<Result<_, _>>()).map_err(|why| Error::new(path, why))?,
            path: path.into(),
        })
    }
}

/// What to give the TLS library, in DER.
#[derive(Default)]
pub struct ClientTrust {
    /// Without those that a list revokes, or whose issuer's list has expired.
    pub authorities: Vec<Vec<u8>>,
    /// Likewise, all that a client may show as its own.
    pub listed: Vec<PinnedCertificate>,
    /// For each file, when the first expires of its lists that count.
    pub expiries: Vec<(PathBuf, SystemTime)>,
    /// The newest first.
    pub lists: Vec<Vec<u8>>,
    /// What the operator should hear of.
    pub warnings: Vec<String>,
}

/// A certificate that is trusted because it is in the file.
pub struct PinnedCertificate {
    /// All of it.
    pub der: Vec<u8>,
    /// Its issuer's name.
    pub issuer: Vec<u8>,
    /// Its dates, as far as its issuer's revocation list lasts.
    pub valid: RangeInclusive<SystemTime>,
}

impl ClientTrust {
    /// Fails if a list bears the name of one of the authorities, and not its signature.
    pub fn new(
        authorities: &[&Authorities],
        files: &[&RevocationLists],
        now: SystemTime,
    ) -> Result<Self, Error> {
        let mut trust = Self::default();
        let mut lists = Vec::new();
        for file in files {
            for list in &file.lists {
                let all = authorities.iter().flat_map(|file| &file.certificates);
                if !list.may_be_signed_by(all) {
                    return Err(Error::new(&file.path, Problem::Forged(LIST)));
                }
                lists.push((list, &file.path));
            }
        }
        // Of two from the same second, the later one in the files is taken for the newer.
        lists.reverse();
        lists.sort_by_key(|(list, _)| Reverse(list.this_update));
        for (position, &(list, file)) in lists.iter().enumerate() {
            let path = file.display();
            let is_newest =
                (lists[..position].iter()).all(|(newer, _)| newer.issuer != list.issuer);
            let next_update = list.next_update.filter(|_| is_newest);
            trust
                .expiries
                .extend(next_update.map(|next_update| (file.clone(), next_update)));
            if let Some(next_update) = next_update.filter(|&next_update| next_update <= now) {
                trust.warnings.push(format!(
                    "{path}: a revocation list expired on {}, so its issuer's clients are refused; get a new one",
                    date(next_update)
                ));
            }
            if is_newest && !signature::suits_handshakes(&list.der) {
                trust.warnings.push(format!(
                    "{path}: a revocation list is signed in a way that handshakes cannot check, such as with SHA-1, so its issuer's clients are refused; have it signed with SHA-256"
                ));
            }
        }
        trust.expiries.sort();
        trust.expiries.dedup_by(|later, first| later.0 == first.0);
        let lists: Vec<_> = lists.into_iter().map(|(list, _)| list).collect();
        let all = authorities.iter().flat_map(|file| &file.certificates);
        let revoked = revoked(&all.collect::<Vec<_>>(), &lists, now);
        for file in authorities {
            for authority in &file.certificates {
                let is_revoked = revoked.iter().any(|each| each.der == authority.der);
                trust.add(authority, is_revoked, &file.path, &lists, now);
            }
        }
        trust.lists = lists.iter().map(|list| list.der.clone()).collect();
        Ok(trust)
    }

    fn add(
        &mut self,
        authority: &X509,
        is_revoked: bool,
        path: &Path,
        lists: &[&Crl],
        now: SystemTime,
    ) {
        let mut warn = |what: &str| {
            let (path, title) = (path.display(), authority.title());
            self.warnings.push(format!("{path}: the {title} {what}"));
        };
        if is_revoked {
            return warn("is revoked, or its issuer's list has expired, so it lets no client in");
        }
        if !lists.iter().any(|list| list.has(authority)) {
            let last_second = next_update(authority, lists)
                .map(|next_update| next_update - Duration::from_secs(1));
            let end = last_second.map_or(authority.not_after, |end| end.min(authority.not_after));
            self.listed
                .extend(authority.parts().map(|parts| PinnedCertificate {
                    der: authority.der.clone(),
                    issuer: parts.issuer.raw.into(),
                    valid: authority.not_before..=end,
                }));
        }
        // Old roots do not say what they are.
        let is_authority = authority.extensions.is_authority;
        if !is_authority.unwrap_or_else(|| authority.is_self_signed()) {
            if !authority.is_valid_at(now) {
                warn("is outside its dates, so its holder is refused");
            }
            return;
        }
        if authority.public.kind == KeyKind::RSA_PSS {
            warn("has a key for RSA-PSS alone, so the clients that it certified are refused");
        }
        if !authority.is_valid_at(now) {
            warn(
                "is outside its dates; the clients that it certified are trusted until you take it out of the file",
            );
        }
        if !lists.is_empty() && !lists.iter().any(|list| list.issuer == authority.subject) {
            warn("has no revocation list, so the clients that it certified are refused");
        }
        self.authorities.push(authority.der.clone());
    }
}

/// When the newest list of the issuer of `certificate` expires.
fn next_update(certificate: &X509, lists: &[&Crl]) -> Option<SystemTime> {
    let mut lists = lists.iter();
    lists
        .find(|list| list.issuer == certificate.issuer)?
        .next_update
}

/// The intermediates that a list revokes or is too old to vouch for, and those below them.
fn revoked<'a>(authorities: &[&'a X509], lists: &[&Crl], now: SystemTime) -> Vec<&'a X509> {
    let intermediates = (authorities.iter()).filter(|each| each.subject != each.issuer);
    let (mut revoked, mut rest): (Vec<&X509>, Vec<_>) = intermediates.partition(|each| {
        lists.iter().any(|list| list.has(each))
            || next_update(each, lists).is_some_and(|next_update| next_update <= now)
    });
    let mut done = 0;
    while let Some(&issuer) = revoked.get(done) {
        let is_below =
            |each: &mut &X509| each.issuer == issuer.subject && each.is_signed_by(issuer);
        revoked.extend(rest.extract_if(.., is_below));
        done += 1;
    }
    revoked
}

struct Crl {
    der: Vec<u8>,
    issuer: DistinguishedName,
    this_update: SystemTime,
    next_update: Option<SystemTime>,
}

impl Crl {
    fn parse(der: Vec<u8>) -> Option<Self> {
        let fields = TbsCertList::parse(&der)?;
        Some(Self {
            issuer: DistinguishedName::parse(fields.issuer)?,
            this_update: fields.this_update,
            next_update: fields.next_update,
            der,
        })
    }

    /// Its issuer may be an intermediate that only clients have. That is checked when one comes.
    fn may_be_signed_by<'a>(&self, authorities: impl Iterator<Item = &'a X509>) -> bool {
        let mut named = (authorities.filter(|each| each.subject == self.issuer)).peekable();
        named.peek().is_none()
            || named.any(|each| signature::verify(&self.der, &each.public) != Some(false))
    }

    fn has(&self, certificate: &X509) -> bool {
        let serial = certificate.parts().map(|parts| parts.serial.raw);
        let entries = || TbsCertList::parse(&self.der)?.revoked?.children();
        let is_it = |entry: &Tlv| entry.inner().map(|own| own.raw) == serial;
        self.issuer == certificate.issuer && entries().is_some_and(|all| all.iter().any(is_it))
    }
}

/// TBSCertList.
struct TbsCertList<'a> {
    has_version: bool,
    issuer: Tlv<'a>,
    this_update: SystemTime,
    next_update: Option<SystemTime>,
    revoked: Option<Tlv<'a>>,
}

impl<'a> TbsCertList<'a> {
    fn parse(der: &'a [u8]) -> Option<Self> {
        let fields = Tlv::first(der)?.inner()?.children()?;
        let has_version = fields.first()?.tag == INTEGER;
        let [_algorithm, issuer, this_update, optional @ ..] = fields.get(has_version.into()..)?
        else {
            return None;
        };
        let is_time = |field: &&Tlv| matches!(field.tag, UTC_TIME | GENERALIZED_TIME);
        Some(Self {
            has_version,
            issuer: *issuer,
            this_update: time(*Some(this_update).filter(is_time)?)?,
            next_update: optional.first().filter(is_time).copied().and_then(time),
            revoked: optional.iter().find(|field| field.tag == SEQUENCE).copied(),
        })
    }
}
