//! An HTTP site's routes, and the choice among them.

mod escape;
mod exposure;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use crate::access::{AccessIndex, MatchedRules};
use crate::handlers::RouteHandler;
use crate::route::Route;
use crate::scope::{PathTrie, RouteScope, ScopeTrie};
use anyhow::{Error, Result, bail};
use escape::HidingRoutes;
use exposure::ServedFolders;
use manyshake_http::{Request, path};
use manyshake_tls::Pattern;
use std::cmp::Reverse;
use std::net::IpAddr;

/// The rules that say who may have something, and not how much.
const ACCESS_RULES: [&str; 4] = ["allow", "deny", "basic_auth", "forward_auth"];

/// The routes of one site.
pub struct HttpRouter {
    /// The most particular first.
    routes: Vec<Route>,
    /// The site's own, for what no route takes.
    fallback: Route,
    /// By the segments of their prefixes.
    trie: ScopeTrie<RoutePositions>,
    pub(crate) access: AccessIndex,
    hiding: HidingRoutes,
}

/// Of the routes whose prefix is a path, without a slash at its end and with one.
type RoutePositions = [Option<usize>; 2];

impl HttpRouter {
    /// The error has the position of its route, unless that is the `fallback`.
    pub fn new(fallback: Route, routes: Vec<Route>) -> Result<Self, (Option<usize>, Error)> {
        let (router, positions) = Self::arrange(fallback, routes);
        let folders = ServedFolders::new(&router);
        for (number, route) in router.iter().enumerate() {
            (router.check(route).and_then(|()| folders.check(number)))
                .map_err(|error| (positions.get(number).copied(), error))?;
        }
        Ok(router)
    }

    /// Also returns the position that each route had.
    fn arrange(mut fallback: Route, mut routes: Vec<Route>) -> (Self, Vec<usize>) {
        let mut access = AccessIndex::default();
        for route in [&mut fallback].into_iter().chain(&mut routes) {
            route
                .access
                .take()
                .into_iter()
                .for_each(|set| access.push(*set));
        }
        let mut routes: Vec<_> = routes.into_iter().enumerate().collect();
        routes.sort_by_key(|(_, Route { scope, .. })| {
            let breadth = (scope.host.as_ref()).map_or(2, |host| u8::from(host.is_wildcard()));
            (breadth, Reverse(scope.prefix.len()))
        });
        let (positions, routes): (Vec<_>, Vec<_>) = routes.into_iter().unzip();
        let mut trie = ScopeTrie::<RoutePositions>::default();
        for (number, Route { scope, .. }) in routes.iter().enumerate() {
            let both = trie.entry(scope.host.as_ref(), segments(scope.stem()));
            both[usize::from(scope.prefix.ends_with(b"/"))].get_or_insert(number);
        }
        let hiding = HidingRoutes::new(routes.iter().chain([&fallback]));
        let router = Self {
            routes,
            fallback,
            trie,
            access,
            hiding,
        };
        (router, positions)
    }

    /// Whether any route has a rule that can refuse a request.
    pub fn has_access_rules(&self) -> bool {
        !self.access.sets.is_empty()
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
        Ok(())
    }

    /// Takes out of `request` what only a `forward_auth` service may put there.
    pub(crate) fn remove_forged_headers(&self, request: &mut Request) {
        (self.fallback.headers.copied).remove_forged(&mut request.fields);
    }

    /// By the normalised path. `None` if another reading of it would get round a rule.
    pub(crate) fn choose(&self, request: &Request) -> Option<&Route> {
        if self.routes.is_empty() {
            return Some(&self.fallback);
        }
        let host = self.trie.host(request.host_name());
        let find = |path: &[u8]| self.find(host.as_ref(), path);
        let path = request.path().as_bytes();
        if path::is_plain(path) {
            return Some(find(path));
        }
        let route = find(&path::normalize(path));
        (!escape::is_possible(self, route, request, find)).then_some(route)
    }

    /// A line for each route, in the order in which they are tried, and the site's own last.
    pub fn describe(&self) -> (Vec<String>, String) {
        let line = |route: &Route| format!("{} to {}", route.scope, self.describe_route(route));
        (
            self.routes.iter().map(line).collect(),
            self.describe_route(&self.fallback),
        )
    }

    /// The site's own, for a request that gets no route.
    pub(crate) fn error_pages(&self) -> &crate::ErrorPages {
        &self.fallback.headers.error_pages
    }

    fn iter(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter().chain([&self.fallback])
    }

    /// Whether `allow` or `deny` would refuse `client` whatever it had asked of `route`, which is
    /// one of the `earlier` routes.
    pub(crate) fn shuts_out(&self, client: IpAddr, route: &Route, earlier: &Self) -> bool {
        let scope = &route.scope;
        // A request in such a scope would have taken that route.
        let had_route = |narrower: &RouteScope| {
            scope.encloses(narrower) && earlier.serving(narrower).scope == *narrower
        };
        let narrower = self.access.sets.iter().filter(|set| {
            set.may_overlap(scope) && !set.scope.encloses(scope) && !had_route(&set.scope)
        });
        !MatchedRules::around(&self.access, scope).may_allow(client, narrower)
    }

    /// The route for those requests in `scope` that no narrower one takes.
    fn serving(&self, scope: &RouteScope) -> &Route {
        self.find(scope.host.as_ref(), &scope.prefix)
    }

    fn find(&self, host: Option<&Pattern>, path: &[u8]) -> &Route {
        let found = (self.trie.covering(host)).find_map(|paths| longest_prefix(paths, path));
        found.map_or(&self.fallback, |number| &self.routes[number])
    }

    fn describe_route(&self, route: &Route) -> String {
        let rules = MatchedRules::around(&self.access, &route.scope);
        format!("{}{rules}", route.handler)
    }
}

fn longest_prefix(mut node: &PathTrie<RoutePositions>, path: &[u8]) -> Option<usize> {
    let mut longest = None;
    for segment in segments(path) {
        // A slash has come before this segment.
        longest = node.value[1].or(longest);
        let Some(child) = node.child(segment) else {
            break;
        };
        (node, longest) = (child, child.value[0].or(longest));
    }
    longest
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}
