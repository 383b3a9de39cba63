//! Finds guarded files that another route of the site would serve without their guard.

use super::{ACCESS_RULES, Destination, Route, Routes};
use crate::web::guard::{Guard, Watching};
use crate::web::scope::Scope;
use anyhow::{Result, bail};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub fn check(routes: &Routes, closed: &Route) -> Result<()> {
    let watching = Watching::around(&closed.guards, &closed.scope);
    let mut rules = watching.rules();
    rules.retain(|(rule, guard)| ACCESS_RULES.contains(rule) && !guard.is_of_site());
    if rules.is_empty() {
        return Ok(());
    }
    for other in routes.iter() {
        let alias = alias(closed, other).filter(|alias| std::ptr::eq(routes.serving(alias), other));
        let Some(alias) = alias else { continue };
        let is_open = |&&(rule, guard): &&_| {
            !other
                .guards
                .iter()
                .any(|own| settles(own, &alias, rule, guard))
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
fn alias(closed: &Route, other: &Route) -> Option<Scope> {
    let (hidden, shown) = (folder(closed)?, folder(other)?);
    let Ok(rest) = hidden.strip_prefix(&shown) else {
        let prefix = [other.scope.stem(), b"/"].concat();
        return shown.starts_with(&hidden).then(|| Scope {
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
    Some(Scope {
        prefix,
        ..other.scope.clone()
    })
}

/// The real path that a route's prefix stands for. It need not exist yet.
fn folder(route: &Route) -> Option<PathBuf> {
    let Destination::Files(files) = &route.destination else {
        return None;
    };
    let (root, prefix_len) = files.mount();
    let rest = route.scope.stem().get(prefix_len..)?;
    let mut folder = root.canonicalize().ok()?;
    folder.extend(rest.split(|&byte| byte == b'/').map(OsStr::from_bytes));
    Some(folder.canonicalize().unwrap_or(folder))
}

/// Whether `own` shows that the operator has thought of `rule` at `alias`. One that `guard` only
/// tightens does not.
fn settles(own: &Guard, alias: &Scope, rule: &str, guard: &Guard) -> bool {
    let is_around = own.scope.encloses(&guard.scope) && own.scope != guard.scope;
    own.sets(rule)
        && !own.is_of_site()
        && own.scope.encloses(alias)
        && (!is_around || own.scope.stem() == alias.stem())
}
