//! Decides which site has each name. A site without `names` takes those of its certificates, and
//! that must neither hide a site nor lead round its guard, at the start or when a file changes.

use super::SiteLoader;
use crate::load::{Loaded, Loading, Service};
use anyhow::{Error, Result};
use manyshake_config::Config;
use manyshake_credentials::{Identity, SiteIdentities};
use manyshake_tls::Pattern;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// The position of the site that has each name.
type Owners<'a> = HashMap<&'a Pattern, usize>;

struct Conflict {
    error: Error,
    /// The sites whose certificates may have brought it about.
    sites: [usize; 2],
}

impl SiteLoader {
    /// The names of each site. In a refresh, a site whose new certificates would bring about a
    /// conflict gets its old ones back.
    pub(super) fn assign_names(&mut self, loading: &mut Loading<'_>) -> Result<Vec<Vec<Pattern>>> {
        loop {
            let names = Names {
                all: self,
                config: loading.config,
                previous: loading.previous,
            };
            let Conflict { error, sites } = match names.assign() {
                Ok(names) => return Ok(names),
                Err(conflict) => conflict,
            };
            let changed = sites
                .into_iter()
                .find_map(|site| Some((site, names.earlier(site)?)));
            let (Some((site, earlier)), Some(previous)) = (changed, loading.previous) else {
                return Err(error);
            };
            let (earlier, refused) = (earlier.clone(), self.summaries[site].identities.clone());
            loading.tolerate(error)?;
            let entries = &loading.config.sites;
            self.ring
                .restore(entries[site].get_ref().key_files(), &previous.keys);
            for (summary, entry) in self.summaries.iter_mut().zip(entries) {
                if Arc::ptr_eq(&summary.identities, &refused) {
                    let names = entry.get_ref().names.0.iter().map(|name| name.0.clone());
                    *summary = SiteIdentities::new(names.collect(), earlier.clone());
                }
            }
        }
    }
}

struct Names<'a> {
    all: &'a SiteLoader,
    config: &'a Config,
    previous: Option<&'a Loaded>,
}

impl<'a> Names<'a> {
    fn assign(&self) -> Result<Vec<Vec<Pattern>>, Conflict> {
        let owners = self.owners()?;
        let names_of = |site: usize| {
            let mut names = self.wanted(site).to_vec();
            names.retain(|name| owners[name] == site);
            if names.is_empty() && site > 0 {
                return Err(self.unreachable(site, &owners));
            }
            self.check_change(site, &owners).map(|()| names)
        };
        (0..self.config.sites.len()).map(names_of).collect()
    }

    /// A name in `names` comes before one from a certificate, and then the earlier site.
    fn owners(&self) -> Result<Owners<'a>, Conflict> {
        let all = 0..self.config.sites.len();
        let (named, unnamed): (Vec<_>, Vec<_>) = all.partition(|&site| self.has_names(site));
        let mut owners = Owners::new();
        for site in named.into_iter().chain(unnamed) {
            for name in self.wanted(site) {
                let owner = *owners.entry(name).or_insert(site);
                let advice = match self.has_names(site) {
                    _ if owner == site => continue,
                    true => "",
                    false if self.is_guarded(site) && !self.has_names(owner) => {
                        ", and would answer for it without this site's `client_ca` or rules; give each site its own `names`"
                    }
                    false => continue,
                };
                let line = self.line(owner);
                let message = format!("the site on line {line} has the name {name} too{advice}");
                return Err(self.conflict([site, owner], message));
            }
        }
        Ok(owners)
    }

    fn unreachable(&self, site: usize, owners: &Owners<'_>) -> Conflict {
        let taken = self.wanted(site).first().map(|name| (name, owners[name]));
        let why = taken.map(|(name, owner)| {
            format!(", since the site on line {} has {name}", self.line(owner))
        });
        let why = why.unwrap_or_default();
        let message = format!("no client can reach this site{why}: give it `names`");
        self.conflict([site, taken.map_or(site, |(_, owner)| owner)], message)
    }

    /// A changed certificate must not move a name away from a guarded site.
    fn check_change(&self, site: usize, owners: &Owners<'_>) -> Result<(), Conflict> {
        let (Some(earlier), Some(previous)) = (self.earlier(site), self.previous) else {
            return Ok(());
        };
        let by_wildcard = |name: &Pattern| owners.get(&name.wildcard()?).copied();
        let before = SiteIdentities::new(Vec::new(), earlier.clone()).names;
        let was_own = |name: &&Pattern| {
            let owner = previous.server.sites.find(&name.to_string());
            owner.is_some_and(|owner| Arc::ptr_eq(&previous.summaries[owner].identities, earlier))
        };
        for name in before
            .iter()
            .filter(|_| self.is_guarded(site))
            .filter(was_own)
        {
            let heir = match owners.get(name) {
                Some(&owner) if self.has_names(owner) => continue,
                Some(&owner) => owner,
                None => by_wildcard(name).unwrap_or(0),
            };
            if heir != site {
                let line = self.line(heir);
                let message = format!(
                    "the new certificate of this site lacks {name}, which the site on line {line} \
                     would then answer without this site's `client_ca` or rules; put the old \
                     certificate back, or give this site `names`"
                );
                return Err(self.conflict([site; 2], message));
            }
        }
        let before: HashSet<_> = before.iter().collect();
        let is_gained = |name: &&Pattern| !before.contains(name) && owners[name] == site;
        for name in self.wanted(site).iter().filter(is_gained) {
            let loser = by_wildcard(name).filter(|&other| other != site && self.is_guarded(other));
            if let Some(line) = loser.map(|loser| self.line(loser)) {
                let message = format!(
                    "the new certificate of this site would take {name} from the site on line \
                     {line}, and from its `client_ca` or rules; put the old certificate back, or \
                     give this site `names`"
                );
                return Err(self.conflict([site; 2], message));
            }
        }
        Ok(())
    }

    /// The certificates that gave the site its names until now, if they have changed.
    fn earlier(&self, site: usize) -> Option<&'a Arc<[Identity]>> {
        let previous = self.previous.filter(|_| !self.has_names(site))?;
        let earlier = previous
            .keys
            .held(self.config.sites[site].get_ref().key_files())?;
        (!Arc::ptr_eq(earlier, &self.all.summaries[site].identities)).then_some(earlier)
    }

    fn wanted(&self, site: usize) -> &'a [Pattern] {
        &self.all.summaries[site].names
    }

    fn has_names(&self, site: usize) -> bool {
        !self.config.sites[site].get_ref().names.0.is_empty()
    }

    fn is_guarded(&self, site: usize) -> bool {
        let has_rules = match &self.all.services[site] {
            Service::Relay { access, .. } => access.is_some(),
            Service::Web(router) => router.has_access_rules(),
        };
        has_rules || self.config.sites[site].get_ref().client_ca.is_some()
    }

    fn line(&self, site: usize) -> usize {
        self.config.source.line(&self.config.sites[site].span())
    }

    /// The error points at the first of `sites`.
    fn conflict(&self, sites: [usize; 2], message: String) -> Conflict {
        let span = self.config.sites[sites[0]].span();
        let error = self.config.source.error(&span, message);
        Conflict { error, sites }
    }
}
