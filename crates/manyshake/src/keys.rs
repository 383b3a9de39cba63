//! Loads a site's certificates and keys, and chooses who signs with them.

use crate::config::{Config, Site};
use crate::server::Summary;
use anyhow::{Context, Result, anyhow, bail};
use manyshake_keyfiles::{Identity, Sources};
use manyshake_signer::{Algorithm, Plan, PlanError, PrivateKey, ProviderId};
use manyshake_tls::{Certificate, Pattern};
use std::sync::Arc;
use std::time::SystemTime;

/// The site's certificates, each with a few words that describe it. A site that names none gets
/// one made up for `names`.
pub fn load(
    site: &Site,
    names: &[Pattern],
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<Vec<(Certificate, String)>> {
    if site.cert.0.is_empty() {
        if !site.key.0.is_empty() {
            bail!("this site has a `key` but no `cert`");
        }
        return Ok(vec![(
            make_up_certificate(names, config.provider.0)?,
            "made up".into(),
        )]);
    }
    let password_file = site.key_password_file.as_deref();
    let sources = Sources {
        certs: &site.cert.0,
        keys: &site.key.0,
        password_file,
    };
    let now = SystemTime::now();
    let mut loaded = manyshake_keyfiles::load(&sources, now)?;
    warnings.extend(loaded.warnings);
    // Where two have a name, the earlier one is served.
    loaded
        .identities
        .sort_by_key(|identity| identity.not_after < now);
    loaded.identities.into_iter().map(certificate).collect()
}

fn certificate(identity: Identity) -> Result<(Certificate, String)> {
    let key = PrivateKey::from_pkcs8(&identity.key);
    let key = Arc::new(key.with_context(|| identity.key_file.display().to_string())?);
    let names = identity
        .names
        .iter()
        .filter_map(|name| Pattern::new(name).ok())
        .collect();
    let description = format!(
        "{}, chain of {}, valid until {}",
        identity.cert_file.display(),
        identity.chain.len(),
        manyshake_keyfiles::date(identity.not_after),
    );
    Ok((
        Certificate {
            chain: identity.chain,
            key,
            names,
        },
        description,
    ))
}

/// A self-signed certificate, with a key that `provider` can sign with.
fn make_up_certificate(names: &[Pattern], provider: Option<ProviderId>) -> Result<Certificate> {
    let can_sign = |algorithm| provider.is_none_or(|id| id.algorithms().contains(&algorithm));
    let algorithm = if can_sign(Algorithm::EcdsaP256) {
        Algorithm::EcdsaP256
    } else {
        Algorithm::Rsa2048
    };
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

/// Chooses who signs with each key.
pub fn plan(config: &Config, summaries: &[Summary]) -> Result<Plan> {
    let only = config.provider.0;
    let certificates: Vec<_> = summaries
        .iter()
        .flat_map(|summary| &summary.certificates)
        .collect();
    let keys: Vec<_> = certificates.iter().map(|(key, _)| key.clone()).collect();
    Plan::new(only, &keys).map_err(|error| {
        let name = only.map_or("auto", ProviderId::name);
        match error {
            PlanError::Key(position) => {
                let (key, certificate) = certificates[position];
                let algorithm = key.algorithm().name();
                anyhow!("provider {name} cannot use the {algorithm} key ({certificate}): {error}; use provider auto")
            }
            _ => anyhow!("cannot use provider {name}: {error}"),
        }
    })
}
