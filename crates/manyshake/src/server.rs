//! Turns a configuration into all that the workers share: keys loaded, names resolved, and the
//! fastest code chosen.

use crate::backend::Backend;
use crate::config::{self, Config, Timeouts};
use crate::keys;
use anyhow::{Context, Result, anyhow};
use ipnet::IpNet;
use manyshake_os::process::Account;
use manyshake_signer::{Plan, PrivateKey};
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::{Certificate, Pattern, Site, Sites};
use std::collections::HashMap;
use std::sync::Arc;

/// What a worker needs to serve a connection. It never changes.
pub struct Server {
    pub sites: Sites,
    /// One for each site.
    pub backends: Vec<Backend>,
    pub plan: Arc<Plan>,
    pub timeouts: Timeouts,
    pub accept_proxy_from: Vec<IpNet>,
}

/// A server, and what to tell the operator about it.
pub struct Loaded {
    pub server: Server,
    pub account: Option<Account>,
    pub ciphers: Ciphers,
    /// One for each site.
    pub summaries: Vec<Summary>,
    pub warnings: Vec<String>,
}

pub struct Summary {
    pub names: Vec<Pattern>,
    /// Each key, and a few words on its certificate.
    pub certificates: Vec<(Arc<PrivateKey>, String)>,
    pub is_made_up: bool,
}

pub fn load(config: &Config) -> Result<Loaded> {
    let (mut sites, mut backends, mut summaries, mut warnings) = (vec![], vec![], vec![], vec![]);
    let mut owners = HashMap::new();
    for entry in &config.sites {
        let (span, site) = (entry.span(), entry.get_ref());
        let located = |error: anyhow::Error| config.source.error(&span, format_args!("{error:#}"));
        let (tls_site, summary) = load_site(site, config, &mut warnings).map_err(located)?;
        // A name taken from a certificate gives way to another site's; one written twice is a slip.
        for name in site.names.0.iter().map(|name| &name.0) {
            if let Some(other) = owners
                .insert(name, span.clone())
                .filter(|other| *other != span)
            {
                let line = config.source.line(&other);
                return Err(located(anyhow!(
                    "the site on line {line} has the name {name} too"
                )));
            }
        }
        if tls_site.names.is_empty() && !sites.is_empty() {
            return Err(located(anyhow!(
                "no client can reach this site: give it `names`"
            )));
        }
        backends.push(Backend::resolve(&site.to.0, site.send_proxy).map_err(located)?);
        sites.push(tls_site);
        summaries.push(summary);
    }
    for (site, entry) in sites.iter_mut().zip(&config.sites) {
        site.names
            .retain(|name| owners.get(name).is_none_or(|owner| *owner == entry.span()));
    }

    let ciphers = match config.aes_gcm.0 {
        Some(name) => {
            Ciphers::named(name).map_err(|why| anyhow!("cannot use AES-GCM path {name}: {why}"))?
        }
        None => Ciphers::fastest(),
    };
    let server = Server {
        plan: Arc::new(keys::plan(config, &summaries)?),
        sites: Sites::new(sites, config.tickets.unwrap_or(true), ciphers)?,
        backends,
        timeouts: config.timeouts,
        accept_proxy_from: config
            .accept_proxy_from
            .0
            .iter()
            .map(|network| network.0)
            .collect(),
    };
    Ok(Loaded {
        server,
        account: account(config)?,
        ciphers,
        summaries,
        warnings,
    })
}

fn load_site(
    site: &config::Site,
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<(Site, Summary)> {
    let mut names: Vec<Pattern> = site.names.0.iter().map(|name| name.0.clone()).collect();
    let is_made_up = site.cert.0.is_empty();
    let described = keys::load(site, &names, config, warnings)?;
    let (certificates, descriptions): (Vec<Certificate>, Vec<String>) =
        described.into_iter().unzip();

    let certified = || {
        certificates
            .iter()
            .flat_map(|certificate| &certificate.names)
    };
    for name in names
        .iter()
        .filter(|name| !certified().any(|pattern| pattern.covers(name)))
    {
        warnings.push(format!(
            "no certificate of the site {name} is valid for that name"
        ));
    }
    if names.is_empty() {
        let mut seen = std::collections::HashSet::new();
        names = certified()
            .filter(|name| seen.insert(*name))
            .cloned()
            .collect();
    }
    let keys = certificates
        .iter()
        .map(|certificate| certificate.key.clone());
    let summary = Summary {
        names: names.clone(),
        certificates: keys.zip(descriptions).collect(),
        is_made_up,
    };
    let alpn = site
        .alpn
        .0
        .iter()
        .map(|protocol| protocol.0.clone().into_bytes())
        .collect();
    Ok((
        Site {
            names,
            certificates,
            alpn,
        },
        summary,
    ))
}

fn account(config: &Config) -> Result<Option<Account>> {
    let Some(user) = &config.user else {
        return Ok(None);
    };
    let name = user.get_ref();
    let account = Account::find(name).with_context(|| format!("cannot look up the user {name}"))?;
    let missing = || {
        config.source.error(
            &user.span(),
            format_args!("this system has no user `{name}`"),
        )
    };
    account.map(Some).ok_or_else(missing)
}
