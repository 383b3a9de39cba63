//! An HTTP site's routes, and the choice among them.

mod aliases;
mod escape;
mod exposure;
mod other_paths;
#[cfg(test)]
mod properties;
mod repeat;
mod rewritten;
#[cfg(test)]
mod tests;

pub(crate) use aliases::FileAlias;

use crate::access::{AccessIndex, MatchedRules};
use crate::handlers::RouteHandler;
use crate::log::WHOLE_SITE;
use crate::route::Route;
use crate::scope::{ConditionIndex, PathTrie, Reading, RouteScope, ScopeTrie};
use anyhow::{Error, Result, bail};
use escape::HidingRoutes;
use exposure::ServedFolders;
use manyshake_http::{Request, path};
use manyshake_tls::Pattern;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::net::IpAddr;

/// The rules that say who may have something, and not how much.
const ACCESS_RULES: [&str; 5] = ["internal", "allow", "deny", "basic_auth", "forward_auth"];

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
    /// The routes by the folded names of their lenient prefixes, if a path can change.
    lenient: ScopeTrie<Vec<usize>>,
    has_internal_routes: bool,
}

/// Of the routes whose prefix is a path, without a slash at its end and with one.
type RoutePositions = [Positions; 2];

/// Of the routes with one host and prefix.
#[derive(Default)]
struct Positions {
    /// Those with a `when`, which are tried first.
    conditional: Option<Box<ConditionIndex>>,
    plain: Option<usize>,
}

impl HttpRouter {
    /// The error has the position of its route, unless that is the `fallback`.
    pub fn new(fallback: Route, routes: Vec<Route>) -> Result<Self, (Option<usize>, Error)> {
        let (mut router, positions) = Self::arrange(fallback, routes);
        let folders = ServedFolders::new(&router);
        for (number, route) in router.iter().enumerate() {
            (router.check(route).and_then(|()| folders.check(number)))
                .map_err(|error| (positions.get(number).copied(), error))?;
        }
        router.keep_refused_archives();
        let mut aliases = FileAlias::find_all(&router).into_iter();
        for route in router.routes.iter_mut().chain([&mut router.fallback]) {
            route.aliases = aliases.next().unwrap_or_default();
        }
        Ok(router)
    }

    /// Also returns the position that each route had.
    fn arrange(mut fallback: Route, mut routes: Vec<Route>) -> (Self, Vec<usize>) {
        let all = [&mut fallback].into_iter().chain(&mut routes);
        let access = AccessIndex::new(all.filter_map(|it| Some(*it.access.take()?)).collect());
        if access.sets.iter().any(|set| set.has("internal")) {
            for route in &mut routes {
                route.is_internal = MatchedRules::around(&access, &route.scope).is_internal();
            }
        }
        let mut routes: Vec<_> = routes.into_iter().enumerate().collect();
        routes.sort_by_key(|(_, Route { scope, .. })| {
            let breadth = (scope.host.as_ref()).map_or(2, |host| u8::from(host.is_wildcard()));
            (breadth, Reverse(scope.prefix.len()), scope.when.is_none())
        });
        let (positions, routes): (Vec<_>, Vec<_>) = routes.into_iter().unzip();
        let mut trie = ScopeTrie::<RoutePositions>::default();
        let mut conditional = FxHashMap::<_, Vec<_>>::default();
        for (number, Route { scope, .. }) in routes.iter().enumerate() {
            match &scope.when {
                Some(when) => {
                    let key = (&scope.host, &scope.prefix);
                    conditional.entry(key).or_default().push((number, &**when));
                }
                None => _ = positions_of(&mut trie, scope).plain.get_or_insert(number),
            }
        }
        for members in conditional.into_values() {
            let scope = &routes[members[0].0].scope;
            let index = ConditionIndex::new(&members, false);
            positions_of(&mut trie, scope).conditional = Some(index.into());
        }
        let hiding = HidingRoutes::new(routes.iter().chain([&fallback]));
        let router = Self {
            has_internal_routes: routes.iter().any(Route::is_internal),
            lenient: repeat::index(routes.iter().chain([&fallback])),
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

    /// Whether a backend's `X-Accel-Redirect` has anywhere to lead.
    pub fn has_internal_routes(&self) -> bool {
        self.has_internal_routes
    }

    fn check(&self, route: &Route) -> Result<()> {
        if route.scope.when.is_some() {
            let mut around = MatchedRules::around(&self.access, &route.scope);
            around.retain(|set| set.scope.when.is_none());
            let mut own = self.access.conditional_of(&route.scope);
            return own.try_for_each(|set| set.check_adds_only(&around));
        }
        if !std::ptr::eq(self.serving(&route.scope), route) {
            bail!("an earlier route has the same `host` and `path`");
        }
        if let RouteHandler::Redirect(redirect) = &route.handler
            && let Some(path) = redirect.local_path()
            && std::ptr::eq(
                self.find(route.scope.host.as_ref(), &path, Choice::ByPath),
                route,
            )
        {
            bail!(
                "this `redirect` would apply to its own target too; give that path a route with a `to` or `root`"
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
        let find = |path: &[u8]| self.find(host.as_ref(), path, Choice::For(request));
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

    /// What the log and the metrics call each route, by position. Empty if there is only the site's own.
    pub fn labels(&self) -> Vec<String> {
        let labels = self.routes.iter().map(|route| format!("{:#}", route.scope));
        labels
            .chain(self.routes.first().map(|_| WHOLE_SITE.into()))
            .collect()
    }

    /// That of one of its routes.
    pub(crate) fn position(&self, route: &Route) -> usize {
        (self.routes.element_offset(route)).unwrap_or(self.routes.len())
    }

    /// Its routes, the most particular first, and then the site's own.
    pub fn iter(&self) -> impl Iterator<Item = &Route> {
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
            set.scope.when.is_none()
                && set.may_overlap(scope)
                && !set.scope.encloses(scope)
                && !had_route(&set.scope)
        });
        !MatchedRules::around(&self.access, scope).may_allow(client, narrower)
    }

    /// The route for those requests in `scope` that no narrower one takes, nor any with a `when`.
    fn serving(&self, scope: &RouteScope) -> &Route {
        self.find(scope.host.as_ref(), &scope.prefix, Choice::Plain)
    }

    fn find(&self, host: Option<&Pattern>, path: &[u8], choice: Choice<'_>) -> &Route {
        let pick = |positions: &Positions| {
            let conditional = positions.conditional.as_ref();
            let conditional = conditional.and_then(|it| self.first_to_hold(it, path, choice));
            conditional.or(positions.plain)
        };
        let mut tries = self.trie.covering(host);
        let found = tries.find_map(|paths| longest_prefix(paths, &mut segments(path), &pick));
        found.map_or(&self.fallback, |number| &self.routes[number])
    }

    fn first_to_hold(
        &self,
        index: &ConditionIndex,
        path: &[u8],
        choice: Choice<'_>,
    ) -> Option<usize> {
        let when = |number: usize| self.routes[number].scope.when.iter();
        match choice {
            Choice::Plain => None,
            Choice::ByPath => index
                .all()
                .find(|&it| when(it).all(|when| when.allow_path(path))),
            Choice::For(request) => {
                let of = Reading::new(request, path);
                index
                    .candidates(of)
                    .find(|&it| when(it).all(|when| when.hold(of)))
            }
        }
    }

    fn describe_route(&self, route: &Route) -> String {
        let rules = MatchedRules::around(&self.access, &route.scope);
        let rewrite = route.rewrite.as_ref().map(|it| format!(", {it}"));
        let script = route.script.as_ref().map(|it| format!(", {it}"));
        let steps: String = script.into_iter().chain(rewrite).collect();
        format!("{}{steps}{rules}", route.handler)
    }
}

/// What is made of the routes with a `when`.
#[derive(Clone, Copy)]
enum Choice<'a> {
    /// They are passed over.
    Plain,
    /// One is taken if it would take some request for the path.
    ByPath,
    For(&'a Request),
}

fn positions_of<'a>(
    trie: &'a mut ScopeTrie<RoutePositions>,
    scope: &RouteScope,
) -> &'a mut Positions {
    let both = trie.entry(scope.host.as_ref(), segments(scope.stem()));
    &mut both[usize::from(scope.prefix.ends_with(b"/"))]
}

/// Tries the prefixes from the longest down, until it can `pick` a route of one.
fn longest_prefix<'a>(
    node: &PathTrie<RoutePositions>,
    segments: &mut impl Iterator<Item = &'a [u8]>,
    pick: &impl Fn(&Positions) -> Option<usize>,
) -> Option<usize> {
    let longer = node
        .child(segments.next()?)
        .and_then(|child| longest_prefix(child, segments, pick).or_else(|| pick(&child.value[0])));
    // A slash has come before that segment.
    longer.or_else(|| pick(&node.value[1]))
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}
