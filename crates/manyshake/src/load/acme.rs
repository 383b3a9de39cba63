//! Loads the ACME client's settings, and the certificates that it has stored.

mod trust;

use super::{Loaded, Loading};
use crate::acme::KEEPER;
use anyhow::{Result, anyhow, bail};
use aws_lc_rs::digest::{Context, SHA256};
use manyshake_acme::{AcmeSettings, AcmeStore, Challenge, ExternalAccount};
use manyshake_config::Config;
use manyshake_config::acme::Acme;
use manyshake_config::listeners::ListenerKind;
use manyshake_credentials::{AcmeCertificate, Identity, new_key_algorithm};
use manyshake_os::process::{self, Account};
use manyshake_tls::Pattern;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use trust::Trust;

const USUAL_STORE: &str = "/var/lib/manyshake/acme";

/// What one load made of the `[acme]` table.
pub struct Managed {
    pub settings: Arc<AcmeSettings>,
    /// `None` if nobody asked for this load.
    fingerprint: Option<u64>,
    trust: Trust,
    held: HashMap<String, Arc<AcmeCertificate>>,
}

impl Managed {
    pub fn load(loading: &mut Loading<'_>) -> Result<Option<Self>> {
        let config = loading.config;
        let Some(table) = &config.acme else {
            return Ok(None);
        };
        let names = names(config)?;
        let managed = Self::new(table.get_ref(), names, loading);
        let located = |error| config.source.error(&table.span(), error);
        managed.map(Some).map_err(located)
    }

    fn new(table: &Acme, names: Vec<String>, loading: &mut Loading<'_>) -> Result<Self> {
        let config = loading.config;
        let earlier = loading.previous.and_then(|old| old.acme.as_ref());
        let Some(directory) = &table.directory else {
            bail!(
                "[acme] needs the authority's `directory`; that of Let's Encrypt is \
                 https://acme-v02.api.letsencrypt.org/directory"
            );
        };
        if !table.agree_to_terms {
            bail!(
                "set `agree_to_terms = true`, once you have read the terms of service that {} links to",
                directory.0
            );
        }
        let ca = table.directory_ca.as_ref().map(|ca| config.folder.join(ca));
        let trust = Trust::load(ca, earlier.map(|earlier| &earlier.trust), loading)?;
        let store = AcmeStore::open(&store_path(table, config)?, &directory.0);
        let store = store.map_err(|error| anyhow!("`store`: {error}"));
        let store = loading.or_last_good(store, earlier.map(|earlier| &earlier.settings.store))?;
        let algorithm = new_key_algorithm(config.provider.0, &config.providers.0);
        let mut held = HashMap::new();
        for name in &names {
            let earlier = earlier.and_then(|earlier| earlier.held.get(name));
            held.insert(
                name.clone(),
                AcmeCertificate::load(name, &store, algorithm, earlier, loading)?,
            );
        }
        let settings = Arc::new(AcmeSettings {
            store,
            tls: trust.roots.client_config()?.into(),
            contact: table.contact.0.iter().map(|url| url.0.clone()).collect(),
            external_account: external_account(table)?,
            challenges: challenges(table, config)?,
            wants_rsa: algorithm.is_rsa(),
            names,
        });
        Ok(Self {
            fingerprint: (!loading.is_refresh).then(|| fingerprint(&settings, table, config)),
            settings,
            trust,
            held,
        })
    }

    /// One for each of `names`, which are those of a site that we order for.
    pub fn identities(&self, names: &[Pattern]) -> Arc<[Identity]> {
        let held = names.iter().flat_map(|it| self.held.get(&it.to_string()));
        held.map(|held| held.identity.clone()).collect()
    }
}

impl fmt::Display for Managed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let store = &self.settings.store;
        let challenges = Vec::from_iter(self.settings.challenges.iter().map(|kind| kind.name()));
        let (challenges, root) = (challenges.join(" or "), store.root().display());
        write!(
            f,
            "{}, by {challenges}, stored in {root}",
            store.directory()
        )
    }
}

/// Has orders follow `loaded`, or with `None` leaves them to another process.
pub fn follow(loaded: Option<&Loaded>) {
    let managed = loaded.and_then(|loaded| loaded.acme.as_ref());
    let settings = managed.map(|managed| managed.settings.clone());
    if let Err(error) = KEEPER.follow(settings, managed.and_then(|it| it.fingerprint)) {
        tracing::error!("acme: cannot start, so no certificate is renewed until a reload: {error}");
    }
}

/// Before the process becomes `account`, lets that user have the store.
pub fn hand_store_to(account: &Account, loaded: &Loaded) -> Result<()> {
    if let Some(managed) = loaded.acme.as_ref().filter(|_| process::is_root()) {
        let (user, group) = account.ids();
        managed.settings.store.hand_to(user, group)?;
    }
    Ok(())
}

/// A store that cannot be written is better found out now than when a certificate expires.
pub fn confirm_store(loaded: &Loaded) -> Result<()> {
    let Some(managed) = &loaded.acme else {
        return Ok(());
    };
    let user = loaded.account.as_ref().map(Account::name);
    let user = user.map_or("this user".into(), |name| format!("the user {name}"));
    managed.settings.store.prepare().map_err(|error| {
        anyhow!("{error}; set `store` under [acme] to a folder that {user} can reach and own")
    })
}

/// Of every site that we order for.
fn names(config: &Config) -> Result<Vec<String>> {
    let (mut names, mut seen) = (Vec::new(), HashSet::new());
    let sites = config.sites.iter();
    for site in sites.filter(|site| config.orders_for(site.get_ref())) {
        for name in site.get_ref().names.0.iter().map(|name| name.0.to_string()) {
            if let Err(why) = manyshake_acme::check_name(&name) {
                let message = format_args!(
                    "ACME cannot get a certificate for {name}: {why}; give this site a `cert`, or \
                     other `names`"
                );
                return Err(config.source.error(&site.span(), message));
            } else if seen.insert(name.clone()) {
                names.push(name);
            }
        }
    }
    Ok(names)
}

/// Of the settings that can make an order fail. It is stored, so every build must give the same.
fn fingerprint(settings: &AcmeSettings, table: &Acme, config: &Config) -> u64 {
    let mut digest = Context::new(&SHA256);
    let challenges = settings.challenges.iter().map(|kind| kind.name().into());
    let texts = (config.all_listeners().map(|address| address.to_string()))
        .chain(config.accept_proxy_from.0.iter().map(|it| it.0.to_string()))
        .chain(table.directory_ca.iter().map(|ca| ca.display().to_string()))
        .chain(settings.contact.iter().chain(&table.eab_id).cloned())
        .chain(challenges);
    for text in texts {
        digest.update((text + "\n").as_bytes());
    }
    digest.update(&[settings.wants_rsa.into()]);
    if let Some(account) = &settings.external_account {
        digest.update(&account.key);
    }
    // Six bytes are exact in any reader of JSON.
    let bytes = digest.finish();
    (bytes.as_ref()[..6].iter()).fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn store_path(table: &Acme, config: &Config) -> Result<PathBuf> {
    let path = match &table.store {
        Some(path) if path.as_os_str().is_empty() => bail!("`store` is empty; name a folder"),
        Some(path) => config.folder.join(path),
        None => USUAL_STORE.into(),
    };
    if config.would_serve(&path) {
        bail!(
            "{} lies in a folder that is served, so anyone could download its keys; choose \
             another `store`",
            path.display()
        );
    }
    Ok(path)
}

fn external_account(table: &Acme) -> Result<Option<ExternalAccount>> {
    match (&table.eab_id, &table.eab_key) {
        (None, None) => Ok(None),
        (Some(id), Some(key)) => Ok(Some(ExternalAccount {
            id: id.clone(),
            key: key.0.clone(),
        })),
        _ => bail!("`eab_id` and `eab_key` go together; set both"),
    }
}

fn challenges(table: &Acme, config: &Config) -> Result<Vec<Challenge>> {
    let of_kind = |kind| config.listeners.iter().filter(move |it| it.kind == kind);
    let has_http = of_kind(ListenerKind::PlainHttp).next().is_some();
    let Some(listed) = &table.challenges else {
        let has_tls = of_kind(ListenerKind::Tls).next().is_some();
        let has_port_80 =
            of_kind(ListenerKind::PlainHttp).any(|it| it.redirects || it.address.port() == 80);
        let wants_any = (config.sites.iter()).any(|site| config.orders_for(site.get_ref()));
        if wants_any && !has_tls && !has_port_80 {
            bail!(
                "the authority must reach port 443 or 80; set the top-level `listen`, or `listen_http`"
            );
        }
        let tls = (has_tls || !has_port_80).then_some(Challenge::TlsAlpn);
        return Ok(tls
            .into_iter()
            .chain(has_port_80.then_some(Challenge::Http))
            .collect());
    };
    let listed: Vec<_> = listed.0.iter().map(|challenge| challenge.0).collect();
    if listed.is_empty() {
        bail!("`challenges` is empty; list tls-alpn-01, http-01 or both");
    } else if listed.contains(&Challenge::Http) && !has_http {
        bail!(
            "http-01 in `challenges` needs `listen_http`, which the authority reaches on port 80"
        );
    }
    Ok(listed)
}
