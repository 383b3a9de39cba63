//! Turns a configuration into a server.

use super::sites::Gathered;
use super::{Loaded, Loading, Occasion, Server};
use crate::access;
use crate::acme::Managed;
use crate::config::Config;
use crate::config::values::{List, Network};
use crate::ech_keys::EchKeys;
use crate::keys;
use crate::quic::Offer;
use anyhow::{Context, Result, anyhow};
use ipnet::IpNet;
use manyshake_http::Limits;
use manyshake_os::process::Account;
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::{Options, Sites};
use std::sync::Arc;
use std::time::Duration;

const RESOLVE_INTERVAL: Duration = Duration::from_secs(10);

pub fn load(config: &Config, occasion: Occasion<'_>) -> Result<Loaded> {
    let mut loading = Loading::new(config, occasion);
    let previous = loading.previous.map(|previous| &*previous.server);
    if let Some(path) = config.source.path() {
        manyshake_batch::pkcs11::set_configuration_file(path);
    }
    let acme = Managed::load(&mut loading)?;
    let mut all = Gathered::load(&mut loading, acme.as_ref())?;
    let ech_keys = EchKeys::load(&mut loading)?;
    let ciphers = ciphers(&loading)?;
    let options = Options {
        ech_keys: ech_keys.keys(),
        tickets: config.tickets.unwrap_or(true),
        ticket_key: all.tls_files.ticket_key(&mut loading)?,
        refuse_unknown_names: config.refuse_unknown_names,
        early_data: config.early_data,
        ..Options::new(ciphers)
    };
    let log = access::Log::load(&mut loading, &all.summaries)?;
    let server = Server {
        generation: previous.map_or(0, |previous| previous.generation.wrapping_add(1)),
        http3: Offer::new(config, &all.sites),
        answers_challenges: acme.is_some(),
        plan: keys::plan(&loading, &all.summaries)?,
        sites: Sites::new(all.sites, options, previous.map(|previous| &previous.sites)),
        is_observed: log.is_some() || config.admin.is_some(),
        log,
        services: all.services,
        upstreams: all.upstreams.finish(),
        timeouts: config.timeouts,
        capacity: config.limits.capacity(config.workers.0),
        limits: http_limits(config),
        resolve_interval: (config.resolve_interval).map_or(RESOLVE_INTERVAL, |time| time.0),
        accept_proxy_from: networks(&config.accept_proxy_from),
        trusted_proxies: networks(&config.trusted_proxies),
    };
    (loading.warnings).extend(ech_keys.warnings(&server.sites, &all.summaries));
    if let Some(acme) = &acme {
        loading.secrets.add_tree(acme.settings.store.root());
    }
    (loading.secrets.scan()).context("cannot look for the files that must not be served")?;
    Ok(Loaded {
        server: Arc::new(server),
        account: previous.map_or_else(|| account(config), |_| Ok(None))?,
        ciphers,
        summaries: all.summaries,
        warnings: loading.warnings,
        faults: loading.faults,
        files: Arc::new(loading.files),
        keys: all.ring,
        passwords: loading.passwords,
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
