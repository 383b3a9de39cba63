//! Keeps each site's certificates and keys from one load to the next.

use super::Identity;
use crate::config::{KeySource, Site};
use crate::server::{Loaded, Loading};
use crate::watched::Stamp;
use anyhow::Result;
use manyshake_tls::Pattern;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

/// The identities of every site. Sites that name the same files share them.
#[derive(Default)]
pub struct Ring {
    entries: HashMap<Origin, Arc<Entry>>,
    /// When the first starts of the certificates that wait for that.
    pub next_start: Option<SystemTime>,
}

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
    /// `None` if some of what the files hold was refused, so that they are read again.
    stamps: Option<Vec<Stamp>>,
    next_start: Option<SystemTime>,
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
        let origin = Origin::new(site, names);
        if let Some(entry) = self.entries.get(&origin) {
            return Ok(entry.identities.clone());
        }
        let stamps = Some(origin.files().map(|path| loading.watch(path)).collect());
        let now = SystemTime::now();
        let is_current = |entry: &Entry| {
            entry.stamps == stamps && entry.next_start.is_none_or(|start| start > now)
        };
        let entry = match loading
            .previous
            .and_then(|old| old.keys.entries.get(&origin))
        {
            Some(earlier) if is_current(earlier) => earlier.clone(),
            earlier => match (Entry::read(site, names, stamps, earlier, loading), earlier) {
                (Ok(entry), _) => Arc::new(entry),
                (Err(error), Some(earlier)) => loading.tolerate(error).map(|()| earlier.clone())?,
                (Err(error), None) => return Err(error),
            },
        };
        let start = entry.next_start.filter(|&start| start > now);
        self.next_start = start.into_iter().chain(self.next_start).min();
        loading.warnings.extend_from_slice(&entry.warnings);
        let key_files = entry.identities.iter().flat_map(|own| &own.key_file);
        for file in key_files.chain(&site.key_password_file) {
            loading.keep_secret(file);
        }
        Ok(self
            .entries
            .entry(origin)
            .or_insert(entry)
            .identities
            .clone())
    }

    /// What the site's files held in `previous`, if it had them. The site must have no `names`.
    pub fn earlier<'a>(site: &Site, previous: &'a Loaded) -> Option<&'a Arc<[Identity]>> {
        Some(
            &previous
                .keys
                .entries
                .get(&Origin::new(site, &[]))?
                .identities,
        )
    }

    /// Goes back to [`Self::earlier`].
    pub fn restore(&mut self, site: &Site, previous: &Loaded) {
        let origin = Origin::new(site, &[]);
        let earlier = previous.keys.entries.get(&origin).cloned();
        self.entries.extend(earlier.map(|entry| (origin, entry)));
    }
}

impl Entry {
    fn read(
        site: &Site,
        names: &[Pattern],
        stamps: Option<Vec<Stamp>>,
        earlier: Option<&Arc<Self>>,
        loading: &mut Loading<'_>,
    ) -> Result<Self> {
        let known = earlier.map_or(&[][..], |earlier| &earlier.identities);
        let mut warnings = Vec::new();
        let mut found = super::load(site, names, loading.config, known, &mut warnings)?;
        let refusals = match (earlier, loading.previous) {
            (None, Some(previous)) => found.keep_valid(&found.predecessors(previous)),
            _ => found.keep_valid(known),
        };
        let stamps = stamps.filter(|_| refusals.is_empty());
        refusals
            .into_iter()
            .try_for_each(|error| loading.tolerate(error))?;
        Ok(Self {
            stamps,
            next_start: found.next_start,
            identities: found.identities.into(),
            warnings,
        })
    }
}

impl Origin {
    fn new(site: &Site, names: &[Pattern]) -> Self {
        let is_made_up = site.cert.0.is_empty();
        Self {
            cert: site.cert.0.clone(),
            key: site.key.0.clone(),
            password_file: site.key_password_file.clone(),
            names: if is_made_up { names } else { &[] }.to_vec(),
        }
    }

    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let keys = self.key.iter().filter_map(|key| match key {
            KeySource::File(path) => Some(path),
            KeySource::Token { .. } => None,
        });
        self.cert.iter().chain(keys).chain(&self.password_file)
    }
}
