//! Finds protected files that another route of the site would serve without their rules.

use super::{ACCESS_RULES, HttpRouter};
use crate::access::{AccessRules, MatchedRules};
use crate::route::Route;
use crate::scope::RouteScope;
use anyhow::{Result, bail};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

/// The folders that a site's routes serve.
pub struct ServedFolders<'a> {
    router: &'a HttpRouter,
    /// In the router's order.
    routes: Vec<(&'a Route, Option<PathBuf>)>,
    /// The positions of the routes, by a rule, the narrowest set around them that has it or lifts
    /// it, and their folder.
    by_rule: HashMap<(&'static str, Option<*const AccessRules>), ByFolder>,
}

type ByFolder = BTreeMap<PathBuf, Vec<usize>>;

impl<'a> ServedFolders<'a> {
    pub fn new(router: &'a HttpRouter) -> Self {
        let folder = |route| router.has_access_rules().then(|| folder(route)).flatten();
        let routes: Vec<_> = router.iter().map(|route| (route, folder(route))).collect();
        let mut by_rule = HashMap::<_, ByFolder>::new();
        for (position, (route, folder)) in routes.iter().enumerate() {
            // What the others show is found for each request, by their aliases.
            let is_static = route.scope.when.is_none() && !route.changes_path();
            let Some(folder) = folder.as_ref().filter(|_| is_static) else {
                continue;
            };
            for rule in ACCESS_RULES {
                let narrowest =
                    setters(router, &route.scope, rule).max_by_key(|set| set.scope.prefix.len());
                let folders = by_rule
                    .entry((rule, narrowest.map(ptr::from_ref)))
                    .or_default();
                folders.entry(folder.clone()).or_default().push(position);
            }
        }
        Self {
            router,
            routes,
            by_rule,
        }
    }

    /// Fails if the files of the route at `position` are open elsewhere.
    pub fn check(&self, position: usize) -> Result<()> {
        self.check_against(position, |rules, hidden| self.suspects(rules, hidden))
    }

    /// `others` gives the positions of the routes to look at, for some rules and their folder.
    pub fn check_against(
        &self,
        position: usize,
        others: impl FnOnce(&[(&'static str, &AccessRules)], &Path) -> BTreeSet<usize>,
    ) -> Result<()> {
        let (closed, Some(hidden)) = &self.routes[position] else {
            return Ok(());
        };
        let mut rules = MatchedRules::around(&self.router.access, &closed.scope).rules();
        rules.retain(|(rule, set)| ACCESS_RULES.contains(rule) && !set.is_of_site());
        if let Some(when) = &closed.scope.when {
            let around = folder_at(self.router.serving(&closed.scope), &closed.scope);
            if when.depend_on_path() || around.as_ref() == Some(hidden) {
                rules.retain(|(_, set)| set.scope.when.is_none());
            }
        }
        for (other, shown) in others(&rules, hidden)
            .into_iter()
            .map(|it| &self.routes[it])
        {
            let alias = shown.as_ref().and_then(|shown| alias(hidden, other, shown));
            let Some(alias) = alias.filter(|it| ptr::eq(self.router.serving(it), *other)) else {
                continue;
            };
            let is_open = |&&(rule, set): &&_| {
                shown
                    .as_ref()
                    .is_some_and(|shown| carries_over(rule, hidden, shown))
                    && !setters(self.router, &alias, rule).any(|own| settles(own, &alias, set))
            };
            if let Some((rule, _)) = rules.iter().find(is_open) {
                let off = match *rule {
                    "allow" => r#""all""#,
                    "deny" => "[]",
                    _ => "false",
                };
                bail!(
                    "this route's files are also served at {alias}, without its `{rule}`; move them, or give that path a \
                     route with the same rule, or with `{rule} = {off}` if they are meant to be open there"
                );
            }
        }
        Ok(())
    }

    /// The routes whose folder is above or beneath `hidden`, less those where some set [`settles`]
    /// each of `rules` for the whole route.
    fn suspects(&self, rules: &[(&'static str, &AccessRules)], hidden: &Path) -> BTreeSet<usize> {
        let mut suspects = BTreeSet::new();
        for &(rule, set) in rules {
            let wider = setters(self.router, &set.scope, rule).filter(|it| it.scope != set.scope);
            let groups = wider.map(|it| Some(ptr::from_ref(it))).chain([None]);
            for folders in groups.filter_map(|group| self.by_rule.get(&(rule, group))) {
                let above = hidden.ancestors().filter_map(|folder| folders.get(folder));
                let after = folders.range(hidden.to_owned()..);
                let beneath = after.take_while(|(folder, _)| folder.starts_with(hidden));
                suspects.extend(above.chain(beneath.map(|(_, routes)| routes)).flatten());
            }
        }
        suspects
    }
}

/// Whether `rule`, which is for the files in `hidden`, must also hold where `shown` is served. It is
/// usual to give a public folder a second, `internal` path, which hides nothing.
pub fn carries_over(rule: &str, hidden: &Path, shown: &Path) -> bool {
    rule != "internal" || !shown.starts_with(hidden)
}

/// The sets of the routes around `scope` that have `rule`, or lift it.
fn setters<'a>(
    router: &'a HttpRouter,
    scope: &RouteScope,
    rule: &'a str,
) -> impl Iterator<Item = &'a AccessRules> + use<'a> {
    let around: Vec<_> = MatchedRules::around(&router.access, scope).sets().collect();
    (around.into_iter()).filter(move |set| set.sets(rule) && !set.is_of_site())
}

/// Where `other`, whose folder is `shown`, serves some of the files in `hidden`.
fn alias(hidden: &Path, other: &Route, shown: &Path) -> Option<RouteScope> {
    let Ok(rest) = hidden.strip_prefix(shown) else {
        let prefix = [other.scope.stem(), b"/"].concat();
        return shown.starts_with(hidden).then(|| RouteScope {
            prefix,
            ..other.scope.clone()
        });
    };
    let mut prefix = other.scope.stem().to_vec();
    for name in rest.iter().map(OsStr::as_bytes) {
        if name.starts_with(b".") && name != b".well-known" {
            return None;
        }
        prefix.extend([b"/", name].concat());
    }
    prefix.push(b'/');
    Some(RouteScope {
        prefix,
        ..other.scope.clone()
    })
}

/// The real path that a route's prefix stands for. It need not exist yet.
pub fn folder(route: &Route) -> Option<PathBuf> {
    folder_at(route, &route.scope)
}

/// Likewise for the prefix of `scope`, which lies within that of `route`.
pub fn folder_at(route: &Route, scope: &RouteScope) -> Option<PathBuf> {
    let (mut folder, mount) = real_root(route)?;
    let stem = match &route.rewrite {
        Some(rewrite) => rewrite.map_stem(scope)?,
        None => scope.stem().into(),
    };
    let rest = stem.get(mount.len()..)?;
    folder.extend(rest.split(|&byte| byte == b'/').map(OsStr::from_bytes));
    Some(folder.canonicalize().unwrap_or(folder))
}

/// With the start of a path that stands for it.
pub fn real_root(route: &Route) -> Option<(PathBuf, &[u8])> {
    let (root, prefix_len) = route.handler.files()?.mount();
    Some((
        root.canonicalize().ok()?,
        route.scope.stem().get(..prefix_len)?,
    ))
}

/// Whether `own`, which has a rule of `set` at `alias`, shows that the operator has thought of it
/// there. One that `set` only tightens does not.
fn settles(own: &AccessRules, alias: &RouteScope, set: &AccessRules) -> bool {
    let is_around = own.scope.encloses(&set.scope) && own.scope != set.scope;
    !is_around || own.scope.stem() == alias.stem()
}
