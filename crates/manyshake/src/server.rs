//! Turns a configuration into all that the workers share: keys loaded, names resolved, and the
//! fastest code chosen.

mod loading;
mod service;
mod tls;

pub use loading::{Loading, Occasion};
pub use service::Service;

use crate::access;
use crate::acme::Managed;
use crate::config::limits::Capacity;
use crate::config::values::{List, Network};
use crate::config::{self, Config, Timeouts};
use crate::ech_keys::EchKeys;
use crate::keys::{self, Identity};
use crate::quic::Offer;
use crate::upstream::Upstreams;
use crate::watched::Watched;
use crate::web;
use anyhow::{Context, Result, anyhow};
use ipnet::IpNet;
use manyshake_http::Limits;
use manyshake_os::process::Account;
use manyshake_signer::Plan;
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::{Options, Pattern, Site, Sites};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// What a worker needs to serve a connection. It never changes: a reload makes a new one.
pub struct Server {
    /// Counts the loads.
    pub generation: u32,
    pub sites: Sites,
    /// One for each site.
    pub services: Vec<Service>,
    pub upstreams: Upstreams,
    pub limits: Limits,
    pub capacity: Capacity,
    pub resolve_interval: Duration,
    pub trusted_proxies: Vec<IpNet>,
    pub plan: Arc<Plan>,
    pub timeouts: Timeouts,
    pub accept_proxy_from: Vec<IpNet>,
    pub log: Option<Arc<access::Log>>,
    /// Whether the access log or the admin port wants to know of requests and their times.
    pub is_observed: bool,
    /// Unless it is empty, the TLS addresses have UDP sockets too.
    pub http3: Offer,
    /// Whether ACME is on, so that `acme-tls/1` is ours to answer.
    pub answers_challenges: bool,
}

impl Server {
    /// Whether a client certificate or a rule can keep a request from the site at `position`.
    pub fn is_guarded(&self, position: usize) -> bool {
        let has_rules =
            matches!(&self.services[position], Service::Web(routes) if routes.is_guarded);
        has_rules || self.sites.is_guarded(position)
    }
}

/// The site that a connection is for, in one generation of the server.
#[derive(Clone, Copy)]
pub struct Seat {
    pub generation: u32,
    pub site: usize,
}

impl Seat {
    pub fn new(server: &Server, site: usize) -> Self {
        Self {
            generation: server.generation,
            site,
        }
    }
}

/// A server, and what to tell the operator about it.
pub struct Loaded {
    pub server: Arc<Server>,
    /// Whom to become, at the start.
    pub account: Option<Account>,
    pub ciphers: Ciphers,
    /// One for each site.
    pub summaries: Vec<Summary>,
    pub warnings: Vec<String>,
    /// Why some changed files are not in use.
    pub faults: Vec<String>,
    pub files: Arc<Watched>,
    pub keys: keys::Ring,
    pub passwords: web::guard::PasswordFiles,
    pub acme: Option<Managed>,
    pub ech_keys: EchKeys,
    tls_files: tls::Files,
}

pub struct Summary {
    pub names: Vec<Pattern>,
    pub identities: Arc<[Identity]>,
    pub is_made_up: bool,
}

pub fn load(config: &Config, occasion: Occasion<'_>) -> Result<Loaded> {
    let mut loading = Loading::new(config, occasion);
    let previous = loading.previous;
    let (mut sites, mut services, mut summaries) = (vec![], vec![], vec![]);
    let mut upstreams = Upstreams::after(previous.map(|previous| &previous.server.upstreams));
    if let Occasion::Refresh(previous) = occasion {
        upstreams.keep_trust(&previous.server.upstreams);
    }
    let mut ring = keys::Ring::default();
    let mut tls_files = tls::Files::default();
    let acme = Managed::load(&mut loading)?;
    let mut owners = HashMap::new();
    for entry in &config.sites {
        let (span, site) = (entry.span(), entry.get_ref());
        let located = |error: anyhow::Error| config.source.error(&span, error);
        let (mut tls_site, summary) =
            load_site(site, &mut ring, acme.as_ref(), &mut loading).map_err(located)?;
        if summary.is_made_up && !config.orders_for(site) && !span.is_empty() {
            let warning =
                anyhow!("this site has no `cert`, so it gets a made-up one that no client trusts");
            loading.warnings.push(located(warning).to_string());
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
        let service = match (Service::new(&mut loading, entry, &mut upstreams), occasion) {
            // Its `root` may be away for a moment.
            (Err(error), Occasion::Refresh(previous)) => {
                loading.tolerate(error)?;
                previous.server.services[services.len()].clone()
            }
            (service, _) => service?,
        };
        if tls_site.alpn.is_empty() && matches!(service, Service::Web(_)) {
            tls_site.alpn = web::ALPN.map(Vec::from).into();
        }
        if matches!(service, Service::Web(_)) {
            Offer::take_from_alpn(config, &mut tls_site);
        }
        tls_files
            .apply(site, &mut tls_site, &mut loading)
            .map_err(located)?;
        services.push(service);
        sites.push(tls_site);
        summaries.push(summary);
    }
    for (site, entry) in sites.iter_mut().zip(&config.sites) {
        site.names
            .retain(|name| owners.get(name).is_none_or(|owner| *owner == entry.span()));
    }

    let ech_keys = EchKeys::load(&mut loading)?;
    let ciphers = match config.aes_gcm.0 {
        Some(name) => {
            Ciphers::named(name).map_err(|why| anyhow!("cannot use AES-GCM path {name}: {why}"))?
        }
        None => previous.map_or_else(Ciphers::fastest, |previous| previous.ciphers),
    };
    let options = Options {
        ech_keys: ech_keys.keys(),
        tickets: config.tickets.unwrap_or(true),
        ticket_key: tls_files.ticket_key(&mut loading)?,
        refuse_unknown_names: config.refuse_unknown_names,
        early_data: config.early_data,
        ..Options::new(ciphers)
    };
    let networks = |list: &List<Network>| list.0.iter().map(|network| network.0).collect();
    let log = access::Log::load(&mut loading, &summaries)?;
    let server = Server {
        generation: previous.map_or(0, |previous| previous.server.generation.wrapping_add(1)),
        http3: Offer::new(config, &sites),
        answers_challenges: acme.is_some(),
        plan: keys::plan(&loading, &summaries)?,
        sites: Sites::new(
            sites,
            options,
            previous.map(|previous| &previous.server.sites),
        ),
        is_observed: log.is_some() || config.admin.is_some(),
        log,
        services,
        upstreams: upstreams.finish(),
        timeouts: config.timeouts,
        capacity: config.limits.capacity(config.workers.0),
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
    (loading.warnings).extend(ech_keys.warnings(&server.sites, &summaries));
    Ok(Loaded {
        server: Arc::new(server),
        account: previous.map_or_else(|| account(config), |_| Ok(None))?,
        ciphers,
        summaries,
        warnings: loading.warnings,
        faults: loading.faults,
        files: Arc::new(loading.files),
        keys: ring,
        passwords: loading.passwords,
        acme,
        ech_keys,
        tls_files,
    })
}

fn load_site(
    site: &config::Site,
    ring: &mut keys::Ring,
    acme: Option<&Managed>,
    loading: &mut Loading<'_>,
) -> Result<(Site, Summary)> {
    let mut names: Vec<Pattern> = site.names.0.iter().map(|name| name.0.clone()).collect();
    let identities = match acme.filter(|_| loading.config.orders_for(site)) {
        Some(acme) => acme.identities(&names),
        None => ring.get(site, &names, loading)?,
    };
    let is_made_up = identities[0].key_file.is_none();
    let certificates: Vec<_> = identities
        .iter()
        .map(|own| own.certificate.clone())
        .collect();

    let certified = || {
        certificates
            .iter()
            .flat_map(|certificate| &certificate.names)
    };
    for name in names
        .iter()
        .filter(|name| !certified().any(|pattern| pattern.covers(name)))
    {
        loading.warnings.push(format!(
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
    let summary = Summary {
        names: names.clone(),
        identities,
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
            ..Site::default()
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
