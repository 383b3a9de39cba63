//! Loads a site's certificates and keys.

use crate::key_source::KeySource;
use anyhow::{Context, Result, anyhow, bail};
use manyshake_batch::pkcs11::{FoundKey, Uri};
use manyshake_batch::{Algorithm, PrivateKey, SigningScheme};
use manyshake_keyfiles::{Secret, Sources, TokenKey};
use manyshake_tls::{Certificate, Pattern};
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

/// The files that a site names for its certificates and keys.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct KeyFiles {
    /// Files or folders. Without any, a certificate is made up.
    pub certs: Vec<PathBuf>,
    /// The keys that those do not hold.
    pub keys: Vec<KeySource>,
    /// Opens encrypted keys.
    pub password_file: Option<PathBuf>,
}

/// What a site answers for, and with.
pub struct SiteIdentities {
    /// Its `names`, or else those of its certificates.
    pub names: Vec<Pattern>,
    /// Empty unless it ends TLS. Sites that name the same files share them.
    pub identities: Arc<[Identity]>,
    /// Whether no client will trust it.
    pub is_made_up: bool,
}

impl SiteIdentities {
    /// Without `names`, it takes each of those in the certificates once, in their order.
    pub fn new(mut names: Vec<Pattern>, identities: Arc<[Identity]>) -> Self {
        if names.is_empty() {
            let mut seen = HashSet::new();
            let certified = identities.iter().flat_map(|own| &own.certificate.names);
            names.extend(certified.filter(|name| seen.insert(*name)).cloned());
        }
        let is_made_up = identities.first().is_some_and(|own| own.key_file.is_none());
        Self {
            names,
            identities,
            is_made_up,
        }
    }

    /// Whether one of its certificates is valid for `name`.
    pub fn is_certified(&self, name: &Pattern) -> bool {
        let mut certified = (self.identities.iter()).flat_map(|own| &own.certificate.names);
        certified.any(|each| each.covers(name))
    }
}

/// A certificate with its key, and where they came from.
#[derive(Clone)]
pub struct Identity {
    /// For the TLS layer.
    pub certificate: Certificate,
    /// A few words for the operator.
    pub description: String,
    /// `None` if it is made up.
    pub key_file: Option<PathBuf>,
    /// The certificate's file and its expiry, unless it is made up.
    pub issued: Option<(PathBuf, SystemTime)>,
    /// The dates of the certificate.
    pub valid: RangeInclusive<SystemTime>,
}

impl Identity {
    pub(crate) fn from_files(
        certificate: Certificate,
        not_after: SystemTime,
        cert_file: PathBuf,
        key_file: PathBuf,
    ) -> Self {
        let (file, count) = (cert_file.display(), certificate.chain.len());
        let until = manyshake_keyfiles::date(not_after);
        Self {
            description: format!("{file}, chain of {count}, valid until {until}"),
            valid: validity(&certificate),
            certificate,
            key_file: Some(key_file),
            issued: Some((cert_file, not_after)),
        }
    }

    /// With a self-signed certificate.
    pub(crate) fn made_up(
        names: &[Pattern],
        algorithm: Algorithm,
        description: String,
    ) -> Result<Self> {
        let certificate = make_up_certificate(names, algorithm)?;
        Ok(Self {
            valid: validity(&certificate),
            certificate,
            description,
            key_file: None,
            issued: None,
        })
    }
}

fn validity(certificate: &Certificate) -> RangeInclusive<SystemTime> {
    manyshake_keyfiles::validity(&certificate.chain[0]).unwrap_or(UNIX_EPOCH..=UNIX_EPOCH)
}

/// What a site's files hold.
pub(crate) struct Found {
    pub identities: Vec<Identity>,
    /// When the first starts of the certificates that were left out as not yet valid.
    pub next_start: Option<SystemTime>,
}

/// The site's identities. A site that names none gets one made up for `names`. A leaf that is
/// among those `known` keeps its key.
pub(crate) fn load(
    site: &KeyFiles,
    names: &[Pattern],
    algorithm: Algorithm,
    known: &[Identity],
    warnings: &mut Vec<String>,
) -> Result<Found> {
    if site.certs.is_empty() {
        if !site.keys.is_empty() {
            bail!("this site has a `key` but no `cert`");
        }
        return Ok(Found {
            identities: vec![Identity::made_up(names, algorithm, "made up".into())?],
            next_start: None,
        });
    }
    let (mut files, mut in_tokens) = (Vec::new(), Vec::new());
    for source in &site.keys {
        match source {
            KeySource::File(path) => files.push(path.clone()),
            KeySource::Token { uri, folder } => {
                in_tokens.push(FoundKey::open(Uri::parse(uri, folder)?)?);
            }
        }
    }
    let password_file = site.password_file.as_deref();
    let sources = Sources {
        certs: &site.certs,
        keys: &files,
        password_file,
    };
    let now = SystemTime::now();
    let token_keys: Vec<_> = in_tokens.iter().map(token_key).collect();
    let mut loaded = manyshake_keyfiles::load_with_tokens(&sources, &token_keys, now)?;
    warnings.extend(loaded.warnings);
    // Where two have a name, the earlier one is served.
    loaded
        .identities
        .sort_by_key(|identity| identity.not_after < now);
    let known = known.iter().map(|known| &known.certificate);
    let known = known
        .map(|known| (&known.chain[0][..], &known.key))
        .collect();
    let identities = loaded.identities.into_iter();
    let identities = identities.map(|found| identity(found, &known, &in_tokens, warnings));
    Ok(Found {
        identities: identities.collect::<Result<_>>()?,
        next_start: loaded.next_start,
    })
}

fn token_key(key: &FoundKey) -> TokenKey<'_> {
    TokenKey {
        name: key.name(),
        has_public_half: Box::new(|public| key.has_public_half(public)),
    }
}

fn identity(
    identity: manyshake_keyfiles::ServerIdentity,
    known: &HashMap<&[u8], &Arc<PrivateKey>>,
    in_tokens: &[FoundKey],
    warnings: &mut Vec<String>,
) -> Result<Identity> {
    let key = match (&identity.key, known.get(&identity.chain[0][..])) {
        (Secret::Pkcs8(_), Some(&key)) => Ok(key.clone()),
        (Secret::Pkcs8(der), None) => PrivateKey::from_pkcs8(der).map(Arc::new),
        (Secret::InToken { position, public }, _) => {
            in_tokens[*position].with_public_half(public).map(Arc::new)
        }
    };
    let key_name = identity.key_file.display();
    let key = key.with_context(|| key_name.to_string())?;
    if matches!(key.schemes().first(), Some(SigningScheme::RsaPkcs1(_))) {
        warnings.push(format!(
            "{key_name}: the token cannot sign with RSA-PSS, so clients that offer TLS 1.3 \
             cannot use this key; add an ECDSA key to the site"
        ));
    }
    let names = identity
        .names
        .iter()
        .filter_map(|name| Pattern::new(name).ok())
        .collect();
    let certificate = Certificate {
        chain: identity.chain,
        key,
        names,
    };
    Ok(Identity::from_files(
        certificate,
        identity.not_after,
        identity.cert_file,
        identity.key_file,
    ))
}

fn make_up_certificate(names: &[Pattern], algorithm: Algorithm) -> Result<Certificate> {
    let pkcs8 = PrivateKey::generate_pkcs8(algorithm)?;

    let localhost = [Pattern::new("localhost").map_err(|why| anyhow!(why))?];
    let names = if names.is_empty() { &localhost } else { names };
    let texts: Vec<String> = names.iter().map(Pattern::to_string).collect();
    let mut params = rcgen::CertificateParams::new(texts)?;
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, "manyshake made-up certificate");
    let signed = params.self_signed(&rcgen::KeyPair::try_from(pkcs8.as_slice())?)?;
    let key = Arc::new(PrivateKey::from_pkcs8(&pkcs8)?);
    Ok(Certificate {
        chain: vec![signed.der().to_vec()],
        key,
        names: names.to_vec(),
    })
}
