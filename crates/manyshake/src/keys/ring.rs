//! Keeps each site's certificates and keys from one load to the next.

use super::Identity;
use crate::config::{KeySource, Site};
use crate::server::Loading;
use crate::watched::Stamp;
use anyhow::Result;
use manyshake_tls::Pattern;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

/// The identities of every site. Sites that name the same files share them.
#[derive(Default)]
pub struct Ring(HashMap<Origin, Arc<Entry>>);

/// All that decides what a site's identities are, but for the contents of the files.
#[derive(PartialEq, Eq, Hash)]
struct Origin {
    cert: Vec<PathBuf>,
    key: Vec<KeySource>,
    password_file: Option<PathBuf>,
    /// Only for a certificate that is made up.
    names: Vec<Pattern>,
}

struct Entry {
    stamps: Vec<Stamp>,
    identities: Arc<[Identity]>,
    warnings: Vec<String>,
}

impl Ring {
    /// Reads the site's files only if they have changed since the last load.
    pub fn get(
        &mut self,
        site: &Site,
        names: &[Pattern],
        loading: &mut Loading<'_>,
    ) -> Result<Arc<[Identity]>> {
        let is_made_up = site.cert.0.is_empty();
        let origin = Origin {
            cert: site.cert.0.clone(),
            key: site.key.0.clone(),
            password_file: site.key_password_file.clone(),
            names: if is_made_up { names } else { &[] }.to_vec(),
        };
        if let Some(entry) = self.0.get(&origin) {
            return Ok(entry.identities.clone());
        }
        let stamps: Vec<_> = origin.files().map(|path| loading.watch(path)).collect();
        let earlier = loading.previous.and_then(|old| old.keys.0.get(&origin));
        let entry = match earlier {
            Some(earlier) if earlier.stamps == stamps => earlier.clone(),
            _ => {
                let known = earlier.map_or(&[][..], |earlier| &earlier.identities);
                let mut warnings = Vec::new();
                let loaded = super::load(site, names, loading.config, known, &mut warnings);
                match (loaded, earlier) {
                    (Ok(identities), _) => Arc::new(Entry {
                        stamps,
                        identities: identities.into(),
                        warnings,
                    }),
                    (Err(error), Some(earlier)) => {
                        loading.tolerate(error).map(|()| earlier.clone())?
                    }
                    (Err(error), None) => return Err(error),
                }
            }
        };
        loading.warnings.extend_from_slice(&entry.warnings);
        let key_files = entry.identities.iter().flat_map(|own| &own.key_file);
        for file in key_files.chain(&site.key_password_file) {
            loading.keep_secret(file);
        }
        Ok(self.0.entry(origin).or_insert(entry).identities.clone())
    }
}

impl Origin {
    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let keys = self.key.iter().filter_map(|key| match key {
            KeySource::File(path) => Some(path),
            KeySource::Token { .. } => None,
        });
        self.cert.iter().chain(keys).chain(&self.password_file)
    }
}
