//! Loads the authorities and revocation lists of sites that ask for client certificates.

use crate::config::{self, tls::ClientCert};
use crate::server::{Kept, Loading};
use anyhow::{Context, Result, bail};
use manyshake_keyfiles::{Authorities, RevocationLists, Trust};
use manyshake_tls::Clients;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// Sites with the same settings share one.
#[derive(Default)]
pub struct Guards {
    authorities: Kept<Authorities>,
    lists: Kept<RevocationLists>,
    made: HashMap<Origin, Arc<Clients>>,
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
        if let Some(clients) = self.made.get(&origin) {
            return Ok(Some(clients.clone()));
        }
        let last_good = earlier.and_then(|earlier| earlier.made.get(&origin));
        let clients = match (self.make(&origin, earlier, loading), last_good) {
            (Ok(clients), _) => Arc::new(clients),
            (Err(error), Some(clients)) => loading.tolerate(error).map(|()| clients.clone())?,
            (Err(error), None) => return Err(error),
        };
        self.made.insert(origin, clients.clone());
        Ok(Some(clients))
    }

    fn make(
        &mut self,
        origin: &Origin,
        earlier: Option<&Self>,
        loading: &mut Loading<'_>,
    ) -> Result<Clients> {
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
        let trust = Trust::new(&authorities, &lists, SystemTime::now())?;
        loading.warnings.extend(trust.warnings);
        Clients::new(&trust.authorities, &trust.lists, origin.is_required).with_context(|| {
            let paths = origin.authorities.iter().chain(&origin.lists);
            let paths: Vec<_> = paths.map(|path| path.to_string_lossy()).collect();
            format!("cannot check clients against {}", paths.join(", "))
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
