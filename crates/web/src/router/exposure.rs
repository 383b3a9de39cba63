//! Finds protected files that another route of the site would serve without their rules.

use super::{ACCESS_RULES, HttpRouter};
use crate::access::{AccessRules, MatchedRules};
use crate::handlers::RouteHandler;
use crate::route::Route;
use crate::scope::RouteScope;
use anyhow::{Result, bail};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub fn check(router: &HttpRouter, closed: &Route) -> Result<()> {
    let matched = MatchedRules::around(&closed.access, &closed.scope);
    let mut rules = matched.rules();
    rules.retain(|(rule, set)| ACCESS_RULES.contains(rule) && !set.is_of_site());
    if rules.is_empty() {
        return Ok(());
    }
    for other in router.iter() {
        let alias = alias(closed, other).filter(|alias| std::ptr::eq(router.serving(alias), other));
        let Some(alias) = alias else { continue };
        let is_open = |&&(rule, set): &&_| {
            !other
                .access
                .iter()
                .any(|own| settles(own, &alias, rule, set))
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

/// Where `other` serves some of the files of `closed`.
fn alias(closed: &Route, other: &Route) -> Option<RouteScope> {
    let (hidden, shown) = (folder(closed)?, folder(other)?);
    let Ok(rest) = hidden.strip_prefix(&shown) else {
        let prefix = [other.scope.stem(), b"/"].concat();
        return shown.starts_with(&hidden).then(|| RouteScope {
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
fn folder(route: &Route) -> Option<PathBuf> {
    let RouteHandler::Files(files) = &route.handler else {
        return None;
    };
    let (root, prefix_len) = files.mount();
    let rest = route.scope.stem().get(prefix_len..)?;
    let mut folder = root.canonicalize().ok()?;
    folder.extend(rest.split(|&byte| byte == b'/').map(OsStr::from_bytes));
    Some(folder.canonicalize().unwrap_or(folder))
}

/// Whether `own` shows that the operator has thought of `rule` at `alias`. One that `set` only
/// tightens does not.
fn settles(own: &AccessRules, alias: &RouteScope, rule: &str, set: &AccessRules) -> bool {
    let is_around = own.scope.encloses(&set.scope) && own.scope != set.scope;
    own.sets(rule)
        && !own.is_of_site()
        && own.scope.encloses(alias)
        && (!is_around || own.scope.stem() == alias.stem())
}
