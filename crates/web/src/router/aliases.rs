//! Files that have rules under one path and are served under another, where a `when` or a rewrite
//! keeps [`super::exposure`] from telling at load. A request for one must pass those rules too.

use super::exposure::{carries_over, folder, folder_at, real_root};
use super::{ACCESS_RULES, HttpRouter};
use crate::access::{AccessRules, MatchedRules};
use crate::route::Route;
use crate::scope::RouteScope;
use manyshake_http::{Request, path};
use rustc_hash::FxHashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

/// The paths beneath `from`, after any rewrite, name the same files as those beneath `to`.
#[derive(PartialEq)]
pub struct FileAlias {
    from: RouteScope,
    to: RouteScope,
    /// The other rules there have been dealt with at load.
    is_only_for_when: bool,
}

impl FileAlias {
    /// Those of each route, in the router's order.
    pub fn find_all(router: &HttpRouter) -> Vec<Vec<Self>> {
        let is_dynamic = |route: &Route| route.scope.when.is_some() || route.changes_path();
        if !router.has_access_rules() || !router.iter().any(is_dynamic) {
            return Vec::new();
        }
        #[expect(clippy::mutable_key_type, reason = "a regex is hashed by its text")]
        let by_scope: FxHashMap<_, _> = router.iter().map(|it| (&it.scope, it)).collect();
        let sets = router.access.sets.iter().filter(|set| !set.is_of_site());
        let guards = sets.filter(|set| ACCESS_RULES.iter().any(|rule| set.has(rule)));
        let guarded: Vec<_> = guards
            .filter_map(|set| {
                let own = *by_scope.get(&set.scope)?;
                let hidden = folder(own).or_else(|| {
                    let around = router.serving(&set.scope);
                    folder_at(around, &set.scope)
                });
                Some((set, own, hidden?))
            })
            .collect();
        let of_route = |route: &Route| {
            let mut aliases = Vec::new();
            let Some((root, mount)) = real_root(route).filter(|_| !guarded.is_empty()) else {
                return aliases;
            };
            for (set, own, hidden) in &guarded {
                let is_relevant = match &set.scope.when {
                    Some(conditions) => conditions.depend_on_path() || is_dynamic(route),
                    None => is_dynamic(route) && !replaces(router, route, set),
                };
                let carries = |rule: &&str| set.has(rule) && carries_over(rule, hidden, &root);
                let paths =
                    (is_relevant && ACCESS_RULES.iter().any(carries) && !ptr::eq(*own, route))
                        .then(|| same_files((mount, &root), (set.scope.stem(), hidden)));
                let Some((from, to)) = paths.flatten() else {
                    continue;
                };
                let is_seen_anyway = from == to && set.scope.has_host(route.scope.host.as_ref());
                let alias = Self {
                    from: RouteScope::new(None, from),
                    to: RouteScope::new(set.scope.host.clone(), to),
                    is_only_for_when: set.scope.when.is_some(),
                };
                if !is_seen_anyway && !aliases.contains(&alias) {
                    aliases.push(alias);
                }
            }
            aliases
        };
        router.iter().map(of_route).collect()
    }

    /// Those of the other path of the file at `url`, if it has one.
    pub fn rules<'a>(
        &self,
        router: &'a HttpRouter,
        request: &Request,
        url: &str,
    ) -> Option<MatchedRules<'a>> {
        let path = path::normalize(url.as_bytes());
        let rest =
            (path.strip_prefix(&self.from.prefix[..])).filter(|_| self.from.has_path(&path))?;
        let paths = [[&self.to.prefix, rest].concat()];
        let mut rules = match &self.to.host {
            Some(host) => MatchedRules::at_host(&router.access, request, Some(host), &paths),
            None => MatchedRules::of_readings(&router.access, request, &paths),
        };
        rules.retain(|set| match self.is_only_for_when {
            true => set.scope.when.is_some(),
            false => !set.is_of_site(),
        });
        Some(rules)
    }
}

/// Whether `route` sets each rule of `set` by itself, which shows that the operator has thought of it.
fn replaces(router: &HttpRouter, route: &Route, set: &AccessRules) -> bool {
    let around = MatchedRules::around(&router.access, &route.scope);
    let own = around.sets().find(|own| own.scope == route.scope);
    let own = own.filter(|own| own.scope.when.is_none() && !own.scope.encloses(&set.scope));
    let mut rules = ACCESS_RULES.iter().filter(|rule| set.has(rule));
    own.is_some_and(|own| rules.all(|rule| own.sets(rule)))
}

/// Each is a prefix and its folder. Returns their prefixes for the folder that lies in both.
fn same_files(shown: (&[u8], &Path), hidden: (&[u8], &Path)) -> Option<(Vec<u8>, Vec<u8>)> {
    let inner = if shown.1.starts_with(hidden.1) {
        shown.1
    } else {
        hidden.1
    };
    let prefix = |(prefix, folder): (&[u8], &Path)| {
        let names = inner.strip_prefix(folder).ok()?.iter();
        Some(names.fold(prefix.to_vec(), |path, name| {
            [&path, &b"/"[..], name.as_bytes()].concat()
        }))
    };
    prefix(shown).zip(prefix(hidden))
}
