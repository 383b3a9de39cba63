//! Loads a site's certificates and keys, and chooses who signs with them.

use crate::config::{Config, KeySource, Site};
use crate::server::Summary;
use anyhow::{Context, Result, anyhow, bail};
use manyshake_keyfiles::{Identity, Secret, Sources, TokenKey};
use manyshake_signer::pkcs11::{self, FoundKey, Uri};
use manyshake_signer::{Algorithm, Plan, PlanError, PrivateKey, ProviderId, Scheme};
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
            make_up_certificate(names, config)?,
            "made up".into(),
        )]);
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
    let key_files = loaded
        .identities
        .iter()
        .map(|identity| identity.key_file.as_path());
    for file in key_files
        .chain(password_file)
        .filter(|file| config.serves(file))
    {
        warnings.push(format!(
            "{} lies in a folder that is served, so anyone may download it; move it",
            file.display()
        ));
    }
    // Where two have a name, the earlier one is served.
    loaded
        .identities
        .sort_by_key(|identity| identity.not_after < now);
    let identities = loaded.identities.into_iter();
    identities
        .map(|identity| certificate(identity, &in_tokens, warnings))
        .collect()
}

fn token_key(key: &FoundKey) -> TokenKey<'_> {
    TokenKey {
        name: key.name(),
        has_public_half: Box::new(|public| key.has_public_half(public)),
    }
}

fn certificate(
    identity: Identity,
    in_tokens: &[FoundKey],
    warnings: &mut Vec<String>,
) -> Result<(Certificate, String)> {
    let key = match &identity.key {
        Secret::Pkcs8(der) => PrivateKey::from_pkcs8(der),
        Secret::InToken { position, public } => in_tokens[*position].with_public_half(public),
    };
    let key_name = identity.key_file.display();
    let key = Arc::new(key.with_context(|| key_name.to_string())?);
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

/// A self-signed certificate, with a key that the allowed providers can sign with.
fn make_up_certificate(names: &[Pattern], config: &Config) -> Result<Certificate> {
    let provider = config.provider.0.unwrap_or(ProviderId::Scalar);
    let algorithm = if config.providers.0.allow(provider, Algorithm::EcdsaP256) {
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
    let key_at = |position: usize| {
        let (key, certificate) = certificates[position];
        format!("the {} key ({certificate})", key.algorithm().name())
    };
    let name = only.map_or("auto", ProviderId::name);
    Plan::new(only, &config.providers.0, &keys).map_err(|error| match error {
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
    let certificates = summaries.iter().flat_map(|summary| &summary.certificates);
    pkcs11::start_over(certificates.map(|(key, _)| key.clone())).map_err(|error| {
        anyhow!(
            "a token works, but not for the user {user}: {error}; let that user at the module's \
             configuration and at the token's files, device or socket"
        )
    })
}
