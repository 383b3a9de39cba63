//! Turns a configuration into plain settings for the lower crates, which never see its schema.

mod access_log;
mod acme;
mod listeners;
mod loading;
mod metrics;
pub mod quic;
mod sites;
mod tls;
pub mod upstream;
mod web;

pub use acme::{confirm_store, follow, hand_store_to};
pub use listeners::ListenerTable;
pub use loading::{LoadReason, Loading};
pub use web::Service;

use crate::snapshot::Snapshot;
use acme::Managed;
use anyhow::{Context, Result, anyhow};
use ipnet::IpNet;
use manyshake_config::Config;
use manyshake_config::values::{List, Network};
use manyshake_credentials::ech_keys::EchKeys;
use manyshake_credentials::{FileCache, KeyRing, SiteIdentities, WatchedFiles, plan_signing};
use manyshake_http::Limits;
use manyshake_os::process::Account;
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::{Sites, TlsOptions};
use manyshake_web::{ErrorPage, HttpSettings, HttpSites, PasswordFile, RequestTimeouts};
use sites::SiteLoader;
use std::sync::Arc;
use std::time::Duration;

const RESOLVE_INTERVAL: Duration = Duration::from_secs(10);

/// A snapshot, and what to tell the operator about it.
pub struct Loaded {
    pub server: Arc<Snapshot>,
    /// Whom to become, at the start.
    pub account: Option<Account>,
    pub ciphers: Ciphers,
    /// One for each site.
    pub summaries: Vec<SiteIdentities>,
    pub warnings: Vec<String>,
    /// Why some changed files are not in use.
    pub faults: Vec<String>,
    pub files: Arc<WatchedFiles>,
    pub keys: KeyRing,
    pub passwords: FileCache<PasswordFile>,
    pub error_pages: FileCache<ErrorPage>,
    pub scripts: FileCache<String>,
    pub acme: Option<Managed>,
    pub ech_keys: EchKeys,
    tls_files: tls::TlsFiles,
}

pub fn load(config: &Config, reason: LoadReason<'_>) -> Result<Loaded> {
    let mut loading = Loading::new(config, reason);
    let previous = loading.previous.map(|previous| &*previous.server);
    if let Some(path) = config.source.path() {
        manyshake_batch::pkcs11::set_configuration_file(path);
    }
    let acme = Managed::load(&mut loading)?;
    let mut all = SiteLoader::load(&mut loading, acme.as_ref())?;
    let ech_keys = EchKeys::load(
        &config.ech_key.0,
        loading.previous.map(|old| &old.ech_keys),
        &mut loading,
    )?;
    let ciphers = ciphers(&loading)?;
    let options = TlsOptions {
        ech_keys: ech_keys.keys(),
        tickets: config.tickets.unwrap_or(true),
        ticket_key: all.tls_files.ticket_key(&mut loading)?,
        refuse_unknown_names: config.refuse_unknown_names,
        early_data: config.early_data,
        ..TlsOptions::new(ciphers)
    };
    let metrics = metrics::load(&loading, &mut all);
    let log = access_log::load(&mut loading, &all.summaries)?;
    let generation = previous.map_or(0, |previous| previous.generation.wrapping_add(1));
    let http3: Vec<_> = all.sites.iter().map(|site| site.http3).collect();
    let sites = Arc::new(Sites::new(
        all.sites,
        options,
        previous.map(|it| &*it.sites),
    ));
    let (listeners, views) = ListenerTable::load(&loading, &sites, &all.names, &http3)?;
    let http = HttpSites {
        listeners: views,
        challenge: acme.is_some().then_some(crate::acme::answer_http),
        generation,
        tls: sites.clone(),
        routers: all.services.iter().map(Service::router).collect(),
        metrics,
        http3,
        settings: http_settings(config),
    };
    let server = Snapshot {
        generation,
        quic_congestion_control: quic::congestion_control(config),
        allows_quic_migration: config.http3_migration.unwrap_or(true),
        answers_challenges: acme.is_some(),
        plan: plan_signing(
            &all.summaries,
            config.provider.0,
            &config.providers.0,
            previous.map(|previous| &previous.plan),
        )?,
        http: http.into(),
        listeners,
        sites,
        is_observed: log.is_some() || config.admin.is_some(),
        log,
        services: all.services,
        upstreams: all.upstreams.finish(),
        timeouts: config.timeouts,
        capacity: config.limits.capacity(config.workers.0),
        limits: http_limits(config),
        resolve_interval: (config.resolve_interval).map_or(RESOLVE_INTERVAL, |time| time.0),
    };
    (loading.warnings).extend(ech_keys.warnings(&server.sites, &all.summaries));
    loading.warnings.extend(config.unused_listen());
    if let Some(acme) = &acme {
        loading.secrets.add_tree(acme.settings.store.root());
    }
    for path in &loading.loader.secret_files {
        loading.secrets.add_file(path);
        if config.serves(path) {
            loading.loader.warnings.push(format!(
                "{} lies in a folder that is served, and is refused there, but a copy would not be; move it",
                path.display()
            ));
        }
    }
    (loading.secrets.scan()).context("cannot look for the files that must not be served")?;
    Ok(Loaded {
        server: Arc::new(server),
        account: previous.map_or_else(|| account(config), |_| Ok(None))?,
        ciphers,
        summaries: all.summaries,
        warnings: loading.loader.warnings,
        faults: loading.loader.faults,
        files: Arc::new(loading.loader.files),
        keys: all.ring,
        passwords: loading.passwords,
        error_pages: loading.error_pages,
        scripts: loading.scripts,
        acme,
        ech_keys,
        tls_files: all.tls_files,
    })
}

fn ciphers(loading: &Loading<'_>) -> Result<Ciphers> {
    match (loading.config.aes_gcm.0, loading.previous) {
        (Some(name), _) => {
            Ciphers::named(name).map_err(|why| anyhow!("cannot use AES-GCM path {name}: {why}"))
        }
        (None, Some(previous)) => Ok(previous.ciphers),
        (None, None) => Ok(Ciphers::fastest()),
    }
}

fn http_limits(config: &Config) -> Limits {
    Limits {
        head_bytes: config.max_header_bytes.0,
        head_time: config.timeouts.request_head.0,
        idle_time: config.timeouts.idle.0,
        send_time: config.timeouts.send(),
        streams: config.max_streams.0,
    }
}

fn http_settings(config: &Config) -> HttpSettings {
    HttpSettings {
        timeouts: RequestTimeouts {
            request_body: config.timeouts.request_body.0,
            first_byte: config.timeouts.first_byte.0,
            idle: config.timeouts.idle.0,
        },
        trusted_proxies: networks(&config.trusted_proxies),
        accept_proxy_from: networks(&config.accept_proxy_from),
        http3_port: config.http3_port,
    }
}

fn networks(list: &List<Network>) -> Vec<IpNet> {
    list.0.iter().map(|network| network.0).collect()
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
