//! Keeps each site's certificates and keys from one load to the next.

use crate::identity::{self, Identity, KeyFiles, SiteIdentities};
use crate::key_source::KeySource;
use crate::loader::Loader;
use crate::watched::Stamp;
use anyhow::Result;
use manyshake_batch::Algorithm;
use manyshake_tls::{Pattern, Sites};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

/// The identities of every site. Sites that name the same files share them.
pub struct KeyRing {
    entries: HashMap<Origin, Arc<Entry>>,
    /// When the first starts of the certificates that wait for that.
    pub next_start: Option<SystemTime>,
    made_up: Algorithm,
}

/// All that decides what a site's identities are, but for the contents of the files.
#[derive(PartialEq, Eq, Hash)]
struct Origin {
    files: KeyFiles,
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

impl KeyRing {
    /// Makes up certificates, where a site has none, with keys of that type.
    pub fn new(made_up: Algorithm) -> Self {
        Self {
            entries: HashMap::new(),
            next_start: None,
            made_up,
        }
    }

    /// Reads the site's files only if they have changed since the last load. `previous` is that
    /// load's ring, with its sites and what each of them served.
    pub fn get(
        &mut self,
        files: KeyFiles,
        names: &[Pattern],
        previous: Option<(&Self, &Sites, &[SiteIdentities])>,
        loader: &mut Loader,
    ) -> Result<Arc<[Identity]>> {
        let origin = Origin::new(files, names);
        if let Some(entry) = self.entries.get(&origin) {
            return Ok(entry.identities.clone());
        }
        let stamps = Some(origin.paths().map(|path| loader.watch(path)).collect());
        let now = SystemTime::now();
        let is_current = |entry: &Entry| {
            entry.stamps == stamps && entry.next_start.is_none_or(|start| start > now)
        };
        let earlier = previous.and_then(|(ring, ..)| ring.entries.get(&origin));
        let read = |loader: &mut Loader| {
            let known = earlier.map_or(&[][..], |earlier| &earlier.identities);
            let mut warnings = Vec::new();
            let mut found =
                identity::load(&origin.files, names, self.made_up, known, &mut warnings)?;
            let refusals = match (earlier, previous) {
                (None, Some((_, sites, all))) => found.keep_valid(&found.predecessors(sites, all)),
                _ => found.keep_valid(known),
            };
            let stamps = stamps.clone().filter(|_| refusals.is_empty());
            (refusals.into_iter()).try_for_each(|error| loader.tolerate(error))?;
            Ok(Arc::new(Entry {
                stamps,
                next_start: found.next_start,
                identities: found.identities.into(),
                warnings,
            }))
        };
        let entry = match earlier {
            Some(earlier) if is_current(earlier) => earlier.clone(),
            _ => {
                let fresh = read(loader);
                loader.or_last_good(fresh, earlier)?
            }
        };
        let start = entry.next_start.filter(|&start| start > now);
        self.next_start = start.into_iter().chain(self.next_start).min();
        loader.warnings.extend_from_slice(&entry.warnings);
        let key_files = entry.identities.iter().flat_map(|own| &own.key_file);
        for file in key_files.chain(&origin.files.password_file) {
            loader.keep_secret(file);
        }
        Ok(self
            .entries
            .entry(origin)
            .or_insert(entry)
            .identities
            .clone())
    }

    /// What `files` held, for a site without `names`.
    pub fn held(&self, files: KeyFiles) -> Option<&Arc<[Identity]>> {
        Some(&self.entries.get(&Origin::new(files, &[]))?.identities)
    }

    /// Goes back to what `previous` [held](Self::held).
    pub fn restore(&mut self, files: KeyFiles, previous: &Self) {
        let origin = Origin::new(files, &[]);
        let earlier = previous.entries.get(&origin).cloned();
        self.entries.extend(earlier.map(|entry| (origin, entry)));
    }
}

impl Origin {
    fn new(files: KeyFiles, names: &[Pattern]) -> Self {
        let names = if files.certs.is_empty() { names } else { &[] }.to_vec();
        Self { files, names }
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let keys = self.files.keys.iter().filter_map(|key| match key {
            KeySource::File(path) => Some(path),
            KeySource::Token { .. } => None,
        });
        (self.files.certs.iter().chain(keys)).chain(&self.files.password_file)
    }
}
