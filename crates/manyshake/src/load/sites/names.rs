//! Decides which of a listener's sites has each name. A site without `names` takes those of its
//! certificates, and that must neither hide a site nor lead round its guard, at the start or when a
//! file changes.

use super::SiteLoader;
use crate::load::listeners::NameTable;
use crate::load::{Loaded, Loading, Service};
use anyhow::{Error, Result};
use manyshake_config::{Config, Site};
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
    /// The names of each listener. In a refresh, a site whose new certificates would bring about a
    /// conflict gets its old ones back.
    pub(super) fn assign_names(&mut self, loading: &mut Loading<'_>) -> Result<Vec<NameTable>> {
        loop {
            let mut names = Names {
                all: self,
                config: loading.config,
                previous: loading.previous,
                sites: &[],
                default: None,
            };
            let Conflict { error, sites } = match names.assign_all() {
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
    /// Those of the listener at hand.
    sites: &'a [usize],
    default: Option<usize>,
}

impl<'a> Names<'a> {
    fn assign_all(&mut self) -> Result<Vec<NameTable>, Conflict> {
        let (mut tables, mut known) = (Vec::new(), HashMap::<_, NameTable>::new());
        for listener in &self.config.listeners {
            (self.sites, self.default) = (&listener.sites, self.config.default_site(listener));
            let table = match known.get(&(self.sites, self.default)) {
                Some(table) => table.clone(),
                None => self.assign()?,
            };
            known.insert((self.sites, self.default), table.clone());
            tables.push(table);
        }
        Ok(tables)
    }

    fn assign(&self) -> Result<NameTable, Conflict> {
        let (owners, mut table) = (self.owners()?, Vec::new());
        for &site in self.sites {
            let before = table.len();
            let own = self.wanted(site).iter().filter(|name| owners[name] == site);
            table.extend(own.map(|name| (name.clone(), site)));
            if table.len() == before && self.default != Some(site) {
                return Err(self.unreachable(site, &owners));
            }
            self.check_change(site, &owners)?;
        }
        Ok(table.into())
    }

    /// A name in `names` comes before one from a certificate, and then the earlier site.
    fn owners(&self) -> Result<Owners<'a>, Conflict> {
        let all = self.sites.iter().copied();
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
                let message = format!("the site on {line} has the name {name} too{advice}");
                return Err(self.conflict([site, owner], message));
            }
        }
        Ok(owners)
    }

    fn unreachable(&self, site: usize, owners: &Owners<'_>) -> Conflict {
        let taken = self.wanted(site).first().map(|name| (name, owners[name]));
        let why = taken
            .map(|(name, owner)| format!(", since the site on {} has {name}", self.line(owner)));
        let catch_all = self.default.filter(|_| self.site(site).is_catch_all());
        let by_default = |other| {
            format!(
                ", since the site on {} has no `names` either",
                self.line(other)
            )
        };
        let why = why.or(catch_all.map(by_default)).unwrap_or_default();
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
            let listeners = previous.server.http.listeners.iter();
            let mut owners = listeners.filter_map(|it| it.sites.find(&name.to_string()));
            owners.any(|owner| Arc::ptr_eq(&previous.summaries[owner].identities, earlier))
        };
        for name in before
            .iter()
            .filter(|_| self.is_guarded(site))
            .filter(was_own)
        {
            let heir = match owners.get(name) {
                Some(&owner) if self.has_names(owner) => continue,
                Some(&owner) => owner,
                None => by_wildcard(name).or(self.default).unwrap_or(site),
            };
            if heir != site {
                let line = self.line(heir);
                let message = format!(
                    "the new certificate of this site lacks {name}, which the site on {line} \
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
                    "the new certificate of this site would take {name} from the site on \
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
        let previous =
            (self.previous).filter(|_| !self.has_names(site) && self.site(site).tls.ends_tls())?;
        let earlier = previous.keys.held(self.site(site).key_files())?;
        (!Arc::ptr_eq(earlier, &self.all.summaries[site].identities)).then_some(earlier)
    }

    fn wanted(&self, site: usize) -> &'a [Pattern] {
        &self.all.summaries[site].names
    }

    fn has_names(&self, site: usize) -> bool {
        !self.site(site).names.0.is_empty()
    }

    fn is_guarded(&self, site: usize) -> bool {
        let has_rules = match &self.all.services[site] {
            Service::Relay { access, .. } => access.is_some(),
            Service::Web(router) => router.has_access_rules(),
        };
        has_rules || self.site(site).client_ca.is_some()
    }

    fn site(&self, position: usize) -> &'a Site {
        self.config.sites[position].get_ref()
    }

    fn line(&self, site: usize) -> String {
        self.config
            .source
            .line_name(&self.config.sites[site].span())
    }

    /// The error points at the first of `sites`.
    fn conflict(&self, sites: [usize; 2], message: String) -> Conflict {
        let span = self.config.sites[sites[0]].span();
        let error = self.config.source.error(&span, message);
        Conflict { error, sites }
    }
}
