//! An HTTP site's routes, and the choice among them.

mod escape;
mod exposure;
#[cfg(test)]
mod tests;

use crate::access::{AccessRules, MatchedRules};
use crate::handlers::RouteHandler;
use crate::route::Route;
use crate::scope::RouteScope;
use anyhow::{Error, Result, bail};
use manyshake_http::{Request, path};
use manyshake_tls::Pattern;
use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::Arc;

/// The rules that say who may have something, and not how much.
const ACCESS_RULES: [&str; 3] = ["allow", "deny", "basic_auth"];

/// The routes of one site.
pub struct HttpRouter {
    /// The most particular first.
    routes: Vec<Route>,
    /// The site's own, for what no route takes.
    fallback: Route,
    access: Vec<Arc<AccessRules>>,
}

impl HttpRouter {
    /// The error has the position of its route, unless that is the `fallback`.
    pub fn new(mut fallback: Route, routes: Vec<Route>) -> Result<Self, (Option<usize>, Error)> {
        let all = [&fallback].into_iter().chain(&routes);
        let access: Vec<_> = all.flat_map(|route| route.access.clone()).collect();
        let mut routes: Vec<_> = routes.into_iter().enumerate().collect();
        routes.sort_by_key(|(_, Route { scope, .. })| {
            let breadth = (scope.host.as_ref()).map_or(2, |host| u8::from(host.is_wildcard()));
            (breadth, Reverse(scope.prefix.len()))
        });
        let (positions, mut routes): (Vec<_>, Vec<_>) = routes.into_iter().unzip();
        for route in routes.iter_mut().chain([&mut fallback]) {
            let near = access.iter().filter(|set| set.may_overlap(&route.scope));
            route.access = near.cloned().collect();
        }
        let router = Self {
            routes,
            fallback,
            access,
        };
        for (number, route) in router.iter().enumerate() {
            (router.check(route)).map_err(|error| (positions.get(number).copied(), error))?;
        }
        Ok(router)
    }

    /// Whether any route has a rule that can refuse a request.
    pub fn has_access_rules(&self) -> bool {
        !self.access.is_empty()
    }

    fn check(&self, route: &Route) -> Result<()> {
        if !std::ptr::eq(self.serving(&route.scope), route) {
            bail!("an earlier route has the same host and path");
        }
        if let RouteHandler::Redirect(redirect) = &route.handler
            && let Some(prefix) = redirect.local_path()
            && std::ptr::eq(
                self.serving(&RouteScope {
                    prefix,
                    ..route.scope.clone()
                }),
                route,
            )
        {
            bail!(
                "this would redirect its own target again; give that path a route with a `to` or `root`"
            );
        }
        exposure::check(self, route)
    }

    /// By the normalised path. `None` if another reading of it would get round a rule.
    pub(crate) fn choose(&self, request: &Request) -> Option<&Route> {
        if self.routes.is_empty() {
            return Some(&self.fallback);
        }
        let host = (self.routes[0].scope.host.as_ref())
            .and_then(|_| Pattern::new(request.host_name()).ok());
        let find = |path: &[u8]| {
            let has = |Route { scope, .. }: &&Route| {
                scope.has_host(host.as_ref()) && scope.has_path(path)
            };
            self.routes.iter().find(has).unwrap_or(&self.fallback)
        };
        let path = request.path().as_bytes();
        if path::is_plain(path) {
            return Some(find(path));
        }
        let route = find(&path::normalize(path));
        (!escape::is_possible(self, route, request, find)).then_some(route)
    }

    /// A line for each route, in the order in which they are tried, and the site's own last.
    pub fn describe(&self) -> (Vec<String>, String) {
        let line = |route: &Route| format!("{} to {}", route.scope, describe(route));
        (
            self.routes.iter().map(line).collect(),
            describe(&self.fallback),
        )
    }

    fn iter(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter().chain([&self.fallback])
    }

    /// Whether `allow` or `deny` would refuse `client` whatever it had asked of `route`, which is
    /// one of the `earlier` routes.
    pub(crate) fn shuts_out(&self, client: IpAddr, route: &Route, earlier: &Self) -> bool {
        let (scope, sets) = (&route.scope, &self.serving(&route.scope).access);
        // A request in such a scope would have taken that route.
        let had_route = |narrower: &RouteScope| {
            scope.encloses(narrower) && earlier.iter().any(|other| other.scope == *narrower)
        };
        let narrower = sets.iter().map(Arc::as_ref).filter(|set| {
            set.may_overlap(scope) && !set.scope.encloses(scope) && !had_route(&set.scope)
        });
        !MatchedRules::around(sets, scope).may_allow(client, narrower)
    }

    /// The route for those requests in `scope` that no narrower one takes.
    fn serving(&self, scope: &RouteScope) -> &Route {
        let found = self.routes.iter().find(|route| route.scope.encloses(scope));
        found.unwrap_or(&self.fallback)
    }
}

fn describe(route: &Route) -> String {
    format!(
        "{}{}",
        route.handler,
        MatchedRules::around(&route.access, &route.scope)
    )
}
