//! Finds paths that would get round a rule if a server read them otherwise than we do.

use super::{ACCESS_RULES, HttpRouter};
use crate::access::{AccessRules, MatchedRules};
use crate::handlers::RouteHandler;
use crate::route::Route;
use manyshake_http::{Request, path};
use std::collections::HashMap;
use std::ptr;
use std::sync::Arc;

/// `chosen` is the route of the normalised path, and `find` gives that of any other.
pub fn is_possible<'a>(
    router: &'a HttpRouter,
    chosen: &Route,
    request: &Request,
    find: impl Fn(&[u8]) -> &'a Route,
) -> bool {
    let is_hiding = |other: &Route| hides_from(other, chosen);
    if !router.has_access_rules() && !router.hiding.may_hide_from(chosen) {
        return false;
    }
    let path = request.path().as_bytes();
    let (normal, Some(mut readings)) = (path::normalize(path), path::readings(path)) else {
        return true;
    };
    let is_hidden = |reading: &Vec<u8>| {
        let other = find(reading);
        // What takes all the rest is not there to hide `//api` or `/%61pi`.
        let is_respelled = takes_the_rest(other) && names(reading) == names(&normal);
        is_hiding(other) && !is_respelled
    };
    if readings.iter().any(is_hidden) {
        return true;
    }
    if let (Some(_), Some(rest)) = (chosen.handler.upstream(), path::after_host(path)) {
        // Whatever takes `rest` for a path has made a slash of its first byte.
        let Some(more) = path::readings(&[b"/", &rest[1..]].concat()) else {
            return true;
        };
        let mut others = more.iter().map(|reading| find(reading));
        // What takes all the rest would make `//api/version` fail, for `/version`.
        if others.any(|other| is_hiding(other) && !takes_the_rest(other)) {
            return true;
        }
        readings.extend(more);
    }
    let applied = MatchedRules::of_readings(&router.access, request, &[normal]).rules();
    let possible = MatchedRules::of_readings(&router.access, request, &readings).rules();
    let is_applied = |(rule, set): (&str, &AccessRules)| match ACCESS_RULES.contains(&rule) {
        true => (applied.iter()).any(|&(name, own)| name == rule && ptr::eq(own, set)),
        // The route applies the limits of every reading, as far as it has them.
        false => set.may_overlap(&chosen.scope),
    };
    !possible.into_iter().all(is_applied)
}

/// Counts the routes that [hide something](hides_from), so that no request has to look for one.
#[derive(Default)]
pub struct HidingRoutes {
    /// Some route answers by itself.
    from_all: bool,
    /// Those with request headers of their own or a script, by the address of their backends.
    by_upstream: HashMap<usize, usize>,
}

impl HidingRoutes {
    pub fn new<'a>(routes: impl Iterator<Item = &'a Route>) -> Self {
        use RouteHandler::{NotFound, Redirect, Reply};
        let mut all = Self::default();
        for route in routes {
            match (&route.handler, route.handler.upstream()) {
                (Reply(_) | Redirect(_) | NotFound, _) => all.from_all = true,
                (_, Some(to)) if edits_requests(route) => {
                    *all.by_upstream.entry(Arc::as_ptr(to).addr()).or_default() += 1;
                }
                _ => {}
            }
        }
        all
    }

    fn may_hide_from(&self, chosen: &Route) -> bool {
        let Some(to) = chosen.handler.upstream() else {
            return false;
        };
        let count = self.by_upstream.get(&Arc::as_ptr(to).addr()).unwrap_or(&0);
        self.from_all || *count > usize::from(edits_requests(chosen))
    }
}

/// Whether `other` keeps its paths, or a client's own headers for them, from the backend of
/// `chosen`.
fn hides_from(other: &Route, chosen: &Route) -> bool {
    use RouteHandler::{NotFound, Redirect, Reply};
    match (&other.handler, chosen.handler.upstream()) {
        (Reply(_) | Redirect(_) | NotFound, Some(_)) => true,
        _ => guards_headers(other, chosen),
    }
}

/// Whether `other` has request headers or a script of its own for the backend of `chosen`.
pub fn guards_headers(other: &Route, chosen: &Route) -> bool {
    let backends = other.handler.upstream().zip(chosen.handler.upstream());
    (other.headers.has_own_request_edits || has_own_script(other, chosen))
        && backends.is_some_and(|(a, b)| Arc::ptr_eq(a, b))
        && !ptr::eq(other, chosen)
}

/// Whether `other` runs Lua that `chosen` does not.
pub fn has_own_script(other: &Route, chosen: &Route) -> bool {
    let script = |route: &Route| route.script.as_ref().map(Arc::as_ptr);
    other.script.is_some() && script(other) != script(chosen)
}

fn edits_requests(route: &Route) -> bool {
    route.headers.has_own_request_edits || route.script.is_some()
}

/// Whether it names no path, and so has all that the others leave.
pub fn takes_the_rest(route: &Route) -> bool {
    route.scope.stem().is_empty() && !route.scope.when.iter().any(|when| when.require_path())
}

/// The segments that name something, each decoded by itself.
fn names(path: &[u8]) -> Vec<Vec<u8>> {
    let names = path.split(|&byte| byte == b'/').map(path::decode);
    names
        .filter(|name| !matches!(name[..], [] | [b'.']))
        .collect()
}
