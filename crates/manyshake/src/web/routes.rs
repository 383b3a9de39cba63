//! An HTTP site's routes, and the choice among them.

mod destination;
mod escape;
mod exposure;
mod held;
mod secrets;

pub(super) use destination::Destination;
pub use held::{Held, Hold};
pub use secrets::{Secrecy, Secrets};

use super::guard::{Guard, Watching};
use super::headers::Rules;
use super::scope::Scope;
use crate::config::site::{Options, Site};
use crate::server::Loading;
use anyhow::{Result, bail};
use manyshake_http::{Request, path};
use manyshake_tls::Pattern;
use manyshake_upstream::Upstreams;
use std::cmp::Reverse;
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;
use toml::Spanned;

/// The rules that say who may have something, and not how much.
const ACCESS_RULES: [&str; 3] = ["allow", "deny", "basic_auth"];

pub struct Routes {
    /// The most particular first.
    routes: Vec<Route>,
    /// The site's own, for what no route takes.
    fallback: Route,
    /// Whether any has a rule that can refuse a request.
    pub is_guarded: bool,
    guards: Vec<Arc<Guard>>,
}

pub struct Route {
    scope: Scope,
    pub(super) destination: Destination,
    pub(super) rules: Rules,
    /// All that may watch one of its requests.
    pub(super) guards: Vec<Arc<Guard>>,
    /// Whether it has `request_headers` that the site has not.
    edits_requests: bool,
    /// Where it is in the configuration.
    span: Range<usize>,
}

impl Routes {
    /// The error has the line of the route, if it is about one.
    pub fn new(
        loading: &mut Loading<'_>,
        entry: &Spanned<Site>,
        upstreams: &mut Upstreams,
    ) -> Result<Self> {
        let (config, site) = (loading.config, entry.get_ref());
        let of_site = site.options(&config.folder);
        let mut guards = Vec::new();
        let mut build = |scope: Scope, layers: &[&Options], unset, span: Range<usize>| {
            let mut build = || {
                let destination =
                    Destination::new(&scope, layers, unset, upstreams, &loading.secrets)?;
                let guard = Guard::new(
                    loading,
                    site,
                    &scope,
                    layers[layers.len() - 1],
                    destination.index(),
                )?;
                guards.extend(guard.map(Arc::new));
                anyhow::Ok((destination, Rules::new(layers)?))
            };
            let (destination, rules) =
                build().map_err(|error| config.source.error(&span, error))?;
            anyhow::Ok(Route {
                scope,
                destination,
                rules,
                guards: Vec::new(),
                edits_requests: layers[1..]
                    .iter()
                    .any(|own| !own.request_headers.is_empty()),
                span,
            })
        };
        let unset = match site.routes.is_empty() {
            true => Destination::Welcome,
            false => Destination::Nowhere,
        };
        let fallback = build(Scope::default(), &[&of_site], &unset, entry.span())?;
        let mut routes = Vec::new();
        for entry in &site.routes {
            let scope = Scope {
                host: entry.get_ref().host.clone().map(|host| host.0),
                prefix: path::normalize(entry.get_ref().path.0.as_bytes()).into(),
            };
            let layers = [&of_site, &entry.get_ref().options(&config.folder)];
            routes.push(build(scope, &layers, &fallback.destination, entry.span())?);
        }

        let all = Self::arrange(routes, fallback, &guards);
        for route in all.iter() {
            let located = |error| config.source.error(&route.span, error);
            all.check(route).map_err(located)?;
        }
        Ok(all)
    }

    fn arrange(mut routes: Vec<Route>, mut fallback: Route, guards: &[Arc<Guard>]) -> Self {
        routes.sort_by_key(|Route { scope, .. }| {
            let breadth = scope
                .host
                .as_ref()
                .map_or(2, |host| u8::from(host.is_wildcard()));
            (breadth, Reverse(scope.prefix.len()))
        });
        for route in routes.iter_mut().chain([&mut fallback]) {
            let near = guards
                .iter()
                .filter(|guard| guard.may_overlap(&route.scope));
            route.guards = near.cloned().collect();
        }
        Self {
            routes,
            fallback,
            is_guarded: !guards.is_empty(),
            guards: guards.into(),
        }
    }

    fn check(&self, route: &Route) -> Result<()> {
        if !std::ptr::eq(self.serving(&route.scope), route) {
            bail!("an earlier route has the same host and path");
        }
        if let Destination::Redirect(redirect) = &route.destination
            && let Some(prefix) = redirect.local_path()
            && std::ptr::eq(
                self.serving(&Scope {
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
    pub(super) fn choose(&self, request: &Request) -> Option<&Route> {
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
        let describe = |route: &Route| format!("{} to {}", route.scope, route.describe());
        (
            self.routes.iter().map(describe).collect(),
            self.fallback.describe(),
        )
    }

    fn iter(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter().chain([&self.fallback])
    }

    /// Whether `allow` or `deny` would refuse `client` whatever it had asked of `route`, which is
    /// one of the `earlier` routes.
    pub(super) fn shuts_out(&self, client: IpAddr, route: &Route, earlier: &Self) -> bool {
        let (scope, guards) = (&route.scope, &self.serving(&route.scope).guards);
        // A request in such a scope would have taken that route.
        let had_route = |narrower: &Scope| {
            scope.encloses(narrower) && earlier.iter().any(|other| other.scope == *narrower)
        };
        let narrower = guards.iter().map(Arc::as_ref).filter(|guard| {
            guard.may_overlap(scope) && !guard.scope.encloses(scope) && !had_route(&guard.scope)
        });
        !Watching::around(guards, scope).may_allow(client, narrower)
    }

    /// The route for those requests in `scope` that no narrower one takes.
    fn serving(&self, scope: &Scope) -> &Route {
        let found = self.routes.iter().find(|route| route.scope.encloses(scope));
        found.unwrap_or(&self.fallback)
    }
}

impl Route {
    fn describe(&self) -> String {
        format!(
            "{}{}",
            self.destination,
            Watching::around(&self.guards, &self.scope)
        )
    }
}
