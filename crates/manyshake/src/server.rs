//! Turns a configuration into all that the workers share: keys loaded, names resolved, and the
//! fastest code chosen.

use crate::config::target::Scheme;
use crate::config::values::{List, Network, ProxyVersion};
use crate::config::{self, Config, Timeouts};
use crate::keys;
use crate::upstream::{Upstream, Upstreams};
use crate::web::{self, routes::Routes};
use anyhow::{Context, Result, anyhow};
use ipnet::IpNet;
use manyshake_http::Limits;
use manyshake_os::process::Account;
use manyshake_signer::{Plan, PrivateKey};
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::{Certificate, Pattern, Site, Sites};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use toml::Spanned;

/// What a worker needs to serve a connection. It never changes.
pub struct Server {
    pub sites: Sites,
    /// One for each site.
    pub services: Vec<Service>,
    pub upstreams: Upstreams,
    pub limits: Limits,
    pub resolve_interval: Duration,
    pub trusted_proxies: Vec<IpNet>,
    pub plan: Arc<Plan>,
    pub timeouts: Timeouts,
    pub accept_proxy_from: Vec<IpNet>,
}

/// What a site does with a connection once its handshake is over.
pub enum Service {
    Relay {
        upstream: Arc<Upstream>,
        send_proxy: Option<ProxyVersion>,
    },
    Web(Box<Routes>),
}

impl Service {
    fn new(
        config: &Config,
        entry: &Spanned<config::Site>,
        upstreams: &mut Upstreams,
    ) -> Result<Self> {
        let site = entry.get_ref();
        let fail = |message: &str| Err(config.source.error(&entry.span(), message));
        if !site
            .to
            .0
            .iter()
            .any(|backend| backend.url.scheme == Scheme::Tcp)
        {
            if site.send_proxy.is_some() {
                return fail(
                    "`send_proxy` needs a TCP backend; an HTTP one is told the client in X-Forwarded-For",
                );
            } else if !site
                .alpn
                .0
                .iter()
                .all(|protocol| web::ALPN.contains(&protocol.0.as_str()))
            {
                return fail("the `alpn` of an HTTP site can hold only h2, http/1.1 and http/1.0");
            }
            return Routes::new(config, entry, upstreams)
                .map(Box::new)
                .map(Self::Web);
        }
        let options = site.options(&config.folder);
        if let Some(name) = options
            .first_for_http()
            .or((!site.routes.is_empty()).then_some("route"))
        {
            return fail(&format!(
                "`{name}` is for HTTP, but this site passes bytes through; put http:// before its backend"
            ));
        }
        let upstream = upstreams
            .get(&options)
            .map_err(|error| config.source.error(&entry.span(), error))?;
        Ok(Self::Relay {
            upstream,
            send_proxy: site.send_proxy,
        })
    }

    /// A line for each route, and where everything else goes.
    pub fn describe(&self) -> (Vec<String>, String) {
        match self {
            Self::Relay {
                upstream,
                send_proxy: Some(version),
            } => (
                Vec::new(),
                format!("{upstream}, with PROXY protocol {}", *version as u8),
            ),
            Self::Relay { upstream, .. } => (Vec::new(), upstream.to_string()),
            Self::Web(routes) => routes.describe(),
        }
    }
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
    let (mut sites, mut services, mut summaries, mut warnings) = (vec![], vec![], vec![], vec![]);
    let mut upstreams = Upstreams::default();
    let mut owners = HashMap::new();
    for entry in &config.sites {
        let (span, site) = (entry.span(), entry.get_ref());
        let located = |error: anyhow::Error| config.source.error(&span, error);
        let (mut tls_site, summary) = load_site(site, config, &mut warnings).map_err(located)?;
        if summary.is_made_up && !span.is_empty() {
            let warning =
                anyhow!("this site has no `cert`, so it gets a made-up one that no client trusts");
            warnings.push(located(warning).to_string());
        }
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
        let service = Service::new(config, entry, &mut upstreams)?;
        if tls_site.alpn.is_empty() && matches!(service, Service::Web(_)) {
            tls_site.alpn = web::ALPN.map(Vec::from).into();
        }
        services.push(service);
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
    let networks = |list: &List<Network>| list.0.iter().map(|network| network.0).collect();
    let server = Server {
        plan: Arc::new(keys::plan(config, &summaries)?),
        sites: Sites::new(sites, config.tickets.unwrap_or(true), ciphers)?,
        services,
        upstreams,
        timeouts: config.timeouts,
        limits: Limits {
            head_bytes: config.max_header_bytes.0,
            head_time: config.timeouts.request_head.0,
            idle_time: config.timeouts.idle.0,
        },
        resolve_interval: config
            .resolve_interval
            .map_or(Duration::from_secs(10), |time| time.0),
        accept_proxy_from: networks(&config.accept_proxy_from),
        trusted_proxies: networks(&config.trusted_proxies),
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
