//! Loads what TLS needs besides certificates and keys: each site's policy, the authorities for its
//! clients and its OCSP responses, and the ticket key.

mod policy;

use super::{Loaded, Loading};
use anyhow::{Result, bail};
use manyshake_config::{self as config, tls::ClientCert};
use manyshake_credentials::{ClientAuth, ClientVerifiers, FileCache, OcspResponses};
use manyshake_tls::{TicketKey, TlsSite};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// What was read from those files, for the next load to fall back on.
#[derive(Default)]
pub struct TlsFiles {
    ticket_key: FileCache<TicketKey>,
    verifiers: ClientVerifiers,
    responses: OcspResponses,
    /// For each site.
    descriptions: Vec<Vec<String>>,
}

impl TlsFiles {
    /// Completes `site`, which has its certificates and knows whether it serves HTTP/3.
    pub fn apply(
        &mut self,
        settings: &config::Site,
        site: &mut TlsSite,
        loading: &mut Loading<'_>,
    ) -> Result<()> {
        let earlier = loading.previous.map(|previous| &previous.tls_files);
        site.policy = policy::new(settings, site, loading)?;
        let folder = &loading.config.folder;
        if let Some(auth) = client_auth(settings, folder)? {
            let earlier = earlier.map(|earlier| &earlier.verifiers);
            site.policy.clients = Some(self.verifiers.get(auth, earlier, loading)?);
        }
        let files = settings.ocsp.0.iter().map(|path| folder.join(path));
        let earlier = earlier.map(|earlier| &earlier.responses);
        site.staples = (self.responses).staples(files, &site.certificates, earlier, loading)?;
        self.descriptions.push(describe(site));
        Ok(())
    }

    pub fn ticket_key(&mut self, loading: &mut Loading<'_>) -> Result<Option<TicketKey>> {
        let Some(path) = &loading.config.ticket_key else {
            return Ok(None);
        };
        let earlier = loading.previous.map(|old| &old.tls_files.ticket_key);
        let read = |path: &Path| Ok(TicketKey::new(&manyshake_keyfiles::read_random(path)?));
        let key = self.ticket_key.get(path, earlier, loading, read)?;
        loading.keep_secret(path);
        Ok(Some(TicketKey::clone(&key)))
    }
}

impl Loaded {
    /// When the same files are to be loaded again, since a certificate starts or a revocation list
    /// expires.
    pub fn outdated_at(&self) -> Option<SystemTime> {
        let times = [self.keys.next_start, self.tls_files.verifiers.next_expiry];
        times.into_iter().flatten().min()
    }

    /// For each file of revocation lists, when the first of those in force expires.
    pub fn crl_expiries(&self) -> BTreeMap<&Path, SystemTime> {
        self.tls_files.verifiers.expiries()
    }

    /// Lines for `check`, on the staples, policy and clients of the site at `position`.
    pub fn describe_tls(&self, position: usize) -> &[String] {
        &self.tls_files.descriptions[position]
    }
}

fn client_auth(site: &config::Site, folder: &Path) -> Result<Option<ClientAuth>> {
    let anchor = |paths: &[PathBuf]| paths.iter().map(|path| folder.join(path)).collect();
    match &site.client_ca {
        None if site.client_cert.is_none() && site.client_crl.0.is_empty() => Ok(None),
        Some(paths) if !paths.0.is_empty() => Ok(Some(ClientAuth {
            authorities: anchor(&paths.0),
            lists: anchor(&site.client_crl.0),
            is_required: site.client_cert != Some(ClientCert::Optional),
        })),
        _ => bail!(
            "`client_cert` and `client_crl` check nothing alone; set `client_ca` to a file of the \
             authorities that sign client certificates"
        ),
    }
}

fn describe(site: &TlsSite) -> Vec<String> {
    let policy = policy::describe(&site.policy).map(|policy| format!("tls    {policy}"));
    let clients = site.policy.clients.iter().map(|clients| {
        let need = if clients.is_required() {
            "required"
        } else {
            "optional"
        };
        format!("client certificate {need}")
    });
    let staples = site.staples.iter().map(|staple| {
        let end = manyshake_keyfiles::date(UNIX_EPOCH + Duration::from_secs(staple.valid.end));
        format!("ocsp   stapled until {end}")
    });
    staples.chain(policy).chain(clients).collect()
}
