//! Keeps a certificate that is outside its dates from replacing one that is within them.

use crate::identity::{Found, Identity, SiteIdentities};
use anyhow::{Error, anyhow};
use manyshake_keyfiles::date;
use manyshake_tls::{Pattern, Sites};
use std::collections::HashSet;
use std::time::SystemTime;

impl Found {
    /// Puts those of `old` back that a bad renewal would replace, and says why for each.
    pub(crate) fn keep_valid(&mut self, old: &[Identity]) -> Vec<Error> {
        let now = SystemTime::now();
        let (old_leaves, mut errors) = (leaves(old), Vec::new());
        let is_bad = |new: &Identity| !new.valid.contains(&now) && !old_leaves.contains(leaf(new));
        let new_leaves = leaves(&self.identities);
        let is_gone = |old: &&Identity| {
            old.issued.is_some() && old.valid.contains(&now) && !new_leaves.contains(leaf(old))
        };
        let gone: Vec<_> = old.iter().filter(is_gone).collect();
        let (mut kept, mut all) = (HashSet::new(), Vec::new());
        for new in &self.identities {
            let is_needed = |old: &&Identity| {
                is_bad(new) && replaces(new, old) && !has_successor(old, &self.identities, now)
            };
            let needed: Vec<_> = gone.iter().copied().filter(is_needed).collect();
            if needed.is_empty() {
                all.push(new.clone());
                continue;
            }
            all.extend(
                needed
                    .into_iter()
                    .filter(|old| kept.insert(leaf(old)))
                    .cloned(),
            );
            let start = Some(*new.valid.start()).filter(|&start| start > now);
            self.next_start = start.into_iter().chain(self.next_start).min();
            errors.push(refusal(new, now));
        }
        self.identities = all;
        errors
    }

    /// For files that the configuration did not name before: what has served the names of those
    /// certificates that are outside their dates.
    pub(crate) fn predecessors(&self, sites: &Sites, all: &[SiteIdentities]) -> Vec<Identity> {
        let now = SystemTime::now();
        let bad = (self.identities.iter()).filter(|new| !new.valid.contains(&now));
        let names = bad.flat_map(|new| &new.certificate.names);
        let sites = names.filter_map(|name| sites.find(&name.to_string()));
        let sites = sites.collect::<HashSet<_>>().into_iter();
        sites
            .flat_map(|site| all[site].identities.to_vec())
            .collect()
    }
}

fn replaces(new: &Identity, old: &Identity) -> bool {
    let overlaps = |name: &Pattern| {
        let mut names = old.certificate.names.iter();
        names.any(|other| name.covers(other) || other.covers(name))
    };
    let [new_file, old_file] = [new, old].map(|own| own.issued.as_ref().map(|(file, _)| file));
    new_file == old_file || new.certificate.names.iter().any(overlaps)
}

/// Whether each of its names has a valid certificate among `all`, with the same type of key.
fn has_successor(old: &Identity, all: &[Identity], now: SystemTime) -> bool {
    let Identity { certificate, .. } = old;
    let is_fit = |new: &&Identity| {
        new.valid.contains(&now) && new.certificate.key.algorithm() == certificate.key.algorithm()
    };
    let certified = || {
        all.iter()
            .filter(is_fit)
            .flat_map(|new| &new.certificate.names)
    };
    let is_covered = |name| certified().any(|pattern| pattern.covers(name));
    !certificate.names.is_empty() && certificate.names.iter().all(is_covered)
}

fn refusal(new: &Identity, now: SystemTime) -> Error {
    let file = new.issued.as_ref().map(|(file, _)| file.to_string_lossy());
    let (file, start) = (file.unwrap_or_default(), *new.valid.start());
    match start > now {
        true => anyhow!(
            "{file}: the certificate starts on {}, and until then does not replace a valid one; \
             wait, or check the clock",
            date(start)
        ),
        false => anyhow!(
            "{file}: the certificate expired on {}, so it does not replace a valid one; renew it",
            date(*new.valid.end())
        ),
    }
}

fn leaves(identities: &[Identity]) -> HashSet<&[u8]> {
    identities.iter().map(leaf).collect()
}

fn leaf(identity: &Identity) -> &[u8] {
    &identity.certificate.chain[0]
}
