//! Loads a site's certificates and keys, and chooses who signs with them.

mod renewal;
mod ring;

pub use ring::Ring;

use crate::config::{Config, KeySource, Site};
use crate::server::{Loading, Summary};
use anyhow::{Context, Result, anyhow, bail};
use manyshake_batch::pkcs11::{self, FoundKey, Uri};
use manyshake_batch::{Algorithm, Plan, PlanError, PrivateKey, ProviderId, Scheme};
use manyshake_keyfiles::{Secret, Sources, TokenKey};
use manyshake_tls::{Certificate, Pattern};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

/// A certificate with its key, and where they came from.
#[derive(Clone)]
pub struct Identity {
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
    pub fn from_files(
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
    pub fn made_up(names: &[Pattern], config: &Config, description: String) -> Result<Self> {
        let certificate = make_up_certificate(names, config)?;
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
struct Found {
    identities: Vec<Identity>,
    /// When the first starts of the certificates that were left out as not yet valid.
    next_start: Option<SystemTime>,
}

/// The site's identities. A site that names none gets one made up for `names`. A leaf that is
/// among those `known` keeps its key.
fn load(
    site: &Site,
    names: &[Pattern],
    config: &Config,
    known: &[Identity],
    warnings: &mut Vec<String>,
) -> Result<Found> {
    if site.cert.0.is_empty() {
        if !site.key.0.is_empty() {
            bail!("this site has a `key` but no `cert`");
        }
        return Ok(Found {
            identities: vec![Identity::made_up(names, config, "made up".into())?],
            next_start: None,
        });
    }
    let (mut files, mut in_tokens) = (Vec::new(), Vec::new());
    for source in &site.key.0 {
        match source {
            KeySource::File(path) => files.push(path.clone()),
            KeySource::Token { uri, folder } => {
                in_tokens.push(FoundKey::open(Uri::parse(uri, folder)?)?);
            }
        }
    }
    let password_file = site.key_password_file.as_deref();
    let sources = Sources {
        certs: &site.cert.0,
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
    identity: manyshake_keyfiles::Identity,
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
    if matches!(key.schemes().first(), Some(Scheme::RsaPkcs1(_))) {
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

/// For a key that we make: one that the allowed providers can sign with.
pub fn new_key_algorithm(config: &Config) -> Algorithm {
    let provider = config.provider.0.unwrap_or(ProviderId::Scalar);
    if config.providers.0.allow(provider, Algorithm::EcdsaP256) {
        Algorithm::EcdsaP256
    } else {
        Algorithm::Rsa2048
    }
}

fn make_up_certificate(names: &[Pattern], config: &Config) -> Result<Certificate> {
    let pkcs8 = PrivateKey::generate_pkcs8(new_key_algorithm(config))?;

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

/// Chooses who signs with each key.
pub fn plan(loading: &Loading<'_>, summaries: &[Summary]) -> Result<Arc<Plan>> {
    let (config, only) = (loading.config, loading.config.provider.0);
    let identities: Vec<_> = all_identities(summaries).collect();
    let keys: Vec<_> = identities
        .iter()
        .map(|own| own.certificate.key.clone())
        .collect();
    let key_at = |position: usize| {
        let algorithm = keys[position].algorithm().name();
        format!("the {algorithm} key ({})", identities[position].description)
    };
    let name = only.map_or("auto", ProviderId::name);
    let plan = match loading.previous.map(|previous| &previous.server.plan) {
        Some(plan) => plan.admit(&keys).map(|()| plan.clone()),
        None => Plan::new(only, &config.providers.0, &keys).map(Arc::new),
    };
    plan.map_err(|error| match error {
        PlanError::NeedsRestart(position) => {
            anyhow!(
                "the GPU takes {} only at a restart or an upgrade",
                key_at(position)
            )
        }
        PlanError::Key(position, why) => {
            let key = key_at(position);
            anyhow!("provider {name} cannot use {key}: {why}; use provider auto")
        }
        PlanError::TurnedOff(position) => {
            let key = key_at(position);
            anyhow!("provider {name} cannot use {key}: [providers] turns off all that could sign")
        }
        _ => error.into(),
    })
}

/// Tokens were opened with the rights of whoever started the server. This opens them again as
/// `user`, who must be able to after every fault.
pub fn confirm_tokens(summaries: &[Summary], user: &str) -> Result<()> {
    let keys = all_identities(summaries).map(|identity| identity.certificate.key.clone());
    pkcs11::start_over(keys).map_err(|error| {
        anyhow!(
            "a token works, but not for the user {user}: {error}; let that user at the module's \
             configuration and at the token's files, device or socket"
        )
    })
}

fn all_identities(summaries: &[Summary]) -> impl Iterator<Item = &Identity> {
    summaries.iter().flat_map(|summary| &summary.identities[..])
}
