//! Loads the authorities and revocation lists of sites that ask for client certificates.

use crate::file_cache::FileCache;
use crate::loader::Loader;
use anyhow::{Context, Result};
use manyshake_keyfiles::{Authorities, ClientTrust, RevocationLists};
use manyshake_tls::{ClientVerifier, PinnedClient};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// Sites with the same settings share one.
#[derive(Default)]
pub struct ClientVerifiers {
    authorities: FileCache<Authorities>,
    lists: FileCache<RevocationLists>,
    made: HashMap<ClientAuth, Verifier>,
    /// When the next revocation list expires.
    pub next_expiry: Option<SystemTime>,
}

#[derive(Clone)]
struct Verifier {
    clients: Arc<ClientVerifier>,
    expiries: Vec<(PathBuf, SystemTime)>,
}

/// How a site checks client certificates.
#[derive(PartialEq, Eq, Hash)]
pub struct ClientAuth {
    /// The files of `client_ca`.
    pub authorities: Vec<PathBuf>,
    /// The files of `client_crl`.
    pub lists: Vec<PathBuf>,
    /// Whether a client without a certificate is refused.
    pub is_required: bool,
}

impl ClientVerifiers {
    /// What checks clients as `settings` say.
    pub fn get(
        &mut self,
        settings: ClientAuth,
        earlier: Option<&Self>,
        loader: &mut Loader,
    ) -> Result<Arc<ClientVerifier>> {
        if let Some(made) = self.made.get(&settings) {
            return Ok(made.clients.clone());
        }
        let last_good = earlier.and_then(|earlier| earlier.made.get(&settings));
        let now = SystemTime::now();
        let made = self.make(&settings, earlier, now, loader);
        let made = loader.or_last_good(made, last_good)?;
        let ends = made.expiries.iter().map(|&(_, end)| end);
        self.next_expiry = ends.filter(|&end| end > now).chain(self.next_expiry).min();
        Ok(self.made.entry(settings).or_insert(made).clients.clone())
    }

    /// For each file of revocation lists, when the first of those in force expires.
    pub fn expiries(&self) -> BTreeMap<&Path, SystemTime> {
        let mut all = BTreeMap::new();
        for (file, end) in self.made.values().flat_map(|made| &made.expiries) {
            let first = all.entry(file.as_path()).or_insert(*end);
            *first = *end.min(first);
        }
        all
    }

    fn make(
        &mut self,
        settings: &ClientAuth,
        earlier: Option<&Self>,
        now: SystemTime,
        loader: &mut Loader,
    ) -> Result<Verifier> {
        let (mut authorities, mut lists) = (Vec::new(), Vec::new());
        for path in &settings.authorities {
            let earlier = earlier.map(|earlier| &earlier.authorities);
            let read = |path: &Path| Ok(Authorities::read(path)?);
            authorities.push(self.authorities.get(path, earlier, loader, read)?);
        }
        for path in &settings.lists {
            let earlier = earlier.map(|earlier| &earlier.lists);
            let read = |path: &Path| Ok(RevocationLists::read(path)?);
            lists.push(self.lists.get(path, earlier, loader, read)?);
        }
        let authorities: Vec<_> = authorities.iter().map(Arc::as_ref).collect();
        let lists: Vec<_> = lists.iter().map(Arc::as_ref).collect();
        let trust = ClientTrust::new(&authorities, &lists, now)?;
        loader.warnings.extend(trust.warnings);
        let listed = trust.listed.into_iter().map(|client| PinnedClient {
            der: client.der,
            issuer: client.issuer,
            valid: client.valid,
        });
        let clients = ClientVerifier::new(
            &trust.authorities,
            listed.collect(),
            &trust.lists,
            settings.is_required,
        );
        let clients = clients.with_context(|| {
            let paths = settings.authorities.iter().chain(&settings.lists);
            let paths: Vec<_> = paths.map(|path| path.to_string_lossy()).collect();
            format!("cannot check clients against {}", paths.join(", "))
        })?;
        Ok(Verifier {
            clients: Arc::new(clients),
            expiries: trust.expiries,
        })
    }
}
