//! Loads the authorities and revocation lists of sites that ask for client certificates.

use crate::config::{self, tls::ClientCert};
use crate::server::{Kept, Loading};
use anyhow::{Context, Result, bail};
use manyshake_keyfiles::{Authorities, RevocationLists, Trust};
use manyshake_tls::{Clients, ListedClient};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// Sites with the same settings share one.
#[derive(Default)]
pub struct Guards {
    authorities: Kept<Authorities>,
    lists: Kept<RevocationLists>,
    made: HashMap<Origin, Made>,
    /// When the next revocation list expires.
    pub next_expiry: Option<SystemTime>,
}

#[derive(Clone)]
struct Made {
    clients: Arc<Clients>,
    expiries: Vec<(PathBuf, SystemTime)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Origin {
    authorities: Vec<PathBuf>,
    lists: Vec<PathBuf>,
    is_required: bool,
}

impl Guards {
    pub fn get(
        &mut self,
        site: &config::Site,
        earlier: Option<&Self>,
        loading: &mut Loading<'_>,
    ) -> Result<Option<Arc<Clients>>> {
        let Some(origin) = Origin::of(site, &loading.config.folder)? else {
            return Ok(None);
        };
        if let Some(made) = self.made.get(&origin) {
            return Ok(Some(made.clients.clone()));
        }
        let last_good = earlier.and_then(|earlier| earlier.made.get(&origin));
        let now = SystemTime::now();
        let made = match (self.make(&origin, earlier, now, loading), last_good) {
            (Ok(made), _) => made,
            (Err(error), Some(made)) => loading.tolerate(error).map(|()| made.clone())?,
            (Err(error), None) => return Err(error),
        };
        let ends = made.expiries.iter().map(|&(_, end)| end);
        self.next_expiry = ends.filter(|&end| end > now).chain(self.next_expiry).min();
        Ok(Some(
            self.made.entry(origin).or_insert(made).clients.clone(),
        ))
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
        origin: &Origin,
        earlier: Option<&Self>,
        now: SystemTime,
        loading: &mut Loading<'_>,
    ) -> Result<Made> {
        let (mut authorities, mut lists) = (Vec::new(), Vec::new());
        for path in &origin.authorities {
            let earlier = earlier.map(|earlier| &earlier.authorities);
            let read = |path: &Path| Ok(Authorities::read(path)?);
            authorities.push(self.authorities.get(path, earlier, loading, read)?);
        }
        for path in &origin.lists {
            let earlier = earlier.map(|earlier| &earlier.lists);
            let read = |path: &Path| Ok(RevocationLists::read(path)?);
            lists.push(self.lists.get(path, earlier, loading, read)?);
        }
        let authorities: Vec<_> = authorities.iter().map(Arc::as_ref).collect();
        let lists: Vec<_> = lists.iter().map(Arc::as_ref).collect();
        let trust = Trust::new(&authorities, &lists, now)?;
        loading.warnings.extend(trust.warnings);
        let listed = trust.listed.into_iter().map(|client| ListedClient {
            der: client.der,
            issuer: client.issuer,
            valid: client.valid,
        });
        let clients = Clients::new(
            &trust.authorities,
            listed.collect(),
            &trust.lists,
            origin.is_required,
        );
        let clients = clients.with_context(|| {
            let paths = origin.authorities.iter().chain(&origin.lists);
            let paths: Vec<_> = paths.map(|path| path.to_string_lossy()).collect();
            format!("cannot check clients against {}", paths.join(", "))
        })?;
        Ok(Made {
            clients: Arc::new(clients),
            expiries: trust.expiries,
        })
    }
}

impl Origin {
    fn of(site: &config::Site, folder: &Path) -> Result<Option<Self>> {
        let anchor = |paths: &[PathBuf]| paths.iter().map(|path| folder.join(path)).collect();
        match &site.client_ca {
            None if site.client_cert.is_none() && site.client_crl.0.is_empty() => Ok(None),
            Some(paths) if !paths.0.is_empty() => Ok(Some(Self {
                authorities: anchor(&paths.0),
                lists: anchor(&site.client_crl.0),
                is_required: site.client_cert != Some(ClientCert::Optional),
            })),
            _ => bail!(
                "to check client certificates, set `client_ca` to a file of the authorities that sign them"
            ),
        }
    }
}
